"""Active regression: choose which rows to label.

:func:`select` chooses one batch, :class:`BipartiteGraph` shows what a choice achieves, and
:class:`ActiveLearner` runs the loop of asking and answering. :func:`best_edges` chooses the
brackets or bids of a questionnaire.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .edges import Edges, best_edges
from .graph import BipartiteGraph
from .learning.progress import Progress
from .learning.state_file import read_answers
from .result import Selection
from .selection import select

if TYPE_CHECKING:
    from .learning.learner import ActiveLearner
    from .learning.strategies import STRATEGIES, Query

# These load on first use. They need scikit-learn, which takes longer than a small selection.
_HOMES = {"ActiveLearner": "learner", "STRATEGIES": "strategies", "Query": "strategies"}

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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".learning.{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
