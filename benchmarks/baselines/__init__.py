"""What users do without pgfit. Each runs in a process of its own and prints its result as JSON."""

import os
import sys

# Keras imports these if they are installed. They are here for other benchmarks, and must not slow a baseline's start.
_BYSTANDERS = ("jax", "matplotlib", "pandas", "pyarrow", "scipy", "sklearn", "torch")
if not os.environ.get("ALL_LIBRARIES"):
    sys.modules.update(dict.fromkeys(_BYSTANDERS))
