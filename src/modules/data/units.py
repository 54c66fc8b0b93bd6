"""Currencies and units of measure as people write them beside a number, and the factors between them."""

import functools
import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

BOUNDS = "<>=~\u2248\u2264\u2265"
_LENGTHS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800, "month": 2629746, "year": 31556952}
SECONDS = (
    {"ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "mins": 60, "h": 3600, "hr": 3600, "hrs": 3600, "d": 86400}
    | {"w": 604800, "mon": 2629746, "mons": 2629746}
    | {name + plural: seconds for name, seconds in _LENGTHS.items() for plural in ("", "s")}
)
_MULTIPLES = {"": 1, "k": 1e3, "thousand": 1e3, "b": 1e9, "bn": 1e9, "billion": 1e9} | dict.fromkeys(
    ("m", "mm", "mn", "mio", "million"), 1e6
)
# Units that one column may mix, by their sizes.
SCALES: tuple[Mapping[str, float], ...] = (
    _MULTIPLES,
    {"mg": 1e-6, "g": 1e-3, "kg": 1, "t": 1e3, "oz": 0.0283495, "lb": 0.453592, "lbs": 0.453592},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344, "miles": 1609.344},
    {"m2": 1, "km2": 1e6, "ha": 1e4, "sqft": 0.09290304, "ft2": 0.09290304, "acres": 4046.856},
    {"ml": 1e-3, "cl": 0.01, "l": 1},
    {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    SECONDS,
)
_CODES = (
    "usd|eur|gbp|jpy|cny|rmb|chf|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|ron|rub|uah|try|inr|brl|mxn|ars|clp|cop|zar|ngn|kes"
    "|egp|aed|sar|ils|krw|sgd|hkd|twd|thb|idr|myr|php|vnd|kr|rs|rp|fr|z\u0142|dollars?|euros?"
)
_SYNONYMS = {
    synonym: usual
    for usual, *synonyms in map(
        str.split,
        ("$ usd us$ dollar dollars", "\u20ac eur euro euros", "\u00a3 gbp", "\u00a5 jpy", "\u20b9 inr", "% percent pct",
         "m2 sqm m\u00b2", "kg kgs kilo kilos", "g gram grams", "l liter liters litre litres", "m meters metres"),
    )
    for synonym in synonyms
}  # fmt: skip
_MULTIPLE_OF_MONEY = re.compile(rf"(k|m|mio|bn)\.?({_CODES}|\W)")


class Unit(NamedTuple):
    """What stands beside a number, in its usual spelling. A `bound` is a sign such as "<"."""

    bound: str
    currency: str
    measure: str


def is_currency(text: str) -> bool:
    has_symbol = len(text) <= 4 and any(unicodedata.category(letter) == "Sc" for letter in text)
    return has_symbol or bool(re.fullmatch(rf"({_CODES})\.?", text))


@functools.lru_cache(1024)
def parse_unit(text: str) -> Unit:
    """Takes a unit as `parse_amount` gives it, such as "$ k" or "k€"."""
    bound, currency, measure = "".join(sign for sign in text if sign in f"{BOUNDS}+"), "", ""
    for part in (own.strip(f"{BOUNDS}+.") for own in text.split()):
        if (multiple := _MULTIPLE_OF_MONEY.fullmatch(part)) and is_currency(multiple[2]):
            measure, currency = multiple.groups()
        elif is_currency(part):
            currency = part
        else:
            measure += part
    return Unit(bound, _SYNONYMS.get(currency, currency), _SYNONYMS.get(measure, measure))


def factors_between(given: str, wanted: str) -> set[float]:
    """Returns what may turn a number in one measure into the other. A unit may have been left out."""
    if given == wanted:
        return {1.0}
    if {given, wanted} == {"", "%"}:
        return {1.0, 0.01 if given else 100.0}
    found = {sizes[given] / sizes[wanted] for sizes in SCALES if given in sizes and wanted in sizes}
    # Beside plain numbers, "5 m" may be five million, or five of the metres that they all are.
    is_plain = not given or (not wanted and any(given in sizes for sizes in SCALES[1:]))
    return found | {1.0} if is_plain and (found or not given) else found
