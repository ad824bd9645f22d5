"""Merge identical rows into weights. Factors with fixed brackets leave few distinct ones."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...arrays import Floats, Positions
from ...numerics.basis import Basis, blocks
from .costs import Costs, pick


@dataclass(frozen=True)
class Repeats:
    """One row of each group of identical rows, and the group of every row."""

    distinct: Positions
    group: Positions

    def merge(self, data: Costs) -> Costs:
        """The same sum with one term for each group."""
        stacked = data.rows
        n = len(stacked.basis)
        kept = (self.distinct + n * np.arange(len(stacked.signs))[:, None]).ravel()
        weights = stacked.copies(np.broadcast_to(data.weight, len(data)))
        return Costs(
            replace(stacked, basis=stacked.basis.on_rows(self.distinct)),
            data.target[kept],
            np.concatenate([np.bincount(self.group, weight) for weight in weights]),
            *(pick(field, kept) for field in (data.low, data.high, data.softness, data.reach)),
        )


def find_repeats(basis: Basis, targets: Floats) -> Repeats | None:
    """Group the rows of the design and of ``targets`` (one row a copy), if that halves them."""
    n, size = basis.shape
    if n < 5000:
        return None
    generator = np.random.default_rng(0)
    mix, target_mix = generator.standard_normal(size), generator.standard_normal(len(targets))
    probe = slice(None, None, n // 2000)
    if pd.Index(basis[probe] @ mix).nunique() > 0.99 * len(targets[0, probe]):
        return None
    group, keys = pd.factorize(basis @ mix + target_mix @ np.arcsinh(targets))
    if len(keys) > n / 2:
        return None
    distinct = np.empty(len(keys), dtype=np.intp)
    distinct[group] = np.arange(n)
    # Equal keys almost surely mean equal rows; make sure.
    X, twin = basis.X, distinct[group]
    same = all((X[rows] == X[twin[rows]]).all() for rows in blocks(n, size))
    return Repeats(distinct, group) if same and (targets == targets[:, twin]).all() else None
