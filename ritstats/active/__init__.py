"""Active regression: choose which rows to label.

:func:`select` chooses one batch, :class:`BipartiteGraph` shows what a choice achieves, and
:class:`ActiveLearner` runs the loop of asking and answering. :func:`best_edges` chooses the
brackets or bids of a questionnaire.
"""

from .edges import Edges, best_edges
from .graph import BipartiteGraph
from .learning.learner import ActiveLearner
from .learning.progress import Progress
from .learning.state_file import read_answers
from .learning.strategies import STRATEGIES, Query
from .result import Selection
from .selection import select

__all__ = [
    "STRATEGIES",
    "ActiveLearner",
    "BipartiteGraph",
    "Edges",
    "Progress",
    "Query",
    "Selection",
    "best_edges",
    "read_answers",
    "select",
]
