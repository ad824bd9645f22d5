"""The spread of the posterior under survey weights and clusters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.bayesian.common import assert_alike, fit, notes
from tests.likelihood import made

ONES = {"survey_weight": np.ones(200)}


@pytest.fixture
def df():
    return made.survey()


@pytest.mark.parametrize("option", ["survey_weight", "cluster"])
def test_survey_weights_and_clusters_give_the_sandwich_spread(df, option):
    shared = np.random.default_rng(0).normal(size=15)[df.town]
    df = df.assign(z=df.town % 4)
    df = df.assign(lo=df.lo + shared, hi=df.hi + shared, survey_weight=df.w**3, cluster=df.town)
    model, best = (each(df, fit_options={option: option}) for each in (fit, made.fit))
    assert_alike(model, best)
    assert np.abs(model.bse_ / fit(df).bse_ - 1).max() > 0.25
    widths = [np.diff(each.conf_int()) for each in (model, best)]
    assert_allclose(*widths, rtol=0.12)


def test_the_size_of_survey_weights_does_not_matter(df):
    one, five = (fit(df, fit_options={"survey_weight": np.full(200, w)}) for w in (1, 5))
    assert_allclose(one.bse_, five.bse_)


def test_clusters_that_cannot_support_an_error_are_refused(df):
    with pytest.raises(ValueError, match="at least two clusters"):
        fit(df, fit_options={"cluster": np.zeros(200)})
    with pytest.raises(ValueError, match="cannot support a sandwich error"):
        fit(df, "interval(lo, hi) ~ g", fit_options={"cluster": "g"})


@pytest.mark.parametrize("more", ["", " + I(2 * x)"])
def test_a_term_that_rests_on_one_cluster_is_refused(df, more):
    df = df.assign(treated=1.0 * (df.town == 0))
    with pytest.raises(ValueError, match="for 'treated': they rest on a single cluster"):
        fit(df, made.FORMULA + " + treated" + more, fit_options={"cluster": "town"})


@pytest.mark.slow
def test_a_scale_term_that_rests_on_one_cluster_is_refused(df):
    df = df.assign(treated=1.0 * (df.town == 0))
    with pytest.raises(ValueError, match=r"for 'Log\(scale\):treated': they rest on a single"):
        fit(df, scale_formula="~ treated", fit_options={"cluster": "town"})


def test_a_row_with_its_own_coefficient_keeps_its_variance(df):
    df = df.assign(rare=1.0 * (df.index == np.flatnonzero(np.isfinite(df.hi - df.lo))[0]))
    options = {"formula": made.FORMULA + " + rare", "fit_options": {"survey_weight": "w"}}
    assert_alike(fit(df, **options), made.fit(df, **options))


@pytest.mark.filterwarnings("ignore:.* were divergent")
def test_a_coefficient_without_a_limit_keeps_the_spread_of_its_prior(df):
    df.loc[df.g == "c", ["lo", "hi"]] = [3, np.inf]
    assert_allclose(fit(df, fit_options=ONES).bse_["g[T.c]"], fit(df).bse_["g[T.c]"], rtol=0.1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_intervals_that_one_plane_fits_keep_their_spread(df):
    df = df.assign(lo=df.x - df.z, hi=df.x + df.w)
    short = {"formula": "interval(lo, hi) ~ x", "draws": 50, "chains": 2, "target_accept": 0.9}
    weighted, plain = (fit(df, fit_options=each, **short) for each in (ONES, {}))
    assert_allclose(weighted.bse_, plain.bse_)
    assert "not corrected by a sandwich" in notes(weighted)
