"""The caller's own functions of a configuration, `measure` and `valid`, which run with the caller's rights."""

import json
import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ....errors import datatype_mismatch, insufficient_privilege, shorten, undefined_function
from ....modules.tuning import Config, checked
from ..bridge import Database, DatabaseError, Row, Sql, compose, sql
from ..bridge.names import QUALIFIED, identifier

_FRACTIONS = ("double precision", "real", "numeric")
_NUMBERS = (*_FRACTIONS, "bigint", "integer", "smallint")
_SIGNATURE = re.compile(r"\(([\w\s,]*)\)\s*$")


@dataclass(frozen=True)
class ValidCallback:
    """The user's `valid` function, as the `Validity` of a search. NULL counts as false."""

    db: Database
    function: Sql

    @classmethod
    def find(cls, db: Database, text: str) -> "ValidCallback":
        return cls(db, _find(db, "valid", text, ["boolean"], may_take_best=False)["function"])

    def __call__(self, configs: Sequence[Config]) -> list[bool]:
        query = compose(
            "SELECT {function}(config::pg_catalog.jsonb) IS TRUE AS valid "
            "FROM pg_catalog.unnest($1) WITH ORDINALITY AS given (config, place) ORDER BY place",
            function=self.function,
        )
        return [row["valid"] for row in self.db.run(query, [_json(config) for config in configs])]


@dataclass(frozen=True)
class MeasureCallback:
    """The user's `measure` function. One of two arguments gets `no_best` before any trial has succeeded."""

    db: Database
    query: Sql
    no_best: float | None

    @classmethod
    def find(cls, db: Database, text: str, sign: int) -> "MeasureCallback":
        found = _find(db, "measure", text, _NUMBERS, may_take_best=True)
        query = compose(
            "SELECT {function}($1::pg_catalog.jsonb{best})::pg_catalog.float8 AS value",
            function=found["function"],
            best=compose(", $2::{type}", type=Sql(found["second"])) if found["takes_best"] else Sql(""),
        )
        # A strict function would answer NULL to a NULL.
        return cls(db, query, sign * math.inf if found["proisstrict"] else None)

    def __call__(self, config: Config, best: float | None) -> float | str:
        """Returns a value or the reason for none. An error undoes the function's own work, and nothing else."""
        # A cancel never arrives here: the relay ends the whole call.
        try:
            return checked(self.db.run(self.query, _json(config), self.no_best if best is None else best)[0]["value"])
        except DatabaseError as error:
            return error.message


def _json(config: Config) -> str:
    return json.dumps(config, ensure_ascii=False)


def _find(db: Database, argument: str, text: str, results: Collection[str], *, may_take_best: bool) -> Row:
    """Of two overloads, takes the one that is told the best value, unless the text ends in a list of one type."""
    signature = _SIGNATURE.search(text[:1000])
    bare = text[: signature.start()] if signature else text
    may_take_best &= not signature or "," in signature[1] or not signature[1].strip()
    fitting = []
    for row in _named(db, bare):
        takes_best = may_take_best and row["second"] in _FRACTIONS
        if row["needed"] <= 1 + takes_best:
            fitting.append(row | {"takes_best": takes_best, "function": sql.name(row["nspname"], row["proname"])})
    if not fitting:
        raise undefined_function(
            f"function {shorten(bare.strip())}(jsonb) does not exist",
            hint=f'"{argument}" must name a function of one jsonb configuration'
            + ", and perhaps of the best value so far as a float8" * may_take_best
            + ".",
        )
    found = min(fitting, key=lambda row: (row["rank"], not row["takes_best"]))
    if found["result"] not in results:
        raise datatype_mismatch(
            f'function "{found["proname"]}" returns {found["result"]}',
            hint=f'"{argument}" must return {"a boolean" if "boolean" in results else "one number"}.',
        )
    if not found["allowed"]:
        raise insufficient_privilege(
            f'permission denied for function "{found["proname"]}"',
            hint="You need EXECUTE on it, and USAGE on its schema.",
        )
    return found


def _named(db: Database, text: str) -> list[Row]:
    """Returns the functions whose first argument is jsonb, each with its rank on the caller's search path."""
    match = QUALIFIED.fullmatch(text)
    if match and match[1]:
        path = [identifier(match[1])]
    else:
        path = db.run("SELECT pg_catalog.current_schemas(false)::pg_catalog.text[] AS path")[0]["path"]
    # A name in the wrong case, or with spaces and no quotes, is tried as it stands. A study stores what is found,
    # and the real name of a temporary schema would later be that of another connection's.
    for name in (identifier(match[2]), match[2]) if match else (text,):
        if rows := db.read_catalog(
            """
            SELECT CASE n.oid WHEN pg_my_temp_schema() THEN 'pg_temp' ELSE nspname END AS nspname,
                proname, proisstrict, rank, pronargs - pronargdefaults AS needed,
                format_type(proargtypes[1], NULL) AS second,
                CASE WHEN proretset THEN 'SETOF ' ELSE '' END || format_type(prorettype, NULL) AS result,
                has_function_privilege(p.oid, 'EXECUTE') AND has_schema_privilege(n.oid, 'USAGE') AS allowed
            FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
            JOIN unnest($2) WITH ORDINALITY AS path (name, rank)
                ON path.name = nspname::text OR path.name = 'pg_temp' AND n.oid = pg_my_temp_schema()
            WHERE proname = $1::name AND proargtypes[0] = 'jsonb'::regtype
            """,
            name,
            path,
        ):
            return rows
    return []
