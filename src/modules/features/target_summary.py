"""The first look at a table: what its target holds, which task that suggests, and where the split can fall."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np

from ...errors import DATA_EXCEPTION, DATATYPE_MISMATCH, PROGRAM_LIMIT_EXCEEDED, UserError, listing, shorten
from ..data.collation import Difference
from ..data.rows import Field, Rows
from ..data.sources import Executor
from .split import Split
from .targets.base import Classification, Regression, Target, is_label, label_key

MIN_ROWS = 10
MAX_CLASSES = 10_000
_MOST_WHOLE_NUMBER_CLASSES = 20
_FEWEST_VALIDATION_ROWS = 2


@dataclass(frozen=True, kw_only=True)
class TargetColumn:
    """The ways in which the target was read, as `label` or `value` or both, and the SQL type that suits each."""

    name: str
    label: Field | None
    value: Field | None
    label_type: str
    value_type: str
    numeric: bool
    order: tuple[str, ...] = ()
    ignored: tuple[Difference, ...] = ()


@dataclass
class TargetSummary:
    """`labels` maps each to its row count and its highest lot; it stops growing soon after MAX_CLASSES."""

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


@dataclass(frozen=True)
class SummariseTarget:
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
            raise UserError(
                f'weight column "{self.weight.name}" holds a negative or infinite value',
                sqlstate=DATA_EXCEPTION,
                hint="Give each row a finite weight. Rows that weigh 0 or NULL are left out.",
            )
        return rows.where(weights > 0)

    def _of(self, rows: Rows, read: int, *, count_labels: bool) -> TargetSummary:
        assert rows.draws is not None
        target_summary, usable = TargetSummary(read), np.ones(rows.count, bool)
        if self.column.value:
            usable = np.isfinite(rows.columns[self.column.value])
            target_summary.finite = int(usable.sum())
        if self.column.label:
            coded = rows.coded(self.column.label)
            present = np.array([is_label(label, self.column.numeric) for label in coded.values], bool)[coded.codes]
            target_summary.labelled, usable = int(present.sum()), usable & present
            if count_labels:
                highest = np.zeros(len(coded.values))
                np.maximum.at(highest, coded.codes, rows.draws)
                draws = dict(zip(coded.values, highest.tolist(), strict=True))
                target_summary.labels = {label: (n, draws[label]) for label, n in coded[present].counts().items()}
        target_summary.lowest_draws = np.sort(rows.draws[usable])[:_FEWEST_VALIDATION_ROWS].tolist()
        return target_summary


def choose_target(column: TargetColumn, target_summary: TargetSummary, task: str | None) -> Target:
    labels = _sorted_labels(column, target_summary)
    if column.value and (task == "regression" or not (task or _looks_like_classes(labels, target_summary))):
        _check_enough(column, target_summary.finite, target_summary)
        return Regression(column=column.name, type=column.value_type, reading=column.value.reading)
    _check_enough(column, target_summary.labelled, target_summary)
    if len(labels) < 2:
        raise constant_target(column.name, labels[0])
    if len(labels) > MAX_CLASSES or (task is None and len(labels) > 0.9 * target_summary.labelled):
        raise UserError(
            f'target column "{column.name}" has too many different values to be classes',
            sqlstate=PROGRAM_LIMIT_EXCEEDED if len(labels) > MAX_CLASSES else DATATYPE_MISMATCH,
            detail=f"A model has at most {MAX_CLASSES} classes, and needs several rows of each.",
            hint="To predict a quantity, make the target a number in a query, and give task => 'regression'.",
        )
    positive = 1 if len(labels) == 2 else None
    return Classification(
        column=column.name,
        type=column.label_type,
        labels=labels,
        numeric=column.numeric,
        positive=positive,
        ignored=column.ignored,
    )


def choose_split(target: Target, target_summary: TargetSummary, fraction: float, weight: Field | None) -> Split:
    if not fraction:
        return Split(target=target, threshold=0, weight=weight)
    threshold = max(fraction, math.nextafter(max(target_summary.lowest_draws, default=0), 1))
    rare: set[int] = set()
    if isinstance(target, Classification):
        trained = {target.index(label) for label, (_, draw) in target_summary.labels.items() if draw >= threshold}
        rare = set(range(len(target.labels))) - trained
    return Split(target=target, threshold=threshold, rare=tuple(sorted(rare)), weight=weight)


def find_class(target: Classification, label: str, purpose: str) -> int:
    """Returns the class that a user means: the label itself or, if that is unambiguous, the label in another case."""
    if (index := target.index(label)) >= 0:
        return index
    spelling = {"t": "true", "f": "false"}.get(label.lower(), label) if target.type == "boolean" else label
    alike = [
        i for i, known in enumerate(target.labels) if known is not None and known.casefold() == spelling.casefold()
    ]
    if len(alike) != 1:
        known = listing(label for label in target.labels if label is not None)
        raise UserError(
            f'{purpose} "{shorten(label)}" is not a class of "{target.column}"', hint=f"The classes are {known}."
        )
    return alike[0]


def constant_target(name: str, value: str) -> UserError:
    return UserError(
        f'target column "{name}" has only one value',
        sqlstate=DATA_EXCEPTION,
        detail=f'Every training row has "{shorten(value)}", so there is nothing to learn.',
        hint="Choose another target, or add rows with other values.",
    )


def _sorted_labels(column: TargetColumn, target_summary: TargetSummary) -> tuple[str, ...]:
    # Of several spellings of a label, the commonest stands for all.
    by_count = sorted(target_summary.labels, key=lambda label: (target_summary.labels[label][0], label))
    labels = {label_key(label, column.numeric, column.ignored): label for label in by_count}
    ranks = {label: rank for rank, label in enumerate(column.order)}

    def order(key: object) -> tuple[Decimal | float, str, str]:
        label = labels[key]
        return key if isinstance(key, Decimal) else ranks.get(label, math.inf), label.casefold(), label

    return tuple(labels[key] for key in sorted(labels, key=order))


def _looks_like_classes(labels: tuple[str, ...], target_summary: TargetSummary) -> bool:
    if not 0 < len(labels) <= min(_MOST_WHOLE_NUMBER_CLASSES, target_summary.finite / 3):
        return False
    return all(isinstance(key := label_key(label, True), Decimal) and key == int(key) for label in labels)


def _check_enough(column: TargetColumn, usable: int, target_summary: TargetSummary) -> None:
    if usable < MIN_ROWS:
        raise UserError(
            f"too few rows to learn from: at least {MIN_ROWS} are needed",
            sqlstate=DATA_EXCEPTION,
            detail=f'The source has {target_summary.rows} rows, of which {usable} have a usable "{column.name}".',
            hint="Add rows. A few hundred make a good start.",
        )
