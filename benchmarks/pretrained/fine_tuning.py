"""A fine-tuned encoder on all labelled film reviews, beside TF-IDF with logistic regression.

FIRST_SEED lets the seeds, which take minutes each, run apart.
"""

import os
from collections.abc import Iterator

from ..harness import Bench
from .common import TEXT_ENCODER, films, lead, measured, pull, split, tf_idf_accuracy

_MOST_MINUTES = 15


def run(bench: Bench) -> Iterator[str]:
    encoder, first, pairs = pull(bench, TEXT_ENCODER), int(os.environ.get("FIRST_SEED", 0)), []
    for seed in range(first, first + bench.repeats):
        training, test = split(films().sample(frac=min(bench.scale, 1), random_state=0), seed)
        with bench.connect() as connection:
            ours = measured(
                connection, training, test, {"encoders": {"body": encoder}, "fine_tune": True, "seed": seed}
            )
        pairs.append((ours["accuracy"], tf_idf_accuracy(training, test)))
        minutes = ours["seconds"] / 60
        yield (
            f"seed {seed}: accuracy {pairs[-1][0]:.2%}, TF-IDF {pairs[-1][1]:.2%}; the fit took {minutes:.1f} minutes "
            f"(at most {_MOST_MINUTES}: {'met' if minutes <= _MOST_MINUTES else 'MISSED'})"
        )
    yield f"film reviews, {len(training):,} labels, {encoder} fine-tuned: {lead(pairs, 'TF-IDF', 5)}"
