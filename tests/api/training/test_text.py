"""Sentences through SQL."""

import numpy as np
import pytest

from support.media import review
from support.sql import dense, evaluate, fit, sequential


@pytest.fixture(scope="module")
def reviews(analyst):
    """`good` follows from the text alone, and `returns` from the text and the price together."""
    random = np.random.default_rng(0)
    analyst.run("CREATE TABLE reviews (id int PRIMARY KEY, body text, price float8, good bool, returns bool)")
    for i in range(400):
        good, price = bool(i % 2), float(random.choice([50, 90]) + random.normal())
        row = i, review(random, good) if i else None, price, good, good and price < 70
        analyst.run("INSERT INTO reviews VALUES (%s, %s, %s, %s, %s)", *row)
    return "reviews"


@pytest.fixture(scope="module")
def mood(analyst, reviews):
    analyst.notices.clear()
    fit(analyst, "mood", "(SELECT id, body, good FROM reviews)", "good")
    return "".join(analyst.notices)


def test_sentences_are_recognised_and_learned_from(analyst, mood):
    assert 'reading "body" as text' in mood
    assert evaluate(analyst, "mood", "reviews")["accuracy"] > 0.97
    assert analyst.value("SELECT scorer FROM madlib.model_versions WHERE model = 'mood'") == "onnx"


@pytest.mark.parametrize(
    ("input", "expected"),
    [
        ("What a LOVELY place", "true"),
        ('"Awful", she said', "false"),
        ("[sic] superbly run", "true"),
        ('{"body": "dirty towels"}', "false"),
        ('["spotless towels"]', "true"),
    ],
)
def test_a_new_sentence_scores_bare_or_in_json(analyst, mood, input, expected):
    assert analyst.value("SELECT madlib.predict('mood', %s)", input) == expected


@pytest.mark.slow
def test_text_sits_beside_ordinary_columns_and_scores_alike_by_row_and_by_table(analyst, reviews):
    result = fit(analyst, "returning", reviews, "returns", exclude_columns=["good"])
    analyst.run("SELECT madlib.predict_table('returning', 'reviews', 'review_scores')")

    gap = analyst.value(
        "SELECT max(abs(madlib.predict_proba('returning', r, true) - probability)) "
        "FROM reviews r JOIN review_scores USING (id) WHERE id < 40"
    )

    assert result["metrics"]["accuracy"] > 0.95
    assert gap < 1e-5


@pytest.mark.slow
def test_an_embedding_in_a_keras_network_gets_the_words_in_order(analyst, reviews):
    network = sequential(
        (None,), ("Embedding", {"input_dim": 1000, "output_dim": 8}), ("GlobalMaxPooling1D", {}), dense(1, "sigmoid")
    )

    named = {"architecture": network, "compile_params": "optimizer=Adam(lr=0.05)", "options": {"epochs": 8}}
    result = fit(analyst, "own_words", reviews, "good", features=["body"], **named)

    assert result["metrics"]["accuracy"] > 0.95
