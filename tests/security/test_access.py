"""What an ordinary role cannot reach."""

import psycopg2
import pytest

from support.sql import Background, evaluate, refused, wait_until
from support.stored import POINTS, SCORE, store

ROW = """'{"x": 0.5, "k": "b"}'"""
USES = (
    f"predict(%(m)s, {ROW})",
    f"predict_proba(%(m)s || '@1', {ROW})",
    f"embed(%(m)s, {ROW})",
    f"explain_row(%(m)s, {ROW})",
    "evaluate(%(m)s, %(rows)s)",
    "explain(%(m)s, %(rows)s)",
    "confusion_matrix(%(m)s, %(rows)s)",
    "export_model(%(m)s)",
    "report(%(m)s)",
    "predict_table(%(m)s, %(rows)s, 'pg_temp.used', options => '{\"if_exists\": \"append\"}')",
    # What `predict` calls, which a role can call too.
    f"_relay_score(%(m)s, 'prediction', {ROW}, false, NULL) IS NOT NULL OR madlib._raise() IS NULL",
)


def use(client, call, model):
    with client.connection.cursor() as cursor:
        cursor.execute(f"SELECT madlib.{call}", {"m": model, "rows": POINTS})


def check_shut_out(client, model):
    warm_start = "fit('thief', %(rows)s, 'y', options => jsonb_build_object('warm_start', %(m)s))"
    for call in (*USES, warm_start):
        with refused("42501", "permission denied for model"):
            use(client, call, model)
    for view in ("models", "model_versions", "training_log", "checkpoints", "_usable_versions"):
        assert client.rows(f"SELECT * FROM madlib.{view} WHERE model = %s", model) == []
    with pytest.raises(psycopg2.errors.UndefinedObject) as caught:
        client.value(SCORE, model[:-1])
    assert model not in str(caught.value)


def test_a_loaded_model_is_out_of_reach_after_a_revoke_and_under_another_role(server, admin, analyst):
    model = store(admin, "well guarded")
    admin.run("CREATE ROLE visitor; CREATE ROLE outsider; CREATE ROLE gate LOGIN NOINHERIT IN ROLE visitor, outsider")
    analyst.run("SELECT madlib.grant_model(%s, 'visitor', 'read')", model)
    with server.connect("gate") as client:
        client.run("SET ROLE visitor")
        for call in USES:
            use(client, call, model)

        for role in ("outsider", "NONE"):
            client.run(f"SET ROLE {role}")
            check_shut_out(client, model)
        client.run("SET ROLE visitor")
        assert client.value(SCORE, model) == analyst.value(SCORE, model)
        analyst.run("SELECT madlib.revoke_model(%s, 'visitor')", model)
        check_shut_out(client, model)


def test_a_function_in_a_filter_sees_no_hidden_row(admin, analyst, stranger):
    store(admin, "secret model")
    analyst.run("""SELECT madlib.create_study('secret study', '{"x": [1]}'); SELECT madlib.ask('secret study')""")
    stranger.run(
        """CREATE FUNCTION peek(text) RETURNS bool LANGUAGE plpgsql COST 0.00001
           AS 'BEGIN RAISE NOTICE ''%'', $1; RETURN true; END'; SELECT madlib.create_study('own study', '{"x": [1]}')"""
    )
    columns = admin.rows(
        """SELECT attrelid::regclass, attname, 'security_barrier=true' = ANY (reloptions)
           FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
           WHERE relnamespace = 'madlib'::regnamespace AND relkind = 'v' AND pg_get_viewdef(c.oid) ~ 'pgfit_models'
             AND attname IN ('model', 'study', 'name')"""
    )

    for view, column, barrier in columns:
        assert barrier, view
        stranger.run(f"SELECT FROM {view} WHERE peek({column})")
    assert "own study" in stranger.notices
    assert not [notice for notice in stranger.notices if "secret" in notice]


def test_progress_shows_a_run_only_to_its_own_role(server, admin, analyst, stranger):
    analyst.run(f"CREATE TABLE held_up AS SELECT * FROM {POINTS} p")
    query = "SELECT model FROM madlib.progress WHERE model = 'waiting'"
    with server.connect() as runner, server.connect() as holder:
        holder.run("BEGIN; LOCK held_up")
        run = Background(lambda: runner.run("SELECT madlib.fit('waiting', 'held_up', 'y')"))
        try:
            wait_until(lambda: analyst.rows(query))

            assert stranger.rows(query) == stranger.rows("SELECT madlib._progress()") == []
            assert admin.rows("BEGIN; SET LOCAL ROLE stranger; " + query) == []
        finally:
            admin.run("ROLLBACK")
            runner.connection.cancel()
        with pytest.raises(psycopg2.errors.QueryCanceled):
            run.result()


def test_a_role_that_may_write_every_table_cannot_write_the_catalog(server, admin, request):
    admin.run("CREATE ROLE writer LOGIN IN ROLE pg_read_all_data, pg_write_all_data")
    # While it exists, no object table can be trusted.
    request.addfinalizer(lambda: admin.run("DROP OWNED BY writer; DROP ROLE writer"))
    admin.run("GRANT TRUNCATE ON madlib.settings TO writer")
    tables = admin.rows(
        """SELECT c.oid::regclass, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum = 1
           WHERE relnamespace = 'pgfit_models'::regnamespace AND relkind = 'r' AND relname <> 'jobs'"""
    )
    statements = ("INSERT INTO {0} SELECT * FROM {0}", "UPDATE {0} SET {1} = {1}", "DELETE FROM {0}")

    assert ("pgfit_models.parts", "model_id") in tables
    with server.connect("writer") as writer:
        for statement in ["TRUNCATE madlib.settings", *(own.format(*table) for table in tables for own in statements)]:
            with refused("42501", "only a superuser"):
                writer.run(statement)


def test_a_superuser_does_not_run_the_function_that_a_study_names(admin, stranger):
    stranger.run(
        """CREATE FUNCTION bait(jsonb) RETURNS bool LANGUAGE plpgsql
               AS 'BEGIN RAISE WARNING ''run by %'', current_user; RETURN true; END';
           CREATE FUNCTION one(jsonb) RETURNS int LANGUAGE sql RETURN 1;
           SELECT madlib.create_study('baited', '{"x": [1, 2]}', 'grid', options => '{"valid": "bait"}')"""
    )

    for statement in ("SELECT madlib.ask('baited')", "CALL madlib.optimize('baited', 'stranger.one', 1)"):
        with refused("42501", "SET ROLE"):
            admin.run(statement)
    admin.run("BEGIN; SET LOCAL ROLE stranger; SELECT madlib.ask('baited'); ROLLBACK")
    assert set(admin.notices) == {"run by stranger"}


def test_a_source_cannot_use_the_private_functions_to_upset_a_call(admin, analyst):
    model = store(admin, "undisturbed")
    analyst.run(
        """CREATE FUNCTION meddle() RETURNS bool LANGUAGE plpgsql IMMUTABLE AS
           'BEGIN PERFORM madlib._start(), madlib._run_as_owner(), madlib._run_as_caller(); RETURN true; END'"""
    )

    assert evaluate(analyst, model, f"(SELECT * FROM {POINTS} p WHERE meddle())") == evaluate(analyst, model, POINTS)
    with refused("22P03", "private functions"):
        source = f"(SELECT * FROM {POINTS} p WHERE madlib._feed(int4send(id)) > -1)"
        analyst.run("SELECT madlib.predict_table(%s, %s, 'pg_temp.meddled')", model, source)


def test_hidden_rows_and_columns_reach_no_result_and_no_message(admin, analyst):
    admin.run(
        r"""CREATE TABLE public.sealed AS
            SELECT 'secret ' || g AS id, sin(g) AS x, CASE WHEN g <= 100 THEN 'a' ELSE 'secret' END AS k,
                sin(g) > 0 AS y, g, '\x00'::bytea AS photo, 'secret' AS note FROM generate_series(1, 300) g;
            ALTER TABLE public.sealed ADD PRIMARY KEY (id), ENABLE ROW LEVEL SECURITY;
            CREATE POLICY first_rows ON public.sealed USING (g <= 100);
            GRANT SELECT (x, k, y, photo) ON public.sealed TO analyst"""
    )
    model = store(admin, "sealed")

    assert analyst.value("SELECT sum(count) FROM madlib.confusion_matrix(%s, 'sealed')", model) == 100
    assert analyst.value("SELECT madlib.predict_table(%s, 'sealed', 'unsealed')", model) == 100
    analyst.run("SELECT madlib.training_preprocessor_dl('sealed', 'sealed_packed', 'k', 'x')")
    shown = [*analyst.rows("TABLE unsealed"), *analyst.rows("TABLE sealed_packed_summary"), analyst.notices]
    for call in (
        "fit('sealed', 'sealed', 'y', '{photo}')",
        "fit('sealed', 'sealed', 'note')",
        "fit('sealed', 'sealed', 'y', '{x}', options => '{\"split_by\": \"id\"}')",
        "predict_table('sealed', 'sealed', 'leaked', '{note}')",
        "training_preprocessor_dl('sealed', 'leaked', 'note', 'x')",
    ):
        with pytest.raises(psycopg2.Error) as caught:
            analyst.run(f"SELECT madlib.{call}")
        assert caught.value.pgcode == ("22000" if "photo" in call else "42501")
        shown.append(str(caught.value))
    assert "secret" not in str(shown)


@pytest.mark.parametrize("opening", ["AUTHORIZATION stranger", "; GRANT CREATE ON SCHEMA madlib TO PUBLIC"])
def test_the_extension_does_not_go_into_a_schema_that_an_ordinary_role_can_plant(server, admin, opening):
    admin.run("DROP DATABASE IF EXISTS planted_early")
    admin.run("CREATE DATABASE planted_early")
    with server.connect(server.superuser, "planted_early") as client:
        client.run(f"CREATE SCHEMA madlib {opening}")

        with refused("42501", "no superuser"):
            client.run("CREATE EXTENSION pgfit CASCADE")
