"""`load_keras_model` and `delete_keras_model`."""

from ...ports.postgres.madlib import architectures
from ..common import Call


def load_keras_model(
    call: Call,
    *,
    keras_model_arch_table: str | None,
    model_arch: str | None,
    name: str | None,
    description: str | None,
    payload: bytes | None = None,
) -> None:
    id = architectures.append(call.db, keras_model_arch_table, (model_arch, payload, name, description))
    call.db.say(f"added model {id} to {keras_model_arch_table}", "info")


def delete_keras_model(call: Call, *, keras_model_arch_table: str | None, model_id: int | None) -> None:
    architectures.delete(call.db, keras_model_arch_table, model_id)
