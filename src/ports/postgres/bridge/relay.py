"""The relay: with `local/children.py`, the only pgfit code that runs inside a PostgreSQL backend.

It hands a call to the coordinator process and serves that process's requests until the call ends, so all SQL runs
with the caller's rights, snapshot and transaction. The server loads this file by path into its own Python, which may
be 3.9 and has none of pgfit's dependencies: import the standard library only. It takes `pickle` and `socket` by
their C modules, since their wrappers and `re` would cost each connection a megabyte and a tenth of its first call.
"""

from __future__ import annotations

import _pickle
import _socket
import contextlib
import functools
import math
import os
import select
import struct
import time
from operator import itemgetter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

if TYPE_CHECKING or __package__:
    from ...local import children as launching
else:
    from importlib.machinery import SourceFileLoader

    launching = type(os)("pgfit_children")
    launching.__file__ = os.path.normpath(f"{__file__}/../../../local/children.py")
    SourceFileLoader(launching.__name__, launching.__file__).exec_module(launching)

QUERY_CANCELED = "57014"
REMOTE = "remote"
MAX_CHUNK_BYTES = 16 << 20
_LENGTH = struct.Struct("!Q")
_POLL_MILLISECONDS = 100
_SMALL_MESSAGE = 4096
_KEPT_PLANS = 16
_SPIN_SECONDS, _MAX_SLEEPS = 0.001, 255
# A chunk of rows is sent on once it has this many bytes, where a row counts for some more than its own.
_FEED_BYTES, _ROW_BYTES = 4 << 20, 256
_PACKED = itemgetter("packed")
# The next call waits for an abandoned one until this long after its cancel. Loading TensorFlow must fit in that.
_ABANDONED_SECONDS = 30
_FORK_SERVER_SECONDS = 300
_VERSIONS = (
    "SELECT digest FROM {}._usable_versions WHERE model OPERATOR(pg_catalog.=) $1 AND version OPERATOR(pg_catalog.=)"
)
_DEPLOYED, _NUMBERED = f"{_VERSIONS} deployed_version", f"{_VERSIONS} $2::pg_catalog.int4"
_ON_GREENPLUM = "SELECT {}._digest($1, current_user) AS digest"


class Channel:
    """Carries messages over a socket, calling `on_wait` ten times a second while the other end is busy."""

    def __init__(self, link: _socket.socket, on_wait: Callable[[], object]) -> None:
        link.setblocking(False)
        self._link, self._on_wait = link, on_wait
        self._readable, self._writable = select.poll(), select.poll()
        self._readable.register(link, select.POLLIN)
        self._writable.register(link, select.POLLOUT)
        self._received = bytearray()
        self._sleeps = self._back_off = 0
        self.half_sent = False

    def send(self, *message: object) -> None:
        # The two ends may be different versions of Python, so the protocol is fixed.
        payload = _pickle.dumps(message, 4)
        self.half_sent = True
        if len(payload) < _SMALL_MESSAGE:
            self._write(_LENGTH.pack(len(payload)) + payload)
        else:
            self._write(_LENGTH.pack(len(payload)))
            self._write(payload)
        self.half_sent = False

    def receive(self) -> tuple[Any, ...]:
        """Returns the next message, or raises EOFError when the other end is gone."""
        if len(self._received) < _LENGTH.size:
            self._fill(_LENGTH.size)
        if len(self._received) < (end := _LENGTH.size + _LENGTH.unpack_from(self._received)[0]):
            self._fill(end)
        message: tuple[Any, ...] = _pickle.loads(memoryview(self._received)[_LENGTH.size : end])
        del self._received[:end]
        return message

    def ready(self, seconds: float) -> bool:
        """Tells whether a message has begun to arrive within that time."""
        return bool(self._received) or self._pull(_SMALL_MESSAGE, seconds * 1000)

    def close(self) -> None:
        self._link.close()

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self._link.send(rest, _socket.MSG_NOSIGNAL) :]
            except BlockingIOError:
                if not self._writable.poll(_POLL_MILLISECONDS):
                    self._on_wait()
            except OSError as error:
                raise EOFError from error

    def _fill(self, size: int) -> None:
        while len(self._received) < size:
            if not self._pull(min(size - len(self._received) + _SMALL_MESSAGE, 1 << 18), _POLL_MILLISECONDS):
                self._on_wait()

    def _pull(self, limit: int, milliseconds: float) -> bool:
        if not (self._spin() or self._readable.poll(milliseconds)):
            return False
        try:
            data = self._link.recv(limit)
        except OSError as error:
            raise EOFError from error
        if not data:
            raise EOFError
        self._received += data
        return True

    def _spin(self) -> bool:
        """Busy-waits for a moment, because waking a process on an idle core takes longer than scoring a row.

        Where that is in vain, as on a server with no core to spare, it is tried ever more rarely.
        """
        if self._sleeps:
            self._sleeps -= 1
            return False
        deadline = time.monotonic() + _SPIN_SECONDS
        while not self._readable.poll(0):
            if time.monotonic() > deadline:
                self._sleeps = self._back_off = min(2 * self._back_off + 1, _MAX_SLEEPS)
                return False
        self._back_off //= 2
        return True


class _Children:
    """The coordinator at the other end of `channel`, and the workers that end with it.

    `busy_until` is set while the coordinator has yet to end what no call waits for: its start, or an abandoned call.
    """

    def __init__(self, python: str, role: str, on_wait: Callable[[], object]) -> None:
        ours, theirs = _socket.socketpair()
        with contextlib.closing(theirs):
            self.process = launching.Child(
                python,
                "pgfit.api.coordinator",
                theirs.fileno(),
                [role],
                keep_seconds=_FORK_SERVER_SECONDS,
                # A backend works in the data directory. The path of a socket is too short for the whole name.
                folder="" if role == REMOTE else "pg_stat_tmp",
                on_wait=on_wait,
            )
        self.channel = Channel(ours, on_wait)
        self.messages = 0
        self.busy_until: float | None = math.inf

    def abandon(self) -> bool:
        """Lets the coordinator finish the current call by itself, and tells whether it can serve another after that."""
        if self.channel.half_sent:
            return False
        if self.busy_until is None:
            self.busy_until = time.monotonic() + _ABANDONED_SECONDS
            # It has read all before this, so there is room to send without waiting.
            with contextlib.suppress(EOFError):
                self.channel.send("abandon")
        return True

    def wait_until_free(self, on_wait: Callable[[], object]) -> None:
        """Discards what the coordinator says until it is free. One that takes too long counts as gone."""
        while self.busy_until is not None:
            if self.channel.ready(_POLL_MILLISECONDS / 1000):
                if self.channel.receive()[0] in ("result", "error"):
                    self.busy_until = None
            elif time.monotonic() > self.busy_until:
                raise EOFError
            else:
                on_wait()

    def stop(self) -> None:
        self.channel.close()
        self.process.stop()


class _Stream:
    """Rows on their way from a running statement to the coordinator, and their scores on the way back."""

    def __init__(self) -> None:
        self.rows: list[bytes] = []
        self.size = 0
        self.last = -1
        self.first = 0
        self.scores: Any = ()


class Relay:
    """Passes a backend's calls to its coordinator. After a failure `call` returns None, and `take_error` says why.

    An exception that leaves PL/Python shows its traceback to the user, so SQL raises the errors.
    On Greenplum, `role` is the backend's gp_role, and each segment's backend has a relay and children of its own.
    """

    def __init__(self, plpy: Any, python: str, version: str, role: str = "postgres") -> None:
        self._plpy, self._python, self._version, self._role = plpy, python, version, role
        self._may_query = True
        self._held: bytes | None = None
        self._statement, self._interrupted, self._unfinished = 0.0, False, False
        self._no_op = plpy.prepare("SELECT 1")
        self._plans: dict[str, Any] = {}
        self._children: _Children | None = None
        self._error: dict[str, str] | None = None
        self._pending: tuple[str, str, list[str], list[Any]] | None = None
        self._answer: list[dict[str, Any]] = []
        self._schema = ""
        self._looked_up: tuple[str | None, str | None] = None, None
        self._depth = 0
        self._cursors: list[Any] = []
        self._streams: list[_Stream] = []
        prepared = functools.lru_cache(_KEPT_PLANS)(lambda query, n: plpy.prepare(query, ["pg_catalog.text"] * n))
        self._catalog_plan = functools.lru_cache(_KEPT_PLANS)(lambda query, types: plpy.prepare(query, list(types)))
        self._requests: dict[str, Callable[..., Any]] = {
            "query": self._query,
            "prepared": lambda query, values: list(plpy.execute(prepared(query, len(values)), values)),
            "describe": self._describe,
            "stream": self._stream,
            "open": lambda query: self._cursors.append(plpy.cursor(query)),
            "fetch": self._fetch,
            "close": lambda: self._cursors.pop().close(),
            "hold": self._hold,
            "commit": lambda: plpy.commit(),
        }

    def call(
        self, schema: str, function: str | bytes, *arguments: object, is_wanted: Callable[[], bool] = lambda: True
    ) -> Any:
        """Anyone can name a function by text. No SQL argument arrives as a name in bytes, so those are trusted.

        `is_wanted` is asked once the call is on its way. If it is not, the call is abandoned and gives None.
        """
        self._schema, self._error = schema, None
        depth, cursors = self._depth, len(self._cursors)
        if not depth and self._unfinished:
            # Greenplum may cancel twice, and so break off the handler below too, with half a message sent.
            self._stop()
        self._depth, self._unfinished = depth + 1, True
        try:
            outcome, value = self._send_call(function, arguments, is_wanted)
        except BaseException as error:
            is_scoring = function in ("score", "predict_rows") and depth == 0 and not self._cursors
            if not (is_scoring and self._keeps_children(error)):
                self._interrupted = True
                self._stop()
            outcome, value = "error", self._error_fields(error)
        finally:
            self._depth = depth
            del self._cursors[cursors:]
        self._unfinished = depth > 0
        if outcome == "result":
            return value
        self._error = value
        return None

    def score(self, schema: str, model: str, *arguments: object) -> Any:
        """Looks the version up as the caller. A digest that SQL handed in could be one kept from before a revoke.

        Meanwhile the coordinator starts on the version of the row before, and is heard only if that is still right.
        """
        last = self._looked_up
        if last[0] == model and self._role == "postgres" and not self._depth:
            answer = self.call(schema, "score", *last, *arguments, is_wanted=lambda: self._look_up(model) == last)
            if self._looked_up == last:
                return answer
        self._schema = schema
        try:
            found = self._look_up(model)
        except self._plpy.SPIError as error:
            self._error = self._error_fields(error)
            return None
        return self.call(schema, "score", *found, *arguments)

    def _look_up(self, model: str) -> tuple[str, str | None]:
        if self._role != "postgres":
            query, values = _ON_GREENPLUM, [model]
        elif numbered := "@" in model and split_reference(model):
            query, values = _NUMBERED, list(numbered)
        else:
            query, values = _DEPLOYED, [model]
        if query not in self._plans:
            self._plans[query] = self._plpy.prepare(query.format(self._schema), ["pg_catalog.text"] * len(values))
        rows = self._plpy.execute(self._plans[query], values)
        found = self._looked_up = model, rows[0]["digest"] if rows else None
        return found

    def take_error(self) -> dict[str, str] | None:
        error, self._error = self._error, None
        return error

    def run_pending(self, role: str) -> None:
        """Runs the coordinator's query from inside the SQL function that sets its search path and its rights.

        Anyone may call those functions, but only `_query` can leave something here for them to run.
        """
        pending, self._pending = self._pending, None
        if pending is None or pending[0] != role:
            return
        _, query, types, values = pending
        if role == "caller" and self._role == "postgres":
            # Planning a query of the catalog takes longer than running it.
            self._answer = list(self._plpy.execute(self._catalog_plan(query, tuple(types)), values))
        else:
            self._answer = self._execute(query, types, values)

    def feed(self, row: bytes) -> int | None:
        """Takes a row of the statement that `_stream` is running, and returns its number."""
        stream = self._streams[-1]
        stream.rows.append(row)
        stream.size += len(row) + _ROW_BYTES
        stream.last += 1
        return stream.last if stream.size < _FEED_BYTES or self._flush(stream) else None

    def scored(self, place: int) -> int | None:
        """Returns the bits of one of the numbers that the coordinator made of the rows fed to it."""
        stream = self._streams[-1]
        if not 0 <= place - stream.first < len(stream.scores) and not self._fetch_scores(stream, place):
            return None
        bits: int = stream.scores[place - stream.first]
        return bits

    def scored_row(self, place: int, count: int) -> list[int] | None:
        """Returns those of all the numbers of one row."""
        stream = self._streams[-1]
        if not 0 <= place - stream.first <= len(stream.scores) - count and not self._fetch_scores(stream, place):
            return None
        return list(stream.scores[place - stream.first :][:count])

    def _fetch_scores(self, stream: _Stream, place: int) -> bool:
        if answer := self._flush(stream) and self.call(self._schema, "scored", place):
            stream.first, stream.scores = answer[0], memoryview(answer[1]).cast("q")
        return bool(answer)

    def exchange(self, group: bytes | None) -> list[int] | None:
        """Ends a batch with its group of narrow rows, and returns the bits of an earlier batch's scores.

        Wide rows have been fed one by one. After the last batch's scores it returns None, with no error.
        """
        answer = self._flush(self._streams[-1]) and self.call(self._schema, "scored", 0)
        if not answer or answer[0] < 0 or not self.call(self._schema, "feed", [group or b"", b""]):
            return None
        return memoryview(answer[1]).cast("q").tolist()

    def segment(self, schema: str, content: int, request: bytes, after_rows: bool) -> Any:
        """Hands a Greenplum segment its part of a round. Between two rounds, statements may `feed` it rows."""
        if after_rows and self._streams and not self._flush(self._streams[-1]):
            return None
        self._streams[:] = [_Stream()]
        return self.call(schema, b"segment", content, request)

    def release(self) -> bytes | None:
        held, self._held = self._held, None
        return held

    def merge(self, schema: str, total: bytes, part: bytes) -> Any:
        # Greenplum allows no statement while the segments are busy, and interrupts Python itself on a cancel.
        self._may_query = False
        try:
            return self.call(schema, b"merge", total, part)
        finally:
            self._may_query = True

    def abandoned(self, statement: float) -> bool:
        """Tells whether an earlier statement's call was broken off, and nothing has dismissed its children since.

        A statement is known by the time at which it began.
        """
        earlier, self._statement = self._statement, statement
        return self._role == "dispatch" and earlier != statement and (self._interrupted or self._depth > 0)

    def dismiss(self) -> None:
        """Ends the children and forgets any call, which Greenplum can abandon without unwinding Python's stack."""
        self._depth, self._pending, self._held, self._may_query = 0, None, None, True
        self._interrupted = False
        self._cursors.clear()
        self._streams.clear()
        self._stop()

    def _flush(self, stream: _Stream) -> Any:
        rows, stream.rows, stream.size = stream.rows, [], 0
        return not rows or self.call(self._schema, "feed", rows)

    def _send_call(
        self, function: str | bytes, arguments: tuple[object, ...], is_wanted: Callable[[], bool]
    ) -> tuple[str, Any]:
        is_new = self._children is None
        children = self._children = self._children or _Children(self._python, self._role, self._check_for_cancel)
        messages = children.messages
        try:
            if children.busy_until is not None:
                children.wait_until_free(self._check_for_cancel)
            children.channel.send("call", self._version, self._schema, function, arguments)
            if is_wanted():
                return self._serve(children)
            children.abandon()
            return "result", None
        except EOFError:
            if self._depth > 1 or is_new or children.messages > messages:
                raise
        # The coordinator had left, being idle, before this call reached it.
        self._stop()
        return self._send_call(function, arguments, is_wanted)

    def _keeps_children(self, error: BaseException) -> bool:
        """Keeps the children after the cancel of a query's scoring. With a short timeout they would never get ready.

        Greenplum's cancel may interrupt Python anywhere, even between reading bytes and keeping them.
        """
        canceled = isinstance(error, self._plpy.SPIError) and _sqlstate(error) == QUERY_CANCELED
        return canceled and self._role == "postgres" and self._children is not None and self._children.abandon()

    def _serve(self, children: _Children) -> tuple[str, Any]:
        while True:
            kind, *details = children.channel.receive()
            children.messages += 1
            if kind in ("result", "error"):
                return kind, details[0]
            if kind == "say":
                getattr(self._plpy, details[0])(details[1])
                continue
            try:
                reply = "reply", self._requests[kind](*details)
            except self._plpy.SPIError as error:
                if _sqlstate(error) == QUERY_CANCELED or children is not self._children:
                    raise
                reply = "failure", self._error_fields(error)
            children.channel.send(*reply)

    def _check_for_cancel(self) -> None:
        # Python code never sees a cancel; running any statement does.
        if self._may_query:
            self._plpy.execute(self._no_op)

    def _stop(self) -> None:
        children, self._children = self._children, None
        if children is not None:
            children.stop()

    def _error_fields(self, error: BaseException) -> dict[str, str]:
        if isinstance(error, self._plpy.SPIError):
            import re

            _, detail, hint, *_ = getattr(error, "spidata", (None, None, None))
            # An error that has passed through another Python function comes with the name of its class.
            fields = _sqlstate(error), re.sub(r"^(spiexceptions\.\w+: )+", "", str(error)), detail or "", hint or ""
        elif isinstance(error, getattr(self._plpy, "Error", ())):
            # A notice is where the server looks for a cancel too. Greenplum 6 gives no code with it.
            fields = getattr(error, "sqlstate", None) or QUERY_CANCELED, str(error), "", ""
        elif isinstance(error, KeyboardInterrupt):
            fields = QUERY_CANCELED, "canceling statement due to user request or timeout", "", ""
        elif isinstance(error, EOFError):
            hint = 'It may have run out of memory. If this happens again, see the server log and run "pgfit doctor".'
            fields = "38000", "the pgfit coordinator process ended unexpectedly", "", hint
        else:
            fields = "58000", "could not run the pgfit coordinator process", f"{error}.", 'Run "pgfit doctor".'
        return dict(zip(("sqlstate", "message", "detail", "hint"), fields))

    def _execute(self, query: str, types: list[str], values: list[Any]) -> list[dict[str, Any]]:
        return list(self._plpy.execute(self._plpy.prepare(query, types), values))

    def _query(self, role: str, query: str, types: list[str], values: list[Any]) -> list[dict[str, Any]]:
        if role == "user":
            return self._execute(query, types, values)
        self._pending = role, query, types, values
        try:
            self._plpy.execute(f"SELECT {self._schema}._run_as_{role}()")
            return self._answer
        finally:
            self._pending, self._answer = None, []

    def _describe(self, query: str) -> list[tuple[str, int, int]]:
        result = self._plpy.execute(query)
        return list(zip(result.colnames(), result.coltypes(), result.coltypmods()))

    def _stream(self, query: str, types: list[str], values: list[Any]) -> list[dict[str, Any]]:
        self._streams.append(_Stream())
        try:
            return self._execute(query, types, values)
        finally:
            self._streams.pop()

    def _hold(self, value: bytes) -> None:
        self._held = value

    def _fetch(self, count: int, stride: int, enough: int) -> list[bytes]:
        """Returns `count` rows, or fewer if they reach `enough` bytes after a multiple of `stride`, or are too large.

        NULLs are the padding of `Database.read`, which keeps one fetch from taking many wide rows.
        """
        cursor = self._cursors[-1]
        rows: list[bytes] = []
        size = 0
        while len(rows) < count and size < (MAX_CHUNK_BYTES if len(rows) % stride else enough):
            fetched = cursor.fetch(min(stride - len(rows) % stride, count - len(rows)))
            if not len(fetched):
                break
            packed = list(filter(None, map(_PACKED, fetched[:])))
            rows += packed
            size += sum(map(len, packed))
        return rows


def split_reference(text: str) -> tuple[str, str] | None:
    """Returns the name and the number of a reference such as 'name@3', or None if it has no number."""
    name, at, number = text.rpartition("@")
    return (name, number) if at and number.isascii() and number.isdigit() and len(number) < 10 else None


def _sqlstate(error: BaseException) -> str:
    code = getattr(error, "spidata", (0,))[0]
    # PostgreSQL packs the five characters into six bits each.
    return "".join(chr(48 + (code >> shift & 63)) for shift in range(0, 30, 6)) if code else "XX000"
