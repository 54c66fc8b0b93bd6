"""Hyperband: its schedule, and the successive halving within each bracket."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Generic, TypeVar

from ...errors import UserError

Candidate = TypeVar("Candidate")


@dataclass(frozen=True)
class Rung:
    """One round of a bracket, which gives `resource` to that many configurations: the best of the round before."""

    bracket: int
    index: int
    configurations: int
    resource: int


@dataclass
class Bracket(Generic[Candidate]):
    """One run of successive halving: the `rungs` that are left, and the `candidates` to train on the first of them."""

    rungs: Sequence[Rung]
    candidates: Iterable[Candidate]

    def promote(self, trained: Iterable[Candidate], loss: Callable[[Candidate], float]) -> None:
        """Moves the best on to the next rung, or keeps only the winner. The others are let go as they arrive."""
        self.rungs = self.rungs[1:]
        self.candidates = heapq.nsmallest(self.rungs[0].configurations if self.rungs else 1, trained, key=loss)


def by_bracket(rungs: Iterable[Rung]) -> list[list[Rung]]:
    return [list(own) for _, own in itertools.groupby(rungs, lambda rung: rung.bracket)]


def schedule(max_resource: int, eta: int = 3, skip_last: int = 0) -> list[Rung]:
    """Returns the rungs of each bracket in turn, from the one that starts with the most configurations.

    `max_resource` is that of a bracket's last round, the paper's R. A bracket's size is rounded down, as in MADlib,
    where the paper rounds it up. The arithmetic is exact: floating-point logarithms and powers lose whole brackets.
    """
    if eta < 2:
        raise UserError(f"eta must be at least 2, got {eta}")
    if max_resource < eta:
        raise UserError(f"R must be at least eta, which is {eta}, got {max_resource}")
    top = 1
    while eta ** (top + 1) <= max_resource:
        top += 1
    if not 0 <= skip_last <= top:
        raise UserError(
            f"skip_last must be from 0 to {top}, got {skip_last}",
            detail=f"With R={max_resource} and eta={eta}, the longest bracket has {top + 1} rounds.",
        )
    return [
        Rung(s, i, (top + 1) // (s + 1) * eta ** (s - i), round(Fraction(max_resource, eta ** (s - i))))
        for s in range(top, -1, -1)
        for i in range(s - skip_last + 1)
    ]
