"""Reads `independent_varname` and `dependent_varname`: lists of column names or expressions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ....errors import datatype_mismatch, null_value_not_allowed, shorten
from ....modules.deep_learning.parameters.literals import check_length
from ..bridge import Database, Sql, compose, sql
from ..tables import relations
from ..tables.columns import Column

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|.""", re.DOTALL)
_PLAIN_NAME = re.compile(r'[^\W\d]\w*|"([^"]|"")+"')


@dataclass(frozen=True)
class Variable:
    """A column or an expression of the source. An expression's `name` is made up."""

    name: str
    expression: Sql


def split(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and quotes."""
    items, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in "([") - (token in ")]")
        if token == "," and not depth:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def parse(table: relations.Relation, argument: str, text: str | None, default_name: str) -> list[Variable]:
    check_length(argument, text or "")
    if not (items := split(text or "")):
        raise null_value_not_allowed(f'argument "{argument}" is NULL or empty', hint="Name a column.")
    variables = []
    for place, item in enumerate(items):
        if column := table.column(item) if _PLAIN_NAME.fullmatch(item) else table.find(item):
            variables.append(Variable(column.name, sql.name(column.name)))
        else:
            # An expression is the caller's own SQL, and runs with the caller's rights.
            name = default_name if len(items) == 1 else f"{default_name}_{place}"
            variables.append(Variable(name, Sql(f"({item}\n)")))
    return variables


def selected(db: Database, table: relations.Relation, variables: Sequence[Variable]) -> relations.Relation:
    """Returns a query of the variables, whose columns are named by their places: "0", "1", ..."""
    columns = [compose("{value} AS {name}", value=v.expression, name=sql.name(str(i))) for i, v in enumerate(variables)]
    select = compose("(SELECT {columns} FROM {table})", columns=sql.join(columns), table=table.sql)
    return relations.query(db, select.text)


def as_reals(variable: Variable, column: Column) -> Sql:
    """Returns a column of `source` as real[]. A scalar becomes an array of one."""
    if column.family not in ("array", "vector", "integer", "float", "numeric", "boolean"):
        raise datatype_mismatch(
            f'variable "{shorten(variable.name)}" is of type {column.type}, but must be numeric',
            hint="Give a numeric array, a number, or an expression such as ARRAY[a, b]. fit takes any type.",
        )
    value = sql.name("source", column.name)
    if column.family not in ("array", "vector"):
        value = compose("(ARRAY[{value}])", value=value)
    if column.base == "boolean":
        value = compose("{value}::pg_catalog.int4[]", value=value)
    return compose("{value}::pg_catalog.float4[]", value=value)


def shape_of(dimensions: str) -> tuple[int, ...]:
    """Reads what `array_dims` gives, such as [1:8][0:2]."""
    return tuple(int(high) - int(low) + 1 for low, high in re.findall(r"(-?\d+):(-?\d+)", dimensions))
