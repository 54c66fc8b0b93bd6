"""The outcome of `fit_future` as a tree of known functions and operators, which any role can safely run."""

from dataclasses import dataclass
from typing import ClassVar, Literal

FUNCTIONS = (
    *("avg", "bool_and", "bool_or", "count", "every", "max", "min", "stddev", "sum", "variance"),
    *("abs", "ceil", "coalesce", "floor", "greatest", "least", "ln", "log", "lower", "round", "sqrt", "upper"),
)
# From the loosest to the tightest. "~~" is LIKE.
OPERATORS = (("or",), ("and",), ("=", "<>", "<", "<=", ">", ">="), ("~~", "~~*"), ("+", "-"), ("*", "/", "%"))
CONSTANTS = ("true", "false", "null")
TYPES = ("int4", "int8", "float8", "numeric", "text", "date")
Kind = Literal[
    "number", "string", "constant", "column", "star", "call", "distinct", "filter",
    "operator", "not", "null", "case", "cast",
]  # fmt: skip
_ARGUMENTS = {"call": range(1, 9), "case": range(3, 100, 2)}
_ARGUMENTS |= dict.fromkeys(("distinct", "not", "null", "cast"), range(1, 2))
_ARGUMENTS |= dict.fromkeys(("filter", "operator"), range(2, 3))
_TEXTS = {"call": FUNCTIONS, "operator": sum(OPERATORS, ()), "constant": CONSTANTS, "cast": TYPES}


@dataclass(frozen=True)
class Expression:
    """A node of the tree. `text` is its name, its operator or its value. "null" is the test IS NULL."""

    stored_name: ClassVar[str] = "Expression"
    kind: Kind
    text: str = ""
    arguments: tuple["Expression", ...] = ()

    def is_sound(self) -> bool:
        digits = self.text.replace(".", "", 1)
        return (
            len(self.arguments) in _ARGUMENTS.get(self.kind, range(1))
            and self.text in _TEXTS.get(self.kind, (self.text,))
            and (self.kind != "number" or (digits.isascii() and digits.isdigit()))
            and all(argument.is_sound() for argument in self.arguments)
        )
