"""Which rows a version has never trained on, so that two versions can be measured fairly against each other."""

import json
import math
from dataclasses import asdict, dataclass, replace

from ...data import Field, Reading
from ...data.collation import Difference
from ...data.links import Links
from ...data.notations import DateOrder
from ...features.split import Folds, Split, SplitBy
from ...model import Version
from .request import FitRequest

PART = "held_out"


@dataclass(frozen=True)
class HeldOut:
    """The rows whose draw, made from the `key` columns, is below `threshold`, and whose label is not a `rare` one.

    If `ranked`, the ranks of a `SplitBy` stand in for the draws. The key is then the name and reading of its time, if
    it has one. Format 1 has the column of its `groups` there instead, which is read as text.
    If `trimmed`, the target's gross outliers were left out.
    With `folds`, it is only one member of the ensemble that has not trained on such a row.
    """

    key: list[str]
    threshold: float = 0.0
    rare: tuple[str | None, ...] = ()
    ranked: bool = False
    groups: tuple[tuple[str, Reading], ...] = ()
    ignored: tuple[Difference, ...] = ()
    order: DateOrder | None = None
    trimmed: bool = False
    folds: Folds | None = None
    links: Links | None = None

    @classmethod
    def of(cls, version: Version) -> "HeldOut":
        stored = json.loads(version.parts.get(PART, b'{"key": []}'))
        nested = {name: kind(**stored[name]) for name, kind in (("folds", Folds), ("links", Links)) if stored.get(name)}
        return cls(**stored | nested)

    @classmethod
    def planned(cls, request: FitRequest) -> "HeldOut":
        """The most that a fit can hold out, which is known before any row is read."""
        if by := request.split_by or (request.split_candidates and request.split_candidates.kept):
            return cls.at_most(by)
        return cls([field.name for field in request.key], request.validation_fraction)

    @classmethod
    def at_most(cls, by: SplitBy) -> "HeldOut":
        return cls(
            list(by.latest or ()),
            math.inf,
            ranked=True,
            groups=by.groups,
            ignored=by.ignored,
            order=by.order,
            links=by.links,
        )

    @classmethod
    def by(cls, request: FitRequest, split: Split | None) -> "HeldOut":
        """A version has also seen what the version that it started from has."""
        own = cls([field.name for field in request.key])
        if split and math.isfinite(split.threshold):
            rare = tuple(split.target.labels[i] for i in split.rare)
            own = replace(
                cls.at_most(split.by) if split.by else own, threshold=split.threshold, rare=rare, folds=split.folds
            )
        earlier = request.resumed or request.parent
        return replace(own & cls.of(earlier) if earlier else own, trimmed=bool(split and split.outliers))

    @property
    def split_by(self) -> SplitBy | None:
        if not self.ranked:
            return None
        time = Field(*self.key) if len(self.key) == 2 else None  # type: ignore[arg-type]
        if time and time.reading == "text" and not self.order:
            return SplitBy(groups=(time,))
        groups = tuple(Field(*group) for group in self.groups)
        return SplitBy(time, groups, tuple(self.ignored), self.order, self.links) if time or groups else None

    @property
    def columns(self) -> object:
        """What two versions must have in common to be split alike."""
        return replace(by.rule, ignored=()) if (by := self.split_by) else self.key

    def __and__(self, other: "HeldOut") -> "HeldOut":
        if self.columns != other.columns:
            return HeldOut([])
        rare = tuple(dict.fromkeys((*self.rare, *other.rare)))
        return replace(self, threshold=min(self.threshold, other.threshold), rare=rare, folds=self.folds or other.folds)

    def __bool__(self) -> bool:
        return self.ranked or self.threshold > 0

    def part(self) -> dict[str, bytes]:
        return {PART: json.dumps(asdict(self)).encode()}
