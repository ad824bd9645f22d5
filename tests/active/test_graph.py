import numpy as np
import pandas as pd
import pytest

from ritstats.active import BipartiteGraph, select
from tests.active.plain import POOLS, cost, distances


@pytest.mark.parametrize("kind", POOLS)
def test_equals_the_distance_matrix(kind):
    rng = np.random.default_rng(0)
    X, labeled = POOLS[kind](rng, 400), np.sort(rng.choice(400, 150, replace=False))
    D, graph = distances(X), BipartiteGraph(X, labeled, standardize=False)
    expected = labeled[D[:, labeled].argmin(axis=1)]
    expected[labeled] = labeled
    assert graph.nearest.tolist() == expected.tolist()
    assert graph.uncertainty == pytest.approx(D[:, labeled].min(axis=1), rel=1e-12)
    more = np.setdiff1d(range(30), labeled)
    assert graph.reduction(more) == pytest.approx(cost(D, labeled) - cost(D, [*labeled, *more]))
    together = BipartiteGraph(X, [*labeled, *more], standardize=False)
    assert graph.with_labels(more).nearest.tolist() == together.nearest.tolist()
    assert graph.labeled.sum() == 150


def test_figure_1_of_the_paper():
    # Labelling the last row removes its own 9, and takes another row from 7 to 4.
    D = np.array([[0, 2, 7, 9], [2, 0, 8, 10], [7, 8, 0, 4], [9, 10, 4, 0]])
    assert BipartiteGraph(D, [0], metric="precomputed").reduction([3]) == 12


def test_agrees_with_select_and_names_rows_by_the_index():
    frame = pd.DataFrame(
        POOLS["plane"](np.random.default_rng(1), 26), index=list("abcdefghijklmnopqrstuvwxyz")
    )
    graph, found = BipartiteGraph(frame, [1, 2]), select(frame, 4, [1, 2])
    assert graph.reduction(found.indices) == pytest.approx(found.reduction)
    center = select(frame, 4, [1, 2], objective="center")
    assert graph.with_labels(center.indices).largest == pytest.approx(center.cost)
    edges = graph.to_frame()
    assert set(edges["nearest"]) == {"b", "c"} == set(frame.index) - set(edges.index)
    assert edges["uncertainty"].sum() == pytest.approx(graph.total)


def test_without_labels():
    graph = BipartiteGraph([0.0, 1.0, 5.0], standardize=False)
    assert graph.total == np.inf
    assert graph.to_frame()["nearest"].isna().all()
    assert graph.with_labels([1]).total == 5
    with pytest.raises(ValueError, match="infinite"):
        graph.reduction([1])


def test_later_edits_to_a_matrix_of_distances_change_nothing():
    matrix = np.abs(np.subtract.outer([0.0, 7, 9], [0, 7, 9]))
    graph = BipartiteGraph(matrix, [0], metric="precomputed")
    matrix[:] = 0
    assert graph.reduction([2]) == 14
