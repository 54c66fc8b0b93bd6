"""The limits that bind one call, and the sharing of a server's workers among its connections and, fairly, its roles."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from ...errors import configuration_limit_exceeded
from .ledger import Entry
from .memory import MemoryAccount
from .resources import WORKER_BYTES

Waiting = Callable[[str], contextlib.AbstractContextManager[object]]
_POLL_SECONDS = 0.05
_worker_limits = attrgetter("role", "max_workers", "max_role_workers")


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The settings that limit a call's workers and spools. Without an `account` in the ledger, nothing is counted.

    `role` is the caller's oid, `cores` the number to which workers are pinned, and `temp_file_limit` is in bytes.
    A call that has to wait for a worker does so inside `waiting`, which it gives the reason.
    With `fork_server_seconds`, workers are forked from a process that stays for so long after the last of them.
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
    fork_server_seconds: int = 0
    waiting: Waiting = contextlib.nullcontext


class WorkerQuota:
    """The number of workers that one connection may run."""

    # An idle connection polls this often whether anyone waits, and gives up workers that it has not used for as long.
    poll_seconds = 0.5
    # After this time a connection has had its turn, even with its role's only worker.
    slice_seconds = 30.0

    def __init__(self) -> None:
        self._limits = Limits()
        self._held = 0
        self._since = self._polled = 0.0
        self._preempted = False

    def __len__(self) -> int:
        return self._held

    def acquire(self, wanted: int, limits: Limits) -> int:
        """Returns how many workers may run, which is at least one.

        Only the first is waited for at length: two calls that each waited for a second would never end.
        """
        if not (account := limits.account):
            return wanted
        wanted = min(wanted, limits.max_workers, limits.max_role_workers)
        self._apply_limits(limits, account)
        if self._held < wanted:
            try:
                account.ledger.update(waiting_since=time.monotonic())
                self._wait_for_first(account)
                self._acquire_within(3 * self.poll_seconds, wanted, account)
            finally:
                self._preempted = False
                account.ledger.update(waiting_since=0)
        return min(self._held, wanted)

    def shrink_to(self, count: int) -> None:
        if self._limits.account and count < self._held:
            self._set(count, self._limits.account)

    def rebalance(self, wanted: int) -> int:
        """Between two rounds, gives a worker to a call that has a better claim, or takes those that have become free.

        Returns how many are held then. A call that is left with none waits in `acquire` for as long as it takes.
        """
        if (account := self._limits.account) and self._is_time_to_poll():
            with account.ledger.exclusive():
                if self._must_yield(account.ledger.own, account.ledger.others()):
                    self._set(self._held - 1, account)
                    self._preempted = not self._held
                    return self._held
            self._acquire_within(0, wanted, account)
        return self._held if account else wanted

    def should_release(self, last_used: float) -> bool:
        """Tells, between two calls, whether others need the workers or their memory more than this connection does."""
        now, account = time.monotonic(), self._limits.account
        in_use = now - last_used < self.poll_seconds and now - self._since < self.slice_seconds
        if not account or not self._held or in_use or not self._is_time_to_poll():
            return False
        others = account.ledger.others()
        left = account.budget - sum(entry.memory for entry in (account.ledger.own, *others))
        short = min(left, account.resources.spare_memory()) < min(account.budget // 4, 2 * WORKER_BYTES)
        return short or any(entry.waiting_since for entry in others)

    def _is_time_to_poll(self) -> bool:
        if (now := time.monotonic()) - self._polled < self.poll_seconds / 2:
            return False
        self._polled = now
        return True

    def _apply_limits(self, limits: Limits, account: MemoryAccount) -> None:
        """Gives up the workers of earlier calls that another role, or a lowered setting, would not have got."""
        old, self._limits = self._limits, limits
        if _worker_limits(old) != _worker_limits(limits):
            account.ledger.update(role=limits.role)
            others = account.ledger.others()
            room = min(limits.max_workers - _workers(others), limits.max_role_workers - _workers(others, limits.role))
            self.shrink_to(max(room, 0))

    def _wait_for_first(self, account: MemoryAccount) -> None:
        timeout = math.inf if self._preempted else self._limits.wait_seconds
        # An idle connection makes room within this time, which is not worth a notice.
        unannounced = min(2 * self.poll_seconds, timeout)
        blocker = self._acquire_within(unannounced, 1, account)
        if blocker and timeout > unannounced:
            with self._limits.waiting(blocker):
                blocker = self._acquire_within(timeout - unannounced, 1, account)
        if blocker:
            raise configuration_limit_exceeded(
                blocker,
                detail=f'No worker became free in {timeout} s, which is the setting "wait_seconds".',
                hint="Try again later, or ask a superuser to raise either setting. "
                "The view progress shows your own runs.",
            )

    def _acquire_within(self, seconds: float, wanted: int, account: MemoryAccount) -> str | None:
        """Returns what stands in the way of that many workers when the time is up."""
        deadline = time.monotonic() + seconds
        while self._held < wanted:
            with account.ledger.exclusive():
                own, others = account.ledger.own, account.ledger.others()
                blocker = self._blocking_limit(own, others, account) or self._blocking_call(own, others, account)
                if not blocker:
                    self._since = self._since if self._held else time.monotonic()
                    self._set(self._held + 1, account)
                    continue
            if time.monotonic() >= deadline or (self._held and not _workers(others)):
                return blocker
            time.sleep(_POLL_SECONDS)
        return None

    def _blocking_limit(self, requester: Entry, others: Sequence[Entry], account: MemoryAccount) -> str | None:
        """Names the limit that a further worker for `requester` would break."""
        limits, everyone = self._limits, [requester, *others]
        if _workers(everyone) >= limits.max_workers:
            return f'all {limits.max_workers} workers that the limit "max_workers" allows are busy'
        if _workers(everyone, requester.role) >= limits.max_role_workers:
            return f'this role has all {limits.max_role_workers} workers that the limit "max_role_workers" allows'
        # A worker that has only just started will soon be as large as the others.
        grown = [requester._replace(workers=requester.workers + 1), *others]
        needed = sum(max(entry.memory, entry.workers * WORKER_BYTES) for entry in grown)
        if _workers(everyone) and (needed > account.budget or account.resources.spare_memory() < WORKER_BYTES):
            return f'there is no room for another worker within the limit "memory_mb" of {account.budget >> 20} MB'
        return None

    def _blocking_call(self, own: Entry, others: Sequence[Entry], account: MemoryAccount) -> str | None:
        """Names a call that comes first: one with no worker, then one whose role has fewest, then the earliest."""
        everyone = [own, *others]

        def rank(entry: Entry) -> tuple[bool, int, float]:
            return entry.workers > 0, _workers(everyone, entry.role), entry.waiting_since or math.inf

        for other in others:
            if other.waiting_since and rank(other) < rank(own):
                rest = [entry for entry in everyone if entry is not other]
                if not self._blocking_limit(other, rest, account):
                    return f'other calls come first for the {self._limits.max_workers} workers of "max_workers"'
        return None

    def _must_yield(self, own: Entry, others: Sequence[Entry]) -> bool:
        everyone, now, account = [own, *others], time.monotonic(), self._limits.account
        ours = _workers(everyone, own.role)
        for other in others:
            # Idle connections get the time to make room first.
            if not other.waiting_since or other.workers or now - other.waiting_since < 2 * self.poll_seconds:
                continue
            theirs = _workers(everyone, other.role)
            deserves = (
                ours > theirs + 1
                or (own.workers > 1 and other.role == own.role)
                or (not theirs and now - self._since > self.slice_seconds)
            )
            rest = [entry for entry in everyone if entry is not other]
            if deserves and account and self._blocking_limit(other, rest, account):
                return own.workers > 0
        return False

    def _set(self, count: int, account: MemoryAccount) -> None:
        self._held = count
        account.ledger.update(workers=count)


def _workers(entries: Sequence[Entry], role: int | None = None) -> int:
    return sum(entry.workers for entry in entries if role in (None, entry.role))
