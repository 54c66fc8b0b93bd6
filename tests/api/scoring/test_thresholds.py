"""`thresholds`, `set_threshold`, and the notice of a threshold that flags too little."""

import re

import pytest

from support.sql import evaluate, predict_table, refused
from support.stored import POINTS, store

TABLE = "SELECT threshold, flagged, precision, recall, f1, lift FROM madlib.thresholds(%s, %s)"
SET = "SELECT madlib.set_threshold(%s, %s)"
# One house in twenty sells at once, and never more than one in four of its kind.
RARE = "(SELECT *, size > 3.2 AND mod(id, 4) = 0 AS sold FROM houses)"


def test_each_row_of_the_trade_off_is_what_its_threshold_would_flag(analyst, dear):
    predict_table(analyst, dear, "houses", "pg_temp.traded", ["dear"])
    scored = analyst.rows("SELECT probability, dear FROM traded")
    positives = sum(actual for _, actual in scored)

    rows = analyst.rows(TABLE, dear, "houses")

    assert {i / 100 for i in range(1, 100)} <= {row[0] for row in rows}
    assert rows == sorted(rows, key=lambda row: row[0])
    for threshold, *figures in rows:
        flagged = [actual for probability, actual in scored if probability >= threshold]
        precision = sum(flagged) / len(flagged) if flagged else None
        f1, lift = 2 * sum(flagged) / (len(flagged) + positives), precision and precision * len(scored) / positives
        assert figures == pytest.approx([len(flagged), precision, sum(flagged) / positives, f1, lift])


def test_a_new_threshold_shares_the_weights_outlives_their_version_and_holds_through_a_refit(
    admin, analyst, fit_houses
):
    fit_houses("sold", "sold", RARE, epochs=10)
    (notice,) = (notice for notice in analyst.notices if "best F1" in notice)
    best = float(re.search(r"at the threshold ([0-9.]+),", notice)[1])
    copies = "SELECT count(*) FROM pgfit_models.parts p JOIN pgfit_models.models m ON id = model_id "
    copies += "WHERE m.name = 'sold' AND p.name IN ('weights', 'onnx')"
    recorded = "SELECT metrics FROM madlib.model_versions WHERE model = 'sold' AND deployed"
    before = evaluate(analyst, "sold", RARE)

    numbers = [analyst.value(SET, *given) for given in (("sold", 0.9), ("sold", 0.8), ("sold@1", best))]

    after, row = evaluate(analyst, "sold", RARE), next(r for r in analyst.rows(TABLE, "sold", RARE) if r[0] == best)
    assert 'flags 0% of the rare class "true"' in notice
    assert numbers == [2, 3, 4]
    assert (before["recall"], before["log_loss"]) == (0, after["log_loss"])
    assert (after["precision"], after["recall"], after["f1"]) == pytest.approx(row[2:5])
    assert f"The best F1, {analyst.value(recorded)['f1']:.2g}," in notice
    analyst.run("SELECT madlib.drop_version('sold', 1), madlib.drop_version('sold', 2)")
    assert admin.value(copies) == 2
    assert evaluate(analyst, "sold", RARE) == after
    assert evaluate(analyst, "sold@3", RARE) == before
    analyst.run("SELECT madlib.import_model('sold_copy', madlib.export_model('sold'))")
    assert evaluate(analyst, "sold_copy", RARE) == pytest.approx(after)

    analyst.notices.clear()
    fit_houses("sold", "sold", RARE, epochs=10, deploy=True, keep_versions=2)

    assert evaluate(analyst, "sold", RARE) == evaluate(analyst, "sold@4", RARE) == after
    assert not any("best F1" in notice for notice in analyst.notices)


def test_a_version_of_the_first_release_takes_a_threshold(admin, analyst):
    model = store(admin, "old_threshold")

    analyst.run(SET, model, 0)

    assert evaluate(analyst, model, POINTS)["recall"] == 1
    assert "Metrics" in analyst.value("SELECT madlib.report(%s)", model)


def test_only_the_owner_sets_a_threshold_from_0_to_1_on_a_model_of_two_classes(analyst, stranger, dear, price):
    for threshold in (1.5, -0.1, float("nan")):
        with refused("22023", "a number from 0 to 1"):
            analyst.run(SET, dear, threshold)
    with refused("22004", "threshold"):
        analyst.run(SET, dear, None)
    for statement, argument in (SET, 0.5), (TABLE, "houses"):
        with refused("42809", "has no threshold"):
            analyst.run(statement, price, argument)
    with refused("42501", "dear"):
        stranger.run(SET, dear, 0.5)
