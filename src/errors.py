"""The one kind of error that users see, and the SQLSTATEs that it carries."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A failure told as PostgreSQL tells it: a lower-case fact, then sentences of detail and advice.

    By itself it is an invalid parameter value. A `Condition` makes one of any other kind.
    """

    def __init__(self, message: str, *, sqlstate: str = "22023", detail: str = "", hint: str = "") -> None:
        super().__init__(message)
        self.message, self.sqlstate, self.detail, self.hint = message, sqlstate, detail, hint

    def fields(self) -> dict[str, str]:
        return {"message": self.message, "sqlstate": self.sqlstate, "detail": self.detail, "hint": self.hint}


class Condition(str):
    """A SQLSTATE, under the name that PL/pgSQL raises it by. Calling it makes the error."""

    def __call__(self, message: str, hint: str = "", *, detail: str = "") -> UserError:
        return UserError(message, sqlstate=str(self), detail=detail, hint=hint)


unable_to_connect = Condition("08001")
connection_failure = Condition("08006")
feature_not_supported = Condition("0A000")
cardinality_violation = Condition("21000")
data_error = Condition("22000")
numeric_value_out_of_range = Condition("22003")
null_value_not_allowed = Condition("22004")
invalid_parameter_value = Condition("22023")
array_subscript_error = Condition("2202E")
invalid_text_representation = Condition("22P02")
invalid_binary_representation = Condition("22P03")
unique_violation = Condition("23505")
read_only_sql_transaction = Condition("25006")
dependent_objects_still_exist = Condition("2BP01")
invalid_transaction_termination = Condition("2D000")
external_routine_exception = Condition("38000")
invalid_schema_name = Condition("3F000")
serialization_failure = Condition("40001")
insufficient_privilege = Condition("42501")
syntax_error = Condition("42601")
invalid_name = Condition("42602")
duplicate_column = Condition("42701")
ambiguous_column = Condition("42702")
undefined_column = Condition("42703")
undefined_object = Condition("42704")
duplicate_object = Condition("42710")
grouping_error = Condition("42803")
datatype_mismatch = Condition("42804")
wrong_object_type = Condition("42809")
undefined_function = Condition("42883")
undefined_table = Condition("42P01")
duplicate_table = Condition("42P07")
invalid_column_reference = Condition("42P10")
insufficient_resources = Condition("53000")
disk_full = Condition("53100")
out_of_memory = Condition("53200")
configuration_limit_exceeded = Condition("53400")
program_limit_exceeded = Condition("54000")
object_not_in_prerequisite_state = Condition("55000")
object_in_use = Condition("55006")
io_error = Condition("58030")
undefined_file = Condition("58P01")
internal_error = Condition("XX000")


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
