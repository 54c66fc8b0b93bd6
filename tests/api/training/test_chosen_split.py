"""The split that a fit chooses for itself, and what it says of its rows."""

import re

import pytest

from support.sql import fit, train

QUICK = {"architecture": "[4]", "compile_params": "optimizer=Adam(lr=0.05)"}


@pytest.fixture(scope="module")
def run(analyst):
    analyst.run(
        """SELECT setseed(0.5);
           CREATE TABLE account_months AS
           SELECT row_number() OVER () AS id, accounts.*, random() AS x
           FROM (SELECT i AS account_id, random() AS a, random() < 0.5 AS lost FROM generate_series(1, 100) i) accounts,
               generate_series(1, 6);
           ALTER TABLE account_months ADD PRIMARY KEY (id);
           CREATE TABLE takings AS
           SELECT id, date '2024-01-01' + id AS day, x, 100 + 50 * x AS steady, id + 50 * x AS rising
           FROM (SELECT id, random() AS x FROM generate_series(0, 499) id) drawn;
           ALTER TABLE takings ADD PRIMARY KEY (id);
           UPDATE takings SET steady = 9999999 WHERE id IN (7, 8)"""
    )

    def run(model, source, target, features=None, call=fit, **options):
        analyst.notices.clear()
        result = call(analyst, model, source, target, features=features, options={"epochs": 4} | options, **QUICK)
        return result, "".join(analyst.notices)

    return run


def test_an_entity_stays_on_one_side_from_fit_to_fit(run):
    first, said = run("lost", "account_months", "lost")
    _, again = run("lost", "account_months", "lost", deploy="if_better")
    plain, silent = run("lost", "account_months", "lost", split_by=False, deploy=False)

    assert 'holding out whole groups of "account_id": the rows of a group are alike' in said
    assert 'The positive class is "true"' in said
    assert first["training_rows"] == 80 * 6
    assert first["metrics"]["roc_auc_se"] > 1.5 * plain["metrics"]["roc_auc_se"]
    assert "on 120 rows that neither was trained on" in again
    assert "holding out" not in silent


def test_near_copies_stay_on_one_side_in_later_fits_and_imports(analyst, run):
    analyst.run(
        """CREATE TABLE remeasured AS
           SELECT a + random() / 500 AS a, b + random() / 500 AS b, c + random() / 500 AS c, y
           FROM (SELECT random() a, random() b, random() c, random() < 0.5 y FROM generate_series(1, 100)) originals,
               generate_series(1, 5)"""
    )

    first, said = run("remeasured", "remeasured", "y")
    analyst.run("SELECT madlib.import_model('remeasured_copy', madlib.export_model('remeasured'))")
    _, again = run("remeasured_copy", "remeasured", "y", deploy="if_better")

    assert 'whole groups of near-copies in "a", "b", "c": some rows are nearly the same as others' in said
    assert first["training_rows"] == 80 * 5
    assert "on 100 rows that neither was trained on" in again


@pytest.mark.slow
def test_a_unique_key_that_numbers_rows_makes_an_entity(analyst, run):
    analyst.run(
        """CREATE TABLE readings_of AS
           SELECT k, n, random() AS x, own + random() / 2 AS y
           FROM (SELECT k, random() AS own FROM generate_series(1, 80) k) owners, generate_series(1, 5) n
           ORDER BY random()"""
    )
    _, before = run("readings_of", "readings_of", "y", deploy=False)
    analyst.run("ALTER TABLE readings_of ADD PRIMARY KEY (k, n)")
    _, after = run("readings_of", "readings_of", "y", deploy=False)

    assert "splitting the rows at random" in before
    assert 'holding out whole groups of "k"' in after


@pytest.mark.slow
def test_known_entities_are_learned_while_the_metrics_are_of_new_ones(analyst, run):
    analyst.run(
        """CREATE TABLE depots AS
           SELECT k, random() AS x, 100 * own + 20 * random() AS y, 100 * own + 10 AS expected
           FROM (SELECT k, random() AS own FROM generate_series(1, 100) k) owners, generate_series(1, 8) ORDER BY k"""
    )

    result = fit(analyst, "depots", "depots", "y", features=["k", "x"], options={"epochs": 15})

    assert result["metrics"]["rmse"] > 20
    assert analyst.value("SELECT avg(abs(madlib.predict_value('depots', d) - expected)) FROM depots d") < 5


def test_a_comparison_keeps_the_deployed_split_only_if_it_is_asked_for(run):
    run("takings", "takings", "rising", ["x"], split_by=False)

    _, required = run("takings", "takings", "rising", ["x"], deploy="if_better")
    _, free = run("takings", "takings", "rising", ["x", "day"], epochs=20)

    assert "splitting the rows at random: the earlier version did so, although the target moves with time" in required
    assert "rows that neither was trained on" in required
    assert '"day" is 2025-02-04 00:00:00+00:00 or later: the target moves with time' in free
    assert "rows that neither was trained on" in free


def test_a_resumed_run_keeps_its_chosen_split(analyst, run):
    scores = "SELECT madlib.predict_proba(%s, m, true) FROM account_months m ORDER BY id LIMIT 7"
    run("whole_months", "account_months", "lost")

    run("resumed_months", "account_months", "lost", call=train, max_steps=5)
    run("resumed_months", "account_months", "lost", call=train, resume=True)

    assert analyst.rows(scores, "resumed_months@2") == analyst.rows(scores, "whole_months")


def test_typing_errors_in_the_target_are_named_and_do_no_harm(analyst, run):
    result, said = run("steady", "takings", "steady", ["x"], epochs=10)
    kept, _ = run("steady_kept", "takings", "steady", ["x"], keep_outliers=True)

    assert re.search(r'left out 2 rows whose "steady" is a gross outlier: 9999999 \(id = [78]\), 9999999', said)
    assert analyst.value("""SELECT madlib.predict_value('steady', '{"x": 0.5}')""") == pytest.approx(125, abs=3)
    assert result["metrics"]["rmse"] < 5 < kept["metrics"]["rmse"]
