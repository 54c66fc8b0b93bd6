"""Decodes PNG and JPEG files, and resizes pixels. The only importer of Pillow, which is loaded when first needed."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import Image, UnidentifiedImageError

from ...errors import data_error, program_limit_exceeded, shorten
from .rows import Array, StoredImage

_MOST_PIXELS = 50_000_000
_LONGEST_SIDE = 65_535
# Both black and white drawings show on it.
_BACKGROUND = 128
_ORIENTATION = 0x0112
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)


def shape_of(stored: StoredImage) -> tuple[int, int, int]:
    """Returns the upright height and width, and 1 for grey or 3 for colour, from the file's header alone."""
    with _opened(stored) as image:
        width, height = image.size[::-1] if _orientation(image) in _SIDEWAYS else image.size
        return height, width, 3 if image.mode == "P" or Image.getmodebase(image.mode) == "RGB" else 1


def decode(stored: StoredImage, height: int, width: int, channels: int) -> Array:
    """Returns the upright image, stretched to that shape, in values from 0 to 255."""
    mode = "L" if channels == 1 else "RGB"
    with _opened(stored) as image:
        orientation = _orientation(image)
        size = (height, width) if orientation in _SIDEWAYS else (width, height)
        # A JPEG file can be decoded at a fraction of its size, in a fraction of the time.
        image.draft(None, (2 * size[0], 2 * size[1]))
        image = _in_mode(image, mode).resize(size, Image.Resampling.BILINEAR)
        image = image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image
        return np.asarray(image).reshape(height, width, channels)


def upright(stored: StoredImage) -> Image.Image:
    """Returns the whole image in colour."""
    with _opened(stored) as image:
        orientation, image = _orientation(image), _in_mode(image, "RGB")
        image.load()
        return image.transpose(_UPRIGHT[orientation]) if orientation in _UPRIGHT else image


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        drawing, image = image.convert("RGBA"), Image.new("RGB", image.size, (_BACKGROUND,) * 3)
        image.paste(drawing, mask=drawing)
    return image if image.mode == mode else image.convert(mode)


def resized(pixels: Array, height: int, width: int) -> Array:
    """Stretches an image of float32, with its channels last."""
    planes = [Image.fromarray(pixels[..., channel]) for channel in range(pixels.shape[-1])]
    return np.stack([np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes], -1)


@contextmanager
def _opened(stored: StoredImage) -> Iterator[Image.Image]:
    assert isinstance(stored.content, bytes)
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(stored.content), formats=("PNG", "JPEG"))
            if image.width * image.height > _MOST_PIXELS or max(image.size) > _LONGEST_SIDE:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise program_limit_exceeded(
            f"{stored} is too large",
            detail=f"An image has at most {_MOST_PIXELS} pixels, and {_LONGEST_SIDE} along a side.",
            hint="Store a smaller copy, or leave the row out.",
        ) from None
    except MemoryError:
        raise
    except Exception as error:
        # A damaged file brings errors of many classes out of Pillow.
        unknown = isinstance(error, UnidentifiedImageError)
        raise data_error(
            f"{stored} cannot be decoded",
            detail="It is not a PNG or JPEG file." if unknown else f"Pillow reports: {shorten(str(error))}.",
            hint="Replace the file, set it to NULL, or leave the row out.",
        ) from None


def _orientation(image: Image.Image) -> object:
    """Reads only what precedes the pixels. `getexif` would decode a PNG file to look behind them."""
    exif = Image.Exif()
    # The pixels are of use even if a camera has garbled its notes.
    with suppress(Exception):
        exif.load(image.info.get("exif", b""))
        return exif.get(_ORIENTATION)
    return None
