"""Reading CUDA_VISIBLE_DEVICES as NVIDIA's programming guide describes it, and sharing out the cards."""

import pytest

from pgfit.modules.deep_learning.training.devices import host_gpus, on_gpu


@pytest.fixture(autouse=True)
def _three_cards(stand_ins, monkeypatch):
    monkeypatch.setenv("PATH", str(stand_ins.bin))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("mask", "totals"),
    [
        ("", []),
        ("-1", []),
        ("2,1", [40000, 16000]),
        ("0,2,-1,1", [8000, 40000]),
        ("1,7,0", [16000]),
        ("GPU-b,GPU-aa22", [40000, 16000]),
        ("GPU-aa,2", []),
        ("0,0", []),
        ("GPU-b,2", [40000]),
        ("MIG-cc44", [None]),
    ],
)
def test_a_mask_counts_up_to_its_first_bad_entry(monkeypatch, mask, totals):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", mask)

    assert [gpu.total for gpu in host_gpus()] == totals


@pytest.mark.parametrize(("segments", "share"), [(1, 0.9), (3, 0.9), (4, 0.45), (6, 0.45), (7, 0.3)])
def test_without_a_mask_cards_are_named_by_uuid_and_never_overbooked(segments, share):
    cards = [("GPU-aa11", 8000), ("GPU-aa22", 16000), ("GPU-bb33", 40000)] * 3

    devices = [on_gpu(segment, segments, host_gpus()) for segment in range(segments)]

    assert [(device.mask, device.megabytes) for device in devices] == [
        (uuid, pytest.approx(total * share, abs=1)) for uuid, total in cards[:segments]
    ]


def test_a_host_without_a_driver_has_no_gpus(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))

    assert host_gpus() == []
