"""Upgrades of the extension, and versions that other releases have stored."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from pgfit import __version__
from pgfit.install.dialects import Dialect
from pgfit.install.extension import PACKAGE, script, update_scripts
from support import releases
from support.commands import output_of, run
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


@pytest.fixture(scope="module", params=releases.VERSIONS)
def upgraded(primary, request):
    """A database that an earlier release filled, after ALTER EXTENSION. Gives its name, which is the release's."""
    version = request.param
    (extension_folder(primary) / f"pgfit--{version}.sql").write_text(releases.frozen(version, "postgres.sql"))
    restore(primary, version, releases.dump(version))
    with primary.connect(primary.superuser, version) as admin, primary.connect("analyst", version) as analyst:
        assert admin.value("SELECT extversion FROM pg_extension WHERE extname = 'pgfit'") == version
        with refused("55000", "ALTER EXTENSION pgfit UPDATE"):
            analyst.value(SCORE, "ensemble")
        admin.run("ALTER EXTENSION pgfit UPDATE")
        assert 0 < analyst.value(SCORE, "ensemble") < 1
    return version


@pytest.fixture(scope="module")
def veteran(primary, upgraded):
    with primary.connect("analyst", upgraded) as client:
        yield client


def extension_folder(server):
    with server.connect(server.superuser) as admin:
        return Path(admin.value("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'"), "extension")


def restore(server, database, dump):
    with server.connect(server.superuser) as admin:
        admin.run(f'CREATE DATABASE "{database}"')
    psql = [server.bindir / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", server.dsn.replace("/postgres?", f"/{database}?")]
    restored = subprocess.run(psql, input=dump, text=True, capture_output=True)
    assert restored.returncode == 0, restored.stderr


def members(server, database):
    with server.connect(server.superuser, database) as admin:
        return {name: rest for name, *rest in admin.rows(MEMBERS)}


def is_measured(value):
    return any(isinstance(item, float) for item in (value if isinstance(value, list) else [value]))


def check_answers(client, answers, tolerance):
    for query, rows in answers.items():
        found = client.rows(query)
        assert len(found) == len(rows) > 0, query
        for new, old in zip(found, rows, strict=True):
            near = [pytest.approx(x, rel=tolerance, abs=tolerance / 10) if is_measured(x) else x for x in old]
            assert list(new) == near, query


def test_every_earlier_release_is_frozen():
    assert {path.stem for path in (PACKAGE / "sql" / "updates").glob("*.sql")} == {*releases.VERSIONS, __version__}


def test_an_upgraded_extension_equals_a_fresh_one(primary, upgraded):
    assert members(primary, upgraded) == members(primary, "postgres")


def test_upgraded_models_give_the_answers_that_they_gave(upgraded, veteran):
    check_answers(veteran, releases.answers(upgraded)["answers"], 1e-4)


@pytest.mark.slow
def test_every_upgraded_version_can_be_reported_and_exported(veteran):
    for (version,) in veteran.rows("SELECT model || '@' || version FROM madlib.model_versions"):
        assert veteran.value("SELECT length(madlib.export_model(%s))", version) > 1000
    for model in ("typed", "tuned", "prior"):
        assert model in veteran.value("SELECT madlib.report(%s)", model)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("way", ["upgraded", "upgraded and restored", "restored"])
def test_an_earlier_releases_grants_still_let_their_roles_read(primary, upgraded, way):
    database = upgraded if way == "upgraded" else f"{upgraded}_{len(way)}"
    if way == "restored":
        restore(primary, database, releases.frozen(upgraded, "dump.sql"))
    elif way != "upgraded":
        dump = run(primary.bindir / "pg_dump", primary.dsn.replace("/postgres?", f"/{upgraded}?"))
        restore(primary, database, output_of(dump))

    with primary.connect("stranger", database) as stranger, primary.connect("analyst", database) as analyst:
        assert stranger.rows("SELECT model, owner FROM madlib.models ORDER BY 1") == [
            ("integer", "analyst"),
            ("plain", "analyst"),
        ]
        assert stranger.value("SELECT length(madlib.export_model('plain') || madlib.export_model('integer'))") > 1000
        analyst.run("BEGIN; SELECT madlib.drop_model('plain'), madlib.drop_study('study'); ROLLBACK")


@pytest.mark.slow
def test_a_snapshot_from_before_the_upgrade_takes_no_model_or_study_for_dropped(primary, upgraded):
    database, counts = (
        f"{upgraded}_beside",
        "SELECT count(*) FROM madlib.models UNION ALL SELECT count(*) FROM madlib.studies",
    )
    restore(primary, database, releases.dump(upgraded))
    with primary.connect(primary.superuser, database) as admin, primary.connect("analyst", database) as analyst:
        before = admin.rows(counts)
        analyst.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        admin.run("ALTER EXTENSION pgfit UPDATE")

        analyst.run("SELECT madlib.fit('new', '(TABLE shop LIMIT 20)', 'y', '{x}', architecture => 'prior_fitted')")
        analyst.run("""SELECT madlib.create_study('new', '{"x": [1]}'); COMMIT""")

        assert admin.rows(counts) == [(count + 1,) for (count,) in before]


def test_no_upgraded_anchor_can_hold_rows(veteran):
    kinds = "SELECT DISTINCT relkind FROM pg_class WHERE relname ~ '^(model|study)_[0-9]+$'"

    assert veteran.rows(kinds) == [("v",)]


def test_a_changed_argument_is_noticed_in_an_earlier_releases_checkpoint(upgraded, veteran):
    statement = releases.answers(upgraded)["sequels"]["elaborate run"]["statement"]

    for old, new, name in (
        ("momentum=0.9", "momentum=0.8", "compile_params"),
        ("min_delta=0.001", "min_delta=0.01", "monitor"),
        ('"warmup_steps": 2', '"warmup_steps": 3', "schedule"),
        ('"augment": true', '"augment": "flip"', "augment"),
        ('"split_by": "day"', '"split_by": {"groups": "day"}', "split_by"),
        ("day, weight FROM", "day, weight + 1 AS weight FROM", "source column weight"),
    ):
        with refused("55000", f'Changed: "{name}"'):
            veteran.run(statement.replace(old, new))


@pytest.mark.slow
def test_runs_and_studies_go_on_to_the_results_that_the_earlier_release_reached(upgraded, veteran):
    for name, sequel in releases.answers(upgraded)["sequels"].items():
        veteran.notices.clear()

        veteran.run(sequel["statement"])

        assert name == "study" or any(notice.startswith("resuming from step") for notice in veteran.notices), name
        check_answers(veteran, sequel["answers"], 1e-3)


def test_an_update_takes_the_steps_of_every_release_since(tmp_path):
    templates = shutil.copytree(PACKAGE / "sql", tmp_path / "sql")
    for version in ("0.0.9", "0.0.10"):
        (templates / "updates" / f"{version}.sql").write_text(f"-- Since {version}.")

    steps = {name: re.findall(r"-- Since (.*)\.", text) for name, text in update_scripts(templates).items()}

    assert steps[f"pgfit--0.0.9--{__version__}.sql"] == ["0.0.9", "0.0.10"]
    assert steps[f"pgfit--0.0.10--{__version__}.sql"] == ["0.0.10"]


def test_an_extension_that_is_newer_than_the_package_is_refused(primary):
    (extension_folder(primary) / "pgfit--99.0.0.sql").write_text(script().replace(__version__, "99.0.0"))
    restore(primary, "newer", "CREATE EXTENSION pgfit VERSION '99.0.0' CASCADE")

    with primary.connect(primary.superuser, "newer") as newer, refused("55000", "Install version 99.0.0"):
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


@pytest.mark.slow
@pytest.mark.parametrize("file", ["ensemble", "mixed"])
def test_its_architecture_and_weights_still_build_the_same_network(analyst, file):
    query, answer = ANSWERS[file]

    analyst.run("SELECT madlib.import_model(%s, %s)", f"rebuilt {file}", (STORED / f"{file}.pgfit").read_bytes())

    assert analyst.value(query, f"rebuilt {file}") == pytest.approx(answer, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("change", ["format = 99", "kind = 'forest'"])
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
