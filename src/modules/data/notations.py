"""Numbers, amounts, dates and times as people write them. What cannot be read is NaN."""

import contextlib
import datetime as dt
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Literal

DecimalMark = Literal[".", ","]
DateOrder = Literal["DMY", "MDY", "YMD"]

_LONGEST = 64
_BLANK = re.compile(
    r"[-?.\u2013\u2014]{0,3}|n[/.]?a\.?|<na>|na[nt]|null|nil|none|missing|unknown|\\n|#(n/a|[a-z/0]+[!?])"
)

_AMOUNT = re.compile(r"(\D{0,12}?)([0-9](?:[0-9.,'\u2019\s]*[0-9])?|[.,][0-9]+)([eE][-+]?[0-9]+)?(\D{1,20}[23]?)?")
_DIGITS = {
    mark: re.compile(rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{2,3}})*[{group}][0-9]{{3}})(?:[{mark}]([0-9]+))?")
    for mark, group in ((".", r",'\u2019\s"), (",", r".'\u2019\s"))
}
_SIGNS = re.compile(r"[-\u2212\u2013()\s]|^[.,]")
_MINUS = re.compile(r"[-\u2212\u2013(]")
_BOUNDS = "<>=~\u2248\u2264\u2265"
_CURRENCIES = re.compile(
    "usd|eur|gbp|jpy|cny|rmb|chf|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|ron|rub|uah|try|inr|brl|mxn|ars|clp|cop|zar|ngn|kes"
    r"|egp|aed|sar|ils|krw|sgd|hkd|twd|thb|idr|myr|php|vnd|(kr|rs|rp|fr|z\u0142)\.?"
)

_CLOCK = re.compile(
    r"(?:^|[\st_,:])([0-9]{1,4}):([0-5][0-9])(?::([0-5][0-9](?:[.,][0-9]+)?))?\s*(?:([ap])\.?m\b\.?)?"
    r"\s*(?:z\b|utc?\b|gmt|[a-z]{1,3}t\b)?\s*(?:([-+])([0-9]{1,2}):?([0-9]{2})?)?(?![0-9:])"
)
_COMPACT = re.compile(r"((?:19|20|99)[0-9]{2})([0-9]{2})([0-9]{2})(?:[ t]?([0-9]{2})([0-9]{2})([0-9]{2})z?)?")
_MONTH_ALONE = re.compile(r"(?P<year>[0-9]{4})[-/m](?P<month>[0-9]{1,2})|(?P<month2>[0-9]{1,2})[-/](?P<year2>[0-9]{4})")
_QUARTER = re.compile(r"([0-9]{4})[-/ ]?q([1-4])|q([1-4])[-/ ]([0-9]{4})")
_FILLERS = re.compile(r"st|nd|rd|th|of|de|at|[\u5e74\u6708\u65e5]|(mon|tue|wed|thu|fri|sat|sun)([a-z]{0,3}day|r?s?)")
# In English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january januari janvier enero gennaio janeiro",
    "february februari fevrier febrero febbraio fevereiro",
    "march marz mars marzo marco maart mrz mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
}
# A year of two digits is the one from 1950 to 2049.
_CENTURY_TURN = 50


def is_blank(text: str | None) -> bool:
    """Tells NULL and the ways of writing that there is no value."""
    return text is None or bool(_BLANK.fullmatch(text.strip().lower()))


def parse_amount(text: str, mark: DecimalMark) -> tuple[float, str]:
    """Returns the number in a text such as "$1,200.50", "(3.5%)" or "12 kg", and its currency or unit in lower case."""
    if len(text := text.strip()) > _LONGEST or not (match := _AMOUNT.fullmatch(text)):
        return (float(text) if text.lower().lstrip("+-") in ("inf", "infinity") else math.nan), ""
    before, digits, exponent, after = match.groups("")
    if not (parts := _DIGITS[mark].fullmatch(digits)):
        return math.nan, ""
    whole = parts[1] if parts[1].isdigit() else re.sub(r"\D", "", parts[1])
    number = float(f"{whole or 0}.{parts[2] or 0}{exponent}")
    if not before and not after:
        return number, ""
    prefix, suffix = (_SIGNS.sub("", side).lower() for side in (before.replace("+", ""), after))
    if not _is_currency(prefix.lstrip(_BOUNDS)):
        return math.nan, ""
    # Ledgers put the minus last, and "5,-" is a price without cents.
    negative = _MINUS.search(before) or (after.endswith("-") and not after.endswith((",-", ".-")))
    return -number if negative else number, f"{prefix} {suffix}".strip()


def parse_number(text: str | None, mark: DecimalMark, factors: Mapping[str, float]) -> tuple[float, str | None]:
    """Returns the amount times the factor of its measure, and its unit. A text that is no number is its own unit."""
    if text is None or is_blank(text):
        return math.nan, None
    number, unit = parse_amount(text, mark)
    if math.isnan(number):
        # What only the other mark can spell, such as a number of JSON.
        number, unit = parse_amount(text, "," if mark == "." else ".")
    if math.isnan(number):
        return number, text
    return number * factors.get(measure(unit), 1) if factors else number, unit


def measure(unit: str) -> str:
    """Leaves out the currency of a unit such as "$ k"."""
    return re.sub(r"[^a-z]", "", unit.rpartition(" ")[2])


def _is_currency(text: str) -> bool:
    has_symbol = len(text) <= 4 and any(unicodedata.category(letter) == "Sc" for letter in text)
    return not text or has_symbol or bool(_CURRENCIES.fullmatch(text))


def parse_clock(text: str) -> float:
    """Returns the seconds of a time of day such as "2:30 PM", or of a length of time such as "37:15:00"."""
    match = len(text := text.strip().lower()) <= _LONGEST and _CLOCK.fullmatch(text)
    return _seconds(match) if match else math.nan


def _seconds(clock: re.Match[str]) -> float:
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = clock.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half == "p")
    zone = (3600 * int(zone_hours) + 60 * int(zone_minutes)) * (-1 if sign == "-" else 1)
    return 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", ".")) - zone


def parse_moment(text: str, order: DateOrder) -> float:
    """Returns the seconds since 1970 of a date or timestamp. Without an offset from UTC, it counts as UTC.

    The `order` is for dates that have neither the month's name nor four digits of a year at the start.
    """
    if len(text := text.strip()) > _LONGEST:
        return math.nan
    with contextlib.suppress(ValueError, OverflowError):
        if text[4:5] == "-":
            moment = dt.datetime.fromisoformat(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)).timestamp()
    if (text := text.lower()) in ("infinity", "-infinity"):
        return float(text)
    clock = _CLOCK.search(text)
    day = f"{text[: clock.start()]} {text[clock.end() :]}".strip() if clock else text
    try:
        year, month, day_of_month, *time = _date_parts(day, order)
        start = dt.datetime(year, month, day_of_month, tzinfo=dt.UTC).timestamp()
    except (ValueError, OverflowError):
        return math.nan
    return start + (_seconds(clock) if clock else sum(n * unit for n, unit in zip(time, (3600, 60, 1), strict=False)))


def _date_parts(text: str, order: DateOrder) -> list[int]:
    """Returns the year, the month and the day, which a time may follow. Raises ValueError."""
    if match := _COMPACT.fullmatch(text):
        return [int(part) for part in match.groups("0")]
    if match := _MONTH_ALONE.fullmatch(text):
        return [int(match["year"] or match["year2"]), int(match["month"] or match["month2"]), 1]
    if match := _QUARTER.fullmatch(text):
        return [int(match[1] or match[4]), 3 * int(match[2] or match[3]) - 2, 1]
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    words = [word for word in re.findall(r"[^\W\d]+", letters) if not _FILLERS.fullmatch(word)]
    numbers = re.findall("[0-9]+", text)
    if words:
        (word,) = words
        # A month and its year, such as "Mar 2024" or "Mar-24", stand for its first day.
        day, year = ["1", *numbers] if len(numbers) == 1 and (len(numbers[0]) == 4 or "-" in text) else numbers
        day, year = (year, day) if len(day) == 4 else (day, year)
        month = str(_MONTHS.get(word, 0))
    else:
        parts = dict(zip("YMD" if numbers and len(numbers[0]) == 4 else order, numbers, strict=True))
        year, month, day = parts["Y"], parts["M"], parts["D"]
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        raise ValueError(text)
    century = 0 if len(year) == 4 else 2000 if int(year) < _CENTURY_TURN else 1900
    return [century + int(year), int(month), int(day)]
