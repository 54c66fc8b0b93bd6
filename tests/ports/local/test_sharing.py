"""What the connections of a server share: a keeper, fork servers, and the weights of large networks."""

import os
import pickle
import sysconfig
from pathlib import Path

import psutil
import pytest

from pgfit.modules.model.runtime import MappedOnnx
from pgfit.ports.local.keeper import delete_unused_weights
from pgfit.ports.local.shared_weights import SharedWeights
from support.segments import settings
from support.sql import descendants, evaluate, fit, refused, wait_until, workers

SCORE = "SELECT madlib.predict_proba(%s, c, true) FROM analyst.customers c WHERE id <= 3 ORDER BY id"


@pytest.fixture(scope="module")
def wide(analyst, customers):
    named = {"features": ["age", "plan", "spend"], "architecture": "[300, 300]", "options": {"epochs": 1}}
    return fit(analyst, "wide", customers, "churned", **named)["model"]


def keeper_of(client):
    client.run("SELECT madlib._ping()")
    return descendants(client)[0].parent()


def fork_servers(keeper, of):
    return [process for process in keeper.children() if process.cmdline()[:1] == [f"pgfit fork server of {of}"]]


def mapped_weights(client):
    return {own.path for own in descendants(client)[0].memory_maps() if ".weights" in own.path}


def inherited_bytes(process):
    return sum(own.shared_dirty for own in process.memory_maps() if not own.path.startswith("/"))


def test_a_forked_worker_gives_the_result_of_a_fresh_one(server, admin, analyst, quick):
    quick("forked", seed=3)
    with settings(admin, shared_mb=0), server.connect() as client:
        quick("fresh", client=client, seed=3)
        inherited = [inherited_bytes(workers(each)[0]) for each in (client, analyst)]

    assert inherited[0] < 10 << 20 < inherited[1]
    assert analyst.rows(SCORE, "fresh") == analyst.rows(SCORE, "forked")


def test_a_killed_fork_server_harms_no_connection(server, analyst, quick, wide):
    quick("before the kill")
    keeper, before = keeper_of(analyst), descendants(analyst)
    killed = fork_servers(keeper, "coordinators") + fork_servers(keeper, "workers")

    for process in killed:
        process.kill()

    assert len(killed) >= 2
    with server.connect() as other:
        assert other.rows(SCORE, wide) == analyst.rows(SCORE, wide)
        assert keeper_of(other) == keeper
    assert descendants(analyst) == before


def test_connections_map_one_copy_of_a_large_network(server, admin, analyst, wide):
    with settings(admin, shared_mb=0), server.connect() as alone:
        expected = alone.rows(SCORE, wide)
        assert not mapped_weights(alone)

    with server.connect() as first, server.connect() as second:
        assert first.rows(SCORE, wide) == second.rows(SCORE, wide) == expected
        assert len(mapped_weights(first)) == 1
        assert mapped_weights(first) == mapped_weights(second)
        assert evaluate(second, wide, "customers") == evaluate(analyst, wide, "customers")


def test_a_shared_network_is_no_way_around_a_grant(analyst, stranger, wide):
    row = """SELECT madlib.predict(%s, '{"age": 30, "plan": "basic", "spend": 1}')"""
    expected = analyst.value(row, wide)

    with refused("42501", "permission denied"):
        stranger.value(row, wide)
    analyst.run("SELECT madlib.grant_model(%s, 'stranger')", wide)
    assert [stranger.value(row, wide) for _ in range(2)] == [expected] * 2
    analyst.run("SELECT madlib.revoke_model(%s, 'stranger')", wide)
    for _ in range(2):
        with refused("42501", "permission denied"):
            stranger.value(row, wide)


def test_the_next_row_gets_a_newly_deployed_version(analyst, quick):
    expected = {quick("changing", seed=seed)["version"]: analyst.rows(SCORE, f"changing@{seed}") for seed in (1, 2)}

    for version in (1, 2, 2, 1):
        analyst.run("SELECT madlib.deploy('changing', %s)", version)
        assert analyst.rows(SCORE, "changing") == expected[version] != expected[3 - version]


def test_networks_are_shared_within_the_limit_and_deleted_when_unused(tmp_path, admin, wide):
    part = (
        "SELECT data FROM pgfit_models.parts p JOIN pgfit_models.models m ON id = model_id WHERE (m.name, p.name) = %s"
    )
    onnx = bytes(admin.value(part, (wide, "onnx")))
    shared = SharedWeights(tmp_path, len(onnx))

    first = shared.share("first", onnx)
    delete_unused_weights(str(tmp_path), 0)

    assert isinstance(shared.find("first"), MappedOnnx)
    assert pickle.loads(pickle.dumps(first)) == onnx
    assert shared.share("second", onnx) is onnx
    del first
    assert isinstance(shared.share("second", onnx), MappedOnnx)
    assert shared.find("first") is None
    delete_unused_weights(str(tmp_path), 0)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_an_upgrade_replaces_the_fork_server_and_leaves_running_connections_alone(host, stand_ins):
    with host.connect() as before, host.connect() as after:
        keeper = keeper_of(before)
        (old,), running = fork_servers(keeper, "coordinators"), descendants(before)

        os.utime(Path(sysconfig.get_path("purelib", "venv", {"base": stand_ins.folder})))

        assert keeper_of(after) == keeper
        wait_until(lambda: not psutil.pid_exists(old.pid))
        assert len(fork_servers(keeper, "coordinators")) == 1
        assert descendants(before) == running
