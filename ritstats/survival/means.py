"""Means under a fitted baseline, as weighted sums of its distribution function at many points."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import legendre, polynomial
from scipy import sparse

from ..arrays import Floats, Positions
from .baselines import Baseline, between
from .spline import on_axis

_NODES, _WEIGHTS = legendre.leggauss(4)
_CHEBYSHEV = np.cos(np.pi * (np.arange(7) + 0.5) / 7)
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_CHEBYSHEV, 6))
_NEGLIGIBLE, _FARTHEST = 23.0, 300.0  # logs: of a tail's share of a mean, and of the largest y
_PAIRS = 2**14  # of a row and a panel, evaluated at once


class Slopes(NamedTuple):
    """Each row's derivatives in the baseline's parameters, as (n, k), and in eta."""

    baseline: Any
    eta: Floats


def cdf_slopes(
    baseline: Baseline, y: Floats, eta: Floats, weight: Any = 1.0, row: Any = None, n_rows: int = 0
) -> Slopes:
    """The derivatives of ``weight`` times P(outcome <= y), summed by ``row`` if that is given."""
    low, high, share = baseline.locate(y)
    pulls = [
        weight * by * baseline.link.density(h + eta) for h, by in ((low, 1 - share), (high, share))
    ]
    row, n_rows = (np.arange(len(y)), len(y)) if row is None else (row, n_rows)
    adders = (
        sparse.csc_array((pull, row, np.arange(len(y) + 1)), (n_rows, len(y))) for pull in pulls
    )
    total = sum(adder @ basis for adder, basis in zip(adders, baseline.bases(y), strict=True))
    return Slopes(total, np.bincount(row, pulls[0] + pulls[1], n_rows).astype(float))


def condense(lower: Floats, upper: Floats, eta: Floats) -> tuple[Any, Floats, Floats, Floats]:
    """Fewer rows, with the matrix that interpolates any smooth function of eta from them."""
    span = np.floor(2 * eta)
    kind = pd.factorize(pd.factorize(lower)[0] * len(eta) + pd.factorize(upper)[0])[0]
    kind = pd.factorize(kind * len(eta) + pd.factorize(span)[0])[0]
    size, count = len(_CHEBYSHEV), int(kind.max(initial=0)) + 1
    if 2 * size * count > len(eta):
        return sparse.eye_array(len(eta), format="csr"), lower, upper, eta
    example = np.empty(count, dtype=np.intp)
    example[kind] = np.arange(len(eta))
    weights = polynomial.polyvander(2 * (2 * eta - span) - 1, size - 1) @ _TO_POWERS
    parts = weights.ravel(), (size * kind[:, None] + np.arange(size)).ravel()
    matrix = sparse.csr_array((*parts, size * np.arange(len(eta) + 1)), (len(eta), size * count))
    nodes = (span[example, None] + (_CHEBYSHEV + 1) / 2) / 2
    return matrix, np.repeat(lower[example], size), np.repeat(upper[example], size), nodes.ravel()


def panel_edges(baseline: Baseline, eta: Floats, upper: Floats) -> Floats:
    """The baseline's breaks, continued into each tail for as long as any row has weight there."""
    breaks, link = baseline.breaks, baseline.link
    x, (falling, rising) = on_axis(breaks[[0, -1]], baseline.log), baseline.tail_slopes
    h, parts = baseline.locate(breaks[[0, -1]]).low, [breaks]
    if np.isfinite(falling):
        step = min(0.5 / falling, 0.35) if baseline.log else 0.5 / falling
        reach = max(h[0] + eta.max() + _NEGLIGIBLE, 0) / falling
        reach = min(reach, _NEGLIGIBLE) if baseline.log else reach
        parts.append(baseline.from_axis(x[0] - step * np.arange(1, reach / step + 2)))
    if np.isfinite(rising):
        step = min(0.25 / rising, 0.35) if baseline.log else 0.25 / rising
        z = np.arange(0, 1000, 0.5)
        log_part = link.slopes(z, np.full_like(z, np.inf)).value + baseline.log * z / rising
        far = z[np.argmax(is_far)] if (is_far := log_part < -_NEGLIGIBLE).any() else np.inf
        reach = (far + max(-h[1] - eta.min(), 0)) / rising
        reach = min(reach, on_axis(upper.max(), baseline.log) - x[1])
        if baseline.log and reach > _FARTHEST:
            raise ValueError(
                "y has no finite mean, as the upper tail of the fit is too heavy. Predict the "
                "median or a quantile, or pass `upper` for the restricted mean."
            )
        parts.append(baseline.from_axis(x[1] + step * np.arange(1, reach / step + 2)))
    return np.unique(np.concatenate([*parts, [0.0] * baseline.log]))


def mean_inside(
    baseline: Baseline,
    lower: Floats,
    upper: Floats,
    eta: Floats,
    is_capped: bool,
    with_slopes: bool,
) -> tuple[Floats, Slopes | None]:
    """The mean of y inside each interval or, if ``is_capped``, that of min(y, upper).

    Either is the start of the interval plus the integral of the probability that remains.
    """
    edges = panel_edges(baseline, eta, upper)
    start, stop = np.clip(lower, edges[0], edges[-1]), np.clip(upper, edges[0], edges[-1])
    end = np.full_like(upper, np.inf) if is_capped else upper
    at_end = baseline.tails(end, eta)
    mass, area, parts = between(baseline.tails(lower, eta), at_end), np.zeros(len(eta)), []
    is_weighed = (mass > 1e-250) & (start < stop)
    share = np.where(is_weighed, 1 / mass, 0.0)
    first = np.searchsorted(edges, start, side="right") - 1
    counts = (np.searchsorted(edges, stop) - first) * is_weighed
    cuts = np.unique(np.searchsorted(np.cumsum(counts), np.arange(_PAIRS, counts.sum(), _PAIRS)))
    for block in np.split(np.arange(len(eta)), cuts[cuts > 0]):
        local, y, width = _nodes(edges, start[block], stop[block], first[block], counts[block])
        row = block[local]
        remains = between(baseline.tails(y, eta[row]), at_end[:, row])
        area[block] = np.bincount(local, width * remains, len(block))
        if with_slopes:
            parts.append(cdf_slopes(baseline, y, eta[row], -width * share[row], local, len(block)))
    excess = area * share
    # An interval that the fit gives no probability gets its midpoint, or its one finite end.
    middle = np.where(
        np.isinf(upper - lower), np.where(np.isinf(lower), upper, lower), (lower + upper) / 2
    )
    value = np.clip(np.where(is_weighed, start + excess, middle), lower, upper)
    if not with_slopes:
        return value, None
    ends = [
        cdf_slopes(baseline, y, eta, by * share)
        for y, by in ((lower, excess), (end, stop - start - excess))
    ]
    stack: Any = sparse.vstack if sparse.issparse(parts[0].baseline) else np.vstack
    inner = stack([each.baseline for each in parts]), np.concatenate([each.eta for each in parts])
    return value, Slopes(*(a + b + c for a, b, c in zip(inner, *ends, strict=True)))


def _nodes(
    edges: Floats, start: Floats, stop: Floats, first: Positions, counts: Positions
) -> tuple[Positions, Floats, Floats]:
    """Gauss-Legendre points in each panel that a row overlaps: their rows, places and weights."""
    row = np.repeat(np.arange(len(start)), counts)
    panel = np.arange(len(row)) + (first - np.cumsum(counts) + counts)[row]
    low, high = np.maximum(edges[panel], start[row]), np.minimum(edges[panel + 1], stop[row])
    half = (high - low)[:, None] / 2
    points = low[:, None] + half * (1 + _NODES)
    return np.repeat(row, len(_NODES)), points.ravel(), (half * _WEIGHTS).ravel()
