"""A small run of the coverage study, with seeds of its own."""

import numpy as np
import pytest

import ritstats as rs
from tests.survival.common import simulate
from tests.survival.coverage import POPULATION, holds, study

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("visits", ["fixed", "continuous"])
def test_intervals_cover_and_tests_hold_their_level(visits):
    found = study(200, visits, 240, first=5000)
    is_test = found.index.get_level_values(1).str.endswith("test")
    assert found[is_test].between(1, 9).all(), found
    assert (found[~is_test] > 91).all(), found
    assert found[~is_test].median() < 97, found


@pytest.mark.parametrize("n", [100, 1000])
def test_the_margins_of_a_step_fit_cover(n):
    found = []
    for seed, model in enumerate(list(POPULATION) * 120, 7000):
        fit = rs.SemiparametricRegressor("interval(lo, hi) ~ arm + x", model=model)
        margins = fit.fit(simulate(n, seed, "continuous", model)).margins(
            ["probability", "median"], lower=1
        )
        found.append(holds(margins, POPULATION[model][0, [1, -2]]))
    print(n, "rows: a probability and the median", coverage := 100 * np.mean(found, axis=0))
    assert ((coverage > 91) & (coverage < 99)).all()


def test_a_marginal_median_covers_under_current_status():
    found = []
    for seed in range(60):
        rng, arm = np.random.default_rng(seed), np.arange(400) % 2
        time, visit = 9 * rng.exponential(np.exp(arm / 2)) ** (2 / 3), rng.uniform(1, 20, 400)
        lo, hi = visit * (time > visit), np.where(time > visit, np.inf, visit)
        fit = rs.SemiparametricRegressor("interval(lo, hi) ~ arm").fit(
            {"lo": lo, "hi": hi, "arm": arm}
        )
        found.append(holds(fit.margins("median", at={"arm": 0}), 9 * np.log(2) ** (2 / 3)))
    assert np.mean(found) > 0.88
