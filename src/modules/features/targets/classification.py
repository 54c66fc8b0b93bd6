"""Classification: a model gives the probability of each class."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np

from ....errors import UserError, data_error, datatype_mismatch, listing, program_limit_exceeded, shorten
from ...data import Array, Field, Rows
from ...data.collation import Difference
from .base import NO_LABEL, UNKNOWN_LABEL, Loss, OutputColumn, OutputSpec, Tally, Target
from .class_metrics import ClassTally, Confusion, log_losses
from .summary import MAX_CLASSES, TargetColumn, TargetSummary, constant_target, is_label, label_key


@dataclass(frozen=True, kw_only=True)
class Classification(Target):
    """One of the `labels`, which cast to the SQL `type`. Of two, `positive` is predicted from `threshold` on."""

    task = "classification"
    stored_name = "Classes"
    reads_value = False
    unusable = "NULL"
    guessing = "always guessing the commonest class"
    metric_names = (
        "accuracy", "balanced_accuracy", "precision", "recall", "f1", "roc_auc", "pr_auc", "log_loss", "top_5_accuracy",
    )  # fmt: skip
    headline_metric = "accuracy"
    loss_power = 1
    functions = "predict or predict_proba"

    column: str
    type: str
    labels: tuple[str | None, ...]
    numeric: bool = False
    positive: int | None = None
    threshold: float = 0.5
    logits: bool = False
    ignored: tuple[Difference, ...] = ()

    @classmethod
    def choose(cls, column: TargetColumn, summary: TargetSummary, task: str | None) -> Self | None:
        if not column.label or task not in (None, cls.task):
            return None
        summary.check_enough(column, summary.labelled)
        labels = summary.sorted_labels(column)
        if len(labels) < 2:
            raise constant_target(column.name, labels[0])
        if len(labels) > MAX_CLASSES or (task is None and len(labels) > 0.9 * summary.labelled):
            condition = program_limit_exceeded if len(labels) > MAX_CLASSES else datatype_mismatch
            raise condition(
                f'target column "{column.name}" has too many different values to be classes',
                detail=f"A model has at most {MAX_CLASSES} classes, and needs several rows of each.",
                hint="To predict a quantity, make the target a number in a query, and give task => 'regression'.",
            )
        name, type, positive = column.name, column.label_type, 1 if len(labels) == 2 else None
        return cls(
            column=name, type=type, labels=labels, numeric=column.numeric, positive=positive, ignored=column.ignored
        )

    def describe(self) -> str:
        task = f'classification of "{self.column}" into {len(self.labels)} classes: {listing(map(str, self.labels))}'
        if self.positive is None:
            return task
        return (
            f"{task}. The positive class is {listing([str(self.labels[self.positive])])}: precision, recall and "
            '"probability" are about it, unless "positive_class" names the other'
        )

    def usable_rows(self, summary: TargetSummary) -> int:
        return summary.labelled

    def continued(self, found: Target) -> Target:
        if unknown := [str(label) for label in found.labels if self.index(label) < 0]:
            raise datatype_mismatch(
                f'"{found.column}" has classes that the earlier model has no output for',
                detail=f"They are {listing(unknown)}.",
                hint='Leave those rows out, or fit without "warm_start".',
            )
        return replace(self, column=found.column)

    def with_decision(self, positive: str | None, threshold: float | None, live: Target | None) -> Target:
        if self.positive is None:
            return super().with_decision(positive, threshold, live)
        index = None if positive is None else self.find_class(positive, "positive_class")
        chosen = replace(self, positive=self.positive if index is None else index)
        if isinstance(live, Classification) and live.positive is not None:
            # The deployed version's threshold holds as long as it is about the same class.
            kept = self.index(live.labels[live.positive])
            if kept >= 0 and index in (None, kept):
                chosen = replace(self, positive=kept, threshold=live.threshold)
        return chosen if threshold is None else replace(chosen, threshold=threshold)

    def never_trained(self, summary: TargetSummary, threshold: float) -> tuple[int, ...]:
        trained = {self.index(label) for label, (_, draw) in summary.labels.items() if draw >= threshold}
        return tuple(sorted(set(range(len(self.labels))) - trained))

    @property
    def field(self) -> Field:
        return Field(self.column, "text")

    def read(self, rows: Rows) -> Array:
        column = rows.categorical(self.field)
        return np.array([self.index(label) for label in column.values], np.int64)[column.codes]

    def usable(self, values: Array) -> Array:
        return values >= 0

    def labelled(self, values: Array) -> Array:
        return np.not_equal(values, NO_LABEL)

    def index(self, label: str | None) -> int:
        if label is None:
            return self.labels.index(None) if None in self.labels else NO_LABEL
        otherwise = UNKNOWN_LABEL if is_label(label, self.numeric) else NO_LABEL
        return self._indexes.get(label_key(label, self.numeric, self.ignored), otherwise)

    @cached_property
    def _indexes(self) -> dict[object, int]:
        known = ((i, label) for i, label in enumerate(self.labels) if label is not None)
        return {label_key(label, self.numeric, self.ignored): i for i, label in known}

    def find_class(self, label: str, purpose: str) -> int:
        """Takes the label itself or, if that is unambiguous, the label in another case."""
        if (index := self.index(label)) >= 0:
            return index
        spelling = {"t": "true", "f": "false"}.get(label.lower(), label) if self.type == "boolean" else label
        known = {i: own for i, own in enumerate(self.labels) if own is not None}
        alike = [i for i, own in known.items() if own.casefold() == spelling.casefold()]
        if len(alike) != 1:
            raise UserError(
                f'{purpose} "{shorten(label)}" is not a class of "{self.column}"',
                hint=f"The classes are {listing(known.values())}.",
            )
        return alike[0]

    def summarise(self, values: Array) -> Array:
        return np.bincount(values, minlength=len(self.labels))

    def check_trained(self, trained: Array, say: Callable[[str], None], *, split_by: bool) -> None:
        """Moving a class's rows to training, as a random split does, would cut through the groups or the time."""
        absent = [str(label) for label, count in zip(self.labels, trained, strict=True) if split_by and not count]
        if len(absent) >= len(self.labels) - 1:
            raise data_error(
                f'the rows that "split_by" leaves to train on have only one class of "{self.column}"',
                detail=f"They have no {listing(absent)}.",
                hint='Lower "validation_fraction", or split by another column.',
            )
        if absent:
            say(f"no training row has the class {listing(absent)}")

    def encode(self, values: Array) -> Array:
        return values

    def decode_labels(self, encoded: Array) -> Array:
        return encoded.astype(np.int64)

    def head(self, loss: str | None) -> tuple[int, str]:
        units = 1 if len(self.labels) == 2 and "Categorical" not in str(loss) else len(self.labels)
        return units, "linear" if "Hinge" in str(loss) else "sigmoid" if units == 1 else "softmax"

    def initial_output(self, trained: Array, units: int) -> tuple[float, ...]:
        """A network that starts at the classes' frequencies need not bend its features to learn that one is rare."""
        logs = np.log(trained + 0.5)
        return tuple((logs - logs[0])[-units:].round(1).tolist())

    def default_loss(self, output: OutputSpec) -> str:
        return "BinaryCrossentropy" if output.shape == (1,) else "SparseCategoricalCrossentropy"

    def compiled(self, loss: Loss, output: OutputSpec, trained: Array | None) -> tuple[Target, Mapping[str, Any]]:
        if output.shape == (1,) and "Categorical" in str(loss.builtin):
            raise UserError(
                f'loss "{loss.written}" needs an output for each class, but the architecture has one',
                hint="Use binary_crossentropy, or end the network with Dense(2, activation='softmax').",
            )
        target = replace(self, logits=output.activation not in ("softmax", "sigmoid"))
        from_logits = target.logits and "Crossentropy" in str(loss.builtin)
        return target, {**loss.arguments, "from_logits": True} if from_logits else loss.arguments

    def class_weights(self, given: Any, trained: Array) -> tuple[float, ...]:
        if given == "balanced":
            return tuple(int(trained.sum()) / (len(self.labels) * max(count, 1)) for count in trained.tolist())
        weights = [1.0] * len(self.labels)
        # Keras's keys are class numbers. They count as such only where they are not all labels.
        by_number = any(self.index(str(key)) < 0 for key in given) and all(key in range(len(weights)) for key in given)
        for key, weight in given.items():
            weights[int(key) if by_number else self.find_class(str(key), "class_weight")] = weight
        return tuple(weights)

    def check(self) -> None:
        places = [self.index(label) for label in self.labels]
        if len(places) < 2 or places != list(range(len(places))):
            raise ValueError("there must be two or more different labels")
        if self.positive not in ((0, 1) if len(places) == 2 else (None,)):
            raise ValueError("only one of two classes is positive")

    def decode(self, output: Array) -> Array:
        """Returns each row's probabilities, in the order of the labels."""
        scores = output.reshape(len(output), -1)[:, : len(self.labels)].astype(np.float64)
        if scores.shape[1] == 1:
            scores = np.concatenate([np.zeros_like(scores) if self.logits else 1 - scores, scores], axis=1)
        if self.logits:
            scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-300))

    def decode_row(self, output: Sequence[float]) -> list[float]:
        scores = output[: len(self.labels)]
        if len(scores) == 1:
            scores = [0 if self.logits else 1 - scores[0], scores[0]]
        if self.logits:
            highest = max(scores)
            scores = [math.exp(score - highest) for score in scores]
        total = max(sum(scores), 1e-300)
        return [score / total for score in scores]

    def decide(self, probabilities: Array) -> Array:
        if self.positive is None:
            return np.asarray(probabilities.argmax(axis=1))
        return np.where(probabilities[:, self.positive] >= self.threshold, self.positive, 1 - self.positive)

    def decide_row(self, probabilities: Sequence[float]) -> int:
        if self.positive is None:
            return probabilities.index(max(probabilities))
        return self.positive if probabilities[self.positive] >= self.threshold else 1 - self.positive

    @property
    def answers(self) -> tuple[str, ...]:
        return ("prediction", "probability", "probabilities", *["value"] * bool(self._values))

    @cached_property
    def _values(self) -> list[float]:
        """The classes as numbers, if they all are."""
        keys = [label and label_key(label, self.numeric) for label in self.labels]
        values = [float(key) for key in keys if isinstance(key, Decimal)]
        return values if len(values) == len(keys) else []

    def answer(self, result: str, prediction: Sequence[float], label: str) -> str | None:
        if result == "prediction":
            return self.labels[self.decide_row(prediction)]
        if result == "value":
            return repr(sum(value * chance for value, chance in zip(self._values, prediction, strict=True)))
        if result == "probability":
            return repr(prediction[self.find_class(label, "label")])
        return json.dumps(dict(zip(self.labels, prediction, strict=True)), ensure_ascii=False)

    def predicted(self, predictions: Array) -> Array:
        return np.array(self.labels, object).take(self.decide(predictions))

    def expected(self, predictions: Array) -> Array:
        return np.asarray(predictions @ np.array(self._values))

    @property
    def output_columns(self) -> tuple[OutputColumn, ...]:
        if self.positive is None:
            return OutputColumn("prediction", labels=self.labels), OutputColumn("confidence", score=1)
        labels, threshold = (self.labels[1 - self.positive], self.labels[self.positive]), float(self.threshold)
        prediction = OutputColumn("prediction", labels=labels, threshold=threshold)
        return prediction, OutputColumn("confidence", threshold=threshold), OutputColumn("probability")

    def table_scores(self, predictions: Array) -> Array:
        if self.positive is not None:
            return predictions[:, self.positive]
        return np.stack([self.decide(predictions) + 1, predictions.max(axis=1)], axis=1)

    def tally(self, actual: Array, predictions: Array, weights: Array) -> Tally:
        return ClassTally.of(actual, self.decide(predictions), predictions, weights, self.positive)

    def row_losses(self, actual: Array, predictions: Array) -> Array:
        return log_losses(np.where(actual >= 0, predictions[np.arange(len(actual)), actual], 0))

    def error_detail(self, rows: Rows, predictions: Array) -> Confusion:
        return Confusion.of(self, rows.categorical(self.field), self.decide(predictions))

    def guess_sums(self, values: Array, weights: Array) -> Array:
        return np.bincount(values, weights, len(self.labels))

    def pair_error(self, values: Array) -> tuple[Callable[[Array], float], float]:
        by_chance = len(values) - float((np.bincount(values) ** 2).sum()) / len(values)
        return lambda others: float(np.count_nonzero(values - values[others])), by_chance
