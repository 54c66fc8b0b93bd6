"""What real workers see and tell TensorFlow on a server with stand-in accelerators."""

import json

import pytest

from support.segments import score_table, settings, small_fit
from support.sql import descendants, refused, wait_until, workers


@pytest.fixture(scope="module", autouse=True)
def _four_threads(owner):
    with settings(owner, threads=4):
        yield


@pytest.fixture(scope="module")
def plain(connection):
    small_fit(connection, "plain", segments=2)


def masks(notes):
    return [own["environment"]["CUDA_VISIBLE_DEVICES"] for own in notes]


@pytest.mark.slow
def test_a_cpu_fit_touches_no_gpu_and_divides_the_threads(user, stand_ins):
    small_fit(user, "on_cpu", segments=2)

    notes = stand_ins.notes(workers(user))
    assert masks(notes) == ["-1", "-1"]
    assert [(own["visible"], own["threads"]) for own in notes] == [(["CPU:0"], 2)] * 2
    assert not any("limits" in own or "deterministic" in own for own in notes)


@pytest.mark.slow
def test_several_segments_score_a_table_in_workers(user, plain):
    expected = score_table(user, "plain", "points", "scored_alone")
    written = [worker.io_counters().write_chars for worker in workers(user)]

    assert score_table(user, "plain", "points", "scored_by_two", segments=2) == pytest.approx(expected, abs=1e-5)
    # Each sends back a float32 for its half of the rows.
    assert [w.io_counters().write_chars - was >= 2000 for w, was in zip(workers(user), written, strict=True)] == [1, 1]


@pytest.mark.slow
def test_segments_get_the_allowed_cards_in_turn_and_a_share_of_each(user, stand_ins):
    small_fit(user, "shared", segments=3, device="GPU")

    notes = stand_ins.notes(workers(user))
    assert masks(notes) == ["2", "GPU-aa1", "2"]
    assert [own["limits"] for own in notes] == [[0.45 * 40000], [0.45 * 8000], [0.45 * 40000]]
    for own in notes:
        assert own["visible"] == ["CPU:0", "GPU:0"]
        assert own["deterministic"]
        assert own["environment"]["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
        assert not own["tensorflow_was_loaded"]
    assert sum("3 segments share 2 GPUs" in notice for notice in user.notices) == 1
    assert user.value("SELECT scorer FROM madlib.model_versions WHERE model = 'shared'") == "onnx"


@pytest.mark.slow
def test_a_table_is_scored_on_a_gpu_only_on_request_and_an_idle_connection_frees_it(host, owner, plain, stand_ins):
    with host.connect() as client, settings(owner, idle_seconds=2):
        expected = score_table(client, "plain", "points", "scored_on_cpu")
        assert workers(client) == []
        earlier = set(stand_ins.folder.glob("*.json"))

        assert score_table(client, "plain", "points", "scored_on_gpu", device="gpu") == pytest.approx(
            expected, abs=1e-5
        )

        (notes,) = [json.loads(path.read_text()) for path in set(stand_ins.folder.glob("*.json")) - earlier]
        assert (masks([notes]), notes["limits"]) == (["2"], [0.9 * 40000])
        wait_until(lambda: not descendants(client))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["points", "(TABLE points)"])
def test_a_warning_while_rows_are_being_scored_leaves_them_in_order(user, plain, source):
    user.run("DROP TABLE IF EXISTS unwarned, warned")
    expected = score_table(user, "plain", source, "unwarned")

    assert score_table(user, "plain", source, "warned", device="gpu", segments=3) == pytest.approx(expected, abs=1e-5)

    assert sum("3 segments share 2 GPUs" in notice for notice in user.notices) == 1


def test_a_fit_takes_a_gpu_by_default(user, stand_ins):
    small_fit(user, "automatic", device=None)

    assert masks(stand_ins.notes(workers(user))) == ["2"]
    assert not any("share" in notice for notice in user.notices)


@pytest.mark.slow
def test_a_card_that_tensorflow_cannot_use_is_an_error_unless_the_choice_was_left_open(host, stand_ins):
    (stand_ins.folder / "no_cuda").touch()
    try:
        with host.connect() as client:
            with refused("55000", "and-cuda"):
                small_fit(client, "never", device="gpu")

            small_fit(client, "fallen_back", device="auto")

            assert masks(stand_ins.notes(workers(client))) == ["-1"]
            assert any("using the CPU" in notice for notice in client.notices)
    finally:
        (stand_ins.folder / "no_cuda").unlink()


@pytest.mark.slow
def test_pluggable_devices_are_chosen_by_type(user, stand_ins):
    small_fit(user, "plugged", segments=2, device="npu")

    notes = stand_ins.notes(workers(user))
    assert [own["visible"] for own in notes] == [["CPU:0", "NPU:0"], ["CPU:0", "NPU:1"]]
    assert masks(notes) == ["-1", "-1"]
    assert not any("limits" in own for own in notes)


def test_the_view_shows_the_allowed_cards_and_their_memory(user):
    cpu, *gpus = user.rows("SELECT * FROM madlib.devices")

    assert cpu[:3] == ("localhost", "cpu", 0)
    assert 0 < cpu[5] < cpu[4]
    assert gpus == [
        ("localhost", "gpu", 0, "Large card, rev. 2", 40000 << 20, None),
        ("localhost", "gpu", 1, "Small card", 8000 << 20, 0),
    ]


@pytest.mark.slow
def test_gpu_configuration_lists_what_each_source_sees(user):
    user.run("SELECT madlib.gpu_configuration('by_nvidia', 'NVIDIA'), madlib.gpu_configuration('by_tensorflow')")

    assert user.rows("SELECT hostname, gpu_descr FROM by_nvidia ORDER BY 2") == [
        ("localhost", "GPU 0: Small card (UUID: GPU-aa11)"),
        ("localhost", "GPU 1: Middle card (UUID: GPU-aa22)"),
        ("localhost", "GPU 2: Large card, rev. 2 (UUID: GPU-bb33)"),
    ]
    assert user.rows("SELECT * FROM by_tensorflow ORDER BY 2") == [
        ("localhost", f"device: {number}, name: Stand-in, compute capability: 9.0") for number in range(2)
    ]


def test_gpu_configuration_refuses_bad_arguments_and_explains_itself(user):
    with refused("22023", "nvidia"):
        user.run("SELECT madlib.gpu_configuration('unwritten', 'nvida')")
    with refused("42P07", "already exists"):
        user.run("SELECT madlib.gpu_configuration('points')")
    with refused("22004", "NULL/empty output table name"):
        user.run("SELECT madlib.gpu_configuration(NULL, NULL)")

    assert "gpu_descr" in user.value("SELECT madlib.gpu_configuration()")
