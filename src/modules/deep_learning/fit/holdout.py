"""Which rows a version has never trained on, so that two versions can be measured fairly against each other."""

import json
import math
from dataclasses import asdict, dataclass, replace

from ...features.split import Split
from ...model import Version
from .request import FitRequest

PART = "held_out"


@dataclass(frozen=True)
class HeldOut:
    """The rows whose draw, made from the `key` columns, is below `threshold`, and whose label is not a `rare` one.

    If `ranked`, the key is the name and reading of the column of `split_by`, and its ranks stand in for the draws.
    """

    key: list[str]
    threshold: float = 0.0
    rare: tuple[str | None, ...] = ()
    ranked: bool = False

    @classmethod
    def of(cls, version: Version) -> "HeldOut":
        return cls(**json.loads(version.parts[PART])) if PART in version.parts else cls([])

    @classmethod
    def planned(cls, request: FitRequest) -> "HeldOut":
        """The most that a fit can hold out, which is known before any row is read."""
        if request.split_by:
            return cls(list(request.split_by.field), math.inf, ranked=True)
        return cls([field.name for field in request.key], request.validation_fraction)

    @classmethod
    def by(cls, request: FitRequest, split: Split | None) -> "HeldOut":
        """A version has also seen what the version that it started from has."""
        own = cls([field.name for field in request.key])
        if split and math.isfinite(split.threshold):
            labels = split.target.labels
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
