"""Keras architecture JSON, read and checked without Keras."""

from .document import Architecture, parse

__all__ = ["Architecture", "parse"]
