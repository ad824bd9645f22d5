"""Estimates, errors and bounds from intervals."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs
from tests.descriptive.made import EDGES, INCOME, WHAT, bracket, by_definition, coarsen, gini, whole

FORMULA = "interval(lo, hi) ~ 1"
KINDS = ["brackets", "two ladders", "some exact", "top-coded", "right-censored", "visits"]


def table_of(distribution, edges=EDGES, n=1e6):
    counts = (np.diff(distribution.cdf(edges)) * n).round()
    return pd.DataFrame({"lo": edges[:-1], "hi": edges[1:], "count": counts})


def from_table(table, what, formula=FORMULA, **options):
    return rs.describe(formula, table, what, sample_weight="count", **options)


@pytest.mark.parametrize("kind", KINDS)
def test_recovers_the_statistics_of_the_uncoarsened_values(kind):
    rng = np.random.default_rng(0)
    y = INCOME.rvs(20_000, random_state=rng)
    found = rs.describe(FORMULA, coarsen(y, kind, rng), WHAT, line=30)
    error = np.abs(found["estimate"] / by_definition(y, 30) - 1)
    assert (error < [0.015, 0.015, 0.03, 0.12, 0.03, 0.03, 0.04]).all()


def test_a_pareto_tail_is_recovered():
    pareto, edges = stats.pareto(2.5), np.array([0, 1.5, 2, 3, 4, 6, np.inf])
    found = from_table(table_of(pareto, edges), ["p99.9", "mean"])
    assert_allclose(found["estimate"]["p99.9"], pareto.ppf(0.999), rtol=0.01)
    beyond = found.loc["mean", "estimate"] * found.loc["mean", "extrapolated"]
    assert_allclose(beyond, pareto.sf(6) * 6 / 1.5, rtol=0.01)


@pytest.mark.parametrize(
    ("distribution", "edges"),
    [
        (stats.norm(), [-np.inf, -2, -1, 0, 1, 2, np.inf]),
        (stats.norm(-50, 5), [-np.inf, -60, -55, -50, -45, -30]),
        (stats.norm(170, 8), [-np.inf, 155, 160, 170, 180, 185, np.inf]),
        (stats.beta(2, 1.5, scale=100), [0, 20, 40, 60, 80, 100]),
        (stats.expon(), [0, 0.5, 1, 2, 3, np.inf]),
    ],
)
def test_outcomes_that_are_not_incomes(distribution, edges):
    found = from_table(table_of(distribution, np.array(edges)), ["mean", "median"])
    error = found["estimate"] - [distribution.mean(), distribution.median()]
    assert (error.abs() < 0.04 * distribution.std()).all()


@pytest.mark.parametrize(("kind", "known_mean"), [("brackets", 64.0), ("two ladders", None)])
def test_sampling_errors_are_those_of_numerical_derivatives(kind, known_mean):
    rng = np.random.default_rng(1)
    table = coarsen(INCOME.rvs(10**5, random_state=rng), kind, rng).value_counts().reset_index()
    counts, what = table["count"].to_numpy(), ["median", "gini", "poverty_gap", "mean"]

    def run(change):
        changed = table.assign(count=counts + change)
        return from_table(changed, what, known_mean=known_mean, relative_line=0.6)

    base = run(0)
    slopes = [(run(step) - base)["estimate"] for step in np.eye(len(table), dtype=int)]
    found, expected = base["sampling_error"], np.sqrt(counts @ np.square(slopes))
    assert_allclose(found, expected, rtol=0.03, atol=1e-6)


def test_brackets_keep_their_shares_with_binomial_errors():
    table = table_of(INCOME, n=500)
    share, n = table["count"] / table["count"].sum(), table["count"].sum()
    found = from_table(table, "shares")
    assert_allclose(found["estimate"], share)
    assert_allclose(found["std_error"], np.sqrt(share * (1 - share) / (n - 1)), rtol=1e-6)


def test_the_doubt_about_an_open_top_outlasts_any_sample_size():
    def relative_error(edges):
        found = from_table(table_of(INCOME, np.array(edges), 1e10), "mean").iloc[0]
        assert found["lower"] < INCOME.mean() < found["upper"]
        assert found["sampling_error"] < found["std_error"] / 50
        beyond = INCOME.expect(lambda y: y - edges[-2], lb=edges[-2]) / INCOME.mean()
        assert_allclose(found["extrapolated"], beyond, rtol=0.2)
        return found["std_error"] / found["estimate"]

    assert relative_error([0, 10, 25, 50, np.inf]) > 4 * relative_error(EDGES)


def test_groups_share_the_tail_and_its_error():
    rng = np.random.default_rng(2)
    counts = rng.multinomial(300, np.diff(INCOME.cdf(EDGES)), 20)
    table = pd.DataFrame(counts).add_prefix("b").reset_index()
    options = {"brackets": table.columns[1:], "edges": EDGES}
    pooled = rs.describe("~ index", table, "mean", **options)
    alone = pd.concat(rs.describe("~ 1", table[j : j + 1], "mean", **options) for j in range(20))
    tops = [each["estimate"] * each["extrapolated"] / counts[:, -1] for each in (pooled, alone)]
    assert tops[0].std() < tops[1].std() / 3
    assert (pooled.covariance().to_numpy() > 0).all()


def test_a_group_keeps_a_tail_that_differs():
    families = {"a": stats.lognorm(0.4, scale=110), "b": stats.lognorm(1.0, scale=50)}
    table = pd.concat(table_of(family).assign(g=name) for name, family in families.items())
    found = from_table(table, "mean", "interval(lo, hi) ~ g")
    means = np.array([family.mean() for family in families.values()])
    assert ((found["lower"] < means) & (means < found["upper"])).all()
    assert_allclose(found["estimate"], means, rtol=0.05)


def test_a_known_mean_is_met_and_corrects_the_gini():
    y = whole(stats.lognorm(0.8, scale=70))
    y[y > 200] *= 2
    data = pd.DataFrame(bracket(y).T, columns=["lo", "hi"]).value_counts().reset_index()
    free, known = (from_table(data, ["mean", "gini"], known_mean=m) for m in (None, y.mean()))
    assert_allclose(known.loc["mean", ["estimate", "std_error"]], [y.mean(), 0], atol=1e-9)
    assert (
        abs(known["estimate"]["gini"] - gini(y)) < 0.015 < 0.05 < gini(y) - free["estimate"]["gini"]
    )
    capped = from_table(data, "restricted_mean", upper=1e12, known_mean=y.mean())
    assert_allclose(capped["estimate"], y.mean(), rtol=1e-5)


def test_a_known_mean_without_an_open_top_and_one_out_of_reach():
    table = table_of(INCOME)[:-1]
    for mean in (50.0, 62.0):
        found = from_table(table, "restricted_mean", upper=200, known_mean=mean)
        assert_allclose(found["estimate"], mean, rtol=1e-5)
    with pytest.raises(ValueError, match=r"it is 57,000, and must lie well between 4\d\.\d+ and 7"):
        from_table(table, "gini", known_mean=57_000)


def test_bounds_are_those_of_brute_force():
    lo, hi = np.array([[1, 4], [2, 6], [4, 9], [5, 5], [9, 14]], float).T
    inside = [np.unique(np.clip([*lo, *hi], a, b)) for a, b in zip(lo, hi, strict=True)]
    values = np.array([by_definition(np.array(y), 4.5) for y in product(*inside)])
    found = rs.describe(FORMULA, {"lo": lo, "hi": hi}, WHAT, line=4.5)
    assert_allclose(found["least"].iloc[[0, 1, 2, 4, 5, 6]], values.min(axis=0)[[0, 1, 2, 4, 5, 6]])
    assert_allclose(found["greatest"].iloc[[0, 1, 4, 5, 6]], values.max(axis=0)[[0, 1, 4, 5, 6]])


@pytest.mark.parametrize("seed", range(12))
def test_any_small_groups_give_estimates_within_their_bounds_in_any_unit(seed):
    rng = np.random.default_rng(seed)
    y = INCOME.rvs(n := rng.integers(30, 200), random_state=rng) * rng.choice([0.5, 1, 4])
    data = coarsen(y, KINDS[seed % 6], rng) - [0, 30][seed % 5 == 0]
    data = data.assign(g=rng.geometric(0.5, n), w=rng.lognormal(size=n))
    what = ["mean", "p10", "median", "p99"]
    found, scaled = (
        rs.describe(f"interval(lo * {unit}, hi * {unit}) ~ g", data, what, survey_weight="w") / unit
        for unit in (1, 1024)
    )
    assert found["estimate"].between(found["least"] - 1e-6, found["greatest"] + 1e-6).all()
    assert found["std_error"][:4].between(0, np.inf, "left").all()
    assert_allclose(scaled["estimate"], found["estimate"], rtol=1e-5)


def test_a_pile_at_zero_leaves_the_shape_of_the_rest_alone():
    table = table_of(INCOME)
    zeros = pd.DataFrame({"lo": [0.0], "hi": [0.0], "count": [table["count"].sum()]})
    with_zeros = from_table(pd.concat([zeros, table]), "mean")
    assert_allclose(2 * with_zeros["estimate"], from_table(table, "mean")["estimate"], rtol=1e-4)


def test_an_open_bottom_starts_at_zero_only_where_that_is_natural():
    table = table_of(INCOME, np.array([-np.inf, *EDGES[1:]]))
    assert_allclose(from_table(table, "mean"), from_table(table_of(INCOME), "mean"))
    assert from_table(table, "mean", bounds=(-np.inf, None))["least"].item() == -np.inf
    assert from_table(table, "mean", "np.log(interval(lo, hi)) ~ 1")["least"].item() == -np.inf
    assert np.isfinite(from_table(table, "mean", bounds=(0, 1000))["greatest"].item())


def test_single_yes_or_no_answers_get_estimates_but_no_intervals():
    rng = np.random.default_rng(0)
    y, bid = INCOME.rvs(3000, random_state=rng), rng.choice([20, 40, 60, 100, 150], 3000)
    rows = pd.DataFrame({"lo": np.where(y > bid, bid, 0), "hi": np.where(y > bid, np.inf, bid)})
    found = rs.describe("interval(lo, hi) ~ 1", rows, "median")
    assert found["estimate"].item() == pytest.approx(INCOME.median(), rel=0.1)
    assert found[["std_error", "lower", "upper"]].isna().all(axis=None)
    assert "need a family" in found.attrs["notes"][-1]
