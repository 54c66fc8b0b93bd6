"""`Target`: what a model predicts, and all that follows from that for its labels, loss, metrics and output."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from ....errors import UserError, datatype_mismatch
from ...data import Array, Field, Rows, show_shape
from .summary import TargetColumn, TargetSummary

NO_LABEL = -1
UNKNOWN_LABEL = -2


@dataclass(frozen=True)
class OutputSpec:
    """One output of a network: its shape without the batch axis, and the name of its last activation."""

    shape: tuple[int | None, ...]
    activation: str


@dataclass(frozen=True)
class OutputColumn:
    """A column that `predict_table` writes from one of a row's `table_scores`.

    With `labels`, the score is a position among them, counted from 1. With a `threshold`, it is a probability, which
    chooses the second label from there on; or, with no labels, gives the probability of the label that it chooses.
    A column that `is_value` is in the target's own units.
    """

    name: str
    score: int = 0
    labels: tuple[str | None, ...] = ()
    threshold: float | None = None
    is_value: bool = False

    def read(self, scores: Array) -> Array:
        """Returns its value in each row of a matrix of `table_scores`, or the position of its label."""
        own = scores[:, self.score]
        if self.threshold is not None:
            above = own >= self.threshold
            own = above + 1 if self.labels else np.where(above, own, 1 - own)
        return own.astype(int) if self.labels else own


class Loss(Protocol):
    """A parsed loss: the name of Keras's class, the name as the user wrote it, and its arguments."""

    @property
    def builtin(self) -> str | None: ...

    @property
    def written(self) -> str: ...

    @property
    def arguments(self) -> Mapping[str, Any]: ...


class Tally(ABC):
    """The sums from which a target's metrics follow. They add up over chunks and segments, in bounded memory."""

    total_loss: Array | float

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    @abstractmethod
    def metrics(self, *, top_5: bool = False) -> dict[str, float]: ...

    def thinned(self) -> Self:
        """Returns a small tally with nearly the same metrics, which is quick to add."""
        return self

    @abstractmethod
    def baseline(self, guess: Sequence[float] | None) -> dict[str, float]:
        """Measures one guess for all the rows: the mean, or the share of each class. None takes it from these rows."""

    @abstractmethod
    def beats(self, baseline: Mapping[str, float], rows: int) -> bool:
        """Tells whether the model is ahead by more than luck explains, or on few rows by a clear margin."""

    def score_weights(self) -> list[tuple[Array, Array, Array]]:
        """Returns for each class that has a curve its probabilities, and the weight of its own and other rows there."""
        return []


class ErrorDetail(ABC):
    """Where the predictions are wrong, for the report: a confusion matrix or residuals. It adds up too."""

    @abstractmethod
    def __add__(self, other: Self) -> Self: ...

    @abstractmethod
    def findings(self, tally: Any) -> dict[str, Any]:
        """Returns its fields of the version's `Findings`."""


class Target(ABC):
    """What a model predicts from its `column`, of that SQL `type`.

    A subclass is a frozen dataclass, whose fields are stored under its `stored_name`, and is listed in `registry.py`.
    """

    task: ClassVar[str]
    stored_name: ClassVar[str]
    # Whether the column is read as a number, and not as a label.
    reads_value: ClassVar[bool]
    # The values that leave a row out, and the trivial guess, for messages.
    unusable: ClassVar[str]
    guessing: ClassVar[str]
    # The metrics of `evaluate`, and the one that is set beside the trivial guess's.
    metric_names: ClassVar[tuple[str, ...]]
    headline_metric: ClassVar[str]
    # The power of the mean loss that `explain` reports.
    loss_power: ClassVar[float]
    # The functions to use in place of one that it has no answer for.
    functions: ClassVar[str]

    column: str
    type: str
    # Its classes, if it has any, and of two the positive one.
    labels: tuple[str | None, ...] = ()
    positive: int | None = None
    # The network learns `(value - center) / scale`.
    center: float = 0.0
    scale: float = 1.0
    # Whether no training row was negative, so that no prediction is.
    non_negative: bool = False
    # The column whose known values have quantiles of their own.
    entity: Field | None = None

    # Choosing it

    @classmethod
    @abstractmethod
    def choose(cls, column: TargetColumn, summary: TargetSummary, task: str | None) -> Self | None:
        """Returns the target if it is the `task`'s or, with none, if it suits the column."""

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def usable_rows(self, summary: TargetSummary) -> int: ...

    @abstractmethod
    def continued(self, found: "Target") -> "Target":
        """Returns this target of an earlier version, for training on in a column whose own target is `found`."""

    def with_decision(self, positive: str | None, threshold: float | None, live: "Target | None") -> "Target":
        """Applies the options `positive_class` and `threshold`, and otherwise those of the deployed version."""
        if positive is None and threshold is None:
            return self
        raise UserError(
            f'option "{"threshold" if positive is None else "positive_class"}" needs a target with two classes',
            hint="Leave the option out.",
        )

    def never_trained(self, summary: TargetSummary, threshold: float) -> tuple[int, ...]:
        """Returns the classes whose rows would all be held out at that threshold."""
        return ()

    # Its values

    @property
    @abstractmethod
    def field(self) -> Field: ...

    @abstractmethod
    def read(self, rows: Rows) -> Array: ...

    @abstractmethod
    def usable(self, values: Array) -> Array:
        """Marks the rows that can be trained on."""

    def labelled(self, values: Array) -> Array:
        """Marks the rows that can be measured, which includes those of a label that the model does not know."""
        return self.usable(values)

    def index(self, label: str | None) -> int:
        return UNKNOWN_LABEL

    def find_class(self, label: str, purpose: str) -> int:
        """Returns the class that a user means. Only a target with `labels` is asked."""
        raise NotImplementedError

    @abstractmethod
    def summarise(self, values: Array) -> Any:
        """Returns a summary of training rows that adds up. The methods that take `trained` get its total."""

    @abstractmethod
    def check_trained(self, trained: Any, say: Callable[[str], None], *, split_by: bool) -> None:
        """Refuses training rows from which nothing can be learned."""

    @abstractmethod
    def encode(self, values: Array) -> Array: ...

    @abstractmethod
    def decode_labels(self, encoded: Array) -> Array:
        """The inverse of `encode`."""

    # The network's head and loss

    @property
    def width(self) -> int:
        """The numbers in a row's prediction."""
        return len(self.labels) or 1

    @abstractmethod
    def head(self, loss: str | None) -> tuple[int, str]:
        """Returns the units and the activation of the last layer of pgfit's own network."""

    @abstractmethod
    def initial_output(self, trained: Any, units: int) -> tuple[float, ...]:
        """Returns what that layer should give at first, before its activation."""

    @abstractmethod
    def default_loss(self, output: OutputSpec) -> str: ...

    @abstractmethod
    def compiled(self, loss: Loss, output: OutputSpec, trained: Any) -> tuple["Target", Mapping[str, Any]]:
        """Returns the target as that output stands for it, and the loss's arguments. Without `trained`, scales stay."""

    def standardised(self, trained: Any) -> "Target":
        return self

    def bounded(self, trained: Any) -> "Target":
        """Returns the target whose predictions keep to a bound that all those training rows keep."""
        return self

    def floor(self, trained: Any, loss: str | None) -> tuple[float, float] | None:
        """Returns that bound in the units of pgfit's own network, and how gradually its output should near it."""
        return None

    def class_weights(self, given: Any, trained: Any) -> tuple[float, ...]:
        raise UserError("class_weight needs a classification task", hint='Use the option "weight_column".')

    def check_output(self, output: OutputSpec) -> None:
        if output.shape not in ((self.width,), (1,) if self.width == 2 else None):
            needs = f"has {self.width} classes" if self.labels else "is one number"
            raise datatype_mismatch(
                f'the architecture\'s output does not match column "{self.column}"',
                detail=f"The last layer gives {show_shape(output.shape)} values per row, but the target {needs}.",
                hint=f'End the network with Dense({self.width}), or set "task".',
            )

    @abstractmethod
    def check(self) -> None:
        """Raises ValueError if its fields, which came from outside, do not fit together."""

    # Predictions

    @abstractmethod
    def decode(self, output: Array) -> Array:
        """Returns the predictions that a network's output stands for."""

    @abstractmethod
    def decode_row(self, output: Sequence[float]) -> list[float]:
        """`decode` for one row, in plain Python."""

    @property
    @abstractmethod
    def answers(self) -> tuple[str, ...]:
        """The results of row-wise scoring that it has."""

    @abstractmethod
    def answer(self, result: str, prediction: Sequence[float], label: str) -> str | None:
        """Returns the text of one of its `answers` for a row."""

    @abstractmethod
    def predicted(self, predictions: Array) -> Array:
        """Returns each row's label or value."""

    def expected(self, predictions: Array) -> Array:
        """Returns each row's answer "value". Only one that has that answer is asked."""
        return predictions

    @property
    @abstractmethod
    def output_columns(self) -> tuple[OutputColumn, ...]: ...

    def with_errors(
        self,
        predictions: Array,
        errors: Array,
        weights: Array,
        *,
        before: tuple[Field, float] | None = None,
        known: Field | None = None,
    ) -> "Target":
        """Calibrates its quantiles on unseen rows, in the network's units. Only one that has that answer is asked.

        With `before`, it is only for rows whose value in that column is lower, and with `known` for those whose value
        in that one the network knows. Where several calibrations suit a row, the last holds.
        """
        raise NotImplementedError

    def quantiles(self, rows: Rows, known: Array, outputs: Array, spreads: Array, shares: Sequence[float]) -> Array:
        """Returns a row of the network's outputs at those shares, for each output and predicted size of its error.

        `known` marks the rows whose `entity` the network knows.
        """
        raise NotImplementedError

    def table_scores(self, predictions: Array) -> Array:
        """Returns the fewest numbers for each row from which its `output_columns` follow."""
        return predictions

    # Measuring

    @abstractmethod
    def tally(self, actual: Array, predictions: Array, weights: Array) -> Tally: ...

    @abstractmethod
    def row_losses(self, actual: Array, predictions: Array) -> Array: ...

    @abstractmethod
    def error_detail(self, rows: Rows, predictions: Array) -> ErrorDetail: ...

    @abstractmethod
    def guess_sums(self, values: Array, weights: Array) -> Array:
        """Returns the weighted sums whose shares of the total weight are the trivial guess."""

    @abstractmethod
    def pair_error(self, values: Array) -> tuple[Callable[[Array], float], float]:
        """Returns the error of guessing each row's value from another row's, as a function of those rows' positions.

        The second result is that error for random rows.
        """


def only_output(outputs: Sequence[OutputSpec]) -> OutputSpec:
    if len(outputs) != 1:
        raise UserError(
            f"the architecture has {len(outputs)} outputs, but fit predicts one column",
            hint="Keep one output, or train it with madlib_keras_fit.",
        )
    return outputs[0]


def finite(metrics: dict[str, float]) -> dict[str, float]:
    """Leaves out what JSON cannot hold."""
    return {name: value for name, value in metrics.items() if math.isfinite(value)}


def is_beyond_luck(gain: float, rows: int) -> bool:
    """Tells whether a gain in each row's log-likelihood makes them all 50 times as likely, as luck rarely does."""
    return gain * rows > math.log(50)
