"""Packs a table's rows into buffers. It is all SQL, so the rows never leave the database's own processes."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import LiteralString, Protocol

import numpy as np

from ....errors import UserError, data_error, duplicate_column, program_limit_exceeded, serialization_failure, shorten
from ....modules.data import mixed_shapes
from ....modules.deep_learning.madlib import packing
from ....modules.features.targets.summary import label_key
from ..bridge import Database, Sql, Value, compose, sql
from ..tables.columns import NUMBERS, Column, type_sql
from ..tables.relations import Relation
from . import variables
from .summaries import Dependent, Variables
from .tables import Cell, column_name
from .variables import Variable

MAX_CLASSES = 100_000


@dataclass(frozen=True, kw_only=True)
class _Packed:
    """A column of the packed table. `row` gives the bytes of one row of `source`, and may use the parameter `slots`."""

    name: str
    row: Sql
    shape: tuple[int, ...]
    value_bytes: int
    slots: dict[str, int] | None = None


class BufferLayout(Protocol):
    """Where the buffers of a packed table go."""

    @property
    def segments(self) -> int: ...

    def cells(self) -> dict[str, Cell]:
        """Returns the last two columns of the summary."""

    def create(
        self, output: Sql, names: Sequence[str], rows: Sql, buffers: Sql, values: Sequence[Value], *, shuffle: bool
    ) -> None:
        """Numbers the `rows` from 1 as `place`, and stores the select list `buffers`, grouped by its `buffer`."""


@dataclass(frozen=True)
class PlainLayout:
    """The `BufferLayout` of PostgreSQL."""

    db: Database
    segments: int = 1

    def cells(self) -> dict[str, Cell]:
        return dict.fromkeys(("distribution_rules", "__internal_gpu_config__"), ("text", "all_segments"))

    def create(
        self, output: Sql, names: Sequence[str], rows: Sql, buffers: Sql, values: Sequence[Value], *, shuffle: bool
    ) -> None:
        self.db.run(
            """CREATE TABLE {output} ({names}) AS SELECT {buffers}
            FROM (SELECT *, pg_catalog.row_number() OVER ({order}) AS place FROM {rows} AS packed) AS numbered
            GROUP BY buffer""",
            *values,
            output=output,
            names=sql.names(names),
            buffers=buffers,
            order=Sql("ORDER BY pg_catalog.random()" if shuffle else ""),
            rows=rows,
        )


class Preprocessor:
    """Packs one table. Making one reads the source to check it and to find its classes; `write` reads it again."""

    def __init__(
        self,
        db: Database,
        source: Relation,
        independent: Sequence[Variable],
        dependent: Sequence[Variable],
        constant: float,
        like: Variables | Sequence[int | None],
    ) -> None:
        """`like` is the training table's variables, whose classes this one takes, or else `num_classes`."""
        self._db, self._table = db, variables.selected(db, source, [*independent, *dependent])
        _check_names([variable.name for variable in (*independent, *dependent)])
        self.rows = 0
        columns = self._table.columns
        self._inputs = [self._values(v, column, constant) for v, column in zip(independent, columns, strict=False)]
        self._targets: list[_Packed] = []
        found = []
        for place, (variable, column) in enumerate(zip(dependent, columns[len(independent) :], strict=True)):
            if isinstance(like, Variables):
                classes = like.dependent[place].classes
            else:
                classes = self._classes(variable, column, like[place] if place < len(like) else None)
            self._targets.append(
                self._one_hot(variable, column, classes) if classes else self._values(variable, column)
            )
            array = type_sql(db, "bpchar[]" if column.base == "character" else f"{column.base}[]")
            found.append(Dependent(variable.name, column.base + "[]" * (column.family == "array"), classes, array))
        self.variables = Variables([variable.name for variable in independent], found, constant)

    def write(self, output: Sql, buffer_size: int | None, layout: BufferLayout, *, shuffle: bool) -> int:
        """Creates the packed table and returns the buffer size used."""
        sizes = ([math.prod(column.shape) for column in columns] for columns in (self._inputs, self._targets))
        size = packing.buffer_size(buffer_size, self.rows, layout.segments, *sizes)
        columns = [*self._inputs, *self._targets]
        slots = [json.dumps(column.slots) for column in self._targets if column.slots is not None]
        rows = [compose("{row} AS bytes_{i}", row=column.row, i=i) for i, column in enumerate(columns)]
        buffers = [compose("pg_catalog.string_agg(bytes_{i}, '' ORDER BY place)", i=i) for i in range(len(columns))]
        shape: LiteralString = "ARRAY[pg_catalog.count(*)::pg_catalog.int4, {sizes}]"
        shapes = [compose(shape, sizes=sql.join(Sql(str(n)) for n in column.shape)) for column in columns]
        names = [*(c.name for c in columns), *(column_name(c.name, "_shape") for c in columns), "buffer_id"]
        buffer = compose(
            "pg_catalog.int8div(pg_catalog.int8mi(place, 1), {size})::pg_catalog.int4 AS buffer", size=size
        )
        query = compose("(SELECT {rows} FROM {source} AS source OFFSET 0)", rows=sql.join(rows), source=self._table.sql)
        layout.create(output, names, query, sql.join([*buffers, *shapes, buffer]), slots, shuffle=shuffle)
        self._check_written(output, columns)
        return size

    def _values(self, variable: Variable, column: Column, constant: float | None = None) -> _Packed:
        """Packs an input, with its constant, or a target that holds values rather than classes."""
        db, reals = self._db, variables.as_reals(variable, column)
        facts = db.compose("{schema}._array_facts({reals}, {whole})", reals=reals, whole=Sql(str(constant is None)))
        counts = self._counts(facts, 1000)
        if fault := next((fact for fact in counts if not str(fact).startswith("[")), None):
            raise data_error(
                f'variable "{variable.name}" holds {fault} in {counts[fault]} rows',
                hint="Leave those rows out with a view, or fill the values in. The function fit accepts them.",
            )
        shape, *others = dict.fromkeys(variables.shape_of(str(fact)) for fact in counts)
        if others:
            raise mixed_shapes(variable.name, shape, others[0])
        self.rows = sum(counts.values())
        packed = _Packed(name=variable.name, row=reals, shape=shape, value_bytes=4)
        if constant is None and all(str(fact).endswith("whole") for fact in counts):
            packed = replace(packed, row=compose("{reals}::pg_catalog.int2[]", reals=reals), value_bytes=2)
        elif constant is None:
            db.say(f'dependent variable "{variable.name}" is packed as real, as smallint would alter it')
        row = db.compose("{schema}.convert_array_to_bytea({array})", array=packed.row)
        if constant is not None and abs(constant - 1) > 1e-6:
            factor = Sql(repr(float(np.float32(1 / constant))))
            row = db.compose("{schema}._scale_reals({row}, '{factor}')", row=row, factor=factor)
        return replace(packed, row=row)

    def _classes(self, variable: Variable, column: Column, slots: int | None) -> list[str | None] | None:
        if column.family in ("array", "vector"):
            return None
        labels = set(self._labels(column, ()).values())
        if slots is None and column.family in ("float", "numeric") and packing.are_measurements(labels, self.rows):
            self._db.say(f'dependent variable "{variable.name}" is taken as a quantity; for classes, give num_classes')
            return None
        if max(len(labels), slots or 0) > MAX_CLASSES:
            raise program_limit_exceeded(
                f'dependent variable "{variable.name}" has more than {MAX_CLASSES} classes',
                hint=f"To predict it as a quantity, give ARRAY[{variable.name}].",
            )
        classes = packing.class_order(labels, column.family in NUMBERS)
        if slots is not None and slots < len(classes):
            raise UserError(
                f'num_classes is {slots}, but "{variable.name}" has {len(classes)} classes',
                hint="NULL counts as a class. Give at least that many, or no num_classes.",
            )
        return classes + [None] * ((slots or 0) - len(classes))

    def _one_hot(self, variable: Variable, column: Column, classes: Sequence[str | None]) -> _Packed:
        numeric = column.family in NUMBERS
        known = {
            label and label_key(label, numeric): slot for slot, label in enumerate(packing.without_padding(classes))
        }
        slots = {}
        for label, spelling in self._labels(column, classes).items():
            if (key := spelling and label_key(spelling, numeric)) not in known:
                raise data_error(
                    f'class {"NULL" if label is None else repr(shorten(label))} of "{variable.name}" '
                    "is not in the training table",
                    hint="Leave its rows out, or pack a training table that has it.",
                )
            if label is not None:
                slots[label] = known[key]
        row = self._db.compose(
            "{schema}._one_hot((SELECT ${place}::pg_catalog.jsonb), {label}, {width})",
            place=1 + sum(target.slots is not None for target in self._targets),
            label=self._label(column),
            width=len(classes),
        )
        return _Packed(name=variable.name, row=row, shape=(len(classes),), value_bytes=2, slots=slots)

    def _labels(self, column: Column, classes: Sequence[str | None]) -> dict[str | None, str | None]:
        """Maps each label in the source to one spelling of all that equal it, which is that in `classes` if any is.

        Texts can be equal though spelt differently: in `citext`, and under a nondeterministic collation.
        """
        label = self._label(column)
        if column.family != "text":
            return {own: own for own in self._counts(label, MAX_CLASSES + 1)}
        is_citext = column.base.replace('"', "").rpartition(".")[2] == "citext"
        query = compose(
            """SELECT label, spelling FROM (
                SELECT label, known,
                    pg_catalog.first_value(label) OVER (PARTITION BY value ORDER BY known DESC, label) AS spelling
                FROM (SELECT {value} AS value, {label} COLLATE pg_catalog."C" AS label, false AS known
                      FROM {source} AS source GROUP BY 1, 2
                      UNION ALL
                      SELECT class::{type}, class COLLATE pg_catalog."C", true FROM pg_catalog.unnest($1) AS class
                ) AS labels) AS spelt
            WHERE NOT known LIMIT {most}""",
            value=sql.name("source", column.name) if is_citext else label,
            label=label,
            source=self._table.sql,
            type=Sql(column.base if is_citext else "pg_catalog.text"),
            most=MAX_CLASSES + 1,
        )
        rows, known = self._db.run(query, [own for own in classes if own is not None]), set(classes)
        if len(rows) > MAX_CLASSES:
            # The list is cut short, and must not pass for a whole one with fewer classes.
            return {row["label"]: row["label"] for row in rows}
        return {row["label"]: row["label"] if row["label"] in known else row["spelling"] for row in rows}

    def _label(self, column: Column) -> Sql:
        plain = column.family in ("integer", "numeric", "boolean", "text")
        template = "{value}::pg_catalog.text" if plain else "{schema}._text({value})"
        return self._db.compose(template, value=sql.name("source", column.name))

    def _counts(self, value: Sql, most: int) -> dict[str | None, int]:
        query = "SELECT {value} AS value, pg_catalog.count(*) AS rows FROM {source} AS source GROUP BY 1 LIMIT {most}"
        rows = self._db.run(query, value=value, source=self._table.sql, most=most)
        return {row["value"]: row["rows"] for row in rows}

    def _check_written(self, output: Sql, columns: Sequence[_Packed]) -> None:
        sums = [compose("pg_catalog.sum(pg_catalog.octet_length({c}))", c=sql.name(column.name)) for column in columns]
        written = self._db.run("SELECT ARRAY[{sums}] AS sums FROM {output}", sums=sql.join(sums), output=output)
        if written[0]["sums"] != [self.rows * math.prod(column.shape) * column.value_bytes for column in columns]:
            raise serialization_failure(
                "the source changed while it was being packed",
                hint="It is read more than once. Copy it to a table first, or use a REPEATABLE READ transaction.",
            )


def _check_names(names: Sequence[str]) -> None:
    every = [*names, *(column_name(name, "_shape") for name in names), "buffer_id"]
    if twice := next((name for name in every if every.count(name) > 1), None):
        raise duplicate_column(
            f'the packed table would have two columns named "{twice}"',
            hint=f"To use a column twice, write it in parentheses the second time: ({twice}).",
        )
