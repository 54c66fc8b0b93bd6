"""`predict`, `predict_value` and `predict_proba`, which take one row at a time."""

import json

from ..errors import WRONG_OBJECT_TYPE, UserError
from ..modules.deep_learning.features.census import find_class
from ..modules.deep_learning.features.targets import Classes
from ..ports.postgres import catalog
from ..ports.postgres.single_rows import read_values
from .call import Call


def score(call: Call, model: str, digest: str | None, result: str, input: str, is_row: bool, label: str) -> str | None:
    """Serves all the row-wise functions. `result` says which, and the answer is the text of its SQL value."""
    if result in ("embedding", "contributions"):
        from .insights import score_row

        return score_row(call, model, digest, result, input, is_row, label)
    predictor = call.loaded(digest) or call.predictor(catalog.find(call.db, model))
    target = predictor.target
    if result != "prediction" and isinstance(target, Classes) == (result == "value"):
        use = "predict or predict_proba" if result == "value" else "predict_value"
        raise UserError(f'model "{model}" is for {target.task}', sqlstate=WRONG_OBJECT_TYPE, hint=f"Use {use}.")
    numbers = predictor.predict_row(read_values(call.db, predictor.encoding, input, is_row=is_row), call)
    if not isinstance(target, Classes):
        return repr(numbers[0])
    if result == "prediction":
        return target.labels[target.decide_row(numbers)]
    if result == "probability":
        return repr(numbers[find_class(target, label, "label")])
    return json.dumps(dict(zip(target.labels, numbers, strict=True)), ensure_ascii=False)
