"""The options that steer a run: its controls, when it stops, and its checkpoints."""

from collections.abc import Mapping
from dataclasses import fields
from functools import partial
from typing import Any

from ...errors import UserError
from ...modules.deep_learning.fit.request import CheckpointInterval, StopRules
from ...modules.deep_learning.parameters import CompileParams, FitParams, TensorBoard
from ...modules.deep_learning.training.engine import RateSchedule, TrainingControls
from ...values import check_keys, choice, flag, invalid, number, text, whole
from ..common import Reader

DEFAULT_KEPT_CHECKPOINTS = 3
_PRECISIONS = ("float32", "mixed_bfloat16", "mixed_float16")
_SCHEDULE_FACTORS = {"constant": 1.0, "cosine": 0.0, "step": 0.1, "exponential": 0.1}
# A call with any of these may have to be resumed, so it takes checkpoints even if it is `fit`.
_RESUMABLE = ("checkpoint_steps", "checkpoint_seconds", "keep_checkpoints", "resume", "max_steps", "time_budget")
_positive = partial(number, low=1e-9)


def _precision(what: str, value: Any) -> str:
    name = text(what, value).strip().lower().replace(" ", "_")
    return choice(what, f"mixed_{name}" if f"mixed_{name}" in _PRECISIONS else name, _PRECISIONS)


def _schedule(what: str, value: Any) -> RateSchedule:
    given = value if isinstance(value, dict) else {"type": value}
    check_keys(what, given, ("type", "warmup_steps", "steps", "factor"))
    kind = choice(what, given.get("type", "constant"), _SCHEDULE_FACTORS)
    if kind in ("step", "exponential") and "steps" not in given:
        raise UserError(
            f'a schedule of type "{kind}" needs "steps"',
            hint="""For example, {"type": "step", "steps": 1000, "factor": 0.5} halves the rate every 1000 steps.""",
        )
    return RateSchedule(
        kind=kind,
        warmup_steps=whole("warmup_steps", given.get("warmup_steps", 0), 0),
        steps=whole("steps", given["steps"]) if "steps" in given else None,
        factor=number("factor", given.get("factor", _SCHEDULE_FACTORS[kind]), 0, 1),
    )


def _freeze(what: str, value: Any) -> int | tuple[str, ...]:
    if isinstance(value, str | list):
        return tuple(text(what, name) for name in ([value] if isinstance(value, str) else value))
    return whole(what, value, 0)


def _warm_start(what: str, value: Any) -> bool | int | str:
    return value if isinstance(value, bool | str) else whole(what, value, high=10**9 - 1)


def _tensorboard(what: str, value: Any) -> TensorBoard:
    given = value if isinstance(value, dict) else {"log_dir": value}
    check_keys(what, given, ("log_dir", "histogram_freq"))
    return TensorBoard.of(given.get("log_dir"), given.get("histogram_freq", 0))


def _deploy(what: str, value: Any) -> bool | str:
    if value != "if_better" and not isinstance(value, bool):
        raise invalid(what, value, 'true, false or "if_better"')
    return value if isinstance(value, bool) else "if_better"


READERS: dict[str, Reader] = {
    "accumulate_steps": whole,
    "checkpoint_seconds": _positive,
    "checkpoint_steps": whole,
    "clip_norm": _positive,
    "deploy": _deploy,
    "epochs_between_evals": whole,
    "freeze": _freeze,
    "keep_checkpoints": lambda what, value: None if value == "all" else whole(f'{what} (a number, or "all")', value),
    "keep_versions": whole,
    "max_steps": whole,
    "monitor": text,
    "patience": whole,
    "precision": _precision,
    "resume": flag,
    "schedule": _schedule,
    "steps_per_execution": whole,
    "stop_threshold": partial(number, low=-1e30),
    "tensorboard": _tensorboard,
    "time_budget": _positive,
    "warm_start": _warm_start,
}


def limits(options: Mapping[str, Any]) -> StopRules:
    return StopRules(**{field.name: options[field.name] for field in fields(StopRules) if field.name in options})


def controls(options: Mapping[str, Any], fit: FitParams, compile: CompileParams) -> TrainingControls:
    if "clip_norm" in options and compile.optimizer and any("clip" in key for key in compile.optimizer.arguments):
        raise UserError('option "clip_norm" contradicts compile_params', hint="Clip the gradients in one place.")
    schedule = options.get("schedule")
    if schedule and schedule.kind == "cosine" and not (schedule.steps or fit.epochs or "max_steps" in options):
        raise UserError(
            "a cosine schedule needs to know where it ends", hint='Give "epochs", "max_steps", or its "steps".'
        )
    return TrainingControls(
        precision=options.get("precision"),
        accumulate_steps=options.get("accumulate_steps", 1),
        clip_norm=options.get("clip_norm"),
        schedule=schedule,
        frozen=options.get("freeze", ()),
    )


def interval(options: Mapping[str, Any], *, commits: bool, in_job: bool = False) -> CheckpointInterval | None:
    if not commits and not any(key in options for key in _RESUMABLE):
        return CheckpointInterval(temporary=True) if in_job else None
    return CheckpointInterval(options.get("checkpoint_steps"), options.get("checkpoint_seconds"))
