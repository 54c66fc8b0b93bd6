"""Related tables: generated features against hand-written ones, and what they cost."""

from .quality import run

__all__ = ["run"]
