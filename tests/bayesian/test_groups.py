import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.distributions import LKJ
from scipy import stats

import ritstats as rs
from tests.bayesian.common import assert_mean, az, draws, fit, notes, schools

FORMULA = "interval(lo, hi) ~ x"


@pytest.fixture(scope="module")
def data():
    return schools(sd=(1, 0.7), correlation=0.7)


@pytest.fixture(scope="module")
def model(data):
    return fit(data[0], FORMULA, group="school", re_formula="~ x")


@pytest.mark.parametrize(("sd", "size"), [(0.0, 12), (1.0, 2), (30.0, 12)])
def test_the_group_sd_matches_integration_on_a_grid(sd, size):
    """On exact rows, the coefficients and the effects integrate out in closed form."""
    df = schools(sd=(sd, 0), size=size)[0]
    model = fit(df, "y ~ x", group="school", draws=1000)
    (mean, spread), x = model.model_.context.size, (df.x - df.x.mean()) / df.x.std(ddof=0)
    design = 2.5 * spread * np.c_[np.ones(len(df)), x]
    same = np.equal.outer(*[pd.factorize(df.school)[0]] * 2)
    posterior = model.idata_.posterior
    taus = (np.arange(80) + 0.5) / 80 * 1.3 * float(posterior["group_sd"].max())
    scales = np.linspace(
        0.7 * posterior["scale"].min().item(), 1.3 * posterior["scale"].max().item()
    )
    log_weight = np.empty((len(taus), len(scales)))
    for i, tau in enumerate(taus):
        values, vectors = np.linalg.eigh(design @ design.T + tau**2 * same)
        sds = np.sqrt(values + scales[:, None] ** 2)
        log_weight[i] = stats.norm.logpdf((df.y - mean) @ vectors, 0, sds).sum(axis=1)
        log_weight[i] += stats.gamma.logpdf(scales, 2, scale=spread / 2) - tau / spread
    weight = np.exp(log_weight - log_weight.max())
    assert_mean(posterior["group_sd"][..., 0], np.average(taus, weights=weight.sum(axis=1)))
    assert_mean(posterior["scale"], np.average(scales, weights=weight.sum(axis=0)))
    assert az.ess(model.idata_, var_names="group_sd")["group_sd"] > 400  # no funnel at any size


def test_intercepts_and_slopes_are_recovered(data, model):
    effects, found = data[1], model.group_effects_
    assert list(found.columns) == ["Intercept", "x"]
    assert list(found.index) == sorted(set(data[0].school))
    assert np.sqrt(np.mean((found + model.params_ - effects - [2, 1]) ** 2)) < 0.3
    table = model.summary().table.estimate
    assert_allclose(table[["sd(Intercept)", "sd(x)"]], effects.std(axis=0), rtol=0.3)
    assert table["corr(Intercept, x)"] == pytest.approx(np.corrcoef(effects.T)[0, 1], abs=0.25)
    assert model.idata_.posterior["group_effect"].dims == ("chain", "draw", "group", "group_term")
    assert model.sample_prior_predictive(5).prior["group_effect"].shape == (1, 5, 20, 2)


def test_a_known_group_in_another_type_is_not_taken_for_a_new_one(data):
    df = data[0].assign(school=pd.factorize(data[0].school)[0])
    model = fit(df, FORMULA, group="school", on_new_group="population")
    assert_allclose(model.predict(df.astype({"school": float})), model.predict(df))
    with pytest.raises(ValueError, match="'school' has '0', which the fit saw as integer values"):
        model.predict(df[:3].astype({"school": str}))


def test_the_origin_and_unit_of_a_varying_slope_do_not_matter(data, model):
    moved = data[0].assign(x=1e6 + 1e3 * data[0].x)
    other = fit(moved, FORMULA, group="school", re_formula="~ x")
    assert_allclose(other.predict(moved), model.predict(data[0]), atol=0.06)
    assert draws(other, "group_sd")[:, 1].mean() * 1e3 == pytest.approx(
        draws(model, "group_sd")[:, 1].mean(), rel=0.03
    )


def test_predictions_use_each_rows_own_group(data, model):
    df = data[0].sample(7, random_state=0)
    own = (model.group_effects_ + model.params_).loc[df.school].to_numpy()
    assert_allclose(model.predict(df), own[:, 0] + own[:, 1] * df.x)
    assert_allclose(model.predict_mean(df), model.predict(df))


def test_a_new_group_is_an_error_or_a_draw_from_the_population(data, model, monkeypatch):
    new = pd.DataFrame({"x": 0.0, "school": ["s03", "north", "north", "south"]})
    with pytest.raises(ValueError, match="'school' has the new level 'north', 'south' in rows 1"):
        model.predict(new)
    with pytest.raises(ValueError, match="no column 'school'"):
        model.predict(new[["x"]])
    monkeypatch.setattr(model, "on_new_group", "population")
    assert_allclose(model.predict(new)[1:], model.intercept_)
    assert_allclose(model.predict(new[["x"]]), model.intercept_)
    variance = model.bse_["Intercept"] ** 2 + np.mean(draws(model, "group_sd")[:, 0] ** 2)
    errors = model.predict_frame(new).std_error
    assert errors[1] == pytest.approx(np.sqrt(variance), rel=0.1)
    assert errors[0] < errors[1] / 2
    y = model.sample_posterior_predictive(new).predictions["y"].to_numpy().reshape(-1, 4)
    correlation = np.corrcoef(y.T)
    assert correlation[1, 2] > 0.4 > 0.15 > correlation[1, 3]


def test_groups_come_from_a_column_or_an_array_without_a_formula(data):
    df = data[0]
    X, y = df[["x", "school"]], df[["lo", "hi"]]
    by_name = rs.BayesianRegressor(group="school", draws=300, random_state=0).fit(X, y)
    by_array = rs.BayesianRegressor(group=df.school, draws=300, random_state=0).fit(X[["x"]], y)
    assert_allclose(by_name.params_, by_array.params_)
    assert_allclose(by_array.predict(X[["x"]]), by_array.intercept_ + by_array.coef_ * df.x)
    assert by_name.score(X, y) > by_array.score(X[["x"]], y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_one_group_is_named_as_left_to_the_prior():
    model = fit(schools(groups=1)[0], FORMULA, group="school", draws=50, target_accept=0.9)
    assert "With one group, the prior alone decides" in notes(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": FORMULA + " + (x | school)", "group": "school"}, "group= is given too"),
        ({"formula": FORMULA + " + (1 | school) + (x | school)"}, "'Intercept' twice"),
        ({"formula": FORMULA + " + (s(x) | school)"}, "A random effect"),
        ({"formula": FORMULA + " + (x | school)", "priors": {"group_corr": LKJ(3)}}, "LKJ.2, c"),
        ({"formula": FORMULA + " + (x || school)", "priors": {"group_corr": LKJ(2)}}, "lacks"),
        ({"formula": FORMULA + " + absorb(school)"}, r"not take absorb.school.*\(1 \| school\)"),
        ({"re_formula": "~ x"}, "re_formula needs group="),
        ({"group": "school", "re_formula": "~ 0"}, "re_formula has no terms"),
        ({"group": "schol"}, "Did you mean 'school'"),
        ({"group": ["school", "x"]}, "one grouping factor"),
        ({"group": "school", "fit_options": {"cluster": "school"}}, "neither cluster="),
    ],
)
def test_mistakes_are_named(data, options, message):
    with pytest.raises(ValueError, match=message):
        fit(data[0], **{"formula": FORMULA} | options)
