"""This host's GPUs, and which device, and how much of it, a worker gets. Nothing here loads TensorFlow or CUDA."""

import math
import os
import platform
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....errors import UserError, object_not_in_prerequisite_state

MASK_VARIABLE = "CUDA_VISIBLE_DEVICES"

# The rest of a card is for each process's CUDA context, which TensorFlow's limit does not cover.
_USABLE_SHARE = 0.9
_NO_GPU = "-1"
_NVIDIA_SMI_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """An NVIDIA card. `identifier` names it in a mask. Memory is in MiB, and None where the driver does not say."""

    identifier: str
    name: str
    total: int | None = None
    used: int | None = None


@dataclass(frozen=True, kw_only=True)
class Device:
    """What one worker computes on: TensorFlow's `number`th device of that type, under that mask.

    Without a mask, the worker keeps the server's.
    """

    type: str = "CPU"
    number: int = 0
    mask: str | None = _NO_GPU
    megabytes: int | None = None

    def environment(self) -> dict[str, str]:
        mask = {} if self.mask is None else {MASK_VARIABLE: self.mask}
        # The cap is to be a ceiling. Otherwise TensorFlow takes all of it at once, however small the network.
        return mask if self.type == "CPU" else mask | {"TF_FORCE_GPU_ALLOW_GROWTH": "true"}


CPU = Device()


def on_gpu(segment: int, segments: int, gpus: Sequence[Gpu]) -> Device:
    """Returns the card, and the share of it, of one of the `segments` that run on a host with those GPUs."""
    gpu = gpus[segment % len(gpus)]
    share = _USABLE_SHARE / math.ceil(segments / len(gpus))
    return Device(type="GPU", mask=gpu.identifier, megabytes=gpu.total and int(gpu.total * share))


def pluggable(type: str, number: int = 0) -> Device:
    """A device that only TensorFlow knows of. Those of Apple and AMD have the type GPU."""
    return Device(type=type, number=number, mask=None if type == "GPU" else _NO_GPU)


def unavailable(type: str, detail: str) -> UserError:
    needs = 'a driver and "tensorflow[and-cuda]"' if type == "GPU" else "the device's TensorFlow plug-in"
    return object_not_in_prerequisite_state(
        f"no {type} is available",
        detail=detail,
        hint=f'Use the device "cpu", or ask the administrator to install {needs}.',
    )


def host_gpus() -> list[Gpu]:
    """Returns the cards that this process's mask leaves visible, in the mask's order."""
    by_index = {}
    for line in _nvidia_smi("--query-gpu=index,uuid,memory.total,memory.used,name", "--format=csv,noheader,nounits"):
        fields = [field.strip() for field in line.split(",", 4)]
        if len(fields) == 5 and fields[0].isdigit():
            total, used = (int(text) if text.isdigit() else None for text in fields[2:4])
            by_index[fields[0]] = Gpu(identifier=fields[1], name=fields[4], total=total, used=used)
    mask = os.environ.get(MASK_VARIABLE)
    return list(by_index.values()) if mask is None or not by_index else _masked(by_index, mask)


def inventory() -> list[dict[str, Any]]:
    """Returns this host's processor and each of its visible GPUs, with their memory in bytes."""
    kibibytes = dict(re.findall(r"(\w+): +(\d+)", Path("/proc/meminfo").read_text()))
    total, free = (int(kibibytes[name]) << 10 for name in ("MemTotal", "MemAvailable"))
    rows = [
        ("cpu", 0, f"{len(os.sched_getaffinity(0))} cores, {platform.machine()}", total, total - free),
        *(
            ("gpu", number, gpu.name, gpu.total and gpu.total << 20, gpu.used and gpu.used << 20)
            for number, gpu in enumerate(host_gpus())
        ),
    ]
    return [dict(zip(("type", "number", "name", "total_memory", "used_memory"), row, strict=True)) for row in rows]


def nvidia_descriptions() -> list[str]:
    """Returns the driver's own line for each card, whatever the mask."""
    return [line for line in _nvidia_smi("-L") if line.startswith("GPU ")]


def _masked(by_index: dict[str, Gpu], mask: str) -> list[Gpu]:
    """Reads a mask as CUDA does: indexes or the beginnings of UUIDs, up to the first that names no card.

    A repeated entry voids the mask, and a card that is named in two ways counts once.
    """
    gpus: dict[Gpu, str] = {}
    for entry in map(str.strip, mask.split(",")):
        if entry.startswith("MIG-"):
            # CUDA shows a process only one slice of a card, but each worker can have another.
            found = [Gpu(identifier=entry, name="MIG instance")]
        elif entry.startswith("GPU-"):
            found = [gpu for gpu in by_index.values() if gpu.identifier.startswith(entry)]
        else:
            found = [by_index[entry]] if entry in by_index else []
        if len(found) != 1:
            break
        if entry in gpus.values():
            return []
        gpus.setdefault(found[0], entry)
    # CUDA may number unlike cards in another order than nvidia-smi, so the entry is passed on as it was written.
    return [replace(gpu, identifier=entry) for gpu, entry in gpus.items()]


def _nvidia_smi(*arguments: str) -> list[str]:
    try:
        done = subprocess.run(
            ["nvidia-smi", *arguments], capture_output=True, errors="replace", timeout=_NVIDIA_SMI_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return done.stdout.splitlines()
