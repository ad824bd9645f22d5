"""The robust score test that many coefficients are zero.

A Wald test would take each level's error from its own few rows, and reject far too often.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ..arrays import Floats
from ..data.sample import Sample
from ..numerics.terms import Terms
from .variance import score_variance, unit_factor


class ScoreTest(NamedTuple):
    chi_squared: float
    n_tested: int


def has_few_clusters(sample: Sample, terms: Terms) -> bool:
    """Whether there are under two independent units for each coefficient."""
    return bool(sample.sampling.df < 2 * terms.shape[1])


def robust_score_test(sample: Sample, whole: Terms, rest: Terms, score: Floats) -> ScoreTest | None:
    """``score`` is each row's derivative in the fit of ``rest``. None if nothing is tested."""
    (total, n_whole), (fitted, n_rest) = (_statistic(sample, each, score) for each in (whole, rest))
    # The fit balances the scores, which takes this share from their variance.
    left = 1 - n_rest / (sample.copies @ (score != 0))
    return ScoreTest((total - fitted) * left, n_whole - n_rest) if n_whole > n_rest else None


def _statistic(sample: Sample, terms: Terms, score: Floats) -> tuple[float, int]:
    """The squared total score over its variance, and the number of coordinates that have any."""
    total = terms.sum_rows(score * sample.row_weights)
    squares = score_variance(sample, [(terms, score)]) / unit_factor(sample)
    diagonal = squares.diagonal()
    squares = sparse.csc_array(squares) + sparse.diags_array(1e-10 * diagonal + (diagonal == 0))
    return total @ spsolve(squares, total), int(np.count_nonzero(diagonal))
