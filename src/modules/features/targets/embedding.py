"""The target of a pretrained encoder."""

from dataclasses import dataclass

from .regression import Regression


@dataclass(frozen=True, kw_only=True)
class Embedding(Regression):
    """A vector for each text or image. `pgfit pull` makes it, so it is no task of `fit`."""

    task = "embedding"
    stored_name = "Embedding"

    column: str = ""
    type: str = "real[]"
