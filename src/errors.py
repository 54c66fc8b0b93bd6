"""The one kind of error that users see, and the SQLSTATEs that it carries."""

import difflib
from collections.abc import Iterable

UNABLE_TO_CONNECT = "08001"
CONNECTION_FAILURE = "08006"
FEATURE_NOT_SUPPORTED = "0A000"
CARDINALITY_VIOLATION = "21000"
DATA_EXCEPTION = "22000"
NUMERIC_VALUE_OUT_OF_RANGE = "22003"
NULL_VALUE_NOT_ALLOWED = "22004"
INVALID_PARAMETER_VALUE = "22023"
ARRAY_SUBSCRIPT_ERROR = "2202E"
INVALID_TEXT_REPRESENTATION = "22P02"
INVALID_BINARY_REPRESENTATION = "22P03"
UNIQUE_VIOLATION = "23505"
READ_ONLY_SQL_TRANSACTION = "25006"
DEPENDENT_OBJECTS_STILL_EXIST = "2BP01"
INVALID_TRANSACTION_TERMINATION = "2D000"
EXTERNAL_ROUTINE_EXCEPTION = "38000"
INVALID_SCHEMA_NAME = "3F000"
SERIALIZATION_FAILURE = "40001"
INSUFFICIENT_PRIVILEGE = "42501"
SYNTAX_ERROR = "42601"
INVALID_NAME = "42602"
DUPLICATE_COLUMN = "42701"
AMBIGUOUS_COLUMN = "42702"
UNDEFINED_COLUMN = "42703"
UNDEFINED_OBJECT = "42704"
DUPLICATE_OBJECT = "42710"
DATATYPE_MISMATCH = "42804"
WRONG_OBJECT_TYPE = "42809"
UNDEFINED_FUNCTION = "42883"
UNDEFINED_TABLE = "42P01"
DUPLICATE_TABLE = "42P07"
INVALID_COLUMN_REFERENCE = "42P10"
INSUFFICIENT_RESOURCES = "53000"
DISK_FULL = "53100"
OUT_OF_MEMORY = "53200"
CONFIGURATION_LIMIT_EXCEEDED = "53400"
PROGRAM_LIMIT_EXCEEDED = "54000"
OBJECT_NOT_IN_PREREQUISITE_STATE = "55000"
OBJECT_IN_USE = "55006"
IO_ERROR = "58030"
UNDEFINED_FILE = "58P01"
INTERNAL_ERROR = "XX000"


class UserError(Exception):
    """A failure told as PostgreSQL tells it: a lower-case fact, then sentences of detail and advice."""

    def __init__(
        self, message: str, *, sqlstate: str = INVALID_PARAMETER_VALUE, detail: str = "", hint: str = ""
    ) -> None:
        super().__init__(message)
        self.message, self.sqlstate, self.detail, self.hint = message, sqlstate, detail, hint

    def fields(self) -> dict[str, str]:
        return {"message": self.message, "sqlstate": self.sqlstate, "detail": self.detail, "hint": self.hint}


def data_error(message: str, hint: str = "", *, detail: str = "") -> UserError:
    return UserError(message, sqlstate=DATA_EXCEPTION, detail=detail, hint=hint)


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns a hint that names the nearest known word, or lists the first of them when none is near."""
    by_folded = {name.casefold(): name for name in known}
    if near := difflib.get_close_matches(word[:200].casefold(), by_folded, n=1):
        return f'Perhaps you meant "{by_folded[near[0]]}".'
    return f"Choose one of: {listing(by_folded.values(), 30)}."


def listing(words: Iterable[str], limit: int = 10) -> str:
    """Joins quoted words for a message, which stays short however many there are."""
    quoted = [f'"{shorten(word)}"' for word in words]
    return ", ".join(quoted[:limit]) + (f" and {len(quoted) - limit} more" if len(quoted) > limit else "")


def shorten(text: str, limit: int = 80) -> str:
    """Makes text fit on one line of a message."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit else line[: limit - 3] + "..."
