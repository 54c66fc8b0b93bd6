"""`drift`, and its warning in `predict_table` and `evaluate`."""

import pytest

from support.sql import evaluate, fit, predict_table, refused
from support.stored import POINTS, store

# The risk follows from `rate`, `income` and `home`. The other columns have no effect.
LOANS = """
    CREATE FUNCTION pg_temp.loans(n int, later int DEFAULT 0)
    RETURNS TABLE (id int, rate float8, income float8, home text, noise float8, applied date, year int, bad boolean)
    LANGUAGE sql AS $$
        SELECT *, random() < 1 / (1 + exp(-0.4 * (rate - 10) + 2 * ln(income / 5e4) - 2 * (home = 'RENT')::int + 1))
        FROM (SELECT g, 4 + 12 * random() AS rate, 2e4 * exp(2 * random()) AS income,
                     (ARRAY['RENT', 'OWN', 'MORTGAGE'])[1 + floor(random() * 3)] AS home, random(),
                     date '2020-01-01' + later + floor(random() * 700)::int, 2020 + later / 365 + mod(g, 2)
              FROM generate_series(1, n) g) drawn
    $$;
    SELECT setseed(0.1);
    CREATE TABLE loans AS SELECT * FROM pg_temp.loans(3000);
    CREATE TABLE new_loans AS SELECT * FROM pg_temp.loans(2500, 800);
"""


@pytest.fixture(scope="module")
def risk(analyst):
    analyst.run(LOANS)
    named = {"architecture": "[8]", "compile_params": "optimizer=Adam(lr=0.01)"}
    return fit(analyst, "risk", "loans", "bad", options={"epochs": 10}, **named)["model"]


def changed(**columns):
    names = ("id", "rate", "income", "home", "noise", "applied", "year", "bad")
    return f"(SELECT {', '.join(f'{columns.get(name, name)} AS {name}' for name in names)} FROM new_loans)"


def drift(client, model, source):
    rows = client.rows("SELECT feature, to_json(d) FROM madlib.drift(%s, %s) d", model, source)
    return dict(rows)


def warnings(client):
    return [notice for notice in client.notices if "drifted" in notice]


def test_later_rows_of_the_same_kind_have_not_drifted(analyst, risk):
    found = drift(analyst, risk, "(SELECT rate, income, home, noise, applied, year FROM new_loans)")
    evaluate(analyst, risk, "new_loans")
    predict_table(analyst, risk, "new_loans", "pg_temp.undrifted")

    assert list(found)[-1] is None
    assert set(list(found)[:3]) == {"rate", "income", "home"}
    assert not any(row["drifted"] for name, row in found.items() if name)
    assert sum(row["importance"] or 0 for row in found.values()) == pytest.approx(1)
    assert not warnings(analyst)


def test_units_nulls_and_new_categories_are_found_and_named(analyst, risk):
    source = changed(rate="rate / 100", income="CASE WHEN mod(id, 5) > 1 THEN income END", home="home || '?'")

    found = drift(analyst, risk, source)
    evaluate(analyst, risk, source)
    predict_table(analyst, risk, source, "pg_temp.drifted")

    assert {name for name, row in found.items() if row["drifted"]} == {"rate", "income", "home", None}
    assert found["rate"]["distance"] > 0.95
    assert (found["income"]["null_share"], found["income"]["trained_null_share"]) == (0.4, 0)
    assert found["home"]["unseen_share"] == 1
    assert len(warnings(analyst)) == 2
    for warning in warnings(analyst):
        assert all(part in warning for part in ('"rate" (', '"income" (more NULLs)', '"home" (new categories)'))


def test_a_column_that_the_model_hardly_uses_drifts_without_a_warning(analyst, risk):
    source = changed(noise="noise / 2")

    evaluate(analyst, risk, source)

    assert next(iter(found := drift(analyst, risk, source))) == "noise"
    assert found["noise"]["drifted"]
    assert not warnings(analyst)


def test_a_role_that_may_only_score_learns_what_has_drifted_and_nothing_of_the_training_rows(analyst, stranger, risk):
    analyst.run("SELECT madlib.grant_model('risk', 'stranger')")

    source = (
        "(SELECT 0.1 AS rate, 5e4 AS income, 'OWN' AS home, 0.5 AS noise, now() AS applied, 2030 AS year, true AS bad "
    )
    source += "FROM generate_series(1, 50))"
    found = drift(stranger, risk, source)
    evaluate(stranger, risk, source)

    shown = {key: value for key, value in found["rate"].items() if value is not None}
    assert shown == {"feature": "rate", "drifted": True, "null_share": 0}
    assert not any(map(str.isdigit, warnings(stranger)[0]))
    with refused("42501", "permission denied"):
        predict_table(stranger, risk, source, "pg_temp.no_reasons", reasons=1)


def test_a_version_of_the_first_release_is_compared_as_far_as_its_profile_goes(admin, analyst):
    model = store(admin, "old_profile")

    same, moved = (drift(analyst, model, source) for source in (POINTS, f"(SELECT x + 1 AS x, k FROM {POINTS} p)"))

    assert [row["drifted"] for row in same.values()] == [False, False, None]
    assert [(name, row["drifted"]) for name, row in moved.items()] == [("x", True), ("k", False), (None, None)]
    assert moved["x"]["importance"] + moved["k"]["importance"] == pytest.approx(1)


def test_a_source_without_rows_or_without_a_feature_is_refused(analyst, risk):
    with refused("22000", "has no rows"):
        drift(analyst, risk, "(SELECT * FROM loans WHERE false)")
    with refused("42703", "income"):
        drift(analyst, risk, "(SELECT rate FROM loans)")
