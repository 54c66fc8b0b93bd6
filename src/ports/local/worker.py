"""A segment worker's process."""

import sys

from ...modules.deep_learning.backend.runtime.failures import explain
from ...modules.deep_learning.backend.service import KerasService
from .rpc import serve

if __name__ == "__main__":
    serve(int(sys.argv[1]), KerasService(), explain)
