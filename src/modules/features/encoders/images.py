"""Columns of images: what their training rows hold, and their encoder."""

import math
from dataclasses import dataclass, replace
from typing import NoReturn, Self

import numpy as np

from ....errors import UserError, array_subscript_error, data_error, datatype_mismatch
from ...data import Array, Categorical, Field, Reading, Rows, StoredImage, show_shape
from ...data.moments import Moments, standardised
from .base import ColumnProfile, ColumnSummary, Encoder, Feature, Input, InputSpec

Shape = tuple[int, int, int]

_LONGEST_DEFAULT_SIDE = 64
_MOST_COLOURS = 4
_NO_IMAGES = "it does not hold PNG or JPEG files"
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
class ImageSummary(ColumnSummary):
    """The number of a column's images, their sizes and their moments.

    `heights` and `widths` are sums of logarithms. `strays` counts the values that are no image files, and `chosen` is
    the height and width that the user has asked for.
    """

    kinds = ("image",)
    noun = "an image"
    is_media = True

    images: int = 0
    heights: float = 0.0
    widths: float = 0.0
    channels: int = 1
    moments: Moments = _OF_NOTHING
    strays: int = 0
    chosen: tuple[int, int] | None = None

    @classmethod
    def reading(cls, kind: str, usual: Reading | None, as_text: Reading) -> Reading:
        return "image"

    @classmethod
    def of(cls, feature: Feature, rows: Rows, sampled: Array) -> "ImageSummary":
        column = rows.categorical(feature.field)
        images = (column.values[code] for code in column.codes.tolist())
        return sum((cls._of(image, feature.named) for image in images if image), cls())

    @classmethod
    def _of(cls, stored: StoredImage, strict: bool) -> "ImageSummary":
        from ...data import image_files

        if isinstance(stored.content, bytes):
            try:
                (height, width, channels), moments = image_files.shape_of(stored), _OF_A_FILE
            except UserError as error:
                if strict or error.sqlstate != data_error:
                    raise
                return cls(strays=1)
        else:
            height, width, channels = image_shape(stored.content.shape) or _refuse(stored, stored.content.shape)
            moments = Moments.of(stored.content.ravel().astype(np.float64))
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
        if self.chosen or not self.images:
            return *(self.chosen or (0, 0)), self.channels
        height, width = math.exp(self.heights / self.images), math.exp(self.widths / self.images)
        factor = min(_LONGEST_DEFAULT_SIDE / max(height, width), 1)
        return max(round(height * factor), 1), max(round(width * factor), 1), self.channels

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def fault(self, column: ColumnProfile) -> str | None:
        # One hash in some millions begins as a JPEG file does.
        if self.images and self.strays <= 100 * self.images:
            return None
        return _NO_IMAGES if self.strays else "all NULL"

    def is_stray(self, column: ColumnProfile) -> bool:
        return self.fault(column) == _NO_IMAGES

    def resized(self, size: tuple[int, int] | None) -> Self:
        return replace(self, chosen=size)

    def encoders(self, column: ColumnProfile, most_categories: int) -> tuple[Encoder, ...]:
        return (self._encoder(column, self.shape, raw=False),)

    def own_input(self, column: ColumnProfile) -> Input:
        return Input(self.shape, self.encoders(column, 0))

    def needs_input(self, *, looked_up: bool) -> bool:
        return True

    def whole_input(self, column: ColumnProfile, input: InputSpec, *, alone: bool) -> Input | None:
        """The input's height, width and channels hold where it states them. A flat one takes the image as it is."""
        if self.fault(column):
            return None
        shape, declared = self.shape, input.shape or (None, None, None)
        if len(declared) in (2, 3):
            height, width, channels = (*declared, 1)[:3]
            shape = height or shape[0], width or shape[1], channels or shape[2]
        filled = input.completed(shape) if len(declared) != 3 else shape
        fits = math.prod(filled) == math.prod(shape) and shape[2] in (1, 3, self.channels)
        if not fits or self.chosen not in (None, shape[:2]):
            raise datatype_mismatch(
                f'the images in column "{column.name}" do not match the input of the architecture',
                detail=f'Input "{input.name}" takes {show_shape(declared)} values per row, '
                f"but the images are {show_shape(self.shape)}.",
                hint='Give the input a height, a width and 1 or 3 channels, in that order, and leave "image_size" out.',
            )
        return Input(filled, (self._encoder(column, shape, raw=input.raw),))

    def _encoder(self, column: ColumnProfile, shape: Shape, *, raw: bool) -> Encoder:
        center, scale = self.moments.scaling(1, raw=raw)
        return ImageEncoder(fields=column.fields, shape=shape, center=center, scale=scale, raw=raw)


@dataclass(frozen=True, kw_only=True)
class ImageEncoder(Encoder):
    """A file or an array, stretched to a height, width and channels, and scaled. NULL and NaN become the center."""

    stored_name = "Pixels"
    summary = ImageSummary
    branch = "image"
    takes_bare_text = True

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
        for place, stored in enumerate(column.values):
            if stored:
                encoded[place] = self._arrays(self._pixels(stored)[None], stored)
        return encoded[column.codes]

    def describe(self, place: int) -> str:
        return f"image of {show_shape(self.shape)}"

    def notice(self) -> str:
        return f'reading "{self.fields[0].name}" as images of {show_shape(self.shape)}'

    def image_size(self, shape: tuple[int, ...]) -> tuple[int, int]:
        return self.shape[:2]

    def _pixels(self, stored: StoredImage) -> Array:
        if not isinstance(stored.content, bytes):
            return stored.content
        from ...data import image_files

        height, width, channels = self.shape
        return image_files.decode(stored, height, width, min(channels, 3))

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
    raise array_subscript_error(
        f"{what} has the wrong shape",
        detail=f"It has {show_shape(found)} values.{more}",
        hint="Give an array of height x width, or of height x width x channels.",
    )
