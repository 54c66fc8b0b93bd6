"""Rows, spools and sources, and the helpers that read single values. It knows no model."""

from .rows import TEXTS, Array, Categorical, Field, Reading, Rows, StoredImage, mixed_shapes, show_shape
from .sources import Executor, ShardedTable, Source

__all__ = [
    "TEXTS",
    "Array",
    "Categorical",
    "Executor",
    "Field",
    "Reading",
    "Rows",
    "ShardedTable",
    "Source",
    "StoredImage",
    "mixed_shapes",
    "show_shape",
]
