"""Notices what has changed between a run and its resumption."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ....errors import listing, object_not_in_prerequisite_state
from ...data import Executor, Field, Rows, ShardedTable
from ...data.hashing import mix
from ...features.encoders.base import Feature
from ...features.split import SplitBy, hashed
from ...model import Version
from ..architecture import Architecture
from ..parameters import CompileParams, EarlyStopping, Function, Optimizer
from ..training.engine import RateSchedule
from .checkpoints import facts
from .request import FitRequest

Fingerprint = Mapping[str, str]
ORDER = "order"


def of_arguments(request: FitRequest, *, validated: bool) -> Fingerprint:
    """Covers what decides the weights at a given step. How long the run goes on is free to change.

    Checkpoints store these digests, so the keys and the text that is hashed are part of the stored format. That text
    is the `repr` of built-in values and of `_Record`s, never of another class. A new argument joins that text only
    when its value is not the one that earlier releases implied.
    """
    fit, controls, limits = request.fit, request.controls, request.limits
    network, augment = request.network, request.augment
    values: dict[str, object] = {
        "target": request.target.name,
        "task": request.task,
        "features": tuple(map(_feature, request.features)),
        "architecture": network.text if isinstance(network, Architecture) else network,
        "compile_params": _compile_params(request.compile),
        "batch_size": fit.batch_size,
        "fit_params": (fit.shuffle, fit.steps_per_epoch, fit.class_weight),
        "validation": validated,
        "validation_fraction": request.validation_fraction,
        "split_by": request.split_by and _split_by(request.split_by),
        "image_size": request.image_size,
        "augment": augment and _Record("Augmentation", flip=augment.flip, crop=augment.crop, images=()),
        "weight_column": request.weight and _field(request.weight),
        "seed": request.seed,
        "precision": controls.precision or "float32",
        "accumulate_steps": controls.accumulate_steps,
        "clip_norm": controls.clip_norm,
        "freeze": controls.frozen,
        "schedule": controls.schedule and _schedule(controls.schedule),
        "monitor": (limits.monitor, fit.early_stopping and _early_stopping(fit.early_stopping)),
        "epochs_between_evals": limits.epochs_between_evals,
    }
    if request.keep_outliers:
        values["keep_outliers"] = True
    if request.encoders:
        values["encoders"] = sorted((name, own.backbone.digest, own.frozen) for name, own in request.encoders.items())
    return {name: _digest(value) for name, value in values.items()}


def with_resumed_groups(request: FitRequest, then: Fingerprint) -> FitRequest:
    """A run that began with groups of exactly equal text keeps them, so that its rows stay on their sides."""
    exact = request.split_by and replace(request.split_by, ignored=())
    return replace(request, split_by=exact) if exact and then.get("split_by") == _digest(_split_by(exact)) else request


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


class _Record:
    """A value with named parts, written as `Tag(key=value, ...)`. Tags and keys stay when classes are renamed."""

    def __init__(self, tag: str, /, **parts: object) -> None:
        self._text = f"{tag}({', '.join(f'{key}={value!r}' for key, value in parts.items())})"

    def __repr__(self) -> str:
        return self._text


def _field(field: Field) -> _Record:
    return _Record("Field", name=field.name, reading=field.reading)


def _feature(feature: Feature) -> _Record:
    field = _field(feature.field)
    return _Record("Feature", field=field, treatment=feature.treatment, named=feature.named, guessed=feature.guessed)


def _split_by(by: SplitBy) -> _Record:
    first, *others = map(_field, filter(None, (by.latest, *by.groups)))
    parts = {"ignored": by.ignored, "others": others}
    return _Record("SplitBy", field=first, **{name: value for name, value in parts.items() if value})


def _compile_params(params: CompileParams) -> _Record:
    return _Record(
        "CompileParams",
        optimizer=params.optimizer and _optimizer(params.optimizer),
        losses=tuple(map(_function, params.losses)),
        loss_weights=params.loss_weights,
        metrics=tuple(map(_function, params.metrics)),
        weighted_metrics=tuple(map(_function, params.weighted_metrics)),
    )


def _optimizer(optimizer: Optimizer) -> _Record:
    return _Record("Optimizer", name=optimizer.name, arguments=dict(optimizer.arguments), keras_2=optimizer.keras_2)


def _function(own: Function) -> _Record:
    return _Record(
        "Function", written=own.written, builtin=own.builtin, arguments=dict(own.arguments), pickled=own.pickled
    )


def _schedule(own: RateSchedule) -> _Record:
    return _Record("RateSchedule", kind=own.kind, warmup_steps=own.warmup_steps, steps=own.steps, factor=own.factor)


def _early_stopping(rule: EarlyStopping) -> _Record:
    """The patience only says when to stop."""
    return _Record(
        "EarlyStopping",
        patience=0,
        monitor=rule.monitor,
        mode=rule.mode,
        min_delta=rule.min_delta,
        restore_best_weights=rule.restore_best_weights,
    )


@dataclass(frozen=True)
class _Digest:
    """Gives the row count, then sums of hashes: of each column, of whole rows, and of rows with their places."""

    fields: tuple[Field, ...]

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> list[int]:
        count, sums = 0, np.zeros(len(self.fields) + 2, np.uint64)
        for rows in chunks:
            columns = [mix(hashed(rows.columns[field])) for field in self.fields]
            whole = np.zeros(rows.count, np.uint64)
            for column in columns:
                whole = mix(whole ^ column)
            placed = mix(whole + np.arange(count, count + rows.count, dtype=np.uint64))
            sums += np.array([hashes.sum() for hashes in (*columns, whole, placed)], np.uint64)
            count += rows.count
        return [count, *sums.tolist()]


def of_rows(table: ShardedTable, request: FitRequest, role: str) -> dict[str, str]:
    """`role` is "source" or "validation". The order of the rows is under the key `ORDER`."""
    target, split_by = request.target, request.split_by.fields if request.split_by else ()
    wanted = (*(feature.field for feature in request.features), target.label, target.value, request.weight, *split_by)
    fields = tuple({field.name: field for field in wanted if field}.values())
    count, *columns, whole, order = (sum(own) % 2**64 for own in zip(*table.run(_Digest(fields)), strict=True))
    by_column = {f"{role} column {field.name}": str(digest) for field, digest in zip(fields, columns, strict=True)}
    return by_column | {f"{role} rows": f"{count} {whole}", f"{role} {ORDER}": str(order)}


def match(checkpoint: Version, now: Fingerprint) -> bool:
    return bool(now.items() <= facts(checkpoint)["prints"].items())


def check(checkpoint: Version, now: Fingerprint, what: str) -> bool:
    """Refuses any change but one of the rows' order, and tells whether there is that one."""
    then = facts(checkpoint)["prints"]
    changed = [name for name, value in now.items() if then.get(name) != value]
    if serious := [name for name in changed if name not in (f"source {ORDER}", f"validation {ORDER}")]:
        counts = [
            (then[name].split()[0], now[name].split()[0]) for name in serious if name in then and name.endswith(" rows")
        ]
        grown = "".join(f" There were {old} rows, and there are {new}." for old, new in counts if old != new)
        raise object_not_in_prerequisite_state(
            f"cannot resume: the {what} changed since the checkpoint",
            detail=f"Changed: {listing(serious)}.{grown}",
            hint='Restore them, or leave "resume" out. To keep the weights, use promote_checkpoint and "warm_start".',
        )
    return bool(changed)
