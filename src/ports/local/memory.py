"""One budget of memory for all of a server's coordinators and workers."""

import atexit
import contextlib
import os
import re
import resource
import signal
import time
from pathlib import Path

from ...errors import configuration_limit_exceeded
from .ledger import Ledger
from .resources import Resources

# Memory is claimed this far ahead, so that the others' entries are read only now and then.
_CLAIM_AHEAD = 8 << 20
# The kernel's limit is on address space, of which stacks and buffers take some that they never touch.
_UNTOUCHED = 64 << 20
_TIMER_CPU_SECONDS = 0.1
_SECONDS_BETWEEN_CLAIMS = 1
_SIZE = re.compile(rb"(\w+): +(\d+)")
_PAGE = os.sysconf("SC_PAGESIZE")
_INHERITED_LIMIT = resource.getrlimit(resource.RLIMIT_DATA)


def private_bytes(pid: int) -> int:
    """Returns a process's resident memory less its mapped files, which the kernel can drop. Is 0 once it has ended."""
    try:
        _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_bytes().split())
    except OSError:
        return 0
    return (resident - shared) * _PAGE


def _inherited_bytes() -> int:
    """Returns how much of this process's `private_bytes` it still shares with its fork server."""
    sizes = dict(_SIZE.findall(Path("/proc/self/smaps_rollup").read_bytes()))
    return max(int(sizes[b"Anonymous"]) - int(sizes[b"Private_Dirty"]), 0) << 10


class MemoryAccount:
    """One connection's part of the budget: this process, its workers, and spools that lie in memory.

    A call keeps what it has once been granted. So when the budget runs out, the one to fail is the one that grows.
    """

    def __init__(self, ledger: Ledger, resources: Resources, budget: int) -> None:
        self.ledger, self.resources, self.budget = ledger, resources, budget
        self.spooled = 0
        self._children: frozenset[int] = frozenset()
        self._granted = self._allowed = self._inherited = 0
        self._claimed_at = self._measured_at = 0.0
        self._guarding = False

    def add_child(self, pid: int) -> None:
        with self.ledger.exclusive():
            self._children |= {pid}

    def remove_child(self, pid: int) -> None:
        with self.ledger.exclusive():
            self._children -= {pid}
        self.release()

    def release(self) -> None:
        """Gives back what was granted and is no longer in use."""
        self._granted = min(self._granted, self._used() + _CLAIM_AHEAD)
        self._claimed_at = 0
        self._claim()

    def set_budget(self, budget: int) -> None:
        if budget != self.budget:
            self.budget, self._granted = budget, 0
        self.release()

    def check(self) -> None:
        """Raises an error if this connection has grown by more than was left."""
        if (used := self._claim()) <= self._allowed:
            return
        others = sum(entry.memory for entry in self.ledger.others())
        raise configuration_limit_exceeded(
            f'pgfit has reached the limit "memory_mb" of {self.budget >> 20} MB'
            if used + others > self.budget
            else "the server has too little free memory left for pgfit",
            detail=f"This connection needs at least {used >> 20} MB, and pgfit's others use {others >> 20} MB, "
            f"of the {self.resources.memory >> 20} MB that the server may use.",
            hint="Use a smaller batch size or network or fewer segments, try again when other calls have ended, "
            'or ask a superuser to run "pgfit doctor".',
        )

    def guard(self) -> None:
        """Has the kernel refuse this process more than is left, which Python then reports as a MemoryError.

        A timer of CPU time keeps the entry and that limit up to date, so an idle connection never wakes for it.
        """
        self._guarding = True
        signal.signal(signal.SIGPROF, self._on_timer)
        signal.siginterrupt(signal.SIGPROF, False)
        signal.setitimer(signal.ITIMER_PROF, _TIMER_CPU_SECONDS, _TIMER_CPU_SECONDS)
        atexit.register(signal.setitimer, signal.ITIMER_PROF, 0)

    def _on_timer(self, *_: object) -> None:
        # An exception would surface in whatever code the signal has interrupted.
        with contextlib.suppress(MemoryError, OSError):
            self._claim()

    def _used(self) -> int:
        if (now := time.monotonic()) - self._measured_at > _SECONDS_BETWEEN_CLAIMS:
            self._measured_at = now
            # Linux has that figure since 4.14.
            with contextlib.suppress(FileNotFoundError):
                self._inherited = _inherited_bytes()
        return sum(map(private_bytes, (os.getpid(), *self._children))) - self._inherited + self.spooled

    def _claim(self) -> int:
        """Claims what is in use, as far as there is room, and returns the bytes in use."""
        used, now = self._used(), time.monotonic()
        if used > self._granted or now - self._claimed_at > _SECONDS_BETWEEN_CLAIMS:
            self._claimed_at = now
            left = self.budget - sum(entry.memory for entry in self.ledger.others())
            self._allowed = max(min(left, used + self.resources.spare_memory()), self._granted)
            self._granted = max(min(used + _CLAIM_AHEAD, self._allowed), self._granted)
            self.ledger.update(memory=max(self._granted, used))
        if self._guarding:
            limit_growth(self._allowed - used)
        return used


def limit_growth(room: int) -> None:
    """Has the kernel refuse this process much more than `room` further bytes.

    Where there is no room, the limit never rises, so that what is left for reporting an error is given only once.
    """
    soft = int(Path("/proc/self/statm").read_bytes().split()[5]) * _PAGE + max(room, 0) + _UNTOUCHED
    present, hard = resource.getrlimit(resource.RLIMIT_DATA)
    ceiling = present if room < 0 else _INHERITED_LIMIT[0]
    resource.setrlimit(resource.RLIMIT_DATA, (soft if ceiling == resource.RLIM_INFINITY else min(soft, ceiling), hard))
