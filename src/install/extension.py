"""The extension's files: control file, SQL script, update scripts and launch file. Needs only the standard library.

The script is made of the templates in sql/, with these marks:

| Mark                  | Meaning                                                                              |
| `@version@`           | pgfit's version                                                                      |
| `@relay@`             | alone on a line of PL/Python: sets `relay`                                           |
| `@replicated@`        | before the semicolon of CREATE TABLE: on Greenplum, every segment has all its rows   |
| `-- @if NAME`         | alone on a line: keeps what follows for `greenplum` (any, or a fork) or `greenplum6` |
| `-- @if no_extension` | keeps it for an installation of plain SQL objects; see `no_extension.py`             |
| `-- @if not NAME`     | keeps it for all other servers                                                       |
| `-- @include FILE`    | in a file of updates/: stands for a template that is new as a whole                  |
| `-- @else`, `-- @end` | continue and close such a block. Blocks nest, and may stand inside a function's body |

Greenplum 6 speaks PostgreSQL 9.4: no procedures, ON CONFLICT, to_jsonb or PARALLEL. No Greenplum enforces foreign keys.
"""

import compileall
import json
import os
import re
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from .. import __version__
from ..errors import invalid_name, shorten
from ..values import version_numbers
from .dialects import Dialect

DEFAULT_SCHEMA = "madlib"
CONTROL_FILE = "pgfit.control"
SCRIPT_FILE = f"pgfit--{__version__}.sql"
LAUNCH_FILE = "pgfit.json"
LAUNCH_VARIABLE = "PGFIT_LAUNCH_FILE"

SCHEMA_AND_VERSION = """SELECT nspname, extversion FROM pg_catalog.pg_extension
    JOIN pg_catalog.pg_namespace n ON n.oid = extnamespace WHERE extname = 'pgfit'"""
PACKAGE = Path(os.path.abspath(__file__)).parent.parent

# The words that PostgreSQL puts in quotes as names: those of pg_get_keywords() whose category is not "U".
_KEYWORDS = """
all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean both case cast
char character check coalesce collate collation column concurrently constraint create cross current_catalog
current_date current_role current_schema current_time current_timestamp current_user dec decimal default deferrable
desc distinct do else end except exists extract false fetch float for foreign freeze from full grant greatest group
grouping having ilike in initially inner inout int integer intersect interval into is isnull join json json_array
json_arrayagg json_exists json_object json_objectagg json_query json_scalar json_serialize json_table json_value
lateral leading least left like limit localtime localtimestamp merge_action national natural nchar none normalize
not notnull null nullif numeric offset on only or order out outer overlaps overlay placing position precision
primary real references returning right row select session_user setof similar smallint some substring symmetric
system_user table tablesample then time timestamp to trailing treat trim true union unique user using values varchar
variadic verbose when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces
xmlparse xmlpi xmlroot xmlserialize xmltable
"""
_RESERVED_SCHEMAS = {*_KEYWORDS.split(), "information_schema", "pgfit_models"}
_RELAY_MARK = re.compile(r"^( *)@relay@$", re.MULTILINE)
_RELAY_LINES = (
    r'\1if "pgfit @version@" not in GD: plpy.execute("SELECT @extschema@._start()")'
    "\n"
    r'\1relay = GD["pgfit @version@"]'
)
_INCLUDE_MARK = re.compile(r"^-- @include (\S+)$", re.MULTILINE)
_GUARD = re.compile(r"\A\\echo .*")
_STATEMENT = re.compile(r"(?:\s|--[^\n]*)*+((?:--[^\n]*|'[^']*'|\$\$.*?\$\$|[^;])++;)", re.DOTALL)
_REPLACEABLE = re.compile(
    r"CREATE (?:OR REPLACE )?(?P<created>(?:FUNCTION|PROCEDURE|VIEW) .*)|(?P<comment>COMMENT ON .*)", re.DOTALL
)


@dataclass(frozen=True, kw_only=True)
class LaunchConfig:
    """Where the server finds pgfit: the interpreter that has the package, and the file that the backend loads."""

    python: str
    relay: str

    @classmethod
    def of(cls, python: str | None = None, package: Path = PACKAGE) -> "LaunchConfig":
        # A virtual environment's interpreter is a link, and resolving it would leave the environment.
        python = os.path.abspath(python or sys.executable)
        return cls(python=python, relay=str(package / "ports" / "postgres" / "bridge" / "relay.py"))


def check_schema(schema: str) -> str:
    # The name is pasted into SQL and into Python strings, so it must need quoting in neither.
    if not re.fullmatch(r"[a-z_][a-z0-9_]{0,62}", schema):
        raise invalid_name(
            f'invalid schema name "{shorten(schema)}"',
            hint="Use up to 63 lower-case letters, digits and underscores, and no digit first.",
        )
    if schema.startswith("pg_") or schema in _RESERVED_SCHEMAS:
        raise invalid_name(f'schema name "{schema}" is reserved', hint='Try "pgfit".')
    return schema


def control(schema: str) -> str:
    return (
        "comment = 'deep learning inside PostgreSQL'\n"
        f"default_version = '{__version__}'\n"
        "encoding = 'UTF8'\n"
        "relocatable = false\n"
        "requires = 'plpython3u'\n"
        f"schema = '{check_schema(schema)}'\n"
        "superuser = true\n"
    )


def script(templates: Path = PACKAGE / "sql", dialect: Dialect = Dialect.POSTGRES) -> str:
    """Joins the SQL templates in name order and fills in their marks."""
    parts = [dialect.select(path.read_text(encoding="utf-8")) for path in sorted(templates.glob("*.sql"))]
    guard = f'\\echo Use "{dialect.creation.rstrip(";")}" to load this file. \\quit\n'
    return _fill_marks("\n".join([guard, *parts]))


def update_scripts(templates: Path = PACKAGE / "sql", dialect: Dialect = Dialect.POSTGRES) -> dict[str, str]:
    """Returns, by file name, a script from each earlier release straight to this one."""
    earlier = (path.stem for path in templates.glob("updates/*.sql") if path.stem != __version__)
    return {f"pgfit--{release}--{__version__}.sql": update_script(release, templates, dialect) for release in earlier}


def update_script(release: str, templates: Path, dialect: Dialect) -> str:
    """Returns the script from a release to this one.

    updates/VERSION.sql holds what was made, altered or dropped after that release. After those steps the script
    replaces every routine, view and comment by today's, so a new body needs no step.
    """
    steps = []
    for path in sorted(templates.glob("updates/*.sql"), key=lambda path: version_numbers(path.stem)):
        if version_numbers(path.stem) >= version_numbers(release):
            text = path.read_text(encoding="utf-8")
            text = _INCLUDE_MARK.sub(lambda mark: (templates / mark[1]).read_text(encoding="utf-8"), text)
            steps.append(_fill_marks(dialect.select(text)))
    guard = '\\echo Use "ALTER EXTENSION pgfit UPDATE" to load this file. \\quit\n'
    found = map(_REPLACEABLE.match, statements(script(templates, dialect)))
    current = [f"CREATE OR REPLACE {own['created']}" if own["created"] else own["comment"] for own in found if own]
    return "\n".join([guard, *steps, *current, ""])


def statements(script: str) -> list[str]:
    """Splits a script, less its guard and the comments between its statements."""
    return _STATEMENT.findall(_GUARD.sub("", script))


def _fill_marks(text: str) -> str:
    return _RELAY_MARK.sub(_RELAY_LINES, text).replace("@version@", __version__)


def write_extension(
    directory: Path, launch: LaunchConfig, schema: str = DEFAULT_SCHEMA, dialect: Dialect = Dialect.POSTGRES
) -> list[Path]:
    """Writes the files into a folder and returns their paths. A running server never sees half of one."""
    files = {
        SCRIPT_FILE: script(dialect=dialect),
        **update_scripts(dialect=dialect),
        LAUNCH_FILE: json.dumps(asdict(launch), indent=2) + "\n",
        CONTROL_FILE: control(schema),
    }
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        temporary = directory / f".{name}.{os.getpid()}"
        temporary.write_text(text, encoding="utf-8")
        temporary.chmod(0o644)  # The server's user must read it, whatever the installer's umask.
        temporary.replace(directory / name)
    return [directory / name for name in files]


def compile_package() -> None:
    """Saves pgfit's bytecode where the caller may, so that the server's user neither compiles nor writes it."""
    compileall.compile_dir(PACKAGE, quiet=2)
