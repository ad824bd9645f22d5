import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ritstats as rs
from ritstats import simulate
from ritstats.theory import diagnose


def draw(kind, seed, n=500, q=30):
    rng = np.random.default_rng(seed)
    y = 50 * rng.beta(*[(1, 1), (4, 4), (1.5, 5)][seed % 3], n)
    if kind == "brackets":
        return simulate.brackets(y, [0, 5, 10, 20, 35, 50])
    return simulate.intervals(y, q, (0, 50) if kind == "clipped" else None, rng)


def outward(ends):
    return np.c_[np.floor(ends[:, 0]), np.ceil(ends[:, 1])]


WRITINGS = {
    "as drawn": lambda ends: ends,
    "two decimals": lambda ends: ends.round(2),
    "whole numbers": np.round,
    "rounded outwards": outward,
    "other units": lambda ends: ends.round(1) * 0.3048 + 1e6,
}


@pytest.mark.parametrize("kind", ["random", "clipped", "brackets"])
@pytest.mark.parametrize("writing", WRITINGS)
@pytest.mark.parametrize("seeds", [15, pytest.param(100, marks=pytest.mark.slow)])
def test_it_tells_the_three_kinds_apart_at_500_rows(kind, writing, seeds):
    found = [diagnose(WRITINGS[writing](np.asarray(draw(kind, s)))).kind for s in range(seeds)]
    allowed = stats.binom.ppf(0.999, seeds, 0.01) if kind != "brackets" else 0
    assert seeds - found.count(kind) <= allowed


def test_the_interval_for_q_has_its_coverage():
    found = [diagnose(draw("random", seed, n=40), significance=0.2) for seed in range(400)]
    found = [each for each in found if each.kind == "random"]
    covered = sum(each.q_interval[0] <= 30 <= each.q_interval[1] for each in found)
    assert stats.binomtest(covered, len(found), 0.8).pvalue > 0.001
    assert stats.ttest_1samp([each.q for each in found], 30).pvalue > 0.001


def test_the_width_test_is_kolmogorovs():
    drawn = draw("random", 0)
    width = np.sort(drawn.width)
    reference = stats.kstest((width[:-1] / width[-1]) ** 2, "uniform").pvalue
    assert diagnose(drawn).width_p_value == pytest.approx(reference)


@pytest.mark.parametrize("writing", WRITINGS)
@pytest.mark.parametrize("law", [stats.uniform(0, 30), stats.expon(0, 10), stats.uniform(10, 0.01)])
def test_other_widths_are_not_eq_3(law, writing):
    rng = np.random.default_rng(0)
    lower = rng.uniform(0, 50, 500)
    found = diagnose(WRITINGS[writing](np.c_[lower, lower + law.rvs(500, rng)]))
    assert found.kind != "random"
    assert found.width_p_value < 0.001
    assert found.estimator == "LikelihoodRegressor()"


@pytest.mark.parametrize(("bounds", "q"), [((0, np.inf), 10), ((-np.inf, 50), 10), ((0, 50), 500)])
def test_it_finds_the_side_that_is_clipped(bounds, q):
    found = diagnose(simulate.intervals(np.linspace(0, 50, 500), q, bounds, 0))
    assert (found.kind, found.bounds) == ("clipped", bounds)
    assert found.q_interval[0] <= q
    assert found.width_p_value > 0.01


def test_a_repeated_row_is_not_clipping():
    drawn = np.asarray(draw("random", 0))
    assert diagnose(np.r_[drawn, drawn[[drawn[:, 0].argmin()] * 2]]).kind == "random"


@pytest.mark.parametrize(
    ("noise", "verdict", "loss"),
    [
        (stats.uniform(0, 1e-300), "none", "'lm'"),
        (stats.t(6, scale=8), "symmetric", "'mid_mse'"),
        (stats.expon(scale=10), "skewed", "'mid_mse'"),
    ],
)
def test_covariates_show_the_noise(noise, verdict, loss):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 50, 2000), "g": rng.choice(["a", "b"], 2000)})
    drawn = simulate.intervals(X.x + 5 * (X.g == "a") + noise.rvs(2000, rng), 30, None, rng)
    ends = drawn.to_frame()
    ends.iloc[3], X.loc[7, "x"] = np.nan, np.nan
    found = diagnose(ends, X, missing="drop")
    assert found.noise == verdict
    assert loss in found.estimator


def test_each_form_of_target_and_each_kind_of_row():
    y = np.linspace(1, 49, 60)
    assert diagnose(pd.cut(y, [0, 10, 30, 50])).kind == "brackets"
    assert diagnose(rs.Intervals.parse(["<10", "10-20", "20+"] * 4)).kind == "brackets"
    assert diagnose(rs.datasets.anes_income()[["income_lo", "income_hi"]]).kind == "brackets"
    assert diagnose(y).kind == "exact"
    assert diagnose(np.c_[y, np.where(y > 40, np.inf, y)]).kind == "other"
    assert diagnose(np.c_[y, np.full(60, np.inf)]).kind == "other"


def test_a_row_without_information_changes_nothing():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 50, (501, 1))
    ends = np.array(simulate.intervals(X[:, 0] + rng.normal(0, 8, 501), 30, None, rng))
    ends[0] = -np.inf, np.inf
    found, without = diagnose(ends, X), diagnose(ends[1:], X[1:])
    assert (found.kind, found.q, found.noise) == ("random", without.q, "symmetric")
    with pytest.raises(ValueError, match="got 0 with a finite end"):
        diagnose([[-np.inf, np.inf]] * 20)


def test_a_pile_at_the_edge_is_not_enough_for_clipped():
    rng = np.random.default_rng(0)
    y, threshold = rng.uniform(0, 50, (2, 500))
    width = rng.exponential(8, 500)
    for ends in (
        np.c_[y - 5, y + 5],
        np.c_[y - width / 2, y + width / 2],
        np.c_[np.where(y < threshold, 0, threshold), np.where(y < threshold, threshold, 50)],
    ):
        found = diagnose(ends.clip(0, 50))
        assert (found.kind, found.estimator) == ("other", "LikelihoodRegressor()")


def test_real_data(shared_data):
    def kind(name):
        return diagnose(pd.read_csv(shared_data / "intervals" / name).iloc[:, :2]).kind

    assert kind("kakadu.csv") == "brackets"
    assert kind("bcdeter.csv") == "other"


def test_it_shows_in_a_terminal_and_a_notebook():
    found = diagnose(draw("clipped", 0))
    for shown in (repr(found), found._repr_html_()):
        assert "clipped above at" in shown
        assert "500 interval-censored" in shown


def test_bad_input_is_named():
    ends = np.asarray(draw("random", 0))
    with pytest.raises(ValueError, match="at least 10 rows; got 3"):
        diagnose(ends[:3])
    with pytest.raises(ValueError, match=r"Intervals\.parse"):
        diagnose(["10-20"] * 20)
    ends[4] = np.nan
    with pytest.raises(ValueError, match=r"missing in row 4.*missing='drop'"):
        diagnose(ends)
    assert diagnose(ends, missing="drop").counts["missing"] == 1


def test_event_times_between_random_visits_get_the_likelihood():
    rng = np.random.default_rng(0)
    visits = np.c_[np.zeros(300), rng.uniform(0, 6, (300, 60)).cumsum(axis=1)]
    after = (visits < 10 * rng.weibull(1.5, (300, 1))).sum(axis=1, keepdims=True)
    found = diagnose(np.take_along_axis(visits, after + np.array([-1, 0]), axis=1))
    assert (found.kind, found.estimator) == ("clipped", "LikelihoodRegressor(family='weibull')")
