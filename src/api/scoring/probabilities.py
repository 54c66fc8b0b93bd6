"""The probabilities of many rows, for the Python client where `predict_proba` cannot run in the server."""

import json
from typing import Any

from ...errors import wrong_object_type
from ...ports.postgres.catalog import versions
from ...ports.postgres.related.sources import in_order, with_features
from ...ports.postgres.tables import relations
from ...ports.postgres.tables.reading import TableSource
from ..common import Call


def probabilities(call: Call, *, model: str, source: str, order: str | None) -> list[Any]:
    """`order` names the column by which the rows are to come."""
    predictor = call.predictor(versions.find(call.db, model))
    target = predictor.target
    if "probabilities" not in target.answers:
        raise wrong_object_type(f'model "{model}" is for {target.task}', hint="Use predict.")
    relation = with_features(call.db, relations.resolve(call.db, source), predictor.encoding.related)
    relation = in_order(call.db, relation, order) if order else relation
    table = TableSource.of(call.db, relation, predictor.encoding.fields)
    scored = (row for rows in table.chunks() for row in predictor.predict(rows, call).tolist())
    return [json.loads(target.answer("probabilities", row, "") or "null") for row in scored]
