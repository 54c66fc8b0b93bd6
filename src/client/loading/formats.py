"""The formats in which a file writes numbers, dates and the like.

Each is an expression for DuckDB that gives the text `v` as PostgreSQL reads it, or NULL if `v` has another format.
"""

from typing import NamedTuple

NUMBER = "double precision"
UNIT = "[$€£¥₹%]"
SHORT_YEAR = r"^\d\d?[-/., ]+\w+[-/., ]+\d\d\b"
_SPACES = "\u00a0\u202f "
# Neither a code such as 00501 nor a time finer than a microsecond could be written back.
_WHOLE = r"(0|[1-9]\d*)"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d{1,6}0*)?)?"
_TIME = rf"{_CLOCK}( ?[AaPp][Mm])?"
_ZONE = r" ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)"
# A value of `--dates`, the pattern of its dates, and their formats once single blanks part day, month and year.
_DATES: list[tuple[str | None, str, list[str]]] = [
    (None, r"\d{4}[-/.]\d\d?[-/.]\d\d?", ["%Y %m %d"]),
    (None, r"\d\d?\.?[- /][A-Za-z]{3,9}[.,]?[- /](\d\d){1,2}", ["%d %b %Y", "%d %B %Y"]),
    (None, r"[A-Za-z]{3,9}\.? \d\d?,? \d{4}", ["%b %d %Y", "%B %d %Y"]),
    (None, r"\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d", ["%d %m %Y"]),
    ("dmy", r"\d\d?[-/]\d\d?[-/](\d\d){1,2}", ["%d %m %Y"]),
    ("mdy", r"\d\d?[-/]\d\d?[-/](\d\d){1,2}", ["%m %d %Y"]),
]


class Format(NamedTuple):
    """One way to write a type. Where there are two, `choice` is its value of `--decimal` or `--dates`."""

    type: str
    text: str
    choice: str | None = None


def formats(decimal: str | None, dates: str | None, first_year: int) -> list[Format]:
    """Lists the formats that the user has not ruled out, the narrowest type first."""
    moments = [_date_formats(order, first_year) for order in ([dates] if dates else ["dmy", "mdy"])]
    return [
        Format("bigint", _where(r"0|-?[1-9]\d{0,17}", "v")),
        Format("numeric", _where(f"-?{_WHOLE}", "v")),
        *(Format(NUMBER, _number(point), point) for point in decimal or ".,"),
        Format("boolean", _where("(?i)true|false", "lower(v)")),
        Format("time", _where(_TIME, _time("v"))),
        *(format for variants in zip(*moments, strict=True) for format in variants),
    ]


def _where(pattern: str, text: str, value: str = "v") -> str:
    return f"CASE WHEN regexp_full_match({value}, '{pattern}') THEN {text} END"


def _number(point: str) -> str:
    """Takes groups of digits, an exponent or one sign of currency or per cent, and an accountant's negatives."""
    other, lakhs = (",", r"|[1-9]\d?(,\d\d)+,\d{3}") if point == "." else (".", "")
    groups = rf"[1-9]\d{{0,2}}([{other}{_SPACES}''\x{{2019}}]\d{{3}})+{lakhs}"
    digits = rf"(({_WHOLE}|{groups})([{point}]\d*)?|[{point}]\d+)"
    amount = rf"({UNIT}[{_SPACES}]?{digits}|{digits}([{_SPACES}]?{UNIT}|[eE][-+]?\d{{1,3}})?)"
    bare = f"replace(regexp_replace(replace(v, '\u2212', '-'), '[^-0-9eE{point}]', '', 'g'), ',', '.')"
    value = f"if(v[-1] IN (')', '-'), '-', '') || rtrim({bare}, '-') || if(contains(v, '%'), 'e-2', '')"
    formatted = _where(rf"[-+\x{{2212}}]?{amount}|{UNIT}[{_SPACES}]?-{digits}|\({amount}\)|{digits}-", value)
    plain = _where(rf"-?{_WHOLE}(\.\d+)?", "v") if point == "." else "NULL"
    return f"coalesce({plain}, {formatted}, {_where('(?i)[-+]?inf(inity)?', 'v')})"


def _time(value: str) -> str:
    twelve = f"try_strptime(upper(replace({value}, ' ', '')), ['%I:%M%p', '%I:%M:%S%p'])::time"
    plain = _where(_CLOCK, f"try_cast(replace({value}, ',', '.') AS time)", value)
    return f"coalesce({twelve}, {plain})::varchar"


def _date_formats(choice: str, first_year: int) -> list[Format]:
    day = f"regexp_replace(v, ',?[ T]+{_TIME}({_ZONE})?$', '')"
    year = f"{first_year} + (try_cast(d[-2:] AS int) + {-first_year % 100}) % 100"
    full = f"regexp_replace(if(regexp_matches(d, '{SHORT_YEAR}'), d[:-3] || ({year}), d), '[-/., ]+', ' ', 'g')"
    days = [_where(form, f"try_strptime({full}, {parts})", "d") for own, form, parts in _DATES if own in (None, choice)]
    date = f"list_transform([{day}], lambda d: coalesce({', '.join(days)}))[1]::date::varchar"
    time = f"""if(contains(v, ':'), {_time(f"regexp_extract(v, '{_TIME}')")}, '00:00:00')"""
    zone = f"nullif(regexp_extract(v, '{_TIME}{_ZONE}$', 4), '')"
    return [
        Format("date", f"CASE WHEN NOT contains(v, ':') THEN {date} END", choice),
        Format("timestamp", f"CASE WHEN {zone} IS NULL THEN {date} || ' ' || {time} END", choice),
        Format("timestamptz", f"{date} || ' ' || {time} || ' ' || {zone}", choice),
    ]
