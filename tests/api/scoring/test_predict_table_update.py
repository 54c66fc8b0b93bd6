"""`"if_exists": "update"` sets the predictions of existing rows, and nothing else."""

import pytest

from support.sql import fit, predict_table, refused


@pytest.fixture
def leads(analyst, churn):
    analyst.run(
        """DROP TABLE IF EXISTS leads CASCADE;
           CREATE TABLE leads AS SELECT *, 'note ' || id AS note FROM customers;
           ALTER TABLE leads ADD PRIMARY KEY (id), ADD prediction bool, ADD probability float8, ADD model_version int"""
    )
    return "leads"


def update(client, source, output, keep=None, model="churn"):
    return predict_table(client, model, source, output, keep, if_exists="update")


def test_the_output_may_be_the_source(analyst, leads):
    own = "SELECT id, age, plan, spend, churned, value, note FROM leads ORDER BY id"
    before = analyst.rows(own)

    assert update(analyst, leads, leads) == 1000

    assert analyst.rows(own) == before
    right = """SELECT count(*) FROM leads l WHERE prediction::text = madlib.predict('churn', l) AND model_version = 1
               AND abs(probability - madlib.predict_proba('churn', l, true)) < 1e-5"""
    assert analyst.value(right) == 1000


def test_rows_that_the_source_lacks_stay_and_those_that_the_table_lacks_are_counted(analyst, leads):
    source = "(SELECT id + 990 AS id, age, plan, spend FROM leads WHERE id <= 25)"

    assert update(analyst, source, leads) == 10

    assert analyst.rows(
        "SELECT count(*), count(prediction), min(id) FILTER (WHERE prediction IS NOT NULL) FROM leads"
    ) == [(1000, 10, 991)]
    assert analyst.notices == ['15 rows of the source match no row of "leads"']


def test_the_first_run_makes_the_table_and_later_ones_find_its_rows_by_the_sources_key(analyst, churn):
    assert update(analyst, "customers", "made_by_update") == 1000
    analyst.run("UPDATE made_by_update SET confidence = -1")

    assert update(analyst, "customers", "made_by_update") == 1000
    assert analyst.rows("SELECT count(*), min(confidence) >= 0.5 FROM made_by_update") == [(1000, True)]


def test_a_key_matches_as_its_index_does(analyst, admin, churn):
    admin.run("CREATE EXTENSION IF NOT EXISTS citext SCHEMA public")
    analyst.run(
        """CREATE TABLE mailed (shop int, mail citext, extra int, prediction bool, UNIQUE (shop, mail) INCLUDE (extra));
           INSERT INTO mailed VALUES (1, 'Ann@x', 5), (2, 'Ann@x', 6)"""
    )

    assert (
        update(analyst, "(SELECT 2 AS shop, 'ANN@X'::citext AS mail, 20 AS age, 'free' AS plan, 1 AS spend)", "mailed")
        == 1
    )
    assert analyst.rows("SELECT mail, extra, prediction FROM mailed ORDER BY shop") == [
        ("Ann@x", 5, None),
        ("Ann@x", 6, True),
    ]


def test_a_column_of_the_users_that_is_named_like_ours_is_left_alone(analyst, leads):
    analyst.run("UPDATE leads SET probability = 70 WHERE id = 3")

    update(analyst, leads, leads)

    assert analyst.rows("SELECT sum(probability), count(prediction) FROM leads") == [(70, 1000)]


@pytest.mark.parametrize(
    ("change", "source", "sqlstate", "fragment"),
    [
        ("", "(SELECT * FROM leads UNION ALL SELECT * FROM leads WHERE id = 5)", "21000", '"id" is "(5)"'),
        ("", "(SELECT age, plan, spend FROM leads)", "42703", 'the key of "leads"'),
        ("ALTER TABLE leads DROP CONSTRAINT leads_pkey", "leads", "42P10", "no key"),
        ("ALTER TABLE leads DROP prediction", "leads", "42703", "ALTER TABLE leads ADD prediction boolean"),
    ],
)
def test_a_refused_update_changes_nothing(analyst, leads, change, source, sqlstate, fragment):
    analyst.run(change or "SELECT")

    with refused(sqlstate, fragment):
        update(analyst, source, leads)

    assert analyst.value("SELECT count(model_version) FROM leads") == 0


def test_a_refit_does_not_learn_from_its_own_predictions(analyst, customers):
    analyst.run("CREATE TABLE looped AS SELECT id, age, value FROM customers; ALTER TABLE looped ADD PRIMARY KEY (id)")
    fit(analyst, "looped", "looped", "value", architecture="[8]", options={"epochs": 1})
    analyst.run("ALTER TABLE looped ADD prediction float8")
    update(analyst, "looped", "looped", model="looped")

    fit(analyst, "looped", "looped", "value", architecture="[8]", options={"epochs": 1})

    assert analyst.rows("SELECT features FROM madlib.model_versions WHERE model = 'looped'") == [(["age"],)] * 2
