import pytest
from numpy.testing import assert_allclose

import ritstats as rs

from .drawn import band, curve, legend, segments, ticks


def test_groups_go_down_the_side_with_their_intervals(lognormal):
    found = lognormal.margins("gini", over="vote")
    ax = rs.plots.margins(found.rename(index=str))
    assert ticks(ax.yaxis) == [str(each) for each in found.index]
    assert_allclose(curve(ax, gid="estimate")[0], found.estimate)
    assert_allclose(segments(ax, "limits")[:, :, 0], found[["lower", "upper"]])
    assert ax.get_xlabel() == "Gini coefficient"


def test_many_values_of_a_covariate_make_a_curve_for_each_group(lognormal):
    found = lognormal.margins("median", "vote", {"age": range(20, 80, 4)})
    ax, last = rs.plots.margins(found), found.loc[found.index[-1][0]]
    assert len(legend(ax)) == 2
    assert_allclose(curve(ax, 1, "estimate"), [last.index, last.estimate])
    assert_allclose(band(ax, 1, "limits"), [last.lower, last.upper])


def test_a_fit_in_place_of_its_margins_is_refused(lognormal):
    with pytest.raises(TypeError, match=r"fit\.margins"):
        rs.plots.margins(lognormal)
