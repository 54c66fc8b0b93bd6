"""`predict_table`."""

from functools import partial
from typing import Any, get_args

from ...modules.evaluation.contributions import Reasons
from ...modules.model import Predictor
from ...ports.postgres.catalog import versions
from ...ports.postgres.tables.predictions import IfExists, PredictionTable
from ...ports.postgres.tables.reasons import MOST_REASONS, ReasonsColumn
from ...values import choice, whole
from ..common import Call, Reader, arguments, placement, required
from .drift import warn_of_drift
from .explain import background_of

_TABLE_OPTIONS: dict[str, Reader] = {
    **placement.READERS,
    "if_exists": partial(choice, choices=get_args(IfExists)),
    "reasons": partial(whole, low=0, high=MOST_REASONS),
}


def predict_table(
    call: Call, *, model: str | None, source: str | None, output: str | None, keep: list[str] | None, options: Any
) -> int:
    db = call.db
    chosen = arguments.options(options, _TABLE_OPTIONS)
    if_exists = chosen.get("if_exists", "error")
    stored = versions.find(db, required("model", model))
    predictor = call.table_predictor(stored, chosen)
    source, output = required("source", source), required("output", output)
    reasons = _reasons(call, stored, predictor, chosen["reasons"]) if chosen.get("reasons") else None
    table = PredictionTable(db, source, output, arguments.names("keep", keep), if_exists, predictor, reasons)
    written = table.write(stored.version, call.scoring)
    warn_of_drift(call, stored, table.samples)
    return written


def _reasons(call: Call, stored: versions.StoredVersion, predictor: Predictor, count: int) -> ReasonsColumn:
    """Like `explain_row`, they need the privilege "read"."""
    background = background_of(call, versions.load(call.db, stored, whole=True), predictor)
    return ReasonsColumn(Reasons(predictor, background, call), min(count, len(predictor.encoding.fields)))
