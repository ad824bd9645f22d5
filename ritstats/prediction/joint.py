"""Several estimates with their joint uncertainty: contrasts, and intervals that hold together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.optimize import brentq

from ..arrays import Floats, Mask, Positions
from ..numerics.arrow import as_dense, row_products
from ..numerics.basis import blocks

_DIRECTIONS, _BINS = 2**15, 512  # a simultaneous multiplier is then right to about 0.005
_MOST_TOGETHER = 5_000


@dataclass(frozen=True)
class Joint:
    """Estimates that are, to first order, ``loadings`` times variables of known covariance.

    Attributes
    ----------
    covariance : array or sparse array
        Of those variables. A 1-D array holds their variances, when no more is known.
    df : array
        Each estimate's degrees of freedom.
    links : array of str
        The scale on which each interval is symmetric: "identity", "log" or "logit".
    draws : array of shape (draws, estimates), or None
        From a posterior. Intervals are then their quantiles.
    factor : array or float
        A small-sample correction, which multiplies the errors in intervals and tests.
    """

    estimate: Floats
    covariance: Any
    loadings: sparse.csr_array
    df: Floats
    links: Any
    draws: Floats | None = None
    factor: Any = 1.0

    @cached_property
    def std_error(self) -> Floats:
        loadings, covariance = self.loadings, self.covariance
        if self.draws is not None:
            with np.errstate(invalid="ignore"):  # an infinite draw
                variance = self.draws.std(axis=0, ddof=1) ** 2
        elif covariance.ndim == 1:
            variance = covariance
        else:
            parts = [loadings[at] for at in blocks(loadings.shape[0], loadings.shape[1])]
            variance = np.concatenate([row_products(each, each @ covariance) for each in parts])
        return np.where(np.isfinite(self.estimate), np.sqrt(np.maximum(variance, 0)), np.nan)

    def matrix(self, rows: Any = slice(None)) -> Floats:
        """The covariance of the estimates."""
        if self.draws is not None:
            return np.atleast_2d(np.cov(self.draws[:, rows], rowvar=False))
        self._need_covariance()
        return as_dense(self.loadings[rows] @ (self.loadings[rows] @ self.covariance).T)

    @property
    def knows_covariance(self) -> bool:
        return self.draws is not None or self.covariance.ndim == 2

    def _need_covariance(self) -> None:
        if not self.knows_covariance:
            raise ValueError(
                f"The covariances of these {len(self.estimate):,} estimates were not kept. Ask for "
                "fewer groups or statistics at a time."
            )

    @np.errstate(all="ignore")  # a ratio to 0 is infinite, and has no error
    def contrast(self, first: Positions, second: Positions, as_ratio: bool) -> "Joint":
        """Each of ``first`` less, or over, the same entry of ``second``."""
        self._need_covariance()
        a, b = self.estimate[first], self.estimate[second]
        compare = np.divide if as_ratio else np.subtract
        slopes = (1 / b, -a / b**2) if as_ratio else (np.ones(len(a)), -np.ones(len(a)))
        ahead, behind = (
            sparse.diags_array(slope) @ self.loadings[at]
            for slope, at in zip(slopes, (first, second), strict=True)
        )
        draws, factor = self.draws, np.broadcast_to(self.factor, len(self.estimate))
        sizes = [
            (slope * self.std_error[at]) ** 2
            for slope, at in zip(slopes, (first, second), strict=True)
        ]
        share = np.nan_to_num(sizes[0] / sum(sizes))
        found = replace(
            self,
            estimate=compare(a, b),
            loadings=sparse.csr_array(ahead + behind),
            df=np.minimum(self.df[first], self.df[second]),
            factor=np.sqrt(share * factor[first] ** 2 + (1 - share) * factor[second] ** 2),
            links=np.full(len(a), "log" if as_ratio else "identity"),
            draws=None if draws is None else compare(draws[:, first], draws[:, second]),
        )
        # A model may make two estimates equal. What is left is rounding, and must not be tested.
        noise = 1e-6 * (self.std_error[first] + self.std_error[second])
        is_tie = np.maximum(np.abs(a - b), found.std_error / slopes[0]) < noise
        if not is_tie.any():
            return found
        loadings = sparse.csr_array(sparse.diags_array(1.0 - is_tie) @ found.loadings)
        return replace(
            found, estimate=np.where(is_tie, as_ratio, found.estimate), loadings=loadings
        )

    @np.errstate(all="ignore")
    def limits(self, level: float, together: bool = False) -> Floats:
        """As (2, estimates). ``together``, they all cover at once with that probability."""
        if self.draws is not None:
            tail = self._joint_tail(level) if together else (1 - level) / 2
            # Between draws, an infinite one would give NaN.
            method: Any = "nearest" if np.isinf(self.draws).any() else "linear"
            return np.quantile(self.draws, [tail, 1 - tail], axis=0, method=method)
        if together and self._varies.any():
            multiplier = brentq(lambda c: self._beyond(c) - (1 - level), 0, 1e7)
            tail = special.stdtr(self.df[self._varies].min(), -multiplier)
        else:
            tail = (1 - level) / 2
        value, (logs, logits) = self.estimate, self._linked
        margin = np.outer([1, -1], special.stdtrit(self.df, tail) * self.std_error * self.factor)
        return np.select(
            [logs, logits],
            [
                value * np.exp(margin / value),
                special.expit(special.logit(value) + margin / (value * (1 - value))),
            ],
            value + margin,
        )

    @np.errstate(all="ignore")
    def p_values(self, together: bool = False) -> Floats:
        """Two-sided tests that each estimate is 0, or that a ratio is 1."""
        value = np.where(self._linked[0], self.estimate * np.log(self.estimate), self.estimate)
        tail = special.stdtr(
            self.df, -np.abs(value / self.factor / np.where(self._varies, self.std_error, np.nan))
        )
        if not (together and self._varies.any()):
            return 2 * tail
        adjusted = self._beyond(-special.stdtrit(self.df[self._varies].min(), tail + 1e-300))
        return np.clip(adjusted, 2 * tail, 2 * tail * self._varies.sum())

    @property
    def _linked(self) -> tuple[Mask, Mask]:
        links = np.where(self.estimate > 0, self.links, "identity")
        return links == "log", (links == "logit") & (self.estimate < 1)

    @property
    def _varies(self) -> Mask:
        return np.isfinite(self.std_error) & (self.std_error > 0)

    def _joint_tail(self, level: float) -> float:
        """The tail of each interval, such that this share of the draws lies inside them all."""
        assert self.draws is not None
        ranks = self.draws[:, self._varies].argsort(axis=0).argsort(axis=0) / (len(self.draws) - 1)
        return float(np.quantile(np.minimum(ranks, 1 - ranks).min(axis=1, initial=0.5), 1 - level))

    def _beyond(self, multiplier: Any) -> Any:
        """The probability that the largest |t| exceeds this.

        A normal vector is a direction times a length. Only the directions are simulated.
        """
        rank, reaches = self._reaches
        df = min(self.df[self._varies].min(), 1e7)
        return special.fdtrc(rank, df, np.divide.outer(multiplier, reaches) ** 2 / rank).mean(-1)

    @cached_property
    def _reaches(self) -> tuple[int, Floats]:
        """The rank, and the largest standardised estimate along random directions."""
        self._need_covariance()
        if (count := self._varies.sum()) > _MOST_TOGETHER:
            raise ValueError(
                f"Simultaneous intervals take up to {_MOST_TOGETHER:,} rows; got {count:,}. "
                "Compare with one reference group, or ask for fewer groups."
            )
        loadings = self.loadings[np.flatnonzero(self._varies)]
        used = np.unique(loadings.indices)
        covariance = as_dense(self.covariance[used][:, used])
        root = loadings[:, used] @ matrix_root(covariance) / self.std_error[self._varies, None]
        left, lengths, _ = np.linalg.svd(root, full_matrices=False)
        root = (left * lengths)[:, lengths > 1e-6 * lengths[0]]
        generator, found = np.random.default_rng(0), []
        for _ in range(_DIRECTIONS // 1024):
            z = generator.standard_normal((root.shape[1], 1024))
            found.append(np.abs(root @ z).max(axis=0) / np.linalg.norm(z, axis=0))
        return root.shape[1], np.sort(np.concatenate(found)).reshape(_BINS, -1).mean(axis=1)


def matrix_root(covariance: Floats) -> Floats:
    """A matrix R with R R' equal to a covariance, which may be singular and in any units."""
    size = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(covariance / size / size[:, None])
    return size[:, None] * vectors * np.sqrt(np.maximum(values, 0))
