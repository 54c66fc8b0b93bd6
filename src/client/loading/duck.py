"""DuckDB as a reader of Parquet files and data frames, and as the writer of what `COPY` takes."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import duckdb
import numpy as np

from ...errors import UserError, data_error, shorten
from ...modules.data.literals import to_json
from ...ports.postgres.bridge import sql
from ..common.progress import say
from .tables import CopyData, chunks_of

if TYPE_CHECKING:
    import pandas as pd

MAX_AXES = 6

_TYPES = {
    **dict.fromkeys(("tinyint", "utinyint", "smallint"), "smallint"),
    **dict.fromkeys(("usmallint", "integer"), "integer"),
    **dict.fromkeys(("uinteger", "bigint"), "bigint"),
    **dict.fromkeys(("ubigint", "hugeint", "uhugeint", "decimal"), "numeric"),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), "timestamp"),
    **dict.fromkeys(("time", "time_ns"), "time"),
    **{name: name for name in ("boolean", "date", "interval", "uuid")},
    "float": "real",
    "double": "double precision",
    "timestamp with time zone": "timestamptz",
    "time with time zone": "timetz",
}


@dataclass(frozen=True)
class Workspace:
    """A database in memory that spills into `folder`, which is deleted with it."""

    db: duckdb.DuckDBPyConnection
    folder: Path

    def content(self, relation: duckdb.DuckDBPyRelation, columns: Mapping[str, tuple[str, str]]) -> CopyData:
        """Takes for each column its SQL type, and the expression of its text."""
        path = self.folder / "copy.csv"
        texts = ", ".join(f"{text} AS text_{index}" for index, (_, text) in enumerate(columns.values()))
        # Outside quotes, COPY takes a line of a backslash and a dot for the end of the rows.
        forced = ", FORCE_QUOTE *" * (len(columns) == 1)
        relation.select(texts).create_view("texts")
        self.db.execute(f"COPY texts TO {literal(str(path))} (HEADER false{forced})")
        types = {name: type for name, (type, _) in columns.items()}
        return CopyData(columns=types, chunks=_chunks(path), size=path.stat().st_size, unit="B")


@contextmanager
def workspace() -> Iterator[Workspace]:
    with TemporaryDirectory(prefix="pgfit-") as folder:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": "2GB",
            "temp_directory": str(Path(folder, "spill")),
        }
        try:
            with closing(duckdb.connect(config=config)) as db:
                db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                yield Workspace(db, Path(folder))
        except duckdb.Error as error:
            reason = shorten(str(error).partition("\n")[0].replace(f"{folder}/", ""), 200)
            raise data_error(f"could not read the rows: {reason}") from None
        except RuntimeError as error:
            # This is how DuckDB passes on Ctrl-C.
            raise (KeyboardInterrupt() if str(error) == "Query interrupted" else error) from None


def read_parquet(space: Workspace, path: Path) -> CopyData:
    # DuckDB would take brackets in the name for a pattern, and a folder named like "year=2024" for a column.
    link = space.folder / "input.parquet"
    link.symlink_to(path.resolve(strict=True))
    relation = space.db.read_parquet(str(link))
    for name, type in zip(relation.columns, relation.types, strict=True):
        value = sql.name(name).text
        fine = rf"regexp_matches({value}::varchar, '\.\d{{7}}')"
        if str(type).startswith("TIME") and _any(relation, fine):
            say(f'column "{name}" is text, since PostgreSQL would round its nanoseconds')
            relation = relation.select(f"* REPLACE ({value}::varchar{'[]' * _axes(type)} AS {value})")
    return _typed(space, relation)


def read_frame(space: Workspace, frame: "pd.DataFrame") -> CopyData:
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        raise UserError("the data frame has two columns of one name", hint="Rename one of them.")
    # DuckDB ignores the case of names, and takes no NumPy array of several axes as a value.
    plain = frame.set_axis([f"column_{index}" for index in range(len(names))], axis=1)
    documents = set()
    for name in plain.columns[plain.dtypes == "object"]:
        plain[name] = plain[name].apply(lambda value: value.tolist() if isinstance(value, np.ndarray) else value)
        kinds = set(map(type, plain[name].dropna()))
        if dict in kinds or (list in kinds and len(kinds) > 1):
            # DuckDB would give all objects the same keys, and spell a mixture as Python does.
            plain[name] = plain[name].map(to_json, na_action="ignore")
            documents.add(name)
    space.db.execute(f"SET pandas_analyze_sample = {len(plain) + 1}")
    columns = ", ".join(f"{name}::JSON AS {name}" if name in documents else name for name in plain.columns)
    return _typed(space, space.db.from_df(plain).select(columns), names)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _typed(space: Workspace, relation: duckdb.DuckDBPyRelation, names: list[str] | None = None) -> CopyData:
    columns = []
    for name, type in zip(relation.columns, relation.types, strict=True):
        value = sql.name(name).text
        columns.append(("jsonb", _json(value)) if _is_ragged(relation, value, _axes(type)) else _column(value, type))
    return space.content(relation, dict(zip(names or relation.columns, columns, strict=True)))


def _axes(type: Any) -> int:
    return 1 + _axes(type.children[0][1]) if type.id in ("list", "array") else 0


def _any(relation: duckdb.DuckDBPyRelation, test: str) -> bool:
    return bool(relation.filter(test).select("1").limit(1).fetchall())


def _is_ragged(relation: duckdb.DuckDBPyRelation, value: str, axes: int) -> bool:
    """Tells whether some list of lists is no array to PostgreSQL, whose sublists have one length above zero."""
    tests = []
    for _ in range(axes - 1):
        lengths = f"list_transform({value}, lambda item: coalesce(len(item), 0))"
        tests.append(f"list_min({lengths}) < greatest(list_max({lengths}), 1)")
        value = f"flatten({value})"
    return axes > MAX_AXES or (axes > 1 and _any(relation, " OR ".join(tests)))


def _json(value: str) -> str:
    """JSON has no NaN or infinity, so they become strings, as in PostgreSQL's own `to_jsonb`."""
    # The pattern takes strings too, so as not to look inside them. Those get two marks in a row, which are removed.
    pattern = r'("(?:[^"\\]|\\.)*")|(NaN|-?Infinity)'
    marked = rf"regexp_replace(to_json({value})::varchar, '{pattern}', '\1' || chr(1) || '\2' || chr(1), 'g')"
    return f"replace(replace({marked}, chr(1) || chr(1), ''), chr(1), chr(34))"


def _column(value: str, type: Any) -> tuple[str, str]:
    """Returns PostgreSQL's type for DuckDB's, and the expression that writes a value as PostgreSQL reads it."""
    if type.id in ("list", "array"):
        inner = type.children[0][1]
        element, text = _column("item", inner)
        if inner.id not in ("list", "array") and element in ("text", "bytea", "jsonb"):
            text = rf"""'"' || replace(replace({text}, '\', '\\'), '"', '\"') || '"'"""
        items = f"list_transform({value}, lambda item: coalesce({text}, 'NULL'))"
        return f"{element.removesuffix('[]')}[]", f"'{{' || array_to_string({items}, ',') || '}}'"
    if type.id in ("struct", "map") or str(type) == "JSON":
        return "jsonb", _json(value)
    if type.id == "blob":
        return "bytea", rf"'\x' || hex({value})"
    return _TYPES.get(type.id, "text"), f"{value}::varchar"


def _chunks(path: Path) -> Iterator[tuple[bytes, int]]:
    with path.open("rb") as file:
        yield from chunks_of(file)
