"""Columns of images: what their training rows hold, and the part of an encoding that they become."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NoReturn

import numpy as np

from ....errors import ARRAY_SUBSCRIPT_ERROR, DATA_EXCEPTION, UserError
from ...data.moments import Moments, standardised
from ...data.rows import Array, Categorical, Field, Rows, StoredImage, show_shape

Shape = tuple[int, int, int]

_LONGEST_DEFAULT_SIDE = 64
_MOST_COLOURS = 4
# Files are not decoded for their statistics. These are the moments of values spread evenly from 0 to 255.
_OF_A_FILE = Moments.of(np.arange(256.0))
_OF_NOTHING = Moments.of(np.zeros(0))


def image_shape(shape: tuple[int, ...]) -> Shape | None:
    """Returns the height, width and channels of an array, if it can be an image. A flat one must be a grey square."""
    if len(shape) == 1 and (side := math.isqrt(shape[0])) ** 2 == shape[0]:
        return side, side, 1
    if len(shape) == 2:
        return shape[0], shape[1], 1
    if len(shape) == 3:
        return (shape[1], shape[2], shape[0]) if has_channels_first(shape) else (shape[0], shape[1], shape[2])
    return None


def has_channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] <= _MOST_COLOURS < shape[2]


@dataclass(frozen=True)
class ImageSummary:
    """`heights` and `widths` are sums of logarithms. `strays` counts the values that are no image files.

    `size` is the height and width that the user has chosen.
    """

    images: int = 0
    heights: float = 0.0
    widths: float = 0.0
    channels: int = 1
    moments: Moments = _OF_NOTHING
    strays: int = 0
    size: tuple[int, int] | None = None

    @classmethod
    def of(cls, column: Categorical, *, strict: bool) -> "ImageSummary":
        pictures = (column.values[code] for code in column.codes.tolist())
        return reduce(add, (cls._of(picture, strict) for picture in pictures if picture), cls())

    @classmethod
    def _of(cls, picture: StoredImage, strict: bool) -> "ImageSummary":
        from ...data import image_files

        if isinstance(picture.content, bytes):
            try:
                (height, width, channels), moments = image_files.shape_of(picture), _OF_A_FILE
            except UserError as error:
                if strict or error.sqlstate != DATA_EXCEPTION:
                    raise
                return cls(strays=1)
        else:
            height, width, channels = image_shape(picture.content.shape) or _refuse(picture, picture.content.shape)
            moments = Moments.of(picture.content.ravel().astype(np.float64))
        return cls(1, math.log(height), math.log(width), channels, moments)

    def __add__(self, other: "ImageSummary") -> "ImageSummary":
        return ImageSummary(
            self.images + other.images,
            self.heights + other.heights,
            self.widths + other.widths,
            max(self.channels, other.channels),
            self.moments + other.moments,
            self.strays + other.strays,
        )

    @property
    def shape(self) -> Shape:
        """Unless a size is chosen, that of the typical image, scaled down if it is large."""
        if self.size or not self.images:
            return *(self.size or (0, 0)), self.channels
        height, width = math.exp(self.heights / self.images), math.exp(self.widths / self.images)
        factor = min(_LONGEST_DEFAULT_SIDE / max(height, width), 1)
        return max(round(height * factor), 1), max(round(width * factor), 1), self.channels


@dataclass(frozen=True, kw_only=True)
class ImageEncoder:
    """A file or an array, stretched to a height, width and channels, and scaled. NULL and NaN become the center."""

    fields: tuple[Field]
    shape: Shape
    center: tuple[float, ...]
    scale: tuple[float, ...]
    raw: bool = False

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def encode(self, rows: Rows) -> Array:
        column = rows.columns[self.fields[0]]
        if not isinstance(column, Categorical):
            return self._arrays(column, f'the image in column "{self.fields[0].name}"')
        column = column.compact()
        encoded = np.zeros((len(column.values), self.width), np.float32)
        for place, picture in enumerate(column.values):
            if picture:
                encoded[place] = self._arrays(self._pixels(picture)[None], picture)
        return encoded[column.codes]

    def _pixels(self, picture: StoredImage) -> Array:
        if not isinstance(picture.content, bytes):
            return picture.content
        from ...data import image_files

        height, width, channels = self.shape
        return image_files.decode(picture, height, width, min(channels, 3))

    def _arrays(self, values: Array, what: object) -> Array:
        found = values.shape[1:]
        if found == (0,):
            return np.zeros((len(values), self.width), np.float32)
        shape = self.shape if found in (self.shape, (self.width,)) else image_shape(found)
        if shape is None or shape[2] not in (1, self.shape[2]):
            _refuse(what, found, f" The model takes {show_shape(self.shape)}, or another height and width.")
        if shape != found and has_channels_first(found):
            values = np.moveaxis(values, 1, -1)
        scaled = standardised(values.reshape(-1, *shape), np.array(self.center), np.array(self.scale), raw=self.raw)
        if shape[:2] != self.shape[:2]:
            from ...data import image_files

            scaled = np.array([image_files.resized(image, *self.shape[:2]) for image in scaled])
        return np.broadcast_to(scaled, (len(values), *self.shape)).reshape(len(values), self.width)


def _refuse(what: object, found: tuple[int, ...], more: str = "") -> NoReturn:
    raise UserError(
        f"{what} has the wrong shape",
        sqlstate=ARRAY_SUBSCRIPT_ERROR,
        detail=f"It has {show_shape(found)} values.{more}",
        hint="Give an array of height x width, or of height x width x channels.",
    )
