"""Turns an image into an encoder's pixels, as the encoder's own library does."""

import numpy as np
from PIL import Image

from ...errors import array_subscript_error, numeric_value_out_of_range
from ..data import Array, StoredImage, image_files, show_shape
from ..features.encoders.images import has_channels_first, image_shape
from .design import ImageFormat

# A narrower image is cropped before it is scaled, which bounds the memory and moves a pixel by a fraction.
_MOST_ASPECT = 16


def pixels_of(stored: StoredImage, format: ImageFormat) -> Array:
    image = image_files.upright(stored) if isinstance(stored.content, bytes) else _of_array(stored)
    side, method = format.side, Image.Resampling.BICUBIC if format.bicubic else Image.Resampling.BILINEAR
    if format.shorter:
        if max(image.size) > _MOST_ASPECT * min(image.size):
            image = _middle(image, min(image.size), rounded=False)
        width, height = (int(format.shorter * own / min(image.size)) for own in image.size)
        image = _middle(image.resize((width, height), method), side, rounded=format.rounded)
    else:
        image = image.resize((side, side), method)
    mean, deviation = np.array([format.mean, format.deviation], np.float32)
    return np.asarray((np.asarray(image, np.float32) / 255 - mean) / deviation)


def _middle(image: Image.Image, side: int, *, rounded: bool) -> Image.Image:
    left, top = (round((own - side) / 2) if rounded else (own - side) // 2 for own in image.size)
    return image.crop((left, top, left + side, top + side))


def _of_array(stored: StoredImage) -> Image.Image:
    """An array holds values from 0 to 255, or from 0 to 1 if none is larger. NULL is black."""
    values = np.nan_to_num(np.atleast_1d(np.asarray(stored.content, np.float64)))
    if (shape := image_shape(values.shape)) is None or shape[2] > 4 or not values.size:
        raise array_subscript_error(
            f"{stored} has the wrong shape",
            detail=f"It has {show_shape(values.shape)} values.",
            hint="Give an array of height x width, or of height x width x channels.",
        )
    if values.min() < 0 or values.max() > 255:
        raise numeric_value_out_of_range(
            f"{stored} has values that are no pixels",
            detail=f"They run from {values.min():g} to {values.max():g}.",
            hint="An encoder takes values from 0 to 255, or from 0 to 1.",
        )
    values = np.moveaxis(values, 0, -1) if has_channels_first(values.shape) else values.reshape(shape)
    values = (values * (255 if values.max() <= 1 else 1)).round().astype(np.uint8)
    return Image.fromarray(values[..., :3] if shape[2] >= 3 else values[..., 0]).convert("RGB")
