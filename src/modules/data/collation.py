"""The differences between texts that a type or a collation may ignore, as `citext` ignores case.

A version records them by name, so that it scores alike with any server's collations, and with no server.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Literal

Difference = Literal["composition", "width", "case", "accents", "punctuation", "leading zeros", "outer blanks"]
# What people do not mean as a difference, unless the data shows otherwise.
LOOSE: tuple[Difference, ...] = ("outer blanks", "case")


def _without_accents(text: str) -> str:
    letters = unicodedata.normalize("NFD", text.replace("ß", "ss"))
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def _without_punctuation(text: str) -> str:
    return "".join(letter for letter in text if unicodedata.category(letter)[0] not in "PZ")


# How each difference is removed, and pairs of texts that have only that difference. Swedish keeps å from a even where
# it ignores other accents, so a difference counts as ignored only if it is in all of its pairs.
DIFFERENCES: dict[Difference, tuple[Callable[[str], str], Sequence[tuple[str, str]]]] = {
    "composition": (lambda text: unicodedata.normalize("NFC", text), [("\u00e9", "e\u0301")]),
    "width": (lambda text: unicodedata.normalize("NFKC", text), [("a", "\uff41")]),
    "case": (str.lower, [("a", "A")]),
    "accents": (_without_accents, list(zip("aaaeoounc", "áåäéöôüñč", strict=True))),
    "punctuation": (_without_punctuation, [("a-b", "ab"), ("a b", "ab")]),
    "leading zeros": (lambda text: re.sub(r"(?<![0-9])0+(?=[0-9])", "", text), [("a01", "a1")]),
    "outer blanks": (str.strip, [("a", " a")]),
}


def folded(text: str, ignored: Sequence[Difference]) -> str:
    """Returns the one spelling of all the texts that differ only in those ways."""
    for difference in ignored:
        text = DIFFERENCES[difference][0](text)
    return text
