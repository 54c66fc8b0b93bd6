"""`predict_table`."""

from functools import partial
from typing import Any

from ..ports.postgres import catalog, relations
from ..ports.postgres.predictions import PredictionTable
from . import arguments, placement
from .arguments import required
from .call import Call

_TABLE_OPTIONS = placement.READERS | {"if_exists": partial(arguments.choice, choices=("error", "replace", "append"))}


def predict_table(
    call: Call, *, model: str | None, source: str | None, output: str | None, keep: list[str] | None, options: Any
) -> int:
    db = call.db
    chosen = arguments.options(options, _TABLE_OPTIONS)
    if_exists = chosen.get("if_exists", "error")
    stored = catalog.find(db, required("model", model))
    predictor = call.table_predictor(stored, chosen)
    relation = relations.resolve(db, required("source", source))
    table = PredictionTable(
        db, relation, required("output", output), arguments.names("keep", keep), if_exists, predictor.target
    )
    return table.write(predictor, stored.version, call.scoring)
