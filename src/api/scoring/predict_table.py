"""`predict_table`."""

from functools import partial
from typing import Any, get_args

from ...errors import UserError
from ...modules.evaluation.contributions import Reasons
from ...modules.model import Predictor
from ...ports.postgres.catalog import versions
from ...ports.postgres.related.sources import with_features
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.predictions import IfExists, PredictionTable
from ...ports.postgres.tables.reasons import MOST_REASONS, ReasonsColumn
from ...values import choice, invalid, text, whole
from ..common import Call, Reader, arguments, placement, required
from .by_kind import by_kind
from .drift import warn_of_drift
from .explain import background_of
from .predict import check_quantiles

_MOST_QUANTILES = 100


def _quantiles(what: str, value: Any) -> tuple[float, ...]:
    shares = value if isinstance(value, list) else [value]
    if len(shares) > _MOST_QUANTILES or not all(isinstance(q, float) and 1e-9 <= q <= 1 - 1e-9 for q in shares):
        raise invalid(what, value, f"up to {_MOST_QUANTILES} numbers between 0 and 1, such as [0.05, 0.95]")
    return tuple(dict.fromkeys(shares))


_TABLE_OPTIONS: dict[str, Reader] = {
    **placement.READERS,
    "as_of": text,
    "if_exists": partial(choice, choices=get_args(IfExists)),
    "quantiles": _quantiles,
    "reasons": partial(whole, low=0, high=MOST_REASONS),
}


@by_kind
def predict_table(
    call: Call,
    stored: versions.StoredVersion,
    *,
    source: str | None,
    output: str | None,
    keep: list[str] | None,
    options: Any,
) -> int:
    db = call.db
    chosen = arguments.options(options, _TABLE_OPTIONS)
    if_exists = chosen.get("if_exists", "error")
    predictor = call.table_predictor(stored, chosen)
    related, output = predictor.encoding.related, required("output", output)
    if "as_of" in chosen and not related:
        raise UserError(f'model "{stored.model}" has no related features', hint='Leave the option "as_of" out.')
    rows = with_features(db, relations.resolve(db, required("source", source)), related, chosen.get("as_of"))
    reasons = _reasons(call, stored, predictor, chosen["reasons"]) if chosen.get("reasons") else None
    if shares := chosen.get("quantiles", ()):
        check_quantiles(stored.model, predictor)
    table = PredictionTable(db, rows, output, arguments.names("keep", keep), if_exists, predictor, reasons, shares)
    written = table.write(stored.version, call.scoring)
    warn_of_drift(call, stored, table.samples)
    return written


def _reasons(call: Call, stored: versions.StoredVersion, predictor: Predictor, count: int) -> ReasonsColumn:
    """Like `explain_row`, they need the privilege "read"."""

    def make() -> Reasons:
        return Reasons(predictor, background_of(call, versions.load(call.db, stored, whole=True), predictor), call)

    # Where the options choose another device, the predictor is a new one.
    reasons = call.kept((stored.digest, "reasons"), make) if predictor is call.loaded(stored.digest) else make()
    return ReasonsColumn(reasons, min(count, len(predictor.encoding.fields)))
