"""Confidence intervals cover at their level, to within the Monte Carlo error."""

import numpy as np
import pytest

from ritstats import LikelihoodRegressor
from ritstats.families import LOCATION_SCALE, get_family, statistics
from tests.likelihood.made import bracket

TRUTH = np.array([2.5, 0.8, -0.5])


def draw(rng, study, n=400):
    """Covariates, intervals and options. Robust studies break what model-based errors assume."""
    family = get_family(study if study in LOCATION_SCALE else "normal")
    X, options = rng.normal(size=(n, 2)), {}
    error = family.standard.quantile(rng.random(n))
    if study == "clustered":
        options["cluster"] = group = np.arange(n) % 50
        X[:, 0] = rng.normal(size=50)[group]
        error = np.sqrt(0.5) * (error + rng.normal(size=50)[group])
    y = TRUTH[0] + X @ TRUTH[1:] + 0.7 * error * (np.abs(X[:, 0]) if study == "robust" else 1)
    ends = np.column_stack(bracket(y, rng))
    if study == "robust":  # only narrow rows leave the slopes consistent under a wrong scale
        ends = np.floor(10 * y)[:, None] / 10 + [0, 0.1]
    if study == "survey":  # high outcomes are sampled more often
        chance = np.where(error > 0, 1.0, 0.4)
        kept = rng.random(n) < chance
        X, ends, options["survey_weight"] = X[kept], ends[kept], 1 / chance[kept]
    return family, X, family.to_target(ends), options


def coverage(study, runs, robust=True):
    """Of the three coefficients, and of the upper quartile of y at x = 0."""
    rng, hits = np.random.default_rng(0), []
    for _ in range(runs):
        family, X, y, options = draw(rng, study)
        cov_type = "robust" if study == "robust" and robust else None
        model = LikelihoodRegressor(family=family.name, cov_type=cov_type)
        model.fit(X, y, **(options if robust else {}))
        quartile = model.predict_frame([[0, 0]], "quantile", q=0.75)[["lower", "upper"]]
        lower, upper = np.vstack([model.conf_int(), quartile]).T
        truth = np.append(TRUTH, statistics.quantile(family, TRUTH[0], 0.7, 0.75))
        hits.append((lower < truth) & (truth < upper))
    return np.mean(hits, axis=0)[: 3 if study == "robust" else 4]


@pytest.mark.slow
@pytest.mark.parametrize("study", [*LOCATION_SCALE, "robust", "clustered", "survey"])
def test_coverage(study):
    found = coverage(study, 2000)
    print(study, found)
    assert np.all((found > 0.93) & (found < 0.97))


@pytest.mark.slow
@pytest.mark.parametrize("study", ["robust", "clustered", "survey"])
def test_model_based_errors_fail_in_the_same_studies(study):
    found = coverage(study, 300, robust=False)
    print(study, found)
    assert found.min() < 0.85
