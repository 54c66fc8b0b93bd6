"""A frozen encoder on 300 labelled images of Fashion-MNIST, beside the network from scratch."""

import os
from collections.abc import Iterator

import numpy as np

from .. import workloads
from ..harness import Bench
from ..images import load_files
from .common import lead, pull

_ENCODER = os.environ.get("IMAGE_ENCODER", "facebook/dinov2-small")
_LABELS, _TESTED = 300, 1000


def run(bench: Bench) -> Iterator[str]:
    encoder, pairs, training = pull(bench, _ENCODER), [], workloads.fashion_mnist("train")
    with bench.connect() as connection:
        connection.rows("DROP TABLE IF EXISTS garments_tested")
        load_files(connection, "garments_tested", *(array[:_TESTED] for array in workloads.fashion_mnist("t10k")))
        for seed in range(bench.repeats):
            chosen, accuracies = np.random.default_rng(seed).choice(len(training[0]), _LABELS, replace=False), []
            connection.rows("DROP TABLE IF EXISTS garments")
            load_files(connection, "garments", *(array[chosen] for array in training))
            for options in ({"encoders": {"x": encoder}}, {}):
                connection.fit("garment", "garments", "y", options | {"seed": seed}, task="classification")
                metrics = dict(connection.rows("SELECT * FROM madlib.evaluate('garment', 'garments_tested')"))
                accuracies.append(metrics["accuracy"])
                connection.rows("SELECT madlib.drop_model('garment')")
            pairs.append(tuple(accuracies))
    yield f"Fashion-MNIST, {_LABELS} labels, {encoder} frozen: {lead(pairs, 'from scratch', 3)}"
