"""Upgrades of the extension, and versions that other releases have stored."""

import json
import re
import shutil
from pathlib import Path

import pytest

from pgfit import __version__
from pgfit.install.dialects import Dialect
from pgfit.install.extension import PACKAGE, script, update_scripts
from support.sql import refused
from support.stored import SCORE, STORED, store

ANSWERS = json.loads((STORED / "answers.json").read_text())
MEMBERS = """
    WITH members AS (
        SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name FROM pg_depend
        WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pgfit'))
    SELECT name, obj_description(objid, classid::regclass::name), pg_get_functiondef(p.oid), proacl::text,
        pg_get_viewdef(c.oid), relacl::text, reloptions,
        objid IN (SELECT unnest(extconfig) FROM pg_extension),
        (SELECT count(*) FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled = 'D'),
        ARRAY(SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod), attnotnull, attstorage,
                               pg_get_expr(adbin, adrelid))
              FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
              WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
        ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid
              UNION SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid
              UNION SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal ORDER BY 1)
    FROM members LEFT JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid)
    LEFT JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid) ORDER BY name"""
# What a made-up release 0.0.9 does to today's schema, and the steps that it and its successor would have needed.
EARLIER = """
    DROP FUNCTION @extschema@.drop_version;
    CREATE FUNCTION @extschema@.retired() RETURNS int LANGUAGE sql RETURN 1;
    ALTER TABLE pgfit_models.checkpoint_parts DROP data;
    ALTER VIEW @extschema@.models RESET (security_barrier);
    COMMENT ON VIEW @extschema@.models IS 'Outdated.';"""
STEPS = {
    "0.0.9": "DROP FUNCTION @extschema@.retired; ALTER TABLE pgfit_models.checkpoint_parts ADD data bytea NOT NULL;",
    "0.0.10": "ALTER TABLE pgfit_models.checkpoint_parts ALTER data SET STORAGE EXTERNAL;",
}


@pytest.fixture
def release(primary, request):
    """Installs today's script under another version's number, with some more SQL, in a database of its own."""

    def install(version, more=""):
        with primary.connect(primary.superuser) as admin:
            folder = Path(admin.value("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'"), "extension")
            admin.run(f'CREATE DATABASE "{version}"')
        (folder / f"pgfit--{version}.sql").write_text(script().replace(__version__, version) + more)
        client = primary.connect(primary.superuser, version)
        request.addfinalizer(client.close)
        client.run("CREATE EXTENSION pgfit VERSION %s CASCADE", version)
        return client, folder

    return install


def test_an_upgraded_extension_equals_a_fresh_one_and_keeps_its_models(primary, release, tmp_path):
    old, folder = release("0.0.9", EARLIER)
    store(old, "veteran")
    templates = shutil.copytree(PACKAGE / "sql", tmp_path / "sql", ignore=shutil.ignore_patterns("*.*.*.sql"))
    for version, step in STEPS.items():
        (templates / "updates" / f"{version}.sql").write_text(step)
    for name, text in update_scripts(templates).items():
        (folder / name).write_text(text)

    with primary.connect(primary.superuser) as fresh, primary.connect("analyst", "0.0.9") as analyst:
        with refused("55000", "ALTER EXTENSION pgfit UPDATE"):
            analyst.value(SCORE, "veteran")
        assert old.rows(MEMBERS) != fresh.rows(MEMBERS)

        old.run("ALTER EXTENSION pgfit UPDATE")

        assert old.rows(MEMBERS) == fresh.rows(MEMBERS)
        assert 0 < analyst.value(SCORE, "veteran") < 1


def test_an_extension_that_is_newer_than_the_package_is_refused(release):
    newer, _ = release("99.0.0")

    with refused("55000", "Install version 99.0.0 of the Python package"):
        newer.run("SELECT madlib.drop_model('any', true)")


@pytest.mark.parametrize("dialect", Dialect)
def test_an_update_replaces_every_routine_and_view(dialect, tmp_path):
    templates = shutil.copytree(PACKAGE / "sql", tmp_path / "sql")
    assert (templates / "updates" / f"{__version__}.sql").exists()
    (templates / "updates" / "0.0.1.sql").touch()

    def created(text):
        return re.findall(r"^CREATE (?:OR REPLACE )?((?:FUNCTION|PROCEDURE|VIEW) \S+)", text, re.MULTILINE)

    update = update_scripts(templates, dialect)[f"pgfit--0.0.1--{__version__}.sql"]
    assert created(update)[-len(created(script(dialect=dialect))) :] == created(script(dialect=dialect))


@pytest.mark.parametrize("file", ANSWERS)
def test_a_stored_version_gives_the_answer_that_it_gave_when_it_was_written(admin, analyst, file):
    query, answer = ANSWERS[file]

    assert analyst.value(query, store(admin, f"stored {file}", file=file)) == pytest.approx(answer, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("file", ["ensemble", "mixed"])
def test_its_architecture_and_weights_still_build_the_same_network(analyst, file):
    query, answer = ANSWERS[file]

    analyst.run("SELECT madlib.import_model(%s, %s)", f"rebuilt {file}", (STORED / f"{file}.pgfit").read_bytes())

    assert analyst.value(query, f"rebuilt {file}") == pytest.approx(answer, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("change", ["format = 2", "kind = 'forest'"])
def test_a_version_of_a_later_release_is_refused(admin, analyst, change):
    model = store(admin, f"later {change}")
    admin.run(
        f"""WITH later AS (UPDATE pgfit_models.versions SET {change} FROM pgfit_models.models
                           WHERE id = model_id AND name = %s RETURNING id)
            UPDATE pgfit_models.parts SET name = 'new ' || name WHERE model_id IN (TABLE later)""",
        model,
    )

    for query in (SCORE, "SELECT madlib.export_model(%s)", "SELECT madlib.report(%s)"):
        with refused("0A000", "Upgrade pgfit"):
            analyst.value(query, model)
    analyst.run("SELECT madlib.drop_model(%s)", model)
