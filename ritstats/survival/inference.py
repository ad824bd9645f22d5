"""Covariances and score tests of a fitted baseline and its coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from ..arrays import Floats, Positions
from ..data.survey.sampling import Sampling
from ..numerics.arrow import as_dense, row_products
from ..summary import ChiSquared
from .information import inverse_root

_FLAT = 100.0  # a standard error of h that says nothing


class Term(NamedTuple):
    """One linear function of the parameters, on which each row's log-likelihood depends.

    Attributes
    ----------
    basis : array or sparse array of shape (n, k)
        Its derivatives in the baseline's parameters.
    moves : bool
        Whether it includes x'b, as an end does. The distance between two ends does not.
    height : array of shape (n,)
        The baseline's part in its value.
    slope, bend : arrays of shape (n,)
        The row's score is the sum over terms of slope times the derivatives, and its information
        that of bend times their outer product.
    """

    basis: Any
    moves: bool
    height: Floats
    slope: Floats
    bend: Floats


def gradient_of(terms: Sequence[Term], Z: Floats, weight: Floats) -> Floats:
    baseline = sum((weight * term.slope) @ term.basis for term in terms)
    return np.append(baseline, (weight * sum(t.slope for t in terms if t.moves)) @ Z)


def information_of(terms: Sequence[Term], Z: Floats, weight: Floats) -> Floats:
    """Minus the Hessian, with the baseline's parameters first."""
    scaled = [_times(term.basis, weight * term.bend) for term in terms]
    top = as_dense(sum(term.basis.T @ each for term, each in zip(terms, scaled, strict=True)))
    side = sum(each.T @ Z for term, each in zip(terms, scaled, strict=True) if term.moves)
    corner = (Z.T * (weight * sum(term.bend for term in terms if term.moves))) @ Z
    return np.block([[top, side], [np.transpose(side), corner]])


def _times(basis: Any, factor: Floats) -> Any:
    if not sparse.issparse(basis):
        return basis * factor[:, None]
    values = basis.data * np.repeat(factor, np.diff(basis.indptr))
    return sparse.csr_array((values, basis.indices, basis.indptr), basis.shape)


@dataclass(frozen=True)
class BaselineFit(ABC):
    """A maximum of the likelihood, whose parameters are the baseline's and then ``theta``.

    Attributes
    ----------
    Z : array of shape (n, p)
        Whitened covariates. ``Z @ theta + offset`` is added to the baseline.
    sampling : Sampling
    rows : array or None
        Where these rows stand among those of ``sampling``, in order, if they are only some.
    """

    Z: Floats
    theta: Floats
    offset: Floats | None
    sampling: Sampling
    rows: Positions | None

    @abstractmethod
    def terms(self) -> list[Term]: ...

    @property
    def weight(self) -> Floats:
        return self.sampling.weight if self.rows is None else self.sampling.weight[self.rows]

    @property
    def eta(self) -> Floats:
        return self.Z @ self.theta + (0.0 if self.offset is None else self.offset)

    @property
    def df(self) -> float:
        """The degrees of freedom of Wald statistics."""
        return self.sampling.df if self.sampling.is_complex else np.inf

    def df_of(self, gradients: Floats) -> Any:
        """Those of the functions with these gradients."""
        return self.df

    def information(self) -> Floats:
        return information_of(self.terms(), self.Z, self.weight)

    @cached_property
    def inverse_information(self) -> Floats:
        information = self.information()
        with suppress(np.linalg.LinAlgError):
            if np.abs(root := inverse_root(information)).max(initial=0) < _FLAT:
                return root.T @ root
        # A flat direction, as of a cell with next to no probability, or of steps that no row ties.
        unit = np.maximum(np.abs(information.diagonal()), _FLAT**-4) ** -0.5
        values, vectors = np.linalg.eigh(information * unit * unit[:, None])
        root = vectors.T * unit / np.sqrt(np.maximum(np.abs(values), 1e-12))[:, None]
        for direction in root:
            if np.abs(direction).max() > _FLAT:
                direction *= min(self._room(direction), 1.0)
        return root.T @ root

    def _room(self, direction: Floats) -> float:
        """The standard deviation of the multiple of a flat direction that the constraints allow."""
        return np.inf

    @cached_property
    def covariance(self) -> Floats:
        """From the observed information, or of the sandwich kind under a complex design."""
        inverse = self.inverse_information
        if not self.sampling.is_complex:
            return inverse
        return inverse @ as_dense(self.sampling.covariance(self.scores(), centre=False)) @ inverse

    @cached_property
    def baseline_variances(self) -> Floats:
        """Those of the baseline's parameters if the coefficients were known."""
        size = len(self.covariance) - len(self.theta)
        cross, inverse = (
            self.covariance[:size, size:],
            np.linalg.pinv(self.covariance[size:, size:]),
        )
        return np.maximum(
            self.covariance.diagonal()[:size] - row_products(cross, cross @ inverse), 0
        )

    def scores(self) -> Any:
        """Each row's unweighted gradient, for all the rows of ``sampling``."""
        terms = self.terms()
        baseline: Any = sum(_times(term.basis, term.slope) for term in terms)
        along = self.Z * sum(term.slope for term in terms if term.moves)[:, None]  # type: ignore[index]
        if not sparse.issparse(baseline):
            return np.hstack([baseline, along])
        scores = sparse.hstack([baseline, sparse.csr_array(along)], format="csr")
        if self.rows is None:
            return scores
        counts = np.zeros(len(self.sampling.weight) + 1, dtype=np.intp)
        counts[self.rows + 1] = np.diff(scores.indptr)
        parts = scores.data, scores.indices, np.cumsum(counts)
        return sparse.csr_array(parts, (len(counts) - 1, scores.shape[1]))

    def new_scores(self, columns: Floats, by_height: bool = False) -> tuple[Floats, Floats]:
        """The score for adding the columns to x, and its covariance given the other parameters.

        ``by_height``, the columns multiply the baseline instead.
        """
        terms, weight = self.terms(), self.weight
        pairs = [(term, term.height if by_height else float(term.moves)) for term in terms]
        own = columns * sum(term.slope * by for term, by in pairs)[:, None]  # type: ignore[index]
        pulls = [term._replace(slope=term.bend * by) for term, by in pairs]
        cross = np.column_stack([gradient_of(pulls, self.Z, weight * each) for each in columns.T])
        explained = self.inverse_information @ cross
        if not self.sampling.is_complex:
            bend = weight * sum(term.bend * by**2 for term, by in pairs)
            covariance = (columns.T * bend) @ columns - cross.T @ explained
            # Under truncation the likelihood need not be concave, away from the fitted model.
            if np.linalg.eigvalsh(covariance)[0] > -1e-7 * len(weight):
                return weight @ own, covariance
        return weight @ own, self.sampling.covariance(own - self.scores() @ explained)


def quadratic_test(value: Floats, covariance: Floats, design_df: float) -> ChiSquared:
    """Test that a vector is 0. Under a design, the p-value is that of the adjusted Wald F."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-9 * max(values.max(initial=0), 1e-3)
    statistic, df = float(((value @ vectors[:, kept]) ** 2 / values[kept]).sum()), int(kept.sum())
    if not df:
        raise ValueError(
            "The data hold no information for this test: within each stratum, the rows are all of "
            "one group, or none is known to come before another."
        )
    if np.isinf(design_df):
        return ChiSquared(statistic, df, float(special.chdtrc(df, statistic)))
    if (rest := design_df - df + 1) < 1 or (df < len(value) and df == design_df):
        raise ValueError(f"There are too few clusters to test {len(value)} differences at once.")
    return ChiSquared(
        statistic, df, float(special.fdtrc(df, rest, statistic * rest / design_df / df))
    )
