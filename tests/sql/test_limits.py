"""The limits that a superuser sets for all connections together."""

import os
from pathlib import Path

import pytest

from pgfit.errors import UserError
from pgfit.ports.local.limits import Limits, Permits
from support.segments import settings
from support.sql import Background, descendants, fit, refused, wait_until, workers


def test_permits_are_counted_across_connections_and_a_second_one_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(Permits, "look_seconds", 0.01)
    limits = Limits(ledger=tmp_path / "ledger", max_workers=3)
    first, second, third = Permits(), Permits(), Permits()

    assert [first.hold(2, limits), second.hold(2, limits), first.hold(1, limits)] == [2, 1, 1]
    with pytest.raises(UserError, match="max_workers"):
        third.hold(1, limits)
    first.keep(0)

    assert third.hold(5, limits) == 2


def test_spools_are_counted_together_until_they_close(tmp_path):
    limits = Limits(ledger=tmp_path / "ledger", spool_mb=5)
    first, second, third = (limits.scratch() for _ in range(3))
    first.append(bytes(2 << 20))
    second.append(bytes(3 << 20))

    with pytest.raises(UserError, match="spool_mb"):
        third.append(b"x")
    first.close()
    second.append(bytes(2 << 20))

    with pytest.raises(UserError, match="spool_mb"):
        second.append(b"x")
    assert second.size == 5 << 20


def test_a_table_beyond_the_spool_limit_is_refused(analyst, admin, quick):
    with settings(admin, spool_mb=2), refused("53400", "spool_mb"):
        quick("never", "(SELECT c.* FROM customers c, generate_series(1, 300))")


def test_a_worker_beyond_its_memory_is_ended_and_the_next_fit_works(analyst, admin, quick):
    with settings(admin, worker_memory_mb=100), refused("53400", "worker_memory_mb"):
        quick("never")

    assert workers(analyst) == []
    assert quick("after the memory limit")["version"] == 1


def test_calls_wait_for_a_worker_cancellably_and_take_an_idle_one(server, analyst, admin, quick):
    with settings(admin, max_workers=1), server.connect() as busy, server.connect() as waiting:
        quick("idle")
        admin.run("INSERT INTO madlib.settings VALUES ('threads', '1')")
        running = Background(lambda: fit(busy, "busy", "customers", "churned", options={"epochs": 10**9}))
        (worker,) = wait_until(lambda: workers(busy))
        assert workers(analyst) == [], "the idle connection has made room"

        with refused("57014", "statement timeout", hint=False):
            waiting.run("SET LOCAL statement_timeout = '2s'; SELECT madlib.fit('late', 'customers', 'churned')")
        admin.run("INSERT INTO madlib.settings VALUES ('wait_seconds', '0')")
        with refused("53400", "max_workers"):
            quick("late", client=waiting)
        admin.run("DELETE FROM madlib.settings WHERE name = 'wait_seconds'")
        late = Background(lambda: quick("late", client=waiting))
        wait_until(lambda: waiting_phase(admin))
        assert workers(waiting) == []

        _, coordinator, _ = descendants(busy)
        assert worker.cpu_affinity() == [max(os.sched_getaffinity(0))]
        assert worker.nice() == 10
        assert not (group := Path(f"/proc/{worker.pid}/autogroup")).exists() or group.read_text().endswith("nice 10\n")
        scores = [int(Path(f"/proc/{pid}/oom_score").read_text()) for pid in (worker.pid, coordinator.pid, busy.pid)]
        assert min(scores[:2]) > scores[2]

        busy.connection.cancel()
        with refused("57014", "user request", hint=False):
            running.result()
        assert late.result()["version"] == 1


def waiting_phase(admin):
    return admin.rows("SELECT 1 FROM madlib.progress WHERE model = 'late' AND phase = 'reading'")
