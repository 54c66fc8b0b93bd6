"""Runs pgfit's functions where every type, table, function and operator of PostgreSQL has a planted namesake."""

import json

import psycopg2
import pytest

from support.sql import dense, sequential
from support.stored import POINTS, store

PLANT = """
    CREATE SCHEMA planted; GRANT USAGE ON SCHEMA planted TO PUBLIC;
    DO $$
    DECLARE
        own record;
        trap text := $trap$ RETURNS bool LANGUAGE plpgsql
            AS $body$ BEGIN RAISE WARNING 'captured'; RAISE 'captured'; END $body$ $trap$;
        unusable oid[] := ARRAY(SELECT oid FROM pg_type WHERE typtype = 'p' AND typname !~ '^(any.|record$)');
    BEGIN
        -- The planted function need not be valid for every type, so long as a call would choose it.
        SET LOCAL check_function_bodies = off;
        FOR own IN SELECT proname, oidvectortypes(proargtypes) AS types FROM pg_proc
                   WHERE pronamespace = 'pg_catalog'::regnamespace AND NOT proargtypes::oid[] && unusable LOOP
            EXECUTE format('CREATE FUNCTION planted.%I(%s) %s', own.proname, own.types, trap);
        END LOOP;
        FOR own IN SELECT proname FROM pg_proc
                   WHERE pronamespace = 'pg_catalog'::regnamespace AND '"any"'::regtype = ANY (proargtypes) LOOP
            EXECUTE format('CREATE OR REPLACE FUNCTION planted.%I(anyelement) %s', own.proname, trap);
        END LOOP;
        FOR own IN SELECT oprname, oprleft::regtype AS a, oprright::regtype AS b FROM pg_operator
                   WHERE oprnamespace = 'pg_catalog'::regnamespace AND oprkind = 'b' LOOP
            EXECUTE format('CREATE OR REPLACE FUNCTION planted.trap(%s, %s) %s', own.a, own.b, trap);
            EXECUTE format('CREATE OPERATOR planted.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = planted.trap)',
                           own.oprname, own.a, own.b);
        END LOOP;
    END $$"""
# A table takes the name of a type too. Temporary ones come first even on a path that does not name them.
PLANT_TEMPORARY = """
    DO $$
    DECLARE
        statement pg_catalog.text := (
            SELECT string_agg(format('CREATE TEMP TABLE %I ();', typname), '') FROM pg_type
            WHERE typnamespace = 'pg_catalog'::regnamespace AND typname !~ '^_');
    BEGIN
        EXECUTE statement;
    END $$"""
ODD = """o'd"d $$ %s {x} \\ ;--"""
QUOTED = '"' + ODD.replace('"', '""') + '"'
TABLE = f"""
    CREATE TABLE {QUOTED} AS
    SELECT id, x, x::numeric::money AS price, x > 0.5 AS high, date '2020-01-01' + id AS day, time '01:00' AS hour,
        id * interval '1 h' AS span, ARRAY[x, 1] AS pair, inet '10.0.0.1' + mod(id, 2) AS host,
        CASE WHEN y THEN $odd${ODD}$odd$ ELSE 'NULL' END AS {QUOTED}
    FROM {POINTS} p;
    CREATE TABLE planted_events AS SELECT mod(n, 40) AS id, t.day + n AS day, t.day + 2 * n AS due, price, {QUOTED}
    FROM {QUOTED} t, generate_series(1, 200) n WHERE mod(t.id * n, 97) = 1;
    CREATE FUNCTION planted_cost(c jsonb) RETURNS float8 LANGUAGE sql RETURN (c ->> 'x')::float8;
    CREATE FUNCTION planted_valid(c jsonb) RETURNS bool LANGUAGE sql RETURN true"""
ROW = """'{"x": 0.5}'"""
COMPILE = "'loss=categorical_crossentropy, optimizer=Adam, metrics=[accuracy]'"
CALLS = f"""
    CALL madlib.train(:odd, :table, :odd, '{{x, price, high, day, hour, span, pair, host}}', architecture => '[4]',
                      options => '{{"epochs": 1}}');
    SELECT madlib.predict(:odd, t), madlib.predict_proba(:odd, t, :odd), madlib.embed(:odd, t) FROM {QUOTED} t LIMIT 2;
    SELECT madlib.explain_row(:odd, {ROW}), madlib.predict_proba(:numbered, {ROW});
    SELECT madlib.evaluate(:odd, :table), madlib.explain(:odd, :table), madlib.confusion_matrix(:odd, :table);
    SELECT madlib.evaluate_checkpoints(:odd, :table);
    SELECT madlib.report(:odd), madlib.export_model(:odd);
    SELECT madlib.predict_table(:odd, :table, 'planted_scores');
    SELECT madlib.predict_table(:odd, :table, 'planted_scores', options => '{{"if_exists": "replace"}}');
    SELECT madlib.predict_rows(:odd, :table), madlib.predict_rows(:odd, :table, :odd);
    SELECT madlib.grant_model(:odd, 'stranger'), madlib.revoke_model(:odd, 'stranger'), madlib.deploy(:odd, 1);
    SELECT madlib.rename_model('planted spare', 'planted gone'), madlib.set_model_owner('planted gone', 'analyst');
    SELECT madlib.drop_version('planted gone', 1), madlib.drop_model('planted gone');
    SELECT madlib.create_study(:odd, '{{"x": [1, 2, 3]}}', 'grid', options => '{{"valid": "planted_valid"}}');
    SELECT madlib.ask(:odd);
    SELECT madlib.tell(:odd, 1, error => :odd), madlib.add_trial(:odd, '{{"x": 2}}', 2);
    CALL madlib.optimize(:odd, 'planted_cost', 1);
    SELECT madlib.fit('planted prior', :table, 'x', '{{id, high}}', architecture => 'prior_fitted');
    CALL madlib.pretrain('planted network', '{{"width": 8, "depth": 1, "heads": 1, "max_features": 3, "max_classes": 2,
        "context": 40, "queries": 20, "steps": 1, "batch_size": 2}}');
    SELECT madlib.predict_table('planted prior', :table, 'planted_paged');
    SELECT madlib.predict_quantile('planted prior', t, 0.5) FROM {QUOTED} t LIMIT 1;
    SELECT madlib.best_candidate('planted prior', :table, 'planted_cost', valid => 'planted_valid', top_k => 2);
    CALL madlib.best_candidates('planted prior', :table, '(SELECT true AS high)', 'planted_cost', 'planted_best');
    SELECT madlib.tune('planted tuned', :table, :odd, '{{"widths": [4]}}', 'grid', 1, '{{x}}',
        options => '{{"epochs": 1}}');
    SELECT madlib.fit_future('planted future', :table, 'planted_events', 'pg_catalog.count(*)', '30 days',
        '{{"related": [{{"table": "planted_events", "on": "id", "time": "day"}}], "features": ["x"], "epochs": 1}}');
    SELECT madlib.evaluate('planted future', :table), madlib.predict('planted future', t) FROM {QUOTED} t LIMIT 1;
    SELECT * FROM madlib.models, madlib.studies, madlib.checkpoints, madlib.devices LEFT JOIN madlib.progress ON true;
    SELECT madlib.drop_study(:odd);
    SELECT madlib.training_preprocessor_dl(:table, 'planted_packed', :table, 'pair', 100, 2);
    SELECT madlib.training_preprocessor_dl(:table, 'planted_days', 'day, price, id, pair', 'x, high');
    SELECT madlib.validation_preprocessor_dl(:table, 'planted_check', :table, 'pair', 'planted_packed');
    SELECT madlib.load_keras_model('planted_nets', :network), madlib.load_keras_model('planted_nets', :network);
    SELECT madlib.delete_keras_model('planted_nets', 2), madlib.hyperband_schedule('planted_rungs', 3);
    SELECT madlib.load_model_selection_table('planted_nets', 'planted_list', '{{1}}', ARRAY[{COMPILE}], '{{epochs=1}}');
    SELECT madlib.madlib_keras_fit('planted_packed', 'planted_fit', 'planted_nets', 1, {COMPILE}, 'epochs=1', 1);
    SELECT madlib.madlib_keras_fit_multiple_model('planted_packed', 'planted_fits', 'planted_list', 1);
    SELECT madlib.madlib_keras_automl('planted_packed', 'planted_auto', 'planted_nets', 'planted_tried', '{{1}}',
        $${{'loss': ['mse'], 'optimizer': ['Adam']}}$$, $${{'epochs': [1]}}$$,
        'hyperopt', 'num_configs=1, num_iterations=1');
    SELECT madlib.madlib_keras_evaluate('planted_fits', 'planted_check', 'planted_measures', false, 1);
    SELECT madlib.madlib_keras_predict('planted_fit', :table, 'id', 'pair', 'planted_ranks');
    SELECT madlib.import_madlib_model('planted import', 'planted_fit');
    SELECT madlib.predict_table('planted import', :table, 'planted_imported')"""


@pytest.fixture
def hostile(admin, analyst):
    analyst.run(TABLE)
    store(admin, store(admin, "planted spare"))
    admin.run(PLANT)
    analyst.run(PLANT_TEMPORARY + "; SET search_path = analyst, planted, pg_catalog")
    yield analyst
    analyst.run("RESET search_path; DISCARD TEMP")
    admin.run("DROP SCHEMA planted CASCADE")


@pytest.mark.slow
def test_nothing_planted_is_used_and_odd_names_stay_data(hostile):
    values = {"odd": ODD, "numbered": ODD + "@1", "table": QUOTED}
    values["network"] = json.dumps(sequential([2], dense(2, "softmax")))
    for unqualified in ("SELECT 1 + 1", "SELECT length('a'::pg_catalog.text)", "SELECT 'a'::text"):
        with pytest.raises(psycopg2.Error, match=r"captured|malformed record"):
            hostile.run(unqualified)
    hostile.notices.clear()

    for statement in CALLS.split(";\n"):
        for name, value in values.items():
            statement = statement.replace(f":{name}", f"$value${value}$value$")
        hostile.run(statement)

    assert not [notice for notice in hostile.notices if "captured" in notice]
    for table, column in (("scores", "prediction"), ("imported", "prediction"), ("ranks", "class_value")):
        labels = hostile.rows(f"SELECT DISTINCT {column} FROM planted_{table}")
        assert labels
        assert set(labels) <= {(ODD,), ("NULL",)}


def test_a_function_with_more_rights_or_a_path_of_its_own_puts_temporary_objects_last(admin):
    paths = admin.rows(
        """SELECT DISTINCT (SELECT setting FROM unnest(proconfig) setting WHERE setting ~ '^search_path') FROM pg_proc
           WHERE pronamespace IN ('madlib'::regnamespace, 'pgfit_models'::regnamespace)
             AND (prosecdef OR proconfig::text ~ 'search_path')"""
    )

    assert paths == [("search_path=pg_catalog, pg_temp",)]
