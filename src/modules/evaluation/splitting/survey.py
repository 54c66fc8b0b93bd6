"""A sample of a source as plain numbers, on which its copies, entities and trends are looked for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from ...data import TEXTS, Array, Categorical, Executor, Field, Rows, ShardedTable
from ...data.hashing import mix
from ...features.encoders.written import Written
from ...features.split import Split, hashed
from ..sampling import taken
from . import sketches

_MOST_ROWS = 20_000
_MOST_FEATURES = 60
_LONG_TEXT, _MANY_WORDS = 40, 4
_KEPT_CHARACTERS = 400
_ROWS_IN_ORDER = 4000


@dataclass(frozen=True)
class SurveyColumn:
    """A column's values as `hashes`, and as `numbers`, which are NaN for NULL.

    Where it is not `numeric`, the number is 1 for an array, an image or a long text, and otherwise 0.
    """

    hashes: Array
    numbers: Array
    numeric: bool

    @classmethod
    def of(cls, column: Array | Categorical) -> "SurveyColumn":
        if isinstance(column, Categorical):
            long = [np.nan if v is None else not isinstance(v, str) or _is_long(v) for v in column.values]
            return cls(hashed(column), np.array(long, np.float64)[column.codes], False)
        if column.ndim > 1:
            return cls(hashed(column), np.ones(len(column)), False)
        return cls(hashed(column), np.where(np.isfinite(column), column, np.nan), True)

    def __add__(self, other: "SurveyColumn") -> "SurveyColumn":
        return SurveyColumn(np.append(self.hashes, other.hashes), np.append(self.numbers, other.numbers), self.numeric)

    def __getitem__(self, places: Array) -> "SurveyColumn":
        return SurveyColumn(self.hashes[places], self.numbers[places], self.numeric)

    @cached_property
    def codes(self) -> Array:
        return np.unique(self.hashes, return_inverse=True)[1]

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes)

    @cached_property
    def collisions(self) -> float:
        """The chance that two rows have the same value."""
        return float(self.counts @ (self.counts - 1)) / max(len(self.hashes) * (len(self.hashes) - 1), 1)

    @cached_property
    def ranks(self) -> Array:
        """The numbers' ranks, from -0.5 to 0.5. NULL ranks last."""
        _, places, counts = np.unique(self.numbers, return_inverse=True, return_counts=True)
        return np.asarray((counts.cumsum() - counts / 2)[places] / len(places) - 0.5)

    @cached_property
    def is_precise(self) -> bool:
        """Tells values that two rows do not share by chance: long fractions, long texts, arrays and images."""
        known = self.numbers[~np.isnan(self.numbers)]
        if self.numeric:
            scaled = np.unique(known).clip(-1e9, 1e9) * 1000
            known = abs(scaled - scaled.round()) > 0.01
        return len(self.counts) >= 50 and len(known) > 0 and bool(known.mean() > 0.5)


def _is_long(text: str) -> bool:
    return len(text) > _LONG_TEXT or text.strip().count(" ") + 1 >= _MANY_WORDS


@dataclass(frozen=True)
class Survey:
    """Rows in random order, with their `target` as it is read. They are the `share` of all that are usable.

    `whole` hashes all the features of a row. `steps` counts for each column how often it falls, and how often it
    rises, from one row of the source to the next. `repeats` counts the rows that have the value of the row before,
    those that have that of any earlier one, and all that were looked at. `texts` has the start of each text, `sketches`
    stand for arrays and images, and the `parsers` have made numbers of texts.
    """

    draws: Array
    target: Array
    whole: Array
    columns: dict[Field, SurveyColumn]
    steps: dict[Field, Array]
    texts: dict[Field, Array]
    repeats: dict[Field, Array]
    sketches: dict[Field, Array]
    share: float
    parsers: Mapping[Field, Written]

    def __add__(self, other: "Survey") -> "Survey":
        draws = np.append(self.draws, other.draws)
        kept = np.argsort(draws, kind="stable")[: 2 * _MOST_ROWS]
        return replace(
            self,
            draws=draws[kept],
            target=np.append(self.target, other.target)[kept],
            whole=np.append(self.whole, other.whole)[kept],
            columns={field: (own + other.columns[field])[kept] for field, own in self.columns.items()},
            steps={field: own + other.steps[field] for field, own in self.steps.items()},
            texts={field: np.append(own, other.texts[field])[kept] for field, own in self.texts.items()},
            repeats={field: own + other.repeats[field] for field, own in self.repeats.items()},
            sketches={field: np.vstack([own, other.sketches[field]])[kept] for field, own in self.sketches.items()},
        )

    def parsed(self, parsers: Mapping[Field, Written]) -> "Survey":
        """Gives texts the numbers that they spell. Their hashes stay those of the texts."""
        columns = dict(self.columns)
        for field in parsers.keys() & self.texts.keys():
            texts = Categorical.of(self.texts[field].tolist())
            numbers = np.array([parsers[field].parse(text or "")[0] for text in texts.values], np.float64)[texts.codes]
            columns[field] = replace(SurveyColumn.of(numbers), hashes=columns[field].hashes)
        return replace(self, columns=columns, parsers=parsers)

    @property
    def count(self) -> int:
        return len(self.draws)

    def is_ordered_by(self, field: Field) -> bool:
        return field in self.steps and bool(self.steps[field].max() > 0.75 * self.steps[field].sum())

    def comes_in_runs(self, field: Field) -> bool:
        """Tells whether the source has the rows of each value next to each other."""
        adjacent, repeated, rows = self.repeats.get(field, (0, 0, 0))
        return bool(adjacent > max(0.95 * repeated, rows / 4))


@dataclass(frozen=True)
class TakeSurvey:
    """The job that makes a `Survey` of the first features, the `times` and the `others`.

    If it `compares` rows, it keeps what it takes to find entities and near-copies.
    """

    split: Split
    features: tuple[Field, ...]
    times: tuple[Field, ...] = ()
    others: tuple[Field, ...] = ()
    share: float = 1.0
    compares: bool = False

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> Survey | None:
        with np.errstate(all="ignore"):
            return reduce(lambda total, part: total + part if total else part, map(self._of, chunks), None)

    def _of(self, rows: Rows) -> Survey:
        assert rows.draws is not None
        places = np.flatnonzero(self.split.usable(rows) & (rows.draws < self.share))
        places = places[np.argsort(rows.draws[places], kind="stable")]
        sample, whole = taken(rows, places), np.zeros(len(places), np.uint64)
        for field in self.features:
            whole = mix(whole ^ hashed(sample.columns[field]))
        fields = dict.fromkeys((*self.features[:_MOST_FEATURES], *self.times, *self.others))
        gaps = {field: np.diff(rows.columns[field]) for field in self.times if field.reading != "text"}
        compared = fields if self.compares else {}
        texts = {field: sample.columns[field] for field in compared if field.reading in TEXTS}
        return Survey(
            rows.draws[places],
            self.split.target.read(sample),
            whole,
            {field: SurveyColumn.of(sample.columns[field]) for field in fields},
            {field: np.array([(own < 0).sum(), (own > 0).sum()]) for field, own in gaps.items()},
            {
                f: np.array([v and v[:_KEPT_CHARACTERS] for v in own.values], object)[own.codes]
                for f, own in texts.items()
            },
            {field: _repeats(rows.columns[field]) for field in compared if field.reading in ("number", "text")},
            {f: sketches.of_arrays(sample.columns[f]) for f in compared if f.reading in ("array", "image")},
            self.share,
            {},
        )


def _repeats(column: Array | Categorical) -> Array:
    values = (column.codes if isinstance(column, Categorical) else column)[:_ROWS_IN_ORDER]
    distinct = len(np.unique(values, equal_nan=False))
    return np.array([(values[1:] == values[:-1]).sum(), len(values) - distinct, len(values)])


def survey(table: ShardedTable, job: TakeSurvey, rows: int) -> Survey:
    """Takes the number of usable rows."""
    return reduce(add, filter(None, table.run(replace(job, share=min(_MOST_ROWS / rows, 1)))))


def combined(columns: Sequence[SurveyColumn]) -> Array:
    """Hashes the rows by those columns."""
    return reduce(lambda total, own: mix(total) ^ own, (column.hashes for column in columns))
