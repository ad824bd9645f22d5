"""An offset is a term with a known coefficient, beside absorbed effects and in marginal effects."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ritstats as rs

rng = np.random.default_rng(0)
DF = pd.DataFrame(
    {"w": np.arange(600) // 5, "hours": rng.uniform(1, 4, 600), "x": rng.normal(size=600)}
)
DF["sex"] = DF["w"] % 2
y = DF["hours"] * np.exp(0.3 * DF["x"] + rng.normal(0, 0.3, 120)[DF["w"]] + rng.normal(0, 0.4, 600))
DF[["lo", "hi"]] = rs.simulate.brackets(y, [0, 1.5, 2, 3, 4, np.inf]).to_numpy()


def fit(terms, family="lognormal", **options):
    return rs.LikelihoodRegressor(f"interval(lo, hi) ~ {terms}", family=family, **options).fit(DF)


@pytest.mark.parametrize(
    ("groups", "family"),
    [("absorb(w)", "lognormal"), ("absorb(w)", "gompertz"), ("C(w)", "lognormal")],
)
def test_the_corrected_fit_does_not_depend_on_where_a_slope_is_written(groups, family):
    options = {"on_separation": "limit"} if groups == "C(w)" else {}
    plain, moved = (
        fit(f"x + np.log(hours) + {groups}{offset}", family, **options)
        for offset in ("", " + offset(2 * np.log(hours))")
    )
    assert_allclose(moved.params_["np.log(hours)"] + 2, plain.params_["np.log(hours)"], atol=1e-4)
    assert_allclose(moved.scale_, plain.scale_, rtol=1e-4)


def test_a_ratio_test_of_an_offset_agrees_with_walds():
    free = fit("x + np.log(hours) + absorb(w)")
    wald = ((free.params_["np.log(hours)"] - 0.8) / free.bse_["np.log(hours)"]) ** 2
    ratio = free.lr_test(fit("x + offset(0.8 * np.log(hours)) + absorb(w)"))
    assert ratio.statistic == pytest.approx(wald, rel=0.15)


def test_a_marginal_effect_moves_the_offset_too():
    model = fit("x + hours + offset(np.log(hours))")
    slope = (model.predict(DF.assign(hours=DF["hours"] + 1e-6)) - model.predict(DF)).mean() / 1e-6
    assert model.marginal_effects().loc["hours", "estimate"] == pytest.approx(slope, rel=1e-4)


def test_what_the_fit_has_not_estimated_has_no_marginal_effect():
    model = fit("x + x:sex + offset(np.log(hours)) + absorb(w)")
    assert model.marginal_effects(what="location").index.tolist() == ["x"]
    for name, why in {"sex": "constant in each absorbed group", "hours": "only an offset"}.items():
        with pytest.raises(ValueError, match=why):
            model.marginal_effects(what="location", variables=[name])


def test_a_calendar_time_has_no_logarithm():
    with pytest.raises(ValueError, match="Leave the log out"):
        rs.LikelihoodRegressor("np.log(interval(lo + 5, hi + 5)) ~ 1").fit(DF, origin=(0, 1))


def test_a_target_is_not_put_in_another_unit_than_its_origin():
    days = DF.assign(start=1.0, first=DF["lo"] + 50, last=DF["hi"] + 50)
    with pytest.raises(ValueError, match="changes the unit of the target"):
        rs.LikelihoodRegressor("interval(first / 7, last / 7) ~ 1").fit(days, origin="start")


def test_a_variable_that_is_absorbed_still_has_its_effect_on_the_scale():
    rng, worker = np.random.default_rng(1), np.arange(1200) // 30
    y = rng.normal(size=40)[worker] + rng.normal(size=1200) * (1 + worker % 2)
    panel = pd.DataFrame({"y": y, "w": worker, "sex": worker % 2, "x": rng.normal(size=1200)})
    fit = rs.LikelihoodRegressor("y ~ x + absorb(w)", scale_formula="~ sex").fit(panel)
    found = fit.marginal_effects(what="scale", variables="sex")["estimate"]
    assert found.item() == pytest.approx(1, abs=0.2)


def test_an_absorbed_year_is_a_discrete_axis():
    rng, year = np.random.default_rng(1), 2010 + np.arange(300) % 5
    panel = pd.DataFrame({"y": year + rng.normal(size=300), "year": year, "x": rng.random(300)})
    fit = rs.LikelihoodRegressor("y ~ x + absorb(year)").fit(panel)
    line = rs.plots.effect(fit, panel, x="year", ax=Figure().subplots()).lines[0]
    np.testing.assert_allclose(line.get_ydata(), range(2010, 2015), atol=0.5)
