"""Gives each column of a CSV file or a worksheet the type that its values are spelled in, if that is reversible.

DuckDB's own detection is not used: it drops rows above a wider one, splits decimal commas, and guesses the order of
day and month, all without a word.
"""

import datetime
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ...errors import UNDEFINED_COLUMN, UserError, shorten, suggest
from .cells import Cells
from .duck import Workspace, literal
from .naming import plain_name, unique_names
from .records import Sheet, question
from .spellings import NUMBER, SHORT_YEAR, UNIT, Spelling, spellings
from .tables import Content

_SIGN = f"regexp_extract(v, '{UNIT}')"
_DIGITS = r"trim(regexp_replace({}, '[eE].*|\D', '', 'g'), '0')"
# A double gives a number back if it holds every digit, and the column has one way with zeros after the point.
_INEXACT = rf"""bool_or({_DIGITS.format("text")} <> {_DIGITS.format("try_cast(text AS double)::varchar")})
    OR count(DISTINCT length(regexp_extract(text, '\.\d*'))) > 1 AND (bool_or(regexp_matches(text, '\.\d+0(e|$)'))
        OR bool_or(text LIKE '%.0') AND bool_or(regexp_full_match(text, '-?\d+')))"""
_MERGED = r"count(DISTINCT text) > count(DISTINCT regexp_replace(text, '(\.\d*[1-9])0+(e|$)', '\1\2'))"
# No type of number gives back differing units, a plus that is no sign as in +49, or a code such as 12E3.
_IRREVERSIBLE = rf"""min({_SIGN}) <> max({_SIGN}) OR bool_or(v[1] = '+') AND NOT bool_or(text[1] = '-')
    OR bool_or(regexp_matches(v, '[eE]\d')) AND NOT bool_or(contains(text, '.'))"""
# Where the decimal mark should be a point, 1,2 may be a list, though 1.234,5 and 1,2 € are not.
_LISTS = "bool_and(regexp_full_match(v, '[-0-9,]+'))"
_NULL_WORDS = "v IN ('NA', 'N/A', 'n/a', 'NULL', 'null', 'NaN')"


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What the user's flags say of the values."""

    decimal: str | None
    dates: str | None
    first_year: int | None
    null: Sequence[str]
    text: Sequence[str]
    number: Sequence[str]


def read_sheet(
    space: Workspace, sheet: Sheet, given: Conventions, is_text: Mapping[str, bool], say: Callable[[str], None]
) -> Content:
    """Types the sheet's columns. `is_text` describes those of an existing table that is to take the rows."""
    cells = Cells(space, sheet, given.null)
    filled = cells.ask([p for p, name in enumerate(sheet.names) if not name.strip()], "count(*)", where="v <> ''")
    places = [place for place, name in enumerate(sheet.names) if name.strip() or place in filled]
    names = dict(zip(places, unique_names([sheet.names[place] for place in places]), strict=True))
    verbatim, forced = _places(given.text, names), _places(given.number, names)
    free = [place for place in places if place not in verbatim]
    chosen = _choose(cells, {p: names[p] for p in free if not is_text.get(names[p])}, given, sheet)
    read = cells.by_column({place: spelling.text for place, spelling in chosen.items()})
    if sheet.header_in_doubt and set(cells.ask(chosen, "count(text)", read, "header").values()) == {1}:
        fact = f'line {sheet.first_line} looks like a row of values: "{shorten(" | ".join(sheet.names), 60)}"'
        raise question(fact, 'Give "--no-header" if it is one, or "--header" if these are the names of the columns.')
    dates = [p for p in chosen if chosen[p].choice in ("dmy", "mdy") and not given.first_year]
    for place, (line, value, text) in cells.first(dates, f"regexp_matches(v, '{SHORT_YEAR}')", read).items():
        ahead = f"regexp_matches(v, '{SHORT_YEAR}') AND text[:4] > '{datetime.date.today().year}'"
        for line, value, _ in cells.first([place], ahead, read).values():
            fact = f'"{value}" in column "{names[place]}", line {line}, does not say its century'
            raise question(fact, 'Give the earliest year that two digits can mean, as in "--first-year 1930".')
        say(f'read "{value}" in column "{names[place]}", line {line}, as {text}; "--first-year" chooses the century')

    numbers = [place for place in chosen if chosen[place].type == NUMBER]
    inexact = [place for place, found in cells.ask(numbers, _INEXACT, read).items() if found]
    losses = [*cells.ask(numbers, _IRREVERSIBLE, read).items(), *cells.ask(inexact, _MERGED, read).items()]
    losses += cells.ask([p for p in numbers if chosen[p].choice == "," and sheet.decimal == "."], _LISTS).items()
    for place in sorted({place for place, lost in losses if lost} - forced):
        del chosen[place]
        if names[place] not in is_text:
            say(f'column "{names[place]}" is text, as numbers would lose what it says; "--number" converts it anyway')
    measure = r"bool_and(regexp_full_match(v, '-?\d[\d.,]* ?\D{1,8}')) AND count(DISTINCT ltrim(v, '-0123456789., '))=1"
    for place, found in cells.ask({*free} - {*chosen}, measure, table="sample").items():
        if found and names[place] not in is_text:
            say(f'column "{names[place]}" is text, since its numbers have a unit')

    typed = [place for place in free if place in chosen or is_text.get(names[place]) is False]
    texts = dict.fromkeys(places, "nullif(v, '')") | _texts(cells, free, typed, names, given.null, say)
    texts |= {p: f"if({cells.missing}, NULL, {chosen[p].text if p in chosen else 'v'})" for p in typed}
    types = {place: "numeric" if place in inexact else spelling.type for place, spelling in chosen.items()}
    rows = space.db.sql(f"SELECT list_transform(cells, lambda v, number: {cells.by_column(texts)}) AS texts FROM cells")
    content = space.content(rows, {name: (types.get(p, "text"), f"texts[{p + 1}]") for p, name in names.items()})
    signs = cells.ask([p for p in chosen if chosen[p].type in ("bigint", NUMBER) and p not in forced], f"min({_SIGN})")
    return replace(content, units={names[place]: sign for place, sign in signs.items()})


def _places(wanted: Sequence[str], names: Mapping[int, str]) -> set[int]:
    for name in wanted:
        if plain_name(name) not in names.values():
            hint = suggest(name, names.values())
            raise UserError(f'the file has no column "{shorten(name)}"', sqlstate=UNDEFINED_COLUMN, hint=hint)
    return {place for place, name in names.items() if name in map(plain_name, wanted)}


def _choose(cells: Cells, names: Mapping[int, str], given: Conventions, sheet: Sheet) -> dict[int, Spelling]:
    """Takes the first type that all of a column's values fit. Between two notations, the other columns decide."""
    whole: dict[int, list[Spelling]] = {}
    strays: dict[int, list[tuple[int, int, str, str]]] = {}
    figures = "(count(text), count(*) - count(text), min((line, v)) FILTER (text IS NULL), min(line))"
    for spelling in spellings(given.decimal, given.dates, given.first_year or 1969):
        untyped = [place for place in names if whole.get(place, [spelling])[0].type == spelling.type]
        some = cells.ask(untyped, "count(text)", spelling.text, "sample")
        likely = [place for place in untyped if some.get(place) != 0]
        for place, (fitting, others, stray, top) in cells.ask(likely, figures, spelling.text).items():
            if not others:
                whole.setdefault(place, []).append(spelling)
            elif fitting >= 9 * others or (others == 1 and fitting >= (2 if stray[0] == top else 3)):
                kind = "number" if spelling.type in ("bigint", "numeric", NUMBER) else spelling.type
                strays.setdefault(place, []).append((others, stray[0], stray[1], kind))
    for place in sorted(strays.keys() - whole.keys()):
        _, line, value, kind = min(strays[place])
        # Digits that are no number, such as the postal code 01067, make the whole column one of codes.
        if not value.isdigit():
            raise question(
                f'"{shorten(value)}" in column "{names[place]}", line {line}, is not a {kind} as the others are',
                f'Give "--null" that value if it means a missing one, "--text {names[place]}" to keep the column as '
                'text, "--skip-first 1" for a row of units, or "--skip" or "--skip-last" for rows around the table.',
            )
    lists = cells.ask([p for p in whole if whole[p][0].choice == "," and sheet.decimal == "."], _LISTS)
    settled = {found[0].choice for p, found in whole.items() if len(found) == 1 and not lists.get(p)} | {sheet.decimal}
    for rivals in {tuple(found) for found in whole.values() if len(found) > 1}:
        places = [place for place in whole if tuple(whole[place]) == rivals]
        for place, (line, value, _) in cells.first(places, f"text <> {rivals[1].text}", rivals[0].text).items():
            whole[place] = [spelling for spelling in rivals if spelling.choice in settled]
            if len(whole[place]) != 1:
                flags = (f'"--{"decimal" if each.type == NUMBER else "dates"} {each.choice}"' for each in rivals)
                fact = f'"{shorten(value)}" in column "{names[place]}", line {line}, can be read in two ways'
                raise question(fact, f"Give {' or '.join(flags)}.")
    return {place: found[0] for place, found in whole.items()}


def _texts(
    cells: Cells,
    places: Collection[int],
    typed: Collection[int],
    names: Mapping[int, str],
    nulls: Sequence[str],
    say: Callable[[str], None],
) -> dict[int, str]:
    """In text, a word such as NA is NULL only if the typed columns use it so, and it cannot be one of the codes."""
    words = cells.ask(places, "list(DISTINCT v ORDER BY v)", where=_NULL_WORDS)
    meant = {word for place in typed for word in words.pop(place, ())}
    categorical = cells.ask(words, "bool_and(regexp_full_match(v, '[A-Z]{2,5}'))")
    texts = {}
    for place in places:
        missing = {"", "#N/A", "<NA>", r"\N", *nulls, *(meant - {"NA"} if categorical.get(place) else meant)}
        texts[place] = f"if(v IN ({', '.join(map(literal, sorted(missing)))}), NULL, v)"
        for word in sorted({*words.get(place, ())} - {*nulls}):
            fate = 'NULL; "--text" keeps it' if word in missing else f'kept; "--null {word}" makes it NULL'
            say(f'"{word}" in column "{names[place]}" is {fate}')
    return texts
