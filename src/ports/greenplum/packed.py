"""Distributes the buffers of a MADlib packed table over the segments that `distribution_rules` names."""

import itertools
import uuid
from collections.abc import Sequence

from ...errors import UserError, listing, object_not_in_prerequisite_state
from ...modules.deep_learning.training.devices import host_gpus
from ..postgres.bridge import Database, Sql, Value, compose, sql
from ..postgres.madlib import tables
from .dispatcher import Primary, distribution_keys, on_hosts, primaries, random_index, round_robin_key

DISTRIBUTION_KEY = "__dist_key__"


class SegmentLayout:
    """The `BufferLayout` of Greenplum. Making one checks the rule."""

    def __init__(self, db: Database, rules: str | None) -> None:
        self._db, self._primaries = db, primaries(db)
        self._all = rules is None or rules.strip().lower() == "all_segments"
        self._chosen = self._primaries if rules is None or self._all else _choose(db, rules, self._primaries)
        self.segments = len(self._chosen)

    def cells(self) -> dict[str, tables.Cell]:
        lists = {
            "distribution_rules": sorted(segment.dbid for segment in self._chosen),
            "__internal_gpu_config__": [segment.content for segment in self._chosen],
        }
        return {name: ("text", "all_segments") if self._all else ("int4[]", ids) for name, ids in lists.items()}

    def create(
        self, output: Sql, names: Sequence[str], rows: Sql, buffers: Sql, values: Sequence[Value], *, shuffle: bool
    ) -> None:
        """Numbering all rows in one window would bring them to one process, so each segment numbers a random part.

        A distributed table has no order to keep, so the rows are shuffled whatever `shuffle` says.
        """
        db, staged = self._db, sql.name("pg_temp", f"pgfit_{uuid.uuid4().hex}")
        keys = distribution_keys(db, [segment.content for segment in self._primaries])
        template = "CREATE TABLE {staged} AS SELECT {home} AS home, * FROM {rows} AS packed DISTRIBUTED BY (home)"
        home = round_robin_key(keys, random_index(len(keys)))
        db.run(template, *values, staged=staged, home=home, rows=rows)
        counts = db.read_catalog("SELECT home, count(*) AS rows FROM {staged} GROUP BY home", staged=staged)
        starts = itertools.accumulate((count["rows"] for count in counts), initial=0)
        cases = [
            compose("WHEN {home} THEN {start}", home=count["home"], start=start)
            for count, start in zip(counts, starts, strict=False)
        ]
        db.run(
            """CREATE TABLE {output} ({names}) AS SELECT {key}, *
            FROM (SELECT {buffers}
                  FROM (SELECT *, pg_catalog.int8pl(CASE home {cases} END, pg_catalog.row_number()
                                                    OVER (PARTITION BY home ORDER BY pg_catalog.random())) AS place
                        FROM {staged}) AS numbered
                  GROUP BY buffer) AS buffers
            DISTRIBUTED BY ({distribution_key})""",
            output=output,
            names=sql.names([DISTRIBUTION_KEY, *names]),
            key=round_robin_key([keys[self._primaries.index(segment)] for segment in self._chosen], Sql("buffer")),
            buffers=buffers,
            cases=sql.join(cases or [Sql("WHEN 0 THEN 0")], " "),
            staged=staged,
            distribution_key=sql.name(DISTRIBUTION_KEY),
        )
        tables.drop(db, staged)


def _choose(db: Database, rules: str, every: Sequence[Primary]) -> list[Primary]:
    if rules.strip().lower() == "gpu_segments":
        if not (hosts := {host for host, _ in on_hosts(db, host_gpus)}):
            raise object_not_in_prerequisite_state(
                "distribution_rules is 'gpu_segments', but no segment host has a GPU",
                hint=f"Use 'all_segments'. The view {db.schema_name}.devices shows what each host has.",
            )
        return [segment for segment in every if segment.host in hosts]
    table = tables.existing(db, "distribution_rules", rules)
    column = table.column("dbid", "A table of distribution rules lists segments by it.")
    query = "SELECT {dbid}::pg_catalog.text AS dbid FROM {table} AS source LIMIT {most}"
    found = db.run(query, dbid=sql.name("source", column.name), table=table.sql, most=len(every) + 1)
    dbids, known = [row["dbid"] for row in found], [str(segment.dbid) for segment in every]
    for dbid in dbids:
        if dbid not in known or dbids.count(dbid) > 1:
            fault = "more than once" if dbid in known else "which is no primary segment's"
            raise UserError(
                f"{table.shown} lists dbid {listing([dbid]) if dbid else 'NULL'}, {fault}",
                hint=f"List any of {listing(known, 30)} once each, from gp_segment_configuration.",
            )
    return [segment for segment in every if str(segment.dbid) in dbids]
