"""Time the hand-written vector operations of ``rs.active`` beside plain numba, on one thread.

    python -m tests.benchmarks.active_simd

Both sides measure every pair, with nothing ruled out. Plain numba has fastmath, the same tiles, and
loops that LLVM can vectorise: over 64 lanes, for two rows and four columns at a time.
"""

import time
from functools import partial

import numba
import numpy as np

from ritstats.active.geometry.points import L1, as_points, as_tiles, rough_distances
from ritstats.active.geometry.simd import TILE, below, larger, splat, store

compiled = numba.njit(fastmath=True, error_model="numpy")
inlined = numba.njit(fastmath=True, error_model="numpy", forceinline=True, _nrt=False)
ZERO, BLOCK = np.float32(0), 32


@compiled
def with_vectors(points, tiles, radius, masks):
    """The gain of each site; or, with ``masks``, the sites within each row's radius."""
    n = len(radius)
    gains, hits = np.zeros((n // TILE, TILE)), np.zeros((n, n // TILE), np.int64)
    spill = np.empty(TILE, np.float32)
    for start in range(0, n, BLOCK):
        for t in range(n // TILE):
            sums = zero = splat(ZERO)
            for a in range(start, start + BLOCK, 2):
                to_a, to_b = rough_distances(points, tiles, t, a, a + 1)
                r_a, r_b = splat(radius[a]), splat(radius[a + 1])
                if masks:
                    hits[a, t], hits[a + 1, t] = below(to_a, r_a), below(to_b, r_b)
                else:
                    sums = sums + larger(r_a - to_a, zero) + larger(r_b - to_b, zero)
            store(spill, sums)
            for lane in range(TILE):
                gains[t, lane] += spill[lane]
    return gains, hits


@inlined
def in_fours(X, values, t, a, lengths):
    for lane in range(TILE):
        lengths[0, lane] = lengths[1, lane] = ZERO
    for f in range(0, X.shape[1], 4):
        i, j, g = np.uintp(a), np.uintp(a + 1), np.uintp(f)
        g1, g2, g3 = g + np.uintp(1), g + np.uintp(2), g + np.uintp(3)
        a0, a1, a2, a3 = X[i, g], X[i, g1], X[i, g2], X[i, g3]
        b0, b1, b2, b3 = X[j, g], X[j, g1], X[j, g2], X[j, g3]
        start = np.uintp((t * X.shape[1] + f) * TILE)
        for lane in range(TILE):
            at = start + np.uintp(lane)
            v0, v1 = values[at], values[at + np.uintp(TILE)]
            v2, v3 = values[at + np.uintp(2 * TILE)], values[at + np.uintp(3 * TILE)]
            lengths[0, lane] += abs(v0 - a0) + abs(v1 - a1) + abs(v2 - a2) + abs(v3 - a3)
            lengths[1, lane] += abs(v0 - b0) + abs(v1 - b1) + abs(v2 - b2) + abs(v3 - b3)


@compiled
def plain(X, values, radius, masks):
    n = len(radius)
    gains, hits = np.zeros((n // TILE, TILE)), np.zeros((n, n // TILE), np.int64)
    lengths, sums = np.empty((2, TILE), np.float32), np.empty(TILE, np.float32)
    for start in range(0, n, BLOCK):
        for t in range(n // TILE):
            sums[:] = ZERO
            for a in range(start, start + BLOCK, 2):
                in_fours(X, values, t, a, lengths)
                r_a, r_b = radius[a], radius[a + 1]
                if masks:
                    near_a = near_b = 0
                    for lane in range(TILE):
                        near_a |= np.int64(lengths[0, lane] < r_a) << lane
                        near_b |= np.int64(lengths[1, lane] < r_b) << lane
                    hits[a, t], hits[a + 1, t] = near_a, near_b
                else:
                    for lane in range(TILE):
                        gain_a, gain_b = r_a - lengths[0, lane], r_b - lengths[1, lane]
                        sums[lane] += max(gain_a, ZERO) + max(gain_b, ZERO)
            for lane in range(TILE):
                gains[t, lane] += sums[lane]
    return gains, hits


def least_times(*calls):
    """The least processor time of each call, in turns, and each one's result."""
    results, times = [call() for call in calls], np.full(len(calls), np.inf)
    for _ in range(7):
        for place, call in enumerate(calls):
            start = time.process_time()
            call()
            times[place] = min(times[place], time.process_time() - start)
    return times, results


def compare(n, d):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(n, d))
    points = as_points(X, L1)
    tiles, radius = as_tiles(points, np.arange(n)), np.full(n, 0.9 * d, np.float32)
    padded = np.pad(X, [(0, 0), (0, -d % 4)]).astype(np.float32)
    values = padded.reshape(-1, TILE, padded.shape[1]).transpose(0, 2, 1).flatten()
    for job, masks in [("gains", False), ("neighbours", True)]:
        times, (ours, theirs) = least_times(
            partial(with_vectors, points, tiles, radius, masks),
            partial(plain, padded, values, radius, masks),
        )
        assert np.allclose(theirs[0], ours[0], rtol=1e-3)
        assert np.mean(theirs[1] == ours[1]) > 0.999
        print(f"{n} x {d}, {job}: {times[1] / times[0]:.1f} times as fast as plain numba")


if __name__ == "__main__":
    for size in [(4096, 2), (4096, 11), (4096, 40), (2048, 384)]:
        compare(*size)
