"""Numbers, amounts, dates and times that are kept as text: how such a column is recognised, and its derivations."""

import datetime as dt
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

from ...data import TEXTS, Field
from ...data.notations import DateOrder, DecimalMark, measure, parse_amount, parse_clock, parse_moment, parse_number
from .base import Derivation, Feature

_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800, "month": 2629746, "year": 31556952}
# Units that one column may mix, by their sizes.
_SCALES: tuple[Mapping[str, float], ...] = (
    {"": 1, "k": 1e3, "m": 1e6, "mm": 1e6, "mn": 1e6, "mio": 1e6, "million": 1e6, "b": 1e9, "bn": 1e9, "billion": 1e9},
    {"mg": 1e-6, "g": 1e-3, "kg": 1, "t": 1e3, "oz": 0.0283495, "lb": 0.453592, "lbs": 0.453592},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344, "miles": 1609.344},
    {"ml": 1e-3, "cl": 0.01, "l": 1},
    {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    {"ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "mins": 60, "h": 3600, "hr": 3600, "hrs": 3600, "d": 86400}
    | {name + plural: seconds for name, seconds in _SECONDS.items() for plural in ("", "s")},
)
_FEW_WORDS = 8
_FIRST_LOOK = 40


@dataclass(frozen=True, kw_only=True)
class WrittenNumber(Derivation):
    """The number in a text, with that decimal `mark`, times the factor of its unit if that is among the `factors`.

    With `remainder`, a second column has the unit, or the whole text if that is no number.
    """

    stored_name = "WrittenNumber"

    fields: tuple[Field]
    mark: DecimalMark = "."
    factors: tuple[tuple[str, float], ...] = ()
    remainder: bool = False

    @cached_property
    def outputs(self) -> tuple[Field, ...]:
        name = self.fields[0].name
        return (Field(name, "number"), Field(f"{name} (unit)", "text"))[: 1 + self.remainder]

    def convert(self, value: Any) -> Sequence[Any]:
        return parse_number(value, self.mark, self._factors)[: 1 + self.remainder]

    @cached_property
    def _factors(self) -> dict[str, float]:
        return dict(self.factors)

    def restored(self, values: Sequence[Any]) -> str | None:
        number, unit = values[0], values[1] if self.remainder else None
        if number is None:
            return None
        # A word, or a unit that the model does not know, says nothing beside a number.
        before, _, after = (unit or "").rpartition(" ")
        if parse_amount(f"{before}1 {after}", ".")[1] != unit:
            before = after = ""
        return before + f"{number / self._factors.get(measure(after), 1):.15e} ".replace(".", self.mark) + after

    def describe(self) -> str:
        return "numbers in text" + " with a decimal comma" * (self.mark == ",")


@dataclass(frozen=True, kw_only=True)
class WrittenTime(Derivation):
    """The date, time of day or length of time in a text, or the date in a number such as 20240131."""

    stored_name = "WrittenTime"

    fields: tuple[Field]
    reading: Literal["datetime", "time", "interval"] = "datetime"
    order: DateOrder | None = None

    @cached_property
    def outputs(self) -> tuple[Field, ...]:
        return (Field(self.fields[0].name, self.reading),)

    def convert(self, value: Any) -> Sequence[Any]:
        text = value if isinstance(value, str) else "" if value is None else f"{value:.0f}"
        return (parse_moment(text, self.order or "MDY") if self.reading == "datetime" else parse_clock(text),)

    def restored(self, values: Sequence[Any]) -> str | float | None:
        if (seconds := values[0]) is None:
            return None
        if self.reading != "datetime":
            return f"{seconds // 3600:.0f}:{seconds // 60 % 60:02.0f}:{seconds % 60 // 1:02.0f}"
        moment = dt.datetime.min + dt.timedelta(seconds=min(max(seconds + 62135596800, 0), 315537897599))
        return moment.isoformat() if self.fields[0].reading in TEXTS else float(f"{moment:%Y%m%d}")

    def describe(self) -> str:
        if self.reading != "datetime":
            return "times of day in text" if self.reading == "time" else "lengths of time in text"
        first = {"DMY": " with the day first", "MDY": " with the month first", "YMD": " with the year first", None: ""}
        return f"dates in {'text' if self.fields[0].reading in TEXTS else 'digits'}{first[self.order]}"


def as_times(feature: Feature, counts: Mapping[str, int]) -> tuple[Feature, ...]:
    """Takes the rows of some of a column's texts. Returns its feature of dates or times, if it has those."""
    if not _is_promising(feature, counts, r"[0-9](.*[-/:. q].*[0-9]|[0-9]{7})|[a-z]{3}\W+[0-9]|infinity"):
        return ()
    orders = {order: {text: parse_moment(text, order) for text in counts} for order in get_args(DateOrder)}
    order = max(orders, key=lambda order: _plausibility(order, orders[order]))
    moments, clocks = orders[order], {text: parse_clock(text) for text in counts}
    if _suffices(feature, counts, moments):
        matters = any(repr(other) != repr(moments) for other in orders.values())
        derivation = WrittenTime(fields=(feature.field,), order=order if matters else None)
    elif _suffices(feature, counts, clocks):
        long = any(seconds > 38 * 3600 for seconds in clocks.values())
        derivation = WrittenTime(fields=(feature.field,), reading="interval" if long else "time")
    else:
        return ()
    return (feature.derived(derivation, derivation.outputs[0], "number"),)


def _plausibility(order: DateOrder, moments: Mapping[str, float]) -> tuple[int, int, bool]:
    """Prefers the order that reads most texts; then that of the first of each month; then the usual one for dots."""
    read = {text: seconds for text, seconds in moments.items() if math.isfinite(seconds)}
    days = {(dt.date(1970, 1, 1) + dt.timedelta(min(max(s // 86400, -719162), 2932896))).day for s in read.values()}
    usual = "DMY" if any(re.match(r"\s*[0-9]+[.-]", text) for text in read) else "MDY"
    return len(read), days == {1}, order == usual


def as_numbers(feature: Feature, counts: Mapping[str, int]) -> tuple[Feature, ...]:
    """Takes the rows of some of a column's texts. Returns its features if those are numbers or amounts."""
    if not _is_promising(feature, counts, r"^\D{0,12}[0-9]|inf") or (feature.guessed and _are_identifiers(counts)):
        return ()
    derivation = WrittenNumber(fields=(feature.field,), mark=_decimal_mark(counts), remainder=True)
    parsed = {text: derivation.convert(text) for text in counts}
    if not _suffices(feature, counts, {text: number for text, (number, _) in parsed.items()}):
        return ()
    units: Counter[str] = Counter()
    words: Counter[str] = Counter()
    for text, (number, unit) in parsed.items():
        (words if math.isnan(number) else units)[unit] += counts[text]
    # Many numbers share a unit, unlike the words in "1. Poor" and "12 Main St".
    shared = sum(count for _, count in units.most_common(min(3 * _FEW_WORDS, max(len(parsed) // 2, 2))))
    if feature.guessed and shared < 0.95 * units.total():
        return ()
    measures = set(map(measure, units))
    scale = max(_SCALES, key=lambda sizes: len(measures & sizes.keys()))
    factors = tuple((name, float(size)) for name, size in scale.items()) if len(measures & scale.keys()) > 1 else ()
    remainder = sum(count >= 3 for count in (units + words).values()) > 1
    derivation = replace(derivation, factors=factors, remainder=remainder)
    number = feature.derived(derivation, derivation.outputs[0], "number" if feature.guessed else feature.treatment)
    rest = [replace(feature.derived(derivation, unit, "category"), guessed=False) for unit in derivation.outputs[1:]]
    return (replace(number, guessed=feature.guessed), *rest)


def _decimal_mark(counts: Mapping[str, int]) -> DecimalMark:
    read = {mark: sum(not math.isnan(parse_amount(text, mark)[0]) for text in counts) for mark in get_args(DecimalMark)}
    if read["."] != read[","]:
        return "." if read["."] > read[","] else ","
    # "1.250" beside "980" is more likely a thousand times as large.
    dotted = [text for text in counts if re.search(r"[0-9]\.[0-9]", text)]
    return "," if dotted and any(re.fullmatch(r"\D*[0-9]{3}\D*", text) for text in counts) else "."


def _are_identifiers(counts: Mapping[str, int]) -> bool:
    """Tells digits that name something: padded ones that recur, long ones of one length, or more than a float holds."""
    rows, digits = sum(counts.values()), [text for text in map(str.strip, counts) if re.fullmatch(r"\+?[0-9 ]+", text)]
    if len(digits) < 0.9 * len(counts):
        return False
    padded, lengths = any(len(text) > 1 and text[0] == "0" for text in digits), set(map(len, digits))
    return max(lengths) > 15 or (padded and rows >= 3 * len(counts)) or (len(lengths) == 1 and max(lengths) > 6)


def _is_promising(feature: Feature, counts: Mapping[str, int], pattern: str) -> bool:
    """Spares a column of plain words the parsing."""
    first = list(counts)[:_FIRST_LOOK]
    return not feature.guessed or 2 * sum(bool(re.search(pattern, text.lower())) for text in first) > len(first)


def _suffices(feature: Feature, counts: Mapping[str, int], values: Mapping[str, float]) -> bool:
    """Nearly all rows must have a value, unless the others share a few words, such as "pending"."""
    others = [counts[text] for text, value in values.items() if math.isnan(value)]
    different = len({value for value in values.values() if not math.isnan(value)})
    if not feature.guessed:
        return different > 0
    few_words = len(others) <= _FEW_WORDS and different >= 5 * len(others)
    return different >= 3 and (few_words or sum(others) <= 0.1 * sum(counts.values()))
