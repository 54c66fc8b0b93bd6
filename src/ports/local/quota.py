"""Shares a server's workers among its connections, and fairly among its roles."""

import math
import time
from collections.abc import Sequence

from ...errors import CONFIGURATION_LIMIT_EXCEEDED, UserError
from .ledger import Entry
from .limits import Limits
from .memory import MemoryAccount
from .resources import WORKER_BYTES

_SECONDS_BETWEEN_LOOKS = 0.05


class WorkerQuota:
    """The number of workers that one connection may run."""

    # An idle connection looks this often whether anyone waits, and gives up workers that it has not used for as long.
    poll_seconds = 0.5
    # After this time a connection has had its turn, even with its role's only worker.
    slice_seconds = 30.0

    def __init__(self) -> None:
        self._limits = Limits()
        self._held = 0
        self._since = self._looked = 0.0
        self._gave_way = False

    def __len__(self) -> int:
        return self._held

    def acquire(self, wanted: int, limits: Limits) -> int:
        """Returns how many workers may run, which is at least one.

        Only the first is waited for in earnest: two calls that each waited for a second would never end.
        """
        if not (account := limits.account):
            return wanted
        wanted = min(wanted, limits.max_workers, limits.max_role_workers)
        self._adopt(limits, account)
        if self._held < wanted:
            try:
                account.ledger.post(waiting_since=time.monotonic())
                self._wait_for_first(account)
                self._take_within(3 * self.poll_seconds, wanted, account)
            finally:
                self._gave_way = False
                account.ledger.post(waiting_since=0)
        return min(self._held, wanted)

    def shrink_to(self, count: int) -> None:
        if self._limits.account and count < self._held:
            self._set(count, self._limits.account)

    def rebalance(self, wanted: int) -> int:
        """Between two rounds, gives a worker to a call that has a better claim, or takes those that have become free.

        Returns how many are held then. A call that is left with none waits in `acquire` for as long as it takes.
        """
        if (account := self._limits.account) and self._is_time_to_look():
            with account.ledger.exclusive():
                if self._must_give_way(account.ledger.own, account.ledger.others()):
                    self._set(self._held - 1, account)
                    self._gave_way = not self._held
                    return self._held
            self._take_within(0, wanted, account)
        return self._held if account else wanted

    def should_release(self, last_used: float) -> bool:
        """Tells, between two calls, whether others need the workers or their memory more than this connection does."""
        now, account = time.monotonic(), self._limits.account
        in_use = now - last_used < self.poll_seconds and now - self._since < self.slice_seconds
        if not account or not self._held or in_use or not self._is_time_to_look():
            return False
        others = account.ledger.others()
        left = account.budget - sum(entry.memory for entry in (account.ledger.own, *others))
        short = min(left, account.resources.spare_memory()) < min(account.budget // 4, 2 * WORKER_BYTES)
        return short or any(entry.waiting_since for entry in others)

    def _is_time_to_look(self) -> bool:
        if (now := time.monotonic()) - self._looked < self.poll_seconds / 2:
            return False
        self._looked = now
        return True

    def _adopt(self, limits: Limits, account: MemoryAccount) -> None:
        """Gives up the workers of earlier calls that another role, or a lowered setting, would not have got."""
        old, self._limits = self._limits, limits
        if (old.role, old.max_workers, old.max_role_workers) != (
            limits.role,
            limits.max_workers,
            limits.max_role_workers,
        ):
            account.ledger.post(role=limits.role)
            others = account.ledger.others()
            room = min(limits.max_workers - _workers(others), limits.max_role_workers - _workers(others, limits.role))
            self.shrink_to(max(room, 0))

    def _wait_for_first(self, account: MemoryAccount) -> None:
        patience = math.inf if self._gave_way else self._limits.wait_seconds
        # An idle connection makes room within this time, which is not worth a notice.
        unannounced = min(2 * self.poll_seconds, patience)
        obstacle = self._take_within(unannounced, 1, account)
        if obstacle and patience > unannounced:
            with self._limits.waiting(obstacle):
                obstacle = self._take_within(patience - unannounced, 1, account)
        if obstacle:
            raise UserError(
                obstacle,
                sqlstate=CONFIGURATION_LIMIT_EXCEEDED,
                detail=f'No worker became free in {patience} s, which is the setting "wait_seconds".',
                hint="Try again later, or ask a superuser to raise either setting. "
                "The view progress shows your own runs.",
            )

    def _take_within(self, seconds: float, wanted: int, account: MemoryAccount) -> str | None:
        """Returns what stands in the way of that many workers when the time is up."""
        deadline = time.monotonic() + seconds
        while self._held < wanted:
            with account.ledger.exclusive():
                own, others = account.ledger.own, account.ledger.others()
                if not (obstacle := self._obstacle(own, others, account) or self._queue(own, others, account)):
                    self._since = self._since if self._held else time.monotonic()
                    self._set(self._held + 1, account)
                    continue
            if time.monotonic() >= deadline or (self._held and not _workers(others)):
                return obstacle
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return None

    def _obstacle(self, asker: Entry, others: Sequence[Entry], account: MemoryAccount) -> str | None:
        """Names the limit that a further worker for `asker` would break."""
        limits, everyone = self._limits, [asker, *others]
        if _workers(everyone) >= limits.max_workers:
            return f'all {limits.max_workers} workers that the limit "max_workers" allows are busy'
        if _workers(everyone, asker.role) >= limits.max_role_workers:
            return f'this role has all {limits.max_role_workers} workers that the limit "max_role_workers" allows'
        # A worker that has only just started will soon be as large as the others.
        grown = [asker._replace(workers=asker.workers + 1), *others]
        needed = sum(max(entry.memory, entry.workers * WORKER_BYTES) for entry in grown)
        if _workers(everyone) and (needed > account.budget or account.resources.spare_memory() < WORKER_BYTES):
            return f'there is no room for another worker within the limit "memory_mb" of {account.budget >> 20} MB'
        return None

    def _queue(self, own: Entry, others: Sequence[Entry], account: MemoryAccount) -> str | None:
        """Tells of a call that comes first: one with no worker, then one whose role has fewest, then the earliest."""
        everyone = [own, *others]

        def rank(entry: Entry) -> tuple[bool, int, float]:
            return entry.workers > 0, _workers(everyone, entry.role), entry.waiting_since or math.inf

        for other in others:
            if other.waiting_since and rank(other) < rank(own):
                rest = [entry for entry in everyone if entry is not other]
                if not self._obstacle(other, rest, account):
                    return f'other calls come first for the {self._limits.max_workers} workers of "max_workers"'
        return None

    def _must_give_way(self, own: Entry, others: Sequence[Entry]) -> bool:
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
            if deserves and account and self._obstacle(other, rest, account):
                return own.workers > 0
        return False

    def _set(self, count: int, account: MemoryAccount) -> None:
        self._held = count
        account.ledger.post(workers=count)


def _workers(entries: Sequence[Entry], role: int | None = None) -> int:
    return sum(entry.workers for entry in entries if role in (None, entry.role))
