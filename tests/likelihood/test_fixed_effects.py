"""absorb(), and the correction of plain factors with few rows a level."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import ritstats as rs

ML = rs.LikelihoodRegressor
BASE = "interval(lo, hi) ~ x + z"
EDGES = {"narrow": np.arange(-2.5, 2.6, 0.25), "coarse": np.arange(-1.5, 1.6), "binary": [0.0]}


def panel(size, kind, seed=0, n=1000, scale=0.3):
    """Groups of ``size`` rows whose effects are correlated with x, crossed with ten periods."""
    rng = np.random.default_rng(seed)
    g, h = np.arange(n) // size, rng.integers(10, size=n)
    effect = rng.normal(size=n)[g]
    x, z = 0.7 * rng.normal(size=n) + 0.5 * effect, rng.integers(2, size=n)
    y = effect + 0.3 * rng.normal(size=10)[h] + 0.5 * x - 0.2 * z + scale * rng.normal(size=n)
    if kind == "exact":
        lo = hi = y
    elif kind == "censored":
        end = rng.normal(size=n)
        lo, hi = np.minimum(y, end), np.where(y < end, y, np.inf)
    else:
        edges = np.r_[-np.inf, EDGES[kind], np.inf]
        place = np.searchsorted(edges, y)
        lo, hi = edges[place - 1], edges[place]
    return pd.DataFrame({"lo": lo, "hi": hi, "y": y, "x": x, "z": z, "g": g, "h": h})


@pytest.mark.parametrize(
    ("absorbed", "dummies"),
    [("absorb(g)", "C(g)"), ("absorb(g, h)", "C(g) + C(h)"), ("C(g)", "C(g)")],
)
def test_exact_rows_equal_least_squares_with_dummies(absorbed, dummies):
    data = panel(3, "exact", n=240)
    fit, ols = ML(f"{BASE} + {absorbed}").fit(data), smf.ols(f"y ~ x + z + {dummies}", data).fit()
    slopes = ["x", "z"]
    assert_allclose(fit.params_[slopes], ols.params[slopes], rtol=1e-6)
    # As in any likelihood fit, only the intervals allow for the two slopes' degrees of freedom.
    shrunk = np.sqrt(ols.df_resid / (ols.df_resid + 2))
    assert_allclose(fit.scale_, shrunk * ols.scale**0.5, rtol=1e-6)
    assert_allclose(fit.bse_[slopes], shrunk * ols.bse[slopes], rtol=1e-4)
    assert_allclose(fit.conf_int().loc[slopes], ols.conf_int().loc[slopes], rtol=1e-4)
    assert_allclose(fit.predict(data), ols.fittedvalues, atol=1e-6)
    smaller = ML(f"interval(lo, hi) ~ x + {absorbed}").fit(data)
    assert_allclose(fit.lr_test(smaller).pvalue, ols.pvalues["z"], rtol=1e-3)
    assert_allclose(fit.lr_test_terms().loc["z", "pvalue"], ols.pvalues["z"], rtol=1e-3)


def test_a_prediction_counts_the_error_of_its_effect():
    data = panel(4, "exact", n=200)
    found = ML(f"{BASE} + absorb(g)").fit(data).predict_frame(data)[["lower", "upper"]]
    ols = smf.ols("y ~ x + z + C(g)", data).fit()
    assert_allclose(found, ols.get_prediction(data).conf_int(), atol=1e-4)


def test_without_the_correction_a_probit_equals_statsmodels():
    data = panel(25, "binary", scale=1.0)
    fit = ML(f"{BASE} + absorb(g, h)", fixed_scale=1, bias_correction=False).fit(data)
    data["above"] = 1 * (data["y"] > 0)
    varied = data[data.groupby("g")["above"].transform("std") > 0]
    probit = smf.probit("above ~ x + z + C(g) + C(h)", varied).fit(disp=0)
    assert_allclose(fit.params_, probit.params[["x", "z"]], rtol=1e-5)
    assert_allclose(fit.bse_, probit.bse[["x", "z"]], rtol=1e-4)
    assert_allclose(fit.llf_, probit.llf, rtol=1e-8)


@pytest.mark.parametrize("kind", ["narrow", "coarse", "censored"])
def test_pairs_do_not_bias_the_fit(kind):
    fit = ML(f"{BASE} + absorb(g, h)").fit(panel(2, kind, n=12_000))
    assert_allclose([fit.scale_, fit.params_["x"]], [0.3, 0.5], rtol=0.05)


def test_a_large_fit_does_not_depend_on_the_order_of_its_rows():
    data = panel(40, "binary", n=80_000, scale=1.0)
    model = ML(f"{BASE} + absorb(g, h)", fixed_scale=1)
    first = model.fit(data).params_
    assert_allclose(first, [0.5, -0.2], atol=3 * model.bse_.max())
    assert_allclose(model.fit(data.sample(frac=1, random_state=0)).params_, first, atol=1e-5)


def test_a_plain_factor_gets_the_same_correction():
    data = panel(3, "narrow", n=300)
    data = data[data.groupby("g")["y"].transform(lambda y: y.abs().max() < 2.5)]
    plain, absorbed = (ML(f"{BASE} + {term}").fit(data) for term in ("C(g)", "absorb(g)"))
    assert_allclose(plain.params_[["x", "z"]], absorbed.params_, rtol=1e-4)
    assert_allclose(plain.scale_, absorbed.scale_, rtol=1e-4)
    assert "corrected" in str(plain.summary())
    assert ML(f"{BASE} + C(g)", bias_correction=False).fit(data).scale_ < 0.85 * plain.scale_


def test_a_plain_factor_that_separates_points_to_absorb():
    data = panel(3, "narrow", n=600)
    with pytest.raises(ValueError, match=r"absorb\(g\).*\(1 \| g\)"):
        ML(f"{BASE} + C(g)").fit(data)
    at_limit = ML(f"{BASE} + C(g)", on_separation="limit").fit(data)
    assert_allclose(at_limit.scale_, ML(f"{BASE} + absorb(g)").fit(data).scale_, rtol=1e-3)


def test_always_censored_groups_are_counted_and_set_aside():
    data = panel(2, "coarse")
    fit = ML(f"{BASE} + absorb(g)").fit(data)
    high = data.groupby("g")["hi"].min() == np.inf
    low = data.groupby("g")["lo"].max() == -np.inf
    effects = fit.absorbed_effects_["g"]
    assert (effects == np.inf).tolist() == high.tolist()
    assert (effects == -np.inf).tolist() == low.tolist()
    assert f"{high.sum()} of g always right-censored" in " ".join(str(fit.summary()).split())
    rest = data[~(high | low)[data["g"]].to_numpy()]
    assert_allclose(ML(f"{BASE} + absorb(g)").fit(rest).params_, fit.params_, rtol=1e-6)
    assert_allclose(
        fit.predict(rest), effects[rest["g"]].to_numpy() + rest[["x", "z"]] @ fit.params_
    )


def test_frequency_weights_equal_repeated_rows():
    data = panel(3, "coarse", n=450).assign(k=lambda d: 1 + d.index % 2)
    model = ML(f"{BASE} + absorb(g, h)")
    weighted = model.fit(data, sample_weight="k").summary().table
    repeated = model.fit(data.loc[data.index.repeat(data["k"])]).summary().table
    assert_allclose(weighted.iloc[:, :2], repeated.iloc[:, :2], rtol=1e-4)


def test_clustered_errors_equal_those_of_the_within_regression():
    data = panel(5, "exact")
    fit = ML(f"{BASE} + absorb(g)").fit(data, cluster="g")
    within = data[["y", "x", "z"]] - data.groupby("g")[["y", "x", "z"]].transform("mean")
    options = {"groups": data["g"], "use_correction": False}
    ols = smf.ols("y ~ 0 + x + z", within).fit(cov_type="cluster", cov_kwds=options)
    assert_allclose(fit.bse_, ols.bse * np.sqrt(200 / 199), rtol=2e-3)


@pytest.mark.parametrize("log", [False, True])
def test_families_are_ranked_without_favouring_a_peak(log):
    data = panel(3, "exact", n=1500)
    data[["lo", "hi"]] = 1e4 * (np.exp(data[["lo", "hi"]]) if log else data[["lo", "hi"]] + 6)
    names = ["normal", "logistic", "lognormal", "loglogistic"]
    ranking = ML(f"{BASE} + absorb(g, h)").fit(data).compare_families(names)
    assert ranking.index[0] == names[2 * log]
    data[["lo", "hi"]] /= 1e4
    in_other_units = ML(f"{BASE} + absorb(g, h)").fit(data).compare_families(names)
    assert_allclose(in_other_units["delta_aic"], ranking["delta_aic"], atol=1e-3)


def test_a_bracket_from_zero_does_not_decide_between_scales():
    data = panel(3, "narrow", n=1500)
    data[["lo", "hi"]] = 1e4 * np.exp(data[["lo", "hi"]])
    fit = ML(f"{BASE} + absorb(g, h)", family="lognormal").fit(data)
    assert fit.compare_families(["logistic", "lognormal"]).index[0] == "lognormal"
    assert "far better" not in str(fit.summary())


def test_a_fit_is_pickled_tabulated_and_drawn():
    data = panel(2, "coarse", n=400)
    fit = pickle.loads(pickle.dumps(ML(f"{BASE} + absorb(g, h)").fit(data)))
    assert "g, h" in str(rs.table([fit]))
    x, y = rs.plots.effect(fit, data, x="x").lines[0].get_data()
    assert_allclose(np.diff(y) / np.diff(x), fit.params_["x"])


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("absorb(g) + I(g % 3)", "leaves no variation in 'I\\(g % 3\\)'"),
        ("absorb(g) + (1 | h)", "beside random effects"),
        ("x:absorb(g)", "Cannot read absorb"),
        ("absorb(y)", "No row is left"),
    ],
)
def test_what_cannot_be_absorbed_is_refused(terms, message):
    with pytest.raises(ValueError, match=message):
        ML(f"{BASE} + {terms}").fit(panel(4, "narrow", n=200))


def test_new_groups_and_margins_point_to_random_effects():
    data = panel(4, "narrow", n=200)
    fit = ML(f"{BASE} + absorb(g)").fit(data)
    for call in (lambda: fit.predict(data.assign(g=-1)), fit.margins):
        with pytest.raises(ValueError, match=r"\(1 \| g\)"):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["narrow", "coarse"])
@pytest.mark.parametrize("size", [2, 5, 20])
def test_intervals_cover(size, kind):
    scales, covered = [], []
    for seed in range(1000, 1300):
        fit = ML(f"{BASE} + absorb(g, h)").fit(panel(size, kind, seed))
        lower, upper = fit.conf_int().to_numpy().T
        scales.append(fit.scale_)
        covered.append((lower < [0.5, -0.2]) & (upper > [0.5, -0.2]))
    print(f"{size} rows, {kind}: scale {np.mean(scales) / 0.3:.3f}, cover {np.mean(covered):.3f}")
    assert_allclose(np.mean(scales), 0.3, rtol=0.05)
    assert 0.93 <= np.mean(covered) <= 0.97
