"""The table that `madlib_keras_predict` writes: a row for each input row, output and kept class."""

from ....errors import duplicate_column, wrong_object_type
from ....modules.data.spool import Shapes
from ....modules.deep_learning.madlib.buffers import variable
from ....modules.deep_learning.madlib.ranking import LEFT_OUT, Ranker
from ..bridge import Database, Sql, compose, sql
from ..tables.scoring import Prepare
from . import tables, variables

_COLUMNS = ("class_name", "class_value", "prob", "rank")


class RankedTable:
    """The output table of a prediction. Making one checks the names and writes nothing."""

    def __init__(
        self, db: Database, test_table: str | None, id_col: str | None, independent: str | None, output: str | None
    ) -> None:
        self._db, table = db, tables.existing(db, "test_table", test_table, may_be_empty=True)
        inputs = variables.parse(table, "independent_varname", independent, "independent_var")
        self._ids = variables.parse(table, "id_col", id_col, "id")
        if clash := next((id.name for id in self._ids if id.name in _COLUMNS), None):
            raise duplicate_column(
                f'id column "{clash}" has the name of a column of the output',
                hint=f'Write it in parentheses, as "({clash})", to have it named "id".',
            )
        self._source = variables.selected(db, table, [*inputs, *self._ids])
        if any(column.family == "bytea" for column in self._source.columns[: len(inputs)]):
            raise wrong_object_type(f"{table.shown} is a packed table", hint="Predict from the table that was packed.")
        self._arrays = [variables.as_reals(*pair) for pair in zip(inputs, self._source.columns, strict=False)]
        self.names = tuple(input.name for input in inputs)
        (self._output,) = tables.output_names(db, "output_table", output)

    def shapes(self) -> Shapes | None:
        """Returns the shapes of the first row that has all its arrays, if there is one."""
        dimensions = [compose("pg_catalog.array_dims({array})", array=array) for array in self._arrays]
        rows = self._db.run(
            "SELECT ARRAY[{dimensions}] AS dimensions FROM {source} AS source WHERE {present} LIMIT 1",
            dimensions=sql.join(dimensions),
            source=self._source.sql,
            present=sql.join((compose("{own} IS NOT NULL", own=own) for own in dimensions), " AND "),
        )
        return tuple(map(variables.shape_of, rows[0]["dimensions"])) if rows else None

    def write(self, ranker: Ranker, prepare: Prepare) -> None:
        inputs = len(self.names)
        fields = [variable(place) for place in range(inputs)]
        scoring = prepare(self._source, fields, ranker, ranker.width)
        slots = [(head.name, str(rank + 1)) for head in ranker.heads for rank in range(head.ranks)]
        values = [
            *(compose("kept_{i}", i=i) for i in range(len(self._ids))),
            Sql("($1)[slot]"),
            Sql("($3)[label]"),
            Sql("CASE WHEN pg_catalog.int4gt(label, 0) THEN prob END"),
            Sql("CASE WHEN pg_catalog.int4gt(label, 0) THEN ($2)[slot]::pg_catalog.int4 END"),
        ]
        names = [*(id.name for id in self._ids), *_COLUMNS][: -1 if ranker.selection.response else None]
        statement = self._db.compose(
            """CREATE TABLE {output} ({names}) AS SELECT {values}
            FROM (SELECT fed.*, {label}::pg_catalog.int4 AS label, {prob} AS prob
                  FROM (SELECT fed.*, pg_catalog.generate_series(1, {slots}) AS slot FROM {fed} OFFSET 0) AS fed
                  OFFSET 0) AS scored
            WHERE pg_catalog.int4ne(label, {left_out}){distributed}""",
            output=self._output.sql,
            names=sql.names(names),
            fed=scoring.fed([str(inputs + i) for i in range(len(self._ids))]),
            values=sql.join(values[: len(names)]),
            label=scoring.number(Sql("pg_catalog.int4mi(pg_catalog.int4mul(slot, 2), 2)")),
            prob=scoring.number(Sql("pg_catalog.int4mi(pg_catalog.int4mul(slot, 2), 1)")),
            slots=len(slots),
            left_out=LEFT_OUT,
        )
        labels = [label for head in ranker.heads for label in head.labels]
        scoring.run(statement, [name for name, _ in slots], [rank for _, rank in slots], labels)
        query = "SELECT pg_catalog.count(*) AS rows FROM {output} WHERE prob IS NULL"
        if missing := self._db.run(query, output=self._output.sql)[0]["rows"] // len(ranker.heads):
            self._db.say(f"{missing} rows hold NULL, NaN or an infinity, so their predictions are NULL", "warning")
