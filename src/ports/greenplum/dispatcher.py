"""The primary segments, the statements by which the coordinator reaches them, and the keys that place a row on one.

What a segment holds lies under one of its backends. Greenplum gives the topmost slice of every statement to the same
backend, the session's writer, so each statement here calls pgfit in its topmost slice only.
"""

import contextlib
import pickle
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, LiteralString, NamedTuple, TypeVar

from ..postgres.bridge import Database, DatabaseError, Sql, compose, sql
from ..postgres.catalog.settings import BackendInfo
from .messages import SegmentConfig, SegmentReply, SegmentRequest, Task

Item = TypeVar("Item")

# OFFSET 0 keeps the planner from moving a call out of its subquery, and so from the segments to the coordinator.
_REPLIES: LiteralString = """(
    SELECT gp_segment_id AS content, pgfit_models._segment(gp_segment_id, (SELECT pgfit_models._held()), $1) AS reply
    FROM gp_dist_random('gp_id') WHERE gp_segment_id IN ({contents}) OFFSET 0) AS replies"""
_GATHER = re.compile(r"Gather Motion (\d+):1 ")
# The chance that this many keys per segment all miss one is below 1e-20.
_KEYS_PER_SEGMENT = 50


class Dispatcher:
    """Sends one call's tasks to the primary segments, which are known by their content ids."""

    def __init__(self, db: Database, device: str) -> None:
        self.db, self._device, self._call = db, device, uuid.uuid4().hex
        self._hosts = {segment.content: segment.host for segment in primaries(db)}
        self.contents = list(self._hosts)
        self._backend = BackendInfo.load(db)
        self._working: set[int] = set()
        self._addressed: set[int] = set()
        self._released: dict[int, list[int]] = defaultdict(list)
        self.spools: dict[str, tuple[int, int]] = {}
        """The segment and the rows of each spool that a job has made, by its key."""

    def dispatch(self, tasks: Mapping[int, Sequence[Task]], *, after_rows: bool = False) -> dict[int, Sequence[Any]]:
        """Runs the segments' tasks at the same time, and returns each segment's results."""
        results = {}
        for row in self._round("SELECT content, reply FROM " + _REPLIES + " ORDER BY content", tasks, after_rows):
            reply = _checked(row["reply"])
            self.spools |= {key: (row["content"], rows) for key, rows in reply.spools.items()}
            results[row["content"]] = reply.results
        return results

    def broadcast(self, *tasks: Task, after_rows: bool = False) -> list[Any]:
        """Returns the result of the first task on each segment."""
        results = self.dispatch(dict.fromkeys(self.contents, tasks), after_rows=after_rows)
        return [results[content][0] for content in self.contents]

    def merge(self, tasks: Mapping[int, Task]) -> Any:
        """Aggregates the tasks' `WeightedMean`s in a fixed order, so that a seed fixes the sum."""
        query = "SELECT pgfit_models._merge(reply ORDER BY content) AS reply FROM " + _REPLIES
        (row,) = self._round(query, {content: [task] for content, task in tasks.items()}, False)
        return _checked(row["reply"]).results[0]

    def start_workers(self, contents: Iterable[int]) -> None:
        """Starts the workers of segments that have rows. Only those share a host's cores and GPUs."""
        if new := set(contents) - self._working:
            self._working |= new
            self.dispatch(dict.fromkeys(self._working, (Task("start_worker"),)))

    def release(self, content: int, key: int) -> None:
        self._released[content].append(key)

    def close(self) -> None:
        # A segment that fails here has nothing left to free, and the call's own outcome matters more.
        with contextlib.suppress(DatabaseError):
            self._round("SELECT reply FROM " + _REPLIES, dict.fromkeys(self._addressed, (Task("close"),)), False)
        self._addressed.clear()

    def is_distributed(self, query: Sql) -> bool:
        """Tells whether the topmost slice of a query runs on several segments."""
        top = self.db.run("EXPLAIN {query}", query=query)[0]["QUERY PLAN"]
        return bool((gather := _GATHER.match(top)) and int(gather[1]) > 1)

    @contextlib.contextmanager
    def without_orca(self) -> Iterator[None]:
        """Turns ORCA off, which is free to put a function call on either side of a motion."""
        orca = self.db.read_catalog("SELECT current_setting('optimizer')::bool AS orca")[0]["orca"]
        if orca:
            self.db.run("SET LOCAL optimizer = off")
        try:
            yield
        finally:
            if orca:
                self.db.run("SET LOCAL optimizer = on")

    def _round(self, template: LiteralString, tasks: Mapping[int, Sequence[Task]], after_rows: bool) -> list[Any]:
        if not tasks:
            return []
        peers = Counter(self._hosts[content] for content in self._working or self._hosts)
        caller = self._backend.role, self._backend.temp_file_limit
        requests = {
            content: SegmentRequest(
                call=self._call,
                config=SegmentConfig(content, max(peers[self._hosts[content]], 1), self._device, *caller),
                continues=content in self._addressed,
                tasks=own,
                release=self._released.pop(content, ()),
            )
            for content, own in tasks.items()
        }
        # One pickle for all holds the shared weights once.
        self.db.hold(pickle.dumps(requests, pickle.HIGHEST_PROTOCOL))
        self._addressed.update(tasks)
        contents = sql.join(compose("{content}", content=content) for content in sorted(tasks))
        return self.db.as_owner(template, after_rows, contents=contents)


def on_hosts(db: Database, function: Callable[[], list[Item]]) -> list[tuple[str, Item]]:
    """Returns what `function`, which pickles, finds on each segment host, or on this one if there are none."""
    if not db.greenplum:
        return [("localhost", item) for item in function()]
    contents = {segment.host: segment.content for segment in primaries(db)}
    with contextlib.closing(Dispatcher(db, "cpu")) as segments:
        found = segments.dispatch(dict.fromkeys(contents.values(), (Task("call", (function,)),)))
    return [(host, item) for host in sorted(contents) for item in found[contents[host]][0]]


def _checked(data: bytes) -> SegmentReply:
    reply = SegmentReply.load(data)
    if reply.error:
        raise reply.error
    return reply


class Primary(NamedTuple):
    content: int
    dbid: int
    host: str


def primaries(db: Database) -> list[Primary]:
    query = "SELECT content, dbid, hostname FROM gp_segment_configuration WHERE role = 'p' AND content >= 0 ORDER BY 1"
    return [Primary(row["content"], row["dbid"], row["hostname"]) for row in db.read_catalog(query)]


def distribution_keys(db: Database, contents: Sequence[int]) -> list[int]:
    """Returns for each of those segments an integer that a table distributed by it stores there."""
    # No SQL function gives Greenplum's hash, which also depends on the session's settings.
    db.run(
        "CREATE TEMPORARY TABLE pgfit_keys AS SELECT key FROM pg_catalog.generate_series(0, {most}) AS key "
        "DISTRIBUTED BY (key)",
        most=_KEYS_PER_SEGMENT * len(primaries(db)),
    )
    rows = db.read_catalog("SELECT gp_segment_id AS content, min(key) AS key FROM pg_temp.pgfit_keys GROUP BY 1")
    db.run("DROP TABLE pg_temp.pgfit_keys")
    keys = {row["content"]: row["key"] for row in rows}
    return [keys[content] for content in contents]


def round_robin_key(keys: Sequence[int], number: Sql) -> Sql:
    """Returns the expression that picks the key at an integer modulo their number."""
    template = "(ARRAY[{keys}])[pg_catalog.int4pl(pg_catalog.int4mod({number}, {count}), 1)]"
    return compose(template, keys=sql.join(compose("{key}", key=key) for key in keys), number=number, count=len(keys))


def random_index(count: int) -> Sql:
    """Returns the expression that draws an integer below `count`."""
    return compose("pg_catalog.floor(pg_catalog.float8mul(pg_catalog.random(), {count}))::pg_catalog.int4", count=count)
