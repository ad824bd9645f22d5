"""Where the likelihood has no maximum, the fit runs and names what the prior alone decided."""

import numpy as np
import pandas as pd
import pytest

import ritstats as rs
from tests.bayesian.common import fit, fit_arrays, fit_despite_walls, notes, plain_fit
from tests.likelihood import made

X4 = np.arange(4.0)[:, None]


def test_an_ordinary_fit_leaves_nothing_to_the_prior():
    assert "prior" not in notes(plain_fit())


def test_one_line_fits_inside_every_interval():
    model = fit_despite_walls(X4, np.c_[X4 - 1, X4 + 1])
    assert "The prior alone keeps the scale from 0" in notes(model)
    assert np.abs((model.params_ - [0, 1]) / model.bse_).max() < 0.2


def test_exact_rows_without_noise():
    X = np.random.default_rng(0).normal(size=(50, 2))
    model = fit_arrays(X, 3 + X @ [1, 2])
    np.testing.assert_allclose(model.params_, [3, 1, 2], atol=1e-7)
    assert "The prior alone keeps the scale from 0" in notes(model)


def test_noise_under_the_floor_of_the_prior_is_reported():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    model = fit_arrays(x[:, None], 1e6 * x + 1e-3 * noise)
    assert "too faint for the default prior" in notes(model)


def test_every_row_shares_one_threshold():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(250, 1))
    y = np.where(5.3 + x + rng.normal(size=x.shape) > 5, [5, np.inf], [-np.inf, 5])
    model = fit_despite_walls(x, y, draws=1000)
    assert "The prior alone decides the scale" in notes(model)
    probit = rs.LikelihoodRegressor(fixed_scale=1).fit(x, y)
    chances = [each.predict_probability(x, lower=5) for each in (model, probit)]
    np.testing.assert_allclose(*chances, atol=0.02)


def test_the_scale_would_run_to_infinity():
    rng = np.random.default_rng(0)
    x, bid = rng.normal(size=(2, 200))
    above = rng.random(200) < 0.5 + 0.2 * np.sign(bid)
    y = np.c_[np.where(above, bid, -np.inf), np.where(above, np.inf, bid)]
    assert "The prior alone keeps the scale finite" in notes(fit_arrays(x[:, None], y))


def test_a_level_is_always_open_above():
    df = made.survey()
    df.loc[df.g == "c", ["lo", "hi"]] = 5.0, np.inf
    model = fit(df)
    assert "The prior alone limits some coefficients" in notes(model)
    assert "'g[T.c]'" in notes(model)
    assert "g = c" in notes(model)
    assert model.conf_int().lower["g[T.c]"] > 3
    limit = made.fit(df, on_separation="limit")
    assert np.abs((model.params_ - limit.params_) / limit.bse_).drop("g[T.c]").max() < 0.2


def test_constant_and_duplicated_columns():
    df = made.survey().assign(copy=lambda df: 2 * df.x, one=1.0)
    model, plain = fit(df, made.FORMULA + " + copy + one"), plain_fit()
    assert "cannot tell 'Intercept', 'x', 'copy', 'one' apart" in notes(model)
    np.testing.assert_allclose(model.predict(df), plain.predict(df), atol=0.03)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_more_columns_than_rows():
    X = np.random.default_rng(0).normal(size=(6, 9))
    y = np.floor(3 * X[:, 0])
    model = fit_arrays(X, np.c_[y, y + 1], draws=200, chains=2)
    assert "outnumber the rows" in notes(model)
    assert np.abs(model.predict(X) - y - 0.5).max() < 1


@pytest.mark.slow
def test_genes_that_always_mean_resistance(shared_data):
    df = pd.read_csv(shared_data / "intervals" / "mic_ecoli.csv")
    y = rs.Intervals.parse(df.amp_mic, dilution=2).transform(np.log2)
    model = fit_despite_walls(df.iloc[:, 1:9].gt(0).assign(type=df.mlst_cat), y, draws=1000)
    assert "no finite estimate for 'blatem_buj2b', 'blactxm_buj2be'" in notes(model)
    assert model.conf_int().lower["blatem_buj2b"] > 0
