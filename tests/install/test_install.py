import json
import sys

import psycopg2.errors
import pytest

from pgfit import __version__
from support.commands import complaint_of, output_of, pgfit, run
from support.sql import dense, sequential


def test_installed_extension_fits_and_predicts_for_an_ordinary_role(postgres, database):
    for _ in range(2):
        assert "CREATE EXTENSION pgfit CASCADE" in output_of(pgfit("install", "--pg-config", postgres.pg_config))
    database.run("CREATE EXTENSION pgfit CASCADE")
    database.run("CREATE ROLE fitter; CREATE SCHEMA AUTHORIZATION fitter; SET SESSION AUTHORIZATION fitter")
    database.run("CREATE TABLE points AS SELECT sin(i) AS x, sin(i) > 0 AS above FROM generate_series(1, 600) i")

    assert (
        database.one(
            """SELECT * FROM madlib.fit('m', 'points', 'above', architecture => '[]', fit_params => 'epochs=20')"""
        )["version"]
        == 1
    )

    assert database.value("SELECT avg((madlib.predict('m', p)::boolean = above)::int) FROM points p") > 0.9


@pytest.mark.slow
def test_taken_schema_fails_cleanly_and_its_hint_works(postgres, database):
    database.run("CREATE SCHEMA madlib; CREATE FUNCTION madlib.madlib_keras_fit() RETURNS int LANGUAGE sql RETURN 7")
    output_of(pgfit("install", "--pg-config", postgres.pg_config))

    with pytest.raises(psycopg2.errors.DuplicateFunction, match="pgfit install --schema pgfit"):
        database.run("CREATE EXTENSION pgfit CASCADE")
    output_of(pgfit("install", "--pg-config", postgres.pg_config, "--schema", "pgfit"))
    database.run("CREATE EXTENSION pgfit CASCADE")

    assert database.rows("SELECT pgfit._ping(), madlib.madlib_keras_fit()") == [(__version__, 7)]
    check_both_faces(database, "pgfit")


def check_both_faces(database, schema):
    database.run("CREATE TABLE points AS SELECT i, ARRAY[sin(i)] AS x, sin(i) > 0 AS y FROM generate_series(1, 300) i")
    architecture = json.dumps(sequential([1], dense(2, "softmax")))
    database.run(
        f"""SELECT {schema}.training_preprocessor_dl('points', 'packed', 'y', 'x', NULL, 0.5);
            SELECT {schema}.load_keras_model('architectures', %s);
            SELECT {schema}.load_top_k_accuracy_function('objects', 1);
            SELECT {schema}.madlib_keras_fit('packed', 'trained', 'architectures', 1,
                'loss=categorical_crossentropy, optimizer=Adam(lr=0.1), metrics=[top_1_accuracy]', NULL, 10,
                object_table => 'objects');
            SELECT {schema}.madlib_keras_evaluate('trained', 'packed', 'measured');
            SELECT {schema}.madlib_keras_predict('trained', 'points', 'i', 'x', 'ranked', 'response');
            SELECT {schema}.fit('named', 'points', 'y', exclude_columns => '{{i}}');
            SELECT {schema}.predict_table('named', 'points', 'scored')""",
        architecture,
    )

    assert database.value("SELECT object_table FROM trained_summary") == f"{schema}.objects"
    assert database.value("SELECT metric FROM measured") > 0.9
    assert database.value("SELECT avg((class_value::bool = y)::int) FROM ranked JOIN points USING (i)") > 0.9
    assert (
        database.value(f"SELECT avg((prediction AND y = {schema}.predict('named', s)::bool)::int) FROM scored s") > 0.4
    )


def test_only_a_superuser_creates_the_extension(postgres, database):
    output_of(pgfit("install", "--pg-config", postgres.pg_config))
    name = database.value("SELECT current_database()")
    database.run(f"CREATE EXTENSION plpython3u; CREATE ROLE keeper; ALTER DATABASE {name} OWNER TO keeper")
    database.run("SET ROLE keeper")

    with pytest.raises(psycopg2.errors.InsufficientPrivilege, match="superuser"):
        database.run("CREATE EXTENSION pgfit")


def test_run_as_a_module_it_prints_a_command_that_runs(postgres):
    printed = output_of(run(sys.executable, "-m", "pgfit.client", "install", "--pg-config", postgres.pg_config))

    assert f"{sys.executable} -m pgfit.client doctor" in printed


def test_refused_schema_writes_nothing(postgres):
    done = pgfit("install", "--pg-config", postgres.pg_config, "--schema", "My Schema")

    assert 'invalid schema name "My Schema"' in complaint_of(done)
    assert not list(postgres.extension_directory.glob("*pgfit*"))


@pytest.mark.parametrize(("program", "reason"), [("/no/pg_config", "could not run"), ("true", "does not answer")])
def test_wrong_pg_config_is_one_line(program, reason):
    assert reason in complaint_of(pgfit("install", "--pg-config", program))
