"""Predictions for a row's own group, for a typical one, and for the average over groups."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import GroupKFold, cross_val_score

import ritstats as rs
from ritstats import LikelihoodRegressor
from ritstats.prediction.quantities import Quantity
from tests.likelihood.mixed.made import ERRORS, fixed_part, grouped, normal_grid

FORMULA = "interval(lo, hi) ~ t + w + (1 | g)"
DATA = grouped(60, 4, 1.0, sd=1.5, seed=1)
FIT = LikelihoodRegressor(FORMULA).fit(DATA)


@pytest.mark.parametrize("family", ["logistic", "weibull", "student_t"])
def test_the_average_over_groups_by_brute_force(family):
    data = grouped(50, 4, 1.0, sd=1.0, slope=0.6, scale=0.5, family=family, seed=2)
    fit = LikelihoodRegressor("interval(lo, hi) ~ t + w + (t || g)", family=family).fit(data)
    rows, average, (u, log_weight) = (
        data[5:9].drop(columns="g"),
        fit.for_groups("average"),
        normal_grid(601),
    )
    sd = np.hypot(fit.group_sd_.iloc[0], fit.group_sd_.iloc[1] * rows.t.values)
    loc, link = (
        fixed_part(fit, rows) + sd * u[:, None],
        np.log if family == "weibull" else np.asarray,
    )

    def below(y):
        return np.exp(log_weight) @ ERRORS[family].cdf((link(y) - loc) / fit.scale_)

    assert_allclose(average.predict_probability(rows, upper=2.5), below(2.5), 1e-6)
    for level, quantile in zip(
        [0.01, 0.5, 0.9], average.predict_quantile(rows, [0.01, 0.5, 0.9]).T, strict=True
    ):
        assert_allclose(below(quantile), level, 1e-6)
    density = (below(2.5001) - below(2.4999)) / 2e-4
    assert_allclose(average.predict_hazard(rows, 2.5), density / (1 - below(2.5)), 1e-5)
    assert_allclose(average.log_likelihood(rows, np.full(4, 2.5)), np.log(density), 1e-5)
    edges = np.linspace(1, 3, 201)
    mass = np.diff([below(edge) for edge in edges], axis=0)
    inside = (edges[1:] + edges[:-1]) / 2 @ mass / mass.sum(axis=0)
    assert_allclose(average.impute(rows, np.tile([1.0, 3.0], (4, 1))), inside, 1e-4)
    ratio = average.predict_mean(rows) / fit.for_groups("typical").predict_mean(rows)
    assert_allclose(ratio, np.exp(sd**2 / 2 * (family == "weibull")))


@pytest.mark.parametrize(("family", "what"), [("normal", "probability"), ("weibull", "quantile")])
def test_errors_of_the_average_count_the_uncertain_variance(family, what):
    data = grouped(50, 4, 1.0, slope=0.8, family=family, seed=2)
    fit = LikelihoodRegressor("interval(lo, hi) ~ t + w + (t | g)", family=family).fit(data)
    average, arguments = (
        fit.for_groups("average"),
        {"q": 0.9} if what == "quantile" else {"upper": 0.0},
    )
    fitted = average._distribution(average._rows(data[:3], None))
    quantity, steps = Quantity(what, **arguments), 1e-5 * np.eye(fitted.n_parameters)
    slopes = np.array(
        [fitted.moved(e).value(quantity) - fitted.moved(-e).value(quantity) for e in steps]
    )
    found = average.predict_frame(data[:3], what, **arguments)
    assert_allclose(found.std_error, fitted.variances(slopes.T / 2e-5) ** 0.5, 1e-4)
    assert found.columns.name == "average over groups"
    margin = fit.margins(what, data=data[:1], **arguments)
    assert_allclose(margin.iloc[0, :2], found.iloc[0, :2], 1e-3)


def test_own_groups_have_hendersons_errors_on_exact_rows():
    data = grouped(20, 4, 0, other=1.0, n_other=6)
    fit = LikelihoodRegressor(f"{FORMULA} + (1 | h)").fit(data)
    design = np.c_[np.ones(80), data[["t", "w"]], pd.get_dummies(data.g), pd.get_dummies(data.h)]
    prior = np.r_[0, 0, 0, np.repeat(fit.group_sd_**-2, [20, 6])]
    covariance = np.linalg.inv(design.T @ design / fit.scale_**2 + np.diag(prior))
    effects, rows = fit.group_effects(), fit.predict_frame(data)
    assert_allclose(
        effects.estimate, (covariance @ design.T @ data.y)[3:] / fit.scale_**2, atol=1e-5
    )
    assert_allclose(effects.std_error, covariance.diagonal()[3:] ** 0.5, 0.01)
    assert_allclose(rows.std_error, (design @ covariance @ design.T).diagonal() ** 0.5, 0.01)
    means = pd.DataFrame(design).groupby(data.h).mean().to_numpy()
    by_level = fit.margins(over="h")
    assert_allclose(by_level.estimate, rows.estimate.groupby(data.h).mean())
    assert_allclose(by_level.std_error, (means @ covariance @ means.T).diagonal() ** 0.5, 0.01)


def test_new_groups_are_refused_or_averaged_over():
    new = DATA[:2].assign(g=[0, 999])
    with pytest.raises(ValueError, match=r"new level '999' in row 1.*on_new_group"):
        FIT.predict(new)
    with pytest.raises(ValueError, match=r"no column 'g'.*for_groups"):
        FIT.predict(new.drop(columns="g"))
    welcoming = FIT.for_groups("own").set_params(on_new_group="population")
    own, average = (f.predict_quantile(DATA[:2], 0.9) for f in (FIT, FIT.for_groups("average")))
    assert_allclose(welcoming.predict_quantile(new, 0.9), [own[0], average[1]])
    assert welcoming.predict_frame(new).columns.name == "own group, or average if new"
    assert_allclose(FIT.for_groups("typical").predict(new.assign(g=np.nan)), fixed_part(FIT, new))
    model = LikelihoodRegressor(FORMULA, on_new_group="population")
    options = {"groups": DATA.g, "cv": GroupKFold(2), "scoring": rs.log_likelihood_scorer}
    assert np.isfinite(cross_val_score(model, DATA, **options)).all()


def test_margins_and_plots_of_a_covariate_show_the_uncertainty_of_the_average():
    effects = FIT.marginal_effects()
    assert_allclose(effects[["estimate", "std error"]], np.c_[FIT.coef_, FIT.bse_[1:]], 1e-5)
    margins = FIT.margins(at={"t": [0, 2]})
    assert_allclose(margins.differences().std_error, 2 * FIT.bse_["t"], 1e-5)
    ax = rs.plots.effect(FIT, DATA, x="t", ax=Figure().subplots())
    band = next(each for each in ax.collections if each.get_gid() == "band").get_paths()[0].vertices
    assert np.ptp(band[band[:, 0] == DATA.t.min(), 1]) < 1.2  # the groups' own spread is 6
    assert "the average over g" in str([*ax.get_legend().get_texts(), ax.get_legend().get_title()])
    ax = rs.plots.effect(FIT, DATA, x="t", by="g", at={"g": [0, 1]}, ax=Figure().subplots())
    first, second = (line.get_ydata() for line in ax.lines if line.get_gid() == "curve")
    assert_allclose(second - first, FIT.group_effects_.diff().iloc[1, 0])


def test_imputations_and_residuals_keep_the_dependence_within_groups():
    data = grouped(400, 3, 3.0, sd=1.5, seed=3)
    fit = LikelihoodRegressor(FORMULA).fit(data)
    draws = fit.sample_imputations(data, m=2, random_state=0)
    assert (draws.ge(data.lo, axis=0) & draws.le(data.hi, axis=0)).all(axis=None)
    refit = LikelihoodRegressor("y ~ t + w + (1 | g)").fit(data.assign(y=draws[1]))
    assert_allclose([refit.scale_, *refit.group_sd_], [fit.scale_, *fit.group_sd_], 0.1)
    assert stats.kstest(fit.residuals("quantile", 0), "norm").pvalue > 0.05
    errors = [
        np.mean((each.impute(data) - data.y) ** 2) for each in (fit, fit.for_groups("average"))
    ]
    assert errors[0] < 0.9 * errors[1]
    assert fit.compare_turnbull().difference.abs().max() < 0.03


def test_the_caterpillar_plot_draws_the_table_of_effects():
    ax = rs.plots.group_effects(FIT, level=0.9, ax=Figure().subplots())
    table = FIT.group_effects(0.9).sort_values("estimate")
    bars = np.vstack([each.get_segments() for each in ax.collections])
    assert_allclose(bars[np.argsort(bars[:, 0, 1]), :, 0], table[["lower", "upper"]])
    marked = next(line for line in ax.lines if line.get_label() == "excludes 0")
    assert_allclose(marked.get_xdata(), table.estimate[table.lower * table.upper > 0])
    with pytest.raises(ValueError, match="term must be one of 'Intercept'; got 't'"):
        rs.plots.group_effects(FIT, term="t")
    with pytest.raises(ValueError, match="has no random effects"):
        rs.plots.group_effects(LikelihoodRegressor("y ~ t").fit(DATA))


def test_the_trend_of_residuals_counts_groups_and_not_rows():
    data = grouped(200, 10, 0, sd=2.0).assign(half=lambda d: d.g % 2)
    fit = LikelihoodRegressor(FORMULA).fit(data)
    ax = rs.plots.residuals(fit, data, x="half", ax=Figure().subplots())
    margins = [np.ptp(bar[:, 1]) / 2 for bar in ax.containers[0].lines[2][0].get_segments()]
    scores = (data.y - fixed_part(fit, data)) / np.hypot(fit.scale_, fit.group_sd_.iloc[0])
    assert_allclose(margins, 1.96 * scores.groupby(data.g).mean().std() / 100**0.5, 0.05)
