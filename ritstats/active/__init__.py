"""Active regression: choose which rows to label.

:func:`select` chooses one batch, :class:`BipartiteGraph` shows what a choice achieves, and
:class:`ActiveLearner` runs the loop of asking and answering.
"""

from .graph import BipartiteGraph
from .journal import read_answers
from .learner import ActiveLearner
from .result import Selection
from .selection import select
from .strategies import STRATEGIES, Query

__all__ = [
    "STRATEGIES",
    "ActiveLearner",
    "BipartiteGraph",
    "Query",
    "Selection",
    "read_answers",
    "select",
]
