"""What shows a run to other connections before it commits: a file of its progress, and a lock on its model.

Both are files in the cluster's pg_stat_tmp, which backups leave out. The kernel lets go of their locks when the
coordinator ends, however it ends, so a run that has died never looks alive. The view `progress` reads the files.
"""

import contextlib
import fcntl
import hashlib
import json
import math
import os
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from weakref import WeakKeyDictionary

from ....errors import object_in_use
from ...local.ledger import ByteLocks
from ..bridge import Database
from .settings import BackendInfo

_RECORD_BYTES = 4096


class ProgressFile:
    """One row of the view `progress`."""

    def __init__(self, descriptor: int, facts: dict[str, object]) -> None:
        self._descriptor, self._fields = descriptor, facts
        self.phase = ""

    def report(self, phase: str, **values: float | None) -> None:
        self.phase = phase
        for name, value in values.items():
            self._fields[name] = value if value is None or math.isfinite(value) else None
        # Progress is a courtesy: a full disk must not end the run.
        with contextlib.suppress(OSError):
            os.pwrite(self._descriptor, json.dumps(self._fields | {"phase": phase}).encode().ljust(_RECORD_BYTES), 0)


# The row of each call that has one. A call has a `Database` of its own.
_rows: WeakKeyDictionary[Database, ProgressFile] = WeakKeyDictionary()


@contextlib.contextmanager
def running(db: Database, model: str, command: str, *, alone: bool) -> Iterator[ProgressFile]:
    """Shows a run in `progress`. One that takes checkpoints must be `alone` on its model, which has one set of them."""
    backend = BackendInfo.load(db)
    with contextlib.ExitStack() as stack:
        if alone:
            locks = stack.enter_context(contextlib.closing(ByteLocks(backend.folder / "pgfit.lock")))
            # One byte of the file, at an offset that stands for the model. Several hosts share only the database.
            index = int.from_bytes(hashlib.sha256(f"{backend.database} {model}".encode()).digest()[:7])
            if not (db.lock(index) if db.remote else locks.acquire(index)):
                raise object_in_use(
                    f'model "{model}" is already being trained',
                    detail="Only one run at a time can take its checkpoints.",
                    hint="Wait for that run, or cancel it. The view progress shows its process.",
                )
        _rows[db] = stack.enter_context(_progress_file(backend, "checking", model=model, command=command))
        stack.callback(_rows.pop, db)
        yield _rows[db]


@contextlib.contextmanager
def waiting(db: Database, backend: BackendInfo, reason: str) -> Iterator[None]:
    """Shows that a call waits for a worker. It runs no query, because rows may be being scored."""
    with contextlib.ExitStack() as stack:
        if row := _rows.get(db):
            stack.callback(row.report, row.phase)
            row.report("waiting")
        else:
            stack.enter_context(_progress_file(backend, "waiting"))
        db.say(f"waiting for a worker: {reason}")
        yield


@contextlib.contextmanager
def _progress_file(backend: BackendInfo, phase: str, **facts: object) -> Iterator[ProgressFile]:
    facts |= {"pid": backend.pid, "role": backend.role, "database": backend.database, "started": time.time()}
    draft = backend.folder / f"pgfit_{uuid.uuid4().hex}.new"
    with open(os.open(draft, os.O_RDWR | os.O_CREAT, 0o600), "rb", buffering=0) as file:
        progress = ProgressFile(file.fileno(), facts)
        progress.report(phase)
        # Readers delete a file that nobody has locked, so it gets its name only once it is.
        fcntl.flock(file, fcntl.LOCK_EX)
        path = draft.rename(draft.with_suffix(".run"))
        try:
            _remove_stale(backend.folder)
            yield progress
        finally:
            path.unlink(missing_ok=True)


def _remove_stale(folder: Path) -> None:
    for path in folder.glob("pgfit_*"):
        with contextlib.suppress(OSError), path.open("rb") as file:
            # A young draft may be about to be locked.
            if path.suffix == ".run" or path.stat().st_mtime < time.time() - 60:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()
