"""Turnbull's estimate from a formula: groups, errors, truncation, tests and the plot."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ritstats as rs
from tests.survival.common import DATA, TIMES, R, baseline, simulate

BY_ARM, BY_STATUS = "interval(lo, hi) ~ arm", "interval(time, status=event) ~ arm"


@pytest.mark.parametrize("kind", ["", "status_", "mixed_"])
def test_the_likelihood_is_icenregs(kind):
    found = rs.turnbull(f"interval({kind}lo, {kind}hi) ~ 1", DATA).llf
    assert -1e-9 < found - R[f"{kind}ic_np"] < 1e-6


@pytest.mark.parametrize(("kind", "truncation"), [("plain", None), ("late", ("entry", None))])
def test_right_censored_rows_give_survfit(kind, truncation):
    curves = rs.turnbull(BY_STATUS, DATA, truncation=truncation)
    assert_allclose(curves.survival_frame(TIMES), R[kind]["survival"], atol=1e-8)
    assert_allclose(curves.quantile_frame(0.43)[["estimate", "lower", "upper"]], R[kind]["median"])
    assert_allclose(curves.restricted_mean(12)[["estimate", "std_error"]], R[kind]["rmean"])
    assert curves.test().statistic == pytest.approx(R[kind]["score"], rel=0.05)


def test_the_tests_are_close_to_survdiff():
    curves = rs.turnbull(BY_STATUS, DATA)
    found = [curves.test(), curves.test("wilcoxon"), curves.test(strata="site")]
    assert_allclose(np.sqrt([each.statistic for each in found]), np.sqrt(R["survdiff"]), rtol=0.04)
    assert rs.turnbull(f"{BY_STATUS} + strata(site)", DATA).test() == found[2]
    assert curves.test(strata=DATA["site"]) == curves.test(strata=["site"]) == found[2]


def test_a_design_gives_the_errors_of_svyby():
    design = rs.SurveyDesign(weights="w", cluster="psu")
    curves = rs.turnbull("interval(fixed_lo, fixed_hi) ~ arm", DATA, design=design)
    assert_allclose(curves.cdf_frame(6)[["estimate", "std_error"]], R["svyby"])
    part = rs.turnbull(
        "interval(fixed_lo, fixed_hi) ~ 1", DATA, design=design, subpopulation=DATA["arm"] == 1
    )
    assert_allclose(part.cdf_frame(6), curves[1].cdf_frame(6))


def test_copies_of_rows_in_one_cluster_add_no_information():
    rows = DATA.assign(id=np.arange(120))
    once, thrice = (rs.turnbull(BY_ARM, d, cluster="id") for d in (rows, pd.concat([rows] * 3)))
    assert_allclose(thrice.test(), once.test())
    assert_allclose(
        thrice.restricted_mean().differences(), once.restricted_mean().differences(), 0.1
    )
    assert once.test().statistic == pytest.approx(rs.turnbull(BY_ARM, rows).test().statistic, 0.2)


def test_a_frequency_table_equals_its_rows():
    formula, rows = "interval(fixed_lo, fixed_hi) ~ arm", pd.concat([DATA] * 40)
    table = rows.value_counts(["fixed_lo", "fixed_hi", "arm"]).reset_index(name="k")
    short, long = rs.turnbull(formula, table, sample_weight="k"), rs.turnbull(formula, rows)
    assert_allclose(short.survival_frame(), long.survival_frame())
    assert_allclose(short.test(), long.test())
    pd.testing.assert_frame_equal(short.summary().table, long.summary().table)


def test_many_steps_keep_greenwoods_errors():
    time = np.random.default_rng(0).exponential(size=4000)
    table = rs.turnbull(time).cdf_frame().iloc[:-1]
    expected = np.sqrt(table["estimate"] * (1 - table["estimate"]) / 4000)
    assert_allclose(table["std_error"], expected, rtol=0.03)


def test_a_permutation_p_value_is_that_of_every_relabelling():
    rows = DATA.iloc[:10].assign(arm=[0, 0, 1, 0, 1, 1, 0, 1, 0, 0])
    pooled = rs.turnbull("interval(lo, hi) ~ 1", rows)
    scores = (pooled.cdf(rows["lo"], "lower") + pooled.cdf(rows["hi"], "lower")) - 1
    totals = np.abs([scores[list(at)].sum() for at in itertools.combinations(range(10), 4)])
    expected = np.mean(totals >= abs(scores @ rows["arm"]) - 1e-9)
    assert rs.turnbull(BY_ARM, rows).test("wilcoxon").pvalue == pytest.approx(expected, abs=0.015)


def test_matched_pairs_give_the_sign_test():
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame({"pair": np.repeat(range(60), 2), "arm": [0, 1] * 60})
    pairs["t"] = rng.exponential(1 + pairs["arm"])
    later = (np.diff(pairs["t"])[::2] > 0).sum()
    test = rs.turnbull("t ~ arm + strata(pair)", pairs).test(method="asymptotic")
    assert test.statistic == pytest.approx((2 * later - 60) ** 2 / 60)


@pytest.mark.parametrize("sides", [(1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("seed", range(4))
def test_no_distribution_does_better_under_truncation(seed, sides):
    rng = np.random.default_rng(seed)
    y, start = rng.integers(1, 21, 600), rng.integers(-8, 14, 600)
    window = np.where(sides[0], start, -np.inf), np.where(sides[1], start + 14, np.inf)
    ends = y - rng.integers(1, 4, 600), y + rng.integers(0, 3, 600)
    seen = (window[0] < y) & (y <= window[1])
    window, (lower, upper) = tuple(end[seen] for end in window), (end[seen] for end in ends)
    estimate = rs.turnbull(np.c_[lower, upper], truncation=window)
    points = np.arange(-3, 24)[:, None]
    mass = estimate.cdf(points[:, 0], "lower") - estimate.cdf(points[:, 0] - 1, "lower")
    possible = (window[0] < points) & (points <= window[1])
    inside = possible & (lower < points) & (points <= upper)
    assert estimate.llf == pytest.approx(np.log(mass @ inside / (mass @ possible)).sum())
    assert (inside @ (1 / (mass @ inside)) - possible @ (1 / (mass @ possible))).max() < 1e-6


def test_delayed_entry_is_undone_even_after_an_early_lone_event():
    rows = simulate(3000, 0, effects=(0, 0), late=True)
    truth = np.exp(-np.exp(baseline(np.array([0.5, 1.0]))))
    estimate = rs.turnbull("interval(lo, hi) ~ 1", rows, truncation=("entry", None))
    assert_allclose(estimate.survival([0.5, 1], "linear"), truth, atol=0.04)
    assert rs.turnbull("interval(lo, hi) ~ 1", rows).survival(0.5, "linear") > truth[0] + 0.06
    rows.loc[3000, ["entry", "lo", "hi"]] = -2, -2, -1
    again = rs.turnbull("interval(lo, hi) ~ 1", rows, truncation=("entry", None))
    assert_allclose(again.probability, estimate.probability, atol=1e-8)
    assert "conditional on y > 0. It leaves out 1 of the rows" in again.summary().notes[-1]


def test_a_truncated_fit_is_compared_with_the_truncated_estimate():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"x": rng.normal(size=40_000), "entry": rng.uniform(-0.3, 2, 40_000).clip(0)}
    )
    time, stop = rng.weibull(2, 40_000) * np.exp(0.5 * rows["x"]), rows["entry"] + 0.5
    rows = rows.assign(t=np.minimum(time, stop), event=time < stop)[time > rows["entry"]]
    fit = rs.LikelihoodRegressor("interval(t, status=event) ~ x", family="weibull")
    table = fit.fit(rows, truncation=("entry", None)).compare_turnbull()
    assert table["difference"].abs().max() < 0.015
    assert_allclose(table["model"], [np.mean(time <= y) for y in table.index], atol=0.015)
    ax = rs.plots.distribution(fit, rows, ax=Figure().subplots())
    x, y = next(line for line in ax.lines if line.get_gid() == "curve").get_data()
    assert_allclose(np.interp(table.index, x, y), table["model"], atol=0.01)


def test_dilution_steps_and_medians_that_are_not_reached():
    rows = pd.DataFrame({"mic": ["<=2", "4", "8", "16", ">16"], "count": [30, 25, 20, 10, 15]})
    estimate = rs.turnbull("interval(mic, dilution=2) ~ 1", rows, sample_weight="count")
    steps = estimate.quantile_frame([0.5, 0.9], within="upper")
    assert steps[["estimate", "lower", "upper"]].to_numpy().tolist() == [
        [4, 4, 8],
        [np.inf, 16, np.inf],
    ]
    table = estimate.quantile_frame([0.5, 0.9])
    assert_allclose(table[["estimate", "lower", "upper"]], [[3.6, 2, 8], [np.nan, 8, np.inf]])
    band = estimate.cdf_frame([3, 20])
    assert_allclose(band["estimate"], [0.425, np.nan])
    assert_allclose(band["lower"], estimate.cdf_frame([2, 16])["lower"])
    mean = estimate.restricted_mean()
    assert_allclose(mean[["estimate", "least", "greatest"]], [[5.85, 4.5, 7.2]])
    with pytest.raises(ValueError, match="upper=16 or less"):
        estimate.restricted_mean(20)


def test_groups_as_users_write_them():
    rows = DATA.assign(
        cluster=np.where(DATA["arm"] == 1, " new", "old"), age=DATA["x"].mask(DATA["w"] == 3)
    )
    expected = rs.turnbull(BY_ARM, data=DATA)
    by_text = rs.turnbull("interval(lo, hi) ~ C(cluster)", rows)
    assert_allclose(by_text["new"].probability, expected[1].probability)
    assert list(by_text.survival(5).columns) == ["new", "old"]
    both = pickle.loads(pickle.dumps(rs.turnbull("interval(lo, hi) ~ cluster + I(x > 0)", rows)))
    assert both.test().df == 3
    assert both.restricted_mean().index.names == both.groups.names == ["cluster", "I(x > 0)"]
    assert both["new", True].llf > both.llf
    assert "cluster = new, I(x &gt; 0) = True" in both._repr_html_()
    dropped = rs.turnbull("interval(lo, hi) ~ I(age > 0)", rows, missing="drop")
    assert dropped.summary().table["n"].sum() == rows["age"].count()
    for call, error, cause in [
        (lambda: rs.turnbull("interval(lo, hi) ~ I(age > 0)", rows), ValueError, "missing"),
        (lambda: rs.turnbull("interval(lo, hi) ~ x", rows), ValueError, "SemiparametricRegressor"),
        (lambda: rs.turnbull("interval(lo, hi) ~ amr", rows), ValueError, "amr"),
        (lambda: rs.turnbull(BY_ARM), ValueError, "needs one data frame"),
        (lambda: rs.turnbull("interval(lo, hi) ~ 1", rows).test(), ValueError, "two or more"),
        (lambda: expected.test(strata="arm"), ValueError, "no information"),
        (lambda: by_text.test(strata="age"), ValueError, r"strata\(age\) is missing in row"),
        (lambda: expected.probability, ValueError, "pick a group"),
        (lambda: expected["drug"], KeyError, "The groups are"),
        (
            lambda: rs.turnbull(BY_ARM, rows, cluster="psu").test(method="permutation"),
            ValueError,
            "cannot be",
        ),
    ]:
        with pytest.raises(error, match=cause):
            call()


@pytest.mark.parametrize("rows", [[[0, None]] * 3, [[1, 2]] * 3, [[-3, -2], [-2, -1], [None, -3]]])
def test_degenerate_samples_still_report(rows):
    estimate = rs.turnbull(rows)
    table = estimate.survival_frame([-2.5, 0, 1.5, 9])
    assert (table["lower"] <= table["upper"]).all()
    assert estimate.summary().table["n"].item() == 3
    assert estimate.plot(ax=Figure().subplots()).lines


def test_the_plot_shows_the_estimate():
    curves = rs.turnbull("interval(fixed_lo, fixed_hi) ~ arm", DATA)
    ax = curves.plot(ax=Figure().subplots(), boxes=True)
    for line, arm in zip(ax.lines, curves.groups, strict=True):
        assert_allclose(np.interp([3, 7], *line.get_data()), curves[arm].survival([3, 7], "linear"))
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    corners = {*map(tuple, ax.collections[0].get_paths()[0].vertices.round(9))}
    assert (6, round(curves[0].survival_frame(6)["lower"].item(), 9)) in corners
    counts = [text.get_text() for text in ax.texts if text.get_gid() == "at risk"]
    assert counts[0] == str((DATA["arm"] == 0).sum())
    assert "log-rank p" in ax.get_legend().get_title().get_text()
