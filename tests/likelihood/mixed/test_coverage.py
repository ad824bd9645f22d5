"""Bias and coverage of fits with random effects. Run with ``-m slow -s`` to print the figures."""

import numpy as np
import pytest

from ritstats import LikelihoodRegressor
from tests.likelihood.mixed.made import grouped

COEFFICIENTS = np.array([1.0, 0.5, -0.4])
N_GROUPS = {2: 200, 5: 100, 20: 50}
WIDTHS = {"narrow": 0.5, "coarse": 2.5}  # in units of the scale; they give 13 and 5 brackets
# The first 200 samples with slopes were used to choose the intervals of singular fits.
RUNS = {
    "intercept": range(400),
    "crossed": range(400),
    "nested": range(200),
    "slope": range(200, 600),
}
MODELS = {
    "intercept": ("(1 | g)", {}, [1.0]),
    "crossed": ("(1 | g) + (1 | h)", {"other": 0.7, "n_other": 40}, [1.0, 0.7]),
    "nested": ("(1 | h/g)", {"other": 1.0, "n_other": 25, "nested": True}, [1.0, 1.0]),
    "slope": ("(1 + t | g)", {"slope": 0.8}, [1.0, 0.8]),
}


def study(model, size, brackets, runs):
    """For each sample: the relative errors of the scale and the standard deviations, by maximum
    likelihood and then by REML, and whether each 95% interval holds the truth."""
    (terms, layout, deviations), found = MODELS[model], []
    for run in runs:
        seed = [run, size, list(MODELS).index(model), list(WIDTHS).index(brackets)]
        data = grouped(N_GROUPS[size], size, WIDTHS[brackets], **layout, seed=seed)
        fit = LikelihoodRegressor(f"interval(lo, hi) ~ t + w + {terms}").fit(data)
        spreads = fit.variance_components().xs("sd", level="statistic")
        lower, upper = np.vstack([fit.conf_int(), spreads[["lower", "upper"]]]).T
        truth = np.r_[COEFFICIENTS, deviations]
        restricted = fit.variance_components(reml=True).xs("sd", level="statistic").estimate
        errors = np.r_[fit.scale_, spreads.estimate / deviations, restricted / deviations] - 1
        found.append((errors, (lower < truth) & (truth < upper)))
    return map(np.array, zip(*found, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("brackets", WIDTHS)
@pytest.mark.parametrize("size", N_GROUPS)
@pytest.mark.parametrize("model", MODELS)
def test_bias_and_coverage(model, size, brackets):
    errors, hits = study(model, size, brackets, RUNS[model])
    bias, coverage = errors.mean(axis=0), hits.mean(axis=0)
    print(model, size, brackets, "bias %", (100 * bias).round(1), "coverage %", 100 * coverage)
    # Maximum likelihood understates the spread of 25 outer groups. REML halves that.
    assert (np.abs(bias) < ([0.05, 0.07, 0.05, 0.05, 0.05] if model == "nested" else 0.05)).all()
    assert 0.93 <= coverage[:3].mean() <= 0.97
    assert np.abs(coverage - 0.95).max() < 3.5 * np.sqrt(0.95 * 0.05 / len(hits))
