"""The limits that bind one call."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from .memory import MemoryAccount

Waiting = Callable[[str], contextlib.AbstractContextManager[object]]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The settings that limit a call's workers and spools. Without an `account` in the ledger, nothing is counted.

    `role` is the caller's oid, `cores` the number to which workers are pinned, and `temp_file_limit` is in bytes.
    A call that has to wait for a worker does so inside `waiting`, which it gives the reason.
    """

    account: MemoryAccount | None = None
    role: int = 0
    max_workers: int = 0
    max_role_workers: int = 0
    cores: int | None = None
    worker_memory_mb: int | None = None
    spool_mb: int | None = None
    spool_directory: str | None = None
    temp_file_limit: int | None = None
    wait_seconds: int = 0
    waiting: Waiting = contextlib.nullcontext
