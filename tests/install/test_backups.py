"""Dumps, standbys, and what becomes of models when their roles and tables go."""

import pytest

from pgfit.client.embedded.cluster import Cluster
from support.commands import output_of, run
from support.servers import Server
from support.sql import evaluate, fit, refused, train, wait_until
from support.stored import POINTS, SCORE, store

NETWORK = {"features": ["x", "k"], "architecture": "[4]"}
RUN = {"epochs": 3, "batch_size": 30, "checkpoint_steps": 8}
VIEWS = ("models", "model_versions", "training_log", "checkpoints", "studies", "trials", "settings")
PRIOR_FIT = f"SELECT madlib.fit(%s, $$(SELECT * FROM {POINTS} p LIMIT 20)$$, 'y', architecture => 'prior_fitted')"
OWN = "SELECT model FROM madlib.models UNION ALL SELECT study FROM madlib.studies"
ALL_SCORES = "SELECT madlib.predict_proba(%s, to_jsonb(p) - 'id', true) FROM analyst.points p ORDER BY id"


@pytest.fixture(scope="module")
def filled(primary):
    """Has a run that was stopped halfway, a model of two versions, a study, grants and a setting."""
    with primary.connect(primary.superuser) as admin, primary.connect() as analyst:
        admin.run("CREATE ROLE backup LOGIN IN ROLE pg_read_all_data")
        admin.run("INSERT INTO madlib.settings VALUES ('idle_seconds', '200')")
        analyst.run(f"CREATE TABLE points WITH (parallel_workers = 2) AS SELECT * FROM {POINTS} p")
        train(analyst, "halfway", "points", "y", options=RUN | {"max_steps": 16}, **NETWORK)
        store(admin, "twice"), store(admin, "twice", file="mixed"), store(admin, "theirs", "stranger")
        analyst.run(
            """SELECT madlib.deploy('twice', 1), madlib.grant_model('twice', 'stranger');
               SELECT madlib.create_study('kept', '{"x": {"low": 0, "high": 99}}', 'random');
               SELECT madlib.tell('kept', trial, trial) FROM madlib.ask('kept', 3) WHERE trial < 3"""
        )
    return primary


def contents(server, database):
    """Returns what each role sees, and all of the catalog."""
    seen = {}
    for role in ("analyst", "stranger"):
        with server.connect(role, database) as client:
            seen |= {(role, view): client.rows(f"SELECT * FROM madlib.{view} v ORDER BY v::text") for view in VIEWS}
    with server.connect(server.superuser, database) as admin:
        for (table,) in admin.rows("SELECT unnest(extconfig)::regclass FROM pg_extension WHERE extname = 'pgfit'"):
            rows = "last_value::text" if table.endswith("_seq") else "md5(t::text)"
            seen[table] = sorted(admin.rows(f"SELECT {rows} FROM {table} t"))
        return seen | {name: admin.rows(ALL_SCORES, name) for name in ("halfway", "twice", "twice@2", "theirs")}


def restore(source, target, database, format, folder, *flags):
    """Dumps as a role that is no superuser."""
    dump, into = folder / "dump", target.dsn.replace("/postgres?", f"/{database}?")
    backup = source.dsn.replace("//postgres@", "//backup@")
    output_of(run(source.bindir / "pg_dump", backup, "-F", format, "-f", dump, *flags))
    with target.connect(target.superuser) as admin:
        admin.run(f"CREATE DATABASE {database}")
    if format == "plain":
        output_of(run(target.bindir / "psql", "-X", "-v", "ON_ERROR_STOP=1", into, "-f", dump))
    else:
        output_of(run(target.bindir / "pg_restore", "--exit-on-error", "--jobs=2", "-d", into, dump))


def test_a_plain_dump_restores_everything_in_a_newer_server(filled, server, tmp_path):
    restore(filled, server, "from_plain", "plain", tmp_path)

    assert contents(server, "from_plain") == contents(filled, "postgres")


@pytest.mark.slow
def test_after_a_custom_dump_is_restored_the_run_and_the_study_go_on(filled, server, tmp_path):
    restore(filled, server, "from_custom", "custom", tmp_path)

    before = contents(filled, "postgres")
    assert contents(server, "from_custom") == before
    assert all(before["analyst", view] for view in VIEWS)
    with server.connect("analyst", "from_custom") as analyst:
        train(analyst, "halfway", "points", "y", options=RUN | {"resume": True}, **NETWORK)
        fit(analyst, "unbroken", "points", "y", options=RUN, **NETWORK)

        assert any("step 16" in notice for notice in analyst.notices)
        assert analyst.rows(ALL_SCORES, "halfway@2") == analyst.rows(ALL_SCORES, "unbroken") != before["halfway"]
        assert analyst.value("SELECT trial FROM madlib.ask('kept')") == 4


@pytest.mark.slow
def test_after_a_restore_of_the_schema_alone_new_models_and_studies_inherit_nothing(filled, server, tmp_path):
    restore(filled, server, "schema_only", "plain", tmp_path, "--schema-only")

    with server.connect("stranger", "schema_only") as stranger, server.connect("analyst", "schema_only") as analyst:
        for name in ("first", "second"):
            stranger.run(PRIOR_FIT, name)
            stranger.run("""SELECT madlib.create_study(%s, '{"x": [1]}')""", name)

        assert len(stranger.rows(OWN)) == 4
        assert analyst.rows(OWN) == []


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_what_drop_owned_leaves_makes_no_role_wait_for_another(server, admin, isolation):
    def create(client, name):
        client.run(PRIOR_FIT, f"{name} {isolation}")
        client.run("""SELECT madlib.create_study(%s, '{"x": [1]}')""", f"{name} {isolation}")

    admin.run("CREATE ROLE leaver")
    store(admin, "orphan", "leaver")
    admin.run("""SET ROLE leaver; SELECT madlib.create_study('orphan', '{"x": [1]}'); RESET ROLE""")
    admin.run("DROP OWNED BY leaver; DROP ROLE leaver")
    with server.connect() as first, server.connect("stranger") as second:
        first.run("BEGIN")
        create(first, "sweeping")
        second.run(f"BEGIN ISOLATION LEVEL {isolation}; SET LOCAL lock_timeout = '2s'")

        create(second, "beside")
        first.run("COMMIT")
        create(second, "after")
        second.run("ROLLBACK")

    for table in ("models", "studies"):
        assert admin.rows(f"SELECT FROM pgfit_models.{table} WHERE name = 'orphan'") == []


def test_a_publication_of_all_tables_hinders_no_change_and_has_no_anchor(filled):
    with filled.connect(filled.superuser) as admin:
        admin.run("BEGIN; CREATE PUBLICATION everything FOR ALL TABLES; SET LOCAL ROLE analyst")
        published = "SELECT schemaname || '.' || tablename FROM pg_publication_tables WHERE schemaname <> 'analyst'"

        admin.run(PRIOR_FIT, "published")
        admin.run(
            """SELECT madlib.tell('kept', 3, 1); SELECT madlib.drop_study('kept'), madlib.drop_version('twice', 2);
               SELECT madlib.drop_model('halfway'); RESET ROLE; DELETE FROM madlib.settings"""
        )

        keyed = admin.rows("SELECT indrelid::regclass::text FROM pg_index WHERE indisprimary")
        assert ("pgfit_models.parts",) in admin.rows(published)
        assert set(admin.rows(published)) <= set(keyed)


@pytest.fixture
def standby(filled, tmp_path):
    cluster = Cluster(filled.bindir, tmp_path)
    output_of(run(filled.bindir / "pg_basebackup", "-d", filled.dsn, "-D", cluster.data, "-RN", "--checkpoint=fast"))
    cluster.start(settings={"fsync": "off"}, environment={})
    yield Server(cluster)
    cluster.stop()


def test_a_hot_standby_scores_and_follows_a_deploy(filled, standby):
    readings = (
        ALL_SCORES,
        "SELECT * FROM madlib.evaluate(%s, 'points')",
        "SELECT * FROM madlib.explain(%s, 'points')",
        "SELECT * FROM madlib.predict_rows(%s, '(SELECT p.* FROM points p, generate_series(1, 20))')",
        "SELECT madlib.embed(%s, to_jsonb(p)) FROM points p WHERE id < 5",
        """SELECT * FROM madlib.explain_row(%s, '{"x": 1, "k": "a"}')""",
    )
    with filled.connect() as writer, standby.connect() as reader:
        assert reader.value("SELECT pg_is_in_recovery()")
        for query in readings:
            assert reader.rows(query, "twice") == writer.rows(query, "twice")
        assert reader.rows("SELECT * FROM madlib.progress") == []
        with standby.connect("stranger") as grantee:
            assert grantee.value(SCORE, "twice") == writer.value(SCORE, "twice")
            assert evaluate(grantee, "twice", POINTS) == evaluate(writer, "twice", POINTS)
        with refused("25006", "read-only"):
            fit(reader, "twice", "points", "y")

        writer.run("SELECT madlib.deploy('twice', 2)")
        wait_until(lambda: reader.value("SELECT deployed_version FROM madlib.models WHERE model = 'twice'") == 2)
        assert reader.value(SCORE, "twice") == writer.value(SCORE, "twice@2") != writer.value(SCORE, "twice@1")


@pytest.mark.slow
def test_compiled_and_parallel_plans_give_the_same_scores(filled):
    query = "SELECT sum(madlib.predict_proba('halfway', p, true) * id) FROM points p WHERE x > -2"
    with filled.connect() as analyst:
        expected = analyst.value(query), evaluate(analyst, "halfway", "points")
        costs = ("jit_above_cost", "parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size")
        analyst.run("".join(f"SET {name} = 0; " for name in costs) + "SET parallel_leader_participation = off")

        plan = analyst.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")[0]
        assert "JIT" in plan
        assert "Gather" in str(analyst.rows("EXPLAIN SELECT sum(x) FROM points"))
        assert (analyst.value(query), evaluate(analyst, "halfway", "points")) == expected
        # With any other label than PARALLEL UNSAFE, PL/Python could not end its subtransactions here.
        analyst.run(f"CREATE TEMP TABLE summed AS {query}")
        assert analyst.value("TABLE summed") == expected[0]
        assert analyst.value("SELECT madlib.predict_table('halfway', 'points', 'pg_temp.scored')") == 300
        assert analyst.value("SELECT sum(probability * id) FROM scored") == pytest.approx(expected[0])


def test_models_and_studies_follow_their_role_and_a_namesake_inherits_nothing(server, admin):
    def seen_by(role):
        admin.run(f"SET ROLE {role}")
        try:
            return sorted(admin.rows("SELECT model FROM madlib.models UNION SELECT study FROM madlib.studies"))
        finally:
            admin.run("RESET ROLE")

    admin.run("CREATE ROLE first; CREATE ROLE heir; CREATE ROLE guest")
    others, score = seen_by("first"), admin.value(SCORE, store(admin, "handed down", "first"))
    admin.run(
        """SET ROLE first; SELECT madlib.grant_model('handed down', 'guest');
           SELECT madlib.create_study('handed on', '{"x": [1, 2]}'); RESET ROLE"""
    )
    both = sorted([*others, ("handed down",), ("handed on",)])

    admin.run("ALTER ROLE first RENAME TO renamed; CREATE ROLE first")
    assert (seen_by("renamed"), seen_by("first")) == (both, others)
    with refused("2BP01", "cannot be dropped", hint=False):
        admin.run("DROP ROLE renamed")

    admin.run("REASSIGN OWNED BY renamed TO heir; DROP ROLE renamed; CREATE ROLE renamed")
    assert (seen_by("heir"), seen_by("renamed")) == (both, others)
    assert ("handed down",) in seen_by("guest")

    admin.run("DROP OWNED BY guest; DROP ROLE guest; CREATE ROLE guest")
    assert (seen_by("guest"), admin.value(SCORE, "handed down")) == (others, score)

    store(admin, "left alone")
    admin.run("DROP OWNED BY heir; DROP ROLE heir; CREATE ROLE heir")
    assert (seen_by("heir"), admin.value(SCORE, "left alone")) == (others, score)
    with refused("42704", "does not exist"):
        admin.value(SCORE, "handed down")
    admin.run(
        """SELECT madlib.rename_model('left alone', 'handed down'), madlib.create_study('handed on', '{"y": [1]}')"""
    )


def test_a_model_outlives_its_source(filled):
    with filled.connect() as analyst:
        score = analyst.value(SCORE, "halfway")
        analyst.run("BEGIN; DROP TABLE points")

        assert analyst.value(SCORE, "halfway") == score
        assert "points" in analyst.value("SELECT madlib.report('halfway')")
