"""Hyperband's schedule, in exact arithmetic: logarithms and powers in floating point lose whole brackets."""

from dataclasses import dataclass
from fractions import Fraction

from ...errors import UserError


@dataclass(frozen=True)
class Rung:
    """Round `index` of a bracket gives `resource` to that many configurations: the best of its round before."""

    bracket: int
    index: int
    configurations: int
    resource: int


def schedule(most: int, eta: int = 3, skip_last: int = 0) -> list[Rung]:
    """Returns the rungs of each bracket in turn, from the one that starts with the most configurations.

    `most` is the resource of a bracket's last round, the paper's R. A bracket's size is rounded down, as in MADlib,
    where the paper rounds it up.
    """
    if eta < 2:
        raise UserError(f"eta must be at least 2, got {eta}")
    if most < eta:
        raise UserError(f"R must be at least eta, which is {eta}, got {most}")
    top = 1
    while eta ** (top + 1) <= most:
        top += 1
    if not 0 <= skip_last <= top:
        raise UserError(
            f"skip_last must be from 0 to {top}, got {skip_last}",
            detail=f"With R={most} and eta={eta}, the longest bracket has {top + 1} rounds.",
        )
    return [
        Rung(s, i, (top + 1) // (s + 1) * eta ** (s - i), round(Fraction(most, eta ** (s - i))))
        for s in range(top, -1, -1)
        for i in range(s - skip_last + 1)
    ]
