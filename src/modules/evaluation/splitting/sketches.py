"""Short vectors for texts, arrays and images, which lie close together where the values are nearly the same."""

import functools
from collections.abc import Sequence

import numpy as np

from ....errors import UserError
from ...data import Array, Categorical, StoredImage
from ...data.hashing import mix
from ...data.tokens import Texts

_WORD_BUCKETS = 128
_PROJECTIONS = 48
_MOST_VALUES = 1024
_THUMBNAIL = 16


def of_texts(texts: Sequence[str | None]) -> Array:
    """Hashes each text's set of words into a vector of length 1."""
    sketches = np.zeros((len(texts), _WORD_BUCKETS), np.float32)
    for start, batch in Texts.batches([text or "" for text in texts]):
        owners, words = batch.words
        once = np.unique(words + owners.astype(np.uint64), return_index=True)[1]
        hashes = (mix(words[once]) >> np.uint64(32)).astype(np.int64)
        np.add.at(sketches, (start + owners[once], (hashes >> 1) % _WORD_BUCKETS), 2 * (hashes & 1) - 1)
    return np.asarray(sketches / np.linalg.norm(sketches, axis=1, keepdims=True).clip(1))


def of_arrays(column: Array | Categorical) -> Array:
    """Projects arrays, or the thumbnails of images, in random directions."""
    if isinstance(column, Categorical):
        sketches = [_projected(_pixels(image).reshape(1, -1)) for image in column.values]
        return np.array(sketches, np.float32).reshape(-1, _PROJECTIONS)[column.codes]
    return _projected(column.reshape(len(column), int(np.prod(column.shape[1:]))))


def _pixels(image: StoredImage | None) -> Array:
    if image is None or not isinstance(image.content, bytes):
        return np.zeros(0) if image is None else np.asarray(image.content)
    from ...data.image_files import decode

    try:
        return decode(image, _THUMBNAIL, _THUMBNAIL, 1)
    except UserError:
        # What to do about such a file is for the encoder to say.
        return np.zeros(0)


def _projected(values: Array) -> Array:
    values = values[:, :: values.shape[1] // _MOST_VALUES + 1].astype(np.float64)
    return np.asarray(np.nan_to_num(values).clip(-1e15, 1e15) @ _directions()[: values.shape[1]], np.float32)


@functools.cache
def _directions() -> Array:
    return np.random.default_rng(0).normal(size=(_MOST_VALUES, _PROJECTIONS))
