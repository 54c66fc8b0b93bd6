"""Draws the rows of `train_test_split`. It is all SQL, and reads the source once."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ....errors import duplicate_column
from ..bridge import Database, Sql, TableName, compose, sql
from ..tables.relations import Relation
from . import tables, variables

_ARGUMENT = "output_table"
_FLAG = "split"


class TrainTestSplit:
    """A random division of a table's rows, within each stratum of the grouping columns.

    A stratum gives a sample, of which the first rows go to the test set. Both counts are MADlib's.
    """

    def __init__(
        self,
        db: Database,
        source: Relation,
        grouping: str | None,
        targets: str | None,
        *,
        train: float,
        test: float,
        replace: bool,
    ) -> None:
        self._db, self._source, self._replace = db, source, replace
        self._sampled, self._tested = train + test, test / (train + test)
        groups = _columns(source, grouping)
        kept = [] if (targets or "").strip() == "*" else _columns(source, targets)
        self._names = list(dict.fromkeys([*groups, *(kept or (column.name for column in source.columns))]))
        # Until the output is written, columns are named by their places, so that none clashes with a counter.
        self._places = [str(place) for place in range(len(self._names))]
        self._strata = self._places[: len(groups)]

    def write_one(self, output: str | None) -> None:
        """Creates one table, whose last column is 1 for training and 0 for testing."""
        if _FLAG in self._names:
            raise duplicate_column(
                f'{self._source.shown} already has a column named "{_FLAG}"',
                hint='Leave it out of "target_cols", or set "separate_output_tables".',
            )
        (table,) = tables.output_names(self._db, _ARGUMENT, output)
        with self._sample(table) as sample:
            self._create(table, [*self._names, _FLAG], compose("SELECT * FROM ({sample}) AS sample", sample=sample))

    def write_two(self, output: str | None) -> None:
        """Creates the tables `_test` and `_train`."""
        db, text = self._db, tables.given(_ARGUMENT, output, "output").strip()
        names = [tables.output_names(db, _ARGUMENT, tables.as_typed(text, suffix))[0] for suffix in ("_test", "_train")]
        with self._sample(names[0]) as sample, tables.staged(db, names[0], sample) as drawn:
            for flag, name in enumerate(names):
                template = "SELECT {columns} FROM {drawn} WHERE pg_catalog.int4eq(split, {flag})"
                rows = compose(template, columns=sql.names(self._places), drawn=drawn, flag=flag)
                self._create(name, self._names, rows)

    @contextmanager
    def _sample(self, beside: TableName) -> Iterator[Sql]:
        """Yields a query of the sampled rows, with `split`. It gives other rows each time that it runs."""
        with self._db.scanning_in_order(), ExitStack() as stack:
            rows = self._shuffled()
            if self._replace:
                rows = self._redrawn(stack.enter_context(tables.staged(self._db, beside, rows)))
            yield compose(
                """SELECT {columns}, pg_catalog.int8gt(place, {tested})::pg_catalog.int4 AS split
                FROM ({rows}) AS shuffled WHERE pg_catalog.int8le(place, sampled)""",
                columns=sql.names(self._places),
                tested=_share(Sql("sampled"), self._tested, upwards=bool(self._strata)),
                rows=rows,
            )

    def _shuffled(self) -> Sql:
        """Gives each row a random `place` among the `size` of its stratum, of which `sampled` are wanted."""
        strata = sql.names(self._strata)
        partition = compose("PARTITION BY {strata}", strata=strata) if self._strata else Sql("")
        order = compose("ORDER BY {strata}", strata=strata) if self._strata else Sql("")
        stratum = compose(", pg_catalog.dense_rank() OVER ({order}) AS stratum", order=order)
        pairs = zip(self._names, self._places, strict=True)
        return compose(
            """SELECT *, {sampled} AS sampled FROM (
                SELECT {columns}, pg_catalog.row_number() OVER ({partition} ORDER BY draw) AS place,
                    pg_catalog.count(*) OVER ({partition}) AS size{stratum}
                FROM (SELECT {renamed}, pg_catalog.random() AS draw FROM {source} OFFSET 0) AS source) AS numbered""",
            sampled=_share(Sql("size"), self._sampled, upwards=bool(self._strata) and not self._replace),
            columns=sql.names(self._places),
            partition=partition,
            stratum=stratum if self._replace else Sql(""),
            renamed=sql.join(compose("{name} AS {place}", name=sql.name(a), place=sql.name(b)) for a, b in pairs),
            source=self._source.sql,
        )

    def _redrawn(self, shuffled: Sql) -> Sql:
        """Fills each place of a stratum's sample with any of the stratum's rows."""
        return compose(
            """SELECT {columns}, draws.place, shuffled.sampled
            FROM (SELECT stratum, place, pg_catalog.floor(pg_catalog.float8pl(
                      pg_catalog.float8mul(pg_catalog.random(), size), 1))::pg_catalog.int8 AS pick
                  FROM (SELECT stratum, size, pg_catalog.generate_series(place, sampled, size) AS place
                        FROM {shuffled}) AS places OFFSET 0) AS draws
            JOIN {shuffled} AS shuffled ON shuffled.stratum OPERATOR(pg_catalog.=) draws.stratum
                AND shuffled.place OPERATOR(pg_catalog.=) draws.pick""",
            columns=sql.names(self._places),
            shuffled=shuffled,
        )

    def _create(self, table: TableName, names: list[str], rows: Sql) -> None:
        template = "CREATE TABLE {table} ({names}) AS {rows}{distributed}"
        self._db.run(template, table=table.sql, names=sql.names(names), rows=rows)


def _columns(table: Relation, text: str | None) -> list[str]:
    return list(dict.fromkeys(table.column(name).name for name in variables.split(text or "")))


def _share(count: Sql, proportion: float, *, upwards: bool) -> Sql:
    """Rounds to millionths first, or 1 - 0.7 of ten rows would come to a little over three."""
    return compose(
        "pg_catalog.{rounding}(pg_catalog.round(pg_catalog.numeric_mul({count}, '{proportion}'), 6))::pg_catalog.int8",
        rounding=Sql("ceil" if upwards else "round"),
        count=count,
        proportion=Sql(repr(proportion)),
    )
