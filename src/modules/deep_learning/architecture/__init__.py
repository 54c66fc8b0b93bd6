"""Keras architecture JSON, read and checked without Keras."""

from .document import Architecture, InputSpec, parse

__all__ = ["Architecture", "InputSpec", "parse"]
