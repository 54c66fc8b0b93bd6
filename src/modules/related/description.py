"""What a version stores of its related features: names, numbers and choices from fixed lists, and never SQL."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from .expressions import Expression

DAY = 86400
MOST_FEATURES, MOST_JOINS, NAME_BYTES = 1000, 8, 63
Function = Literal[
    "count", "moments", "recency", "tenure", "gap",
    "sum", "rate", "ratio", "mean", "min", "max", "latest", "distinct", "value", "age",
]  # fmt: skip
OF_ROWS: tuple[Function, ...] = ("count", "moments", "recency", "tenure", "gap")
OF_A_VALUE: dict[Function, str] = {"sum": "count of {}", "mean": "share of {}", "latest": "latest {}"}
_TIMED: tuple[Function, ...] = ("moments", "recency", "tenure", "gap", "rate", "latest")
_UNITS = {"year": 365 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True, kw_only=True)
class Join:
    """A table whose `columns` equal those named in `to`: the source's, or else those of the path's join `origin`.

    `time` is when a row came to be known. If it is `daily`, that is the end of its day.
    An `optional` join only adds columns, which are NULL unless its row was known when the path's row came.
    """

    stored_name: ClassVar[str] = "Join"
    schema: str
    table: str
    columns: tuple[str, ...]
    to: tuple[str, ...]
    origin: int = 0
    time: str | None = None
    daily: bool = False
    optional: bool = False


@dataclass(frozen=True, kw_only=True)
class Aggregate:
    """One feature: a function of the rows of a path in the last `window` seconds, or in all the past.

    With a `value`, the column counts as 1 where it equals that, and else as 0. A `hashed` value is its MD5 digest.
    A ratio divides the column's sum by that of the column `per`.
    """

    stored_name: ClassVar[str] = "Aggregate"
    name: str
    function: Function
    join: int = 0
    column: str | None = None
    per: str | None = None
    value: str | None = None
    hashed: bool = False
    window: int | None = None

    @property
    def is_total(self) -> bool:
        """Tells a feature that can only grow as the past does."""
        return not self.window and self.function in ("count", "moments", "tenure", "sum", "distinct")

    @property
    def ages(self) -> bool:
        """Tells a feature whose values move as the past gets longer, even if rows keep coming at the same pace."""
        return self.is_total or (not self.window and self.function in ("age", "min", "max", "recency"))

    @property
    def period(self) -> str:
        """The end of its name, such as ", last 30 days"."""
        if not self.window:
            return ""
        unit, size = next((unit, size) for unit, size in _UNITS.items() if not self.window % size)
        return f", last {unit}" if self.window == size else f", last {self.window // size} {unit}s"


@dataclass(frozen=True, kw_only=True)
class Path:
    """The rows of the join `main` that belong to a row of the source, and the features that are made of them.

    A row is known from the latest time of its required joins, and of the main table's column `later`.
    There is at most one row if the path is `single`. Nothing reaches back further than `lookback` seconds.
    """

    stored_name: ClassVar[str] = "Path"
    joins: tuple[Join, ...]
    main: int = 0
    single: bool = False
    later: str | None = None
    lookback: int | None = None
    features: tuple[Aggregate, ...] = ()

    @property
    def times(self) -> list[tuple[int, str, bool]]:
        """The join and the column of each time that must have passed, and whether it is daily."""
        own = [(i, join.time, join.daily) for i, join in enumerate(self.joins) if join.time and not join.optional]
        return own + ([(self.main, self.later, self.joins[self.main].daily)] if self.later else [])

    def columns(self) -> Iterator[tuple[int, str]]:
        """Yields the join and the name of every column that the path reads."""
        for i, join in enumerate(self.joins):
            yield from ((i, name) for name in (*join.columns, join.time) if name)
            yield from ((join.origin, name) for name in join.to if i)
        yield from ((i, name) for i, name, _ in self.times)
        yield from ((own.join, name) for own in self.features for name in (own.column, own.per) if name)

    def with_features(self, features: tuple[Aggregate, ...]) -> "Path":
        """Also drops the optional joins that none of them reads."""
        read = {feature.join for feature in features}
        kept = [i for i, join in enumerate(self.joins) if not join.optional or i in read]
        return replace(
            self,
            joins=tuple(replace(self.joins[i], origin=kept.index(self.joins[i].origin)) for i in kept),
            main=kept.index(self.main),
            features=tuple(replace(feature, join=kept.index(feature.join)) for feature in features),
        )

    def is_sound(self) -> bool:
        joins, timed = self.joins, self.main < len(self.joins) and bool(self.times)
        return (
            self.main < len(joins) <= MOST_JOINS
            and not (joins[0].optional or joins[self.main].optional)
            and all(0 < len(join.columns) == len(join.to) <= 32 for join in joins)
            and all(join.origin < max(i, 1) and not joins[join.origin].optional for i, join in enumerate(joins))
            and (self.lookback is None or (timed and self.lookback > 0))
            and all(own.join < len(joins) and (own.function in OF_ROWS) == (not own.column) for own in self.features)
            and all((own.function == "ratio") == bool(own.per) for own in self.features)
            and all(own.per is None or own.value is None for own in self.features)
            and all(timed or not (own.window or own.function in _TIMED) for own in self.features)
        )


@dataclass(frozen=True, kw_only=True)
class Future:
    """How `fit_future` labels a row: by the `outcome` of its `events` in the next `months`, `days` and `seconds`.

    A row exists from the time in its column `start`, or else from its first event. An outcome that is beyond the
    grammar of `Expression` is not stored.
    """

    stored_name: ClassVar[str] = "Future"
    events: Path
    months: int
    days: int
    seconds: int
    start: str | None = None
    outcome: Expression | None = None

    @property
    def longest(self) -> int:
        """The most seconds that the horizon can have, with a change of the clocks."""
        return (31 * self.months + self.days) * DAY + self.seconds + (3600 if self.months or self.days else 0)

    @property
    def usual(self) -> float:
        return (365.25 / 12 * self.months + self.days) * DAY + self.seconds


@dataclass(frozen=True, kw_only=True)
class Related:
    """All of a version's related features.

    `as_of` is the source's column with each row's time, and `ages` are those of the source's other timestamps.
    Times without a zone are in `zone`. `source` is the schema and the name of the table that was fitted on, if any.
    `chosen_by` is the role that named the tables, and so trusts their owners. An imported version has none.
    """

    stored_name: ClassVar[str] = "Related"
    paths: tuple[Path, ...] = ()
    as_of: str | None = None
    ages: tuple[Aggregate, ...] = ()
    zone: str = "UTC"
    source: tuple[str, ...] = ()
    chosen_by: str | None = None
    future: Future | None = None

    @property
    def features(self) -> list[Aggregate]:
        return [*self.ages, *(feature for path in self.paths for feature in path.features)]

    @property
    def is_timed(self) -> bool:
        return bool(self.ages) or any(path.times for path in self.paths)

    @property
    def keys(self) -> list[str]:
        """The source's columns that the paths start from."""
        return list(dict.fromkeys(name for path in self.paths for name in path.joins[0].to))

    def keeping(self, names: set[str]) -> "Related":
        paths = (path.with_features(tuple(own for own in path.features if own.name in names)) for path in self.paths)
        ages = tuple(age for age in self.ages if age.name in names)
        return replace(self, paths=tuple(path for path in paths if path.features), ages=ages)

    def masked_names(self) -> dict[str, str]:
        """Gives each feature whose name quotes a value another name, for the roles that may only score."""
        quoting = ((path, own) for path in self.paths for own in path.features if own.value is not None)
        return {
            own.name: fitted(
                OF_A_VALUE.get(own.function, "{}").format(f"{path.joins[own.join].table}.{own.column}"),
                f" = #{number}{own.period}",
            )
            for number, (path, own) in enumerate(quoting, 1)
        }

    def masked(self) -> "Related":
        """Keeps the values out of the SQL too, since a role can have the plans of its statements shown to it."""
        # It loads OpenSSL, which a connection that scores is otherwise spared.
        import hashlib

        def hashed(own: Aggregate) -> Aggregate:
            if own.value is None or own.hashed:
                return own
            return replace(own, value=hashlib.md5(own.value.encode(), usedforsecurity=False).hexdigest(), hashed=True)

        return replace(self, paths=tuple(replace(p, features=tuple(map(hashed, p.features))) for p in self.paths))

    def admitted(self) -> "Related":
        """Checks a description that a role has supplied, whose fields have the right types. Raises ValueError."""
        names, future = [feature.name for feature in self.features], self.future
        if not (
            len(set(names)) == len(names) <= MOST_FEATURES
            and all(0 < len(name.encode()) <= NAME_BYTES for name in names)
            and all(path.is_sound() and path.features for path in self.paths)
            and all(age.column for age in self.ages)
            and len(self.source) in (0, 2)
            and (not future or (future.events.is_sound() and future.events.times and future.longest and self.as_of))
            and (not future or not future.outcome or future.outcome.is_sound())
        ):
            raise ValueError("its related features do not fit together")
        return replace(self, chosen_by=None)


def fitted(text: str, end: str = "") -> str:
    """Joins two parts of a name, and shortens the first to what PostgreSQL allows the name of a column."""
    room, data = NAME_BYTES - len(end.encode()), text.encode()
    if len(data) > room:
        head = room // 3
        text = data[:head].decode(errors="ignore") + ".." + data[head + 2 - room :].decode(errors="ignore")
    return text + end


STORED = (Related, Path, Join, Aggregate, Future, Expression)
