"""A model's labelled rows, and the views of them that the network is run on and whose predictions are averaged."""

from dataclasses import dataclass

import numpy as np

from ...errors import program_limit_exceeded
from ..data import Array
from ..data.hashing import mix
from ..deep_learning.architecture.transformer import TransformerDesign
from ..model import Version, pack_arrays, unpack_arrays
from .inputs import CellEncoder, task_rows

PART = "context"
_ROUNDS = 8
_MOST_COLUMNS = 500
_MOST_CLASSES = 32


def most_rows(design: TransformerDesign) -> int:
    """Every row is in some member's context."""
    return _ROUNDS * design.context


def check_size(design: TransformerDesign, *, rows: int = 0, columns: int = 0, classes: int = 0) -> None:
    limits = {
        "labelled rows": (rows, most_rows(design), "Give a sample of the rows"),
        "encoded columns": (columns, max(_MOST_COLUMNS, design.features), 'Choose fewer with "features"'),
        "classes": (classes, max(_MOST_CLASSES, design.outputs), "Merge the rare classes"),
    }
    for what, (found, most, advice) in limits.items():
        if found > most:
            raise program_limit_exceeded(
                f"a prior-fitted model takes up to {most} {what}, and the source has more",
                hint=f'{advice}, or leave "architecture" out to train a network.',
            )


@dataclass(frozen=True)
class Context:
    """A model's labelled rows.

    `values` has a row for each row. `labels` are class numbers, or the target as it is encoded.
    """

    values: Array
    labels: Array
    style: Array

    @classmethod
    def sorted(cls, values: Array, labels: Array, style: Array) -> "Context":
        """Forgets the order of the rows, so that the subsets do not depend on it."""
        order = np.lexsort([*values.T, labels])
        return cls(values[order], labels[order], style)

    @classmethod
    def of(cls, version: Version) -> "Context":
        return cls(*unpack_arrays(version.parts[PART]))

    def part(self) -> dict[str, bytes]:
        return {PART: pack_arrays([self.values, self.labels, self.style])}


class Member:
    """Some rows and columns of a context.

    For classes, `slots` gives each its output of the network; those not `singled` out share the last. A quantity is
    standardised anew, and if `slots` is [1], turned upside down.
    """

    def __init__(self, design: TransformerDesign, context: Context, rows: Array, columns: Array, slots: Array) -> None:
        self._design, self._context, self.rows, self.columns, self.slots = design, context, rows, columns, slots
        self._encoder, labels = CellEncoder(self._by_column(context.values[rows])), context.labels[rows]
        self.singled = np.flatnonzero(np.bincount(slots)[slots] == 1)
        self.center, self.scale = labels.mean(), (labels.std() or 1e-6) * (-1 if slots[0] else 1)
        self.known = self.labels(labels)

    def cells(self, values: Array) -> Array:
        return np.ascontiguousarray(self._encoder.cells(self._by_column(values), self._design.features))

    def labels(self, labels: Array) -> Array:
        return np.asarray(self.slots[labels] if self._design.classifies else (labels - self.center) / self.scale)

    def task(self, rows: int, queries: Array | None = None) -> Array:
        values = self._context.values[self.rows]
        cells = self.cells(values if queries is None else np.concatenate([values, queries]))
        return task_rows(self._design, cells, self.known, self._context.style, rows)

    def _by_column(self, values: Array) -> Array:
        return values[:, self.columns].T.astype(np.float64)


def members(design: TransformerDesign, context: Context, classes: int) -> list[Member]:
    """Each round turns the classes, or the sign, one step further, and takes other subsets if there must be any.

    The columns need no such turn: the network gives the same for any order of them.
    """
    count, columns = len(context.labels), _distinct(context.values)
    whole = count <= design.context and len(columns) <= design.features
    rounds = _ROUNDS if not whole else 2 if not design.classifies or classes > design.outputs else classes
    order, evidence, made = _draws(0, count).argsort(), _evidence(context, classes)[columns], []
    for turn in range(rounds):
        rows = np.roll(order, -(turn * count // rounds))[: design.context]
        # This draws columns without replacement, each with a chance that grows with its evidence.
        drawn = columns[np.argsort(-np.log(_draws(turn + 1, len(columns))) / (1 + evidence))[: design.features]]
        made += [Member(design, context, rows, drawn, slots) for slots in _slots(design, classes, turn)]
    return made


def _slots(design: TransformerDesign, classes: int, turn: int) -> list[Array]:
    if classes <= design.outputs:
        return [(np.arange(classes) + turn) % classes if design.classifies else np.array([turn % 2])]
    places, step = _draws(_ROUNDS + turn + 1, classes).argsort(), design.outputs - 1
    # The last group is filled up from the first, so that each has a single slot for all the other classes.
    return [np.minimum((places - first) % classes, step) for first in range(0, classes, step)]


def _draws(stream: int, count: int) -> Array:
    """Unlike NumPy's generators, these cannot change from one release to the next."""
    return np.asarray(((mix(np.arange(1, count + 1, dtype=np.uint64) + np.uint64(stream << 32)) >> 12) + 0.5) / 2.0**52)


def _distinct(values: Array) -> Array:
    """Leaves out the second column of a category with two values."""
    opposite = (values[:, 1:] + values[:, :-1] == 1).all(axis=0)
    return np.flatnonzero(np.append(True, ~opposite))


def _evidence(context: Context, classes: int) -> Array:
    """Returns the rows times each column's squared correlation with the target, which chance makes about 1."""
    targets = np.eye(classes)[context.labels] if classes else context.labels[:, None]
    x, y = (own - own.mean(axis=0) for own in (np.nan_to_num(context.values.astype(np.float64).clip(-4, 4)), targets))
    return np.asarray(((x.T @ y) ** 2 / (np.outer(x.var(axis=0), y.var(axis=0)) * len(x) + 1e-12)).max(axis=1))
