"""`embed` and `explain_row`, which take one row at a time as `predict` does."""

import json

from ...errors import WRONG_OBJECT_TYPE, UserError
from ...modules.deep_learning.stored.embedding import Embedder
from ...modules.evaluation.background import Background
from ...modules.evaluation.contributions import contributions
from ...modules.evaluation.profile import Profile
from ...modules.model.predictor import Predictor
from ...modules.model.version import Version
from ...ports.postgres.tables.single_rows import read_row
from ..common.call import Call


def score_row(
    call: Call, model: str, digest: str | None, result: str, input: str, is_row: bool, label: str | None
) -> str:
    """Returns the text of the SQL value. For an embedding, `label` is the layer."""
    if result == "embedding":
        embedder = call.insight(model, digest, (result, label), lambda version: Embedder(version, label))
        values = embedder.embed(read_row(call.db, embedder.encoding, input, is_row=is_row), call)
        return "{" + ",".join(map("{:.9g}".format, values.tolist())) + "}"
    predictor, background = call.insight(model, digest, (result,), lambda version: _explainer(call, version))
    target, output = predictor.target, None
    if label is not None:
        if not target.labels:
            raise UserError(f'model "{model}" is for {target.task}', sqlstate=WRONG_OBJECT_TYPE, hint="Give no label.")
        output = target.find_class(label, "label")
    row = read_row(call.db, predictor.encoding, input, is_row=is_row)
    pairs = contributions(predictor, background, row, output, call)
    return json.dumps({name: repr(share) for name, share in pairs}, ensure_ascii=False)


def _explainer(call: Call, version: Version) -> tuple[Predictor, Background]:
    predictor, profile = Predictor(version), Profile.of(version)
    if profile is None:
        call.db.say("this version does not know its average prediction, so that for a row of NULLs takes its place")
    return predictor, profile.background if profile else Background.of_nulls(predictor, call)
