"""Settles how a target of text is read: as numbers, or as classes whose case and outer blanks may not count."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ....errors import invalid_text_representation, shorten
from ...data import Array, Categorical, Field, ShardedTable
from ...data.collation import LOOSE, Difference, folded
from ...data.notations import is_blank
from ...features import refinement
from ...features.encoders.base import Feature, commonest
from ...features.encoders.evidence import are_related, binned
from ...features.encoders.written import WrittenNumber, as_numbers
from ...features.split import Split
from ...features.targets.classification import Classification
from ...features.targets.summary import MAX_CLASSES, SummariseTarget, TargetColumn, TargetSummary

_BINS = 8
_TEXTS_TO_RECOGNISE = 2000
_FEW_LABELS = 20
_ROWS_IN_A_CLASS = 10
# A symbol, such as "a" or "mW", may well mean something else in another case. These do not.
_LONGEST_SYMBOL = 2
_ANSWERS = frozenset(("y", "n", "yes", "no", "t", "f", "m"))


def settle_numbers(
    table: ShardedTable, column: TargetColumn, summary: TargetSummary, task: str | None, weight: Field | None
) -> tuple[TargetColumn, TargetSummary]:
    """Makes texts that are numbers the column's value, if they must be that or cannot well be classes."""
    stated = column.value is not None and column.value == column.label
    if not (stated or (column.loose and task != Classification.task and len(summary.labels) > _FEW_LABELS)):
        return column, summary
    assert column.label
    rows = {label: count for label, (count, _) in summary.labels.items() if not is_blank(label)}
    counts = {label: rows[label] for label in commonest(rows, _TEXTS_TO_RECOGNISE)}
    found = as_numbers(Feature(column.label, guessed=not stated), counts) if counts else ()
    if stated and counts and not found:
        raise invalid_text_representation(
            f'invalid value for column "{column.name}": "{shorten(next(iter(counts)))}"',
            hint="A regression needs numbers. To predict these texts, give task => 'classification'.",
        )
    # Plain digits that recur are more likely codes, which someone has made a text of for just that reason.
    codes = sum(rows.values()) > _ROWS_IN_A_CLASS * len(rows) and all(own.replace(".", "").isalnum() for own in counts)
    if not found or (codes and not stated):
        return column, summary
    written = cast(WrittenNumber, found[0].derivations[0])
    column = replace(column, value=column.label, loose=False, mark=written.mark, factors=written.factors)
    return column, sum(table.run(SummariseTarget(column, weight)), TargetSummary())


def settle_labels(
    table: ShardedTable, column: TargetColumn, summary: TargetSummary, features: Sequence[Feature], weight: Field | None
) -> tuple[TargetColumn, str]:
    """Returns the column with the differences that its labels ignore, and what to tell the user if any labels join."""
    if not column.loose or len(summary.labels) > MAX_CLASSES:
        return column, ""
    exact, evidence = summary.sorted_labels(column), None
    for difference in LOOSE:
        wider = replace(column, ignored=tuple(dict.fromkeys((*column.ignored, difference))))
        classes = len(summary.sorted_labels(wider))
        if classes < len(summary.sorted_labels(column)):
            evidence = evidence or _LabelSample(table, column, summary, features, weight)
            if classes < 2 or evidence.tells_apart(column.ignored, wider.ignored):
                continue
        column = wider
    joined = len(summary.sorted_labels(column)) < len(exact)
    return column, ", whatever their case and outer blanks" * joined


class _LabelSample:
    """The labels of a sample of rows, and the bins of their features."""

    def __init__(
        self,
        table: ShardedTable,
        column: TargetColumn,
        summary: TargetSummary,
        features: Sequence[Feature],
        weight: Field | None,
    ) -> None:
        self._labels = tuple(summary.labels)
        target = Classification(column=column.name, type=column.label_type, labels=self._labels)
        scalars = [feature for feature in features if feature.field.reading not in ("array", "image")]
        split = Split(target=target, threshold=0, weight=weight)
        columns, self._places = refinement.sample(table, split, scalars, summary.labelled)
        self._bins = [binned(values, _BINS) for values in columns.values()]
        self._has_media = len(scalars) < len(features)

    def tells_apart(self, narrow: tuple[Difference, ...], wide: tuple[Difference, ...]) -> bool:
        """Tells whether the features differ between the spellings of some label.

        A word's spelling often goes with where its row came from, so only features that tell the classes count for it.
        """
        spellings, classes = self._codes(narrow)[0], self._codes(wide)
        telling = [bins for bins in self._bins if are_related(bins, classes[0])]
        symbols = not _ANSWERS.issuperset(classes[1])
        for code, label in enumerate(classes[1]):
            own = classes[0] == code
            counts = np.sort(np.bincount(spellings[own], minlength=2))
            is_symbol = symbols and len(label) <= _LONGEST_SYMBOL
            if not counts[-2]:
                continue
            # Nothing here can look into pictures of letters.
            if is_symbol and self._has_media and counts[-2] > 0.1 * counts[-1]:
                return True
            if any(are_related(bins[own], spellings[own]) for bins in (self._bins if is_symbol else telling)):
                return True
        return False

    def _codes(self, ignored: tuple[Difference, ...]) -> tuple[Array, list[str]]:
        labels = Categorical.of([folded(label, ignored) for label in self._labels])
        return labels.codes[self._places], labels.values
