"""Settles how each column is read, by its values where its type does not say, and tells the user."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from ...errors import listing
from ..data import TEXTS, Array, Executor, Field, Rows, ShardedTable
from .encoders.base import ColumnProfile, Derivation, Feature, derived
from .encoders.categories import MOST_CATEGORIES
from .encoders.evidence import Evidence
from .encoding import Encoding
from .split import Split
from .summary import SAMPLE_ROWS, Summarise, is_sampled

# An object may hold a text of an object, whose amounts have sentinels.
_MOST_ROUNDS = 8
_MOST_EVIDENCE_ROWS, _MOST_EVIDENCE_VALUES = 50_000, 2_000_000
_MOST_CLASSES = 4
_MOST_REMARKS = 20


def refine(
    table: ShardedTable,
    split: Split,
    columns: Sequence[ColumnProfile],
    *,
    guessing: bool = True,
    sentences: bool = True,
    most_codes: int = MOST_CATEGORIES,
) -> list[ColumnProfile]:
    """Summarises again the columns whose values call for it, so that plain columns never pay for the others.

    Without `guessing`, only the option `columns` and sentences change a reading. `most_codes` is how many values of
    a category the network can tell apart.
    """
    columns, settled = [column for column in columns if column.feature.field != split.identifier], set[Feature]()
    # New entities get higher numbers, along which a network would go on with whatever it has made of the known ones.
    for own in [c.feature for c in columns if c.feature.field == split.entity and guessing and c.feature.guessed]:
        code = replace(own, treatment="code" if own.treatment == "number" else own.treatment, guessed=False)
        columns = _replaced(table, split, columns, {own: (code,)})
    for _ in range(_MOST_ROUNDS):
        useful, fresh = {c.name for c in columns if not c.fault()}, [c for c in columns if c.feature not in settled]
        changes = {c.feature: c.summary.replacements(c, alone=useful <= {c.name}, guessing=guessing) for c in fresh}
        settled |= changes.keys()
        changes = {old: new for old, new in changes.items() if new and (sentences or new[0].treatment != "text")}
        if not changes:
            break
        columns = _replaced(table, split, columns, changes)
    if guessing and (doubtful := [c for c in columns if not c.fault() and c.summary.is_doubtful(c)]):
        evidence = _evidence(table, split, columns)
        changes = {c.feature: c.summary.judged(c, evidence, most_codes) for c in doubtful}
        columns = _replaced(table, split, columns, changes)
    latest = split.by.latest if split.by else None
    clocks = {c.feature for c in columns if c.feature.field == latest and c.feature.treatment == "number"}
    clocks = {own for own in clocks if own.field.reading == "number"}
    return [replace(c, feature=replace(c.feature, clock=True)) if c.feature in clocks else c for c in columns]


def _replaced(
    table: ShardedTable, split: Split, columns: Sequence[ColumnProfile], changes: Mapping[Feature, tuple[Feature, ...]]
) -> list[ColumnProfile]:
    known = {column.feature: column for column in columns}
    if new := tuple(feature for own in changes.values() for feature in own if feature not in known):
        summary = reduce(add, filter(None, table.run(Summarise(new, split, SAMPLE_ROWS / columns[0].rows))))
        known |= {column.feature: column for column in summary.profiles(new)}
    return [known[feature] for column in columns for feature in changes.get(column.feature, (column.feature,))]


def _evidence(table: ShardedTable, split: Split, columns: Sequence[ColumnProfile]) -> Evidence:
    features = [column.feature for column in columns if column.summary.is_scalar and not column.fault()]
    found, values = sample(table, split, features, columns[0].rows)
    if split.target.labels:
        counts = np.bincount(values)
        classes = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MOST_CLASSES]
        return Evidence(found, (values[:, None] == classes).astype(np.float64))
    # A few very large values would decide everything.
    scaled = values.astype(np.float64) / (abs(values).max() or 1)
    return Evidence(found, scaled.clip(*np.quantile(scaled, [0.005, 0.995])).reshape(len(values), -1))


def sample(
    table: ShardedTable, split: Split, features: Sequence[Feature], rows: int
) -> tuple[dict[Field, Array], Array]:
    """Returns the features' columns and the target's values in a sample of that many training `rows`."""
    size = min(max(_MOST_EVIDENCE_VALUES // max(len(features), 1), 2000), _MOST_EVIDENCE_ROWS)
    fields = tuple(dict.fromkeys(feature.field for feature in features))
    job = _SampleColumns(fields, Feature.derivations_of(features), split, size / rows)
    *columns, values = map(np.concatenate, zip(*(part for shard in table.run(job) for part in shard), strict=True))
    return dict(zip(fields, columns, strict=True)), values


@dataclass(frozen=True)
class _SampleColumns:
    """The job that gives for each chunk the fields and then the target, in a `share` of the training rows."""

    fields: tuple[Field, ...]
    derivations: tuple[Derivation, ...]
    split: Split
    share: float

    def __call__(self, chunks: Iterable[Rows], executor: Executor) -> list[list[Array]]:
        parts = (rows.where(self.split.sides(rows)[0] & is_sampled(rows, self.share)) for rows in chunks)
        return [self._of(derived(rows, self.derivations)) for rows in parts if rows.count]

    def _of(self, rows: Rows) -> list[Array]:
        return [*(_values(rows, field) for field in self.fields), self.split.target.read(rows)]


def _values(rows: Rows, field: Field) -> Array:
    if field.reading not in TEXTS:
        return np.asarray(rows.columns[field])
    column = rows.categorical(field).compact()
    return np.array([text and text[:200].rstrip(" ") for text in column.values], object)[column.codes]


def notice(columns: Sequence[ColumnProfile], encoding: Encoding) -> str | None:
    """Says how the columns are read whose types did not settle that."""
    used, phrases = set(encoding.read_fields), dict[str, dict[str, None]]()
    kept = {derivation.fields[0]: derivation for derivation in encoding.derivations}
    for column in (column for column in columns if column.feature.field in used and not column.fault()):
        for (source,) in (derivation.fields for derivation in column.feature.derivations):
            phrases.setdefault(source.name, {})[kept[source].describe()] = None
        if remark := column.summary.remark(column):
            phrases.setdefault(column.name, {})[remark] = None
    alike: dict[str, list[str]] = {}
    for name, own in phrases.items():
        alike.setdefault(", and as ".join(own), []).append(name)
    clauses = [f"{listing(names, 30)} as {phrase}" for phrase, names in alike.items()]
    if len(clauses) > _MOST_REMARKS:
        clauses[_MOST_REMARKS:] = ["more, as the report shows"]
    hint = '. The option "columns" overrides that' * (list(alike) != ["text"])
    return f"reading {'; '.join(clauses)}{hint}" if clauses else None
