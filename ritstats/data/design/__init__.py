"""Design matrices, from a formula or from every column of a table.

The modules that need formulaic (``formula``, ``formula_target``, ``parsing``) load on first use.
"""

from .base import Design
from .columns import ColumnDesign
from .table import Table
from .variables import Columns, RowNamer, take_rows

__all__ = ["ColumnDesign", "Columns", "Design", "RowNamer", "Table", "take_rows"]
