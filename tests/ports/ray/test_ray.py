"""Training and scoring on a real Ray head and a second node. The tests that break the cluster come last."""

import os
import socket
from pathlib import Path

import pytest

from support import encoders
from support.madlib import SGD, call, load
from support.ray_cluster import RayCluster, free_port
from support.segments import largest_difference, make_points, score_table, settings, small_fit, traffic, weights
from support.softmax import check_hopping, pack_waves
from support.sql import (
    Background,
    dense,
    descendants,
    evaluate,
    fit,
    predict_table,
    refused,
    sequential,
    wait_until,
    workers,
)

pytestmark = pytest.mark.slow

RAY = {"engine": "ray", "segments": 2}
LONG = {"epochs": 25}


@pytest.fixture(scope="module")
def local(host):
    """The weights that the local engine reaches."""
    with host.connect() as client:
        small_fit(client, "short_local", segments=2)
        small_fit(client, "long_local", segments=2, **LONG)
        return {name: weights(client, f"{name}_local") for name in ("short", "long")}


@pytest.fixture(scope="module")
def cluster(owner, stand_ins):
    cluster = RayCluster(stand_ins.python)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", str(stand_ins.bin), prepend=":")
            patch.setenv("CUDA_VISIBLE_DEVICES", "1")
            cluster.add("--num-cpus=1", "--num-gpus=1")
            cluster.add("--num-cpus=1", "--num-gpus=0")
        with settings(owner, ray_address=cluster.address):
            yield cluster
    finally:
        cluster.close()


def start_fit(user, nodes, model, **options):
    """Returns once an actor of that node or cluster has its rows."""
    wait_until(lambda: not any(map(spools, nodes.actors())))
    running = Background(lambda: small_fit(user, model, **RAY, **options))
    wait_until(lambda: any(map(spools, nodes.actors())) or not running.is_alive())
    return running


def spools(actor):
    """Returns the files without a name that an actor holds, other than Ray's shared memory."""
    try:
        targets = [os.readlink(link) for link in Path(f"/proc/{actor.pid}/fd").iterdir()]
    except FileNotFoundError:
        return spools(actor) if Path(f"/proc/{actor.pid}").exists() else []
    return [target for target in targets if target.endswith("(deleted)") and "plasma" not in target]


def test_ray_needs_a_superusers_address(user):
    user.run("SET pgfit.ray_address = '127.0.0.1:1'")

    with refused("55000", "ray_address"):
        small_fit(user, "nowhere", **RAY)


def test_a_closed_port_is_one_clear_error(user, owner):
    with settings(owner, ray_address=f"127.0.0.1:{free_port()}"), refused("08001", "Connection refused"):
        small_fit(user, "nowhere", **RAY)


def test_a_silent_port_is_given_up(user, owner):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with settings(owner, ray_address=address, ray_wait_seconds=1), refused("08001", address):
            small_fit(user, "nowhere", **RAY)


def test_ray_reaches_the_local_weights_with_an_actor_on_each_node(user, cluster, local):
    small_fit(user, "short", **RAY)

    assert largest_difference(weights(user, "short"), local["short"]) < 1e-5
    assert [len(node.actors()) for node in cluster.nodes] == [1, 1]
    assert workers(user) == []
    assert not any("DATABASE_SECRET" in actor.environ() for actor in cluster.actors())


def test_rows_travel_once_and_rounds_do_not_grow_with_them(user, cluster):
    few = traffic(user, "few", "points", **RAY)
    many = traffic(user, "many", make_points(user, "many_points", 10_000), **RAY)

    # A row is two inputs, a target and a weight, of four bytes each.
    assert (few[1], many[1]) == (16 * 1000, 16 * 10_000)
    assert many[0] == pytest.approx(few[0], rel=0.01)
    wait_until(lambda: not any(map(spools, cluster.actors())))


def test_actors_score_a_table_as_the_coordinator_does(user, cluster, local):
    expected = score_table(user, "short_local", "points", "scored_here")

    assert score_table(user, "short_local", "points", "scored_on_ray", **RAY) == pytest.approx(expected, abs=1e-5)


def test_actors_fine_tune_an_encoder(user, cluster, tmp_path):
    encoders.pull(user.connection.dsn, encoders.bert(tmp_path), "toy")
    source = (
        "(SELECT (ARRAY['dirty room', 'lovely staff'])[1 + i % 2] AS body, i % 2 AS y FROM generate_series(1, 200) i)"
    )
    options = {"encoders": {"body": "toy"}, "fine_tune": 1, "validation_fraction": 0, **RAY}

    fit(user, "tuned_on_ray", source, "y", task="classification", options=options)

    assert evaluate(user, "tuned_on_ray", source)["accuracy"] == 1


def test_actors_train_on_related_features_and_score_them(user, cluster):
    user.run("""CREATE TABLE owners AS SELECT g AS id, g % 5 > 2 AS many FROM generate_series(1, 400) g;
        CREATE TABLE pets AS SELECT id, n AS age FROM owners, generate_series(1, id % 5) n""")
    options = {"related": [{"table": "pets", "on": "id"}], "epochs": 80}

    fit(user, "pets", "owners", "many", architecture="[8]", options=options | RAY)
    predict_table(user, "pets", "owners", "owners_scored", **RAY)

    assert workers(user) == []
    assert user.value("SELECT avg((prediction = many)::int) FROM owners_scored") > 0.9


def test_madlibs_functions_follow_the_sessions_parameter(user, cluster):
    user.run("CREATE TABLE arrays AS SELECT row_number() OVER () AS id, ARRAY[a, b] AS x, above FROM points")
    call(user, "training_preprocessor_dl", "arrays", "packed", "above", "x", 100)
    model = load(user, sequential((2,), dense(2, "softmax")), [[[0.1, -0.2], [0.3, 0.4]], [0, 0]])
    parameters = model, SGD, "batch_size=10, epochs=1, shuffle=False", 5
    user.run("SET pgfit.segments = 2; SET pgfit.engine = ray")
    try:
        call(user, "madlib_keras_fit", "packed", "trained_on_ray", "architectures", *parameters)
        call(user, "madlib_keras_predict", "trained_on_ray", "arrays", "id", "x", "predicted_on_ray", "response")
    finally:
        user.run("RESET ALL")

    assert workers(user) == []
    assert user.value("SELECT training_metrics_final FROM trained_on_ray_summary") > 0.9
    right = "SELECT avg((class_value::bool = above)::int) FROM predicted_on_ray JOIN arrays USING (id)"
    assert user.value(right) > 0.9


def test_models_hop_between_actors(user, cluster):
    user.run("BEGIN; SET LOCAL pgfit.segments = 2; SET LOCAL pgfit.engine = ray")
    try:
        check_hopping(user, pack_waves(user), "buffer_id % 2")
    finally:
        user.run("ROLLBACK")

    assert workers(user) == []


def test_an_error_in_an_actor_is_told_as_a_local_one_is(user, cluster):
    with refused("22023", "momentum"):
        user.run(
            "SELECT madlib.fit('bad', 'points', 'above', compile_params := 'optimizer=SGD(momentum=7)', "
            """options := '{"engine": "ray", "segments": 2, "device": "cpu"}')"""
        )


def test_a_device_that_no_node_has_is_an_error(user, cluster):
    with refused("55000", 'resource "NPU"'):
        small_fit(user, "npu", engine="ray", device="npu")


def test_a_full_cluster_is_one_clear_error(host, owner, user, cluster):
    small_fit(user, "first", **RAY)

    with host.connect() as second, settings(owner, ray_wait_seconds=8), refused("53000", "no room"):
        small_fit(second, "second", **RAY)


def test_the_fit_survives_a_node_and_reaches_the_same_weights(user, cluster, local):
    doomed = cluster.nodes[1]
    running = start_fit(user, doomed, "long", **LONG)

    doomed.kill()

    running.result()
    assert any("lost a worker" in notice for notice in user.notices)
    assert largest_difference(weights(user, "long"), local["long"]) < 1e-5


def test_a_cancel_leaves_no_actor(user, cluster):
    running = start_fit(user, cluster, "endless", epochs=10**9)
    assert cluster.actors()

    user.connection.cancel()

    with refused("57014", "user request", hint=False):
        running.result()
    assert descendants(user) == []
    wait_until(lambda: not cluster.actors())


def test_an_actor_gets_rays_gpu_through_ray_client_and_gives_it_back(user, owner, cluster, stand_ins):
    with settings(owner, ray_address=cluster.client_address):
        running = start_fit(user, cluster, "endless", epochs=10**9, device="gpu")
        (notes,) = stand_ins.notes(cluster.actors())
        user.connection.cancel()
        with refused("57014", "user request", hint=False):
            running.result()

    assert notes["environment"]["CUDA_VISIBLE_DEVICES"] == "1"
    assert notes["limits"] == [0.9 * 16000]
    assert any("2 segments share 1 GPU" in notice for notice in user.notices)
    wait_until(lambda: not cluster.actors())


def test_losing_the_head_is_one_clear_error(user, owner, cluster):
    with settings(owner, ray_address=cluster.client_address):
        running = start_fit(user, cluster, "endless", epochs=10**9)

        cluster.nodes[0].kill()

        with refused("38000", "lost the Ray cluster"):
            running.result()
    assert user.rows("SELECT 1 FROM madlib.models WHERE model = 'endless'") == []
