"""How MADlib's preprocessors order classes and size buffers."""

import math
from collections.abc import Collection, Sequence
from decimal import Decimal

from ....errors import program_limit_exceeded
from ...features.targets.summary import label_key

_VALUES_PER_BUFFER = 75_000_000
_LARGEST_BUFFER_BYTES = 1_000_000_000
_FEW_CLASSES = 20


def class_order(labels: Collection[str | None], numeric: bool) -> list[str | None]:
    """NULL comes first. Numbers sort by value, and the rest by the code points of their quoted SQL literals."""

    def order(label: str) -> tuple[Decimal | float, str]:
        if numeric:
            key = label_key(label, numeric)
            return key if isinstance(key, Decimal) else -math.inf if label == "-Infinity" else math.inf, label
        return 0, "E" * ("\\" in label) + "'" + label.replace("\\", "\\\\").replace("'", "''") + "'"

    texts = sorted((label for label in labels if label is not None), reverse=True)
    distinct = {label_key(label, numeric): label for label in texts}
    return [*[None] * (None in labels), *sorted(distinct.values(), key=order)]


def without_padding(classes: Sequence[str | None]) -> tuple[str | None, ...]:
    """Only a NULL in first position is a class; later ones are spare slots."""
    return tuple(label for slot, label in enumerate(classes) if label is not None or slot == 0)


def are_measurements(labels: Collection[str | None], rows: int) -> bool:
    """Tells a float or numeric column of quantities from one of class codes, such as 4.0, 4.2 and 5.0."""
    keys = [label_key(label, True) for label in labels if label is not None]
    fractional = any(isinstance(key, Decimal) and key != int(key) for key in keys)
    return fractional + (len(keys) > _FEW_CLASSES) + (len(keys) > rows / 2) >= 2


def buffer_size(asked: int | None, rows: int, segments: int, inputs: Sequence[int], targets: Sequence[int]) -> int:
    """Takes the number of values in a row of each input and target, and evens the buffers out over the segments."""
    wanted = min(asked or math.ceil(min(_VALUES_PER_BUFFER / max(inputs), rows / segments)), rows)
    buffers = segments * -(-rows // (wanted * segments))
    size = -(-rows // buffers)
    if 4 * size * sum((*inputs, *targets)) > _LARGEST_BUFFER_BYTES:
        raise program_limit_exceeded(
            f"a buffer of {size} rows would be larger than 1 GB",
            hint=f"Give a buffer_size of at most {_LARGEST_BUFFER_BYTES // (4 * sum((*inputs, *targets)))}.",
        )
    return size
