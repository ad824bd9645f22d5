"""Doubly censored rows, alone and with a cure share, truncation and weights."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.model_selection import cross_val_score
from statsmodels.tools.numdiff import approx_fprime, approx_hess3

import ritstats as rs
from ritstats.families import Delay, get_family
from tests.likelihood import events, wider
from tests.likelihood.events import FORMULA, ORIGIN, WINDOW, outbreak

ML = rs.LikelihoodRegressor
OTHERS = ["normal", "gamma", "generalized_gamma", "dagum", "singh_maddala", "gompertz"]


def fit(df, family="lognormal", cure_formula=None, **options):
    model = ML(FORMULA, cure_formula=cure_formula, **wider.options(family))
    return model.fit(df, **{"origin": ORIGIN} | options)


def test_published_incubation_period(shared_data):
    df = pd.read_csv(shared_data / "intervals" / "h1n1_incubation.csv")
    found = ML("interval(SL, SR) ~ 1", family="lognormal").fit(df, origin=("EL", "ER"))
    assert_allclose([found.predict(df)[0], found.scale_], [1.42470, 0.253008], atol=5e-6)
    assert found.llf_ == pytest.approx(-195.055766, abs=1e-6)


@pytest.mark.parametrize(
    ("family", "has_cure", "truncated"),
    [
        ("lognormal", False, False),
        ("weibull", True, True),
        *(pytest.param(name, True, True, marks=pytest.mark.slow) for name in OTHERS),
    ],
)
def test_the_fit_is_the_maximum_of_scipys_likelihood(family, has_cure, truncated):
    size = 400 if family in OTHERS else 60
    df = outbreak(size, cure=(-0.5 if has_cure else -np.inf, 0.6), truncated=truncated)
    options = {"truncation": WINDOW if truncated else None, "sample_weight": "count"}
    found = fit(df, family, "~ arm" if has_cure else None, **options)
    params, errors = found.results_.params.to_numpy(), found.results_.bse.to_numpy()

    def rows(step):
        return events.row_log_likelihoods(family, params + step * errors, df, has_cure, truncated)

    def total(step):
        return df["count"] @ rows(step)

    zero = np.zeros(len(params))
    assert_allclose(found.log_likelihood(df), rows(zero), atol=1e-7)
    assert found.llf_ == pytest.approx(total(zero), abs=1e-5)
    assert_allclose(approx_fprime(zero, total, 1e-3, centered=True), 0, atol=1e-4)
    assert_allclose(np.diag(np.linalg.inv(-approx_hess3(zero, total, 3e-3))), 1, rtol=2e-3)


@pytest.mark.parametrize(("loc", "scale"), [(1.0, 0.01), (-3.0, 2.0), (4.2, 0.05)])
def test_a_sharp_or_distant_density_under_a_wide_origin(loc, scale):
    """With both intervals (0, 20] apart by 5, the trapezoid is a triangle from -15 to 25."""
    family, y = get_family("lognormal"), stats.norm(loc, scale)
    top = y.logpdf(peak := min(loc, np.log(25)))

    def weighted(v):
        return np.exp(y.logpdf(v) - top) * (1 - abs(np.exp(v) - 5) / 20)

    ends = peak - 12 * scale, min(peak + 12 * scale, np.log(25))
    expected = np.log(integrate.quad(weighted, *ends, points=[peak - 1e-3], epsabs=0)[0]) + top
    delay = Delay.read(family, np.array([-15.0]), np.array([25.0]), 20.0)
    assert family.log_prob(delay, loc, np.log(scale)) == pytest.approx(expected, abs=1e-7)


def test_an_exact_origin_is_subtracted():
    df = outbreak().query("hi > last and lo != hi")
    since = df.assign(lo=df.lo - df["last"], hi=df.hi - df["last"])
    assert_allclose(fit(df, origin="last").params_, fit(since, origin=None).params_)
    nearly = fit(df, origin=(df["last"] - 1e-7, "last"))
    assert_allclose(nearly.params_, fit(df, origin="last").params_, atol=1e-6)


def test_the_unit_and_the_start_of_the_calendar_do_not_matter():
    df, times = outbreak(), ["lo", "hi", "first", "last"]
    seconds = df.assign(**{name: 1.7e9 + 86_400 * df[name] for name in times})
    assert_allclose(fit(seconds).params_ - fit(df).params_, [np.log(86_400), 0, 0], atol=1e-8)


def test_residuals_and_imputations_use_both_intervals():
    df = outbreak(1500, truncated=True)
    found = fit(df, "lognormal", truncation=WINDOW)
    assert stats.kstest(found.residuals("quantile", 0), "norm").pvalue > 0.05
    df = outbreak(60)
    found = fit(df)
    assert_allclose(found.residuals() @ df[["x", "arm"]], 0, atol=1e-7)
    y = stats.lognorm(found.scale_, scale=found.predict(df))
    sized = stats.lognorm(found.scale_, scale=found.predict(df) * np.exp(found.scale_**2))
    lower, upper = df.lo.to_numpy(), df.hi.to_numpy()

    def mass(law):
        def given(t):
            return np.where(
                lower == upper, law.pdf(lower - t), law.cdf(upper - t) - law.cdf(lower - t)
            )

        return events.over_origins(given, df, lower, upper)

    assert_allclose(found.impute(df), y.mean() * mass(sized) / mass(y), rtol=1e-7)
    drawn = found.sample_imputations(pd.concat([df] * 100), 4, 0).to_numpy().reshape(100, 60, 4)
    assert np.abs(np.log(drawn.mean(axis=(0, 2)) / found.impute(df))).mean() < 0.015
    deviance, generalized = found.residuals("deviance"), found.residuals()
    assert np.corrcoef(deviance, generalized)[0, 1] > 0.95


def test_scorers_read_the_origin_by_name():
    df, model = outbreak(), ML(FORMULA, family="lognormal")
    assert cross_val_score(model, df, cv=2, params={"origin": ORIGIN}).min() > 0.1
    arrays = fit(df, origin=(df["first"], df["last"]))
    assert arrays.predict(df[["x", "arm"]]).shape == (200,)
    with pytest.raises(ValueError, match="needs each row's origin"):
        arrays.log_likelihood(df)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"origin": ("last", "first")}, "lower end is above its upper end in rows"),
        ({"origin": (None, "last")}, "Neither end may be open"),
        ({"origin": (200, 210)}, "event comes before the origin in rows .* same calendar"),
        ({"truncation": (115, None)}, "outside its truncation window"),
    ],
)
def test_bad_origins_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(outbreak(), **options)


def test_random_effects_need_an_exact_origin():
    df = outbreak().query("hi > last and lo != hi").assign(g=lambda d: d.index % 20)
    model = ML(FORMULA + " + (1 | g)", family="lognormal")
    with pytest.raises(ValueError, match="does not take an origin that is an interval"):
        model.fit(df, origin=ORIGIN)
    expected = model.fit(df.assign(lo=df.lo - df["last"], hi=df.hi - df["last"])).params_
    assert_allclose(model.fit(df, origin=df["last"]).params_, expected)


def test_a_survival_curve_starts_at_the_origin():
    df = outbreak(60)
    assert (df.lo < df["last"]).any()
    assert rs.plots.survival(fit(df), df, ax=Figure().subplots()).get_xlim()[0] == 0
