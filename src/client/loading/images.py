"""Reads a folder of images, whose subfolders are named after the classes."""

import csv
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from ...errors import data_error, listing
from ..common.progress import say
from .tables import CopyData

_SUFFIXES = (".png", ".jpg", ".jpeg")
_FORMATS = ("PNG", "JPEG")


def read_images(folder: Path) -> CopyData:
    """An image's label is the path of its folder. Hidden files, such as those that macOS adds, do not count."""
    files = []
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_raise):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__MACOSX"]
        files += [Path(parent, name).relative_to(folder) for name in names if not name.startswith(".")]
    images = sorted(path for path in files if path.suffix.lower() in _SUFFIXES)
    if not images:
        raise data_error(
            f"{folder} holds no PNG or JPEG file", "Give a folder that has a folder of images for each class."
        )
    if others := sorted(set(files).difference(images)):
        say(f"left out {listing(map(str, others), 3)}: not PNG or JPEG")
    columns = {"path": "text", "image": "bytea", "label": "text"}
    return CopyData(columns=columns, chunks=_chunks(folder, images), size=len(images), unit=" images", key="path")


def _raise(error: OSError) -> None:
    raise error


def _chunks(folder: Path, images: Sequence[Path]) -> Iterator[tuple[bytes, int]]:
    for path in images:
        data = (folder / path).read_bytes()
        try:
            Image.open(io.BytesIO(data), formats=_FORMATS).verify()
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            raise data_error(
                f"{folder / path} is damaged, too large, or no PNG or JPEG image", "Convert or remove it."
            ) from None
        text = io.StringIO()
        csv.writer(text).writerow([path, rf"\x{data.hex()}", "/".join(path.parent.parts)])
        yield text.getvalue().encode(errors="backslashreplace"), 1
