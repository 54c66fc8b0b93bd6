"""Gives each column of a CSV file or a worksheet the type that its values are written in, if that is reversible.

DuckDB's own detection is not used: it drops rows above a wider one, splits decimal commas, and guesses the order of
day and month, all without a word.
"""

import datetime
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ...errors import data_error, shorten, suggest, undefined_column
from ..common.progress import say
from .cells import Cells
from .duck import Workspace, literal
from .formats import NUMBER, SHORT_YEAR, UNIT, Format, formats
from .records import Sheet
from .tables import CopyData, plain_name, unique_names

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
class ValueOptions:
    """The flags that say how to read a file's values."""

    decimal: str | None
    dates: str | None
    first_year: int | None
    null: Sequence[str]
    text: Sequence[str]
    number: Sequence[str]


def read_sheet(space: Workspace, sheet: Sheet, options: ValueOptions, is_text: Mapping[str, bool]) -> CopyData:
    """Types the sheet's columns. `is_text` describes those of an existing table that is to take the rows."""
    cells = Cells(space, sheet, options.null)
    filled = cells.aggregate([i for i, name in enumerate(sheet.names) if not name.strip()], "count(*)", where="v <> ''")
    indexes = [index for index, name in enumerate(sheet.names) if name.strip() or index in filled]
    names = dict(zip(indexes, unique_names([sheet.names[index] for index in indexes]), strict=True))
    verbatim, forced = _indexes(options.text, names), _indexes(options.number, names)
    free = [index for index in indexes if index not in verbatim]
    chosen = _choose(cells, {i: names[i] for i in free if not is_text.get(names[i])}, options, sheet)
    read = cells.by_column({index: format.text for index, format in chosen.items()})
    if sheet.header_in_doubt and set(cells.aggregate(chosen, "count(text)", read, "header").values()) == {1}:
        message = f'line {sheet.first_line} looks like a row of values: "{shorten(" | ".join(sheet.names), 60)}"'
        hint = 'Give "--no-header" if it is one, or "--header" if these are the names of the columns.'
        raise data_error(message, hint)
    dates = [i for i in chosen if chosen[i].choice in ("dmy", "mdy") and not options.first_year]
    for index, (line, value, text) in cells.first(dates, f"regexp_matches(v, '{SHORT_YEAR}')", read).items():
        ahead = f"regexp_matches(v, '{SHORT_YEAR}') AND text[:4] > '{datetime.date.today().year}'"
        for line, value, _ in cells.first([index], ahead, read).values():
            message = f'"{value}" in column "{names[index]}", line {line}, does not say its century'
            raise data_error(message, 'Give the earliest year that two digits can mean, as in "--first-year 1930".')
        say(f'read "{value}" in column "{names[index]}", line {line}, as {text}; "--first-year" chooses the century')

    numbers = [index for index in chosen if chosen[index].type == NUMBER]
    inexact = [index for index, found in cells.aggregate(numbers, _INEXACT, read).items() if found]
    losses = [*cells.aggregate(numbers, _IRREVERSIBLE, read).items(), *cells.aggregate(inexact, _MERGED, read).items()]
    losses += cells.aggregate([i for i in numbers if chosen[i].choice == "," and sheet.decimal == "."], _LISTS).items()
    for index in sorted({index for index, lost in losses if lost} - forced):
        del chosen[index]
        if names[index] not in is_text:
            say(f'column "{names[index]}" is text, as numbers would lose what it says; "--number" converts it anyway')
    measure = r"bool_and(regexp_full_match(v, '-?\d[\d.,]* ?\D{1,8}')) AND count(DISTINCT ltrim(v, '-0123456789., '))=1"
    for index, found in cells.aggregate({*free} - {*chosen}, measure, table="sample").items():
        if found and names[index] not in is_text:
            say(f'column "{names[index]}" is text, since its numbers have a unit')

    typed = [index for index in free if index in chosen or is_text.get(names[index]) is False]
    texts = dict.fromkeys(indexes, "nullif(v, '')") | _texts(cells, free, typed, names, options.null)
    texts |= {i: f"if({cells.missing}, NULL, {chosen[i].text if i in chosen else 'v'})" for i in typed}
    types = {index: "numeric" if index in inexact else format.type for index, format in chosen.items()}
    rows = space.db.sql(f"SELECT list_transform(cells, lambda v, number: {cells.by_column(texts)}) AS texts FROM cells")
    content = space.content(rows, {name: (types.get(i, "text"), f"texts[{i + 1}]") for i, name in names.items()})
    amounts = [i for i in chosen if chosen[i].type in ("bigint", NUMBER) and i not in forced]
    signs = cells.aggregate(amounts, f"min({_SIGN})")
    return replace(content, units={names[index]: sign for index, sign in signs.items()})


def _indexes(wanted: Sequence[str], names: Mapping[int, str]) -> set[int]:
    for name in wanted:
        if plain_name(name) not in names.values():
            hint = suggest(name, names.values())
            raise undefined_column(f'the file has no column "{shorten(name)}"', hint=hint)
    return {index for index, name in names.items() if name in map(plain_name, wanted)}


def _choose(cells: Cells, names: Mapping[int, str], options: ValueOptions, sheet: Sheet) -> dict[int, Format]:
    """Takes the first type that all of a column's values fit. Between two formats, the other columns decide."""
    whole: dict[int, list[Format]] = {}
    outliers: dict[int, list[tuple[int, int, str, str]]] = {}
    figures = "(count(text), count(*) - count(text), min((line, v)) FILTER (text IS NULL), min(line))"
    for format in formats(options.decimal, options.dates, options.first_year or 1969):
        untyped = [index for index in names if whole.get(index, [format])[0].type == format.type]
        some = cells.aggregate(untyped, "count(text)", format.text, "sample")
        likely = [index for index in untyped if some.get(index) != 0]
        for index, (fitting, others, outlier, top) in cells.aggregate(likely, figures, format.text).items():
            if not others:
                whole.setdefault(index, []).append(format)
            elif fitting >= 9 * others or (others == 1 and fitting >= (2 if outlier[0] == top else 3)):
                kind = "number" if format.type in ("bigint", "numeric", NUMBER) else format.type
                outliers.setdefault(index, []).append((others, outlier[0], outlier[1], kind))
    for index in sorted(outliers.keys() - whole.keys()):
        _, line, value, kind = min(outliers[index])
        # Digits that are no number, such as the postal code 01067, make the whole column one of codes.
        if not value.isdigit():
            raise data_error(
                f'"{shorten(value)}" in column "{names[index]}", line {line}, is not a {kind} as the others are',
                f'Give "--null" that value if it means a missing one, "--text {names[index]}" to keep the column as '
                'text, "--skip-first 1" for a row of units, or "--skip" or "--skip-last" for rows around the table.',
            )
    lists = cells.aggregate([i for i in whole if whole[i][0].choice == "," and sheet.decimal == "."], _LISTS)
    settled = {found[0].choice for i, found in whole.items() if len(found) == 1 and not lists.get(i)} | {sheet.decimal}
    for variants in {tuple(found) for found in whole.values() if len(found) > 1}:
        indexes = [index for index in whole if tuple(whole[index]) == variants]
        for index, (line, value, _) in cells.first(indexes, f"text <> {variants[1].text}", variants[0].text).items():
            whole[index] = [format for format in variants if format.choice in settled]
            if len(whole[index]) != 1:
                flags = (f'"--{"decimal" if each.type == NUMBER else "dates"} {each.choice}"' for each in variants)
                message = f'"{shorten(value)}" in column "{names[index]}", line {line}, can be read in two ways'
                raise data_error(message, f"Give {' or '.join(flags)}.")
    return {index: found[0] for index, found in whole.items()}


def _texts(
    cells: Cells,
    indexes: Collection[int],
    typed: Collection[int],
    names: Mapping[int, str],
    nulls: Sequence[str],
) -> dict[int, str]:
    """In text, a word such as NA is NULL only if the typed columns use it so, and it cannot be one of the codes."""
    words = cells.aggregate(indexes, "list(DISTINCT v ORDER BY v)", where=_NULL_WORDS)
    meant = {word for index in typed for word in words.pop(index, ())}
    coded = cells.aggregate(words, "bool_and(regexp_full_match(v, '[A-Z]{2,5}'))")
    texts = {}
    for index in indexes:
        missing = {"", "#N/A", "<NA>", r"\N", *nulls, *(meant - {"NA"} if coded.get(index) else meant)}
        texts[index] = f"if(v IN ({', '.join(map(literal, sorted(missing)))}), NULL, v)"
        for word in sorted({*words.get(index, ())} - {*nulls}):
            outcome = 'NULL; "--text" keeps it' if word in missing else f'kept; "--null {word}" makes it NULL'
            say(f'"{word}" in column "{names[index]}" is {outcome}')
    return texts
