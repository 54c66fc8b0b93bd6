"""Cuts texts of any language into words and character n-grams, and hashes them.

The hashes are part of the stored format: a change here changes what every stored model predicts.
"""

import functools
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from .hashing import mix
from .rows import Array

BITS = 20
MOST_CHARACTERS = 10_000

_GRAM_LENGTHS = (3, 5)
_CHARACTERS_AT_ONCE = 1 << 17
_FACTOR = np.uint64(0x100000001B3)
_BLANK, _LETTER, _SIGN, _SYLLABLE = range(4)
# Thai and Lao, Tibetan and Burmese, Khmer, kana, and Chinese characters: scripts that put no blanks between words.
_UNSPACED = (
    range(0x0E00, 0x10A0),
    range(0x1780, 0x1800),
    range(0x3040, 0x3100),
    range(0x3400, 0xA000),
    range(0x20000, 0x40000),
)


def word_count(text: str) -> float:
    """Counts what blanks set apart, if it has a letter. In a script without blanks, two characters make a word.

    After the first, a word with a capital counts half, which tells most names and titles from sentences.
    """
    words = [piece for piece in text.split() if any(map(str.isalpha, piece))]
    spaced = len(words) - sum(word != word.lower() for word in words[1:]) / 2
    return spaced if text.isascii() else max(spaced, sum(_kind(ord(letter)) == _SYLLABLE for letter in text) / 2)


class Texts:
    """Several texts as one run of code points, in lower case, with single blanks between and around the words."""

    def __init__(self, texts: Sequence[str]) -> None:
        cleaned = [
            f" {' '.join(unicodedata.normalize('NFKC', text[:MOST_CHARACTERS]).casefold()[:MOST_CHARACTERS].split())} "
            for text in texts
        ]
        self.count = len(texts)
        self._points = np.frombuffer("".join(cleaned).encode("utf-32-le", "surrogatepass"), "<u4").astype(np.uint64)
        self._owners = np.repeat(np.arange(len(texts)), list(map(len, cleaned)))

    @classmethod
    def batches(cls, texts: Sequence[str]) -> Iterator[tuple[int, "Texts"]]:
        """Yields them in pieces of bounded size, each with the place of its first text."""
        start = size = 0
        for stop, text in enumerate(texts, 1):
            size += min(len(text), MOST_CHARACTERS) + 2
            if size >= _CHARACTERS_AT_ONCE or stop == len(texts):
                yield start, cls(texts[start:stop])
                start, size = stop, 0

    @functools.cached_property
    def words(self) -> tuple[Array, Array]:
        """The text that each word is in, and its hash, in order. A sign or a syllable is a word by itself."""
        points = self._points.view(np.int64)
        seen = np.flatnonzero(table := np.bincount(points))
        table[seen] = list(map(_kind, seen.tolist()))
        kinds = table[points]
        places = np.flatnonzero(kinds != _BLANK)
        begins = (kinds[places] != _LETTER) | (kinds[places - 1] != _LETTER)
        starts = np.flatnonzero(begins)
        within = (np.arange(len(places)) - starts[begins.cumsum() - 1]).astype(np.uint64)
        return self._owners[places[starts]], np.add.reduceat(mix(self._points[places] | within << 21), starts)

    def ngrams(self) -> tuple[Array, Array, Array]:
        """Returns each text's different n-grams, sorted: the text's place, the bucket, and how often it occurs there.

        Words and pairs of words fall in the even buckets, and runs of characters in the odd ones.
        """
        owners, words = self.words
        keys = [_keys(owners, words, 0), _keys(*_runs(owners, words, 2), 0)]
        keys += [_keys(*_runs(self._owners, self._points, length), 1) for length in _GRAM_LENGTHS]
        distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
        return distinct >> BITS, distinct & ((1 << BITS) - 1), counts


@functools.cache
def _kind(point: int) -> int:
    if point == ord(" "):
        return _BLANK
    if any(point in script for script in _UNSPACED):
        return _SYLLABLE
    return _LETTER if unicodedata.category(chr(point))[0] in "LMN" else _SIGN


def _runs(owners: Array, items: Array, length: int) -> tuple[Array, Array]:
    """Hashes every run of that many items that lies within one text."""
    count = max(len(items) - length + 1, 0)
    hashes = np.zeros(count, np.uint64)
    for shift in range(length):
        hashes = hashes * _FACTOR + items[shift : shift + count]
    inside = owners[:count] == owners[length - 1 :]
    return owners[:count][inside], hashes[inside]


def _keys(owners: Array, hashes: Array, parity: int) -> Array:
    return np.asarray(owners << BITS | (mix(hashes) >> (65 - BITS)).astype(np.int64) << 1 | parity)
