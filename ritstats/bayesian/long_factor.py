"""A factor of many levels, sampled as group effects whose spread is known and wide.

Each level, the baseline included, gets an effect of its own, so that the prior treats them alike.
Coefficients are then differences from the baseline, whose effect joins the term that it shares.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, Mask, Positions
from ..data.design import Design
from ..families.kernel import Module
from ..numerics.matrix import Matrix

_LARGEST_MATRIX = 2**28  # cells: 2 GiB


@dataclass(frozen=True)
class LongFactor:
    """The blocks of a design that share the codes of its longest, such as g and g:x.

    Attributes
    ----------
    blocks : list of int
        Their places among the design's blocks. If ``intercept``, the first holds plain indicators.
    others : mask of shape (p,)
        The columns that are left to the ordinary coefficients.
    shared : array of shape (r, k)
        For each block, the ordinary coefficient that takes the baseline's effect, as a unit vector.
    order : array
        Where each coefficient stands among the ordinary ones followed by the blocks'.
    """

    blocks: list[int]
    intercept: bool
    n_levels: int
    has_baseline: bool
    others: Mask
    shared: Floats
    order: Positions

    @classmethod
    def find(cls, X: Any, design: Design, given: Any) -> "LongFactor | None":
        """None if there is no such factor, or if the user's priors speak of its coefficients."""
        if not isinstance(X, Matrix):
            return None
        longest, lead = max(X.blocks, key=lambda block: block.width), int(design.intercept)
        chosen = [
            j for j, block in enumerate(X.blocks) if np.array_equal(block.codes, longest.codes)
        ]
        chosen.sort(key=lambda j: X.blocks[j].values is not None)
        blocks, others = [X.blocks[j] for j in chosen], np.ones(X.shape[1], dtype=bool)
        columns = np.concatenate([block.columns for block in blocks])
        others[columns] = False
        kept = np.append(np.arange(lead) - 1, np.flatnonzero(others)) + lead
        shared, has_baseline = (
            np.zeros((len(blocks), len(kept))),
            (longest.codes == longest.width).any(),
        )
        for r, block in enumerate(blocks if has_baseline else []):
            same = (block.times(None) == X.dense.T).all(axis=1)
            partners = [0] * lead if block.values is None else X.dense_columns[same] + lead
            if not len(partners):
                return None
            shared[r] = kept == partners[0]
        touched = np.array(design.terms)[np.append(columns + lead, kept[shared.any(axis=0)])]
        if any(key in given for name in touched for key in ("beta", name, f"beta[{name}]")):
            return None
        order = np.argsort(np.append(kept, columns + lead))
        if not len(kept):
            return None
        size = longest.width + bool(has_baseline)
        return cls(
            chosen, blocks[0].values is None, size, bool(has_baseline), others, shared, order
        )

    def split(self, X: Any) -> tuple[Any, Floats, Positions]:
        """The ordinary columns, the numbers that the levels multiply, and each row's level."""
        if not isinstance(X, Matrix):  # no row was complete
            return X[:, self.others], X[:, : len(self.blocks) - self.intercept], np.zeros(0, int)
        values = [X.blocks[j].values for j in self.blocks[self.intercept :]]
        varying = np.array(values).reshape(-1, len(X)).T
        return X.keep_columns(self.others), varying, X.blocks[self.blocks[0]].codes

    def coefficients(self, xp: Module, ordinary: Any, effects: Any) -> Any:
        """All the coefficients, in the order of the design's terms."""
        if self.has_baseline:
            ordinary = ordinary + effects[..., -1] @ self.shared
            effects = effects[..., :-1] - effects[..., -1:]
        flat = effects.reshape(*effects.shape[:-2], -1)
        return xp.concatenate([ordinary, flat], axis=-1)[..., self.order]


def written_out(X: Any) -> Floats:
    """A design as an array, which is refused if it would be too large."""
    if isinstance(X, Matrix) and X.blocks and len(X) * X.shape[1] > _LARGEST_MATRIX:
        raise ValueError(
            f"These factors need {X.shape[1]:,} dense columns in {len(X):,} rows, which passes the "
            "limit of 2 GiB. A Bayesian fit keeps one long factor sparse, provided that it has no "
            "clusters or sampling weights, and no priors on that factor or the intercept."
        )
    return Matrix.of(X).toarray()
