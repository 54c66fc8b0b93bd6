"""The checks that let `predict_table` delete a table's rows only when nothing but old predictions is lost."""

from collections.abc import Collection

from ....errors import UserError, dependent_objects_still_exist, listing, object_in_use, wrong_object_type
from ..bridge import Database, Sql, compose, sql
from .relations import Relation

UPDATE_HINT = """To set only the predictions of its rows, give options => '{"if_exists": "update"}'."""

_REMOTE_READS = r"""
    WITH RECURSIVE reads(id, reader) AS (
        SELECT refobjid, ev_class FROM pg_depend JOIN pg_rewrite r ON classid = r.tableoid AND objid = r.oid
        WHERE refobjid <> ev_class AND ev_class >= 16384 GROUP BY 1, 2
        UNION ALL SELECT inhrelid, inhparent FROM pg_inherits),
    readers(id) AS (SELECT unnest($1::oid[]) UNION ALL SELECT reader FROM readers JOIN reads USING (id)),
    locked AS (SELECT c.oid AS id, relname, relkind FROM pg_locks JOIN pg_class c ON c.oid = relation
               WHERE pid = pg_backend_pid() AND c.oid >= 16384),
    used(body, depth) AS (
        (SELECT $2, 0 UNION ALL SELECT pg_get_viewdef(id), 0 FROM locked WHERE relkind = 'v')
        UNION ALL SELECT prosrc COLLATE "default", depth + 1 FROM used JOIN pg_proc p ON p.oid >= 16384 AND depth < 4
            AND strpos(lower(translate(body, '" ', '')), lower(proname) || '(') > 0),
    remote(body) AS (
        SELECT body FROM used WHERE body ~* 'dblink' UNION ALL
        SELECT concat(ftoptions, CASE WHEN concat(ftoptions) !~ 'table_name=' THEN relname END)
        FROM locked JOIN pg_foreign_table ON ftrelid = id JOIN pg_foreign_server s ON s.oid = ftserver
        WHERE concat(srvoptions) !~ 'dbname=' OR 'dbname=' || current_database() = ANY (srvoptions))
    SELECT body ~* ('(^|\W)' || regexp_replace(relname, '\W', '.', 'g') || '($|\W)') AS named,
        body ~* 'dblink\w*"?\s*\(' AS linked
    FROM remote, readers JOIN pg_class c ON c.oid = id"""


class ReplaceGuard:
    """Checks that replacing all rows of `table` by the scores of a source loses no other data.

    A source can reach the table through a function, which no plan shows. But whatever reads a table locks it, so
    this must be made before the source is first looked at. If the transaction holds that lock already, the table's
    count of scans serves instead.
    """

    def __init__(self, db: Database, table: Relation) -> None:
        self._db, self._table = db, table
        self._heaps = _heaps(db, table)
        self._references = db.read_catalog(
            """SELECT conrelid::regclass::text AS name, confdeltype IN ('c', 'n', 'd') AND conrelid <> confrelid AS acts
            FROM pg_constraint WHERE contype = 'f' AND (confrelid = ANY ($1::oid[]) OR confrelid = $2::oid)""",
            self._heaps,
            table.oid,
        )
        self._read_before = self._is_read()
        self._counts: dict[str, int] = {}

    def check(self, source: Relation, written: Collection[str]) -> None:
        """Refuses what can be seen before any row is scored. `written` are the columns that predictions fill."""
        db, table = self._db, self._table
        db.run("SELECT 1 FROM {source} AS source LIMIT 0", source=source.sql)
        if set(_heaps(db, source)) & set(self._heaps) or (not self._read_before and self._is_read()):
            raise self._read_by_source()
        if acting := [row["name"] for row in self._references if row["acts"]]:
            raise self._cascading(f"A foreign key of {listing(sorted(set(acting)))} acts on a deletion.")
        if table.kind == "r" and len(self._heaps) > 1 and not db.greenplum:
            raise self._cascading("Other tables inherit from it.")
        # TRUNCATE would block readers. This lock lets them in, and keeps out a second run, whose rows would stay.
        db.run("LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE", table=table.sql)
        if held := self._columns_with_data(written):
            raise wrong_object_type(
                f"cannot replace the rows of {table.shown}: it holds other data than predictions",
                detail=f"The values of {listing(held)} would be lost.",
                hint=f'{UPDATE_HINT} To copy such a column from the source, name it in "keep".',
            )
        self._counts = self._statistics()
        if self._read_before and not self._counts["counted"] and not self._is_independent(source):
            raise object_in_use(
                f"cannot tell whether the source reads {table.shown}, which this transaction has read before",
                hint="Call predict_table first, or in a transaction of its own.",
            )

    def confirm(self, source: Relation) -> None:
        """Follows the statement, which its error undoes."""
        now = self._statistics()
        # The DELETE scans each heap once.
        scanned = now["scans"] - self._counts["scans"] > len(self._heaps)
        is_read = scanned if self._read_before else self._is_read()
        if not self._is_independent(source):
            if is_read:
                raise self._read_by_source()
            self._check_remote_reads(source)
        if now["deleted_elsewhere"] > self._counts["deleted_elsewhere"]:
            raise self._cascading("A trigger on it deletes rows of another table.")

    def _is_read(self) -> bool:
        # A foreign key's check takes the lock of SELECT FOR SHARE too.
        modes = ["AccessShareLock"] if self._references else ["AccessShareLock", "RowShareLock"]
        query = "SELECT 1 FROM pg_locks WHERE pid = pg_backend_pid() AND relation = ANY ($1::oid[]) AND mode = ANY ($2)"
        return bool(self._db.read_catalog(query, self._heaps, modes))

    def _check_remote_reads(self, source: Relation) -> None:
        """Refuses a foreign table that names the table or a view of it, and dblink, whose query may be computed.

        Another connection leaves no lock or count here, so this goes by the words of the definitions.
        """
        if not self._db.read_catalog("SELECT 1 FROM pg_foreign_data_wrapper"):  # dblink has one too.
            return
        reads = self._db.read_catalog(_REMOTE_READS, [*self._heaps, str(self._table.oid)], source.sql.text)
        if any(read["named"] for read in reads):
            raise self._read_by_source()
        if any(read["linked"] for read in reads):
            raise object_in_use(
                f"cannot tell whether the source reads {self._table.shown}, since it calls dblink",
                hint="Copy its rows into a temporary table, and give that as the source.",
            )

    def _is_independent(self, source: Relation) -> bool:
        """Tells a source that reads only its own rows, and shares none with the table."""
        if source.kind not in ("r", "m") or source.is_inherited:
            return False
        query = "SELECT 1 FROM pg_class WHERE oid = $1::oid AND relrowsecurity"
        return self._db.greenplum or not self._db.read_catalog(query, source.oid)

    def _statistics(self) -> dict[str, int]:
        """Returns what PostgreSQL has counted in this backend. Greenplum's coordinator counts no segment's work."""
        return self._db.read_catalog(
            """SELECT current_setting('track_counts')::bool AND NOT $2 AS counted,
                (SELECT coalesce(sum(pg_stat_get_xact_numscans(oid)), 0)::bigint
                 FROM (SELECT unnest($1::oid[]) UNION SELECT indexrelid FROM pg_index WHERE indrelid = ANY ($1::oid[]))
                     AS own(oid)) AS scans,
                (SELECT coalesce(sum(pg_stat_get_xact_tuples_deleted(c.oid)), 0)::bigint
                 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                 WHERE relkind = 'r' AND nspname <> 'pg_catalog' AND c.oid <> ALL ($1::oid[])
                     AND EXISTS (SELECT 1 FROM pg_trigger WHERE tgrelid = ANY ($1::oid[]) AND NOT tgisinternal))
                    AS deleted_elsewhere""",
            self._heaps,
            self._db.greenplum,
        )[0]

    def _columns_with_data(self, written: Collection[str]) -> list[str]:
        """Returns the other columns that hold values which new rows would not get by themselves."""
        db, table = self._db, self._table
        attributes = db.read_catalog(
            """SELECT attname, pg_get_expr(adbin, adrelid) AS default_value, format_type(atttypid, atttypmod) AS type
            FROM pg_attribute a LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
            WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped AND attname::text <> ALL ($2) {not_generated}
                AND coalesce(adbin::text, '') !~ 'SQLVALUEFUNCTION'
                AND NOT EXISTS (SELECT 1 FROM regexp_matches(adbin::text, ':funcid ([0-9]+)', 'g') AS calls
                                JOIN pg_proc p ON p.oid = calls[1]::oid WHERE provolatile <> 'i')
            ORDER BY attnum""",
            table.oid,
            list(written),
            not_generated=Sql("" if db.greenplum else "AND attidentity = '' AND attgenerated = ''"),
        )
        held = []
        for attribute in attributes:
            query = compose(
                "SELECT 1 FROM {table} WHERE {column}::text IS DISTINCT FROM ({value})::{type}::text "
                "AND {column}::text IS NOT NULL LIMIT 1",
                table=table.sql,
                column=sql.name(attribute["attname"]),
                value=Sql(attribute["default_value"] or "NULL"),
                type=Sql(attribute["type"] if attribute["default_value"] else "text"),
            )
            if db.read_catalog("SELECT {schema}._finds_row($1) AS found", query.text)[0]["found"]:
                held.append(attribute["attname"])
        return held

    def _read_by_source(self) -> UserError:
        return wrong_object_type(
            f"cannot replace the rows of {self._table.shown}: the source reads them", hint=UPDATE_HINT
        )

    def _cascading(self, detail: str) -> UserError:
        return dependent_objects_still_exist(
            f"cannot replace the rows of {self._table.shown}: other tables would lose data",
            detail=detail,
            hint=UPDATE_HINT,
        )


def _heaps(db: Database, relation: Relation) -> list[str]:
    """Returns the OIDs of the tables that hold a relation's rows: its own, its partitions' and its children's."""
    rows = db.read_catalog(
        """WITH RECURSIVE family(oid) AS (
            SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = oid)
        SELECT c.oid::bigint FROM family JOIN pg_class c ON c.oid = family.oid WHERE relkind <> 'p'""",
        relation.oid,
    )
    return [str(row["oid"]) for row in rows]
