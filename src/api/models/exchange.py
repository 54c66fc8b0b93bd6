"""`export_model`, `import_model` and `import_madlib_model`."""

import base64
import json
from dataclasses import asdict, fields

from ...modules.deep_learning import architecture
from ...modules.deep_learning.fit.trainer import Epoch
from ...modules.deep_learning.madlib.importing import as_version
from ...modules.exchange.bundle import Bundle, Facts
from ...ports.postgres.bridge import sql
from ...ports.postgres.catalog import ownership, versions
from ...ports.postgres.madlib import StoredModel
from ..common import Call, required


def export_model(call: Call, *, model: str | None) -> dict[str, str]:
    stored = versions.find(call.db, required("model", model))

    def rows(view: str, kind: type) -> list[str]:
        found = call.db.read_catalog(
            "SELECT row_to_json(own)::text AS row FROM (SELECT {columns} FROM {schema}.{view} "
            "JOIN {schema}._usable_versions USING (model, version) WHERE model_id = $1 AND version = $2) AS own",
            stored.model_id,
            stored.version,
            columns=sql.names(field.name for field in fields(kind)),
            view=sql.name(view),
        )
        return [row["row"] for row in found]

    version = versions.load(call.db, stored, whole=True, networks=True)
    facts = Facts(**json.loads(rows("model_versions", Facts)[0]))
    log = sorted((Epoch(**json.loads(row)) for row in rows("training_log", Epoch)), key=lambda epoch: epoch.epoch)
    return {"bundle": base64.b64encode(Bundle(version, facts, tuple(log)).pack()).decode()}


def import_model(call: Call, *, model: str | None, deploy: bool | None, payload: bytes | None = None) -> int:
    db, name = call.db, required("model", model)
    ownership.check_can_store(db, name)
    bundle = Bundle.unpack(required("bundle", payload))
    version, log = bundle.admitted(call, db.say), [asdict(epoch) for epoch in bundle.log]
    return ownership.owned_or_new(db, name).add_version(version, asdict(bundle.facts), log, deploy=deploy is not False)


def import_madlib_model(call: Call, *, model: str | None, model_table: str | None, mst_key: int | None) -> int:
    db, name = call.db, required("model", model)
    ownership.check_can_store(db, name)
    stored = StoredModel.read(db, "model_table", model_table, mst_key)
    variables, target = stored.variables, stored.variables.dependent[0]
    network, dependent = architecture.parse(stored.architecture), (target.name, target.type, target.classes)
    version = as_version(call.keras, network, stored.weights, variables.independent, variables.constant, dependent)
    facts: dict[str, object] = {"source": model_table, "metrics": {}, "compile_params": stored.compile_params}
    return ownership.owned_or_new(db, name).add_version(version, facts)
