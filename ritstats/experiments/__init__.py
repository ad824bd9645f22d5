"""The papers' experiments, on their data or on yours."""

from .active import OTHER_SETS, PAPER_SETS, active_learning
from .active_results import ActiveResults
from .comparison import compare
from .methods import PAPER_METHODS
from .protocol import interval_targets
from .protocol_results import IntervalResults
from .published import paper_figures
from .runner import run_tasks
from .splits import PAPER_Q, paper_split

__all__ = [
    "OTHER_SETS",
    "PAPER_METHODS",
    "PAPER_Q",
    "PAPER_SETS",
    "ActiveResults",
    "IntervalResults",
    "active_learning",
    "compare",
    "interval_targets",
    "paper_figures",
    "paper_split",
    "run_tasks",
]
