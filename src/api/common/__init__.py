"""What every SQL function works with: its call, its arguments and the engine that they choose."""

from .arguments import Reader, required
from .call import Call

__all__ = ["Call", "Reader", "required"]
