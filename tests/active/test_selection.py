import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import zscore

from ritstats.active import select
from ritstats.active.median import subsample
from tests.active.plain import POOLS, cost, distances

METHODS = ["greedy", "local_search", "exact"]
X = np.random.default_rng(0).normal(size=(60, 3))


def rows(data, **options):
    return select(data, 6, **options).indices.tolist()


@pytest.mark.parametrize("objective", ["median", "center"])
@pytest.mark.parametrize("method", METHODS)
def test_copies_fill_up_a_choice(method, objective):
    found = select([[3, 3]] * 5 + [[7, 7]] * 5, 6, method=method, objective=objective)
    assert len(set(found.indices)) == 6
    assert found.indices.min() < 5 <= found.indices.max()
    assert found.cost == 0


@pytest.mark.parametrize("objective", ["median", "center"])
@pytest.mark.parametrize("method", METHODS)
def test_every_row_can_be_chosen(method, objective):
    for data in (X[:5], np.ones((5, 2)), X[[0, 0, 1, 1, 2]]):
        assert sorted(select(data, 4, [0], method, objective).indices) == [1, 2, 3, 4]
    assert select([[1.0]], 1, method=method, objective=objective).indices.tolist() == [0]
    assert select(X[[0, 1, 2, 0, 1, 2]], 2, [0, 1, 2], method, objective, certify=True).optimal


def test_swaps_mend_greedys_first_step():
    x = [0, 0.1, 0.2, 10, 10.1, 10.2]
    assert select(x, 2, method="greedy", standardize=False).cost == pytest.approx(0.5)
    for method in ("local_search", "exact"):
        found = select(x, 2, method=method, standardize=False)
        assert (found.indices.tolist(), found.cost) == ([1, 4], pytest.approx(0.4))


def test_the_result():
    frame = pd.DataFrame(X, index=[f"r{i % 50}" for i in range(60)])
    found, D = select(frame, 6, [3, 8]), distances(zscore(X))
    assert list(found.labels) == list(frame.index[found.indices])
    assert found.cost == pytest.approx(cost(D, [3, 8, *found.indices]), rel=1e-12)
    assert found.reduction == pytest.approx(cost(D, [3, 8]) - found.cost)
    assert (found.method, found.gap, found.optimal, len(found)) == ("exact", 0, True, 6)
    large = select(POOLS["plane"](np.random.default_rng(0), 400), 3)
    assert (large.method, large.reduction, large.gap) == ("local_search", None, None)
    assert not large.optimal
    assert not large.sampled


def test_labelled_rows_by_mask_or_position():
    mask = np.isin(np.arange(60), [1, 5])
    forms = [[5, 1, 1], {1, 5}, mask, list(mask), pd.Series(mask, dtype="boolean"), pl.Series(mask)]
    assert len({tuple(rows(X, labeled=form)) for form in forms}) == 1
    assert rows(X, labeled=[]) == rows(X, labeled=np.zeros(60, bool)) == rows(X)


@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e30, 1e200])
def test_units_and_origin_do_not_matter(scale):
    assert rows(X * [scale, 1, 3] + [0, 1.57e9, 0]) == rows(X)
    for data, metric in [(X, "l1"), (X, "euclidean"), (distances(X), "precomputed")]:
        plain, scaled = (select(data * s, 6, metric=metric, standardize=False) for s in (1, scale))
        assert scaled.indices.tolist() == plain.indices.tolist()
        assert scaled.cost / scale == pytest.approx(plain.cost)


def test_constant_columns_are_ignored():
    almost = np.where(X[:, 0] > 0, 0.1 + 0.2, 0.3)
    assert rows(pd.DataFrame(X).assign(one=0.1, almost=almost, text="a")) == rows(X)


def test_text_becomes_indicators():
    colour = np.random.default_rng(1).choice(["red", "green", "blue"], 60)
    frame = pd.DataFrame({"a b": X[:, 0], "I(1+1)": X[:, 1] > 0, "colour": colour})
    expected = rows(pd.get_dummies(frame).to_numpy(float))
    assert expected != rows(frame.drop(columns="colour"))
    for form in (frame, frame.convert_dtypes(), frame.astype({"colour": "category"})):
        assert rows(form) == expected
    assert rows(pl.DataFrame(frame.to_dict("list"))) == expected


def test_embeddings_as_arrays_or_as_a_column():
    vectors = np.random.default_rng(2).normal(size=(60, 48)).astype(np.float32)
    vectors.flags.writeable = False
    options = {"metric": "cosine", "standardize": False}
    expected = rows(distances(vectors, "cosine"), metric="precomputed")
    column = pd.Series(list(vectors), name="text")
    for form in (vectors, np.asfortranarray(vectors), column, column.to_frame()):
        assert rows(form, **options) == expected
    for cells in (vectors, vectors.tolist()):
        assert rows(pl.DataFrame({"text": cells}), **options) == expected


def test_the_input_is_not_changed():
    for data, metric in [(np.asfortranarray(X), "l1"), (distances(X) + 1e-9, "precomputed")]:
        before = data.copy()
        select(data, 3, metric=metric)
        assert (data == before).all()


def with_value(value):
    data = pd.DataFrame(X.copy(), columns=["a", "b", "c"], index=range(100, 160))
    data.iloc[7, 1] = value
    return data


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 61}, "k is 61, but only 60"),
        ({"k": 59, "labeled": [0], "exclude": [1]}, "only 58"),
        ({"k": 0}, "k must be a whole number"),
        ({"k": 0.1}, "k must be a whole number"),
        ({"X": with_value(np.nan)}, r"'b' is missing \(NaN\) in row 7 .*107"),
        ({"X": with_value(np.inf).to_numpy()}, "'x1' is infinite .* row 7"),
        ({"X": np.empty((0, 3))}, "at least one row"),
        ({"X": np.ones((4, 3, 2))}, "2-D"),
        ({"X": pd.DataFrame({"id": [f"id{i}" for i in range(1001)]})}, "'id' has 1,001 different"),
        ({"X": pd.DataFrame({"v": [[1, 2], [3], [4, 5]]})}, "vector of 2 numbers .* row 1"),
        ({"labeled": [60]}, "has 60, but the positions in X are 0 to 59"),
        ({"labeled": [-1]}, "has -1"),
        ({"labeled": [True, False]}, r"shape \(60,\)"),
        ({"labeled": ["r1"]}, "get_indexer"),
        ({"labeled": [0, 1] * 30}, r"astype\(bool\)"),
        ({"method": "pam"}, "method must be one of"),
        ({"objective": "mean"}, "objective must be one of"),
        ({"metric": "l3"}, "metric must be one of"),
        ({"time_limit": -1}, "time_limit"),
        ({"metric": "precomputed"}, "square"),
        ({"X": -distances(X), "metric": "precomputed"}, "negative"),
        ({"X": np.exp(-distances(X)), "metric": "precomputed"}, "similarities"),
        (
            {"X": [[1, 2], [0, 0], [3, 1]], "metric": "cosine", "standardize": False},
            "zero in row 1",
        ),
        ({"method": "exact", "max_swaps": 1}, "do not apply"),
        ({"sample_size": 2}, "sample_size must be a whole number of at least 3"),
        ({"sample_size": 20, "certify": True}, "sample_size=60"),
        ({"sample_size": 20, "objective": "center"}, "does not apply"),
        ({"X": np.arange(1e5), "method": "exact"}, 'limit of 5,000 .*"local_search" or "greedy"'),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        select(**{"X": X, "k": 3, **arguments})


@pytest.mark.parametrize("n", [20_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_few_centres_need_little_memory(n):
    data = POOLS["plane"](np.random.default_rng(3), n)
    select(data[:5000], 1)  # compile first
    tracemalloc.start()
    found = select(data, 5, standardize=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500 * n
    assert found.cost == pytest.approx(cdist(data, data[found.indices], "cityblock").min(1).sum())
    assert not found.sampled


def test_a_sampled_search_says_so_and_comes_close(monkeypatch):
    data = POOLS["normal"](np.random.default_rng(4), 4000)[:, :4]
    data[-4:] += 300  # a small group that a plain sample would miss
    whole = select(data, 20, [0], standardize=False)
    found = select(data, 20, [0], standardize=False, sample_size=400, exclude=range(1, 2000))
    assert "sampled candidates" in repr(found)
    assert 300 < found.sample_size < 500
    assert 2000 <= found.indices.min() < 3996 <= found.indices.max()
    nearest = cdist(data, data[[0, *found.indices]], "cityblock").min(axis=1)
    assert found.cost == pytest.approx(nearest.sum())
    assert found.cost < 1.03 * whole.cost
    for metric in ("euclidean", "cosine"):
        whole, found = (select(data, 20, metric=metric, sample_size=size) for size in (None, 400))
        assert found.cost < 1.05 * whole.cost
    monkeypatch.setattr(subsample, "_MOST_WORK", 1e6)
    assert select(data, 20).sampled
    assert not select(data, 20, sample_size=4000).sampled


def test_labels_of_a_shuffled_frame_are_not_taken_for_positions():
    frame = pd.DataFrame(X).sample(frac=1, random_state=0)
    first = select(frame, 2)
    with pytest.raises(ValueError, match=r"pandas Index.*get_indexer"):
        select(frame, 2, first.labels)
    with pytest.raises(ValueError, match="another order"):
        select(frame, 2, pd.Series(X[:, 0] > 1))
    assert rows(frame, labeled=first) == rows(frame, labeled=first.indices)
    assert rows(X, labeled=pd.Index([3, 1])) == rows(X, labeled=[3, 1])
    mask = frame[0] > 1
    assert rows(frame, labeled=mask) == rows(frame.to_numpy(), labeled=mask)


@pytest.mark.parametrize("method", ["greedy", "local_search", "exact"])
@pytest.mark.parametrize("apart", [0, 0.01])
def test_ties_do_not_favour_the_top_of_a_sorted_file(method, apart):
    x = np.r_[np.arange(100), np.arange(100) + apart]  # either row of a pair serves both alike
    chosen = select(x, 100, method=method).indices
    assert len(set(chosen % 100)) == 100
    assert 30 < np.count_nonzero(chosen < 100) < 70
