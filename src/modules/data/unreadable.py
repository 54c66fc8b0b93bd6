"""Tells the user of values that count as NULL because they cannot be read, wherever a row happens to be encoded."""

import warnings

from ...errors import shorten

_MOST_COLUMNS = 10
# Calls nest, and the innermost hears.
_listening: list["Complaints"] = []


class Complaints:
    """While it is entered, it keeps the first complaint about each column. With none, they are Python's warnings."""

    def __init__(self) -> None:
        self.first: dict[str, tuple[str, str]] = {}
        self.several: set[str] = set()

    def __enter__(self) -> "Complaints":
        _listening.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _listening.remove(self)

    def repeat(self) -> None:
        """Makes these complaints again, in the process that has received them."""
        for column, first in self.first.items():
            complain(column, *first)
        for listener in _listening[-1:]:
            listener.several |= self.several

    def messages(self) -> list[str]:
        return [
            _message(column, *first) + ". Other values of the column are in doubt too" * (column in self.several)
            for column, first in list(self.first.items())[:_MOST_COLUMNS]
        ]


def complain(column: str, text: str, outcome: str) -> None:
    """The `outcome` says how the text is read, and why."""
    if not _listening:
        warnings.warn(_message(column, text, outcome), stacklevel=2)
    elif _listening[-1].first.setdefault(column, (text, outcome))[0] != text:
        _listening[-1].several.add(column)


def _message(column: str, text: str, outcome: str) -> str:
    return f'the value "{shorten(text, 40)}" of column "{shorten(column)}" {outcome}'
