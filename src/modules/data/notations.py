"""Numbers, amounts, dates and times as people write them. What cannot be read is NaN."""

import contextlib
import datetime as dt
import math
import re
import unicodedata
from collections.abc import Mapping
from typing import Literal

from .units import BOUNDS, SECONDS, is_currency, parse_unit

DecimalMark = Literal[".", ","]
DateOrder = Literal["DMY", "MDY", "YMD"]

_LONGEST = 64
_BLANK = re.compile(
    r"[-?.\u2013\u2014]{0,3}|[(<\[]?(n[/.]? ?a\.?|n[/.]d\.?|k\. ?a\.|na[nt]|null|nil|none|missing|unknown"
    r"|undefined|blank|empty|tb[ad]|no data|not (available|applicable|known|set))[)>\]]?|\\n|#(n/a|[a-z/0]+[!?])"
)

_AMOUNT = re.compile(
    r"(\D{0,12}?)([0-9](?:[0-9.,'\u2019\s_]*[0-9])?|[.,][0-9]+)([eE][-+]?[0-9]+)?(\D{1,20}[23]?| ?/ ?(?:5|[12]0|100))?"
)
# As a spreadsheet or a careless export leaves a value.
_QUOTED = re.compile(r"""=?"([^"]*)"|'([^']*)'?""")
_ROUGHLY = re.compile(r"(?i)^(ca\.?|circa|about|approx\.?)\s*")
_FEET_AND_INCHES = re.compile(r"""([0-9]{1,2}) ?(?:'|ft) ?([0-9]{1,2}(?:\.[0-9]+)?) ?(?:"|''|in)""")
_RANGE = re.compile(r"(.*[0-9]\D{0,3}?)\s*(?:[-\u2013]|\bto\b)\s*(\D{0,4}[0-9].*)")
_DIGITS = {
    mark: re.compile(rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{2,3}})*[{group}][0-9]{{3}})(?:[{mark}]([0-9]+))?")
    for mark, group in ((".", r",'\u2019\s_"), (",", r".'\u2019\s_"))
}
_SIGNS = re.compile(r"[-\u2212\u2013()\s]|^[.,]")
_MINUS = re.compile(r"[-\u2212\u2013(]")

_CLOCK = re.compile(
    r"(?:^|[\st_,:])([0-9]{1,4}):([0-5][0-9])(?::([0-5][0-9](?:[.,][0-9]+)?))?\s*(?:([ap])\.?m\b\.?)?"
    r"\s*(?:z\b|utc?\b|gmt|[a-z]{1,3}t\b)?\s*(?:([-+])([0-9]{1,2}):?([0-9]{2})?)?(?![0-9:])"
)
_DOTTED_CLOCK = re.compile(r"(?<=\s)([0-9]{1,2})\.([0-5][0-9])\.([0-5][0-9])(?=(\.[0-9]+)?\s*([ap]m|$))")
_HOUR_ALONE = re.compile(r"(?:^|(?<=\s))([0-9]{1,2})(?=\s*[ap]\.?m\b)")
_LENGTH = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*([a-z]+)[\s,]*")
_ISO_LENGTH = re.compile(r"p([0-9]+[wd])?t?((?<=t)[0-9.hms]+)?")
_YEAR_LAST = re.compile(r"([0-3][0-9])([0-3][0-9])((?:19|20)[0-9]{2})")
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
    if len(text := text.strip()) > _LONGEST:
        return math.nan, ""
    if not math.isnan((found := _amount(text, mark))[0]):
        return found
    if (text := _ROUGHLY.sub("~", _plain(text))).lower().lstrip("+-") in ("inf", "infinity"):
        return float(text), ""
    if height := _FEET_AND_INCHES.fullmatch(text):
        return 12 * int(height[1]) + float(height[2]), "in"
    if ends := _RANGE.fullmatch(text):
        # With no unit it may as well be a telephone number or a score.
        (low, first), (high, second) = _amount(ends[1], mark), _amount(ends[2], mark)
        units = {first, second} - {""}
        return ((low + high) / 2, units.pop()) if low <= high and len(units) == 1 else (math.nan, "")
    return _amount(text, mark)


def _plain(text: str) -> str:
    """Takes off quotes, and turns the digits of any script into those of ASCII."""
    if quoted := _QUOTED.fullmatch(text):
        text = (quoted[1] or quoted[2] or "").strip()
    if text.isascii():
        return text
    letters = unicodedata.normalize("NFKC", text)
    return "".join(str(unicodedata.decimal(letter)) if letter.isdecimal() else letter for letter in letters)


def _amount(text: str, mark: DecimalMark) -> tuple[float, str]:
    if not (match := _AMOUNT.fullmatch(text)):
        return math.nan, ""
    before, digits, exponent, after = match.groups("")
    if not (parts := _DIGITS[mark].fullmatch(digits)):
        return math.nan, ""
    whole = parts[1] if parts[1].isdigit() else re.sub(r"\D", "", parts[1])
    number = float(f"{whole or 0}.{parts[2] or 0}{exponent}")
    if not before and not after:
        return number, ""
    prefix, suffix = (_SIGNS.sub("", side).lower() for side in (before.replace("+", ""), after))
    if (currency := prefix.lstrip(BOUNDS)) and not is_currency(currency):
        return math.nan, ""
    if suffix in ("cr", "dr") and after[-2:].isupper():
        return -number if suffix == "cr" else number, prefix
    # Ledgers put the minus last, and "5,-" is a price without cents.
    negative = _MINUS.search(before) or (after.endswith("-") and not after.endswith((",-", ".-")))
    return -number if negative else number, f"{prefix} {suffix}".strip()


def parse_number(text: str | None, mark: DecimalMark) -> tuple[float, str]:
    """As `parse_amount`, but also takes what only the other mark can spell, such as a number of JSON."""
    number, unit = (math.nan, "") if text is None else parse_amount(text, mark)
    return parse_amount(text, "," if mark == "." else ".") if text and math.isnan(number) else (number, unit)


def parse_quantity(text: str | None, mark: DecimalMark, factors: Mapping[str, float]) -> float:
    """Returns the number times the factor of its measure."""
    number, unit = parse_number(text, mark)
    return number * factors.get(parse_unit(unit).measure, 1)


def parse_clock(text: str) -> float:
    """Returns the seconds of a time of day such as "2:30 PM", or of a length of time such as "37:15:00" or "2h 5m"."""
    if len(text := text.strip().lower()) > _LONGEST or not text:
        return math.nan
    if match := _CLOCK.fullmatch(text := _HOUR_ALONE.sub(r"\1:00", _plain(text))):
        return _seconds(match)
    if iso := _ISO_LENGTH.fullmatch(text):
        text = "".join(iso.groups(""))
    seconds, end = 0.0, 0
    while (part := _LENGTH.match(text, end)) and part[2] in SECONDS:
        seconds, end = seconds + float(part[1]) * SECONDS[part[2]], part.end()
    clock = _CLOCK.fullmatch(text[end:])
    return seconds + (_seconds(clock) if clock else 0) if end and (clock or end == len(text)) else math.nan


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
    if (text := _plain(text).lower()) in ("infinity", "-infinity"):
        return float(text)
    if ":" not in text and " " in text:
        text = _HOUR_ALONE.sub(r"\1:00", _DOTTED_CLOCK.sub(r"\1:\2:\3", text) if len(text) > 14 else text)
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
    if match := _YEAR_LAST.fullmatch(text):
        text = "/".join(match.groups())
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
