"""The papers' experiments, on their data or on yours."""

from .active_paper.protocol import OTHER_SETS, PAPER_SETS, active_learning
from .active_paper.results import ActiveResults
from .comparison.cross_validation import compare
from .comparison.midpoint import MidpointRegressor
from .interval_paper.methods import PAPER_METHODS
from .interval_paper.protocol import interval_targets
from .interval_paper.published import paper_figures
from .interval_paper.results import IntervalResults
from .interval_paper.splits import PAPER_Q, paper_split
from .runner import run_tasks

__all__ = [
    "OTHER_SETS",
    "PAPER_METHODS",
    "PAPER_Q",
    "PAPER_SETS",
    "ActiveResults",
    "IntervalResults",
    "MidpointRegressor",
    "active_learning",
    "compare",
    "interval_targets",
    "paper_figures",
    "paper_split",
    "run_tasks",
]
