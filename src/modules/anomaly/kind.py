"""The kind of version that detects anomalies. It scores in NumPy.

| Part     | Holds                                                                                     |
| encoding | as in any version, with an input for each column that is read                             |
| detector | safetensors: the fields of the `Detector`, and then those of each input's `Block`, in order |
"""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from ..data import Array, Executor
from ..features.encoding import Encoding
from ..features.targets.anomaly import Anomaly
from ..model import ModelKind, Scorer, Version, checks, pack_arrays, unpack_arrays
from ..model.serialization import encoding_part
from .blocks import Block, groups
from .detector import Detector


class AnomalyScorer(Scorer):
    def __init__(self, version: Version) -> None:
        arrays, first, step = unpack_arrays(version.parts["detector"]), len(fields(Detector)), len(fields(Block))
        self.detector = Detector(**{field.name: array for field, array in zip(fields(Detector), arrays, strict=False)})
        self.blocks = [Block(*arrays[start : start + step]) for start in range(first, len(arrays), step)]
        encoding = version.encoding
        columns = [encoding.fields.index(encoding.sources[input.parts[0].fields[0]]) for input in encoding.inputs]
        # The source's column that each group of numbers comes from.
        self._columns = np.repeat(columns, [block.group_count for block in self.blocks])

    def score(self, inputs: Sequence[Array], executor: Executor) -> list[Array]:
        return [self.detector.percentiles(np.concatenate(groups(self.blocks, inputs), axis=1))[:, None]]

    def contributions(self, inputs: Sequence[Array]) -> Array:
        parts = self.detector.contributions(np.concatenate(groups(self.blocks, inputs), axis=1))
        by_column = np.zeros((self._columns.max() + 1, len(parts)))
        np.add.at(by_column, self._columns, parts.T)
        return by_column.T


class AnomalyModel(ModelKind):
    name = "anomaly"
    scoring_parts = ("encoding", "detector")

    def scorer(self, version: Version) -> Scorer:
        return AnomalyScorer(version)

    def admitted(self, given: Version, executor: Executor) -> Version:
        encoding, target = checks.checked_columns(given)
        with checks.reading("the model's detector"):
            checks.require(target == Anomaly(), "it has a target")
            checks.check_inputs(encoding, [input.shape for input in encoding.inputs])
            checks.check_finite(unpack_arrays(given.parts["detector"]))
            scorer, samples = AnomalyScorer(given), checks.sample_inputs(encoding)
            answers = scorer.score(samples, executor)[0], scorer.contributions(samples)
            checks.require(all(np.isfinite(own).all() for own in answers), "it gives numbers that are not finite")
        return anomaly_version(encoding, scorer.blocks, scorer.detector)


ANOMALY = AnomalyModel()


def anomaly_version(encoding: Encoding, blocks: Sequence[Block], detector: Detector) -> Version:
    owners: list[Detector | Block] = [detector, *blocks]
    arrays = [getattr(own, field.name) for own in owners for field in fields(own)]
    return Version(encoding_part(encoding, Anomaly()) | {"detector": pack_arrays(arrays)}, ANOMALY)
