"""Every form of a target, and every kind of row."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ritstats as rs
from tests.contract.models import BOUNDS, COVARIATES, FORMULA, assert_same, fitted


def test_every_form_of_target(model, data):
    X, bounds = data[["x"]], data[BOUNDS]
    cut = pd.cut(data["lo"], [-np.inf, -1, 0, 1, np.inf])
    edges = np.array([[cell.left, cell.right] for cell in cut])
    for reference, forms in [
        (bounds.to_numpy(), [bounds, rs.Intervals(data["lo"], data["hi"]), pl.from_pandas(bounds)]),
        (data[["lo", "lo"]].to_numpy(), [data["lo"], list(data["lo"]), pl.Series(data["lo"])]),
        (edges, [cut, cut.array, list(cut), pd.IntervalIndex(cut), edges.tolist()]),
    ]:
        expected = model().fit(X, reference).predict(X)
        assert expected.shape == (90,)
        assert np.corrcoef(expected, data["lo"])[0, 1] > 0.5
        for form in forms:
            assert_same(model().fit(X, form).predict(X), expected)
    frame = data.assign(interval=cut, text=cut.astype(str))
    for formula in ["interval ~ x", "interval(interval) ~ x", "interval(text) ~ x"]:
        assert_same(model(formula).fit(frame).predict(frame), expected)


@pytest.mark.parametrize(
    ("lower", "upper", "kinds", "limits"),
    [
        (
            [np.nan, 50, 100],
            [50, 100, np.nan],
            "interval-censored, 20 left-censored, 20 right-censored",
            (50, 100),
        ),
        (
            [-np.inf, -3, -1, 2],
            [-2, -1, 1, np.inf],
            "40 interval-censored, 20 left-censored",
            (-2, 2),
        ),
        (
            [-np.inf] * 3 + [1, 1, 3],
            [1, 3, 3] + [np.inf] * 3,
            "60 left-censored, 60 right-censored",
            (1, 3),
        ),
        ([1, 2, 3, -np.inf], [1, 2, 3, np.inf], "60 exact, 20 open on both sides", (1, 3)),
    ],
)
def test_rows_of_any_kind_without_covariates(model, lower, upper, kinds, limits):
    frame = pd.DataFrame({"lo": lower * 20, "hi": upper * 20})
    fit = model("interval(lo, hi) ~ 1").fit(frame)
    assert limits[0] <= fit.predict(frame[:1]).item() <= limits[1]
    if model.name != "ConformalRegressor":  # it counts its calibration rows
        assert kinds in fit.summary().facts["Rows"]


def test_rows_that_are_all_open_above_have_no_answer_but_a_posterior(model, data):
    data["hi"] = np.inf
    if model.name == "BayesianRegressor":
        assert "prior alone" in " ".join(model(FORMULA).fit(data).summary().notes)
    else:
        with pytest.raises(ValueError, match=r"right-censored|no upper|upper end"):
            model(FORMULA).fit(data)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ([[0, 1]] * 4 + [[3, -1]], r"above the upper bound in row 4, as in \(3, -1\)"),
        (np.zeros((5, 3)), r"\(5, 3\)"),
        (np.zeros((2, 5)), r"\(2, 5\)"),
        (np.zeros((4, 2)), "4 rows, but the data have 5"),
        ([1, 2, 3, 4, np.inf], "infinite in row 4"),
        (["1-2"] * 5, "Intervals.parse"),
        ([[0, 1]] * 4 + [[1]], "differ in length"),
        (None, "requires y"),
        (pd.DataFrame({"y_hi": [1] * 5, "y_lo": None}), "lower bound first"),
    ],
)
def test_bad_targets(model, target, cause):
    with pytest.raises(ValueError, match=cause):
        model().fit(np.arange(5.0)[:, None], target)


def test_typed_brackets_keep_their_meaning_in_a_subset(model, data):
    data["t"] = np.random.default_rng(0).choice(["$500k-1m", "1m-2m", "2m-5m", "5m+"], 90)
    fit, rows = model("interval(t) ~ x").fit(data), (data["t"] > "1").to_numpy()
    assert fit.score(data[rows]) == fit.score(data[rows], rs.Intervals.parse(data["t"])[rows])


def test_codes_for_open_ends(model, data):
    top = data["hi"] > 2
    coded = model("interval(lo, hi, na_values=999) ~ x").fit(
        data.assign(hi=data["hi"].mask(top, 999))
    )
    blank = model("interval(lo, hi) ~ x").fit(data.assign(hi=data["hi"].mask(top)))
    assert_same(coded.predict(data), blank.predict(data))


def test_a_target_in_another_order_is_refused(model, data):
    X, y = data[COVARIATES], data[BOUNDS][::-1]
    for target in (y, rs.Intervals(y["lo"], y["hi"])):
        with pytest.raises(ValueError, match=r"index of y .* another order"):
            model().fit(X, target)
    fit = model().fit(X, y.loc[X.index])
    assert_same(fit.predict(X), fitted(model, None).predict(X))
    with pytest.raises(ValueError, match="another order"):
        fit.score(X, y)
    if hasattr(fit, "predict_probability") and model.name != "NeuralRegressor":
        with pytest.raises(ValueError, match="another order"):
            fit.predict_probability(X, lower=y["lo"])


def test_a_formula_without_a_left_side_takes_y(model, data):
    fit = model("~ x + k + flag + g").fit(data, data[BOUNDS])
    assert_same(fit.predict(data), fitted(model).predict(data))
    assert fit.score(data, data[BOUNDS]) == pytest.approx(fitted(model).score(data))
