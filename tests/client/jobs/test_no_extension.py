"""Installing with no extension, and what the command line and the Python client do there with no worker."""

import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import pgfit
from pgfit.client.cli import main
from pgfit.client.common.connection import connect
from pgfit.install import extension
from pgfit.install.doctor import check_server
from pgfit.install.no_extension import install
from support.jobs import TABLE
from support.no_extension import INSTALLER
from support.sql import refused

SMALL = {"architecture": [4], "epochs": 2}
# A column of each layout in which rows leave the server, with NULLs.
VARIED = """CREATE TABLE varied AS SELECT g AS id, nullif(sin(g), sin(7)) AS x, (g / 7.0)::numeric(6, 2) AS amount,
    CASE WHEN mod(g, 9) > 0 THEN ARRAY[[cos(g), NULL], [nullif(mod(g, 3), 0), g]] END AS grid,
    (ARRAY['ä''$1', 'b', NULL])[1 + mod(g, 3)]::varchar(9) AS kind, date '2020-01-01' + g AS day, sin(g) > 0 AS y
    FROM generate_series(1, 300) g"""
OBJECTS = """SELECT pg_get_functiondef(oid), proacl::text FROM pg_proc WHERE pronamespace::regnamespace::text IN %s
    UNION ALL SELECT concat(relname, pg_get_viewdef(oid), relrowsecurity), relacl::text FROM pg_class
    WHERE relnamespace::regnamespace::text IN %s ORDER BY 1"""


@pytest.fixture(scope="module")
def db(no_extension):
    no_extension.analyst.run(VARIED)
    with pgfit.connect(no_extension.dsn(), progress=False) as connection:
        connection.fit("varied", "varied", "y", exclude_columns="id", **SMALL)
        yield connection


def error_of(call, *arguments, **named):
    with pytest.raises(pgfit.UserError) as caught:
        call(*arguments, **named)
    return caught.value.sqlstate, f"{caught.value.message} {caught.value.detail} {caught.value.hint}"


def test_one_command_installs_and_upgrades_as_an_ordinary_role(server, admin, no_extension, tmp_path, capsys):
    admin.run("CREATE DATABASE upgraded")
    dsn, schemas = server.dsn_of(INSTALLER, "upgraded"), [("ml", "pgfit_models")] * 2
    command = ["install", "--no-extension", "--dsn", dsn]
    assert main(command) == 1
    assert "GRANT CREATE ON DATABASE" in capsys.readouterr().err
    admin.run(f"GRANT CREATE ON DATABASE upgraded TO {INSTALLER}")
    assert main([*command, "--schema", "ml"]) == 0

    with server.connect("analyst", "upgraded") as analyst, connect(dsn) as installer:
        fresh = analyst.rows(OBJECTS, *schemas)
        job = analyst.value("""SELECT ml.submit('report', '{"model": "m"}')""")
        installer.execute(
            """CREATE OR REPLACE VIEW pgfit_models.installation AS SELECT 'ml'::name AS schema, '0.1.9' AS version;
            DROP FUNCTION ml.evaluate"""
        )
        assert "--no-extension" in error_of(pgfit.connect, dsn)[1]
        assert main([*command[:-1], server.dsn_of("analyst", "upgraded")]) == 1
        assert main(command) == 0
        assert "Upgraded pgfit 0.1.9" in capsys.readouterr().out
        assert analyst.rows(OBJECTS, *schemas) == fresh
        assert analyst.value("SELECT state FROM ml.jobs WHERE job = %s", job) == "queued"

        # A table that a later step adds is held to its models' owners too.
        templates = shutil.copytree(extension.PACKAGE / "sql", tmp_path / "sql")
        (templates / "updates" / f"{pgfit.__version__}.sql").write_text(
            "CREATE TABLE pgfit_models.more (model_id int8);"
        )
        install(installer, None, templates)
        with refused("42501", "row-level security", hint=False):
            analyst.run("INSERT INTO pgfit_models.more VALUES (1)")
    admin.run("DROP DATABASE upgraded WITH (FORCE)")


def test_doctor_knows_the_installation(no_extension):
    with connect(no_extension.dsn()) as cursor:
        _, found = itertools.islice(check_server(cursor), 2)

    assert (found.level, found.message) == ("ok", f'schema "madlib" has pgfit {pgfit.__version__}, with no extension')


def test_a_database_with_the_extension_is_left_alone(extension, capsys):
    assert main(["install", "--no-extension", "--dsn", extension.dsn("postgres")]) == 1
    assert "has the extension" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("SELECT madlib.predict('varied', p) FROM points p", "predict_table"),
        ("SELECT * FROM madlib.predict_rows('varied', 'varied')", "Python client"),
        (
            "SELECT madlib.submit('predict_rows', json_build_object('model', 'm', 'source', 's')::jsonb)",
            "predict_table",
        ),
        ("SELECT madlib.embed('varied', '{}')", "load_model"),
        ("SELECT madlib.fit('m', 'points', 'y')", "submit('fit'"),
        ("CALL madlib.train('m', 'points', 'y')", "submit('train'"),
        ("SELECT madlib.export_model('varied')", "pgfit export"),
        ("SELECT madlib.convert_array_to_bytea('{1}'::real[])", "predict_table"),
    ],
)
def test_what_needs_python_in_the_server_says_what_to_use(no_extension, statement, advice):
    with refused("0A000", advice):
        no_extension.analyst.run(statement)


def test_a_version_gives_the_same_answers_in_both_installations(db, no_extension, extension, tmp_path):
    extension.analyst.run(VARIED)
    assert main(["export", "varied", str(tmp_path / "varied.pgfit"), "--dsn", no_extension.dsn()]) == 0

    with pgfit.connect(extension.dsn(), progress=False) as other:
        other.import_model("varied", tmp_path / "varied.pgfit")
        pd.testing.assert_frame_equal(db.predict("varied", "varied"), other.predict("varied", "varied"), atol=1e-6)
        many = "SELECT v.* FROM varied v, generate_series(1, 10) ORDER BY id"
        pd.testing.assert_frame_equal(db.predict_rows("varied", many), other.predict_rows("varied", many), atol=1e-6)
        frame = db.query("SELECT * FROM varied ORDER BY id DESC").drop(columns="grid").assign(grid=None)
        np.testing.assert_allclose(db.predict_proba("varied", frame), other.predict_proba("varied", frame), atol=1e-6)
        assert db.evaluate("varied", "varied") == pytest.approx(other.evaluate("varied", "varied"), rel=1e-5)
        other.export_model("varied", tmp_path / "back.pgfit")
    assert db.import_model("returned", tmp_path / "back.pgfit") == 1
    assert db.evaluate("returned", "varied") == pytest.approx(db.evaluate("varied", "varied"), rel=1e-5)


def test_plain_sql_makes_any_float_of_its_bits(no_extension):
    drawn = np.random.default_rng(0).integers(-(2**63), 2**63, 500).view(np.float64)
    floats = np.concatenate([drawn, [0, -1, 5e-324, 2e-308, 1.7976931348623157e308, np.inf, -np.inf, np.nan]])

    made = no_extension.analyst.rows("SELECT madlib._float(unnest(%s::int8[]))", floats.view(np.int64).tolist())

    np.testing.assert_array_equal(np.ravel(made), floats)


def test_another_roles_study_seems_not_to_exist(db, no_extension):
    db.create_study("private", {"x": [1, 2]})
    db.ask("private")
    with pgfit.connect(no_extension.dsn("stranger")) as other:
        assert error_of(other.tell, "private", 1, 0.5)[0] == "42704"
        assert error_of(other.create_study, "private", {"x": [1, 2]})[0] == "42710"
        assert other.query("DELETE FROM pgfit_models.trials RETURNING trial").empty
    assert list(db.trials("private")["state"]) == ["running"]


def test_query_runs_one_statement_that_calls_pgfit_and_a_failure_undoes_it(db):
    assert len(db.query("SELECT * FROM madlib.confusion_matrix(%s, 'varied');", ["varied"])) in range(2, 5)

    assert error_of(db.query, "DELETE FROM varied; SELECT madlib.evaluate('varied', 'varied')")[0] == "0A000"
    assert (
        "statement of its own"
        in error_of(db.query, "SELECT madlib.evaluate('varied', '(TABLE varied) AS r' || (random() * 1e9)::int)")[1]
    )
    assert error_of(db.query, "SELECT madlib.predict_table('varied', 'varied', 'half') / 0")[0] == "22012"
    assert error_of(db.evaluate, "varied", "SELECT * FORM varied")[0] == "42601"
    assert db.query("SELECT to_regclass('half') IS NULL, count(*) FROM varied").values.tolist() == [[True, 300]]


def test_the_python_client_submits_lists_and_cancels_jobs(db):
    job = db.submit("tune", model="m", source="points", target="y", trials=np.int64(2))

    assert db.cancel_job(job)
    assert db.jobs().set_index("job").loc[job, "state"] == "cancelled"


def test_models_are_managed_in_plain_sql_and_only_by_their_owners(db, no_extension):
    analyst = no_extension.analyst
    id = analyst.value("SELECT model_id FROM madlib._usable_versions WHERE model = 'varied'")
    with no_extension.connect("stranger") as stranger, pgfit.connect(no_extension.dsn("stranger")) as other:
        analyst.run("SELECT madlib.grant_model('varied', 'stranger')")
        assert "only lists the model" in analyst.notices[-1]
        assert stranger.rows("SELECT model, owner FROM madlib.models") == [("varied", "analyst")]
        for score in (other.evaluate, other.predict, other.predict_proba, other.predict_rows):
            sqlstate, text = error_of(score, "varied", "SELECT 1")
            assert (sqlstate, "grant_model and the privilege 'read'" in text) == ("42501", True)
        assert stranger.rows("SELECT 1 FROM pgfit_models.parts UNION SELECT 1 FROM madlib._usable_parts") == []
        stranger.run(f"DELETE FROM pgfit_models.models; SELECT madlib._drop_anchor('model_{id}')")
        stranger.run("""SELECT madlib._manage('drop_model', '{"model": "varied"}', 'analyst')""")
        for statement in (
            "SELECT madlib.drop_model('varied')",
            """INSERT INTO pgfit_models.changes VALUES ('drop_model', '{"model": "varied"}', 'analyst')""",
            f"INSERT INTO pgfit_models.parts VALUES ({id}, 1, 'onnx', 1, '')",
        ):
            with refused("42501", "", hint=False):
                stranger.run(statement)

        analyst.run("SELECT madlib.grant_model('varied', 'stranger', 'read'), madlib.rename_model('varied', 'shared')")
        rows = db.query("SELECT * FROM varied").drop(columns="grid").assign(grid=None)
        assert other.evaluate("shared", rows) == db.evaluate("shared", rows)
        analyst.run("SELECT madlib.revoke_model('shared', 'stranger'), madlib.rename_model('shared', 'varied')")
        assert stranger.rows("SELECT * FROM madlib.models") == []


def difference(actual, predicted):
    return actual - predicted


def test_the_database_chooses_no_onnx_code_or_path_on_this_host(db, no_extension, tmp_path):
    db.fit("tampered", "varied", "y", exclude_columns="id", **SMALL)
    expected = db.evaluate("tampered", "varied")
    own = "model_id = (SELECT id FROM pgfit_models.models WHERE name = 'tampered')"

    db.query(f"UPDATE pgfit_models.parts SET data = 'no ONNX at all' WHERE {own} AND name = 'onnx'")
    assert db.evaluate("tampered", "varied") == pytest.approx(expected, rel=1e-5)
    network = {"class_name": "Sequential", "config": {"name": "n", "layers": [{"class_name": "Lambda", "config": {}}]}}
    db.query(f"UPDATE pgfit_models.parts SET data = %s WHERE {own} AND name = 'architecture'", [json.dumps(network)])
    assert "Lambda" in error_of(db.evaluate, "tampered", "varied")[1]
    with pgfit.connect(no_extension.dsn("postgres"), progress=False) as superuser:
        superuser.query(TABLE.format("public.open"))
        for options in ({"tensorboard": str(tmp_path)}, {"object_table": "losses"}):
            assert error_of(superuser.fit, "m", "open", "y", **options)[0] == "0A000"
        assert error_of(superuser.register_function, difference)[0] == "0A000"
        assert superuser.query("SELECT to_regclass('madlib.settings')").iat[0, 0] is None


def test_the_settings_come_from_the_environment(no_extension, monkeypatch):
    monkeypatch.setenv("PGFIT_MAX_SEGMENTS", "1")
    with pgfit.connect(no_extension.dsn()) as db:
        assert "more than the 1 allowed" in error_of(db.fit, "m", "points", "y", segments=2)[1]
