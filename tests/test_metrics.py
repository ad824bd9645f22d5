import numpy as np
import pytest
from scipy import optimize, stats
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score

from ritstats import Intervals, metrics

Y, F = np.random.default_rng(0).normal(size=(2, 50))
WEIGHT = np.random.default_rng(1).integers(0, 4, 50)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (metrics.mse, mean_squared_error),
        (metrics.mae, mean_absolute_error),
        (metrics.lm_loss, mean_absolute_error),
        (metrics.lm_squared_loss, mean_squared_error),
        (metrics.interval_r2, r2_score),
        (metrics.pearson, lambda y, f: stats.pearsonr(y, f)[0]),
        (metrics.geometric_mean, lambda y, f: stats.gmean(np.abs(y - f))),
    ],
)
def test_on_true_values(ours, theirs):
    assert ours(Y, F) == pytest.approx(theirs(Y, F))
    assert ours(Y, F, WEIGHT) == pytest.approx(theirs(Y.repeat(WEIGHT), F.repeat(WEIGHT)))


def test_r2_against_a_search_for_the_best_constant():
    target = Intervals(np.where(F > 1, -np.inf, Y), Y + WEIGHT)
    best = optimize.minimize_scalar(lambda c: metrics.lm_squared_loss(target, np.full(50, c))).fun
    expected = 1 - metrics.lm_squared_loss(target, F) / best
    assert metrics.interval_r2(target, F) == pytest.approx(expected)


def test_r2_where_a_constant_is_perfect():
    assert metrics.interval_r2([[0, 2], [1, 3]], [0, 3]) == 1
    assert metrics.interval_r2([[0, 2], [1, 3]], [0, 4]) == 0


def test_an_infinite_prediction_can_be_inside():
    assert metrics.lm_squared_loss([[8, np.inf], [0, 1]], [np.inf, 3]) == 2


def test_touching_brackets_share_no_hit():
    assert metrics.hit_rate([[0, 1], [1, 2]], [1, 1]) == 0.5
    assert metrics.hit_rate(Intervals([0, 1], [1, 2], "both"), [1, 1]) == 1


@pytest.mark.parametrize(
    ("y", "prediction", "cause"),
    [
        ([[0, 0], [1, 2]], [0, 1], "an interval in row 1"),
        ([0, np.nan], [0, 1], "missing in row 1"),
        ([0, 1], [np.nan, 1], "not finite in row 0"),
        ([0, 1], [0], "1 predictions for 2 rows"),
    ],
)
def test_bad_input(y, prediction, cause):
    with pytest.raises(ValueError, match=cause):
        metrics.mse(y, prediction)
