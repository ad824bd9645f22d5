"""What :func:`select` returns."""

from dataclasses import dataclass

import pandas as pd

from ..arrays import Positions
from ..data.messages import list_values
from .budget import PROOF


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """The rows to label, and what is known of how good they are.

    Attributes
    ----------
    indices : ndarray of shape (k,)
        Distinct positions in ``X``. Greedy gives them in the order chosen, so that the first j
        are its answer for k = j; the other methods in ascending order.
    labels : pandas.Index
        The same rows by the frame's index.
    cost : float
        The total (H') or largest distance from a row to its nearest labelled or chosen row.
    reduction : float or None
        How far the choice lowers that figure (Q, for the total). None without labelled rows.
    lower_bound : float or None
        No choice of k rows costs less. None unless the method was exact or ``certify`` was set.
    method : {"exact", "local_search", "greedy"}
        The method that was used.
    objective : {"median", "center"}
    n_swaps : int
        The swaps that local search made after its greedy start.
    sample_size : int or None
        The size of the sample that the search ran on, or None if it ran on every row.

    Examples
    --------
    >>> import ritstats as rs
    >>> found = rs.active.select([0, 1, 2, 10, 11, 12], 2, standardize=False)
    >>> found.indices.tolist(), found.cost
    ([1, 4], 4.0)
    """

    indices: Positions
    labels: pd.Index
    cost: float
    reduction: float | None
    lower_bound: float | None
    method: str
    objective: str
    n_swaps: int
    sample_size: int | None

    @property
    def gap(self) -> float | None:
        """``(cost - lower_bound) / cost``: the most that any other choice could save."""
        if self.lower_bound is None:
            return None
        return (self.cost - self.lower_bound) / self.cost if self.cost else 0.0

    @property
    def optimal(self) -> bool:
        """Whether it is proved that no choice costs less, to nine digits."""
        return self.gap is not None and self.gap <= PROOF

    @property
    def sampled(self) -> bool:
        """Whether only a sample of the rows were candidates."""
        return self.sample_size is not None

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        how = self.method.replace("_", " ")
        if self.sampled:
            how += f" with sampled candidates ({self.sample_size:,} rows)"
        kind = "total" if self.objective == "median" else "largest"
        cost = f"{self.cost:.6g} ({kind} distance)"
        if self.reduction is not None:
            cost += f", down by {self.reduction:.6g}"
        lines = [f"Selection of {len(self):,} by {how}", f"rows:  {list_values(self.labels)}"]
        lines.append(f"cost:  {cost}")
        if self.optimal:
            lines.append("proof: optimal")
        elif self.gap is not None:
            lines.append(f"proof: within {100 * self.gap:.3g}% of optimal")
        return "\n".join(lines)
