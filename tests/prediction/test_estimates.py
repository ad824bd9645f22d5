"""The estimate frame's contrasts, against SciPy's Tukey, Dunnett and F tests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import ritstats as rs
from ritstats.prediction.estimates import estimate_frame
from ritstats.prediction.statistic_names import read_statistics

RNG = np.random.default_rng(0)
SAMPLES = [RNG.normal(5 + j / 2, 1, n) for j, n in enumerate([8, 12, 6, 9])]
SIZES = np.array([len(each) for each in SAMPLES])
DF = SIZES.sum() - 4
VARIANCES = sum(len(each) * each.var() for each in SAMPLES) / DF / SIZES
GROUPS = pd.Index(list("abcd"), name="g")
VALUES = np.array([each.mean() for each in SAMPLES])


@pytest.fixture(params=[np.diag, sparse.diags_array])
def means(request):
    return estimate_frame(GROUPS, VALUES, request.param(VARIANCES), df=DF)


def test_simultaneous_pairwise_differences_are_tukeys(means):
    found, tukey = means.differences(pairwise=True).simultaneous(), stats.tukey_hsd(*SAMPLES)
    pairs, limits = np.tril_indices(4, -1), tukey.confidence_interval()
    assert list(found.index) == ["b - a", "c - a", "c - b", "d - a", "d - b", "d - c"]
    assert_allclose(found[["lower", "upper"]].T, [limits.low[pairs], limits.high[pairs]], 0, 2e-3)
    assert_allclose(found["p_value"], tukey.pvalue[pairs], 0.02)


def test_simultaneous_differences_from_a_reference_are_dunnetts(means):
    found = means.differences("d").simultaneous()
    dunnett = stats.dunnett(*SAMPLES[:3], control=SAMPLES[3], random_state=0)
    assert_allclose(found[["lower", "upper"]].T, dunnett.confidence_interval(), 0, 0.01)
    assert_allclose(found["p_value"], dunnett.pvalue, 0, 2e-3)


def test_the_joint_test_ignores_redundant_rows():
    means = estimate_frame(GROUPS, VALUES, np.diag(VARIANCES))
    statistic = stats.f_oneway(*SAMPLES).statistic
    for contrasts in (means.differences(), means.differences(pairwise=True)):
        found = contrasts.joint_test()
        assert_allclose(found, [statistic, 3, np.inf, stats.chi2.sf(3 * statistic, 3)], 1e-5)


def test_ratios_are_symmetric_in_the_log(means):
    found = means.ratios().loc["c / a"]
    spread = np.sqrt((VARIANCES / VALUES**2)[[0, 2]].sum())
    limits = stats.t.interval(0.95, DF, np.log(VALUES[2] / VALUES[0]), spread)
    assert_allclose(found[["lower", "upper"]], np.exp(limits))


def test_contrasts_stay_within_the_other_levels():
    levels = [["n", "s"], [0.0, 1.0], ["mean", "gini"]]
    index = pd.MultiIndex.from_product(levels, names=["region", "dose", "statistic"])
    frame = estimate_frame(index, np.arange(8.0) ** 2, np.eye(8))
    assert frame.differences().loc[("s", "1 - 0", "gini"), "estimate"] == 49 - 25
    twice = frame.differences().differences(along="region")
    assert twice.loc[("s - n", "1 - 0", "gini")].tolist()[:2] == [24 - 8, 2]


def test_simultaneous_intervals_hold_that_share_of_the_draws():
    draws = np.random.default_rng(0).gamma(3, size=(4000, 4))
    found = estimate_frame(GROUPS, draws.mean(axis=0), draws=draws).simultaneous()
    inside = (draws >= found["lower"].to_numpy()) & (draws <= found["upper"].to_numpy())
    assert inside.all(axis=1).mean() == pytest.approx(0.95, abs=0.002)


def test_rows_without_an_error_leave_the_others_theirs():
    covariance = np.diag(VARIANCES)
    covariance[2], covariance[:, 2] = np.nan, np.nan
    found = estimate_frame(GROUPS, VALUES, covariance).differences().simultaneous()
    assert found["lower"].isna().tolist() == [False, True, False]
    assert estimate_frame(GROUPS, VALUES).ratios().simultaneous()["upper"].isna().all()


def test_it_is_a_frame_that_survives_edits_and_pickling():
    frame = estimate_frame(GROUPS, VALUES, np.diag(VARIANCES), notes=["a <b> note"])
    expected = frame.differences()
    frame.index = list("dcba")
    frame["estimate"] *= 100
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(frame)).differences(), expected)
    assert type(frame.round(2)) is pd.DataFrame
    assert repr(frame).endswith("a <b> note")
    assert "a &lt;b&gt; note" in frame._repr_html_()


def test_statistics_are_named_as_people_write_them():
    what = ["mean", "restricted_mean", "quantile", "p50", "p80/p20", "shares"]
    found = read_statistics(what, upper=36, q=[0.025, 0.5], edges=[1000, 2000, np.inf])
    assert [each.label for each in found] == [
        *("mean", "mean up to 36", "p2.5", "median", "p80/p20"),
        *("P(y ≤ 1,000)", "P(1,000 < y ≤ 2,000)", "P(y > 2,000)"),
    ]


@pytest.mark.parametrize(
    ("what", "arguments", "message"),
    [
        ("Gini", {}, "Unknown statistic 'Gini'"),
        ("gini", {"q": 0.5}, "q= has no meaning"),
        ("quantile", {"q": 90}, "between 0 and 1"),
        ("quantile_ratio", {"q": 0.9}, "two levels"),
        ("poverty_rate", {}, "one poverty line"),
        ("poverty_gap", {"relative_line": 60}, "at most 5"),
        ("probability", {"lower": 2, "upper": 1}, "less than upper"),
        ("shares", {"edges": [2, 1]}, "increasing"),
    ],
)
def test_bad_arguments_are_refused(what, arguments, message):
    with pytest.raises(ValueError, match=message):
        read_statistics(what, **arguments)


def test_a_contrast_encloses_levels_that_hold_its_sign():
    df = rs.datasets.anes_income()
    df["band"] = np.where(df["age"] < 45, "18 - 44", "45+")
    fit = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ band").fit(df)
    medians = fit.margins("median", over="band")
    assert list(medians.differences().index) == ["45+ - (18 - 44)"]
    assert list(medians.ratios().index) == ["45+ / 18 - 44"]
    assert list(fit.marginal_effects().index) == ["band: 45+ - (18 - 44)"]
