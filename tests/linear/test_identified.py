from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from tests.linear.plain import make_data


@pytest.mark.parametrize("seed", range(3))
def test_limits_equal_brute_force_over_the_corners(seed):
    X, bounds = make_data("exact", 9, 2, seed)
    weight = np.random.default_rng(seed).integers(1, 4, 9)
    root = np.sqrt(weight)[:, None]
    corners = np.array(list(product(*bounds))).T
    fits = np.linalg.lstsq(np.column_stack([np.ones(9), X]) * root, corners * root)[0]
    expected = np.column_stack([fits.min(axis=1), fits.max(axis=1)])
    assert_allclose(rs.identified_set(X, bounds, sample_weight=weight), expected)


def test_open_ends_need_bounds():
    data = pd.DataFrame({"x": [0, 0, 1, 1], "lo": [None, 1, 2, 3], "hi": [1, 2, 3, None]})
    with pytest.raises(ValueError, match=r"rows 0, 3.*bounds="):
        rs.identified_set("interval(lo, hi) ~ x", data)
    limits = rs.identified_set("interval(lo, hi) ~ x", data, bounds=(0, 7))
    assert_allclose(limits, [[0.5, 1.5], [1, 4.5]])
    with pytest.raises(ValueError, match=r"outside bounds.*row 3"):
        rs.identified_set(data[["x"]], data[["lo", "hi"]], bounds=(0, 2.5))
