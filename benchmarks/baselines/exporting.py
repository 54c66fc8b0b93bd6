"""Takes the table of `tables.mixed` out by binary COPY and encodes it, all without a Python loop over rows."""

import io
from typing import Any

import numpy as np

NUMBERS = [*(f"f{i}" for i in range(12)), "m0", "m1", "m2", *(f"i{i}" for i in range(5)), "n0", "n1", "b0", "b1", "day"]
TEXTS = [f"t{i}" for i in range(5)]
_DAY = 86400.0
_SIGNATURE, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
# Every value gets a fixed width, so that the whole stream is one NumPy array.
_EXPORTED = {
    "id": ("id", ">i4"),
    **{name: (name, ">f8") for name in NUMBERS if name[0] == "f"},
    **{name: (f"coalesce({name}, 'NaN')", ">f8") for name in NUMBERS if name[0] == "m"},
    **{name: (name, ">i4") for name in NUMBERS if name[0] == "i"},
    **{name: (f"{name}::float8", ">f8") for name in NUMBERS if name[0] == "n"},
    **{name: (name, "?") for name in ("b0", "b1", "y")},
    "day": ("day - DATE '1970-01-01'", ">i4"),
    **{name: (f"{name}::char(8)", "u8") for name in TEXTS},
}


def _layout(types: dict[str, str]) -> np.dtype:
    fields = [field for name, type in types.items() for field in ((f"{name} length", ">i4"), (name, type))]
    return np.dtype([("count", ">i2"), *fields])


def export(cursor: Any, table: str) -> dict[str, np.ndarray]:
    buffer, values = io.BytesIO(), ", ".join(value for value, _ in _EXPORTED.values())
    cursor.copy_expert(f"COPY (SELECT {values} FROM {table}) TO STDOUT (FORMAT binary)", buffer)
    layout = _layout({name: type for name, (_, type) in _EXPORTED.items()})
    rows = np.frombuffer(buffer.getbuffer()[len(_SIGNATURE) : -len(_TRAILER)], layout)
    return {name: rows[name] * _DAY if name == "day" else rows[name] for name in _EXPORTED}


def copy_back(cursor: Any, table: str, columns: dict[str, np.ndarray]) -> None:
    layout = _layout({name: values.dtype.newbyteorder(">").str for name, values in columns.items()})
    rows = np.empty(len(columns["id"]), layout)
    rows["count"] = len(columns)
    for name, values in columns.items():
        rows[name], rows[f"{name} length"] = values, values.itemsize
    stream = io.BytesIO(_SIGNATURE + rows.tobytes() + _TRAILER)
    cursor.copy_expert(f"COPY {table} FROM STDIN (FORMAT binary)", stream, size=1 << 20)


def padded(texts: list[str]) -> np.ndarray:
    return np.array([text.ljust(8) for text in texts], "S8").view("u8")


def encode(columns: dict[str, np.ndarray], recipe: dict[str, Any]) -> list[np.ndarray]:
    """Gives the inputs that pgfit gives its network, by the figures of a version's encoding."""
    return [np.concatenate([_part(columns, part) for part in input["parts"]], 1) for input in recipe["inputs"]]


def _part(columns: dict[str, np.ndarray], part: dict[str, Any]) -> np.ndarray:
    values = [columns[name] for name, _ in part["fields"]]
    if part["is"] == "Numbers":
        scaled = np.empty((len(values), len(values[0])), np.float32)
        for row, column, center, scale in zip(scaled, values, part["center"], part["scale"], strict=True):
            row[:] = (column - center) / scale
        missing = np.isnan(scaled)
        scaled[missing] = 0
        return np.concatenate([np.clip(3 * np.arcsinh(scaled / 3), -12, 12), missing[part["flagged"]]]).T
    if part["is"] == "Cycles":
        angles = (values[0][:, None] / part["periods"] % 1 * (2 * np.pi)).astype(np.float32)
        return np.concatenate([np.sin(angles), np.cos(angles)], 1)
    known = padded(part["values"])
    order = np.argsort(known)
    nearest = order[np.searchsorted(known[order], values[0]).clip(max=len(known) - 1)]
    places = np.where(known[nearest] == values[0], nearest + 1, 0)
    if part["offset"] is None:
        return np.eye(len(known) + 1, len(known), -1, np.float32)[places]
    return (places[:, None] + part["offset"]).astype(np.float32)
