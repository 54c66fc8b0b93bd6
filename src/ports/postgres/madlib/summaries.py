"""What a packed table's summary says of its variables, and a model's summary repeats."""

from collections.abc import Sequence
from dataclasses import dataclass

from ....errors import wrong_object_type
from ..bridge import Database, Sql, sql
from ..tables.columns import type_sql
from ..tables.relations import Relation
from . import tables


@dataclass(frozen=True)
class Dependent:
    """A dependent variable. `classes` is in one-hot order, padding included, and None if it holds values."""

    name: str
    type: str
    classes: Sequence[str | None] | None
    classes_type: Sql


@dataclass(frozen=True)
class Variables:
    """The variables of a packed table, and its normalizing constant."""

    independent: Sequence[str]
    dependent: Sequence[Dependent]
    constant: float

    @classmethod
    def read(cls, db: Database, summary: Relation) -> "Variables":
        if summary.column("dependent_varname").family == "text":
            raise wrong_object_type(
                f"{summary.shown} was written by a MADlib older than 1.18",
                hint="Pack the source table again. Old weights can be used with madlib_keras_predict_byom.",
            )
        names = ("dependent_varname", "independent_varname", "dependent_vartype")
        row = tables.read(db, summary, {**dict.fromkeys(names, "text[]"), "normalizing_const": "float4"})
        assert row
        if not all(row[name] and all(row[name]) for name in names) or len(row[names[0]]) != len(row[names[2]]):
            raise wrong_object_type(f"{summary.shown} does not list its variables", hint="Make the table again.")
        pairs = zip(row["dependent_varname"], row["dependent_vartype"], strict=True)
        dependent = [_dependent(db, summary, name, type) for name, type in pairs]
        return cls(row["independent_varname"], dependent, row["normalizing_const"] or 1.0)

    @property
    def dependent_names(self) -> list[str]:
        return [dependent.name for dependent in self.dependent]

    def name_cells(self) -> dict[str, tables.Cell]:
        return {
            "dependent_varname": ("text[]", self.dependent_names),
            "independent_varname": ("text[]", self.independent),
        }

    def type_cells(self) -> dict[str, tables.Cell]:
        return {"dependent_vartype": ("text[]", [dependent.type for dependent in self.dependent])}

    def class_cells(self) -> dict[str, tables.Cell]:
        return {tables.column_name(d.name, "_class_values"): (d.classes_type, d.classes) for d in self.dependent}


def _dependent(db: Database, summary: Relation, name: str, type: str) -> Dependent:
    column = summary.find(tables.column_name(name, "_class_values"))
    if column is None:
        return Dependent(name, type, None, Sql("pg_catalog.text[]"))
    (row,) = db.run(
        "SELECT ARRAY(SELECT {schema}._text(label) FROM pg_catalog.unnest({column}) AS label) AS classes "
        "FROM {summary} AS source LIMIT 1",
        column=sql.name("source", column.name),
        summary=summary.sql,
    )
    return Dependent(name, type, row["classes"] or None, type_sql(db, column.type))
