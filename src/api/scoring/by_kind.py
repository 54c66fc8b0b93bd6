"""Hands a SQL function to the version's kind, where that has its own form of it."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from ...ports.postgres.catalog import versions
from ..common import Call, required

# For a kind's stored name, the module of each function that it has its own form of. They are imported when called.
_OWN_FORMS = {
    "encoder": {"predict_table": ".embedding"},
    "forecaster": {
        "evaluate": "..forecasting.backtests",
        "predict_table": "..forecasting.forecast",
        "report": "..forecasting.backtests",
    },
}


def by_kind(usual: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a SQL function of its usual form. Each form takes the stored version in place of the argument `model`."""

    def run(call: Call, *, model: str | None, **arguments: Any) -> Any:
        stored = versions.find(call.db, required("model", model))
        module = _OWN_FORMS.get(stored.kind, {}).get(usual.__name__)
        form = getattr(import_module(module, __package__), usual.__name__) if module else usual
        return form(call, stored, **arguments)

    return run
