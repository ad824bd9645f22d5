"""The estimator's contract: input, units, weights, priors and scikit-learn's conventions."""

import os
import pickle
import subprocess
import sys

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.handlers import seed
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import ritstats as rs
from ritstats import BayesianRegressor
from ritstats.bayesian.sampler import nuts
from tests.bayesian.common import assert_alike, draws, fit, fit_arrays, notes, plain_fit
from tests.likelihood import made

inf = np.inf


@pytest.fixture(scope="module")
def df():
    return made.survey()


@pytest.fixture(scope="module")
def model():
    return plain_fit()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [BayesianRegressor(draws=50, chains=1, warmup=50, target_accept=0.8, random_state=0)],
    expected_failed_checks=lambda _: {
        "check_estimators_empty_data_messages": "no columns means an intercept alone",
        "check_sample_weight_equivalence_on_dense_data": "weights hold in distribution only",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_agrees_with_maximum_likelihood(df, model):
    best = made.fit(df)
    assert_alike(model, best)
    assert list(model.params_.index) == list(best.params_.index)
    assert np.abs((model.conf_int() - best.conf_int()).div(best.bse_, axis=0)).max().max() < 0.4
    assert model.score(df) == pytest.approx(best.score(df), abs=1e-3)


def test_the_attributes_are_summaries_of_the_draws(model):
    beta = draws(model, "beta")
    assert_allclose([model.intercept_, *model.coef_], beta.mean(axis=0))
    assert_allclose(model.bse_, beta.std(axis=0, ddof=1))
    assert_allclose(model.conf_int(level=0.8), np.quantile(beta, [0.1, 0.9], axis=0).T)
    table = model.summary(level=0.8).table
    assert_allclose(table[["10%", "90%"]][:5], model.conf_int(level=0.8))
    assert table.estimate["scale"] == pytest.approx(model.scale_)
    assert_allclose(model.summary(exponentiate=True).table.estimate[:5], np.exp(beta).mean(axis=0))
    assert all(
        kind in str(model.summary()) for kind in ("exact", "right-censored", "0 divergences")
    )
    assert "<table>" in model.summary()._repr_html_()


def test_a_seed_fixes_the_draws_whatever_the_threads(df, model):
    assert_array_equal(draws(fit(df, n_jobs=1), "beta"), draws(model, "beta"))
    assert_array_equal(draws(fit(df, n_jobs=3), "beta"), draws(model, "beta"))
    assert not np.allclose(fit(df, random_state=1).params_, model.params_, rtol=1e-9)
    assert not jax.config.jax_enable_x64


def test_other_rows_and_columns_compile_nothing(model):
    before = nuts._advance._cache_size()
    fit(made.survey(131, seed=1), "interval(lo, hi) ~ x * z * g")
    assert nuts._advance._cache_size() == before


@pytest.mark.slow
def test_another_process_finds_the_sampler_in_jaxs_persistent_cache(tmp_path):
    code = (
        "import numpy as np, ritstats as rs; "
        "data = {'y': np.sin(np.arange(99.0)), 'g': np.arange(99) % 9}; "
        "rs.BayesianRegressor('y ~ (1 | g)', draws=100, random_state=0).fit(data)"
    )
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    for order in "123":
        environment = os.environ | cache | {"PYTHONHASHSEED": order}
        subprocess.run([sys.executable, "-c", code], check=True, env=environment)
    assert len(list(tmp_path.glob("*_advance*cache"))) == 1


def test_pickle_clone_pipeline_and_grid_search(df, model):
    copy = pickle.loads(pickle.dumps(model))
    assert_array_equal(copy.predict_quantile(df[:5], 0.9), model.predict_quantile(df[:5], 0.9))
    assert_array_equal(draws(copy, "beta"), draws(model, "beta"))
    fresh = clone(model).set_params(priors={"x": dist.Normal(0.0, 1.0)})
    assert clone(fresh).priors["x"].scale == 1
    with pytest.raises(NotFittedError):
        fresh.idata_  # noqa: B018
    steps = make_pipeline(StandardScaler(), BayesianRegressor(draws=300, random_state=0))
    X, y = df[["x", "z"]], np.exp(df[["lo", "hi"]].to_numpy())
    grid = {"bayesianregressor__family": ["normal", "lognormal"]}
    search = GridSearchCV(steps, grid, scoring=rs.log_likelihood_scorer, cv=2).fit(X, y)
    assert search.best_params_ == {"bayesianregressor__family": "lognormal"}


def test_neither_cvxpy_nor_arviz_is_loaded():
    code = (
        "import sys, ritstats as rs; rs.BayesianRegressor; "
        "assert not {'cvxpy', 'arviz', 'statsmodels'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1), (0, 1e-30), (-1e36, 1e30)])
def test_the_units_of_the_target_do_not_matter(df, model, origin, unit):
    other = fit(df.assign(lo=origin + unit * df.lo, hi=origin + unit * df.hi))
    assert_allclose((other.predict(df) - origin) / unit, model.predict(df), atol=0.03)
    assert_allclose(other.bse_ / unit, model.bse_, rtol=0.1)


def test_a_column_far_from_its_origin():
    x, lower = np.array([[0.0, 60, 180, 570, 960, 1010]]).T, np.array([1, 4, 2, 7, 5, 9])
    near, far = (fit_arrays(each, np.c_[lower, lower + 1]) for each in (x - x.mean(), x + 1.57e9))
    assert_allclose([far.coef_[0], far.bse_.x0], [near.coef_[0], near.bse_.x0], rtol=0.05)
    assert_allclose(far.predict(x + 1.57e9), near.predict(x - x.mean()), atol=0.15)


@pytest.mark.filterwarnings("ignore:.* were divergent")
@pytest.mark.parametrize(
    ("lower", "upper", "kinds", "middle"),
    [
        (
            [np.nan, 50, 100],
            [50, 100, np.nan],
            "3 (1 interval-censored, 1 left-censored, 1 right-censored)",
            75,
        ),
        (
            [-inf, -3, -1, 2],
            [-2, -1, 1, inf],
            "4 (2 interval-censored, 1 left-censored, 1 right-censored)",
            -0.7,
        ),
        ([-inf, -inf, 1, 3], [1, 3, inf, inf], "4 (2 left-censored, 2 right-censored)", 2),
        ([1, 2, 3, -inf], [1, 2, 3, inf], "4 (3 exact, 1 open on both sides)", 2),
    ],
)
def test_rows_of_any_kind(lower, upper, kinds, middle):
    model = fit_arrays(np.empty((len(lower), 0)), np.c_[lower, upper], draws=1000)
    assert model.summary().facts["Rows"] == kinds
    assert abs(model.intercept_ - middle) < 0.25 * model.bse_.Intercept


def test_exact_rows_give_nearly_least_squares():
    model = fit_arrays([[0], [1], [2], [3]], [1, 3, 2, 5])
    assert np.abs((model.params_ - 1.1) / model.bse_).max() < 0.2


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([[0, 1], [3, -1], [1, 2]], {}, "above the upper bound in row 1"),
        (np.ones((3, 3)), {}, r"\(3, 3\)"),
        (np.ones((4, 2)), {}, "has 4 rows, but the data have 3"),
        ([[0, 1], [np.nan, np.nan], [1, 2]], {}, "the target in row 1"),
        ([[0, 0], [1, 2], [-2, -1]], {"family": "lognormal"}, "0 or less in rows 0, 2"),
        ([1, 2, 3], {"family": "gaussian"}, "Unknown family"),
        ([1, 2, 3], {"draws": 2.5}, "draws must be a whole number"),
        ([1, 2, 3], {"chains": 0}, "chains must be a whole number"),
        ([1, 2, 3], {"target_accept": 1}, "target_accept must be"),
        ([1, 2, 3], {"priors": dist.Normal()}, "priors must be a dict"),
        ([1, 2, 3], {"priors": {"beta": (0, 1)}}, "continuous numpyro distribution"),
        ([1, 2, 3], {"priors": {"intercept": dist.Normal()}}, "Did you mean 'Intercept'"),
        ([1, 2, 3], {"priors": {"group_sd": dist.HalfNormal()}}, "which this model lacks"),
        ([1, 2, 3], {"priors": {"scale": dist.Normal()}}, "must stay between 0 and inf"),
        ([1, 2, 3], {"priors": {"beta": dist.Normal(np.zeros(2))}}, "one number or 1"),
    ],
)
def test_bad_input_is_named_and_leaves_no_fit(y, options, message):
    model = BayesianRegressor(random_state=0, **options)
    with pytest.raises(ValueError, match=message):
        model.fit([[0.0], [1.0], [3.0]], y)
    with pytest.raises(NotFittedError):
        model.summary()


def test_editing_the_covariates_after_the_fit_changes_nothing(df):
    X, y = df[["x", "z"]].to_numpy(copy=True), df[["lo", "hi"]]
    one, other = fit_arrays(X.copy(), y), fit_arrays(X, y)
    X[:] = 0
    assert_allclose(other.idata_.log_likelihood["y"], one.idata_.log_likelihood["y"])


def test_frames_of_any_kind_give_the_same_fit(df, model):
    typed = df.astype({"x": "Float64", "z": "float64[pyarrow]"}).set_axis(np.arange(200) % 7)
    typed["g"] = pd.Categorical(typed.g, ["a", "b", "c", "unused"])
    for other in (fit(typed), fit(pl.from_pandas(df))):
        assert_allclose(other.params_, model.params_)
    assert_array_equal(model.predict(df[df.columns[::-1]].assign(more=1)), model.predict(df))
    with pytest.raises(ValueError, match="'g' has the new level 'd'"):
        model.predict(df.assign(g="d"))
    names = ["a b", "x+y", "I(1+1)"]
    odd = fit_arrays(df[["x", "z", "w"]].set_axis(names, axis=1), df[["lo", "hi"]])
    assert list(odd.idata_.posterior["term"].values) == ["Intercept", *names]


def test_missing_rows_can_be_dropped(df):
    holed = df.assign(x=df.x.mask(df.index == 3))
    model = fit(holed, missing="drop")
    assert model.summary().facts["Dropped"] == "1 with missing values"
    assert list(model.idata_.observed_data["row"][:4]) == [0, 1, 2, 4]
    assert_array_equal(np.isnan(model.predict_quantile(holed[:5], 0.2)), np.arange(5) == 3)
    assert model.predict_frame(holed[3:4]).isna().all(axis=None)


def test_the_numpyro_model_refuses_a_target_that_float32_cannot_hold(df):
    model = fit(df.assign(lo=df.lo + 1.57e9, hi=df.hi + 1.57e9)).model_
    with pytest.raises(ValueError, match="enable_x64"):
        model()
    with jax.enable_x64(True):
        jax.eval_shape(seed(model, 0))


def test_counts_are_copies(df):
    counted, copied = (
        fit(df, fit_options={"sample_weight": "w"}),
        fit(df.loc[df.index.repeat(df.w)]),
    )
    assert_alike(counted, copied)
    pointwise = [
        each.idata_.log_likelihood["y"].mean(("chain", "draw")) for each in (counted, copied)
    ]
    assert_allclose(*pointwise, atol=0.05)


@pytest.mark.slow
def test_a_bounded_prior_bounds_its_coefficient(df):
    model = fit(df, priors={"beta[x]": dist.Uniform(-1.0, 0.5)})
    assert 0.4 < model.params_.x < draws(model, "beta")[:, 1].max() < 0.5
    assert model.summary().facts["Priors"] == "given for beta[x]"


def test_divergences_and_a_high_r_hat_are_reported(df):
    x = np.arange(4.0)[:, None]
    with pytest.warns(ConvergenceWarning) as caught:
        model = fit_arrays(x, np.c_[x - 1, x + 1], target_accept=0.3, draws=100)
    count = int(model.idata_.sample_stats["diverging"].sum())
    assert str(caught[0].message).startswith(f"{count} of 400 transitions were divergent")
    assert str(caught[0].message) in notes(model)
    with pytest.warns(ConvergenceWarning, match="not converged: R-hat is"):
        model = fit(df, draws=6, warmup=0)
    assert "R-hat is" in notes(model)


def test_sampling_shows_a_progress_bar(df, monkeypatch, capsys):
    monkeypatch.setattr("ritstats.progress._DELAY", 0)
    monkeypatch.setattr("ritstats.progress.is_interactive", lambda: True)
    fit(df)
    assert "sampling:   0%" in capsys.readouterr().err
