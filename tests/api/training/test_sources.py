import pytest

from support.sql import evaluate, fit, refused


@pytest.fixture(scope="module")
def sources(analyst, admin, server, customers):
    admin.run("CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw")
    exported = server.log.with_name("customers.csv")
    admin.run("COPY (SELECT age, plan, spend, churned FROM analyst.customers) TO %s (FORMAT csv)", str(exported))
    admin.run(
        "CREATE FOREIGN TABLE analyst.abroad (age int, plan text, spend numeric, churned bool) SERVER files "
        "OPTIONS (filename %s, format 'csv'); GRANT SELECT ON analyst.abroad TO analyst",
        str(exported),
    )
    analyst.run(
        """CREATE VIEW viewed AS SELECT * FROM customers;
           CREATE MATERIALIZED VIEW materialized AS SELECT * FROM customers;
           CREATE TEMP TABLE passing AS SELECT * FROM customers;
           CREATE TABLE parted (LIKE customers) PARTITION BY LIST (plan);
           CREATE TABLE parted_gold PARTITION OF parted FOR VALUES IN ('gold');
           CREATE TABLE parted_rest PARTITION OF parted DEFAULT;
           INSERT INTO parted SELECT * FROM customers;
           CREATE TABLE "My ""odd"".{table}" AS SELECT * FROM customers;
           CREATE TABLE "Mixed" AS SELECT * FROM customers"""
    )


@pytest.mark.parametrize(
    "source",
    [
        "viewed",
        "materialized",
        "passing",
        "pg_temp.passing",
        "parted",
        "abroad",
        "Analyst.CUSTOMERS",
        'analyst."My ""odd"".{table}"',
        'My "odd".{table}',
        "Mixed",
        "(SELECT * FROM customers) AS c",
        " (WITH c AS (TABLE customers) SELECT * FROM c WHERE plan LIKE '%' -- all\n) -- done",
    ],
)
def test_every_kind_of_source_trains_evaluates_and_scores(analyst, sources, quick, source):
    assert quick("sourced", source, validation_fraction=0)["training_rows"] == 1000
    assert evaluate(analyst, "sourced", source) == pytest.approx(evaluate(analyst, "sourced", "customers"), rel=1e-5)
    analyst.run("DROP TABLE IF EXISTS sourced")
    assert analyst.value("SELECT madlib.predict_table('sourced', %s, 'sourced')", source) == 1000


@pytest.mark.slow
def test_a_view_that_calls_predict_is_a_source(analyst, churn, worth):
    analyst.run("CREATE VIEW stacked AS SELECT id, madlib.predict_value('worth', c) AS guess, value FROM customers c")

    assert fit(analyst, "stacked", "stacked", "value", options={"epochs": 10})["metrics"]["r2"] > 0.98
    assert analyst.value("SELECT madlib.predict_table('stacked', 'stacked', 'stacked_scored')") == 1000
    assert analyst.value("SELECT corr(guess, prediction) FROM stacked_scored") > 0.99


def test_an_error_in_a_nested_call_is_reported_as_it_is(analyst, churn):
    with refused("42704", 'model "absent" does not exist'):
        evaluate(
            analyst, churn, "(SELECT age, plan, madlib.predict_value('absent', c) AS spend, churned FROM customers c)"
        )

    assert evaluate(analyst, churn, "customers")["accuracy"] > 0.96


def test_column_names_stay_names(analyst, customers):
    analyst.run(
        """CREATE TABLE quoted AS SELECT age AS "Age; --", plan AS "a""b {c}", spend AS source, id AS place,
                                         churned AS "Did It?" FROM customers"""
    )

    named = {"exclude_columns": ["place"], "architecture": "[8]", "options": {"epochs": 1}}
    fit(analyst, 'it\'s a "model"', "quoted", "did it?", **named)
    analyst.run("""SELECT madlib.predict_table('it''s a "model"', 'quoted', '"Out Put"')""")

    assert analyst.value("""SELECT count(*) FROM "Out Put" o
        WHERE prediction::text = madlib.predict('it''s a "model"', o)""") == 1000  # fmt: skip


def test_a_name_in_two_cases_is_matched_exactly_or_refused(analyst, customers):
    source = '(SELECT age, churned AS "Out", plan AS "OUT" FROM customers)'

    with refused("42702", "ambiguous"):
        fit(analyst, "cased", source, "out")
    fit(analyst, "cased", source, "OUT", architecture="[8]", options={"epochs": 1})

    assert analyst.value("SELECT target FROM madlib.models WHERE model = 'cased'") == "OUT"


def test_the_source_is_read_once_with_the_callers_uncommitted_rows(analyst, quick):
    analyst.run(
        "CREATE SEQUENCE reads; BEGIN; INSERT INTO customers SELECT id + 1000, age, plan, spend, churned FROM customers"
    )
    try:
        source = "(SELECT * FROM customers WHERE nextval('reads') > 0)"
        assert quick("once", source, validation_fraction=0)["training_rows"] == 2000
        assert analyst.value("SELECT currval('reads')") == 2000
    finally:
        analyst.run("ROLLBACK")


@pytest.mark.slow
def test_a_database_and_a_client_in_other_encodings(server, admin):
    admin.run("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"
              + (" LOCALE_PROVIDER libc" if admin.connection.server_version >= 150000 else ""))  # fmt: skip
    with server.connect(server.superuser, "latin") as client:
        client.run("CREATE EXTENSION pgfit CASCADE")
        client.connection.set_client_encoding("UTF8")
        source = """(SELECT (ARRAY['é', $$ü$$])[1 + g % 2] AS Größe, (ARRAY[E'sí', 'nö'])[1 + g % 2] AS y -- it's à
                     FROM generate_series(1, 99) g)"""
        fit(client, "modèle", source, "y", options={"epochs": 10})

        assert client.value("""SELECT madlib.predict('modèle', '{"größe": "ü"}')""") == "nö"
        assert client.value("""SELECT madlib.predict_proba('modèle', '{"größe": "é"}')""")["sí"] > 0.5
