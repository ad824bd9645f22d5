"""How close a proof must come, and how long it may go on."""

import time
from dataclasses import dataclass

PROOF = 1e-9
"""A choice is optimal when no other can be better by this share of its cost."""


@dataclass
class Budget:
    """A deadline, and a number of branches. Only the second stops alike on every machine."""

    deadline: float
    branches: int

    def seconds(self) -> float:
        """The time that is left."""
        return max(self.deadline - time.monotonic(), 0.0)

    def is_spent(self) -> bool:
        """Whether the proof must stop."""
        return self.branches <= 0 or self.seconds() == 0
