"""Losses and metrics from object tables. Loading one runs its code, so only a superuser can have stored it."""

import dis
import io
import sys
import types
from typing import Any

import dill

from ....errors import UserError, data_error, feature_not_supported
from .runtime.failures import reason

_CODE_ARGUMENTS = 18
_BYTECODE_INDEX = 6
_LAST_OPERATIONS = ("RETURN", "RAISE", "RERAISE", "JUMP_BACKWARD")


class _VersionMismatch(Exception):
    pass


def _code(*arguments: Any) -> types.CodeType:
    """dill would take another Python's bytecode as it is, and the process would crash when it ran."""
    # Since Python 3.10, dill puts an old form of the line table first.
    arguments = arguments if isinstance(arguments[0], int) else arguments[1:]
    if len(arguments) != _CODE_ARGUMENTS:
        raise _VersionMismatch
    bytecode = arguments[_BYTECODE_INDEX]
    if dis.opmap["RESUME"] not in bytecode[::2] or any(dis.opname[op].startswith("<") for op in bytecode[::2]):
        raise _VersionMismatch
    code = types.CodeType(*arguments)
    try:
        names = [instruction.opname for instruction in dis.get_instructions(code)]
    except IndexError:
        raise _VersionMismatch from None
    # Each Python leaves a different number of empty cache slots after an instruction.
    if code.co_code != bytecode or "CACHE" in names or not names[-1].startswith(_LAST_OPERATIONS):
        raise _VersionMismatch
    return code


class _Unpickler(dill.Unpickler):
    """A dill unpickler that checks each code object with `_code`."""

    def find_class(self, module: str, name: str) -> Any:
        module = "dill._dill" if module == "dill.dill" else module
        found = super().find_class(module, name)
        if (module, name) == ("dill._dill", "_load_type"):
            return lambda kind: _code if kind == "CodeType" else found(kind)
        return _code if (module, name) == ("dill._dill", "_create_code") else found


def load(name: str, pickled: bytes) -> Any:
    try:
        function = _Unpickler(io.BytesIO(pickled), encoding="latin1").load()
    except _VersionMismatch:
        version = "{}.{}".format(*sys.version_info)
        raise feature_not_supported(
            f'custom function "{name}" was pickled by another version of Python',
            detail=f"A dill pickle holds bytecode, which only its own Python can run. pgfit runs Python {version}.",
            hint=f"Pickle the function again with Python {version}, and load it anew.",
        ) from None
    except Exception as error:
        raise _not_a_function(name, reason(error)) from None
    if not callable(function):
        raise _not_a_function(name, f"It holds a {type(function).__name__}")
    return function


def _not_a_function(name: str, why: str) -> UserError:
    return data_error(
        f'custom function "{name}" could not be unpickled',
        detail=f"{why}.",
        hint="Give dill.dumps() of a function of y_true and y_pred that imports what it uses.",
    )
