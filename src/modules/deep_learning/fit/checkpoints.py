"""A checkpoint's parts. Those of a version come first, so a checkpoint can be scored as it is.

| Part                            | Holds                                                             |
| encoding, architecture, weights | as in a version; the weights are those that a stop here measures  |
| run                             | JSON: fingerprints, positions, the log, the early-stopping state  |
| N/weights, N/optimizer, N/random| segment N's arrays; its weights only if they differ from those    |
| best                            | the weights of the best epoch so far                              |
| average                         | the moving average of the weights, if the run keeps one           |
| samples                         | a few encoded rows, on which a conversion to ONNX is checked      |
"""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ...model import Version, pack_arrays, unpack_arrays
from ..training.engine import Sums, TrainingState
from ..training.run import TrainingRun
from ..training.stopping import Monitor, MonitorState


def facts(checkpoint: Version) -> dict[str, Any]:
    stored: dict[str, Any] = json.loads(checkpoint.parts["run"])
    return stored


def state_parts(run: TrainingRun, monitor: Monitor, other_facts: Mapping[str, Any]) -> dict[str, bytes]:
    segments = [
        {"seed": state.seed, "step": state.step, "rate": state.rate, "unmerged": rows, "sums": (sums.rows, sums.loss)}
        for state, rows, sums in zip(run.states, run.unmerged, run.sums, strict=True)
    ]
    position = run.epochs, run.part, run.settled_step
    stored = {**other_facts, "segments": segments, "position": position, "marks": asdict(monitor.marks)}
    parts = {"run": json.dumps(stored).encode()}
    for i, state in enumerate(run.states):
        apart = monitor.average.weights is not None or (len(run.states) > 1 and any(run.unmerged))
        arrays = {"weights": state.weights if apart else None, "optimizer": state.optimizer, "random": state.random}
        parts |= {f"{i}/{name}": pack_arrays(own) for name, own in arrays.items() if own is not None}
    kept = {"best": monitor.best_weights, "average": monitor.average.weights}
    return parts | {name: pack_arrays(weights) for name, weights in kept.items() if weights is not None}


def restore(checkpoint: Version, run: TrainingRun, monitor: Monitor) -> None:
    stored, parts = facts(checkpoint), checkpoint.parts
    states = [
        TrainingState(
            weights=unpack_arrays(parts.get(f"{i}/weights", parts["weights"])),
            optimizer=unpack_arrays(parts[f"{i}/optimizer"]) if f"{i}/optimizer" in parts else None,
            random=unpack_arrays(parts[f"{i}/random"]),
            seed=segment["seed"],
            step=segment["step"],
            rate=segment["rate"],
        )
        for i, segment in enumerate(stored["segments"])
    ]
    sums = [Sums(*segment["sums"]) for segment in stored["segments"]]
    run.restore(states, sums, [segment["unmerged"] for segment in stored["segments"]], stored["position"])
    monitor.marks = MonitorState(**stored["marks"])
    monitor.best_weights = unpack_arrays(parts["best"]) if "best" in parts else None
    monitor.average.weights = unpack_arrays(parts["average"]) if "average" in parts else None
