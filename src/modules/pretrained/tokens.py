"""Turns texts into an encoder's tokens, by its own tokenizer file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import tokenizers

from ...errors import data_error, shorten
from ..data import Array
from .design import TextFormat

# No more of a long text is looked at. A token has about four characters.
_CHARACTERS_PER_TOKEN = 100
_TEXTS_AT_ONCE = 256


class TextReader:
    """A tokenizer with the encoder's prefixes and its limit of length."""

    def __init__(self, file: str, format: TextFormat, vocabulary: int) -> None:
        # Every connection that embeds has one of these, so none may keep a pool of threads.
        tokenizers.set_max_threads(1)
        self._format, self._vocabulary = format, vocabulary
        with _tokenizing():
            self._tokenizer = tokenizers.Tokenizer.from_str(file).compile()

    def read(
        self, texts: Sequence[str], prefix: str | None = None, length: int | None = None
    ) -> tuple[list[Array], Array]:
        """Returns the tokens of each text, and marks those that were cut to the `length`."""
        length = length or self._format.length
        most = length * _CHARACTERS_PER_TOKEN
        tokens, cut = list[Array](), np.array([len(text) > most for text in texts], bool)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            own = [self._prepared(text[:most], prefix) for text in texts[start : start + _TEXTS_AT_ONCE]]
            tokens += self._tokens(own, length + 1)
            for place in (place for place in range(start, len(tokens)) if len(tokens[place]) > length):
                cut[place], (tokens[place],) = True, self._tokens([own[place - start]], length)
        return tokens, cut

    def _prepared(self, text: str, prefix: str | None) -> str:
        """A text that begins with one of the prefixes gets no second."""
        format = self._format
        if not text.startswith(tuple(own for _, own in format.prefixes if own)):
            text = (format.default if prefix is None else prefix) + text
        return text.strip().lower() if format.lower else text.strip()

    def _tokens(self, texts: list[str], length: int) -> list[Array]:
        with _tokenizing():
            found = self._tokenizer.encode_batch(texts, padding=None, truncation=tokenizers.Truncation(length))
            tokens = [np.array((own.ids or [0])[:length], np.int32) for own in found]
            if max(own.max() for own in tokens) >= self._vocabulary:
                raise ValueError("it gives a token that the network does not have")
        return tokens


@contextmanager
def _tokenizing() -> Iterator[None]:
    try:
        yield
    except (MemoryError, KeyboardInterrupt, SystemExit):
        raise
    # A panic of the library is no Exception.
    except BaseException as error:
        raise data_error(
            "the encoder's tokenizer does not work",
            detail=f"It reports: {shorten(str(error), 200).rstrip('.')}.",
            hint='Pull the encoder again, with the "tokenizer.json" that belongs to its weights.',
        ) from None
