"""Smooths of times to an event, most of which are censored or have a delayed entry."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

SMOOTHS, TRUE_TERMS = "s(x) + s(z) + s(w)", "np.sin(2 * np.pi * x) + z + w"


def fit_to(terms, follow_up, latest_entry, seed, n=900):
    rng = np.random.default_rng(seed)
    x, z, w = rng.uniform(size=n), rng.normal(size=n), rng.uniform(size=n)
    time = np.exp(2 + 0.5 * np.sin(2 * np.pi * x) + 0.3 * z) * rng.exponential(size=n) ** 0.7
    entry = rng.uniform(0, latest_entry, n)
    end, lo = entry + rng.uniform(0.5, 1, n) * follow_up, entry + np.floor(2 * (time - entry)) / 2
    lo, hi = np.where(time > end, end, lo), np.where(time > end, np.inf, np.minimum(lo + 0.5, end))
    data = pd.DataFrame({"lo": lo, "hi": hi, "x": x, "z": z, "w": w, "entry": entry})
    model = rs.LikelihoodRegressor(f"interval(lo, hi) ~ {terms}", family="weibull")
    window = ("entry", None) if latest_entry else None
    return model.fit(data[time > entry].head(150), truncation=window)


@pytest.mark.parametrize("latest_entry", [0, 8])
def test_few_events_do_not_inflate_the_scale(latest_entry):
    smooth, plain = (
        np.log([fit_to(terms, 3, latest_entry, seed).scale_ for seed in range(20)]).mean()
        for terms in (SMOOTHS, TRUE_TERMS)
    )
    assert_allclose(smooth, plain, atol=0.08)


def test_a_long_cycle_of_smoothness_is_damped():
    assert_allclose(fit_to(SMOOTHS, 6, 0, seed=2).scale_, 0.7, rtol=0.25)
