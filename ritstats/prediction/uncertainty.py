"""What a fit supplies to get ``margins``, ``marginal_effects`` and ``sample_imputations``.

Estimates need only the ``Predictive`` that its ``_distribution(rows)`` returns, with a ``value``
for four quantities. Their ends, and the level ``q``, are numbers or have one entry a row:

``Quantity("probability", lower=, upper=)``
    P(lower < y <= upper). Ends may be infinite, equal, or far outside the data.
``Quantity("mean", upper=)``
    The mean of min(y, upper). It raises a ValueError where that is infinite or unknown.
``Quantity("quantile", q)``
    It may be infinite.
``Quantity("impute", lower=, upper=)``
    The mean of y inside an interval.

If its distribution function has jumps, the ``Predictive`` also sets ``has_steps = True``.

For standard errors and proper imputations, it subclasses ``Asymptotic`` or ``Sampled``. Otherwise
margins have no errors, and imputations are drawn at the estimate.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats
from .distribution import Predictive
from .joint import matrix_root

RowFunction = Callable[[Predictive], Floats]  # one number a row, from that row's distribution
_STEP = 1e-3  # of a standard error


class Asymptotic(ABC):
    """A ``Predictive`` whose parameters theta are about normal. Any coordinates will do.

    ``n_parameters``, ``moved`` and ``covariance`` are enough. The rest has defaults.
    """

    @property
    @abstractmethod
    def n_parameters(self) -> int:
        """The length of theta."""

    @abstractmethod
    def moved(self, step: Floats) -> Predictive:
        """The same rows, at theta plus ``step``."""

    @abstractmethod
    def covariance(self, gradients: Floats) -> Floats:
        """The covariance of the k functions with these gradients, which have shape (k, p).

        It holds NaN for those without an error, and ``why_no_errors`` then says why.
        """

    def variances(self, gradients: Floats) -> Floats:
        return self.covariance(gradients).diagonal()

    def why_no_errors(self) -> str:
        return ""

    def degrees_of_freedom(self, gradients: Floats) -> Any:
        """Those of each function's t statistic, or one number for all."""
        return np.inf

    def correction(self, gradients: Floats) -> tuple[Any, Any]:
        """What multiplies each function's error in intervals, and its ``degrees_of_freedom``."""
        return 1.0, self.degrees_of_freedom(gradients)

    def influence(self, gradients: Floats) -> Iterable[Floats] | None:
        """Each fitted row's unweighted influence on the functions, in blocks of shape (rows, k).

        Without it, the sampling of covariates is taken to be independent of the error of theta,
        and no margin is conditional on the rows' own intervals.
        """
        return None

    def gradient(self, function: RowFunction, weights: sparse.sparray) -> Floats:
        """The gradient in theta of ``weights @ function(self)``, for weights of shape (k, n).

        The default takes two evaluations for each parameter. A fit with many parameters may
        instead move each linear predictor in all rows at once, and apply the chain rule.
        """
        identity = np.eye(self.n_parameters)
        steps = _STEP * np.sqrt(np.nan_to_num(self.covariance(identity).diagonal()))
        found = np.zeros((weights.shape[0], len(steps)))
        for j in np.flatnonzero(steps):
            ahead, behind = (function(self.moved(by * identity[j])) for by in (steps[j], -steps[j]))
            found[:, j] = weights @ (ahead - behind) / (2 * steps[j])
        return found

    def draws(self, count: int, generator: np.random.Generator) -> Iterator[Predictive]:
        """The same rows, at random draws of theta."""
        root = matrix_root(np.nan_to_num(self.covariance(np.eye(self.n_parameters))))
        return (self.moved(root @ generator.standard_normal(len(root))) for _ in range(count))


class Chained(Asymptotic):
    """A ``Distribution`` whose location, log scale and shapes are each a function of theta.

    Margins then evaluate a few rows that stand for all, which is much faster.
    """

    @abstractmethod
    def chain(self, slopes: list[Floats], weights: sparse.sparray) -> Floats:
        """``gradient``, from a function's derivatives in those parameters in each row."""


class Sampled(ABC):
    """A ``Predictive`` whose parameters are known by draws from a posterior."""

    @abstractmethod
    def draws(self, count: int, generator: np.random.Generator | None) -> Iterator[Predictive]:
        """The same rows at ``count`` random draws.

        Without a generator they are evenly spaced, the same for any rows, and may be fewer.
        """

    @property
    def df(self) -> float | None:
        """If the draws were stretched to a design's covariance, its degrees of freedom."""
        return None
