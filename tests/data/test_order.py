"""Pandas inputs that pair in one way by index and in another by position are refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score

import ritstats as rs
from tests.likelihood.made import FORMULA, survey

DF = survey(60)
MIXED = DF.sample(frac=1, random_state=0)
X, Y, OTHER_Y = DF[["x", "z"]], DF[["lo", "hi"]], MIXED[["lo", "hi"]]


def fit(*arguments, **options):
    return rs.LikelihoodRegressor().fit(*arguments, **options)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("y", lambda: fit(X, OTHER_Y)),
        ("y", lambda: fit(X, rs.Intervals(MIXED.lo, MIXED.hi))),
        ("y", lambda: fit(dict(X), OTHER_Y)),
        ("y", lambda: rs.LinearRegressor().fit(X, MIXED.x)),
        ("y", lambda: fit(X, OTHER_Y, MIXED.w, cluster=MIXED.town)),
        ("y", lambda: rs.identified_set(X, OTHER_Y, (-9, 9))),
        ("y", lambda: fit(X, Y).score(X, OTHER_Y)),
        ("y", lambda: fit(X, Y).impute(X, OTHER_Y)),
        ("y", lambda: rs.log_likelihood_scorer(fit(X, Y), X, OTHER_Y)),
        ("y", lambda: rs.metrics.lm_scorer(fit(X, Y), X, OTHER_Y)),
        ("sample_weight", lambda: fit(X, Y, MIXED.w)),
        ("sample_weight", lambda: fit(X.to_numpy(), Y, MIXED.w)),
        ("sample_weight", lambda: fit(X, Y).score(X.to_numpy(), Y, MIXED.w)),
        ("sample_weight", lambda: rs.turnbull(Y, MIXED.w)),
        ("survey_weight", lambda: rs.LinearRegressor(FORMULA).fit(DF, survey_weight=MIXED.w)),
        ("cluster", lambda: fit(X, Y.to_numpy(), cluster=MIXED.town)),
        ("offset", lambda: fit(X, Y, offset=DF.w).predict(X, offset=MIXED.w)),
        ("column 'z'", lambda: fit({"x": DF.x, "z": MIXED.z}, Y)),
        ("upper", lambda: rs.Intervals(DF.x - 9, MIXED.x + 9)),
        ("answers", lambda: rs.Intervals.from_bids(DF.z, MIXED.x > 0)),
        ("prediction", lambda: rs.metrics.mse(DF.x, MIXED.x)),
    ],
)
def test_the_same_labels_in_another_order_are_refused(name, call):
    with pytest.raises(ValueError, match=f"The index of {name} .* another order"):
        call()


@pytest.mark.parametrize(
    "index",
    [
        DF.index.astype(str),
        DF.index // 2,
        pd.MultiIndex.from_product([range(30), ["a", "b"]]),
        pd.date_range("2020", periods=60),
    ],
)
def test_labels_of_any_kind(index):
    own_X, own_y, expected = X.set_axis(index), Y.set_axis(index), fit(X, Y).params_
    with pytest.raises(ValueError, match="another order"):
        fit(own_X, Y.set_axis(index[::-1]))
    for y in (own_y, Y):  # other labels say nothing of the order
        assert_array_equal(fit(own_X, y).params_, expected)


def test_rows_without_labels_pair_by_position():
    mixed = MIXED[["x", "z"]]
    expected = fit(mixed, OTHER_Y).coef_
    for rows in (mixed.to_numpy(), pl.from_pandas(mixed), dict(mixed)):
        np.testing.assert_allclose(fit(rows, OTHER_Y).coef_, expected)


def test_the_advice_gives_the_right_fit():
    expected = fit(X, Y).params_
    with pytest.raises(ValueError, match=r"\.loc\[index\].*\.to_numpy\(\)"):
        fit(X, OTHER_Y)
    assert_array_equal(fit(X, OTHER_Y.loc[X.index]).params_, expected)
    sorted_X, reset_y = MIXED[["x", "z"]], OTHER_Y.reset_index(drop=True)
    with pytest.raises(ValueError, match="another order"):
        fit(sorted_X, reset_y)
    np.testing.assert_allclose(fit(sorted_X, reset_y.to_numpy()).params_, expected)


def test_different_rows_dropped_from_each_are_refused():
    a, b = X.drop(3), Y.drop(40)
    with pytest.raises(ValueError, match=r"label 4 in different positions.*a\.align\(b, join="):
        fit(a, b)
    a, b = a.align(b, join="inner", axis=0)
    assert_array_equal(fit(a, b).params_, fit(X.drop([3, 40]), Y.drop([3, 40])).params_)
    fit(X.drop(3), Y.drop(3).reset_index(drop=True))  # a default index names no rows


def test_a_search_cannot_hide_another_order_by_splitting():
    with pytest.raises(ValueError, match="different positions"):
        cross_val_score(rs.LinearRegressor(), X, OTHER_Y, error_score="raise")
