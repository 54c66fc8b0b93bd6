"""Lays the columns out as a network's inputs."""

import math
from collections.abc import Callable, Iterable, Sequence

from ...errors import UserError, data_error, datatype_mismatch, listing
from ..data import show_shape
from .encoders.base import ColumnProfile, Derivation, Encoder, Feature, Input, InputSpec
from .encoding import Encoding

# A user's architecture has no embedding for categories, and gets the commonest one-hot.
_MOST_ONE_HOT = 256


def for_architecture(
    columns: Sequence[ColumnProfile], inputs: Sequence[InputSpec], say: Callable[[str], None]
) -> Encoding:
    useful_columns(columns)
    groups = _groups([c for c in columns if c.summary.size and not c.summary.is_stray(c)], inputs)
    filled = [_input(group, input, say) for group, input in zip(groups, inputs, strict=True)]
    return encoding_of(columns, filled, say, guarded=takes_any_encoding(inputs))


def takes_any_encoding(inputs: Sequence[InputSpec]) -> bool:
    """Tells an architecture with one flat input, which pgfit may widen."""
    return len(inputs) == 1 and not inputs[0].raw and len(inputs[0].shape or (None,)) == 1


def useful_columns(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    if useful := [column for column in columns if not column.fault()]:
        return useful
    raise data_error(
        "no column is left to learn from",
        detail=f"Left out: {', '.join(f'{listing([c.name])} ({c.fault()})' for c in columns[:20])}.",
        hint="A feature needs values that differ between rows, and that recur if they are categories.",
    )


def encoding_of(
    columns: Sequence[ColumnProfile], inputs: Sequence[Input], say: Callable[[str], None], *, guarded: bool = True
) -> Encoding:
    used = {field for input in inputs for part in input.parts for field in part.fields}
    left_out: dict[str, list[str]] = {}
    for column in columns:
        if column.feature.field not in used:
            left_out.setdefault(column.fault() or "the architecture has no room for it", []).append(column.name)
    for fault, names in left_out.items():
        say(f"left out {listing(names)}: {fault}")
    features = [column.feature for column in columns if column.feature.field in used]
    derivations: list[Derivation] = []
    for derivation in reversed(Feature.derivations_of(features)):
        derivations.insert(0, derivation.only(used))
        used.add(derivation.fields[0])
    fields = dict.fromkeys(feature.source for feature in features)
    offered = dict.fromkeys(c.feature.source.name for c in columns if not c.summary.is_stray(c))
    guards = (c.summary.guard(c) for c in columns if guarded and c.feature.field in used)
    return Encoding(
        tuple(fields), tuple(offered), tuple(inputs), derivations=tuple(derivations), guards=tuple(filter(None, guards))
    )


def dense_encoders(columns: Sequence[ColumnProfile], most_categories: int) -> tuple[Encoder, ...]:
    """Encodes columns of any kind as one flat run of numbers, with the scalars first."""
    encoders = [encoder for column in columns for encoder in column.summary.encoders(column, most_categories)]
    return _joined(sorted(encoders, key=lambda encoder: not encoder.is_scalar))


def flat_input(encoders: tuple[Encoder, ...]) -> Input:
    return Input((sum(encoder.width for encoder in encoders),), encoders)


def _joined(encoders: Iterable[Encoder]) -> tuple[Encoder, ...]:
    result: list[Encoder] = []
    for encoder in encoders:
        if result and (both := result[-1].joined(encoder)):
            result[-1] = both
        else:
            result.append(encoder)
    return tuple(result)


def _groups(columns: Sequence[ColumnProfile], inputs: Sequence[InputSpec]) -> list[list[ColumnProfile]]:
    """Pairs columns with inputs: by name, then in order, with all the scalar columns together if need be."""
    if len(inputs) == 1:
        return [list(columns)]
    by_name = {column.name.casefold(): column for column in columns}
    names = [input.name.casefold() for input in inputs]
    named = {i: by_name.pop(name) for i, name in enumerate(names) if name in by_name}
    taken = {column.name for column in named.values()}
    rest = [column for column in columns if column.name not in taken]
    looks_up = any(input.codes for i, input in enumerate(inputs) if i not in named)
    together: dict[str | None, list[ColumnProfile]] = {}
    for column in rest:
        alone = column.summary.needs_input(looked_up=looks_up) or len(rest) == len(inputs) - len(named)
        together.setdefault(column.name if alone else None, []).append(column)
    if len(together) != len(inputs) - len(named):
        raise datatype_mismatch(
            f"the columns do not pair up with the architecture's {len(inputs)} inputs",
            detail=f"The inputs are {listing(input.name for input in inputs)}; "
            f"the columns are {listing(column.name for column in columns)}.",
            hint='Name each input after its column, or list one column for each in "features".',
        )
    others = iter(together.values())
    return [[named[i]] if i in named else next(others) for i in range(len(inputs))]


def _input(columns: Sequence[ColumnProfile], input: InputSpec, say: Callable[[str], None]) -> Input:
    only = columns if len(columns) == 1 else [column for column in columns if not column.fault()]
    if len(only) == 1 and (whole := only[0].summary.whole_input(only[0], input, alone=len(columns) == 1)):
        return whole
    if input.raw or (input.shape is not None and len(input.shape) != 1):
        return _value_for_value(columns, input)
    useful = useful_columns(columns)
    declared = input.shape[0] if input.shape else None
    ordinary = [column for column in useful if column.feature.named or not column.summary.is_media]
    useful = ordinary if declared == _size(ordinary) else useful
    encoded = flat_input(dense_encoders(useful, _MOST_ONE_HOT))
    if declared not in (None, encoded.shape[0]):
        if declared not in (_size(useful), _size(columns)):
            raise _mismatch(useful, input)
        say(f"the architecture's input of {declared} becomes {encoded.shape[0]}, which is what the columns encode to")
    return encoded


def _value_for_value(columns: Sequence[ColumnProfile], input: InputSpec) -> Input:
    """Where position matters, as for pixels, each value keeps its place and nothing is added or left out."""
    encoders = []
    for column in columns:
        if (encoder := column.summary.value_for_value(column, raw=input.raw)) is None:
            raise datatype_mismatch(
                f'column "{column.name}" is {column.summary.noun}, but input "{input.name}" takes numbers',
                hint='Leave the column out with "exclude_columns", or give the architecture a second, flat input.',
            )
        encoders.append(encoder)
    shape = input.completed((_size(columns),))
    if math.prod(shape) != _size(columns):
        raise _mismatch(columns, input)
    return Input(shape, _joined(encoders))


def _size(columns: Iterable[ColumnProfile]) -> int:
    return sum({column.feature.source: column.summary.size for column in columns}.values())


def _mismatch(columns: Sequence[ColumnProfile], input: InputSpec) -> UserError:
    return datatype_mismatch(
        "the columns do not match the input of the architecture",
        detail=f'Input "{input.name}" takes {show_shape(input.shape or ())} values per row, '
        f"but there are {_size(columns)}, in {listing(column.name for column in columns)}.",
        hint='Choose the columns with "features", or change the input\'s shape.',
    )
