"""`load_custom_function`, `delete_custom_function` and `load_top_k_accuracy_function`."""

from ...modules.deep_learning.parameters import CompileParams, Function
from ...ports.postgres.madlib.custom_functions import add, delete, locked_table
from ...ports.postgres.tables.objects import require_superuser, top_k_pickle
from ...values import whole
from ..common import Call, required


def load_custom_function(
    call: Call, *, object_table: str | None, name: str | None, description: str | None, payload: bytes | None = None
) -> None:
    require_superuser(call.db, "load a custom function")
    name, pickled = required("name", name), required("object", payload)
    table = locked_table(call.db, object_table, create=True)
    call.keras.check(CompileParams(losses=(Function(name, None, pickled=pickled),)))
    add(call.db, table, name, pickled, description)


def load_top_k_accuracy_function(call: Call, *, object_table: str | None, k: int | None) -> None:
    require_superuser(call.db, "load a custom function")
    k = whole('argument "k"', required("k", k), high=10**8)
    name = f"top_{k}_accuracy"
    add(call.db, locked_table(call.db, object_table, create=True), name, top_k_pickle(k), f"returns {name}")


def delete_custom_function(
    call: Call, *, object_table: str | None, id: int | None = None, name: str | None = None
) -> None:
    require_superuser(call.db, "delete a custom function")
    delete(call.db, locked_table(call.db, object_table, create=False), id, name)
