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
    assert ((coverage > 91) & (coverage < 98)).all()
