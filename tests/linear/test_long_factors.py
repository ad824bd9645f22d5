"""Factors of many levels stay sparse, and give the answers of their indicator columns."""

import pickle
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats.linear import objective
from tests.linear.plain import KINDS, make_data, plain_optimum, plain_problem, value_at


def levels(kind="plain", n=600, n_levels=55, seed=0, effect=2.0):
    rng = np.random.default_rng(seed)
    X, bounds = make_data(kind, n, 2, seed)
    g = rng.permutation(np.arange(n) % n_levels)
    bounds = bounds + effect * rng.integers(-2, 3, n_levels)[g, None]
    frame = pd.DataFrame(np.c_[X, bounds], columns=["a", "b", "lo", "hi"])
    return frame.assign(g=g, h=rng.permutation(g), w=rng.integers(1, 4, n), town=g // 3)


@pytest.fixture
def both(monkeypatch):
    """Fit with the factors written out, and as codes."""

    def fit(data, terms="a + b + C(g)", given=(), **options):
        fits = []
        for fewest in (10**6, 0):
            monkeypatch.setattr(objective, "FEWEST_SPARSE", fewest)
            # A long factor's small-sample correction is approximate.
            model = rs.LinearRegressor(f"interval(lo, hi) ~ {terms}", small_sample=False, **options)
            fits.append(model.fit(data, **dict(given)))
        return fits

    return fit


def assert_same(dense, sparse):
    assert_allclose(sparse.summary().table, dense.summary().table, rtol=1e-5, atol=1e-7)
    assert (sparse.unique_, sparse.summary().notes) == (dense.unique_, dense.summary().notes)


@pytest.mark.parametrize("kind", KINDS)
def test_lm_reaches_the_optimum_and_the_same_tie(both, kind):
    data = levels(kind, n=1200 if kind == "one_sided" else 400)
    dense, sparse = both(data)
    assert_same(dense, sparse)
    X = np.c_[data[["a", "b"]], np.eye(55)[data["g"], 1:]]
    total, params = plain_problem(X, data[["lo", "hi"]])
    assert plain_optimum(total) == pytest.approx(value_at(total, params, sparse.params_), abs=1e-8)


@pytest.mark.parametrize(
    ("terms", "given", "options"),
    [
        ("a + C(g) + C(h)", {}, {}),
        ("0 + C(g) + C(g):a", {"survey_weight": "w"}, {"loss": "mid_huber"}),
        ("a + C(g)", {"sample_weight": "w"}, {"loss": "lm_squared"}),
        ("a + C(g)", {"cluster": "h"}, {"margin": 0.3}),
        ("a + C(g)", {"cluster": "town"}, {"loss": "rann"}),
        ("a + C(g)", {}, {"alpha": [0.03, 0.003], "cv": 2}),
        ("a + C(g)", {}, {"loss": "mid_mse", "alpha": 0.1, "l1_ratio": 0.5}),
        ("a + C(g)", {}, {"cov_type": "bootstrap", "n_bootstrap": 4}),
    ],
)
def test_every_option(both, terms, given, options):
    dense, sparse = both(data := levels(), terms, given, **options)
    assert_same(dense, sparse)
    assert_allclose(sparse.predict(data[:5]), dense.predict(data[:5]), atol=1e-7)
    assert ((sparse.params_ == 0) == (dense.params_ == 0)).all()
    if "cluster" not in given and "alpha" not in options:
        assert_allclose(sparse.cov_params(), dense.cov_params(), atol=1e-7)


def test_faults_are_named():
    data, model = levels(n_levels=130), rs.LinearRegressor("interval(lo, hi) ~ a + C(g)")
    with pytest.raises(ValueError, match=r"no finite estimate for 'C\(g\)\[T.7\]'.*right-censored"):
        model.fit(data.assign(hi=data["hi"].mask(data["g"] == 7)))
    with pytest.raises(ValueError, match=r"'a'.* are collinear"):
        model.fit(data.assign(a=data["town"]))


def test_thousands_of_levels_take_little_memory_and_one_line():
    data = levels(n=20_000, n_levels=2000)
    model = rs.LinearRegressor("interval(lo, hi) ~ a + b + C(g)")
    model.fit(data[:300].assign(g=data["a"] > 0))  # so that imports are not measured
    tracemalloc.start()
    summary = model.fit(data).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # the indicators alone would take 320 MB
    assert len(summary.table) == len(model.bse_) == 2002
    assert re.search(r"C\(g\) +1,999 coefficients.*chi2\(\d+\) = [\d.]+, p < 0.001", repr(summary))
    assert len(pickle.dumps(model)) < 1e6


@pytest.mark.parametrize("terms", ["a + b + C(g)", "a + b + C(g) + C(h)"])
def test_the_joint_test_is_centred_where_the_factor_has_no_effect(terms):
    model, ratios = rs.LinearRegressor(f"interval(lo, hi) ~ {terms}"), []
    for seed in range(5):
        test = model.fit(levels(n=2000, n_levels=200, seed=seed, effect=0)).summary().folded[0].test
        count, statistic = re.match(r"chi2\((\d+)\) = ([\d.]+)", test).groups()
        ratios.append(float(statistic) / int(count))
    assert np.mean(ratios) == pytest.approx(1, abs=0.12)  # its standard error is 0.045
