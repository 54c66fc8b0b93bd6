"""What a fit records for drift, besides the background's typical values. It holds no row's own value."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from ...data import TEXTS, Array, Categorical, Executor, Field, Rows
from ...data.hashing import mix
from ...data.tokens import Texts
from ...features.encoding import Encoding
from ...features.split import Split
from ...model import Predictor
from ..background import Background, Groups, Marginals, grouped
from ..importance import movements
from ..sampling import first, taken

# A column that encodes to more numbers than this, or a prediction of more classes, is summarised by a few.
_MOST_SIGNALS = 32
_SKETCHES = 16
_SIGNAL_ROWS = 2000
_IMPORTANCE_ROWS = 300
_ROLES = Field("", "array")

# For each signal, its distribution on the training rows and, for the prediction, on the validation rows.
Signals = list[list[Groups]]


@dataclass(frozen=True)
class Reference:
    """The number of `rows` that were sampled, and how many of them had NULL in each column.

    A column without typical values, such as a text, is known by `signals`: a few numbers that summarise each value.
    A network fits its training rows better than any later ones, so the `prediction` is recorded for the validation rows
    too. A column's importance is its share in how far predictions move. The fit held out the latest rows by the
    `clock`, which so tells the time whatever its type.
    """

    rows: int
    nulls: dict[str, int]
    importances: dict[str, float]
    signals: dict[str, Signals]
    prediction: Signals
    clock: str | None = None


@dataclass(frozen=True)
class Survey:
    """What a sample of a shard's rows adds to the `Background` and the `Reference`.

    `sides` has the signals of each column, and under None those of the prediction, for either side of the split.
    """

    rows: int
    average: Array
    marginals: Marginals
    nulls: Counter[str]
    movements: Array
    sides: dict[tuple[str | None, int], Array]

    @classmethod
    def of(cls, predictor: Predictor, rows: Rows, share: float, executor: Executor) -> "Survey":
        """Takes a sample `with_roles`, in random order, of a shard that has that `share` of the source."""
        encoding = predictor.encoding
        sides: dict[tuple[str | None, int], Array] = {}
        listed, predictions = Marginals.of(encoding, rows), predictor.predict(rows, executor).reshape(rows.count, -1)
        read = encoding.derived(rows)
        unlisted = {field.name for field in encoding.read_fields} - {*listed.numbers, *listed.categories}
        trains, validates, judges = rows.columns[_ROLES].astype(int).T
        own = signals(encoding, first(read, math.ceil(share * _SIGNAL_ROWS)), unlisted)
        sides |= {(name, 0): values for name, values in own.items()}
        for side, places in enumerate(map(np.flatnonzero, (trains, validates))):
            if len(places):
                judged = side and judges[places[0]] >= 0
                found = (
                    predictor.predict(taken(rows, places), executor, judges[places]) if judged else predictions[places]
                )
                sides[None, side] = prediction_signals(found)
        few = first(rows, _IMPORTANCE_ROWS)
        moved = share * movements(predictor, few, executor) if len(encoding.fields) > 1 else np.ones(1)
        nulls = Counter({name: int(own.sum()) for name, own in null_marks(encoding, read).items()})
        return cls(rows.count, (predictions * (share / rows.count)).sum(axis=0), listed, nulls, moved, sides)

    def __add__(self, other: "Survey") -> "Survey":
        both = {key: np.concatenate([self.sides[key], other.sides[key]]) for key in self.sides.keys() & other.sides}
        sums = {name: own + getattr(other, name) for name, own in vars(self).items() if name != "sides"}
        return Survey(**sums, sides=self.sides | other.sides | both)

    def recorded(self, encoding: Encoding, clock: Field | None) -> tuple[Background, Reference]:
        def of(name: str | None) -> Signals:
            sides = [self.sides[name, side].T for side in (0, 1) if (name, side) in self.sides]
            return [list(map(grouped, signal)) for signal in zip(*sides, strict=True)]

        names, sources = ([field.name for field in own] for own in (encoding.read_fields, encoding.fields))
        return Background(self.marginals.columns(), self.average.tolist()), Reference(
            rows=self.rows,
            nulls={name: self.nulls[name] for name in (*sources, *names)},
            importances=shares(dict(zip(sources, self.movements.tolist(), strict=True))),
            signals={name: own for name in names if (own := of(name))},
            prediction=of(None),
            clock=clock.name if clock else None,
        )


def with_roles(rows: Rows, split: Split) -> Rows:
    """Adds a column that says whether a row trains, whether it validates, and which member judges it, or -1."""
    judges = split.judges(rows)
    roles = np.column_stack([*split.sides(rows), np.full(rows.count, -1) if judges is None else judges])
    return Rows(rows.count, rows.columns | {_ROLES: roles})


def shares(sizes: Mapping[str, float]) -> dict[str, float]:
    """Divides by the sum. Columns that nothing tells apart count alike."""
    total = sum(sizes.values())
    return {name: size / total if 0 < total < math.inf else 1 / len(sizes) for name, size in sizes.items()}


def null_marks(encoding: Encoding, rows: Rows) -> dict[str, Array]:
    """Marks the NULLs of each column, derived or not. A text that is read as a number is NULL where that is."""
    return {field.name: _is_null(rows.columns[field]) for field in (*encoding.fields, *encoding.read_fields)}


def _is_null(column: Array | Categorical) -> Array:
    if isinstance(column, Categorical):
        return np.array([value is None for value in column.values], bool)[column.codes]
    return np.asarray(np.isnan(column).all(axis=tuple(range(1, column.ndim))))


def signals(encoding: Encoding, rows: Rows, names: Collection[str]) -> dict[str, Array]:
    """Returns a matrix for each of those columns that has a value, with a row for each value."""
    found: dict[str, list[Array]] = {}
    for encoder in encoding.encoders:
        field, *others = encoder.fields
        if field.name in names and not others and (own := rows.where(~_is_null(rows.columns[field]))).count:
            if field.reading in TEXTS and (encoder.embedding_size or encoder.width > _MOST_SIGNALS):
                parts = [_sketched(own.categorical(field))]
            else:
                with np.errstate(all="ignore"):
                    parts = [_summarised(encoder.encode(piece)) for piece in encoding.pieces(own)]
            found.setdefault(field.name, []).append(np.concatenate(parts))
    return {name: np.concatenate(parts, axis=1) for name, parts in found.items()}


def prediction_signals(predictions: Array) -> Array:
    """Of two classes, the second's probability says all."""
    values = predictions.reshape(len(predictions), -1)
    return values[:, 1:] if values.shape[1] == 2 else _summarised(values)


def _sketched(column: Categorical) -> Array:
    """Gives each text's number of n-grams, and sums of them with random signs.

    An encoder's vocabulary would not do, since it covers the training rows better than any later ones.
    """
    column = column.compact()
    sketches = np.zeros((len(column.values), 1 + _SKETCHES))
    for start, texts in Texts.batches(column.values):
        owners, buckets, counts = texts.ngrams()
        bits = mix(buckets.astype(np.uint64)).view(np.int64)
        weights = [counts, *(counts * (2 * (bits >> place & 1) - 1) for place in range(_SKETCHES))]
        sketches[start : start + texts.count] = np.array([np.bincount(owners, own, texts.count) for own in weights]).T
    sketches[:, 1:] /= np.maximum(sketches[:, :1], 1)
    return np.asarray(sketches[column.codes])


def _summarised(values: Array) -> Array:
    values = np.asarray(values, np.float64)
    if values.shape[1] <= _MOST_SIGNALS:
        return values
    runs = np.array_split(values, min(values.shape[1], 4), axis=1)
    sizes = [np.count_nonzero(values, axis=1), values.mean(axis=1), values.std(axis=1)]
    return np.stack([*sizes, *(run.mean(axis=1) for run in runs)], axis=1)
