"""A refit cannot break what is live."""

import pytest

from support.sql import fit

QUICK = {"architecture": "[8]", "compile_params": "optimizer=Adam(lr=0.05)", "fit_params": "epochs=12"}


@pytest.fixture(scope="module", autouse=True)
def members(analyst):
    analyst.run(
        """SELECT setseed(0.5);
           CREATE TABLE members AS SELECT *, x + 0.6 * z > 0.8 AS gone, (12 * x + 7 * z)::int AS sold
           FROM (SELECT id, random() AS x, random() AS z, random() AS noise FROM generate_series(1, 3000) id) drawn;
           CREATE TABLE keyed_members AS TABLE members; ALTER TABLE keyed_members ADD PRIMARY KEY (id)"""
    )


def refit(client, model, source="keyed_members", target="gone", features=("x", "z"), task=None, **options):
    return fit(client, model, source, target, features=list(features), task=task, options=options, **QUICK)


def deployed(client, model):
    return client.value("SELECT deployed_version FROM madlib.models WHERE model = %s", model)


def test_a_first_version_is_deployed_and_a_later_one_that_guesses_is_not(analyst):
    refit(analyst, "guess", features=["noise"])
    assert deployed(analyst, "guess") == 1
    refit(analyst, "guess")
    assert deployed(analyst, "guess") == 2

    assert refit(analyst, "guess", "(SELECT noise AS x, id, gone FROM members)", features=["x"])["version"] == 3

    assert deployed(analyst, "guess") == 2
    assert "not deploying the new version: it is no better than guessing. Version 2 stays" in analyst.notices[-1]
    refit(analyst, "guess", features=["noise"], deploy=True)
    assert deployed(analyst, "guess") == 4


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("source", ["keyed_members", "members"])
@pytest.mark.parametrize("target", ["gone", "sold"])
def test_a_clearly_worse_version_is_stored_and_one_as_good_is_deployed(analyst, source, target):
    model, task = f"worse {source} {target}", "regression" if target == "sold" else None
    refit(analyst, model, source, target, task=task)

    worse = refit(analyst, model, source, target, features=["x"], seed=1)

    assert (worse["version"], deployed(analyst, model)) == (2, 1)
    assert "not deploying the new version: on" in analyst.notices[-1]
    refit(analyst, model, source, target, seed=2)
    assert deployed(analyst, model) == 3


def test_a_much_worse_version_is_not_deployed_under_another_split(analyst):
    refit(analyst, "resplit")

    refit(analyst, "resplit", features=["z"], split_by={"latest": "id"})

    assert deployed(analyst, "resplit") == 1
    assert "not deploying the new version: on" in analyst.notices[-1]


@pytest.mark.slow
def test_a_refit_whose_rows_the_deployed_version_cannot_score_goes_on(analyst):
    refit(analyst, "reshaped", "(SELECT id, ARRAY[x, z] AS v, gone FROM members)", features=["v"])
    refit(analyst, "reshaped", "(SELECT id, ARRAY[x, z, 1] AS v, gone FROM members)", features=["v"])
    refit(analyst, "reshaped", "(SELECT id, chr(97 + (9 * x)::int) AS v, gone FROM members)", features=["v"])

    assert deployed(analyst, "reshaped") == 3


def test_the_task_stays_unless_it_is_given(analyst):
    more = "(SELECT x, z, sold FROM members UNION ALL VALUES (1, 1, 25), (1, 1, 30), (1, 1, 31))"
    assert refit(analyst, "units", target="sold")["task"] == "classification"

    assert refit(analyst, "units", more, "sold")["task"] == "classification"
    assert refit(analyst, "units", more, "sold", task="regression")["task"] == "regression"
    assert refit(analyst, "units", target="sold")["task"] == "regression"


def test_the_positive_class_and_its_threshold_stay_unless_they_are_given(analyst):
    def decision():
        row = analyst.one(
            """DROP TABLE IF EXISTS decided; SELECT madlib.predict_table('decision', 'members', 'decided');
               SELECT corr(probability, gone::int) > 0 AS positive,
                   max(probability) FILTER (WHERE confidence <> probability) AS threshold FROM decided"""
        )
        return row["positive"], round(row["threshold"], 1)

    refit(analyst, "decision", features=["x"], positive_class=False, threshold=0.8)
    refit(analyst, "decision", features=["x"], seed=1)
    assert (deployed(analyst, "decision"), decision()) == (2, (False, 0.8))

    refit(analyst, "decision", features=["x"], positive_class=True)
    assert decision() == (True, 0.5)
