"""The papers' experiments, on their data or on yours."""

from .active import OTHER_SETS, PAPER_SETS, active_learning
from .active_results import ActiveResults
from .runner import run_tasks

__all__ = ["OTHER_SETS", "PAPER_SETS", "ActiveResults", "active_learning", "run_tasks"]
