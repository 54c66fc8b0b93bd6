"""The tables that MADlib's functions read and write, with the columns and bytes that MADlib gave them."""

from .models import ModelTables, MultiModelTables, StoredModel
from .packed import PackedTable
from .selections import NewSelection, Selection
from .tables import Cell

__all__ = ["Cell", "ModelTables", "MultiModelTables", "NewSelection", "PackedTable", "Selection", "StoredModel"]
