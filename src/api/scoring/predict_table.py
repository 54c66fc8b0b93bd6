"""`predict_table`."""

from functools import partial
from typing import Any, get_args

from ...ports.postgres.catalog import versions
from ...ports.postgres.tables.predictions import IfExists, PredictionTable
from ...values import choice
from ..common import Call, arguments, placement, required

_TABLE_OPTIONS = placement.READERS | {"if_exists": partial(choice, choices=get_args(IfExists))}


def predict_table(
    call: Call, *, model: str | None, source: str | None, output: str | None, keep: list[str] | None, options: Any
) -> int:
    db = call.db
    chosen = arguments.options(options, _TABLE_OPTIONS)
    if_exists = chosen.get("if_exists", "error")
    stored = versions.find(db, required("model", model))
    predictor = call.table_predictor(stored, chosen)
    source, output = required("source", source), required("output", output)
    table = PredictionTable(db, source, output, arguments.names("keep", keep), if_exists, predictor)
    return table.write(stored.version, call.scoring)
