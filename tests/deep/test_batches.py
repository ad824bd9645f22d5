import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ritstats.deep.backbone import ArraySource
from ritstats.deep.training.batches import JoinedSource, cut, prefetch


@pytest.mark.parametrize("seed", range(20))
def test_batches_are_even_and_hold_each_row_once(seed):
    rng = np.random.default_rng(seed)
    n, size = rng.integers(1, 3000), rng.integers(1, 70)
    rows, lengths = rng.permutation(n), rng.integers(1, 50, n) if seed % 2 else None
    batches = cut(rows, -(-n // size), lengths, rng)
    assert_array_equal(np.sort(np.concatenate(batches)), np.arange(n))
    sizes = [len(batch) for batch in batches]
    assert max(sizes) <= min(size, min(sizes) + 1)


def test_batches_of_like_length_come_in_random_order():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 100, 4096)
    longest = np.array([lengths[b].max() for b in cut(np.arange(4096), 128, lengths, rng)])
    assert longest.mean() < 1.1 * lengths.mean()
    assert 0.35 < (np.diff(longest) > 0).mean() < 0.65


def test_prefetch_keeps_order_stays_close_and_passes_errors_on():
    loaded = []
    stream = prefetch(lambda k: loaded.append(k) or 1 / (5 - k), range(1000))
    assert next(stream) == 1 / 5
    time.sleep(0.05)
    assert len(loaded) <= 3
    assert [next(stream) for _ in range(4)] == [1 / 4, 1 / 3, 1 / 2, 1]
    with pytest.raises(ZeroDivisionError):
        next(stream)


def test_joined_sources():
    values = np.arange(20).reshape(10, 2)
    joined = JoinedSource(ArraySource(values[:6]), ArraySource(values[6:]))
    for rows in ([7, 0, 9, 5, 0], [1], [8, 6]):
        assert_array_equal(joined.load(np.array(rows)), values[rows])
    with pytest.raises(ValueError, match="another shape"):
        JoinedSource(ArraySource(values), ArraySource(values[:, :1]))
