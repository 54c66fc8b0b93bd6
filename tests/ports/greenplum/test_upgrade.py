"""An extension that an earlier release created is brought up to date."""

from contextlib import contextmanager

import pytest
from psycopg2.extensions import make_dsn

from support import Client, releases

pytestmark = pytest.mark.greenplum

MEMBERS = """
    SELECT pg_describe_object(classid, objid, 0), CASE WHEN NOT p.oid IN (SELECT aggfnoid FROM pg_aggregate)
        THEN pg_get_functiondef(p.oid) END, proacl::text, pg_get_viewdef(c.oid), relacl::text, reloptions,
        (SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
         FROM pg_attribute WHERE attrelid = objid AND attnum > 0 AND NOT attisdropped)
    FROM pg_depend LEFT JOIN pg_proc p ON classid = 'pg_proc'::regclass AND objid = p.oid
    LEFT JOIN pg_class c ON classid = 'pg_class'::regclass AND objid = c.oid
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pgfit') ORDER BY 1"""
# The tests cannot reach the servers' files in any other way. Segments do not read an extension's script.
SCRIPT_WRITER = """
    CREATE FUNCTION write_script(name text, script text) RETURNS void LANGUAGE plpython3u AS $$
        import os, subprocess
        pg_config = os.path.join(os.path.dirname(os.readlink("/proc/self/exe")), "pg_config")
        path = os.path.join(subprocess.check_output([pg_config, "--sharedir"], text=True).strip(), "extension", name)
        if script is None:
            os.remove(path)
        else:
            with open(path, "w", encoding="utf-8") as file:
                file.write(script)
    $$"""


@contextmanager
def database(cluster, admin, suffix):
    name = f"{cluster.database}_{suffix}"
    admin.run(f"CREATE DATABASE {name}")
    try:
        with Client(make_dsn(cluster.dsn, dbname=name)) as client:
            client.run("CREATE EXTENSION IF NOT EXISTS plpython3u")
            yield client
    finally:
        admin.run(f"DROP DATABASE {name}")


@pytest.mark.parametrize("version", releases.VERSIONS)
def test_an_upgraded_extension_equals_a_fresh_one_and_keeps_owners_and_grants(cluster, admin, version):
    dialect = "greenplum_6" if admin.value("SHOW server_version").startswith("9.") else "greenplum"
    file = f"pgfit--{version}.sql"
    with database(cluster, admin, "old") as old, database(cluster, admin, "fresh") as fresh:
        fresh.run("CREATE EXTENSION pgfit")
        old.run(SCRIPT_WRITER)
        old.run("SELECT write_script(%s, %s)", file, releases.frozen(version, f"{dialect}.sql"))
        try:
            old.run("CREATE EXTENSION pgfit VERSION %s", version)
        finally:
            old.run("SELECT write_script(%s, NULL)", file)
        old.run("INSERT INTO pgfit_models.models (id, name, created_at) VALUES (7, 'veteran', '2020-01-01')")
        old.run("SELECT pgfit_models.create_anchor('model_7', %s)", cluster.analyst)
        old.run(f"GRANT SELECT ON pgfit_models.model_7 TO {cluster.stranger}")

        old.run("ALTER EXTENSION pgfit UPDATE")

        assert old.rows(MEMBERS) == fresh.rows(MEMBERS)
        old.run(f"SET ROLE {cluster.stranger}")
        assert old.rows("SELECT model, owner FROM madlib.models") == [("veteran", cluster.analyst)]
        old.run(f"SET ROLE {cluster.analyst}")
        old.run("SELECT madlib.drop_model('veteran')")
        assert old.rows("SELECT * FROM madlib.models") == []
