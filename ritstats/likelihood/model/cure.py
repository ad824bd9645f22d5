"""The linear predictor of the share that never has the event."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Floats
from ...data.sample import Sample
from ...numerics.basis import RankError
from ...numerics.matrix import keep_columns
from ...numerics.terms import Terms

LOGIT_CURE = "Logit(cure)"


@dataclass(frozen=True)
class CureLogit:
    """The logit of each row's cure share: ``terms @ theta + known``.

    Attributes
    ----------
    terms : Terms or None
        None if no share is left to estimate.
    known : array or number
        -inf or inf where the share has run to 0 or 1, or what a profile holds fixed; else 0.
    limits : tuple of Limit
        How shares ran there, in order. Each leaves the next fewer columns.
    """

    terms: Terms | None
    known: Any = 0.0
    limits: tuple = ()

    @classmethod
    def build(cls, sample: Sample, limits: tuple = ()) -> "CureLogit | None":
        """That of a sample with a ``cure_formula``."""
        if "cure" not in sample.matrices:
            return None
        X, known = _reduced(sample.matrices["cure"], limits)
        design, names = sample.recipe.extra["cure"], np.array(sample.recipe.extra["cure"].columns)
        if not design.terms:
            raise ValueError('cure_formula has no terms. For one share in all rows, write "~ 1".')
        if limits and limits[-1].separation.free.shape[1] == limits[-1].basis.shape[1]:
            return cls(None, known, limits)
        for limit in limits:
            names = names[limit.columns]
        try:
            return cls(Terms(X, sample.weight, design.intercept, names.tolist()), known, limits)
        except RankError as error:
            raise ValueError(f"In cure_formula: {error.finding}. Remove a term from it.") from None

    @property
    def size(self) -> int:
        return 0 if self.terms is None else self.terms.shape[1]

    def on(self, X: Any) -> "CureLogit":
        """The same coordinates for new rows."""
        X, known = _reduced(X, self.limits)
        return replace(self, terms=None if self.terms is None else self.terms.on(X), known=known)

    def on_rows(self, rows: Any) -> "CureLogit":
        """The same coordinates for some of its rows."""
        terms = None if self.terms is None else self.terms.on_rows(rows)
        known = self.known[rows] if np.ndim(self.known) else self.known
        return replace(self, terms=terms, known=known)

    @property
    def transform(self) -> Any:
        """The map from coordinates to coefficients; zero in the rows of infinite ones."""
        if self.terms is None:
            return np.zeros((len(self.limits[0].values), 0))
        transform = self.terms.transform
        for limit in reversed(self.limits):
            transform = limit.expand(transform)
        return transform

    @property
    def infinite(self) -> Floats:
        """For each coefficient: 0 if it is estimated, else inf, -inf, or NaN if undetermined."""
        values = np.zeros(self.size)
        for limit in reversed(self.limits):
            later, values = values, limit.values.copy()
            kept = np.flatnonzero(np.append([True] * limit.basis.intercept, limit.columns))
            if len(later):
                values[kept] = np.where(values[kept] == 0, later, values[kept])
        return values


def _reduced(X: Any, limits: tuple) -> tuple[Any, Any]:
    """The columns that the limits leave, and what they add to each row."""
    known: Any = 0.0
    for limit in limits:
        known, X = np.where(known == 0, limit.location(X), known), keep_columns(X, limit.columns)
    return X, known


def cure_names(sample: Sample) -> list[str]:
    """The names of the coefficients of the cure share."""
    if (design := sample.recipe.extra.get("cure")) is None:
        return []
    return [LOGIT_CURE] * design.intercept + [f"{LOGIT_CURE}:{name}" for name in design.columns]
