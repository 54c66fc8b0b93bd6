"""Related tables: generated features against ones written for each task, and what they cost."""

from .quality import run

__all__ = ["run"]
