"""Shorthands for the tests that use pgfit through SQL."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg2
import pytest


def fit(client, model, source, target, **named):
    """Calls fit with named arguments and returns its row."""
    return client.one(*_training("SELECT * FROM madlib.fit", model, source, target, **named))


def train(client, model, source, target, **named):
    client.run(*_training("CALL madlib.train", model, source, target, **named))


def _training(command, model, source, target, *, options=None, **named):
    named = {key: json.dumps(value) if isinstance(value, dict) else value for key, value in named.items()}
    named["options"] = json.dumps(options) if options else None
    arguments = "".join(f", {key} := %s" for key in named)
    return f"{command}(%s, %s, %s{arguments})", model, source, target, *named.values()


def evaluate(client, model, source):
    return dict(client.rows("SELECT * FROM madlib.evaluate(%s, %s)", model, source))


def predict_table(client, model, source, output, keep=None, **options):
    query = "SELECT madlib.predict_table(%s, %s, %s, %s, %s)"
    return client.value(query, model, source, output, keep, json.dumps(options))


def columns(client, table):
    query = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = %s::regclass"
    return client.rows(query + " AND attnum > 0 ORDER BY attnum", table)


def sequential(shape, *layers):
    """Returns Keras 3 JSON for (class name, config) pairs."""
    entries = [("InputLayer", {"batch_shape": [None, *shape]}), *layers]
    layers = [
        {"class_name": kind, "config": {"name": f"layer_{i}", **config}} for i, (kind, config) in enumerate(entries)
    ]
    return {"class_name": "Sequential", "config": {"name": "network", "layers": layers}}


def dense(units, activation="linear"):
    return "Dense", {"units": units, "activation": activation}


@contextmanager
def refused(sqlstate, fragment, *, hint=True):
    """Expects one clear error: that SQLSTATE, the fragment in its message, detail or hint, and no traceback."""
    with pytest.raises(psycopg2.Error) as caught:
        yield
    error, diag = caught.value, caught.value.diag
    assert error.pgcode == sqlstate, str(error)
    assert fragment in f"{diag.message_primary} {diag.message_detail} {diag.message_hint}"
    assert "Traceback" not in str(error)
    assert "\n" not in diag.message_primary
    assert diag.message_hint or not hint


def descendants(client, kind=""):
    """Returns the live processes that work for a connection, or those of one kind: first its coordinator."""
    found = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.NoSuchProcess):
            title = Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0 ").decode(errors="replace")
            if title.startswith(f"pgfit {kind}") and title.endswith(f" for {client.pid}"):
                found.append(("coordinator" not in title, pid, psutil.Process(pid)))
    return [process for *_, process in sorted(found)]


def workers(client):
    return descendants(client, "worker")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


class Background(threading.Thread):
    """Runs a function in a thread. `result` waits for it and returns or raises what it did."""

    def __init__(self, function):
        super().__init__(daemon=True)
        self._function, self._value, self._error = function, None, None
        self.start()

    def run(self):
        try:
            self._value = self._function()
        except Exception as error:
            self._error = error

    def result(self):
        self.join(180)
        assert not self.is_alive()
        if self._error:
            raise self._error
        return self._value
