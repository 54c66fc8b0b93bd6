"""What runs inside a segment worker. Importing any module here loads TensorFlow."""

import gc
import importlib
import sys

# Either imports these if they are installed, for features that pgfit does not use.
_UNUSED = ("IPython", "jax", "matplotlib", "pandas", "pyarrow", "scipy", "sklearn", "torch")


def _load_keras() -> None:
    """Loads TensorFlow and Keras in half their usual time."""
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    # Nearly all that an import makes lives on, so looking for garbage in it only costs time, now and later.
    gc.disable()
    try:
        importlib.import_module("keras")
    finally:
        gc.freeze()
        gc.enable()
        for name in hidden:
            del sys.modules[name]


_load_keras()
