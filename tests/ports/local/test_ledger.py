"""Workers, memory and spools as several connections share them. Each account here stands for a connection."""

import contextlib
import os
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pgfit.errors import UserError
from pgfit.ports.local import memory
from pgfit.ports.local.ledger import Ledger
from pgfit.ports.local.memory import MemoryAccount
from pgfit.ports.local.quota import Limits, WorkerQuota
from pgfit.ports.local.scratch import scratch_file
from support.sql import Background, wait_until

MB = 1 << 20
ANN, BOB = 1, 2


@pytest.fixture
def resources():
    return SimpleNamespace(memory=1 << 40, spare_memory=lambda: 1 << 40, is_in_memory=lambda _: False)


@pytest.fixture
def sizes(monkeypatch):
    """The bytes of each process, by its id."""
    known = {}
    monkeypatch.setattr(memory, "private_bytes", lambda pid: known.get(pid, 0))
    return known


@pytest.fixture
def connect(tmp_path, monkeypatch, resources, sizes):
    monkeypatch.setattr(WorkerQuota, "poll_seconds", 0)
    with contextlib.ExitStack() as stack:

        def limits(role=ANN, memory_mb=10**5, **stated):
            ledger = stack.enter_context(contextlib.closing(Ledger(tmp_path / "ledger")))
            stated = {"max_workers": 3, "max_role_workers": 3} | stated
            return Limits(account=MemoryAccount(ledger, resources, memory_mb * MB), role=role, **stated)

        yield limits


@contextlib.contextmanager
def refused(fragment, sqlstate="53400"):
    with pytest.raises(UserError, match=fragment) as caught:
        yield
    assert caught.value.sqlstate == sqlstate


def holding(count, limits):
    quota = WorkerQuota()
    assert quota.acquire(count, limits) == count
    return quota


def queued(limits):
    """Starts a call that has to wait, and returns it once it has said so."""
    reasons = []
    limits = replace(limits, wait_seconds=100, waiting=lambda reason: contextlib.nullcontext(reasons.append(reason)))
    call = Background(lambda: holding(1, limits))
    wait_until(lambda: reasons)
    return call


def test_workers_are_counted_across_connections_and_a_second_one_is_not_waited_for(connect):
    first = holding(2, connect())

    assert WorkerQuota().acquire(2, connect(wait_seconds=1000)) == 1
    with refused("max_workers"):
        holding(1, connect(BOB))
    first.shrink_to(0)

    assert WorkerQuota().acquire(5, connect(BOB)) == 2


def test_a_connection_that_ends_frees_its_workers(connect):
    holding(3, limits := connect())

    limits.account.ledger.close()

    holding(3, connect())


def test_a_role_leaves_a_worker_to_others(connect):
    assert WorkerQuota().acquire(3, connect(max_role_workers=2)) == 2
    with refused("max_role_workers"):
        holding(1, connect(max_role_workers=2))

    holding(1, connect(BOB, max_role_workers=2))


def test_a_free_worker_goes_to_the_role_that_has_fewest(connect):
    first = holding(3, connect())
    earlier, later = queued(connect()), queued(connect(BOB))

    first.shrink_to(2)
    later.result()
    assert earlier.is_alive()

    first.shrink_to(1)
    earlier.result()


@pytest.mark.parametrize("role", [ANN, BOB])
def test_a_running_call_lends_a_worker_and_gets_it_back(connect, role):
    first = holding(3, connect())
    assert first.rebalance(3) == 3
    late = queued(connect(role))

    assert first.rebalance(3) == 2
    second = late.result()
    assert first.rebalance(3) == 2
    second.shrink_to(0)

    assert first.rebalance(3) == 3


def test_one_of_a_roles_many_calls_pauses_for_another_role_and_is_never_refused(connect):
    limits = [connect(wait_seconds=0) for _ in range(3)]
    calls = [holding(1, own) for own in limits]
    late = queued(connect(BOB))

    assert [call.rebalance(1) for call in calls] == [0, 1, 1]
    paused = Background(lambda: calls[0].acquire(1, limits[0]))
    wait_until(lambda: limits[0].account.ledger.own.waiting_since)
    late.result().shrink_to(0)

    assert paused.result() == 1


def test_roles_take_turns_on_the_only_worker(connect, monkeypatch):
    first = holding(1, connect(max_workers=1))
    late = queued(connect(BOB, max_workers=1))
    assert first.rebalance(1) == 1

    monkeypatch.setattr(WorkerQuota, "slice_seconds", 0)

    assert first.rebalance(1) == 0
    late.result()


def test_a_worker_starts_only_if_there_is_memory_for_it(connect):
    assert WorkerQuota().acquire(3, connect(memory_mb=1400)) == 2

    with refused("memory_mb"):
        holding(1, connect(BOB, memory_mb=1400))


def test_the_connection_that_grows_beyond_the_budget_fails(connect, sizes):
    steady, growing = (connect(memory_mb=1000).account for _ in range(2))
    sizes.update({-1: 600 * MB, -2: 300 * MB})
    for account, pid in ((steady, -1), (growing, -2)):
        account.add_child(pid)
        account.check()

    sizes[-2] = 500 * MB
    with refused("memory_mb"):
        growing.check()
    steady.check()

    steady.remove_child(-1)
    growing.check()


def test_memory_that_others_than_pgfit_have_taken_is_not_granted(connect, sizes, resources):
    account = connect().account
    sizes[os.getpid()], resources.spare_memory = 100 * MB, lambda: -1

    with refused("too little free memory"):
        account.check()


def test_idle_workers_are_due_when_memory_is_short(connect, sizes):
    idle, other = holding(1, connect(memory_mb=2000)), connect(memory_mb=2000).account
    assert not idle.should_release(last_used=0)

    sizes[os.getpid()] = 1600 * MB
    other.check()

    assert idle.should_release(last_used=0)


def test_the_kernel_refuses_a_coordinator_more_than_the_budget(tmp_path):
    script = """if True:
        import sys
        from pgfit.ports.local.ledger import Ledger
        from pgfit.ports.local.memory import MemoryAccount
        from pgfit.ports.local.resources import Resources
        account, kept = MemoryAccount(Ledger(sys.argv[1]), Resources(), 0), []
        account.guard()
        account.set_budget(100 << 20)
        try:
            while len(kept) < 400:
                kept.append(b"x" * (1 << 20))
                sum(range(200_000))
        except MemoryError:
            kept = len(kept)
        print(kept, account.ledger.own.memory >> 20)"""

    done = subprocess.run([sys.executable, "-c", script, tmp_path / "ledger"], capture_output=True, check=True)

    allocated, shown = map(int, done.stdout.split())
    assert 64 < allocated < 170
    assert shown > 64, "the timer keeps the entry up to date"


def test_spools_are_counted_together_until_they_close(connect):
    first, second, third = (scratch_file(connect(spool_mb=5)) for _ in range(3))
    first.append(bytes(2 * MB))
    second.append(bytes(3 * MB))

    with refused("spool_mb"):
        third.append(b"x")
    first.close()
    first.close()
    second.append(bytes(2 * MB))

    with refused("spool_mb"):
        second.append(b"x")
    assert second.size == 5 * MB


def test_temp_file_limit_binds_all_files_of_one_connection(connect):
    limits = connect(temp_file_limit=1000)
    first, second, foreign = scratch_file(limits), scratch_file(limits), scratch_file(connect())
    foreign.append(bytes(5000))
    first.append(bytes(600))
    second.append(bytes(400))

    with refused("temp_file_limit"):
        second.append(b"x")
    first.close()
    second.append(bytes(600))


@pytest.mark.parametrize(
    ("spool_mb", "message", "sqlstate", "megabytes"),
    [(None, "half of the free space", "53400", 8), (1000, "nearly full", "53100", 12)],
)
def test_spools_stop_before_their_disk_is_full(connect, monkeypatch, spool_mb, message, sqlstate, megabytes):
    files = [scratch_file(connect(spool_mb=spool_mb)) for _ in range(2)]

    def disk(_):
        return SimpleNamespace(f_frsize=MB, f_blocks=40, f_bavail=16 - sum(file.size for file in files) // MB)

    monkeypatch.setattr(os, "fstatvfs", disk)
    with refused(message, sqlstate):
        for file in files * 8:
            file.append(bytes(MB))

    assert sum(file.size for file in files) == megabytes * MB


def test_a_spool_in_memory_counts_against_the_budget(connect, resources):
    resources.is_in_memory = lambda _: True
    file = scratch_file(connect(memory_mb=2))
    file.append(bytes(2 * MB))

    with refused("memory_mb"):
        file.append(b"x")
