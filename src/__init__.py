"""Deep learning inside PostgreSQL.

The server's processes import this package too, so the client is loaded only when one of its names is used.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import UserError

if TYPE_CHECKING:
    from .client.exported import ExportedModel, load_model
    from .client.python import Connection, Fitted, connect

__version__ = "0.2.0"
__all__ = ["Connection", "ExportedModel", "Fitted", "UserError", "connect", "load_model"]

# ONNX Runtime would report its use to Microsoft from every process that loads it, the database server's included.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "exported" if name in ("ExportedModel", "load_model") else "python"
    return getattr(import_module(f".client.{module}", __name__), name)
