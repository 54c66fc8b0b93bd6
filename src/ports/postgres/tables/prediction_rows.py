"""The rows that `predict_rows` returns, as the batches of JSON that `_predict_rows` takes apart."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ....errors import program_limit_exceeded
from ....modules.data import Array, Executor, Field, Rows
from ....modules.model import Predictor
from ..bridge import Database, Sql, compose, sql
from .columns import Column
from .reading import TableSource, identifying_columns, unpacked
from .relations import Relation

# `keys` and `labels` are lists, and each column of numbers is the text of an array.
Batch = dict[str, Any]

_MADE_KEY = Column(name="pgfit key", family="text", type="text", base="text", base_oid=25)
_FEW_ROWS, _FEW_BYTES = 1024, 1 << 20
_MOST_JOINED_BYTES = 64 << 20


def with_key(source: Relation, key: str | None) -> tuple[Relation, str]:
    """Returns the source and the name of its key, which is a new column where no single one tells the rows apart."""
    columns = identifying_columns(source) if key is None else [source.column(key)]
    if len(columns) == 1:
        return source, columns[0].name
    made = compose("ROW({names})", names=sql.names(column.name for column in columns))
    own = compose(
        "{made}::pg_catalog.text AS {name}",
        made=made if columns else Sql("pg_catalog.row_number() OVER ()"),
        name=sql.name(_MADE_KEY.name),
    )
    readable = [sql.name(column.name) for column in source.columns if column.name not in source.hidden]
    query = compose("(SELECT {columns} FROM {source} AS source)", columns=sql.join([*readable, own]), source=source.sql)
    return replace(source, sql=query, columns=(*source.columns, _MADE_KEY)), _MADE_KEY.name


def batches(db: Database, source: Relation, key: str, predictor: Predictor, executor: Executor) -> Iterator[Batch]:
    """Reads and scores the source a few megabytes at a time."""
    field = Field(key, "text")
    table = TableSource.of(db, source, (*predictor.encoding.fields, field))
    for chunk in _without_small(table.packed()):
        for rows in unpacked(table.packer, chunk):
            yield _batch(rows, field, predictor, executor)


def joined(parts: Iterable[Batch]) -> Batch:
    """Makes one batch of all, for a database with no extension, where a statement runs again for each answer."""
    found, size = [], 0
    for part in parts:
        found.append(part)
        size += len(str(part))
        if size > _MOST_JOINED_BYTES:
            raise program_limit_exceeded(
                f"without the extension, predict_rows returns at most {_MOST_JOINED_BYTES >> 20} MB",
                hint="Give it fewer rows, or use predict_table.",
            )
    first = found[0] if found else {}
    arrays = [name for name, value in first.items() if isinstance(value, str)]
    numbers = {name: f"{{{','.join(part[name][1:-1] for part in found)}}}" for name in arrays}
    return first | numbers | {"keys": [key for part in found for key in part["keys"]]}


def _without_small(chunks: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
    """Joins the first, tiny chunks to the next. Scoring a chunk has a cost that does not depend on its size."""
    rows: list[bytes] = []
    for chunk in chunks:
        rows += chunk
        if len(rows) >= _FEW_ROWS or sum(map(len, rows)) >= _FEW_BYTES:
            yield rows
            rows = []
    if rows:
        yield rows


def _batch(rows: Rows, key: Field, predictor: Predictor, executor: Executor) -> Batch:
    target, keys = predictor.target, rows.categorical(key)
    predictions = predictor.predict(rows, executor)
    scores = target.table_scores(predictions).reshape(rows.count, -1)
    batch: Batch = {"keys": list(map(keys.values.__getitem__, keys.codes.tolist()))}
    for column in target.output_columns:
        if column.labels:
            batch["labels"] = column.labels
        if not column.is_value:
            batch[column.name] = _array(column.read(scores))
    if "value" in target.answers:
        batch["value"] = _array(target.expected(predictions))
    return batch


def _array(numbers: Array) -> str:
    """Writes integers as they are, and floats as the hexadecimal `bit(64)` of each."""
    if numbers.dtype.kind == "i":
        return f"{{{str(numbers.tolist())[1:-1]}}}"
    return f"{{x{numbers.astype('>f8').tobytes().hex(',', 8).replace(',', ',x')}}}"
