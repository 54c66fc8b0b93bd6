"""`Links`: which rows are near-copies of each other, kept as hashes, so that a version knows its groups again."""

import base64
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .hashing import mix
from .rows import Array

_TAG = np.uint64(0xFFFF)


@dataclass(frozen=True, repr=False)
class Links:
    """Sorted numbers in base 64. Each has 48 bits of a row's hash, and then 16 that are the tag of its group.

    Any other row is a group by itself. Unless the links are `complete`, it may have copies that nobody has looked for.
    """

    entries: str = ""
    complete: bool = True

    @classmethod
    def of(cls, keys: Array, groups: Array, earlier: "Links | None", *, complete: bool) -> "Links":
        """Takes the hashes of rows and the numbers of their groups. A group keeps the tag of its `earlier` links."""
        tags, known = (earlier or cls()).tags(keys)
        lowest = np.full(groups.max(initial=0) + 1, 2 * _TAG + 1, np.uint64)
        np.minimum.at(lowest, groups, np.where(known, tags, tags + _TAG + 1))
        entries = (mix(keys) & ~_TAG) | (lowest[groups] & _TAG)
        needed = np.bincount(groups)[groups] > complete
        return cls(base64.b64encode(np.unique(entries[needed]).astype("<u8").tobytes()).decode(), complete)

    def tags(self, keys: Array) -> tuple[Array, Array]:
        """Returns the tag of each row's group, and marks the rows that are listed."""
        hashes = mix(keys)
        if not len(entries := self._entries):
            return hashes & _TAG, np.zeros(len(keys), bool)
        found = entries[np.searchsorted(entries, hashes & ~_TAG).clip(0, len(entries) - 1)]
        known = (found ^ hashes) <= _TAG
        return np.where(known, found, hashes) & _TAG, known

    @cached_property
    def _entries(self) -> Array:
        return np.frombuffer(base64.b64decode(self.entries), "<u8")

    def __post_init__(self) -> None:
        """Raises ValueError for entries that came from outside, and are none."""
        self._entries  # noqa: B018
