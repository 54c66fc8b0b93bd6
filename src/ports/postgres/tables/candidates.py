"""The tables of `best_candidate` and `best_candidates`: candidates ranked by a model, shapes, and their winners."""

import json
from collections.abc import Iterator

import numpy as np

from ....errors import data_error, duplicate_table
from ....modules.data import Executor, Field
from ....modules.data.spool import ScratchFile
from ....modules.model import Predictor
from ....modules.tuning import Config
from ..bridge import Database, Sql, TableName, compose, match_name, sql
from . import relations
from .reading import TableSource

_WHOLE_ROW = Field("the whole candidate", "text")
_WINNER_COLUMNS = [("shape", "jsonb"), ("config", "jsonb"), ("value", "double precision")]


def ranked(
    db: Database,
    candidates: relations.Relation,
    shape: Config,
    predictor: Predictor,
    sign: int,
    executor: Executor,
    file: ScratchFile,
) -> Iterator[tuple[Config, float]]:
    """Yields each candidate with its prediction, the most promising first. The rows wait in the file."""
    predictions, sizes = [], []
    for rows in _source(db, candidates, shape, predictor).chunks():
        predictions.append(predictor.predict(rows, executor))
        texts = rows.categorical(_WHOLE_ROW)
        encoded = [texts.values[code].encode() for code in texts.codes.tolist()]
        file.append(b"".join(encoded))
        sizes.append(np.fromiter(map(len, encoded), np.int64))
    if not predictions:
        raise data_error(f"{candidates.shown} has no rows", hint="Give some candidates.")
    predicted, starts = np.concatenate(predictions), np.concatenate([[0], *sizes]).cumsum()
    fixed = [name for name in predictor.encoding.offered if match_name(name, shape)]
    replaced = {column.name for name in fixed if (column := candidates.find(name))}
    for row in np.argsort(sign * predicted, kind="stable"):
        config = json.loads(file.read(starts[row], starts[row + 1] - starts[row]))
        yield {key: value for key, value in config.items() if key not in replaced}, float(predicted[row])


def _source(db: Database, candidates: relations.Relation, shape: Config, predictor: Predictor) -> TableSource:
    # The shape's values go as text, from which a feature of any kind can be read.
    query = "SELECT key, quote_nullable(value) AS literal FROM json_each_text($1::json)"
    rows = db.read_catalog(query, json.dumps(shape, ensure_ascii=False))
    literals = {row["key"]: Sql(row["literal"]) for row in rows}
    columns = {_WHOLE_ROW.name: Sql("pg_catalog.row_to_json(candidate.*)::pg_catalog.text")}
    for name, _ in predictor.encoding.fields:
        if key := match_name(name, shape):
            columns[name] = compose("{literal}::pg_catalog.text", literal=literals[key])
        else:
            column = candidates.column(name, "The model needs it, and the shape lacks it.")
            columns[name] = sql.name("candidate", column.name)
    named = sql.join(compose("{value} AS {name}", value=value, name=sql.name(name)) for name, value in columns.items())
    select = compose("(SELECT {named} FROM {candidates} AS candidate)", named=named, candidates=candidates.sql)
    return TableSource.of(db, relations.query(db, select.text), [*predictor.encoding.fields, _WHOLE_ROW])


def shapes(db: Database, relation: relations.Relation) -> list[Config]:
    query = compose("SELECT pg_catalog.row_to_json(shape.*) AS shape FROM {shapes} AS shape", shapes=relation.sql)
    if not (rows := db.run(query)):
        raise data_error(f"{relation.shown} has no rows", hint="Give some shapes.")
    return [json.loads(row["shape"]) for row in rows]


class BestCandidatesTable:
    """The output of `best_candidates`. Making one checks the table, or creates it."""

    def __init__(self, db: Database, output: str) -> None:
        self._db, self._table = db, TableName.parse(output).sql
        if (existing := relations.find_table(db, self._table.text, output)) is None:
            columns = Sql("shape pg_catalog.jsonb, config pg_catalog.jsonb, value double precision")
            db.run("CREATE TABLE {table} ({columns}){distributed}", table=self._table, columns=columns)
        elif not set(_WINNER_COLUMNS) <= {(column.name, column.base) for column in existing.columns}:
            raise duplicate_table(
                f"relation {existing.shown} already exists, and is no output of best_candidates",
                hint="Name a new table, or one with the columns shape jsonb, config jsonb and value float8.",
            )

    def shapes(self) -> list[Config]:
        rows = self._db.run("SELECT shape FROM {table} WHERE shape IS NOT NULL", table=self._table)
        return [json.loads(row["shape"]) for row in rows]

    def add(self, shape: Config, config: Config, value: float) -> None:
        template = "INSERT INTO {table} (shape, config, value) VALUES ($1::pg_catalog.jsonb, $2::pg_catalog.jsonb, $3)"
        texts = (json.dumps(each, ensure_ascii=False) for each in (shape, config))
        self._db.run(template, *texts, value, table=self._table)
