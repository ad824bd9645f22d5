import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist

import ritstats as rs

from .drawn import legend, note, points, segments

X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)) * [1, 10, 100], columns=[*"abc"])
STANDARD = ((X - X.mean()) / X.std(ddof=0)).to_numpy()


def test_each_edge_ends_at_the_nearest_label_in_the_whole_space():
    found = rs.active.select(X, 4, labeled=[0, 1], method="greedy")
    ax = rs.plots.selection(found, X, [0, 1], coordinates=["c", "a"])
    place, centres = X[["c", "a"]].to_numpy(), np.array([0, 1, *found.indices])
    rest = np.setdiff1d(range(60), centres)
    nearest = centres[cdist(STANDARD[rest], STANDARD[centres], "cityblock").argmin(axis=1)]
    assert_allclose(segments(ax, "edges"), np.stack([place[rest], place[nearest]], axis=1))
    assert_allclose(points(ax, "chosen").T, place[np.sort(found.indices)])
    assert legend(ax) == ["unlabelled", "labelled (2)", "chosen (4)"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")


def test_more_columns_are_projected_on_principal_components():
    ax = rs.plots.selection([], X)
    left, values, _ = np.linalg.svd(STANDARD, full_matrices=False)
    assert_allclose(pdist(points(ax, "unlabelled").T), pdist((left * values)[:, :2]))
    assert f"{values[0] ** 2 / (values**2).sum():.0%}" in ax.get_xlabel()


def test_a_large_pool_is_sampled_but_keeps_every_label():
    ax = rs.plots.selection([3, 4, 5], X, max_rows=10)
    assert (len(segments(ax, "edges")), points(ax, "chosen").shape[1]) == (10, 3)
    assert note(ax) == "a random 10 of 57 unlabelled rows"


def test_refusals():
    with pytest.raises(ValueError, match="that select was given"):
        rs.plots.selection(rs.active.select(X, 4, labeled=[0, 1], method="greedy"), X)
    with pytest.raises(ValueError, match="Pass coordinates="):
        rs.plots.selection([0], cdist(X, X), metric="precomputed")
