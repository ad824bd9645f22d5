import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs


def curves(ax):
    return {line.get_label(): line.get_data() for line in ax.lines if line.get_gid() == "curve"}


def test_a_curve_for_each_profile(lognormal, anes):
    drawn = curves(rs.plots.survival(lognormal, anes, by="educ", at={"educ": [2, 6], "age": 40}))
    times, survival = drawn["educ = 6"]
    assert (list(drawn), times[0], times[-1]) == (["educ = 2", "educ = 6"], 0, 105_000)
    assert_allclose(survival, lognormal.predict_survival({"age": [40], "educ": [6]}, times)[0])


@pytest.mark.parametrize("what", ["incidence", "hazard"])
def test_profiles_with_their_bands(lognormal, anes, what):
    profiles, times = pd.DataFrame({"age": [30, 50], "educ": 4}), [1e4, 3e4, 6e4]
    ax = rs.plots.survival(lognormal, anes, profiles=profiles, what=what, times=times)
    if what == "hazard":
        band = lognormal.predict_hazard(profiles, times, 0.95).loc[1]
    else:
        band = 1 - lognormal.predict_survival(profiles, times, 0.95).loc[1]
    assert_allclose(curves(ax)["age = 50"][1], band["estimate"])
    shade = [each for each in ax.collections if each.get_gid() == "band"][1]
    assert_allclose(
        np.unique(shade.get_paths()[0].vertices[:, 1]), np.unique(band[["lower", "upper"]])
    )


def test_a_posterior_has_curves_and_ratios(multilevel, lognormal, anes):
    ax = rs.plots.survival(multilevel, anes, what="hazard", times=[1e4, 5e4])
    assert "the average over PID; 95% credible" in ax.get_legend().get_title().get_text()
    assert_allclose(multilevel.time_ratios(), lognormal.time_ratios(), atol=0.02)


def test_a_point_model_is_refused(linear, anes):
    with pytest.raises(ValueError, match="predicts a point"):
        rs.plots.survival(linear, anes)
