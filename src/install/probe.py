"""Run by the interpreter under examination: prints, as JSON, what it can import and what is not compiled."""

import importlib
import json
import os
import sys
import tempfile


def _never_compiled() -> list[str]:
    """Returns the packages that this user compiles anew at every start, because it cannot save the result."""
    packages: set[str] = set()
    for name, module in list(sys.modules.items()):
        # Not getattr: lazy modules load when asked.
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if spec is None or not spec.cached or os.path.exists(spec.cached):
            continue
        folder = os.path.dirname(spec.cached)
        if not os.access(folder if os.path.isdir(folder) else os.path.dirname(folder), os.W_OK):
            top = sys.modules.get(name.partition(".")[0])
            packages.update(getattr(top, "__path__", [spec.origin]))
    return sorted(packages)


def main() -> None:
    failures = {}
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(KERAS_BACKEND="tensorflow", KERAS_HOME=home, TF_CPP_MIN_LOG_LEVEL="3")
        for name in sys.argv[1:]:
            try:
                importlib.import_module(name)
            except Exception as error:
                failures[name] = f"{type(error).__name__}: {error}"
    version = getattr(sys.modules.get("pgfit"), "__version__", None)
    print(json.dumps({"version": version, "failures": failures, "uncompiled": _never_compiled()}))


if __name__ == "__main__":
    main()
