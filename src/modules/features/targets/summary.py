"""The first pass over a source: what its target column holds, which decides the task and the split."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation

import numpy as np

from ....errors import UserError, data_error, shorten
from ...data import Array, Categorical, Executor, Field, Rows
from ...data.collation import Difference, folded
from ...data.notations import DecimalMark, parse_quantity

MIN_ROWS = 10
MAX_CLASSES = 10_000
_FEWEST_VALIDATION_ROWS = 2


@dataclass(frozen=True, kw_only=True)
class TargetColumn:
    """The target column as it is read: as a `label`, a `value` or both, with the SQL type that suits each.

    Its labels are `loose` if they are free text, whose case and outer blanks may mean nothing. A value that is read as
    text has a decimal `mark`, and `factors` for its units.
    """

    name: str
    label: Field | None
    value: Field | None
    label_type: str
    value_type: str
    numeric: bool
    order: tuple[str, ...] = ()
    ignored: tuple[Difference, ...] = ()
    loose: bool = False
    mark: DecimalMark = "."
    factors: tuple[tuple[str, float], ...] = ()


@dataclass
class TargetSummary:
    """Counts of the target's values. `labels` has each one's rows and highest draw, up to about `MAX_CLASSES`."""

    rows: int = 0
    labelled: int = 0
    finite: int = 0
    labels: dict[str, tuple[int, float]] = field(default_factory=dict)
    lowest_draws: list[float] = field(default_factory=list)

    def __add__(self, other: "TargetSummary") -> "TargetSummary":
        labels = dict(self.labels)
        for label, (count, draw) in other.labels.items() if len(labels) <= MAX_CLASSES else ():
            so_far, highest = labels.get(label, (0, 0.0))
            labels[label] = so_far + count, max(highest, draw)
        draws = sorted(self.lowest_draws + other.lowest_draws)[:_FEWEST_VALIDATION_ROWS]
        return TargetSummary(
            self.rows + other.rows, self.labelled + other.labelled, self.finite + other.finite, labels, draws
        )

    def sorted_labels(self, column: TargetColumn) -> tuple[str, ...]:
        # Of several spellings of a label, the commonest stands for all.
        by_count = sorted(self.labels, key=lambda label: (self.labels[label][0], label))
        labels = {label_key(label, column.numeric, column.ignored): label for label in by_count}
        ranks = {label: rank for rank, label in enumerate(column.order)}

        def order(key: object) -> tuple[Decimal | float, str, str]:
            label = labels[key]
            return key if isinstance(key, Decimal) else ranks.get(label, np.inf), label.casefold(), label

        return tuple(labels[key] for key in sorted(labels, key=order))

    def check_enough(self, column: TargetColumn, usable: int) -> None:
        if usable < MIN_ROWS:
            raise data_error(
                f"too few rows to learn from: at least {MIN_ROWS} are needed",
                detail=f'The source has {self.rows} rows, of which {usable} have a usable "{column.name}".',
                hint="Add rows. A few hundred make a good start.",
            )


@dataclass(frozen=True)
class SummariseTarget:
    """The job that makes a `TargetSummary`."""

    column: TargetColumn
    weight: Field | None

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> TargetSummary:
        total = TargetSummary()
        for rows in chunks:
            total += self._of(self._weighing(rows), rows.count, count_labels=len(total.labels) <= MAX_CLASSES)
        return total

    def _weighing(self, rows: Rows) -> Rows:
        if self.weight is None:
            return rows
        weights = rows.columns[self.weight]
        if (weights < 0).any() or np.isinf(weights).any():
            raise data_error(
                f'weight column "{self.weight.name}" holds a negative or infinite value',
                hint="Give each row a finite weight. Rows that weigh 0 or NULL are left out.",
            )
        return rows.where(weights > 0)

    def _of(self, rows: Rows, read: int, *, count_labels: bool) -> TargetSummary:
        assert rows.draws is not None
        summary, usable = TargetSummary(read), np.ones(rows.count, bool)
        if self.column.value:
            usable = np.isfinite(as_values(rows.columns[self.column.value], self.column.mark, self.column.factors))
            summary.finite = int(usable.sum())
        if self.column.label:
            categorical = rows.categorical(self.column.label)
            labels = [is_label(label, self.column.numeric) for label in categorical.values]
            present = np.array(labels, bool)[categorical.codes]
            summary.labelled, usable = int(present.sum()), usable & present
            if count_labels:
                highest = np.zeros(len(categorical.values))
                np.maximum.at(highest, categorical.codes, rows.draws)
                draws = dict(zip(categorical.values, highest.tolist(), strict=True))
                summary.labels = {label: (n, draws[label]) for label, n in categorical[present].counts().items()}
        summary.lowest_draws = np.sort(rows.draws[usable])[:_FEWEST_VALIDATION_ROWS].tolist()
        return summary


def as_values(column: Array | Categorical, mark: DecimalMark, factors: Iterable[tuple[str, float]]) -> Array:
    """Parses a column of texts, and leaves one of numbers as it is."""
    if not isinstance(column, Categorical):
        return column
    column, sizes = column.compact(), dict(factors)
    return np.array([parse_quantity(text, mark, sizes) for text in column.values], np.float64)[column.codes]


def is_label(text: str | None, numeric: bool) -> bool:
    """In a column of numbers, NaN and the infinities stand for a missing label, as NULL does."""
    return text is not None and not (numeric and text in ("NaN", "Infinity", "-Infinity"))


def label_key(label: str, numeric: bool, ignored: Sequence[Difference] = ()) -> object:
    """Returns what makes two labels the same class: 1, 1.0 and 1.00 are one number."""
    if ignored:
        return folded(label, ignored)
    try:
        return value if numeric and (value := Decimal(label)).is_finite() else label
    except InvalidOperation:
        return label


def constant_target(name: str, value: str) -> UserError:
    return data_error(
        f'target column "{name}" has only one value',
        detail=f'Every training row has "{shorten(value)}", so there is nothing to learn.',
        hint="Choose another target, or add rows with other values.",
    )
