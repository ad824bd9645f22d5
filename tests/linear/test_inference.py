"""Standard errors: against statsmodels, by coverage, and where they must be refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import ritstats as rs
from tests.linear.plain import make_data


def test_midpoint_errors_equal_statsmodels():
    X, bounds = make_data("plain", 90, 3, seed=0)
    rng = np.random.default_rng(0)
    cluster, weight = rng.integers(0, 9, 90), rng.uniform(1, 9, 90)
    design, model = sm.add_constant(X), rs.LinearRegressor(loss="mid_mse", small_sample=False)
    for ours, weights, theirs in [
        ({}, 1, {"cov_type": "HC1"}),
        ({"survey_weight": weight}, weight, {"cov_type": "HC1"}),
        ({"cluster": cluster}, 1, {"cov_type": "cluster", "cov_kwds": {"groups": cluster}}),
    ]:
        expected = sm.WLS(bounds.mean(1), design, weights).fit(use_t=True, **theirs)
        model.fit(X, bounds, **ours)
        assert_allclose(model.cov_params(), expected.cov_params(), rtol=1e-9)
        assert_allclose(model.conf_int(level=0.9), expected.conf_int(0.1), rtol=1e-9)
        assert_allclose(model.conf_int(0.1), expected.conf_int(0.1), rtol=1e-9)
        assert_allclose(model.summary().table["p"], expected.pvalues, rtol=1e-6)


def coverage(repeats, n=300, q=4, noise="normal", clustered=False, p=4, **options):
    rng, hits = np.random.default_rng(0), []
    for _ in range(repeats):
        X = rng.normal(size=(n, p))
        errors = rng.standard_t(3, n) if noise == "t3" else rng.normal(size=n)
        errors *= np.exp(X[:, 0] / 2) if noise == "unequal" else 1
        cluster = np.arange(n) // 10 if clustered else None
        if clustered:
            errors += rng.normal(size=n)[cluster]
            X += rng.normal(size=(n, p))[cluster]
        target = rs.simulate.intervals(1 + X.sum(axis=1) + errors, q, random_state=rng)
        limits = rs.LinearRegressor(**options).fit(X, target, cluster=cluster).conf_int()
        hits.append((limits["lower"] <= 1) & (limits["upper"] >= 1))
    return np.mean(hits)


def test_lm_intervals_cover():
    assert 0.93 <= coverage(300) <= 0.97


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    [
        {},
        {"noise": "t3"},
        {"noise": "unequal", "n": 1000},
        {"q": 15},
        {"clustered": True, "n": 600},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "loss",
    ["lm", "lm_squared", "avgl_mae", "avgl_mse", "avgl_huber", "mid_mae", "mid_mse", "mid_huber"],
)
def test_coverage_study(loss, setting):
    found = coverage(400, loss=loss, **setting)
    print(f"{loss} {setting}: {found:.3f}")
    assert 0.93 <= found <= 0.97


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("loss", ["lm", "mid_mse"])
def test_bootstrap_agrees_with_the_sandwich(loss, clustered):
    X, bounds = make_data("plain", 1500, 1, seed=1)
    cluster = np.arange(1500) // 15
    bounds += np.random.default_rng(2).normal(size=100)[cluster, None]
    errors = [
        rs.LinearRegressor(loss=loss, cov_type=kind, n_bootstrap=100)
        .fit(X, bounds, cluster=cluster if clustered else None)
        .bse_
        for kind in ("sandwich", "bootstrap")
    ]
    assert_allclose(*errors, rtol=0.25)  # 3.5 Monte Carlo errors of 100 refits


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("loss", ["lm", "lm_squared", "mid_mae", "avgl_huber"])
def test_counts_equal_copies_and_survey_weights_have_no_scale(loss, clustered):
    X, bounds = make_data("plain", 80, 2, seed=5)
    counts = np.random.default_rng(0).integers(0, 5, 80)
    rows, cluster = np.repeat(np.arange(80), counts), np.arange(80) // 4

    def table(rows, **weights):
        groups = cluster[rows] if clustered else None
        fit = rs.LinearRegressor(loss=loss).fit(X[rows], bounds[rows], cluster=groups, **weights)
        return fit.summary().table[["estimate", "std error", "2.5%"]]

    every = np.arange(80)
    assert_allclose(table(every, sample_weight=counts), table(rows), rtol=1e-7)
    assert_allclose(table(every, survey_weight=counts), table(every, survey_weight=counts * 0.37))
    assert_allclose(table(every, survey_weight=np.full(80, 5)), table(every))


def two_groups():
    group = np.repeat([0, 1], 2000)
    y = 48 + 4 * group + 10 * np.random.default_rng(0).normal(size=4000)
    return pd.DataFrame({"group": group, "lo": 10 * np.floor(y / 10)}).eval("hi = lo + 10")


@pytest.mark.parametrize("cov_type", ["sandwich", "bootstrap"])
@pytest.mark.parametrize("as_counts", [False, True])
def test_a_fit_stuck_on_an_edge_gives_no_errors(as_counts, cov_type):
    data = two_groups().value_counts().reset_index() if as_counts else two_groups()
    model = rs.LinearRegressor("interval(lo, hi) ~ group", cov_type=cov_type)
    fit = model.fit(data, sample_weight="count" if as_counts else None)
    assert fit.params_.tolist() == [50, 0]
    assert list(fit.summary().table) == ["estimate"]
    assert "LikelihoodRegressor" in str(fit.summary())
    for ask in (lambda: fit.bse_, fit.conf_int, fit.cov_params):
        with pytest.raises(ValueError, match="stuck on shared edges"):
            ask()


def test_real_brackets_stick(shared_data):
    data = pd.read_csv(shared_data / "intervals/gss_income.csv")
    non_answers = ["Not applicable", "Refused", "Don't know", "No answer"]
    formula = f"interval(rincome, na_values={non_answers}) ~ age"
    fit = rs.LinearRegressor(formula, missing="drop").fit(data)
    assert fit.coef_[0] == 0
    assert "stuck on shared edges" in " ".join(fit.summary().notes)


@pytest.mark.parametrize(
    ("kind", "options", "given", "cause"),
    [
        ("noise_free", {}, {}, "misses only 0"),
        ("plain", {"margin": 9}, {}, "misses only 0"),
        ("plain", {"loss": "in"}, {}, "extreme rows"),
        ("plain", {"alpha": 0.1}, {}, "penalty biases"),
        ("plain", {"constraints": "x0 >= 50"}, {}, "inequality constraint"),
        ("plain", {}, {"cluster": np.zeros(60)}, "one cluster"),
    ],
)
def test_other_refusals(kind, options, given, cause):
    fit = rs.LinearRegressor(**options).fit(*make_data(kind, 60, 2, seed=0), **given)
    with pytest.raises(ValueError, match=cause):
        fit.conf_int()
    assert cause in " ".join(fit.summary().notes)


@pytest.mark.parametrize(
    "options", [{}, {"loss": "lm_squared"}, {"cov_type": "bootstrap", "n_bootstrap": 5}]
)
def test_a_coefficient_that_the_tie_rule_chose_has_no_error(options):
    X, bounds = make_data("plain", 300, 1, seed=0)
    bounds[:30] = 0, 100
    fit = rs.LinearRegressor(**options).fit(np.column_stack([X, np.arange(300) < 30]), bounds)
    assert fit.summary().table["std error"].isna().tolist() == [False, False, True]
    with pytest.raises(ValueError, match="'x1': the loss is flat"):
        fit.conf_int()


def test_cluster_effects_have_no_clustered_errors_but_the_slope_does():
    X, bounds = make_data("plain", 200, 1, seed=0)
    frame = pd.DataFrame({"x": X[:, 0], "g": pd.Categorical(np.arange(200) % 10)})
    fit = rs.LinearRegressor(loss="mid_mse").fit(frame, bounds, cluster=frame["g"])
    assert list(fit.summary().table.dropna().index) == ["x"]
    with pytest.raises(ValueError, match="single cluster"):
        fit.cov_params()


def test_a_narrow_huber_zone_gives_the_errors_of_absolute_loss():
    X, bounds = make_data("plain", 300, 2, seed=0)
    huber, mae = (
        rs.LinearRegressor(loss=f"mid_{b}").fit(X, 1e4 * bounds) for b in ("huber", "mae")
    )
    assert_allclose(huber.bse_, mae.bse_, rtol=0.03)


def test_an_equality_equals_substituting_it():
    X, bounds = make_data("plain", 100, 2, seed=0)
    fixed = rs.LinearRegressor(loss="mid_mse", constraints={"x1": 2}).fit(X, bounds)
    moved = rs.LinearRegressor(loss="mid_mse").fit(X[:, :1], bounds - 2 * X[:, 1:])
    assert_allclose(fixed.bse_, [*moved.bse_, 0], rtol=0.01)


@pytest.mark.parametrize("loss", ["lm", "mid_mse"])
def test_a_level_with_one_row_is_not_certain(loss):
    X, bounds = make_data("plain", 400, 1, seed=0)
    fit = rs.LinearRegressor(loss=loss).fit(np.column_stack([X, np.arange(400) == 7]), bounds)
    assert 0.8 < fit.bse_["x1"] < 3  # one row with noise of about 1.2


def test_a_pickle_holds_the_errors_and_no_rows():
    X, bounds = make_data("plain", 2000, 2, seed=0)
    saved = pickle.dumps(rs.LinearRegressor().fit(X, bounds))
    assert_allclose(pickle.loads(saved).bse_, rs.LinearRegressor().fit(X, bounds).bse_)
    assert len(saved) < 4000


def test_an_offset_moves_the_bounds_and_the_predictions():
    X, bounds = make_data("plain", 300, 2, seed=0)
    df = pd.DataFrame(np.c_[X, bounds], columns=["x", "z", "lo", "hi"])
    offset = 2 * df["z"] + df["x"] ** 2
    moved = df.assign(lo=df["lo"] - offset, hi=df["hi"] - offset)
    plain, formula = "interval(lo, hi) ~ x", "interval(lo, hi) ~ offset(2 * z) + x + offset(x**2)"
    fit, expected = rs.LinearRegressor(formula).fit(df), rs.LinearRegressor(plain).fit(moved)
    assert_allclose(fit.summary().table, expected.summary().table)
    assert_allclose(fit.predict(df[:9]), expected.predict(df[:9]) + offset[:9])
    assert_allclose(rs.identified_set(formula, df), rs.identified_set(plain, moved))
