"""Gives each column of `fit`'s source its role: target, feature, weight, key or none."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ...errors import UserError, datatype_mismatch, insufficient_privilege, listing
from ...modules.data import Field, Reading
from ...modules.features.encoders.base import Feature
from ...modules.features.encoders.registry import feature_of
from ...modules.features.encoders.tags import are_lists_of_ids
from ...modules.features.encoding import Encoding
from ...modules.features.split import SplitBy
from ...modules.features.targets.base import Target
from ...modules.features.targets.registry import TARGETS
from ...modules.features.targets.summary import TargetColumn
from ...ports.postgres.bridge import Database
from ...ports.postgres.tables.columns import NUMBERS, Column, enum_labels, first_lists, ignored_differences, referencing
from ...ports.postgres.tables.relations import Relation


def target_column(
    db: Database, source: Relation, column: Column, task: str | None, live: Target | None, declared: Iterable[str]
) -> TargetColumn:
    """`live` is what the deployed version makes of the column. The option `columns` names those `declared`."""
    numeric = column.family in NUMBERS
    task = task or (live.task if live and not numeric else None)
    only_value = task is not None and TARGETS[task].reads_value
    as_value = only_value or (numeric and task is None)
    written, order = column.family == "text", enum_labels(db, column)
    return TargetColumn(
        name=column.name,
        label=None if only_value and not written else Field(column.name, "text"),
        value=Field(column.name, ((numeric or written) and column.reading) or "number") if as_value else None,
        label_type=column.type,
        value_type=column.base if numeric else "double precision",
        numeric=numeric,
        order=order,
        loose=written and not order and not only_value and column not in map(source.find, declared),
        ignored=ignored_differences(db, source.sql, [column]).get(column.name, ()),
    )


def features(
    db: Database,
    source: Relation,
    named: Sequence[str] | None,
    excluded: Sequence[str],
    kinds: Mapping[str, str],
    reserved: Mapping[str, str],
    *,
    resized: bool = False,
    own_network: bool = True,
    earlier: Encoding | None = None,
    alone: bool = True,
) -> tuple[Feature, ...]:
    """`kinds` is the option `columns`; `reserved` says what the columns that cannot be features are instead.

    If images are to be `resized` and no column is known to hold any, they are in the only array column.
    A user's network, unlike pgfit's `own_network`, was made without JSON and lists in mind. An `earlier` encoding
    says how each of its columns is read. Features that are not `alone`, since related ones follow, may be none.
    """
    kinds = {source.column(name).name: kind for name, kind in kinds.items()}
    left_out = {source.column(name).name for name in excluded}
    if named is None:
        columns = [column for column in source.columns if column.name not in left_out and column.name not in reserved]
        wanted = earlier.offered if earlier else [column.name for column in columns if own_network]
        columns = _suitable(db, source, columns, kinds, wanted)
    else:
        columns = [column for column in dict.fromkeys(map(source.column, named)) if column.name not in left_out]
    for column in columns:
        if column.name in reserved:
            raise UserError(
                f'column "{column.name}" is the {reserved[column.name]} and cannot also be a feature',
                hint='Take it out of "features".',
            )
    if alone and not columns:
        raise UserError(f"{source.shown} has no column to learn from", hint='Name at least one in "features".')
    arrays = [column.name for column in columns if column.family == "array" and column.name not in kinds]
    if resized and len(arrays) == 1 and "image" not in {kinds.get(column.name, column.reading) for column in columns}:
        kinds[arrays[0]] = "image"
    ignored, references = ignored_differences(db, source.sql, columns), referencing(db, source.oid)
    stored, chosen = {field.name: field for field in earlier.fields} if earlier else {}, []
    for column in columns:
        kind, field = kinds.get(column.name), stored.get(column.name)
        if column.family == "array" and kind is None:
            listed = field.reading == "json" if field else own_network and _holds_ids(db, source, column)
            column = replace(column, structured=listed)
        feature = _feature(column, kind, named is not None or column.name in kinds, field)
        chosen.append(replace(feature, ignored=ignored.get(column.name, ()), reference=column.name in references))
    return tuple(chosen)


def split_by(db: Database, source: Relation, wanted: Mapping[str, Sequence[str]], kinds: Mapping[str, str]) -> SplitBy:
    """Takes the names under "latest", "groups" and "either". Of the last, a date or a timestamp is the time."""
    declared = {source.column(name).name: kind for name, kind in kinds.items()}
    latest, groups = ([source.column(name) for name in wanted.get(kind, ())] for kind in ("latest", "groups"))
    for column in map(source.column, wanted.get("either", ())):
        (latest if "datetime" in (column.family, declared.get(column.name)) else groups).append(column)
    if len(latest) > 1 or len({*latest, *groups}) < len(latest + groups):
        raise UserError(
            'option "split_by" takes one column of time, and each column once',
            hint='Give it as in {"latest": "day", "groups": "patient"}.',
        )
    differences = ignored_differences(db, source.sql, groups).values()
    return SplitBy(
        next((Field(own.name, "number" if own.family in NUMBERS else "datetime") for own in latest), None),
        tuple(Field(own.name, "text") for own in groups),
        tuple(dict.fromkeys(difference for own in differences for difference in own)),
    )


def key(source: Relation, chosen: Sequence[Feature]) -> tuple[Field, ...]:
    """Returns the fields that decide whether a row trains or validates."""
    if source.primary_key and source.hidden.isdisjoint(source.primary_key):
        return tuple(Field(name, source.column(name).reading or "text") for name in source.primary_key)
    return tuple(feature.field for feature in chosen)


def _suitable(
    db: Database, source: Relation, columns: Sequence[Column], kinds: Mapping[str, str], wanted: Sequence[str]
) -> list[Column]:
    """Of the structured columns, it keeps those that are `wanted`."""
    if len(source.hidden) == len(source.columns):
        raise insufficient_privilege(f"permission denied for {source.shown}", hint="It takes SELECT.")
    faults: dict[str, list[str]] = {}
    for column in columns:
        if column.name in source.hidden:
            faults.setdefault("you may not select it", []).append(column.name)
        elif (
            column.name not in kinds and column.name in source.identifiers and column.reading not in ("array", "image")
        ):
            faults.setdefault("a key", []).append(column.name)
        elif column.name not in kinds and column.structured and column.name not in wanted:
            faults.setdefault("the network has no room for it", []).append(column.name)
        elif column.name not in kinds and column.reading is None and not column.structured:
            faults.setdefault(f"type {column.type} cannot be a feature", []).append(column.name)
    for fault, names in faults.items():
        db.say(f"left out {listing(names)}: {fault}")
    return [column for column in columns if not any(column.name in names for names in faults.values())]


def _holds_ids(db: Database, source: Relation, column: Column) -> bool:
    """A list cannot be read as an array of numbers at all, so this takes a look at the first rows."""
    whole = column.base in ("smallint", "integer", "bigint")
    return whole and are_lists_of_ids(column.name, first_lists(db, source.sql, column))


def _feature(column: Column, kind: str | None, named: bool, stored: Field | None) -> Feature:
    as_text: Reading = "text" if column.family in ("text", "integer", "numeric", "boolean") else "json"
    if (
        feature := feature_of(column.name, "json" if column.structured else column.reading, as_text, kind, named)
    ) is None:
        raise datatype_mismatch(
            f'column "{column.name}" is of type {column.type}, which cannot be a feature',
            hint="Convert it in a query, and give that query in parentheses as the source.",
        )
    if stored and (stored.reading, feature.treatment) == ("datetime", "datetime"):
        # Format 1 had PostgreSQL parse such a text.
        feature = replace(feature, treatment="number")
    return replace(feature, field=stored or feature.field)
