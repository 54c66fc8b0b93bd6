"""The ways in which a text file spells numbers, dates and the like.

Each is an expression for DuckDB that gives the text `v` as PostgreSQL reads it, or NULL if `v` is not so spelled.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Spelling:
    """A `choice` is the value of `--decimal` or `--dates` that the spelling stands for, where it has a rival."""

    type: str
    text: str
    choice: str | None = None


_SPACES = "\u00a0\u202f "
_CURRENCY = "[$€£¥₹]"
# Neither a code such as 00501 nor a telephone number is a number.
_WHOLE = "(0|[1-9][0-9]*)"
_TELEPHONE = r"regexp_full_match(v, '\+[0-9 ]{8,}')"
_CLOCK = r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2}([.,][0-9]+)?)?"
_TIME = rf"{_CLOCK}( ?[AaPp][Mm])?"
_ZONE = r" ?(Z|UTC|GMT|[-+][0-9]{2}(:?[0-9]{2})?)"
_MONTH = "[A-Za-z]{3,9}"
_YEAR = "([0-9]{4}|[0-9]{2})"
# A choice, the pattern of its dates, and their formats once single blanks part the day, the month and the year.
_DATES: list[tuple[str | None, str, list[str]]] = [
    (None, "[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}", ["%Y %m %d"]),
    (None, rf"[0-9]{{1,2}}\.?[- /]{_MONTH}[.,]?[- /]{_YEAR}", ["%d %b %y", "%d %B %y", "%d %b %Y", "%d %B %Y"]),
    (None, rf"{_MONTH}\.? [0-9]{{1,2}},? [0-9]{{4}}", ["%b %d %Y", "%B %d %Y"]),
    (None, r"[0-9]{1,2}\. ?[0-9]{1,2}\. ?[0-9]{4}|[0-9]{2}\.[0-9]{2}\.[0-9]{2}", ["%d %m %y", "%d %m %Y"]),
    ("dmy", f"[0-9]{{1,2}}[-/][0-9]{{1,2}}[-/]{_YEAR}", ["%d %m %y", "%d %m %Y"]),
    ("mdy", f"[0-9]{{1,2}}[-/][0-9]{{1,2}}[-/]{_YEAR}", ["%m %d %y", "%m %d %Y"]),
]


def _where(pattern: str, text: str, value: str = "v") -> str:
    return f"CASE WHEN regexp_full_match({value}, '{pattern}') THEN {text} END"


def _number(point: str, separators: str) -> str:
    """Takes groups of digits, an exponent, one sign of currency or per cent, and an accountant's negatives."""
    gap = f"[{_SPACES}]?"
    groups = f"[1-9][0-9]{{0,2}}([{separators}{_SPACES}''\u2019][0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}}"
    digits = f"(({_WHOLE}|{groups})([{point}][0-9]*)?|[{point}][0-9]+)([eE][-+]?[0-9]{{1,3}})?"
    amount = f"({_CURRENCY}{gap}-?{digits}|{digits}({gap}({_CURRENCY}|%))?)"
    bare = f"replace(regexp_replace(replace(v, '\u2212', '-'), '[^-+0-9eE{point}]', '', 'g'), ',', '.')"
    signed = f"CASE WHEN v[-1] IN (')', '-') THEN '-' ELSE '' END || rtrim({bare}, '-')"
    value = f"CASE WHEN contains(v, '%') THEN {signed} || 'e-2' ELSE {signed} END"
    spelled = _where(rf"[-+\x{{2212}}]?{amount}|\({amount}\)|{digits}-", f"CASE WHEN NOT {_TELEPHONE} THEN {value} END")
    plain = _where(rf"-?{_WHOLE}(\.[0-9]+)?", "v") if point == "." else "NULL"
    return f"coalesce({plain}, {spelled}, {_where('(?i)[-+]?inf(inity)?', 'v')})"


def _time(value: str) -> str:
    twelve = f"try_strptime(upper(replace({value}, ' ', '')), ['%I:%M%p', '%I:%M:%S%p'])::time"
    return (
        f"coalesce({twelve}, {_where(_CLOCK, f'try_cast(replace({value}, chr(44), chr(46)) AS time)', value)})::varchar"
    )


def _moments(choice: str | None) -> list[Spelling]:
    day = f"regexp_replace(v, ',?[ T]+{_TIME}({_ZONE})?$', '')"
    days = [
        _where(pattern, f"try_strptime(regexp_replace({day}, '[-/., ]+', ' ', 'g'), {formats})", day)
        for own, pattern, formats in _DATES
        if own in (None, choice)
    ]
    date = f"coalesce({', '.join(days)})::date::varchar"
    time = f"""CASE WHEN contains(v, ':') THEN {_time(f"regexp_extract(v, '{_TIME}')")} ELSE '00:00:00' END"""
    zone = f"nullif(regexp_extract(v, '{_TIME}{_ZONE}$', 4), '')"
    return [
        Spelling("date", f"CASE WHEN NOT contains(v, ':') THEN {date} END", choice),
        Spelling("timestamp", f"CASE WHEN {zone} IS NULL THEN {date} || ' ' || {time} END", choice),
        Spelling("timestamptz", f"{date} || ' ' || {time} || ' ' || {zone}", choice),
    ]


NUMBER = "double precision"
# A column takes the first type that all its values are spelled in.
SPELLINGS = [
    Spelling("bigint", _where("0|-?[1-9][0-9]{0,17}", "v")),
    Spelling("numeric", _where(f"-?{_WHOLE}", "v")),
    Spelling(NUMBER, _number(".", ","), "."),
    Spelling(NUMBER, _number(",", "."), ","),
    Spelling("boolean", _where("(?i)true|false", "lower(v)")),
    Spelling("time", _where(_TIME, _time("v"))),
    *(spelling for pair in zip(_moments("dmy"), _moments("mdy"), strict=True) for spelling in pair),
]
