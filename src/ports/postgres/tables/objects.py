"""Object tables: dill pickles of custom losses and metrics, in the extension's schema.

Unpickling runs code as the server's operating-system user. So only a superuser loads one, and a table is used only if a
superuser owns it and no ordinary role can write to it.
"""

import re

from ....errors import feature_not_supported, insufficient_privilege, shorten, undefined_table
from ....modules.deep_learning.parameters import CompileParams
from ..bridge import Database, sql
from .relations import Relation, find_table

_BARE_NAME = re.compile(r"[a-z_][a-z0-9_]*")
_TOP_K = re.compile(r"returns top_([0-9]{1,9})_accuracy")


def top_k_pickle(k: int) -> bytes:
    """Pickles `partial(top_k_categorical_accuracy, k=k)` by name. Holding no bytecode, it suits every Python."""
    function = b"ckeras.metrics\ntop_k_categorical_accuracy\n"
    return b"cfunctools\npartial\n(%btR(%b(t(dVk\nI%d\nsNtb." % (function, function, k)


def require_superuser(db: Database, what: str) -> None:
    _refuse_remote(db, what)
    if not db.read_catalog("SELECT rolsuper FROM pg_roles WHERE rolname = current_user")[0]["rolsuper"]:
        raise insufficient_privilege(
            f"only a superuser can {what}",
            detail="It acts as the server's operating-system user.",
            hint="Ask a superuser.",
        )


def _refuse_remote(db: Database, what: str) -> None:
    if db.remote:
        raise feature_not_supported(
            f"without the extension, nobody can {what}",
            detail="The database would choose code or a path on the host that computes.",
            hint="Leave it out, or use a server that has the extension.",
        )


class ObjectTable:
    """An object table that has been checked to be trustworthy."""

    def __init__(self, db: Database, table: Relation) -> None:
        _refuse_remote(db, "use an object table")
        self._db, self.relation = db, table
        trust = db.read_catalog(
            """SELECT (SELECT rolsuper FROM pg_roles WHERE oid = relowner) AS owned, relname,
                (SELECT nspname FROM pg_namespace WHERE oid = relnamespace) AS schema,
                EXISTS (SELECT 1 FROM pg_roles r WHERE NOT rolsuper AND rolname <> 'pg_write_all_data'
                        AND has_any_column_privilege(r.oid, $1::oid, 'INSERT, UPDATE')) AS writable
            FROM pg_class WHERE oid = $1::oid""",
            table.oid,
        )[0]
        # PostgreSQL's own quoting would depend on quote_all_identifiers.
        parts = trust["schema"], trust["relname"]
        self.name = ".".join(part if _BARE_NAME.fullmatch(part) else sql.name(part).text for part in parts)
        if table.kind != "r" or not trust["owned"] or trust["writable"]:
            owned = table.kind == "r" and trust["owned"]
            raise insufficient_privilege(
                f'object table "{self.name}" cannot be trusted',
                detail="An ordinary role can write to it." if owned else "It is not a table owned by a superuser.",
                hint="Have a superuser make it with load_custom_function, and grant no more than SELECT on it.",
            )
        for column in ("id", "name", "description", "object"):
            table.column(column, "MADlib's functions need it in such a table.")

    @classmethod
    def find(cls, db: Database, text: str) -> "ObjectTable":
        """Takes a bare name, or one qualified with this schema or a real MADlib's, as a model's summary holds."""
        _refuse_remote(db, "use an object table")
        qualified = text.strip().lower().replace('"', "").startswith((f"{db.schema_name}.", "madlib."))
        table = find_table(db, text if qualified else sql.name(db.schema_name, text).text)
        if not table:
            raise undefined_table(
                f"object table '{shorten(text)}' does not exist",
                hint=f'Object tables are in schema "{db.schema_name}". load_custom_function makes one.',
            )
        return cls(db, table)

    def pickle(self, name: str) -> bytes | None:
        query = "SELECT description, object FROM ONLY {table} WHERE lower(name) = lower($1) ORDER BY name <> $1, name"
        rows = self._db.read_catalog(query, name, table=self.relation.sql)
        # MADlib's own top-k pickles are tied to the Python that it ran on.
        if rows and (top := _TOP_K.fullmatch(rows[0]["description"] or "")) and top[0] == f"returns {name.lower()}":
            return top_k_pickle(int(top[1]))
        pickled: bytes | None = rows[0]["object"] if rows else None
        return pickled


def named(db: Database, text: str | None) -> ObjectTable | None:
    return ObjectTable.find(db, text) if text else None


def resolved(compile: CompileParams, table: ObjectTable | None) -> CompileParams:
    return compile.resolved(table.pickle if table else lambda _: None)
