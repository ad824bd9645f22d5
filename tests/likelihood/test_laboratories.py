"""Analyses of a few laboratories."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

ML = rs.LikelihoodRegressor
RNG, LAB = np.random.default_rng(0), np.arange(240) // 30
Y = RNG.normal(0, 0.6, 8)[LAB] + RNG.normal(size=240)
DATA = pd.DataFrame({"lab": [f"L{j}" for j in LAB], "lo": np.floor(Y), "hi": np.floor(Y) + 1})
DATA["x"] = RNG.normal(size=240)


@pytest.mark.parametrize("term", ["lab", "absorb(lab)"])
def test_a_laboratory_of_non_detects_is_named_under_a_scale_formula(term):
    data = DATA.assign(lo=DATA["lo"].mask(LAB == 3, -np.inf))
    model = ML(f"interval(lo, hi) ~ x + {term}", scale_formula="~ lab")
    with pytest.raises(ValueError, match=r"lab = L3.* Leave those rows out"):
        model.fit(data)
    assert abs(model.fit(data[LAB != 3]).params_["x"]) < 0.2


def test_pooled_components_keep_their_skewed_intervals():
    fit = ML("interval(lo, hi) ~ (1 | lab)").fit(DATA)
    draws = fit.sample_imputations(DATA, 10, random_state=0)
    frames = [ML("y ~ (1 | lab)").fit(DATA.assign(y=draws[j])).variance_components() for j in draws]
    pooled, columns = rs.pool(frames), ["estimate", "lower", "upper"]
    assert_allclose(pooled[columns], fit.variance_components()[columns], atol=0.04)
    assert "p_value" not in pooled
    assert f"{pooled['upper'].iloc[0]:.2f}" in str(rs.table(pooled, below="interval", digits=2))
    with pytest.raises(ValueError, match="same level"):
        rs.pool(frames, level=0.9)
