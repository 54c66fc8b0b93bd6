"""Pretrained encoders. Each module here also runs by itself, and `--repeats` is the number of seeds."""

from collections.abc import Iterator

from ..harness import Bench
from . import agreement, few_labels, fine_tuning, images, other_texts, speed


def run(bench: Bench) -> Iterator[str]:
    for part in (agreement, few_labels, other_texts, images, fine_tuning, speed):
        yield from part.run(bench)
