"""A frozen encoder on 300 labelled film reviews, beside TF-IDF with logistic regression."""

from collections.abc import Iterator

from ..harness import Bench
from .common import TEXT_ENCODER, films, lead, measured, pull, split, tf_idf_accuracy


def run(bench: Bench) -> Iterator[str]:
    encoder, (pool, test), pairs = pull(bench, TEXT_ENCODER), split(films(), 0), []
    with bench.connect() as connection:
        for seed in range(bench.repeats):
            training = pool.sample(300, random_state=seed)
            ours = measured(connection, training, test, {"encoders": {"body": encoder}, "seed": seed})
            pairs.append((ours["accuracy"], tf_idf_accuracy(training, test)))
    yield f"film reviews, 300 labels, {encoder} frozen: {lead(pairs, 'TF-IDF', 5)}"
