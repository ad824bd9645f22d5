import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs


def test_exact_and_open_above_rows_give_kaplan_meier():
    rng = np.random.default_rng(0)
    y, limit = rng.integers(1, 40, 300).astype(float), rng.integers(1, 50, 300)
    seen, time = y <= limit, np.minimum(y, limit)
    expected = stats.ecdf(stats.CensoredData.right_censored(time, ~seen)).sf
    estimate = rs.turnbull(np.c_[time, np.where(seen, time, np.inf)])
    assert_allclose(estimate.survival(time[seen]), expected.evaluate(time[seen]), atol=1e-8)


@pytest.mark.parametrize("closed", ["right", "left", "both", "neither"])
@pytest.mark.parametrize("seed", range(5))
def test_no_distribution_on_a_fine_grid_does_better(seed, closed):
    rng = np.random.default_rng(seed)
    lower = rng.integers(0, 12, 60).astype(float)
    upper, weight = lower + rng.choice([0, 1, 2, 5, np.inf], 60), rng.integers(1, 4, 60)
    lower[(upper < np.inf) & (rng.random(60) < 0.1)] = -np.inf
    y = rs.Intervals(lower, upper, closed)
    estimate = rs.turnbull(y, weight)

    def covers(points):
        return np.column_stack([y.contains(np.full(60, point)) for point in points])

    inside = (np.maximum(estimate.lower, -9) + np.minimum(estimate.upper, 99)) / 2
    probability = covers(inside) @ estimate.probability
    assert estimate.llf == pytest.approx(weight @ np.log(probability))
    # Moving mass towards any point cannot raise a concave likelihood that is at its maximum.
    assert (weight / probability @ covers(np.arange(-1, 20, 0.5))).max() < weight.sum() * (1 + 1e-9)


def test_touching_brackets_share_mass_only_if_closed_on_both_sides():
    lower, upper = [0, 10, 10, 10], [10, 20, 20, 20]
    assert_allclose(rs.turnbull(np.c_[lower, upper]).probability, [0.25, 0.75])
    shared = rs.turnbull(rs.Intervals(lower, upper, closed="both")).to_frame()
    assert shared[["lower", "upper", "probability"]].to_numpy().tolist() == [[10, 10, 1]]


def test_what_is_only_bounded_inside_a_cell():
    estimate = rs.turnbull([[None, 10], [10, 20], [10, 20], [25, 25]])
    assert_allclose(estimate.cdf([10, 15, 22, 25, np.nan]), [0.25, np.nan, 0.75, 1, np.nan])
    assert estimate.cdf(15, "lower") == pytest.approx(estimate.survival(15, "lower")) == 0.25
    assert list(estimate.quantile([0.25, 0.5])) == [(-np.inf, 10), (10, 20)]
    assert estimate.mean_bounds() == pytest.approx((-np.inf, 18.75))
    assert estimate.mean_bounds((0, None)) == pytest.approx((11.25, 18.75))
    assert "Turnbull" in repr(estimate)
    assert "<table>" in estimate._repr_html_()


def test_single_rows_weights_and_missing_targets():
    assert rs.turnbull([[-np.inf, np.inf]]).probability.tolist() == [1]
    assert_allclose(rs.turnbull([1, 2, 3], [1e-9, 0, 3e-9]).probability, [0.25, 0.75])
    with pytest.raises(ValueError, match="the target in row 1"):
        rs.turnbull([1, np.nan, 3])
    assert rs.turnbull([1, np.nan, 3], missing="drop").cdf(2) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("second", "call"),
    [
        ([1, 0, 1], "from_status"),
        ([True, False, True], "from_status"),
        ([2, 1, 2], "from_status"),
        ([6, np.nan, 9], r"Intervals\(lower, upper\)"),
    ],
)
def test_half_of_a_target_is_not_taken_for_weights(second, call):
    with pytest.raises(ValueError, match=call):
        rs.turnbull([5, 7, 8], second)
    assert_allclose(rs.turnbull([5, 7, 8], [3, 1, 4]).probability, [3 / 8, 1 / 8, 4 / 8])
    assert_allclose(rs.turnbull([5, 7, 8], sample_weight=[2, 1, 2]).probability, [0.4, 0.2, 0.4])
