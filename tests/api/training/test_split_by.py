"""Holding out the latest rows, or whole groups."""

import re

import pytest

from support.sql import fit, refused, train

VISITS = """
    CREATE TABLE visits AS
    SELECT id, 'p' || id % 25 AS patient, date '2024-01-01' + id / 4 AS day, id % 7 AS x, id % 7 > 2 AS ill
    FROM generate_series(0, 399) id;
    ALTER TABLE visits ADD PRIMARY KEY (id);
"""


@pytest.fixture(scope="module")
def visits(analyst):
    """100 days of 4 rows, and 25 patients of 16."""
    analyst.run(VISITS)

    def run(model, split_by, source="visits", call=fit, **options):
        analyst.notices.clear()
        options = {"epochs": 2, "validation_fraction": 0.2, "split_by": split_by} | options
        result = call(analyst, model, source, "ill", features=["x"], architecture="[4]", options=options)
        return result, "".join(analyst.notices)

    return run


def compared(notices):
    return int(re.search(r"on (\d+) rows that neither was trained on", notices)[1])


def test_the_latest_rows_are_held_out_night_after_night(visits):
    first, said = visits("by_day", "DAY", "(SELECT * FROM visits WHERE id < 200)")
    _, grown = visits("by_day", "day", warm_start=True, deploy="if_better")

    assert first["training_rows"] == 160
    assert '"day" is 2024-02-10 00:00:00+00:00 or later' in said
    assert '"day" is 2024-03-21 00:00:00+00:00 or later' in grown
    assert compared(grown) == 80


def test_rows_that_an_earlier_version_trained_on_are_not_compared_or_validated_on(visits):
    visits("by_id", {"latest": "id"}, validation_fraction=0.1)

    wider, said = visits("by_id", {"latest": "id"}, validation_fraction=0.5, deploy=False)
    _, rivalled = visits("by_id", {"latest": "id"}, validation_fraction=0.5, deploy="if_better")

    assert (wider["training_rows"], compared(rivalled)) == (200, 40)
    assert '"id" is 200 or later' in said
    assert visits("by_id", {"latest": "id"}, validation_fraction=0.5, warm_start=1)[0]["training_rows"] == 360


def test_time_and_groups_together_validate_on_the_latest_rows_of_other_groups(visits):
    first, said = visits("by_both", {"latest": "day", "groups": "patient"})
    _, again = visits("by_both", ["patient", "day"], deploy="if_better")

    # The first 80 days have 12 or 13 rows of each patient, and the last 20 have 3 or 4.
    trained = round(first["training_rows"] / 12.8)
    assert '"day" is 2024-03-21 00:00:00+00:00 or later, in groups of "patient" that do not train' in said
    assert 12 <= trained <= 21
    assert first["training_rows"] + 16 * (25 - trained) - compared(again) == 320


def test_a_resumed_run_keeps_its_groups(analyst, visits):
    scores = "SELECT madlib.predict_proba(%s, v, true) FROM visits v ORDER BY id LIMIT 7"
    whole, _ = visits("whole_groups", "patient")

    visits("resumed_groups", "patient", call=train, max_steps=5)
    with refused("55000", '"split_by"'):
        visits("resumed_groups", "day", call=train, resume=True)
    visits("resumed_groups", "patient", call=train, resume=True)

    assert whole["training_rows"] == 20 * 16
    assert analyst.rows(scores, "resumed_groups@2") == analyst.rows(scores, "whole_groups")
    for other in ("day", {"groups": "day"}, False):
        with refused("55000", 'the same "split_by"'):
            visits("whole_groups", other, deploy="if_better")


@pytest.mark.parametrize(
    ("split_by", "more", "sqlstate", "fragment"),
    [
        ("dy", {}, "42703", 'Perhaps you meant "day"'),
        ([], {}, "22023", "the name of a column"),
        ({"latest": "day", "groups": "day"}, {}, "22023", "each column once"),
        ({"last": "day"}, {}, "22023", 'Perhaps you meant "latest"'),
        ({"latest": "ill"}, {}, "42804", "cannot be read as a date"),
        ("day", {"validation_fraction": 0}, "22023", "has no rows to hold out"),
        ("patient", {"source": "(SELECT * FROM visits WHERE patient = 'p1')"}, "22000", "fewer than two different"),
        ("day", {"source": "(SELECT x, day, id > 390 AS ill FROM visits)"}, "22000", "only one class"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(visits, split_by, more, sqlstate, fragment):
    with refused(sqlstate, fragment):
        visits("no_split", split_by, **more)
