"""Reads a CSV file, giving each column the type that all its values are spelled in.

DuckDB's own detection is not used: it drops rows above a wider one, splits decimal commas, and guesses the order of
day and month, all without a word.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import DATA_EXCEPTION, UNDEFINED_COLUMN, UserError, shorten, suggest
from ..progress import progress_bar
from . import records
from .cells import Cells, Fit
from .duck import Workspace
from .naming import plain_name, unique_names
from .spellings import NUMBER, SPELLINGS, Spelling
from .tables import Content

_FLAGS = {".": "--decimal", ",": "--decimal", "dmy": "--dates", "mdy": "--dates"}


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What the user has said of the values. `choices` holds the decimal mark and the order of dates."""

    choices: Collection[str] = ()
    nulls: Sequence[str] = ()
    texts: Sequence[str] = ()


def read_csv(
    space: Workspace, path: Path, layout: records.Layout, conventions: Conventions, say: Callable[[str], None]
) -> Content:
    with records.opened(path, layout, say) as sheet:
        cells = Cells(space, sheet, conventions.nulls)
    empty = cells.empty([place for place, name in enumerate(sheet.names) if not name.strip()])
    places = [place for place in range(len(sheet.names)) if place not in empty]
    names = dict(zip(places, unique_names([sheet.names[place] for place in places]), strict=True))
    verbatim = {_place(name, names) for name in conventions.texts}
    fits = _fits(cells, [place for place in places if place not in verbatim], conventions.choices)
    chosen = _choose(cells, fits, names, sheet.delimiter)
    if layout.header is None:
        _check_header(cells, sheet, chosen)
    texts = [place for place in fits if place not in chosen]
    codes = [] if "NA" in conventions.nulls else cells.codes(texts)
    for place in codes:
        say(f'kept "NA" in column "{names[place]}", among other codes of two letters; "--null NA" makes it NULL')
    for place, example in cells.measures(texts):
        say(f'column "{names[place]}" is text, since its numbers have a unit, as in "{shorten(example)}"')
    columns = {
        name: (chosen[place].type if place in chosen else "text", f"texts[{place + 1}]")
        for place, name in names.items()
    }
    return space.content(cells.converted(chosen, texts, codes), columns)


def _fits(cells: Cells, places: Sequence[int], choices: Collection[str]) -> dict[int, list[Fit]]:
    """Lists for each column the spellings of nearly all its values, up to the first type that takes them all."""
    fits: dict[int, list[Fit]] = {place: [] for place in places}
    for spelling in progress_bar(None, iterable=SPELLINGS, desc="finding types", unit=" types"):
        if spelling.choice not in choices and _FLAGS.get(spelling.choice or "") in map(_FLAGS.get, choices):
            continue
        untyped = [p for p in places if all(fit.stray or fit.spelling.type == spelling.type for fit in fits[p])]
        for place, fit in cells.fits(untyped, spelling).items():
            if fit.fitting >= 9 * fit.strays or (fit.strays == 1 and fit.fitting >= 3):
                fits[place].append(fit)
    return fits


def _place(wanted: str, names: dict[int, str]) -> int:
    for place, name in names.items():
        if name == plain_name(wanted):
            return place
    raise UserError(
        f'the file has no column "{shorten(wanted)}"', sqlstate=UNDEFINED_COLUMN, hint=suggest(wanted, names.values())
    )


def _choose(cells: Cells, fits: dict[int, list[Fit]], names: dict[int, str], delimiter: str) -> dict[int, Spelling]:
    """Where a column can be read in two ways, the file's other columns decide."""
    whole = {place: [fit.spelling for fit in found if not fit.stray] for place, found in fits.items()}
    settled = {spellings[0].choice for spellings in whole.values() if len(spellings) == 1}
    chosen = {}
    differences: dict[int, tuple[int, str] | None] = {}
    for rivals in {tuple(spellings) for spellings in whole.values() if len(spellings) > 1}:
        differences |= cells.differences([place for place in whole if tuple(whole[place]) == rivals], *rivals)
    for place, spellings in whole.items():
        if difference := differences.get(place):
            agreeing = [spelling for spelling in spellings if spelling.choice in settled]
            # Where commas part the cells, a point in a number is the decimal mark.
            if not agreeing and delimiter == "," and spellings[0].type == NUMBER and "," not in difference[1]:
                agreeing = spellings[:1]
            if len(agreeing) != 1:
                raise _ambiguous(names[place], difference, spellings)
            spellings = agreeing
        if spellings:
            chosen[place] = spellings[0]
        elif fits[place]:
            _check_strays(names[place], max(fits[place], key=lambda fit: fit.fitting))
    return chosen


def _ambiguous(name: str, example: tuple[int, str], spellings: Sequence[Spelling]) -> UserError:
    flags = (f'"{_FLAGS[str(spelling.choice)]} {spelling.choice}"' for spelling in spellings)
    return UserError(
        f'"{shorten(example[1])}" in column "{name}", line {example[0]}, can be read in two ways',
        sqlstate=DATA_EXCEPTION,
        hint=f"Give {' or '.join(flags)}.",
    )


def _check_strays(name: str, fit: Fit) -> None:
    """Digits that are no number, such as the postal code 01067, make the whole column one of codes."""
    assert fit.stray
    line, value = fit.stray[0], shorten(fit.stray[1])
    if not value.isdigit():
        kind = "a number" if fit.spelling.type in ("bigint", "numeric", NUMBER) else f"a {fit.spelling.type}"
        raise UserError(
            f'"{value}" in column "{name}", line {line}, is not {kind} as the others are',
            sqlstate=DATA_EXCEPTION,
            hint=f'Give "--null" that value if it means a missing one, "--text {name}" to keep the column as it is '
            'written, or "--skip" or "--skip-last" for rows around the table.',
        )


def _check_header(cells: Cells, sheet: records.Sheet, chosen: dict[int, Spelling]) -> None:
    if cells.are_values(sheet.names, chosen):
        raise UserError(
            f'line {sheet.first_line} looks like a row of values: "{shorten(" | ".join(sheet.names), 60)}"',
            sqlstate=DATA_EXCEPTION,
            hint='Give "--no-header" if it is one, or "--header" if these are the names of the columns.',
        )
