"""A model version as it is stored, and `ModelKind`: what its parts are, how it scores, and how it is checked."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from ...errors import UserError
from ..data import Array, Executor
from ..features.encoding import Encoding
from ..features.targets.base import Target
from .serialization import read_encoding

FORMAT = 2


class Scorer(ABC):
    """Runs a version's network on encoded inputs."""

    # Whether it answers `members` or `quantiles`, from either of which a regression has its quantiles.
    has_distribution = False

    @abstractmethod
    def score(self, inputs: Sequence[Array], executor: Executor) -> list[Array]:
        """Returns the network's outputs for many rows."""

    def score_row(self, inputs: Sequence[Array], executor: Executor, output: int = 0) -> Array:
        return self.score(inputs, executor)[output]

    def members(self, inputs: Sequence[Array], executor: Executor) -> tuple[Array, Array]:
        """Returns the network's output and its members' outputs, if it is an ensemble whose members have folds."""
        raise NotImplementedError

    def quantiles(self, inputs: Sequence[Array], shares: Sequence[float]) -> Array | None:
        """Returns a row of outputs at those shares for each row, if the network predicts a whole distribution."""
        return None

    def contributions(self, inputs: Sequence[Array]) -> Array | None:
        """Returns by row and by column the sizes in whose proportions a prediction is explained, if it knows them."""
        return None


class ModelKind(ABC):
    """A kind of version. Its one instance is listed by its stored `name` in `exchange/kinds.py`."""

    name: ClassVar[str]
    # The parts that scoring needs where the version's `runtime` is "onnx". None stands for all.
    scoring_parts: ClassVar[tuple[str, ...] | None] = None
    # Whether it is one Keras network, which has layers to embed with, weights to start from, and files of its own.
    is_network: ClassVar[bool] = False
    # Why it does not predict, if it does not.
    refusal: ClassVar[UserError | None] = None

    @abstractmethod
    def scorer(self, version: "Version") -> Scorer: ...

    def runtime(self, version: "Version") -> str:
        """Returns "onnx", or "keras" if scoring needs a worker."""
        return "onnx"

    @abstractmethod
    def admitted(self, given: "Version", executor: Executor) -> "Version":
        """Parses, checks and writes anew the parts of a version that a role has supplied, and converts its network."""

    def attached(self, encoding: Encoding, parts: Mapping[str, bytes]) -> Encoding:
        """Gives a stored encoding its `shared_parts`, if this kind may have any."""
        return encoding

    def promoted(self, checkpoint: "Version", executor: Executor) -> "Version":
        """Makes a version of a checkpoint, if its kind is trained."""
        raise NotImplementedError

    def check_predicts(self) -> None:
        if self.refusal:
            raise UserError(**self.refusal.fields())


@dataclass(frozen=True)
class Version:
    """A kind, a format number and named binary parts, none of which is a pickle. Every kind has the part "encoding"."""

    parts: Mapping[str, bytes]
    kind: ModelKind
    format: int = FORMAT

    def with_parts(self, parts: Mapping[str, bytes]) -> "Version":
        return replace(self, parts={**self.parts, **parts})

    def without(self, *names: str) -> "Version":
        return replace(self, parts={name: data for name, data in self.parts.items() if name not in names})

    @property
    def encoding(self) -> Encoding:
        return self._decoded[0]

    @property
    def target(self) -> Target:
        return self._decoded[1]

    @cached_property
    def _decoded(self) -> tuple[Encoding, Target]:
        encoding, target = read_encoding(self.parts["encoding"])
        return self.kind.attached(encoding, self.parts), target
