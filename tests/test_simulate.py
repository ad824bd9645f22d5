import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from ritstats import simulate

Y = np.random.default_rng(0).uniform(0, 50, 40_000)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: simulate.intervals(Y, 30, random_state=1),
        lambda: simulate.annotate(Y, 30, random_state=1).intervals,
        lambda: simulate.annotate(Y, 30, proposals="overlapping", random_state=1).intervals,
    ],
)
def test_intervals_are_uniform_over_those_that_hold_y(draw):
    drawn = draw()
    assert drawn.contains(Y).all()
    assert_array_equal(drawn, draw())
    # The gaps to the two ends are uniform on a triangle, as are sorted uniforms' spacings.
    for gap in (Y - drawn.lower, drawn.upper - Y, 30 - drawn.width):
        assert stats.kstest(gap / 30, stats.beta(1, 2).cdf).pvalue > 1e-4


@pytest.mark.parametrize(("proposals", "rate"), [("padded", 30 / 190), ("overlapping", 30 / 130)])
def test_acceptance_rates(proposals, rate):
    counts = simulate.annotate(Y, 30, (0, 50), proposals, random_state=2).n_proposals
    assert abs(counts.mean() - 1 / rate) < 4 * stats.sem(counts)


def test_clipping():
    free, clipped = (simulate.intervals(Y, 30, bounds, 3) for bounds in (None, (0, None)))
    assert_array_equal(clipped, np.maximum(free, 0))


@pytest.mark.parametrize("closed", ["left", "right"])
def test_brackets_equal_pandas_cut(closed):
    y, edges = np.round(Y[:500]), [-np.inf, 10, 20, 35, np.inf]
    cut = pd.IntervalIndex(pd.cut(y, edges, right=closed == "right"))
    assert_array_equal(simulate.brackets(y, edges, closed), np.column_stack([cut.left, cut.right]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: simulate.intervals([1], 0), "q must be"),
        (lambda: simulate.intervals([1, np.nan], 1), "row 1"),
        (lambda: simulate.intervals([1, 9], 1, bounds=(0, 5)), "outside the bounds.*row 1"),
        (lambda: simulate.intervals([1], 1, bounds=(5, 0)), "in that order"),
        (lambda: simulate.brackets([9], [0, 5]), "outside the edges"),
        (lambda: simulate.annotate(Y, 1e-6), "the limit is"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize(
    "draw",
    [
        lambda y: simulate.intervals(y, 2, random_state=0),
        lambda y: simulate.annotate(y, 2, random_state=0).intervals,
        lambda y: simulate.brackets(y, range(51)),
    ],
)
def test_intervals_join_the_rows_that_they_were_drawn_for(draw):
    frame = pd.DataFrame({"y": Y[:50]}).sort_values("y")
    joined = frame.join(draw(frame["y"]).to_frame())
    assert joined["y"].between(joined["lower"], joined["upper"]).all()
