"""Which rows a version has never trained on, so that two versions can be measured fairly against each other."""

import json
import math
from dataclasses import asdict, dataclass, replace

from ....errors import DATATYPE_MISMATCH, OBJECT_NOT_IN_PREREQUISITE_STATE, UserError
from ..engine import Table
from ..features.split import Split
from ..features.targets import Classes
from ..predictor import Evaluate, Evaluation
from ..stopping import higher_is_better
from ..version import Version
from .request import Request

PART = "held_out"


@dataclass(frozen=True)
class HeldOut:
    """The rows whose lot, drawn from the `key` columns, is below `threshold`, and whose label is not a `rare` one.

    If `ranked`, the key is the name and reading of the column of `split_by`, and its ranks stand in for the lots.
    """

    key: list[str]
    threshold: float = 0.0
    rare: tuple[str | None, ...] = ()
    ranked: bool = False

    @classmethod
    def of(cls, version: Version) -> "HeldOut":
        return cls(**json.loads(version.parts[PART])) if PART in version.parts else cls([])

    @classmethod
    def planned(cls, request: Request) -> "HeldOut":
        """The most that a fit can hold out, which is known before any row is read."""
        if request.split_by:
            return cls(list(request.split_by.field), math.inf, ranked=True)
        return cls([field.name for field in request.key], request.validation_fraction)

    @classmethod
    def by(cls, request: Request, split: Split | None) -> "HeldOut":
        """A version has also seen what the version that it started from has."""
        own = cls([field.name for field in request.key])
        if split and math.isfinite(split.threshold):
            labels = split.target.labels if isinstance(split.target, Classes) else ()
            own = replace(cls.planned(request), threshold=split.threshold, rare=tuple(labels[i] for i in split.rare))
        earlier = request.resumed or request.parent
        return own & cls.of(earlier) if earlier else own

    def __and__(self, other: "HeldOut") -> "HeldOut":
        if (self.key, self.ranked) != (other.key, other.ranked):
            return HeldOut([])
        rare = tuple(dict.fromkeys((*self.rare, *other.rare)))
        return replace(self, threshold=min(self.threshold, other.threshold), rare=rare)

    def __bool__(self) -> bool:
        return self.ranked or self.threshold > 0

    def part(self) -> dict[str, bytes]:
        return {PART: json.dumps(asdict(self)).encode()}


def check_comparable(request: Request, rival: Version, *, validated: bool) -> None:
    target = rival.target
    if target.field not in (request.target.label, request.target.value):
        raise _other_target(rival)
    shared = HeldOut.planned(request)
    for version in filter(None, (rival, request.parent)):
        shared &= HeldOut.of(version)
    if not validated and not shared:
        raise UserError(
            "no rows are known that neither the deployed version nor the new one is trained on",
            sqlstate=OBJECT_NOT_IN_PREREQUISITE_STATE,
            detail='Both must hold out validation rows, chosen by the same "split_by" or, without it, by the same key '
            "or, with no key, the same features.",
            hint='Give such rows as "validation", or deploy this version without "if_better".',
        )


@dataclass(frozen=True)
class Comparison:
    metric: str
    rows: int
    new: float
    old: float

    @property
    def better(self) -> bool:
        return self.new > self.old if higher_is_better(self.metric) else self.new < self.old


def compare(table: Table, split: Split, version: Version, rival: Version, monitor: str | None) -> Comparison:
    """Compares by the monitored metric if `evaluate` reports it, and by the loss otherwise."""
    target = split.target
    if rival.target.task != target.task:
        raise _other_target(rival)
    if math.isfinite(split.threshold):
        shared = HeldOut.of(version) & HeldOut.of(rival)
        rare = tuple(map(target.index, shared.rare)) if isinstance(target, Classes) else ()
        split = replace(split, threshold=shared.threshold if shared else -math.inf, rare=rare)
    new, old = (sum(table.run(Evaluate(own, split)), Evaluation()) for own in (version, rival))
    if not new.rows:
        return Comparison("loss", 0, math.nan, math.nan)
    metric = monitor if monitor in new.metrics() and monitor in old.metrics() else "loss"
    return Comparison(metric, new.rows, new.metrics()[metric], old.metrics()[metric])


def _other_target(rival: Version) -> UserError:
    target = rival.target
    return UserError(
        "the deployed version predicts something else, so the two cannot be compared",
        sqlstate=DATATYPE_MISMATCH,
        detail=f'It is for {target.task} of "{target.column}".',
        hint='Give the same target and task, or deploy this version without "if_better".',
    )
