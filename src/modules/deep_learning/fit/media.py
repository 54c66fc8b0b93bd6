"""What a fit does for text and images: recognising them, and applying the options and defaults that are theirs."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import add

from ....errors import UserError, listing
from ...data.rows import show_shape
from ...data.sources import ShardedTable
from ...features.columns import ColumnProfile
from ...features.encoders.images import ImageEncoder, ImageSummary, has_channels_first
from ...features.encoding import ArrayEncoder, Encoding
from ...features.split import Split
from ...features.summary import ArraySummary, Summarise
from ..architecture import Architecture
from ..default_model import media
from ..training.augmentation import Augmentation
from ..training.encoded_rows import EncodedRows
from ..training.engine import RateSchedule
from .request import FitRequest

_WARMUP_STEPS = 20


def recognised(
    table: ShardedTable, split: Split, columns: list[ColumnProfile], request: FitRequest
) -> list[ColumnProfile]:
    """Takes a second look at the columns that hold sentences, so that plain categories never pay for one."""
    useful = {column.name for column in columns if not column.fault()}
    texts = tuple(replace(c.feature, treatment="text") for c in columns if c.holds_sentences(alone=useful <= {c.name}))
    found = {}
    if texts:
        summary = reduce(add, filter(None, table.run(Summarise(texts, split, 0))))
        found = {f.field: ColumnProfile(f, of, summary.rows) for f, of in zip(texts, summary.columns, strict=True)}
    if request.image_size and not any(isinstance(column.summary, ImageSummary) for column in columns):
        raise _no_images("image_size")
    return [_as_requested(found.get(column.feature.field, column), request) for column in columns]


def announce(encoding: Encoding, columns: list[ColumnProfile], say: Callable[[str], None]) -> None:
    texts = [c.name for c in columns if c.feature.treatment == "text" and c.feature.field in encoding.fields]
    if texts:
        say(f"reading {listing(texts)} as text")
    for part in _images(encoding):
        say(f'reading "{part.fields[0].name}" as images of {show_shape(part.shape)}')


def augmentation(wish: Augmentation | None, encoding: Encoding) -> Augmentation | None:
    if wish is None:
        return None
    images = []
    for place, input in enumerate(encoding.inputs):
        match input.parts, input.shape:
            case (ImageEncoder(shape=(height, width, _)),), _:
                images.append((place, height, width))
            case (ArrayEncoder(),), (height, width, _) as shape if not has_channels_first(shape):
                images.append((place, height, width))
    if not images:
        raise _no_images("augment")
    return replace(wish, images=tuple(images))


def with_image_schedule(request: FitRequest, encoding: Encoding, encoded: EncodedRows) -> FitRequest:
    """A convolutional network of ours does best in few epochs of a falling rate, and is slow to wait out."""
    if not _images(encoding) or isinstance(request.network, Architecture):
        return request
    rows = max(spool.rows for spool in encoded.training)
    fit = media.image_lengths(request.fit, rows, augmented=request.augment is not None)
    if request.controls.schedule or request.compile.optimizer:
        return replace(request, fit=fit)
    schedule = RateSchedule(kind="cosine", warmup_steps=_WARMUP_STEPS, steps=None, factor=0.0)
    return replace(request, fit=fit, controls=replace(request.controls, schedule=schedule))


def _as_requested(column: ColumnProfile, request: FitRequest) -> ColumnProfile:
    if isinstance(column.summary, ImageSummary):
        return replace(column, summary=replace(column.summary, size=request.image_size))
    if isinstance(column.summary, ArraySummary) and request.network is not None:
        # Layer widths ask for a dense network.
        return replace(column, feature=replace(column.feature, guessed=False))
    return column


def _images(encoding: Encoding) -> list[ImageEncoder]:
    return [part for input in encoding.inputs for part in input.parts if isinstance(part, ImageEncoder)]


def _no_images(option: str) -> UserError:
    return UserError(
        f'option "{option}" needs a column of images',
        hint="""Leave it out, or name one, as in {"columns": {"photo": "image"}}.""",
    )
