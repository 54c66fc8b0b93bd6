"""`explain` and `confusion_matrix`; and `explain_row` and `embed`, which take one row at a time as `predict` does."""

import json
from typing import Any

from ...errors import data_error, wrong_object_type
from ...modules.deep_learning.stored.kind import Embedder
from ...modules.evaluation.background import Background
from ...modules.evaluation.contributions import contributions
from ...modules.evaluation.findings import Diagnose
from ...modules.evaluation.importance import Importance, labelled_sample, permutation_importances
from ...modules.evaluation.profile import Profile
from ...modules.evaluation.sampling import united
from ...modules.model import Predictor, Version
from ...ports.postgres.catalog import versions
from ...ports.postgres.tables.reading import TableSource
from ...ports.postgres.tables.single_rows import read_row
from ..common import Call
from .evaluate import labelled_rows, measure, version_to_score
from .lookups import lookup_of


def explain(call: Call, *, model: str | None, source: str | None) -> list[dict[str, Any]]:
    version = version_to_score(call.db, model)
    return [each._asdict() for each in importances(call, version, labelled_rows(call.db, version, source))]


def importances(call: Call, version: Version, rows: TableSource) -> list[Importance]:
    predictor = Predictor(version)
    sample = united(call.engine.scan(rows, labelled_sample(predictor)))
    if sample.count < 2:
        raise data_error(
            f'{rows.relation.shown} has fewer than two rows with a "{version.target.column}" that the model knows',
            hint="Importance is measured by shuffling rows with known answers. For one row, use explain_row.",
        )
    return permutation_importances(predictor, sample, call)


def confusion_matrix(call: Call, *, model: str | None, source: str | None) -> list[dict[str, Any]]:
    version = version_to_score(call.db, model)
    if not (target := version.target).labels:
        raise wrong_object_type(f'model "{model}" is for {target.task}', hint="Use evaluate or report.")
    pairs = measure(call, Diagnose(version), labelled_rows(call.db, version, source)).tally.detail.labelled(target)
    return [{"actual": actual, "predicted": predicted, "count": count} for actual, predicted, count in pairs]


def score_row(
    call: Call, model: str, digest: str | None, result: str, input: str, is_row: bool, label: str | None
) -> str | None:
    """Returns the text of the SQL value. For an embedding, `label` is the layer, or an encoder's prefix."""
    if result == "embedding":
        values = _embedding(call, model, digest, input, is_row, label)
        return None if values is None else "{" + ",".join(map("{:.9g}".format, values)) + "}"
    predictor, background = call.derived(model, digest, (result,), lambda version: _explainer(call, version))
    target, output = predictor.target, None
    if label is not None:
        if not target.labels:
            raise wrong_object_type(f'model "{model}" is for {target.task}', hint="Give no label.")
        output = target.find_class(label, "label")
    row = read_row(
        call.db, predictor.encoding, input, is_row=is_row, lookup=lookup_of(call, digest, predictor.encoding)
    )
    pairs = contributions(predictor, background, row, output, call)
    return json.dumps({name: repr(share) for name, share in pairs}, ensure_ascii=False)


def _embedding(
    call: Call, model: str, digest: str | None, input: str, is_row: bool, label: str | None
) -> list[float] | None:
    def find() -> versions.StoredVersion:
        return versions.find(call.db, model)

    digest = digest or find().digest
    if call.kept((digest, "kind"), lambda: find().kind) == "encoder":
        from .embedding import row_embedder

        return row_embedder(call, digest, find).embed(call, input, is_row, label)
    embedder = call.derived(model, digest, ("embedding", label), lambda version: Embedder(version, label))
    lookup = lookup_of(call, digest, embedder.encoding)
    return list(
        embedder.embed(read_row(call.db, embedder.encoding, input, is_row=is_row, lookup=lookup), call).tolist()
    )


def _explainer(call: Call, version: Version) -> tuple[Predictor, Background]:
    return (predictor := Predictor(version)), background_of(call, version, predictor)


def background_of(call: Call, version: Version, predictor: Predictor) -> Background:
    if (profile := Profile.of(version)) is None:
        call.db.say("this version does not know its average prediction, so that for a row of NULLs takes its place")
    return profile.background if profile else Background.of_nulls(predictor, call)
