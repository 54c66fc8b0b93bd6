"""Lays the columns out as the inputs of pgfit's own network, or of the user's."""

import itertools
import math
from collections.abc import Callable, Sequence

from ....errors import DATA_EXCEPTION, DATATYPE_MISMATCH, UserError, listing
from ...data.rows import show_shape, squeezed
from ...features.columns import ColumnProfile, categories, dense_parts, elements, ngrams, numbers, pixels
from ...features.encoders.images import ImageSummary
from ...features.encoders.text import TextSummary, WordEncoder, usual_length
from ...features.encoding import Encoding, Input, Part, check_shape
from ...features.summary import ArraySummary, CategorySummary, NumberSummary
from .. import architecture

# Above this many categories pgfit's network learns an embedding. The user's has none, and gets the commonest one-hot.
_MOST_ONE_HOT = 24
_MOST_ONE_HOT_WITHOUT_EMBEDDING = 256
_MOST_NGRAMS = 100_000


def for_own_network(columns: Sequence[ColumnProfile], say: Callable[[str], None]) -> Encoding:
    """Gives the numbers, then the codes of the wide categories, and then an input for each text and each image."""
    own = {column.name: _own_input(column) for column in _useful(columns)}
    useful = [column for column in _useful(columns) if not own[column.name]]
    wide = [c for c in useful if isinstance(c.summary, CategorySummary) and len(c.categories()) > _MOST_ONE_HOT]
    codes, offset = [], 0
    for column in wide:
        codes.append(categories(column, offset=offset))
        offset += len(codes[-1].values) + 1
    wide_names = {column.name for column in wide}
    dense = dense_parts([column for column in useful if column.name not in wide_names], _MOST_ONE_HOT)
    ordinary = [_flat(parts) for parts in (dense, tuple(codes)) if parts]
    return _encoding(columns, [*ordinary, *filter(None, own.values())], say)


def for_architecture(
    columns: Sequence[ColumnProfile], inputs: Sequence[architecture.InputSpec], say: Callable[[str], None]
) -> Encoding:
    _useful(columns)
    groups = _groups([column for column in columns if column.size and not column.is_stray], inputs)
    return _encoding(columns, [_input(group, input, say) for group, input in zip(groups, inputs, strict=True)], say)


def _own_input(column: ColumnProfile) -> Input | None:
    if shape := column.image_shape:
        return Input(shape, (pixels(column, shape),))
    if isinstance(column.summary, TextSummary):
        length = usual_length(column.summary.ngrams)
        return Input((2, length), (ngrams(column, _MOST_NGRAMS, length),))
    return None


def _useful(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    if useful := [column for column in columns if not column.fault()]:
        return useful
    raise UserError(
        "no column is left to learn from",
        sqlstate=DATA_EXCEPTION,
        detail=f"Left out: {', '.join(f'{listing([c.name])} ({c.fault()})' for c in columns[:20])}.",
        hint="A feature needs values that differ between rows, and that recur if they are categories.",
    )


def _encoding(columns: Sequence[ColumnProfile], inputs: Sequence[Input], say: Callable[[str], None]) -> Encoding:
    used = {field for input in inputs for part in input.parts for field in part.fields}
    left_out: dict[str, list[str]] = {}
    for column in columns:
        if column.feature.field not in used:
            left_out.setdefault(column.fault() or "the architecture has no room for it", []).append(column.name)
    for fault, names in left_out.items():
        say(f"left out {listing(names)}: {fault}")
    fields = tuple(column.feature.field for column in columns if column.feature.field in used)
    return Encoding(fields, tuple(column.name for column in columns if not column.is_stray), tuple(inputs))


def _flat(parts: tuple[Part, ...]) -> Input:
    return Input((sum(part.width for part in parts),), parts)


def _groups(columns: Sequence[ColumnProfile], inputs: Sequence[architecture.InputSpec]) -> list[list[ColumnProfile]]:
    """Pairs columns with inputs: by name, then in order, with all the scalar columns together if need be."""
    if len(inputs) == 1:
        return [list(columns)]
    by_name = {column.name.casefold(): column for column in columns}
    named = {
        i: by_name.pop(input.name.casefold()) for i, input in enumerate(inputs) if input.name.casefold() in by_name
    }
    taken = {column.name for column in named.values()}
    rest = [column for column in columns if column.name not in taken]
    looks_up = any(input.codes for i, input in enumerate(inputs) if i not in named)
    together: dict[str | None, list[ColumnProfile]] = {}
    for column in rest:
        alone = isinstance(column.summary, ArraySummary | ImageSummary) or len(rest) == len(inputs) - len(named)
        alone |= looks_up and isinstance(column.summary, TextSummary)
        together.setdefault(column.name if alone else None, []).append(column)
    if len(together) != len(inputs) - len(named):
        raise UserError(
            f"the columns do not pair up with the architecture's {len(inputs)} inputs",
            sqlstate=DATATYPE_MISMATCH,
            detail=f"The inputs are {listing(input.name for input in inputs)}; "
            f"the columns are {listing(column.name for column in columns)}.",
            hint='Name each input after its column, or list one column for each in "features".',
        )
    others = iter(together.values())
    return [[named[i]] if i in named else next(others) for i in range(len(inputs))]


def _input(columns: Sequence[ColumnProfile], input: architecture.InputSpec, say: Callable[[str], None]) -> Input:
    sound = [column for column in columns if not column.fault()]
    if len(sound) == 1 and isinstance(sound[0].summary, ImageSummary):
        return _image(sound[0], sound[0].summary, input)
    if len(sound) == 1 and isinstance(sound[0].summary, TextSummary) and (input.codes or 0) > 1:
        return _words(sound[0], sound[0].summary, input)
    if len(columns) == 1 and isinstance(summary := columns[0].summary, ArraySummary):
        shape = _completed(input.shape, summary.shape)
        check_shape(columns[0].name, found=summary.shape, expected=shape)
        return Input(shape, (elements(columns[0], shape[-1] if shape else 1, raw=input.raw),))
    if input.raw or (input.shape is not None and len(input.shape) != 1):
        return _value_for_value(columns, input)
    useful = _useful(columns)
    declared = input.shape[0] if input.shape else None
    ordinary = [c for c in useful if c.feature.named or not isinstance(c.summary, TextSummary | ImageSummary)]
    useful = ordinary if declared == sum(column.size for column in ordinary) else useful
    encoded = _flat(dense_parts(useful, _MOST_ONE_HOT_WITHOUT_EMBEDDING))
    if declared not in (None, encoded.shape[0]):
        if declared not in (sum(c.size for c in useful), sum(c.size for c in columns)):
            raise _mismatch(useful, input)
        say(f"the architecture's input of {declared} becomes {encoded.shape[0]}, which is what the columns encode to")
    return encoded


def _image(column: ColumnProfile, summary: ImageSummary, input: architecture.InputSpec) -> Input:
    """The input's height, width and channels hold where it states them. A flat one takes the image as it is."""
    shape, declared = summary.shape, input.shape or (None, None, None)
    if len(declared) in (2, 3):
        height, width, channels = (*declared, 1)[:3]
        shape = height or shape[0], width or shape[1], channels or shape[2]
    filled = _completed(declared, shape) if len(declared) != 3 else shape
    if (
        math.prod(filled) != math.prod(shape)
        or shape[2] not in (1, 3, summary.channels)
        or summary.size not in (None, shape[:2])
    ):
        raise UserError(
            f'the images in column "{column.name}" do not match the input of the architecture',
            sqlstate=DATATYPE_MISMATCH,
            detail=f'Input "{input.name}" takes {show_shape(declared)} values per row, '
            f"but the images are {show_shape(summary.shape)}.",
            hint='Give the input a height, a width and 1 or 3 channels, in that order, and leave "image_size" out.',
        )
    return Input(filled, (pixels(column, shape, raw=input.raw),))


def _words(column: ColumnProfile, summary: TextSummary, input: architecture.InputSpec) -> Input:
    assert input.codes
    shape = _completed(input.shape, (usual_length(summary.words),))
    return Input(shape, (WordEncoder(fields=(column.feature.field,), width=math.prod(shape), codes=input.codes),))


def _value_for_value(columns: Sequence[ColumnProfile], input: architecture.InputSpec) -> Input:
    """Where position matters, as for pixels, each value keeps its place and nothing is added or left out."""
    parts: list[Part] = []
    for kind, run in itertools.groupby(columns, key=lambda column: type(column.summary)):
        if kind is NumberSummary:
            parts.append(numbers(list(run), flags=False, raw=input.raw))
        elif kind is ArraySummary:
            parts.extend(elements(column, 1, raw=input.raw) for column in run)
        else:
            what = "a category" if kind is CategorySummary else "a text" if kind is TextSummary else "an image"
            raise UserError(
                f'column "{next(run).name}" is {what}, but input "{input.name}" takes numbers',
                sqlstate=DATATYPE_MISMATCH,
                hint='Leave the column out with "exclude_columns", or give the architecture a second, flat input.',
            )
    size = sum(column.size for column in columns)
    shape = _completed(input.shape, (size,))
    if math.prod(shape) != size:
        raise _mismatch(columns, input)
    return Input(shape, tuple(parts))


def _completed(declared: tuple[int | None, ...] | None, found: tuple[int, ...]) -> tuple[int, ...]:
    """Fills in the axes that an architecture leaves open from the shape of the data."""
    if declared is None:
        return found
    open_axes = [i for i, size in enumerate(declared) if size != 1]
    if len(open_axes) == len(squeezed(found)):
        sizes = dict(zip(open_axes, squeezed(found), strict=True))
        return tuple(size or sizes[i] or 1 for i, size in enumerate(declared))
    known = math.prod(size or 1 for size in declared)
    return tuple(size or max(math.prod(found) // known, 1) for size in declared)


def _mismatch(columns: Sequence[ColumnProfile], input: architecture.InputSpec) -> UserError:
    return UserError(
        "the columns do not match the input of the architecture",
        sqlstate=DATATYPE_MISMATCH,
        detail=f'Input "{input.name}" takes {show_shape(input.shape or ())} values per row, '
        f"but there are {sum(column.size for column in columns)}, in {listing(column.name for column in columns)}.",
        hint='Choose the columns with "features", or change the input\'s shape.',
    )
