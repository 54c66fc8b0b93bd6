"""Versions, ownership and grants."""

import subprocess

import pytest

from support.sql import Background, evaluate, fit, refused, wait_until

SCORE = """SELECT madlib.predict_proba(%s, '{"age": 30, "plan": "gold"}', true)"""
SOURCE = "(SELECT g AS age, g % 3 AS plan, g % 7 AS spend, g > 20 AS churned FROM generate_series(1, 40) g)"


def test_fitting_again_adds_a_version_and_deploy_chooses(server, analyst, quick):
    versions = [quick("v", seed=1), quick("v", seed=2), quick("v", seed=3, deploy=False)]
    scores = [analyst.value(SCORE, f"v@{number}") for number in (1, 2, 3)]

    assert [result["version"] for result in versions] == [1, 2, 3]
    assert len(set(scores)) == 3
    with server.connect() as other:
        assert other.value(SCORE, "v") == scores[1]
        analyst.run("SELECT madlib.deploy('v', 1)")
        assert other.value(SCORE, "v") == scores[0]
    assert analyst.rows("SELECT version, deployed FROM madlib.model_versions WHERE model = 'v' ORDER BY 1") == [
        (1, True),
        (2, False),
        (3, False),
    ]


def test_a_dropped_versions_number_is_not_used_again(analyst, quick):
    quick("pruned"), quick("pruned", deploy=False)

    with refused("55000", "is deployed"):
        analyst.run("SELECT madlib.drop_version('pruned', 1)")
    analyst.run("SELECT madlib.drop_version('pruned', 2)")

    with refused("42704", "no version 2"):
        analyst.run("SELECT madlib.deploy('pruned', 2)")
    assert quick("pruned")["version"] == 3
    assert analyst.rows("SELECT DISTINCT version FROM madlib.training_log WHERE model = 'pruned' ORDER BY 1") == [
        (1,),
        (3,),
    ]


def test_a_model_that_was_never_deployed_says_so(analyst, quick):
    quick("shelved", deploy=False)

    with refused("55000", "no deployed version"):
        analyst.value(SCORE, "shelved")


def test_rename_and_drop(analyst, quick, churn):
    quick("Old")
    score = analyst.value(SCORE, "Old")

    with refused("42710", "already exists"):
        analyst.run("SELECT madlib.rename_model('Old', 'churn')")
    analyst.run("SELECT madlib.rename_model('Old', 'New')")
    assert analyst.value(SCORE, "New") == score
    analyst.run("SELECT madlib.drop_model('New'); SELECT madlib.drop_model('New', if_exists => true)")

    for name in ("Old", "New"):
        with refused("42704", "does not exist"):
            analyst.value(SCORE, name)
    with refused("42704", "does not exist"):
        analyst.run("SELECT madlib.drop_model('New')")


def test_a_rolled_back_version_is_never_scored_in_place_of_the_next(analyst, quick):
    analyst.run("BEGIN")
    quick("undone", seed=1)
    undone = analyst.value(SCORE, "undone")
    analyst.run("ROLLBACK")

    assert quick("undone", seed=2)["version"] == 1
    assert analyst.value(SCORE, "undone") != undone


@pytest.mark.slow
def test_simultaneous_first_fits_get_distinct_versions(server, analyst, admin, quick):
    with server.connect() as other:
        analyst.run("BEGIN")
        quick("raced")
        second = Background(lambda: quick("raced", client=other))
        wait_until(lambda: admin.value("SELECT pg_blocking_pids(%s)", other.pid))
        analyst.run("COMMIT")

        assert second.result()["version"] == 2


def test_a_stranger_sees_and_does_nothing_until_granted_and_only_scores_then(analyst, stranger, quick):
    quick("mine")

    def check_shut_out():
        for view in ("models", "model_versions", "training_log"):
            assert stranger.rows(f"SELECT * FROM madlib.{view} WHERE model = 'mine'") == []
        with refused("42501", "permission denied"):
            stranger.value(SCORE, "mine")
        with refused("42501", "permission denied"):
            evaluate(stranger, "mine@1", SOURCE)

    check_shut_out()
    analyst.run("SELECT madlib.grant_model('mine', 'Stranger')")
    assert stranger.value(SCORE, "mine") == analyst.value(SCORE, "mine")
    assert stranger.value("SELECT owner FROM madlib.models WHERE model = 'mine'") == "analyst"
    for call in (
        "deploy('mine', 1)",
        "drop_version('mine', 1)",
        "drop_model('mine', true)",
        "rename_model('mine', 'yours')",
        "grant_model('mine', 'public')",
        "revoke_model('mine', 'analyst')",
        "set_model_owner('mine', 'stranger')",
        f"fit('mine', '{SOURCE}', 'churned')",
    ):
        with refused("42501", "must be owner"):
            stranger.run(f"SELECT madlib.{call}")
    analyst.run("SELECT madlib.revoke_model('mine', 'stranger')")
    check_shut_out()


def test_a_model_changes_hands_as_a_table_does(server, analyst, admin, quick):
    admin.run('CREATE ROLE "The Team"; CREATE ROLE member LOGIN IN ROLE "The Team"')
    quick("shared")
    with refused("42501", "SET ROLE"):
        analyst.run("SELECT madlib.set_model_owner('shared', 'The Team')")
    admin.run('GRANT "The Team" TO analyst')
    analyst.run("SELECT madlib.set_model_owner('shared', 'The Team')")
    admin.run('REVOKE "The Team" FROM analyst')

    with server.connect("member") as member:
        member.run("SELECT madlib.deploy('shared', 1)")
    with refused("42501", "permission denied"):
        analyst.value(SCORE, "shared")
    admin.run('DROP OWNED BY "The Team"')
    assert quick("shared")["version"] == 1


def test_an_ordinary_role_cannot_reach_the_catalog_or_the_settings(stranger, admin, churn):
    admin.run("GRANT ALL ON ALL TABLES IN SCHEMA madlib TO stranger")
    try:
        for statement in (
            "SELECT * FROM pgfit_models.parts",
            "UPDATE pgfit_models.models SET name = 'x'",
            "SELECT pgfit_models.create_anchor('model_999', 'stranger')",
            "CREATE TABLE pgfit_models.model_999 ()",
            "INSERT INTO madlib.settings VALUES ('spool_directory', '/')",
        ):
            with refused("42501", "", hint=False):
                stranger.run(statement)
        stranger.run("SELECT madlib._run_as_owner()")
        id = admin.value("SELECT id FROM pgfit_models.models WHERE name = %s", churn)
        assert stranger.rows("SELECT name FROM madlib._usable_parts WHERE model_id = %s", id) == []
    finally:
        admin.run("REVOKE ALL ON ALL TABLES IN SCHEMA madlib FROM stranger")


def test_training_obeys_row_security_and_column_privileges(admin, analyst, customers):
    admin.run(
        """CREATE TABLE public.guarded AS SELECT * FROM analyst.customers;
           ALTER TABLE public.guarded ENABLE ROW LEVEL SECURITY;
           CREATE POLICY some_rows ON public.guarded USING (id <= 300);
           GRANT SELECT (age, plan, spend, churned) ON public.guarded TO analyst"""
    )
    options = {"epochs": 1, "validation_fraction": 0}

    result = fit(analyst, "guarded", "guarded", "churned", architecture="[8]", options=options)

    assert result["training_rows"] == 300
    assert 'left out "id", "value": you may not select it' in analyst.notices
    with refused("42501", "permission denied", hint=False):
        fit(analyst, "guarded", "guarded", "value")


def test_objects_on_the_callers_search_path_do_not_capture_our_sql(analyst, quick):
    trap = "LANGUAGE plpgsql AS 'BEGIN RAISE EXCEPTION ''captured''; END'"
    analyst.run(
        f"""BEGIN; CREATE TABLE pg_class (); CREATE TABLE pg_type (); CREATE DOMAIN float8 AS int;
            CREATE FUNCTION convert_to(text, name) RETURNS bytea {trap};
            CREATE FUNCTION to_json(anyelement) RETURNS json {trap};
            CREATE FUNCTION trap(text, text) RETURNS bool {trap};
            CREATE OPERATOR = (LEFTARG = text, RIGHTARG = text, FUNCTION = trap);
            SET LOCAL search_path = analyst, pg_catalog"""
    )
    try:
        quick("planted")
        assert analyst.value("SELECT madlib.predict_table('planted', 'customers', 'planted')") == 1000
        assert 0 < analyst.value(SCORE, "planted") < 1
        assert analyst.value("SHOW search_path") == "analyst, pg_catalog"
    finally:
        analyst.run("ROLLBACK")


@pytest.mark.slow
def test_a_dump_restores_models_with_their_owners_and_grants(server, admin, analyst, quick, tmp_path):
    quick("dumped")
    analyst.run("SELECT madlib.grant_model('dumped', 'stranger')")
    admin.run("CREATE DATABASE restored")
    dump = [
        server.bindir / "pg_dump",
        "--extension=pgfit",
        "--extension=plpython3u",
        "--schema=madlib",
        "--schema=pgfit_models",
    ]
    script = subprocess.run([*dump, server.dsn], check=True, capture_output=True).stdout
    restore = [server.bindir / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", server.dsn, "-c", r"\c restored", "-f", "-"]
    subprocess.run(restore, input=script, check=True, capture_output=True)

    with server.connect("stranger", "restored") as reader, server.connect("analyst", "restored") as owner:
        assert reader.value(SCORE, "dumped") == analyst.value(SCORE, "dumped")
        assert quick("dumped", SOURCE, owner)["version"] == 2
        assert quick("after", SOURCE, owner)["version"] == 1


@pytest.mark.parametrize(("catalog", "name"), [("pg_proc", "proname"), ("pg_class", "relname")])
def test_every_public_function_and_view_has_a_comment(admin, catalog, name):
    objects = admin.rows(
        f"SELECT {name}, obj_description(oid, '{catalog}') FROM {catalog} "
        f"WHERE {name[:3]}namespace = 'madlib'::regnamespace AND {name} !~ '^_|_pkey$'"
    )

    assert len(objects) >= 4
    assert [name for name, comment in objects if not comment] == []


def test_scoring_a_table_runs_no_code_of_the_models_owner(analyst, admin, customers):
    analyst.run(
        """CREATE FUNCTION only_mine(int) RETURNS bool LANGUAGE sql AS $$ SELECT current_user = 'analyst' $$;
           CREATE DOMAIN watched AS int CHECK (only_mine(VALUE)); CREATE TYPE answer AS ENUM ('false', 'true')"""
    )

    for type, written in (("int::watched", "integer"), ("text::answer", "analyst.answer")):
        source = f"(SELECT age, churned::{type} AS y FROM customers)"
        fit(analyst, "typed label", source, "y", architecture="[8]", options={"epochs": 1})
        admin.run("SELECT madlib.predict_table('typed label', 'analyst.customers', 'pg_temp.labels')")

        assert admin.value("SELECT DISTINCT pg_typeof(prediction)::text FROM labels") == written
        admin.run("DROP TABLE labels")
