"""Finds the code that reading a table would run with the reader's rights, at the choice of another role.

A model names its tables, and whoever scores it never sees their names. A view, a policy or an index of the model's
author must not be a way to act as that role.
"""

import re
from typing import LiteralString

from ..bridge import Database, Sql
from ..tables.columns import FIRST_USER_OID

_FUNCTIONS = re.compile(r":(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)")
_RELATIONS = re.compile(r":relid (\d+)")
# A role that can become the caller, as a superuser can, gains nothing by running code as the caller.
_OF_OTHERS: LiteralString = """SELECT oid::text FROM pg_class
    WHERE oid = ANY ($1::oid[]) AND NOT pg_has_role(relowner, current_user, 'MEMBER')"""
_EXPRESSIONS: LiteralString = """
    SELECT ev_action::text AS tree FROM pg_rewrite WHERE ev_class = ANY ($1::oid[]) AND ev_type = '1'
    UNION ALL SELECT concat(indexprs, indpred) FROM pg_index WHERE indrelid = ANY ($1::oid[])
    UNION ALL SELECT conbin::text FROM pg_constraint WHERE conrelid = ANY ($1::oid[])
    UNION ALL SELECT ':relid ' || inhrelid FROM pg_inherits WHERE inhparent = ANY ($1::oid[])
    UNION ALL SELECT ':funcid ' || castfunc FROM pg_cast WHERE castsource >= $2::oid AND EXISTS (
        SELECT 1 FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = ANY ($1::oid[]) AND (castsource IN (atttypid, typelem) OR typtype = 'd')) {more}"""
_BEYOND_GREENPLUM = Sql("""
    UNION ALL SELECT polqual::text FROM pg_policy WHERE polrelid = ANY ($1::oid[])
    UNION ALL SELECT to_json(s) ->> 'stxexprs' FROM pg_statistic_ext s WHERE stxrelid = ANY ($1::oid[])
    UNION ALL SELECT adbin::text FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
        WHERE adrelid = ANY ($1::oid[]) AND attgenerated = 'v'""")
# Volatile functions can write, and those for XML and pgfit's own can run any query.
_UNSAFE: LiteralString = """SELECT p.oid::regproc::text AS name
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    WHERE p.oid = ANY ($1::oid[]) AND CASE
        WHEN pg_has_role(proowner, current_user, 'MEMBER')
        THEN provolatile = 'v' AND proname NOT IN ('random', 'clock_timestamp') OR proname ~ '_to_xml' OR nspname = $2
        ELSE NOT prosecdef END ORDER BY 1 LIMIT 1"""


def foreign_code(db: Database, oid: int) -> str | None:
    """Returns a phrase for the first such code. What the caller or a superuser owns has none."""
    waiting, seen = {str(oid)}, set[str]()
    while waiting and (others := [row["oid"] for row in db.read_catalog(_OF_OTHERS, list(waiting))]):
        seen |= waiting
        more = Sql("") if db.greenplum else _BEYOND_GREENPLUM
        rows = db.read_catalog(_EXPRESSIONS, others, FIRST_USER_OID, more=more)
        trees = " ".join(row["tree"] or "" for row in rows)
        if "{COERCETODOMAIN " in trees:
            return "the constraints of a domain"
        if unsafe := db.read_catalog(_UNSAFE, _FUNCTIONS.findall(trees), db.schema_name):
            return f"the function {unsafe[0]['name']}"
        waiting = set(_RELATIONS.findall(trees)) - seen
    return None
