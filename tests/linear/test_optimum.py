"""The fit is the optimum: against R, against the plain cvxpy problem, and by the tie rule."""

import json
from pathlib import Path

import cvxpy as cp
import highspy
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats.linear.solver import program, screening
from tests.linear.make_reference import reference_case
from tests.linear.plain import KINDS, LOSSES, make_data, plain_optimum, plain_problem, value_at

R_FITS = json.loads(Path(__file__).with_name("quantreg.json").read_text())
LINE = [[0], [1], [2], [3]], [[-1, 1], [0, 2], [1, 3], [2, 4]]


def assert_optimal(X, bounds, weight=None, **options):
    fit = rs.LinearRegressor(**options).fit(X, bounds, sample_weight=weight)
    total, params = plain_problem(X, bounds, weight, **options)
    best = plain_optimum(total)
    assert value_at(total, params, fit.params_) == pytest.approx(best, rel=1e-8, abs=1e-8)
    return fit


@pytest.mark.parametrize("case", R_FITS, ids=lambda case: f"{case['kind']}-{case['n']}")
def test_lm_equals_quantreg(case):
    X, bounds, weight = reference_case(case["kind"], case["n"])
    fit = rs.LinearRegressor().fit(X, bounds, sample_weight=weight)
    expected = rs.metrics.lm_loss(bounds, case["params"][0] + X @ case["params"][1:], weight)
    assert fit.loss_ == pytest.approx(expected, abs=1e-10)
    if fit.unique_:
        assert_allclose(fit.params_, case["params"], atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_lm_is_optimal_in_any_row_order(kind, seed):
    n, p = [(14, 3), (80, 5), (600, 12), (3000, 4)][seed]
    X, bounds = make_data(kind, n, p, seed)
    rng = np.random.default_rng(seed)
    weight = np.exp(rng.normal(size=n)) if seed % 2 else np.ones(n)
    fit = assert_optimal(X, bounds, weight)
    order = rng.permutation(n)
    other = rs.LinearRegressor(solver="CLARABEL").fit(X[order], bounds[order], weight[order])
    assert_allclose(other.params_, fit.params_, atol=1e-8)
    assert other.unique_ == fit.unique_


@pytest.mark.parametrize("penalty", [{}, {"alpha": 0.05}, {"alpha": 0.3, "l1_ratio": 0.4}])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss(loss, penalty):
    seed = LOSSES.index(loss)
    X, bounds = make_data(["plain", "tied", "exact"][seed % 3], 300, 4, seed)
    X, bounds = X * [1, 10, 0.1, 3] + 5, 7 * bounds
    weight = np.random.default_rng(seed).integers(1, 4, 300)
    options = {"margin": 2.0} if loss.startswith("lm") else {"huber_delta": 3.0}
    fit = assert_optimal(X, bounds, weight, loss=loss, **options, **penalty)
    if not penalty and loss != "in":
        total, params = plain_problem(X, bounds, weight, loss=loss, **options)
        assert fit.loss_ == pytest.approx(value_at(total, params, fit.params_))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("brackets", {}),
        ("rare", {"loss": "lm_squared"}),
        ("heavy", {"loss": "mid_huber"}),
        ("sorted", {"loss": "in"}),
        ("one_sided", {"alpha": 0.01, "l1_ratio": 0}),
    ],
)
def test_large_fits_give_the_solver_few_terms_and_reach_the_optimum(kind, options, monkeypatch):
    sizes = []

    def recording(terms, *args):
        sizes.append(len(terms))
        return program.solve_program(terms, *args)

    monkeypatch.setattr(screening, "solve_program", recording)
    assert_optimal(*make_data(kind, 8000, 4, seed=1), **options)
    assert 0 < max(sizes) < 400


@pytest.mark.parametrize("loss", ["lm", "lm_squared", "avgl_huber", "in"])
def test_a_useless_first_guess_costs_only_time(loss, monkeypatch):
    monkeypatch.setattr(screening, "minimise", lambda parts, theta, *_: theta)
    assert_optimal(*make_data("plain", 500, 3, seed=2), loss=loss)


def test_a_sloppy_solver_is_polished_to_the_same_answer(monkeypatch):
    X, bounds = make_data("plain", 400, 4, seed=0)
    model, solve_near = rs.LinearRegressor(alpha=0.01, l1_ratio=0.5), program._solve_near
    expected = model.fit(X, bounds).params_
    monkeypatch.setattr(program, "_solve_near", lambda *a: [x + 1e-4 for x in solve_near(*a)])
    monkeypatch.setattr(program, "minimise", None)  # no second try
    assert_allclose(model.fit(X, bounds).params_, expected, atol=1e-12)


@pytest.mark.parametrize("alpha", [1e-7, 0.06, 800])
def test_extreme_ridge_on_tied_rows_does_not_depend_on_their_order(alpha):
    X, bounds = make_data("tied", 20_000, 9, seed=401)
    bounds += (X @ np.random.default_rng(0).normal(size=9) * 1e4)[:, None]
    model = rs.LinearRegressor(alpha=alpha, l1_ratio=0)
    assert_allclose(
        model.fit(X, bounds).predict(X), model.fit(X[::-1], bounds[::-1]).predict(X), atol=1e-6
    )


def test_a_wrong_answer_from_the_solver_is_never_returned(monkeypatch):
    def wrong(terms, *_):
        return np.ones(terms.size), np.zeros(len(terms))

    monkeypatch.setattr(program, "_solve_near", wrong)
    monkeypatch.setattr(program, "minimise", lambda parts, theta, *_: theta + 1)
    with pytest.raises(ValueError, match="did not reach an exact optimum"):
        rs.LinearRegressor().fit(*make_data("plain", 100, 2, seed=0))


@pytest.mark.parametrize("solver", [None, "highs", "CLARABEL", "SCS", "OSQP", "SCIPY"])
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]])
def test_tied_line(solver, order):
    fit = rs.LinearRegressor(solver=solver).fit(*(np.array(part)[order] for part in LINE))
    assert_allclose(fit.params_, [0, 1], atol=1e-12)
    assert "not unique" in str(fit.summary())


@pytest.mark.parametrize("seed", range(12))
def test_tie_rule_and_uniqueness_against_the_optimal_face(seed):
    X, bounds = make_data(["tied", "noise_free", "brackets"][seed % 3], 12, 2, seed)
    bounds[-1, 1] = np.inf
    fit = rs.LinearRegressor().fit(X, bounds)
    total, params = plain_problem(X, bounds)
    face = [total <= fit.loss_ + 1e-11]
    rows, sides = np.nonzero(np.isfinite(bounds))
    design = np.column_stack([np.ones(12), X])[rows]
    # Nearest means that no point of the face lies downhill, which a linear program can check.
    downhill = design.T @ (bounds[rows, sides] - design @ fit.params_.to_numpy())

    def extreme(direction):
        with np.errstate(invalid="ignore"):  # cvxpy multiplies 0 by an infinite bound
            return cp.Problem(cp.Maximize(direction @ params), face).solve(solver="HIGHS")

    assert extreme(downhill) <= downhill @ fit.params_ + 1e-6
    widths = [extreme(axis) + extreme(-axis) for axis in np.eye(3)]
    assert fit.unique_ == (max(widths) < 1e-6)


def test_losses_that_share_a_minimiser():
    X, bounds = make_data("plain", 200, 3, seed=0)
    design = np.column_stack([np.ones(200), X])
    centre, radius = np.linalg.lstsq(design, bounds @ [[0.5, -0.5], [0.5, 0.5]])[0].T
    for loss in ["mid_mse", "avgl_mse", "sinn", "rann", "crm"]:
        fit = rs.LinearRegressor(loss=loss).fit(X, bounds)
        assert_allclose(fit.params_, centre, atol=1e-11)
    expected = np.column_stack([design @ (centre - radius), design @ (centre + radius)])
    assert_allclose(fit.predict_interval(X), expected, atol=1e-10)
    lm, avgl = (rs.LinearRegressor(loss=loss).fit(X, bounds) for loss in ("lm", "avgl_mae"))
    assert_allclose(lm.params_, avgl.params_)
    with pytest.raises(ValueError, match="predicts a point"):
        lm.predict_interval(X)


def test_rann_radius_pays_for_crossing():
    x = np.linspace(-2, 2, 50)
    radius = np.exp(2 * x)
    fit = rs.LinearRegressor(loss="rann").fit(x[:, None], np.column_stack([x - radius, x + radius]))
    line = cp.Variable(2)
    fitted = line[0] + line[1] * x
    plain_optimum(2 * cp.sum_squares(fitted - radius) + cp.sum_squares(cp.pos(-2 * fitted)))
    assert_allclose(fit.radius_params_, line.value, atol=1e-6)


def test_in_predicts_the_narrowest_band_that_holds_every_interval():
    X, bounds = make_data("plain", 100, 2, seed=0)
    slack = (rs.LinearRegressor(loss="in").fit(X, bounds).predict_interval(X) - bounds) * [-1, 1]
    assert slack.min() == pytest.approx(0, abs=1e-10)


def test_without_an_intercept():
    X, bounds = make_data("plain", 200, 3, seed=0)
    fit = rs.LinearRegressor(fit_intercept=False).fit(X + 4, bounds)
    total, params = plain_problem(X + 4, bounds)
    assert fit.loss_ == pytest.approx(plain_optimum(total, [params[0] == 0]), abs=1e-8)
    assert (fit.intercept_, list(fit.params_.index)) == (0, ["x0", "x1", "x2"])


def test_a_level_that_is_always_open_above_is_named():
    data = pd.DataFrame({"g": list("aabbcc"), "lo": range(6), "hi": [2, 3, None, None, 6, 7]})
    formula = "interval(lo, hi) ~ g"
    with pytest.raises(ValueError, match=r"'g\[T.b\]'.*no upper limit.*'g = b' \(rows 2, 3\)"):
        rs.LinearRegressor(formula).fit(data)
    with pytest.raises(ValueError, match="'g = a'"):
        rs.LinearRegressor(formula).fit(data.assign(g=list("bbaacc")))
    assert rs.LinearRegressor(formula, alpha=0.01).fit(data).loss_ == pytest.approx(0)
    assert rs.LinearRegressor(formula, constraints="g[T.b] <= 9").fit(data).loss_ < 1e-12


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        ([[0, np.inf], [1, np.inf], [0, np.inf], [3, np.inf]], "no upper limit"),
        ([[-np.inf, 0]] * 4, "no lower limit"),
        ([[-np.inf, 0]] * 2 + [[0, np.inf]] * 2, "separate"),
        ([[-np.inf, np.inf]] * 4, "open on both sides"),
        ([[0, 1]] + [[-np.inf, np.inf]] * 3, "no row with a finite bound"),
    ],
)
def test_unlimited_coefficients(bounds, cause):
    with pytest.raises(ValueError, match=cause):
        rs.LinearRegressor().fit(LINE[0], bounds)


def test_open_ends_and_the_losses_that_need_them():
    bounds = np.array([[-np.inf, -2], [-3, -1], [-1, 1], [2, np.inf]])
    assert rs.LinearRegressor().fit(np.empty((4, 0)), bounds).loss_ == pytest.approx(1)
    for loss, rows in [("mid_mse", "rows 0, 3"), ("left_mae", "row 0"), ("right_huber", "row 3")]:
        with pytest.raises(ValueError, match=f"{rows}. The losses 'lm' and 'lm_squared'"):
            rs.LinearRegressor(loss=loss).fit(LINE[0], bounds)
    assert rs.LinearRegressor(loss="left_mse").fit(LINE[0][1:], bounds[1:]).coef_ == pytest.approx(
        2.5
    )


@pytest.mark.parametrize(
    "options",
    [
        *[{"loss": "mae"}, {"loss": "lm_01"}, {"alpha": -1}, {"alpha": []}, {"alpha": "big"}],
        *[{"l1_ratio": 2}, {"margin": np.nan}, {"loss": "mid_mse", "margin": 1}, {"solver": "x"}],
        *[{"huber_delta": 0}, {"cov_type": "HC9"}, {"missing": "ignore"}, {"n_bootstrap": 1}],
        {"alpha": [1, 2], "cv": 9},
    ],
)
def test_bad_arguments_are_named(options):
    name, value = list(options.items())[-1]
    with pytest.raises(ValueError, match="evaluation only" if value == "lm_01" else name):
        rs.LinearRegressor(**options).fit(*LINE)


def test_an_unknown_status_from_highs_is_tried_again(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = rs.simulate.intervals(X[:, 0] + rng.normal(size=200), 2, random_state=0)
    expected, status = rs.LinearRegressor().fit(X, y).coef_, highspy.Highs.getModelStatus
    unknown = [highspy.HighsModelStatus.kUnknown]
    monkeypatch.setattr(
        highspy.Highs, "getModelStatus", lambda own: unknown.pop() if unknown else status(own)
    )
    np.testing.assert_allclose(rs.LinearRegressor().fit(X, y).coef_, expected, atol=1e-8)
    assert not unknown
