"""What counts as one observation, and the splits that follow from it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import ritstats as rs
from ritstats.data.sample import read_sample
from ritstats.sampling.folds import Units, merge_repeats
from ritstats.sampling.repeats import number_rows

EDGES = [-np.inf, -1.5, -0.5, 0.5, 1.5, np.inf]


def people(levels, n=600, noise=1.0, seed=0):
    """Three covariates with so many levels each, or continuous ones, and y in five brackets."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3)) if levels is None else rng.integers(levels, size=(n, 3))
    y = (X[:, 0] - X[:, 0].mean()) / X[:, 0].std() + noise * rng.normal(size=n)
    return X.astype(float), np.array(rs.simulate.brackets(y, EDGES))


def units_of(X, y, times=None, **options):
    rows = np.arange(len(X)) if times is None else np.arange(len(X)).repeat(times)
    return Units.of(read_sample(X[rows], y[rows], **options)), rows


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("levels", [2, 4, 10, 25])
def test_people_who_share_discrete_covariates_are_split(levels, seed):
    assert len(units_of(*people(levels, seed=seed))[0]) == 600


@pytest.mark.parametrize("times", [2, 3, 12, np.arange(600) % 3 + 1, np.r_[9, np.ones(599, int)]])
def test_copies_share_a_fold(times):
    units, person = units_of(*people(None), times)
    assert_array_equal(units.unit, person)
    tests = units.folds(5, np.random.default_rng(0))
    assert_array_equal(tests.sum(axis=0), 1)
    assert [units.count(test) for test in tests] == [120] * 5
    assert pd.Series(tests.argmax(axis=0)).groupby(person).nunique().max() == 1


@pytest.mark.parametrize("times", [2, 3])
@pytest.mark.parametrize("levels", [4, 6, 10])
def test_a_repeated_table_of_discrete_covariates_keeps_its_people(levels, times):
    X, y = people(levels)
    assert len(units_of(X, y, times)[0]) == 600
    assert len(units_of(X, y, sample_weight=np.full(600, times))[0]) == 600


def test_a_few_large_groups_are_split_even_if_each_has_one_bracket():
    dose = np.arange(200.0) % 4
    assert len(units_of(dose[:, None], np.c_[dose, dose + 1])[0]) == 200


@pytest.mark.parametrize("scale", [1, 10**9])
def test_a_frequency_table_is_dealt_out_like_its_rows(scale):
    cells, counts = np.unique(np.hstack(people(2)), axis=0, return_counts=True)
    units, _ = units_of(cells[:, :3], cells[:, 3:], sample_weight=scale * counts)
    tests = units.weigh(units.folds(5, np.random.default_rng(0)))
    assert_array_equal(tests.sum(axis=0), scale * counts)
    assert_allclose(tests.sum(axis=1), scale * 120, rtol=1e-4)


def test_clusters_stay_whole_in_every_kind_of_split():
    cluster = np.arange(600) % 40
    units, _ = units_of(*people(2), labels={"cluster": cluster}, sample_weight=np.full(600, 3))
    generator = np.random.default_rng(0)
    shares = [
        units.hold_out(8, generator),
        *units.folds(5, generator),
        *units.hold_outs(0.2, 3, generator),
    ]
    for share in shares:
        assert sorted(np.bincount(cluster, share)) == [0] * 32 + [15] * 8


def test_merging_gives_back_the_rows_before_a_join():
    X, y = people(None)
    merged = merge_repeats(read_sample(np.tile(X, (3, 1)), np.tile(y, (3, 1))))
    assert_array_equal(np.c_[merged.X, merged.target], np.c_[X, y])
    assert_array_equal(merged.row_weights, 1)
    counts = np.arange(600) % 3 + 1
    assert_allclose(merge_repeats(read_sample(X, y, sample_weight=counts)).weight, counts / 2)


def test_rows_of_any_kind_are_compared():
    order, images = [0, 1, 0, 2, 1], np.zeros((3, 4, 4))
    images[:, -1, -1] = [0, 1, 2]
    for rows in [
        images[order],
        list(images[order]),
        sparse.csr_array(images[order, -1]),
        [("a", "bcd"[k]) for k in order],
        pd.DataFrame({"same": np.nan, "text": ["bcd"[k] for k in order]}),
    ]:
        assert number_rows(rows).tolist() == order
