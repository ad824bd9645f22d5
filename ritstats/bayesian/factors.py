"""Grouping factors: their standardised columns, their priors and the names of their draws."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax.scipy.linalg import block_diag
from scipy import linalg

from ..arrays import Floats
from ..data.design.grouping import Grouping
from ..data.sample import Rows, Sample
from ..families.kernel import Module
from ..likelihood.mixed.effects import effect_names, terms_by_factor
from .coefficients import STATIC, Columns
from .priors import Priors


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Spread:
    """How the sites give the Cholesky factor L of one factor's covariance. Its effects are L z.

    Attributes
    ----------
    unit : array of shape (r,)
        The standard deviations, or what multiplies those of the site ``sd_site``.
    z_site : str
        The standard normal z, of shape (r, levels).
    blocks : tuple
        For each run of correlated effects, the site of their correlations; None for a lone effect.
    """

    unit: Any
    z_site: str = field(metadata=STATIC)
    sd_site: str | None = field(metadata=STATIC)
    blocks: tuple[str | None, ...] = field(metadata=STATIC)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        spread = self.unit if self.sd_site is None else values[self.sd_site] * self.unit
        if not any(self.blocks):
            return spread[:, None] * np.eye(len(self.blocks))
        blocks = (np.ones((1, 1)) if site is None else values[site] for site in self.blocks)
        return spread[:, None] * block_diag(*blocks)


@dataclass(frozen=True, eq=False)
class Factor:
    """The formula's random effects that share one grouping factor.

    Attributes
    ----------
    places : list of int
        Where its ``groupings`` stand among the recipe's.
    columns : list of Columns
        One for each of them.
    suffix : str
        What follows the names of its variables, where the model has several factors.
    """

    groupings: list[Grouping]
    places: list[int]
    terms: list[str]
    columns: list[Columns]
    suffix: str

    @property
    def name(self) -> str:
        return self.groupings[0].name

    @cached_property
    def labels(self) -> pd.Index:
        return self.groupings[0].labels

    @cached_property
    def to_user(self) -> Floats:
        return linalg.block_diag(*(each.to_user for each in self.columns))

    @cached_property
    def runs(self) -> list[range]:
        """The sets of effects that may be correlated."""
        found: list[range] = []
        for grouping in self.groupings:
            size = len(grouping.design.terms)
            for length in [size] if grouping.term.is_correlated else [1] * size:
                start = found[-1].stop if found else 0
                found.append(range(start, start + length))
        return found

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [pair for run in self.runs for pair in combinations(run, 2)]

    def standardise(self, rows: Rows) -> Floats:
        """One row for each effect, and one column for each of the rows."""
        parts = zip(self.columns, self.places, strict=True)
        return np.vstack([columns.standardise(rows.groups[j].Z) for columns, j in parts])

    def in_user_units(self, root: Any, effects: Any, xp: Module) -> dict[str, Any]:
        """Its variables, from the Cholesky factor and the effects of the standardised columns."""
        root = self.to_user @ root
        spread = xp.sqrt((root**2).sum(axis=-1))
        found = {"group_sd": spread}
        if self.pairs:
            (i, j), root = np.transpose(self.pairs), root / spread[..., None]
            found["group_corr"] = (root[..., i, :] * root[..., j, :]).sum(axis=-1)
        found["group_effect"] = xp.swapaxes(self.to_user @ effects, -1, -2)
        return {name + self.suffix: value for name, value in found.items()}

    @property
    def dimensions(self) -> dict[str, dict[str, list[Any]]]:
        """For each of its variables, the labels along each axis."""
        terms = {f"group_term{self.suffix}": self.terms}
        pairs = [f"{self.terms[a]}, {self.terms[b]}" for a, b in self.pairs]
        return {
            f"group_sd{self.suffix}": terms,
            f"group_corr{self.suffix}": {f"group_pair{self.suffix}": pairs},
            f"group_effect{self.suffix}": {f"group{self.suffix}": list(self.labels), **terms},
        }

    def priors(self, spread: float, given: Priors) -> tuple[Spread, dict[str, Any]]:
        """Its sites' priors. ``spread`` is the standard deviation of the target."""
        size, shown = len(self.terms), f"[{self.name}]" * bool(self.suffix)
        standardised = ", on standardised columns" * (self.terms != ["Intercept"])
        prior = given.take(_own_key("group_sd", self.name, given), size, low=0)
        unit = 1 / np.diag(self.to_user)
        if prior is None:
            prior, unit = (
                dist.Exponential(np.ones(size), validate_args=False),
                np.full(size, spread),
            )
            given.note(f"group_sd{shown}", f"Exponential with mean {spread:.3g}{standardised}")
        priors = {f"group_spread{self.suffix}": prior}
        blocks: list[str | None] = []
        for run in self.runs:
            site = f"group_corr_factor{self.suffix}" + f"_{run.start}" * bool(any(blocks))
            blocks.append(site if len(run) > 1 else None)
            if len(run) > 1:
                key = _own_key("group_corr", self.name, given)
                priors[site] = given.take_correlation(key, len(run), self.name)
                if priors[site] is None:
                    priors[site] = dist.LKJCholesky(len(run), 2.0)
                    centred = not _has_prior(self.name, given)
                    given.note(f"group_corr{shown}", "LKJ(2)" + standardised * centred)
        sites = f"group_z{self.suffix}", f"group_spread{self.suffix}"
        return Spread(unit, *sites, tuple(blocks)), priors


def read_factors(sample: Sample, given: Priors) -> list[Factor]:
    """The factors in the order of the formula."""
    every, found = terms_by_factor(sample.recipe), []
    for places in every:
        groupings = [sample.recipe.groupings[j] for j in places]
        name, columns = groupings[0].name, []
        for j, grouping in zip(places, groupings, strict=True):
            design = grouping.design
            own = Columns.learn(
                sample.groups[j].Z, sample.row_weights, design.intercept, design.columns
            )
            # Independence, and the user's priors, speak of the effects at x = 0.
            is_centred = grouping.term.is_correlated and not _has_prior(name, given)
            columns.append(own if is_centred else replace(own, mean=np.zeros_like(own.mean)))
        suffix = f"_{name}" * (len(every) > 1)
        found.append(Factor(groupings, places, effect_names(groupings), columns, suffix))
    return found


def _has_prior(name: str, given: Priors) -> bool:
    keys = {"group_sd", "group_corr", f"group_sd[{name}]", f"group_corr[{name}]"}
    return bool(keys & given.given.keys())


def _own_key(key: str, name: str, given: Priors) -> str:
    """The factor's own key if the user gave it, and otherwise the one that all factors share."""
    given.offered += [key, own := f"{key}[{name}]"]
    return own if own in given.given else key
