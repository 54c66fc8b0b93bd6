"""Reads NumPy's files. Each array becomes a column, with a row for each entry of its first axis."""

import csv
import io
import json
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ...errors import data_error, datatype_mismatch, shorten, suggest, undefined_object
from ...modules.data import Array
from .duck import MAX_AXES
from .tables import CopyData, unique_names

_CHUNK_VALUES = 1 << 18
_TYPES = {
    "b1": "boolean",
    **dict.fromkeys(("i1", "u1", "i2"), "smallint"),
    **dict.fromkeys(("u2", "i4"), "integer"),
    **dict.fromkeys(("u4", "i8"), "bigint"),
    "u8": "numeric",
    **dict.fromkeys(("f2", "f4"), "real"),
    "f8": "double precision",
}
_BRACES = str.maketrans("[]", "{}")


def read_arrays(paths: Sequence[Path], wanted: Sequence[str] | None) -> CopyData:
    """`wanted` chooses among the arrays by name."""
    found = [item for path in paths for item in _open(path)]
    for name in wanted or ():
        if name not in dict(found):
            raise undefined_object(f'there is no array "{name}"', hint=suggest(name, dict(found)))
    found = [(name, array) for name, array in found if not wanted or name in wanted]
    if len({array.shape[:1] for _, array in found}) != 1 or not found[0][1].shape:
        raise data_error(
            "the arrays do not have one number of rows: " + shorten(", ".join(f"{n} {a.shape}" for n, a in found), 200),
            'Choose those that belong together, as in "--arrays x_train,y_train".',
        )
    count = len(found[0][1])
    fields = [("id", np.arange(count))]
    for name, array in found:
        fields += [(field, array[field]) for field in array.dtype.names or ()] or [(name, array)]
    columns = dict(zip(unique_names([name for name, _ in fields]), (array for _, array in fields), strict=True))
    columns = {name: _as_text(name, array) for name, array in columns.items()}
    types = {name: _type(name, array) for name, array in columns.items()}
    return CopyData(columns=types, chunks=_chunks(columns, count), size=count, unit=" rows", key="id")


def _open(path: Path) -> list[tuple[str, Array]]:
    try:
        opened = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(opened, np.ndarray):
            return [(path.stem, opened)]
        with opened:
            return [(name, np.asarray(array)) for name, array in opened.items()]
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise data_error(
            f"{path} is damaged, holds Python objects, or is no NumPy file",
            "Reading objects would run code, so save arrays of numbers or strings.",
        ) from None


def _as_text(name: str, array: Array) -> Array:
    """Decodes bytes, and spells out timestamps that are finer than PostgreSQL's."""
    if array.dtype.kind == "M" and ((array != array.astype("datetime64[us]")) & ~np.isnat(array)).any():
        return np.where(np.isnat(array), "", array.astype(str))
    try:
        return np.strings.decode(array) if array.dtype.kind == "S" else array
    except UnicodeError:
        raise data_error(f'array "{name}" is not text in utf-8', "Decode it before you save it.") from None


def _type(name: str, array: Array) -> str:
    if array.ndim == 1 and array.dtype.kind == "M":
        return "date" if array.dtype.str.endswith("[D]") else "timestamp"
    if array.ndim == 1 and array.dtype.kind in "US":
        return "text"
    if array.dtype.str[1:] not in _TYPES or array.ndim > 1 + MAX_AXES:
        raise datatype_mismatch(
            f'array "{name}" of type {array.dtype} and shape {array.shape} cannot be a column',
            hint=f"A row holds one string, one moment, or real numbers on up to {MAX_AXES} axes.",
        )
    return _TYPES[array.dtype.str[1:]] + "[]" * (array.ndim > 1)


def _chunks(columns: Mapping[str, Array], count: int) -> Iterator[tuple[bytes, int]]:
    step = max(_CHUNK_VALUES // sum(math.prod(array.shape[1:]) for array in columns.values()), 1)
    for start in range(0, count, step):
        text = io.StringIO()
        csv.writer(text).writerows(zip(*(_texts(a[start : start + step]) for a in columns.values()), strict=True))
        yield text.getvalue().encode(), min(step, count - start)


def _texts(array: Array) -> list[object]:
    if array.ndim > 1:
        return [json.dumps(row, separators=(",", ":")).translate(_BRACES) for row in array.tolist()]
    if array.dtype.kind == "M":
        array = array.astype("datetime64[us]")
    return [value if value == value else None for value in array.tolist()]
