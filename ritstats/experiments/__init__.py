"""The papers' experiments, on their data or on yours."""

from .active import OTHER_SETS, PAPER_SETS, active_learning
from .active_results import ActiveResults
from .published import paper_figures
from .runner import run_tasks
from .splits import PAPER_Q, paper_split

__all__ = [
    "OTHER_SETS",
    "PAPER_Q",
    "PAPER_SETS",
    "ActiveResults",
    "active_learning",
    "paper_figures",
    "paper_split",
    "run_tasks",
]
