"""A linear predictor: its standardised columns, and its coefficients as a map of the sites.

A site is one named random variable of the numpyro model, with its own prior.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logit
from scipy.special import expit

from ..arrays import Floats, Mask
from ..numerics.basis import Basis
from .long_factor import written_out
from .priors import Priors, normal

COLLINEAR = 1e-13  # eigenvalues of the correlation matrix below this are rounding
STATIC = {"static": True}  # marks a field as part of a compiled program, not an argument of it
_LINKS: dict[str, Any] = {"scale": (jnp.log, np.exp), "cure": (logit, expit)}


@dataclass(frozen=True)
class Columns:
    """The origin and unit of each column. Without an intercept, none is centred."""

    terms: list[str]
    intercept: bool
    mean: Floats
    spread: Floats

    @classmethod
    def learn(cls, X: Any, weight: Floats, intercept: bool, names: list[str]) -> "Columns":
        basis = Basis(written_out(X), weight, intercept, names, whiten=False)
        varies = basis.transform[intercept:].any(axis=1)
        size = np.where(basis.mean == 0, 1.0, np.abs(basis.mean))
        return cls(
            ["Intercept"] * intercept + names,
            intercept,
            basis.mean,
            np.where(varies, basis.spread, size),
        )

    def standardise(self, X: Any) -> Floats:
        """One row for each term, the intercept included, and one column for each row of X."""
        design = np.ones((len(self.terms), len(X)))
        design[self.intercept :] = ((written_out(X) - self.mean) / self.spread).T
        return design

    @property
    def to_user(self) -> Floats:
        """The matrix that carries coefficients of standardised columns to the user's units."""
        matrix = np.diag(np.append([1.0] * self.intercept, 1 / self.spread))
        if self.intercept:
            matrix[0, 1:] = -self.mean / self.spread
        return matrix


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Linear:
    """Coefficients of the standardised columns: ``shift + matrix @ sites``, the sites end to end.

    The site ``"scale"`` enters by its logarithm, and ``"cure"`` by its logit.
    """

    sites: tuple[str, ...] = field(metadata=STATIC)
    shift: Any
    matrix: Any

    def __call__(self, values: Mapping[str, Any]) -> Any:
        parts = [_LINKS[s][0](values[s]) if s in _LINKS else values[s] for s in self.sites]
        return self.shift + self.matrix @ jnp.hstack(parts) if parts else self.shift

    def sites_at(self, coefficients: Floats, priors: Mapping[str, Any]) -> dict[str, Floats]:
        """The inverse map."""
        if not self.sites:
            return {}
        moved = self.matrix.any(axis=1)  # no site moves the coefficients that smooths penalise
        flat = np.linalg.solve(self.matrix[moved], (coefficients - self.shift)[moved])
        shapes = [priors[site].shape() for site in self.sites]
        parts = np.split(flat, np.cumsum([np.prod(shape, dtype=int) for shape in shapes])[:-1])
        return {
            site: (_LINKS[site][1](part) if site in _LINKS else part).reshape(shape)
            for site, part, shape in zip(self.sites, parts, shapes, strict=True)
        }


def build_linear(
    block: str,
    columns: Columns,
    design: Floats,
    weight: Floats,
    given: Priors,
    first: tuple[str, Any, float],
    level: float,
    breadth: float,
    bends: Mask | None = None,
) -> tuple[Linear, dict[str, Any]]:
    """The coefficients of one predictor, and the priors of their sites.

    Parameters
    ----------
    block : {"beta", "scale_beta", "cure_beta"}
    design : array of shape (k, n)
        From ``columns.standardise``.
    first : tuple
        The site that sets the predictor at the average row, its prior and its multiplier.
    level : float
        What the predictor is when the default sites are 0.
    breadth : float
        The default prior sd of the predictor's change over one sd of any combination of columns.
    bends : mask of shape (k,), optional
        The coefficients that are left to the smooths' priors.
    """
    size, lead = len(columns.terms), int(columns.intercept)
    to_inner = np.diag(np.append([1.0] * lead, columns.spread))
    free = [j for j in range(size) if bends is None or not bends[j]]
    own = {j: given.take_term(block, columns.terms[j]) for j in free}
    rest = [j for j in free[lead:] if own[j] is None]
    if lead and own[0] is None and block == "beta":
        given.note("Intercept", f"Normal({level:.3g}, {first[2]:.3g}) at the average row")
    default = f"Normal(0, {breadth:.3g}) for one sd of any combination of the columns" * bool(rest)
    common = given.take(block, len(rest), default=default) if len(free) > lead else None
    priors = {f"{block}[{columns.terms[j]}]": own[j] for j in own if own[j] is not None}
    parts = [to_inner[:, [j]] for j in own if own[j] is not None]
    shift = np.zeros(size)
    if lead and own[0] is None:
        priors[first[0]], shift[0] = first[1], level
        parts.append(first[2] * to_inner[:, :1])
    if rest and common is not None:
        priors[f"{block}_slopes"] = common
        parts.append(to_inner[:, rest])
    elif rest:  # last, so that padding can extend it
        priors[f"{block}_z"] = normal((len(rest),))
        gram = (design[rest] * weight) @ design[rest].T / weight.sum()
        root = _inverse_root(gram)
        parts.append(np.eye(size)[:, rest] @ root * breadth)
        if not lead:
            shift[rest] = level * root @ root @ np.average(design[rest], 1, weight)
    matrix = np.hstack([np.empty((size, 0)), *parts])
    if lead and own[0] is not None:  # the user's intercept is the predictor at x = 0
        matrix[0] += (columns.mean / columns.spread) @ matrix[1:]
    return Linear(tuple(priors), shift, matrix), priors


def _inverse_root(gram: Floats) -> Floats:
    """Whitens the columns, so that the default prior does not depend on how they are coded."""
    values, vectors = np.linalg.eigh(gram)
    return vectors / np.sqrt(np.where(values > COLLINEAR * len(gram), values, 1.0)) @ vectors.T
