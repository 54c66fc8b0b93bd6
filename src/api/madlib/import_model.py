"""`import_madlib_model`."""

from ...modules.deep_learning import architecture
from ...modules.deep_learning.madlib.importing import as_version
from ...ports.postgres.catalog import ownership
from ...ports.postgres.madlib import StoredModel
from ..common import Call, required


def import_madlib_model(call: Call, *, model: str | None, model_table: str | None, mst_key: int | None) -> int:
    db, name = call.db, required("model", model)
    ownership.check_can_store(db, name)
    stored = StoredModel.read(db, "model_table", model_table, mst_key)
    variables, target = stored.variables, stored.variables.dependent[0]
    network, dependent = architecture.parse(stored.architecture), (target.name, target.type, target.classes)
    version = as_version(call.keras, network, stored.weights, variables.independent, variables.constant, dependent)
    facts: dict[str, object] = {"source": model_table, "metrics": {}, "compile_params": stored.compile_params}
    return ownership.owned_or_new(db, name).add_version(version, facts)
