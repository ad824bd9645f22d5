"""From groups of intervals to statistics, with what each one's error is made of."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..arrays import Floats, Mask
from ..data.messages import list_values
from ..prediction.statistic_names import Statistic
from .batches import Batch, make_batches
from .bounds import sharp_bounds
from .cells import choose_knots, fit_cells
from .curve import Curve
from .filling import Filling, Points, Response
from .known_mean import bend_to_mean
from .observed import Observed
from .scale import Scale
from .tail import pool_tails

_SHARED_DOUBT = 0.5  # of the variance of the top's tilt, which is the same error in every group


@dataclass(frozen=True)
class Measured:
    """Statistics as (groups, statistics), which are numbered row by row wherever they are flat.

    Attributes
    ----------
    influence : array of shape (rows, statistics)
        Each row's, on the statistics of its own group, whose weights are taken to sum to 1.
    own_doubt : sparse array of shape (groups * statistics, any)
        The change in each estimate for one standard deviation of each independent error of shape.
    shared_doubt : array of shape (groups, statistics)
        Likewise, for the error in the tail that all groups have in common.
    """

    estimate: Floats
    influence: Floats
    own_doubt: sparse.csr_array
    shared_doubt: Floats


class Population:
    """The distribution of every group."""

    def __init__(self, observed: Observed) -> None:
        self.observed = observed
        rows = observed.lower, observed.upper, observed.weight
        batches = make_batches(*rows, observed.group, observed.size)
        with_curves = [batch for batch in batches if not batch.exact.all()]
        self.parts: list[Points | Filling] = [Points(b) for b in batches if b.exact.all()]
        self.parts += map(Filling, with_curves, self._curves(with_curves))
        self._bends: dict[Points | Filling, tuple[Floats, Response]] = {}
        if observed.known_mean is not None:
            self._meet_known_means(observed.known_mean)

    def _curves(self, batches: list[Batch]) -> list[Curve]:
        observed, fits, common = self.observed, [], None
        least, greatest = float(observed.lower.min()), float(observed.upper.max())
        for batch in batches:
            knots = choose_knots(batch, least, greatest)
            if len(knots) < 2:  # a small group, which takes the knots of all the rows
                if common is None:
                    rows = observed.lower, observed.upper, observed.weight, 0 * observed.group
                    (whole,) = make_batches(*rows, observed.size.sum(keepdims=True))
                    common = choose_knots(whole, least, greatest)
                knots = np.union1d(knots, common)
            if len(knots) < 2:
                raise ValueError(
                    "The rows fall in fewer than three brackets, which cannot show the shape of a "
                    "distribution. rs.turnbull gives their shares."
                )
            fits.append(fit_cells(batch, knots, Scale.of(least, greatest, knots), observed.closed))
        return list(map(Curve, fits, pool_tails(fits))) if fits else []

    def _meet_known_means(self, known: Floats) -> None:
        failed = np.zeros(len(known), dtype=bool)
        for part in self.parts:
            groups = part.batch.groups
            if isinstance(part, Points):
                failed[groups] = np.abs(part.pieces.mean / known[groups] - 1) > 1e-6
                continue
            direction, failed[groups] = bend_to_mean(part, known[groups])
            mean = part.respond(part.pieces.average(part.pieces.middle)[1])
            self._bends[part] = direction * ~np.isnan(known[groups, None]), mean
        if failed.any():
            least, greatest = (each[failed, 0][0] for each in self.bounds([Statistic("mean", "")]))
            raise ValueError(
                f"The intervals cannot give the known mean of {self.name(failed)}: it is "
                f"{known[failed][0]:,.6g}, and must lie well between {least:,.6g} and "
                f"{greatest:,.6g}. Check that it is the mean of the same rows, in the same unit. "
                "Where known_mean is NaN, the mean is estimated."
            )

    def name(self, groups: Mask) -> str:
        labels = self.observed.labels
        return "the rows" if labels is None else list_values(labels[groups].tolist())

    def measure(self, statistics: list[Statistic], lines: list[float]) -> Measured:
        """``lines`` has each statistic's poverty line, in the units of y."""
        shape = len(self.observed.size), len(statistics)
        estimate, shared = np.empty(shape), np.zeros(shape)
        influence = np.empty((len(self.observed.group), shape[1]))
        width = max(part.doubt.shape[1] for part in self.parts)
        own = np.zeros((*shape, width))
        for part in self.parts:
            batch, groups = part.batch, part.batch.groups
            own_doubt, shared_doubt = _split_doubt(part)
            for j, (statistic, line) in enumerate(zip(statistics, lines, strict=True)):
                estimate[groups, j], slopes = part.pieces.measure(statistic, line)
                response = self._respond(part, np.nan_to_num(slopes))
                influence[batch.rows, j] = response.influence[batch.member, batch.interval]
                own[groups, j, : own_doubt.shape[1]] = response.to_tilt * own_doubt
                shared[groups, j] = np.sum(response.to_tilt * shared_doubt, axis=1)
        blocks = own, np.arange(shape[0]), np.arange(shape[0] + 1)
        doubt = sparse.bsr_array(blocks) if width else sparse.csr_array((estimate.size, 0))
        return Measured(estimate, influence, doubt.tocsr(), shared)

    def _respond(self, part: Points | Filling, slopes: Floats) -> Response:
        """With a known mean, whatever would change the mean is undone by a further bend."""
        response = part.respond(slopes)
        if part not in self._bends:
            return response
        direction, mean = self._bends[part]
        own, of_mean = (np.sum(each.to_tilt * direction, axis=1) for each in (response, mean))
        return response.less(mean, np.divide(own, of_mean, 0 * own, where=of_mean > 0))

    def bounds(self, statistics: list[Statistic]) -> tuple[Floats, Floats]:
        """The least and the greatest value that the intervals allow."""
        found = np.empty((2, len(self.observed.size), len(statistics)))
        for part in self.parts:
            for j, statistic in enumerate(statistics):
                found[:, part.batch.groups, j] = sharp_bounds(part.batch, statistic)
        return found[0], found[1]

    def extrapolated(self) -> Floats:
        """The share of each group's mean that lies beyond the edges of its open-topped rows."""
        found = np.zeros(len(self.observed.size))
        for part in self.parts:
            if isinstance(part, Filling) and (is_open := part.batch.upper == np.inf).any():
                means = part.interval_means(part.pieces.average(part.pieces.middle)[1])
                excess = (means - part.batch.lower.clip(0))[:, is_open]
                total = np.sum(part.batch.share[:, is_open] * excess, axis=1)
                found[part.batch.groups] = total / np.where(
                    part.pieces.mean > 0, part.pieces.mean, np.nan
                )
        return found

    def slopes_in_line(self, statistic: Statistic, line: float) -> Floats:
        """Each group's derivative of a poverty rate or gap in the line."""
        found = np.empty(len(self.observed.size))
        for part in self.parts:
            found[part.batch.groups] = part.pieces.slope_in_line(statistic, line)
        return found

    def overall_median(self) -> tuple[float, Measured]:
        """The median of all the groups together. Its influence is for weights that sum to 1."""
        observed = self.observed
        share, size = (
            observed.total / observed.total.sum(),
            sum(p.pieces.size.sum() for p in self.parts),
        )
        levels = 0.5 + np.array([-1, 0, 1]) * min(0.98 / np.sqrt(size), 0.375)
        low, median, high = self._overall_quantiles(levels, share)
        sparsity = (high - low) / (levels[2] - levels[0])
        below = self.measure([Statistic("probability", "", upper=median)], [np.nan])
        gap = below.estimate - share @ below.estimate
        return median, Measured(
            np.array([[median]]),
            -sparsity * (below.influence + gap[observed.group]),
            sparse.csr_array(-sparsity * share[None]) @ below.own_doubt,
            -sparsity * share[None] @ below.shared_doubt,
        )

    def _overall_quantiles(self, levels: Floats, share: Floats) -> list[float]:
        pooled = [
            replace(part.pieces, mass=share[None, part.batch.groups] @ part.pieces.mass)
            for part in self.parts
        ]
        ends = np.unique(np.concatenate([y for own in pooled for y in (own.left, own.right)]))

        def up_to(y: float) -> float:
            return sum(float(own.mass[0] @ own.up_to(y)) for own in pooled)

        found = []
        for level in levels:
            at = max(bisect_left(ends, level - 1e-12, key=up_to), 1)
            start, stop = ends[at - 1], ends[min(at, len(ends) - 1)]
            # The function is straight between two ends, and may jump at the second.
            first, last = up_to(start), up_to(np.nextafter(stop, start))
            found.append(
                float(np.interp(level, [first, last], [start, stop])) if first < level else start
            )
        return found


def _split_doubt(part: Points | Filling) -> tuple[Floats, Floats]:
    """The standard deviations of the tilts: each group's own, and those shared by all."""
    own, shared = part.doubt.copy(), np.zeros_like(part.doubt)
    if isinstance(part, Filling):
        tail, variance = part.curve.tail, own[:, -1] ** 2
        own[:, -1] = np.sqrt((1 - _SHARED_DOUBT) * variance + tail.doubt**2)
        shared[:, -1] = np.sqrt(_SHARED_DOUBT * variance + tail.borrowed**2)
    return own, shared
