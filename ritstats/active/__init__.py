"""Active regression: choose which rows to label.

:func:`select` chooses one batch, :class:`BipartiteGraph` shows what a choice achieves, and
:class:`ActiveLearner` runs the loop of asking and answering.
"""

from .graph import BipartiteGraph
from .learning.learner import ActiveLearner
from .learning.state_file import read_answers
from .learning.strategies import STRATEGIES, Query
from .result import Selection
from .selection import select

__all__ = [
    "STRATEGIES",
    "ActiveLearner",
    "BipartiteGraph",
    "Query",
    "Selection",
    "read_answers",
    "select",
]
