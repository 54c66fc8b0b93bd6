import shutil
import subprocess

import pytest
from psycopg2.extensions import make_dsn

from support import Client
from support.sql import columns, evaluate, fit, predict_table, refused

pytestmark = pytest.mark.greenplum

ON_SEGMENTS = "SELECT count(madlib.predict(%s, c)) FROM {}.customers c"


def test_table_rows_and_literals_get_the_same_probabilities(analyst, churn):
    analyst.run("SELECT madlib.predict_table('churn', 'customers', 'scores')")

    by_row = dict(analyst.rows("SELECT id, madlib.predict_proba('churn', c, true) FROM customers c"))
    text = analyst.value("SELECT to_json(c)::text FROM customers c WHERE id = 7")

    assert dict(analyst.rows("SELECT id, probability FROM scores")) == pytest.approx(by_row, abs=1e-5)
    assert analyst.value("SELECT madlib.predict_proba('churn@1', %s, true)", text) == pytest.approx(by_row[7])
    assert columns(analyst, "scores")[:2] == [("id", "integer"), ("prediction", "boolean")]
    assert not analyst.rows("SELECT 1 FROM pg_class WHERE relnamespace = pg_my_temp_schema()")


def test_predict_rows_joins_a_distributed_table_and_writes_nothing(analyst, churn):
    source = "(SELECT c.* FROM customers c, generate_series(1, 30))"
    query = """SELECT count(*), count(DISTINCT id), max(abs(probability - expected)), bool_and(prediction = class)
        FROM madlib.predict_rows('churn', %s) JOIN single_scores ON id = key::int"""
    analyst.run("""CREATE TABLE single_scores AS SELECT id, madlib.predict_proba('churn', c, true) AS expected,
        madlib.predict('churn', c) AS class FROM customers c DISTRIBUTED BY (id)""")

    analyst.run("BEGIN READ ONLY")
    try:
        assert analyst.rows(query, source) == [(30_000, 1000, pytest.approx(0, abs=1e-5), True)]
    finally:
        analyst.run("ROLLBACK")
    analyst.run("CREATE TABLE ranked AS SELECT * FROM madlib.predict_rows('churn', 'customers') DISTRIBUTED RANDOMLY")
    assert analyst.value("SELECT count(DISTINCT key) FROM ranked") == 1000


def test_scores_stay_with_their_rows_over_many_chunks(analyst, churn):
    analyst.run("CREATE TABLE many AS SELECT c.*, n FROM customers c, generate_series(1, 80) n DISTRIBUTED BY (n)")

    assert analyst.value("SELECT madlib.predict_table('churn', 'many', 'many_scores', '{id}')") == 80_000

    by_row = dict(analyst.rows("SELECT id, madlib.predict_proba('churn', c, true) FROM customers c"))
    for extreme in ("min", "max"):
        found = dict(analyst.rows(f"SELECT id, {extreme}(probability) FROM many_scores GROUP BY id"))
        assert found == pytest.approx(by_row, abs=1e-5)


def test_existing_table_is_refused_appended_to_or_replaced(analyst, churn):
    analyst.run("CREATE TABLE nightly (id int, prediction boolean) DISTRIBUTED BY (id)")
    score = "SELECT madlib.predict_table('churn', %s, 'nightly', '{id}', json_build_object('if_exists', %s)::jsonb)"

    with refused("42P07", "already exists"):
        analyst.run(score, "customers", "error")
    for source, if_exists, rows in [
        ("customers", "append", 1000),
        ("customers", "append", 2000),
        ("(SELECT * FROM customers WHERE id = 5)", "replace", 1),
        ("(SELECT * FROM customers WHERE id < 0)", "replace", 0),
    ]:
        analyst.run(score, source, if_exists)
        assert analyst.value("SELECT count(prediction) FROM nightly") == rows


def test_predictions_can_be_written_and_be_features(analyst, churn):
    analyst.run("CREATE VIEW stacked AS SELECT churned, madlib.predict_proba('churn', c, true) AS p FROM customers c")
    analyst.run("CREATE TABLE written AS TABLE stacked DISTRIBUTED BY (p)")

    fitted = fit(analyst, "stacked", "stacked", "churned", options={"epochs": 8})

    assert analyst.value("SELECT count(p) FROM written") == 1000
    assert fitted["metrics"]["roc_auc"] > 0.9


def test_scoring_writes_nothing(analyst, churn, cluster):
    analyst.run("BEGIN READ ONLY")
    try:
        assert analyst.value(ON_SEGMENTS.format(cluster.analyst), churn) == 1000
        assert evaluate(analyst, churn, "customers")["accuracy"] > 0.9
    finally:
        analyst.run("ROLLBACK")


def test_segments_obey_grants(analyst, stranger, churn, cluster):
    analyst.run(f"GRANT USAGE ON SCHEMA {cluster.analyst} TO PUBLIC; GRANT SELECT ON customers TO PUBLIC")
    query = ON_SEGMENTS.format(cluster.analyst)

    with refused("42501", "permission denied for model"):
        stranger.run(query, churn)
    analyst.run("SELECT madlib.grant_model('churn', %s)", cluster.stranger)
    assert stranger.value(query, churn) == 1000
    analyst.run("SELECT madlib.revoke_model('churn', %s)", cluster.stranger)
    with refused("42501", "permission denied for model"):
        stranger.run(query, churn)
    assert stranger.value("SELECT madlib._digest('churn', %s)", cluster.analyst) is None


@pytest.mark.parametrize(("model", "fragment"), [("nothing", "does not exist"), ("churn@9", "no version 9")])
def test_segments_explain_a_missing_model(analyst, churn, cluster, model, fragment):
    with refused("42704", fragment):
        analyst.run(ON_SEGMENTS.format(cluster.analyst), model)


def test_dropping_leaves_nothing_in_the_catalog(analyst, admin):
    for _ in range(2):
        fit(analyst, "brief", "customers", "churned", architecture="[8]", options={"epochs": 1, "deploy": True})
    id = admin.value("SELECT id FROM pgfit_models.models WHERE name = 'brief'")
    left = " UNION ".join(
        f"SELECT version FROM pgfit_models.{table} WHERE model_id = {id}" for table in ("versions", "parts", "epochs")
    )

    analyst.run("SELECT madlib.drop_version('brief', 1), madlib.rename_model('brief', 'briefer')")
    assert admin.rows(left) == [(2,)]
    analyst.run("SELECT madlib.drop_model('briefer')")
    assert admin.rows(left) == []


def test_a_dump_restores_models_with_their_owners_and_grants(cluster, admin, analyst, churn):
    if not (pg_dump := shutil.which("pg_dump")) or b"--gp-syntax" not in subprocess.check_output([pg_dump, "--help"]):
        pytest.skip("Greenplum's pg_dump is not on the PATH")
    analyst.run("SELECT madlib.grant_model('churn', %s)", cluster.stranger)
    dump = subprocess.check_output([pg_dump, "--dbname", cluster.dsn])
    analyst.run("SELECT madlib.revoke_model('churn', %s)", cluster.stranger)
    restored = make_dsn(cluster.dsn, dbname=f"{cluster.database}_restored")
    query = f"SELECT id, madlib.predict_proba('churn', c) FROM {cluster.analyst}.customers c WHERE id < 9 ORDER BY id"

    admin.run(f"CREATE DATABASE {cluster.database}_restored")
    try:
        subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", restored], input=dump, capture_output=True, check=True)
        with Client(restored) as client:
            assert client.rows(query) == analyst.rows(query)
            client.run(f"SET ROLE {cluster.stranger}")
            assert client.rows("SELECT model, owner FROM madlib.models") == [("churn", cluster.analyst)]
    finally:
        admin.run(f"DROP DATABASE {cluster.database}_restored")


def test_update_sets_only_the_predictions_and_replace_loses_nothing(analyst, churn):
    analyst.run(
        """CREATE TABLE leads AS SELECT *, NULL::boolean AS prediction FROM customers DISTRIBUTED BY (id);
           ALTER TABLE leads ADD PRIMARY KEY (id); CREATE VIEW old_leads AS SELECT * FROM leads WHERE age > 60"""
    )

    for source, fragment in (("old_leads", "the source reads them"), ("(TABLE customers)", "other data")):
        with refused("42809", fragment):
            predict_table(analyst, churn, source, "leads", ["id"], if_exists="replace")
    with refused("21000", "more than one row"):
        predict_table(analyst, churn, "(TABLE leads UNION ALL TABLE leads)", "leads", if_exists="update")

    assert predict_table(analyst, churn, "leads", "leads", if_exists="update") == 1000
    assert analyst.value("SELECT count(*) FROM leads l WHERE prediction::text = madlib.predict('churn', l)") == 1000


def test_a_table_and_a_row_give_one_answer_for_awkward_types(analyst):
    analyst.run(
        """CREATE TABLE awkward AS SELECT id, to_json('v' || id % 3) AS doc, (id % 5)::money AS price, id % 7 AS n,
               CASE id WHEN 1 THEN 1e-400 ELSE id % 4 END AS tiny, ARRAY[1e-400, id % 2] AS digits, id % 3 + id % 5 AS y
           FROM generate_series(1, 200) id DISTRIBUTED BY (id)"""
    )
    options = {"epochs": 2, "columns": {"doc": "category"}}
    fit(analyst, "awkward", "awkward", "y", task="regression", architecture="[8]", options=options)
    source = "(SELECT id, doc, price, n::money AS n, tiny, digits FROM awkward)"

    predict_table(analyst, "awkward", source, "awkward_scores", ["id"])

    gap = """SELECT max(abs(prediction - madlib.predict_value('awkward', a)))
             FROM awkward a JOIN awkward_scores USING (id)"""
    assert analyst.value(gap) < 1e-5


def test_replace_looks_for_reads_over_another_connection(analyst, admin, churn):
    admin.run("CREATE FOREIGN DATA WRAPPER unused")
    call = """SELECT madlib.predict_table('churn', %s, 'linked', '{id}', '{"if_exists": "replace"}')"""
    assert [analyst.value(call, "(SELECT * FROM customers WHERE id < 4)") for _ in range(2)] == [3, 3]

    with refused("42809", "the source reads them"):
        analyst.run(call, "(SELECT *, 'dblink to linked' AS note FROM customers)")
