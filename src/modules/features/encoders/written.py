"""Numbers, amounts, dates and times that are kept as text: how such a column is recognised, and its derivations."""

import datetime as dt
import math
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

from ...data import TEXTS, Field
from ...data.notations import DateOrder, DecimalMark, is_blank, parse_amount, parse_clock, parse_moment, parse_number
from ...data.units import SCALES, SECONDS, Unit, factors_between, parse_unit
from ...data.unreadable import complain
from .base import Derivation, Feature, commonest

_FEW_WORDS = 8
_MOST_UNITS = _MOST_WORDS = 64
_FIRST_LOOK = 40
# A thousand and more to some, and a small number with three decimals to others.
_LONE_SEPARATOR = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}([.,])[0-9]{3}(?![0-9.,]|[eE][-+]?[0-9])")
# A date whose parts may come in any order.
_DIGITS_ALONE = re.compile(
    r"(?<![0-9:])(?<![0-9][-/.])[0-9]{1,2}([-/. ]) ?[0-9]{1,2}[-/. ] ?[0-9]{2}(?:[0-9]{2})?(?![0-9:])"
    r"|^\s*[0-9]{4}(?:19|20)[0-9]{2}\s*$"
)
_LIST_OF_IDS = re.compile(r"[0-9]{3}(,[0-9]{3})*")
_SINCE_1970 = re.compile(r"1[0-9]{9}([0-9]{3})?")
_NO_DATE = re.compile(r"[-/.: 0]+|-1|-?9+")
# The number, what else the text says, and how it was read if that is in doubt.
Parsed = tuple[float, str | None, str]


@dataclass(frozen=True, kw_only=True)
class Written(Derivation):
    """Reads texts in any notation that leaves no doubt, and complains of the others.

    The `words` are known to stand for no value. The training rows have shown what the `separators` mean.
    """

    fields: tuple[Field]
    words: tuple[str, ...] = ()
    separators: str = ""

    @abstractmethod
    def parse(self, text: str) -> Parsed: ...

    def convert(self, value: Any) -> Sequence[Any]:
        return self.read(value)[: len(self.outputs)]

    def read(self, value: Any, column: str | None = None) -> tuple[float, str | None]:
        text = value if isinstance(value, str) else "" if value is None or value != value else f"{value:.0f}"
        number, rest, doubt = self.parse(text)
        if doubt and is_blank(text):
            return math.nan, None
        if doubt and text.strip().lower() not in self.words:
            complain(column or self.fields[0].name, text, doubt)
        return number, rest


@dataclass(frozen=True, kw_only=True)
class WrittenNumber(Written):
    """The number in a text, with that decimal `mark`, times the factor of its measure if that is among the `factors`.

    Other measures are converted to those of its `units`, which are a currency and a measure each. If there are none,
    any will do. Of several readings, the one counts whose size is within the `magnitudes`.
    With `remainder`, a second column has what is not converted of the unit, or the whole text if that is no number.
    """

    stored_name = "WrittenNumber"

    mark: DecimalMark = "."
    factors: tuple[tuple[str, float], ...] = ()
    remainder: bool = False
    units: tuple[tuple[str, str], ...] = ()
    magnitudes: tuple[float, float] = (0.0, 0.0)

    @cached_property
    def outputs(self) -> tuple[Field, ...]:
        name = self.fields[0].name
        return (Field(name, "number"), Field(f"{name} (unit)", "text"))[: 1 + self.remainder]

    def parse(self, text: str) -> Parsed:
        number, written = parse_number(text, self.mark)
        if math.isnan(number):
            return number, text, "counts as NULL: it is no number in a known notation"
        factors, rest = self._conversion(parse_unit(written))
        if not factors:
            return math.nan, text, "counts as NULL: its unit or currency is missing, or unknown to the model"
        readings, doubt = {number * factor for factor in factors}, "its unit"
        if not written and (lone := _LONE_SEPARATOR.search(text)) and lone[1] not in self.separators:
            readings = {parse_amount(text, mark)[0] * factor for mark in get_args(DecimalMark) for factor in factors}
            doubt = f'"{lone[1]}"'
        if len(readings) > 1:
            readings = {own for own in readings if self.magnitudes[0] <= abs(own) <= self.magnitudes[1]}
        if len(readings) != 1:
            return math.nan, text, f"counts as NULL: it is ambiguous, since {doubt} can be read in two ways"
        return readings.pop(), rest, ""

    def _conversion(self, unit: Unit) -> tuple[Iterable[float], str]:
        """Returns the factors that may be meant, and the remainder."""
        bound, currency, measure = unit
        if self.units and currency not in self._currencies:
            if len(self._currencies) > 1 or (currency and self._currencies != {""}):
                return (), ""
            (currency,) = self._currencies
        if measure in self._factors:
            return (self._factors[measure],), f"{bound}{currency}"
        if not self.units or measure in self._measures:
            return (1.0,), f"{bound}{currency} {measure}".strip()
        ((_, usual), *_) = self.units
        factors = factors_between(measure, usual) if len(self._measures) == 1 else set()
        return factors, f"{bound}{currency} {usual}".strip()

    @cached_property
    def _factors(self) -> dict[str, float]:
        return dict(self.factors)

    @cached_property
    def _currencies(self) -> set[str]:
        return {currency for currency, _ in self.units}

    @cached_property
    def _measures(self) -> set[str]:
        return {measure for _, measure in self.units}

    def restored(self, values: Sequence[Any]) -> str | None:
        if values[0] is None:
            return None
        # A word, or a unit that the model does not know, says nothing beside a number.
        own = parse_unit((self.remainder and values[1]) or "")
        known = [Unit(own.bound, *unit) for unit in self.units]
        unit = next((unit for unit in known if self._conversion(unit)[1] == values[-1]), None)
        bound, currency, measure = unit or Unit("", *(self.units or [("", "")])[0])
        number = f"{values[0] / self._factors.get(measure, 1):.15e}".replace(".", self.mark)
        return f"{bound.replace('+', '')}{currency}{number} {measure}" + "+" * ("+" in bound)

    def describe(self) -> str:
        return "numbers in text" + " with a decimal comma" * (self.mark == ",")


@dataclass(frozen=True, kw_only=True)
class WrittenTime(Written):
    """The date, time of day or length of time in a text, or the date in a number such as 20240131."""

    stored_name = "WrittenTime"

    reading: Literal["datetime", "time", "interval"] = "datetime"
    order: DateOrder | None = None

    @cached_property
    def outputs(self) -> tuple[Field, ...]:
        return (Field(self.fields[0].name, self.reading),)

    def parse(self, text: str) -> Parsed:
        if self.reading != "datetime":
            seconds = parse_clock(text)
            return seconds, None, "counts as NULL: it is no time in a known notation" * math.isnan(seconds)
        separator = _separator(text)
        trained = bool(separator and separator in self.separators)
        # Few put the month first between dots.
        usual = self.order if trained else "DMY" if separator == "." else None
        if (usual or not separator) and not math.isnan(seconds := parse_moment(text, usual or "MDY")):
            return seconds, None, ""
        readings = {own for order in get_args(DateOrder) if not math.isnan(own := parse_moment(text, order))}
        if len(readings) > 1:
            return math.nan, None, "counts as NULL: it is ambiguous which part is the day, and which the month"
        if readings:
            other = "has its day and month in another order than in training, so dates written like it may be misread"
            return readings.pop(), None, other * trained
        return math.nan, None, "counts as NULL: it is no date in a known notation" * (not _NO_DATE.fullmatch(text))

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
    if not _is_promising(feature, counts, r"\d(.*[-/:. qhmd].*\d|\d{7})|[a-z]{3}\W+\d|\d ?[ap]m|infinity"):
        return ()
    separators = {text: _separator(text) for text in counts}
    # Beside dates with other separators, those with dots have no say in the order.
    shown = set(separators.values()) - {""}
    shown = shown - {"."} or shown
    ordered = [text for text, own in separators.items() if own in shown]
    order = max(get_args(DateOrder), key=lambda own: _plausibility(own, {t: parse_moment(t, own) for t in ordered}))
    derivation = WrittenTime(
        fields=(feature.field,), order=order if ordered else None, separators="".join(sorted(shown))
    )
    values = {text: derivation.parse(text)[0] for text in counts}
    if not _suffices(feature, counts, values):
        values = {text: parse_clock(text) for text in counts}
        # A column of "30 min" and "2 h" is one of amounts.
        compound = any(values[text] >= 0 and parse_amount(text, ".")[1] not in SECONDS for text in counts)
        if not (compound and _suffices(feature, counts, values)):
            return ()
        long = any(seconds > 38 * 3600 for seconds in values.values())
        derivation = WrittenTime(fields=(feature.field,), reading="interval" if long else "time")
    derivation = replace(derivation, words=_words(counts, values))
    return (feature.derived(derivation, derivation.outputs[0], "number"),)


def _separator(text: str) -> str:
    """Returns what parts a date that may be in any order: "0" if nothing does, and "" if it is no such date."""
    found = _DIGITS_ALONE.search(text)
    return (found[1] or "0") if found else ""


def _plausibility(order: DateOrder, moments: Mapping[str, float]) -> tuple[int, int, bool]:
    """Prefers the order that reads most texts; then that of the first of each month; then the usual one for dots."""
    read = {text: seconds for text, seconds in moments.items() if math.isfinite(seconds)}
    days = {(dt.date(1970, 1, 1) + dt.timedelta(min(max(s // 86400, -719162), 2932896))).day for s in read.values()}
    usual = "DMY" if any(re.match(r"\s*[0-9]+[.-]", text) for text in read) else "MDY"
    return len(read), days == {1}, order == usual


def as_numbers(feature: Feature, counts: Mapping[str, int]) -> tuple[Feature, ...]:
    """Takes the rows of some of a column's texts. Returns its features if those are numbers or amounts."""
    if not _is_promising(feature, counts, r"^\D{0,12}\d|inf") or (feature.guessed and _are_identifiers(counts)):
        return ()
    mark = _decimal_mark(counts)
    parsed = {text: parse_number(text, mark) for text in counts}
    numbers = {text: number for text, (number, _) in parsed.items()}
    if not _suffices(feature, counts, numbers):
        return ()
    units: Counter[tuple[str, str]] = Counter()
    for text, (number, unit) in parsed.items():
        units[parse_unit(unit)[1:]] += counts[text] * (not math.isnan(number))
    units = +units
    # Many numbers share a unit, unlike the words in "1. Poor" and "12 Main St".
    shared = sum(count for _, count in units.most_common(min(3 * _FEW_WORDS, max(len(parsed) // 2, 2))))
    if feature.guessed and shared < 0.95 * units.total():
        return ()
    measures = {measure for _, measure in units}
    scale = max(SCALES, key=lambda sizes: len(measures & sizes.keys()))
    derivation = WrittenNumber(
        fields=(feature.field,),
        words=_words(counts, numbers),
        separators=_separators([text for text, number in numbers.items() if not math.isnan(number)], mark),
        mark=mark,
        factors=tuple((name, float(size)) for name, size in scale.items()) if len(measures & scale.keys()) > 1 else (),
        units=tuple(commonest(units, _MOST_UNITS)) if len(units) <= _MOST_UNITS else (),
    )
    derivation = _with_sizes(derivation, counts)
    amount = feature.derived(derivation, derivation.outputs[0], "number" if feature.guessed else feature.treatment)
    rest = [replace(feature.derived(derivation, unit, "category"), guessed=False) for unit in derivation.outputs[1:]]
    return (replace(amount, guessed=feature.guessed), *rest)


def _with_sizes(derivation: WrittenNumber, counts: Mapping[str, int]) -> WrittenNumber:
    """Adds the magnitudes, and the remainder if it tells anything."""
    rests: Counter[str | None] = Counter()
    powers = []
    for text, count in counts.items():
        number, rest, _ = derivation.parse(text)
        rests[rest] += count
        powers += [min(math.log10(abs(number)), 308)] if number and math.isfinite(number) else []
    magnitudes = 10.0 ** math.floor(min(powers, default=0)), 10.0 ** math.ceil(max(powers, default=0))
    return replace(derivation, magnitudes=magnitudes, remainder=sum(count >= 3 for count in rests.values()) > 1)


def _words(counts: Mapping[str, int], values: Mapping[str, float]) -> tuple[str, ...]:
    """Returns the texts that recur in place of a value."""
    words: Counter[str] = Counter()
    for text, value in values.items():
        words[text.strip().lower()] += counts[text] * math.isnan(value)
    return tuple(word for word in commonest(words, _MOST_WORDS) if words[word] >= 3)


def _separators(texts: Sequence[str], mark: DecimalMark) -> str:
    """Beside a decimal comma, a number such as 1.234 may as well come from JSON or from a column of numbers."""
    shown = {own for own in ".," if any(re.search(rf"[0-9]\{own}[0-9]", text) for text in texts)}
    if mark == "," and not any(_LONE_SEPARATOR.fullmatch(text.strip()) for text in texts if "," not in text):
        shown -= {"."}
    return "".join(sorted(shown | ({"."} if mark == "." and shown else set())))


def _decimal_mark(counts: Mapping[str, int]) -> DecimalMark:
    read = {mark: sum(not math.isnan(parse_amount(text, mark)[0]) for text in counts) for mark in get_args(DecimalMark)}
    if read["."] != read[","]:
        return "." if read["."] > read[","] else ","
    # "1.250" beside "980" is more likely a thousand times as large.
    dotted = [text for text in counts if re.search(r"[0-9]\.[0-9]", text)]
    return "," if dotted and any(re.fullmatch(r"\D*[0-9]{3}\D*", text) for text in counts) else "."


def _are_identifiers(counts: Mapping[str, int]) -> bool:
    """Tells digits that name something: padded ones that recur, long ones of one length, or more than a float holds.

    Lists of ids of three digits look like large numbers, but the first group of those is often shorter.
    """
    if sum(own.count(",") > 1 for own in counts) > 0.1 * len(counts) and all(map(_LIST_OF_IDS.fullmatch, counts)):
        return True
    if all(map(_SINCE_1970.fullmatch, counts)) and 2 * len(counts) > sum(counts.values()):
        return False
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
