"""The joint test of a long factor, where the errors are of the sandwich kind."""

import numpy as np

from ...sampling.score_test import ScoreTest, has_few_clusters, robust_score_test
from ..fitting.estimate import Estimate
from ..fitting.maximum import maximum_likelihood
from ..fitting.separation import keep_columns


def score_test(estimate: Estimate, rows: list[int]) -> ScoreTest | None:
    """The robust score test that these rows of the table are all 0, if there is one."""
    sample, terms = estimate.sample, estimate.model.location
    design = estimate.whole_sample.design
    is_of_location = rows[-1] < len(design.terms) and len(rows) < len(design.terms)
    if not is_of_location or estimate.limit is not None or has_few_clusters(sample, terms):
        return None
    kept = ~np.isin(np.arange(len(design.columns)) + design.intercept, rows)
    try:
        null = maximum_likelihood(keep_columns(sample, kept), estimate.settings)
    except ValueError:
        return None
    score = null.objective.derivatives(null.theta, order=1)[1]
    return robust_score_test(sample, terms, null.model.location, score)
