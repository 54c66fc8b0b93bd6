import numpy as np
import pytest

from support.media import bar, image_file, review
from support.sql import evaluate, fit, refused

pytestmark = pytest.mark.greenplum


@pytest.fixture(scope="module")
def listings(analyst):
    """`kind` takes both the photograph and the text to tell."""
    random, rows = np.random.default_rng(0), []
    for i in range(600):
        upright, good, side = bool(i % 2), bool(i // 2 % 2), int(random.integers(10, 15))
        rows += [i, image_file(bar(random, upright, side, side)), review(random, good), f"{upright} {good}"]
    analyst.run("CREATE TABLE listings (id int PRIMARY KEY, photo bytea, body text, kind text) DISTRIBUTED BY (id)")
    analyst.run(f"INSERT INTO listings VALUES {', '.join(['(%s, %s, %s, %s)'] * 600)}", *rows)
    return "listings"


def test_the_segments_agree_on_texts_images_and_the_latest_rows(analyst, listings):
    options = {"split_by": {"latest": "id"}, "validation_fraction": 0.25, "augment": True, "epochs": 25}

    result = fit(analyst, "listing", listings, "kind", options=options)
    analyst.run("SELECT madlib.predict_table('listing', 'listings', 'listing_scores')")

    differing = "id < 9 AND madlib.predict('listing', l) <> prediction"
    assert result["training_rows"] == 450
    assert evaluate(analyst, "listing", listings)["accuracy"] > 0.9
    assert analyst.value(f"SELECT count(*) FROM listings l JOIN listing_scores USING (id) WHERE {differing}") == 0


def test_a_segment_names_the_row_of_a_bad_file(analyst, listings):
    source = "(SELECT id, CASE id WHEN 7 THEN 'junk'::bytea ELSE photo END AS photo, kind FROM listings)"

    with refused("22000", "where id = 7 cannot be decoded"):
        fit(analyst, "bad_listing", source, "kind")
