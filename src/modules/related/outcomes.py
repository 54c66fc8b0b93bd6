"""Reads the text of the outcome of `fit_future`."""

import re
from collections import deque
from collections.abc import Collection
from functools import reduce

from .expressions import CONSTANTS, OPERATORS, Expression

_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|(\$\w*\$).*?\1|"(?:[^"]|"")*"
    |[0-9]+\.?[0-9]*|\.[0-9]+|[\w$]+|::|<>|!=|<=|>=|\S""",
    re.VERBOSE | re.DOTALL,
)
_EMPTY_VALUES = {"sum": "'0'", "bool_or": "false"}
_SPELLINGS = {"!=": "<>", "like": "~~", "ilike": "~~*", "int": "int4", "integer": "int4", "bigint": "int8"}
_SPELLINGS |= {"float": "float8", "decimal": "numeric"}
_COMPARING, _MATCHING = 2, 3
_MOST_TOKENS = 200


def with_empty_values(outcome: str) -> str:
    """Makes the sum of no rows 0, and their `bool_or` false. SQL's NULL would drop the rows with no events."""
    tokens, insertions = list(_TOKEN.finditer(outcome)), []
    words = [token[0].lower() for token in tokens] + ["", ""]

    def closing(start: int) -> int:
        depth = 0
        for i in range(start, len(tokens)):
            if not (depth := depth + (words[i] == "(") - (words[i] == ")")):
                return i
        return len(tokens) - 1

    for i, token in enumerate(tokens):
        if words[i] in _EMPTY_VALUES and words[i + 1] == "(" and words[i - 1] != ".":
            end = closing(i + 1)
            end = closing(end + 2) if words[end + 1] == "filter" else end
            if words[end + 1] != "over":
                insertions += [(token.start(), "coalesce("), (tokens[end].end(), f", {_EMPTY_VALUES[words[i]]})")]
    for place, text in sorted(insertions, reverse=True):
        outcome = outcome[:place] + text + outcome[place:]
    return outcome


def parse(outcome: str, columns: Collection[str]) -> Expression | None:
    """Takes an expression that PostgreSQL has accepted. Returns None if it is beyond the grammar."""
    tokens = deque(token[0] for token in _TOKEN.finditer(outcome) if not token[0].startswith(("--", "/*")))
    if len(tokens) > _MOST_TOKENS:
        return None
    try:
        tree = _Parser(tokens, columns).expression()
    except (ValueError, IndexError, RecursionError):
        return None
    return tree if not tokens and tree.is_sound() else None


def _binary(operator: str, left: Expression, right: Expression) -> Expression:
    return Expression("operator", operator, (left, right))


def _negated(tree: Expression, negated: bool) -> Expression:
    return Expression("not", "", (tree,)) if negated else tree


class _Parser:
    """Descends through the levels of `OPERATORS`, and uses the tokens up."""

    def __init__(self, tokens: deque[str], columns: Collection[str]) -> None:
        self._tokens, self._columns = tokens, columns

    def expression(self, level: int = 0) -> Expression:
        if level == len(OPERATORS):
            return self._signed()
        if level == _COMPARING and self._take("not"):
            return _negated(self.expression(level), True)
        tree = self.expression(level + 1)
        while operator := self._take(*OPERATORS[level]):
            tree = _binary(operator, tree, self.expression(level + 1))
        if level == _COMPARING and self._take("is"):
            negated = bool(self._take("not"))
            return _negated(Expression("null", self._expect("null"), (tree,)), negated)
        return self._membership(tree) if level == _MATCHING else tree

    def _membership(self, tree: Expression) -> Expression:
        negated = bool(self._take("not"))
        if self._take("in"):
            self._expect("(")
            tree = reduce(lambda a, b: _binary("or", a, b), (_binary("=", tree, item) for item in self._list()))
        elif self._take("between"):
            low, _, high = self.expression(_MATCHING + 1), self._expect("and"), self.expression(_MATCHING + 1)
            tree = _binary("and", _binary(">=", tree, low), _binary("<=", tree, high))
        elif negated:
            tree = _binary(self._expect(*OPERATORS[_MATCHING]), tree, self.expression(_MATCHING + 1))
        return _negated(tree, negated)

    def _signed(self) -> Expression:
        if self._take("-"):
            return _binary("-", Expression("number", "0"), self._signed())
        tree = self._term()
        while self._take("::"):
            name = self._tokens.popleft().lower()
            tree = Expression("cast", _SPELLINGS.get(name, name), (tree,))
        return tree

    def _term(self) -> Expression:
        if constant := self._take(*CONSTANTS):
            return Expression("constant", constant)
        if self._take("("):
            (tree,) = self._list()
            return tree
        if self._take("case"):
            return self._case()
        if self._take("pg_catalog"):
            self._expect(".")
        token = self._tokens.popleft()
        if token[0] == "'":
            return Expression("string", token[1:-1].replace("''", "'"))
        if token[0] in ".0123456789":
            return Expression("number", token)
        if self._take("("):
            return self._call(token.lower())
        token = self._tokens.popleft() if self._take(".") else token
        name = token[1:-1].replace('""', '"') if token[0] == '"' else token.encode().lower().decode()
        if name not in self._columns:
            raise ValueError
        return Expression("column", name)

    def _call(self, name: str) -> Expression:
        if self._take("*"):
            arguments = [Expression("star")]
            self._expect(")")
        else:
            arguments = [Expression("distinct", "", tuple(self._list()))] if self._take("distinct") else self._list()
        tree = Expression("call", name, tuple(arguments))
        if self._take("filter"):
            self._expect("(")
            self._expect("where")
            tree = Expression("filter", "", (tree, *self._list()))
        return tree

    def _case(self) -> Expression:
        parts = []
        while self._take("when"):
            parts.append(self.expression())
            self._expect("then")
            parts.append(self.expression())
        parts.append(self.expression() if self._take("else") else Expression("constant", "null"))
        self._expect("end")
        return Expression("case", "", tuple(parts))

    def _list(self) -> list[Expression]:
        """Reads up to the closing parenthesis, and that too."""
        items = [self.expression()]
        while self._expect(",", ")") == ",":
            items.append(self.expression())
        return items

    def _take(self, *words: str) -> str | None:
        word = self._tokens[0].lower() if self._tokens else ""
        if (word := _SPELLINGS.get(word, word)) not in words:
            return None
        self._tokens.popleft()
        return word

    def _expect(self, *words: str) -> str:
        if (word := self._take(*words)) is None:
            raise ValueError
        return word
