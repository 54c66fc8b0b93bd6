"""`predict`, `predict_value`, `predict_proba` and `predict_quantile`, which take one row at a time."""

from typing import Any

from ...errors import UserError, wrong_object_type
from ...modules.model import Predictor
from ...ports.postgres.catalog import versions
from ...ports.postgres.tables.single_rows import read_values
from ..common import Call
from .lookups import lookup_of


def score(call: Call, model: str, digest: str | None, result: str, input: str, is_row: bool, label: str) -> str | None:
    """Serves all the row-wise functions. `result` says which, and the answer is the text of its SQL value."""
    if result in ("embedding", "contributions"):
        from .explain import score_row

        return score_row(call, model, digest, result, input, is_row, label)
    predictor = call.loaded(digest) or call.predictor(versions.find(call.db, model))
    target = predictor.target
    if result not in target.answers:
        raise wrong_object_type(f'model "{model}" is for {target.task}', hint=f"Use {target.functions}.")
    values = read_values(
        call.db, predictor.encoding, input, is_row=is_row, lookup=lookup_of(call, digest, predictor.encoding)
    )
    if result == "quantile":
        check_quantiles(model, predictor)
        return _quantile(call, predictor, values, float(label))
    return target.answer(result, predictor.predict_row(values, call), label)


def check_quantiles(model: str, predictor: Predictor) -> None:
    if "quantile" not in (target := predictor.target).answers:
        raise wrong_object_type(f'model "{model}" is for {target.task}', hint="Only a regression has quantiles.")
    if not predictor.has_quantiles:
        raise wrong_object_type(
            f'model "{model}" predicts one number, and no distribution',
            hint='For quantiles, fit it again without an "architecture", a warm start or images.',
        )


def _quantile(call: Call, predictor: Predictor, values: list[Any], share: float) -> str:
    if not 0 < share < 1:
        raise UserError(
            f'invalid value for argument "q": {share:g}', hint="Give a number between 0 and 1, such as 0.95."
        )
    return repr(predictor.quantile_row(values, call, share))
