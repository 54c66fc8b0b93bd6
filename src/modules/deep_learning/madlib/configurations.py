"""The rows of a selection table."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ....errors import program_limit_exceeded
from ..parameters.literals import parse_items

MAX_CONFIGURATIONS = 10_000


@dataclass(frozen=True, eq=False)
class Configuration:
    """An architecture with its parameters. Two are equal if they differ only in key order, spacing and quotes."""

    model_id: int
    compile_params: str
    fit_params: str

    @cached_property
    def _identity(self) -> tuple[int, str, str]:
        return self.model_id, _items("compile_params", self.compile_params), _items("fit_params", self.fit_params)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Configuration) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)


def cross_product(ids: Sequence[int], compiles: Iterable[str], fits: Iterable[str]) -> list[Configuration]:
    lists = ids, list(_distinct("compile_params", compiles)), list(_distinct("fit_params", fits))
    check_count(len(lists[0]) * len(lists[1]) * len(lists[2]))
    return list(itertools.starmap(Configuration, itertools.product(*lists)))


def check_count(count: int) -> None:
    if count > MAX_CONFIGURATIONS:
        raise program_limit_exceeded(
            f"a model selection takes at most {MAX_CONFIGURATIONS} configurations",
            hint="Ask for fewer, or sample a large grid by a random search.",
        )


def _distinct(argument: str, texts: Iterable[str]) -> Iterator[str]:
    seen: set[str] = set()
    for text in texts:
        if (items := _items(argument, text)) not in seen:
            seen.add(items)
            check_count(len(seen))
            yield text


def _items(argument: str, text: str) -> str:
    return repr(sorted(parse_items(argument, text, None).items()))
