import re

import pytest

from pgfit.install import hosts
from pgfit.install.dialects import Dialect
from pgfit.install.extension import SCRIPT_FILE, script

TEMPLATE = """\
CREATE TABLE t () @replicated@;
-- @if greenplum
    -- @if not greenplum6
    seven
    -- @else
    six
    -- @end
-- @else
plain
-- @end
"""


@pytest.mark.parametrize(
    ("dialect", "expected"),
    [
        (Dialect.POSTGRES, "CREATE TABLE t ();\nplain\n"),
        (Dialect.GREENPLUM, "CREATE TABLE t () DISTRIBUTED REPLICATED;\n    seven\n"),
        (Dialect.GREENPLUM_6, "CREATE TABLE t () DISTRIBUTED REPLICATED;\n    six\n"),
    ],
)
def test_each_server_gets_its_own_blocks(dialect, expected):
    assert dialect.select(TEMPLATE) == expected


@pytest.mark.parametrize("template", ["-- @if greenplum\n", "-- @end\n", "-- @else\n", "-- @if oracle\n-- @end\n"])
def test_faulty_marks_are_refused(template):
    with pytest.raises(ValueError, match=r"mark|@end"):
        Dialect.POSTGRES.select(template)


@pytest.mark.parametrize("dialect", Dialect)
def test_no_mark_is_left_in_the_script(dialect):
    assert set(re.findall(r"@[a-z]+@|-- @\w+", script(dialect=dialect))) == {"@extschema@"}


def test_greenplum_6_gets_no_procedures():
    assert "CREATE PROCEDURE" not in script(dialect=Dialect.GREENPLUM_6)


def test_server_is_told_by_its_files_and_version(tmp_path):
    assert Dialect.of(tmp_path, "17.2") is Dialect.POSTGRES
    (tmp_path / "cdb_init.d").mkdir()
    assert [Dialect.of(tmp_path, version) for version in ("9.4.26", "12.12")] == [
        Dialect.GREENPLUM_6,
        Dialect.GREENPLUM,
    ]


def test_every_host_is_tried_and_each_failure_comes_with_its_command(tmp_path, monkeypatch):
    ssh = tmp_path / "ssh"
    ssh.write_text(
        f"""#!/bin/sh
        echo "$4 $5" >> {tmp_path}/calls
        case $4 in
            down) echo "no route to host" >&2; exit 255;;
            old) echo "Wrote pgfit--0.0.1.sql";;
            *) echo "Wrote {SCRIPT_FILE}";;
        esac"""
    )
    ssh.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    command = hosts.install_command("/green plum/pg_config", "madlib")

    down, old, up = hosts.install_on(["down", "old", "up"], command)

    assert (down.level, old.level, up.level) == ("problem", "problem", "ok")
    assert "no route to host" in down.message
    assert command in down.hint
    assert "is not version" in old.message
    assert "'/green plum/pg_config' --schema madlib --this-host" in command
    assert (tmp_path / "calls").read_text().splitlines() == [f"{host} {command}" for host in ("down", "old", "up")]
