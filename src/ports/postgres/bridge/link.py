"""The coordinator's end of the conversation with the relay."""

import traceback
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from .... import __version__
from ....errors import UserError, internal_error, object_not_in_prerequisite_state, out_of_memory, shorten
from ....values import version_numbers
from .relay import QUERY_CANCELED, Channel


class DatabaseError(UserError):
    """PostgreSQL refused a statement. The statement is undone and the transaction can go on."""


class AbandonedError(UserError):
    """The call was canceled, and the relay runs no more statements for it. Nobody sees this error."""

    def __init__(self) -> None:
        super().__init__("the call was canceled", sqlstate=QUERY_CANCELED)


class Stream(Protocol):
    """Takes the rows that a running statement feeds to the coordinator, and gives back their scores."""

    def feed(self, rows: list[bytes]) -> None: ...

    def scored(self, index: int) -> tuple[int, bytes]:
        """Returns a run of float64 that includes that index, and the index at which it starts."""


Dispatch = Callable[["Link", str, str | bytes, Sequence[Any]], object]


class Link:
    """The coordinator's end of one call. A statement that it runs may make further calls, each with its own link."""

    def __init__(self, channel: Channel, dispatch: Dispatch, outer: "Link | None" = None) -> None:
        self._channel, self._dispatch, self._outer = channel, dispatch, outer
        self._awaited = self._feeding = self._abandoned = False
        self._reply: tuple[Any, ...] = ()
        self.stream: Stream | None = None
        self._stream_error: Exception | None = None

    def serve(self, version: str, schema: str, function: str | bytes, arguments: Sequence[Any]) -> None:
        if function == "feed":
            return self._feed(*arguments)
        try:
            if version != __version__:
                raise _version_mismatch(version)
            if function == "scored":
                outcome: tuple[str, object] = "result", self._stream().scored(*arguments)
            else:
                outcome = "result", self._dispatch(self, schema, function, arguments)
        except Exception as error:
            outcome = "error", _as_user_error(error).fields()
        self._await_reply()
        self._channel.send(*outcome)

    def request(self, kind: str, *details: object) -> Any:
        """Asks and waits. A request that was begun earlier keeps its reply for `finish`."""
        # Waiting serves the backend's next call, which would overtake the rows that are being scored.
        assert not self._feeding
        self._await_reply()
        earlier = self._reply
        try:
            self.begin(kind, *details)
            return self.finish()
        finally:
            self._reply = earlier

    def begin(self, kind: str, *details: object) -> None:
        if self._abandoned:
            raise AbandonedError
        self._channel.send(kind, *details)
        self._awaited = True

    def finish(self) -> Any:
        self._await_reply()
        if self._abandoned:
            raise AbandonedError
        kind, value = self._reply
        if kind == "failure":
            raise DatabaseError(**value)
        return value

    def listen(self, stream: Stream | None) -> None:
        """Changes the stream that the calls under this link feed, and raises the failure of the last one."""
        error, self.stream, self._stream_error = self._stream_error, stream, None
        if error:
            raise error

    def say(self, level: str, message: str) -> None:
        if not self._feeding:
            self._await_reply()
        self._channel.send("say", level, _printable(message))

    def _await_reply(self) -> None:
        while self._awaited:
            kind, *details = self._channel.receive()
            if kind == "call":
                Link(self._channel, self._dispatch, self).serve(*details)
            else:
                self._awaited, self._abandoned, self._reply = False, kind == "abandon", (kind, *details)

    def _stream(self) -> Stream:
        link = self._streaming()
        if link._stream_error:
            raise link._stream_error
        assert link.stream
        return link.stream

    def _streaming(self) -> "Link":
        assert self._outer
        return self._outer if self._outer.stream else self._outer._streaming()

    def _feed(self, rows: list[bytes]) -> None:
        """Answers first, so that the backend reads on while the rows are scored. The next call reports a failure."""
        try:
            stream = self._stream()
        except Exception as error:
            return self._channel.send("error", _as_user_error(error).fields())
        self._channel.send("result", True)
        link = self._streaming()
        link._feeding = True
        try:
            stream.feed(rows)
        except Exception as error:
            link._stream_error = error
        finally:
            link._feeding = False


def _as_user_error(error: Exception) -> UserError:
    if isinstance(error, EOFError):
        # The backend is gone, so there is nobody to tell.
        raise SystemExit
    if isinstance(error, UserError):
        return UserError(**{key: _printable(text) for key, text in error.fields().items()})
    if isinstance(error, MemoryError):
        return out_of_memory("pgfit ran out of memory", hint="Use fewer or smaller columns.")
    traceback.print_exception(error)
    return internal_error(
        "internal error in pgfit",
        detail=_printable(f"{type(error).__name__}: {shorten(str(error), 300)}"),
        hint="Please report this, with the lines that it left in the server's log.",
    )


def _printable(text: str) -> str:
    return text.replace("\0", " ").encode(errors="replace").decode()


def _version_mismatch(version: str) -> UserError:
    return object_not_in_prerequisite_state(
        f"the pgfit extension is version {version}, but its Python package is version {__version__}",
        hint='Run "pgfit install", then ALTER EXTENSION pgfit UPDATE.'
        if version_numbers(version) < version_numbers(__version__)
        else f'Install version {version} of the Python package, run "pgfit install", and connect again.',
    )
