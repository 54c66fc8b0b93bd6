"""What ordinary rows look like, one column at a time, so that no row can be put together again."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import TEXTS, Array, Categorical, Executor, Field, Rows
from ..features.encoders.base import Encoder
from ..features.encoding import Encoding
from ..model import Predictor

_MOST_GROUPS = 64
_FEWEST_IN_A_GROUP = 10

# A column's typical values, each with the number of rows that it stands for.
Groups = list[tuple[Any, int]]


@dataclass(frozen=True)
class Marginals:
    """A sample of each number column, sorted by itself, and the counts of the categories that an encoding knows."""

    numbers: dict[str, Array]
    categories: dict[str, Counter[Any]]

    @classmethod
    def of(cls, encoding: Encoding, rows: Rows) -> "Marginals":
        found = marginals(encoding.encoders, encoding.derived(rows))
        counts = {name: own for name, own in found.items() if isinstance(own, Counter)}
        return cls({name: own for name, own in found.items() if isinstance(own, np.ndarray)}, counts)

    def __add__(self, other: "Marginals") -> "Marginals":
        return Marginals(
            {name: np.concatenate([values, other.numbers[name]]) for name, values in self.numbers.items()},
            {name: counts + other.categories[name] for name, counts in self.categories.items()},
        )

    def columns(self) -> dict[str, Groups]:
        numbers = {name: grouped(values) for name, values in self.numbers.items()}
        return numbers | {name: counts.most_common() for name, counts in self.categories.items()}


@dataclass(frozen=True)
class Background:
    """The typical rows against which a prediction is explained.

    `columns` has typical values with their counts; a column that is not in it, such as an image, stands as NULL.
    `average` is the mean prediction on real rows: a value, or a probability for each class.
    """

    columns: Mapping[str, Groups]
    average: list[float]

    @classmethod
    def of_nulls(cls, predictor: Predictor, executor: Executor) -> "Background":
        """Stands in where a version has none. An encoding takes NULL for a column's center."""
        nulls = cls({}, []).rows(predictor.encoding, 1, np.random.default_rng(0))
        return cls({}, predictor.predict(nulls, executor).reshape(-1).tolist())

    def rows(self, encoding: Encoding, count: int, random: np.random.Generator) -> Rows:
        """Makes up rows in which each column has its values in their proportions, whatever the others have."""
        columns = {}
        for field in encoding.read_fields:
            values, counts = zip(*self.columns.get(field.name, [(None, 1)]), strict=True)
            ends = np.cumsum(counts)
            places = np.searchsorted(ends, (random.permutation(count) + 0.5) / count * ends[-1])
            columns[field] = _column(field, list(values))[places]
        for encoder in encoding.encoders:
            if own := encoder.made_up(self.columns, count, random):
                columns[encoder.fields[0]] = own
        return encoding.restored(Rows(count, columns))

    def varying(self, encoding: Encoding) -> set[str]:
        """Returns the source's columns that have typical values, themselves or in what is derived from them."""
        listed = [field for field in encoding.read_fields if field.name in self.columns]
        made_up = [own.fields[0] for own in encoding.encoders if own.made_up(self.columns, 0, np.random.default_rng(0))]
        return {encoding.sources[field].name for field in listed + made_up}


def marginals(encoders: Iterable[Encoder], rows: Rows) -> dict[str, Array | Counter[Any]]:
    """Takes rows that have the derived columns."""
    return {name: own for encoder in encoders for name, own in encoder.marginals(rows).items()}


def grouped(values: Array) -> Groups:
    """Gives the means of runs of neighbouring values, and NULL for the rest."""
    finite = np.sort(values[np.isfinite(values)])
    count = min(len(finite) // _FEWEST_IN_A_GROUP, _MOST_GROUPS)
    # Dividing first keeps the sum of the largest floats finite.
    groups = [(float((run / len(run)).sum()), len(run)) for run in np.array_split(finite, count)] if count else []
    rest = len(values) - sum(size for _, size in groups)
    return [*groups, (None, rest)] if rest else list(groups)


def _column(field: Field, values: list[Any]) -> Array | Categorical:
    if field.reading == "array":
        return np.zeros((1, 0))
    return Categorical.of(values) if field.reading in (*TEXTS, "image") else np.array(values, np.float64)
