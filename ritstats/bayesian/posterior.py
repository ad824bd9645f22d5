"""The draws of a fit, and what follows from them for any rows."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.sample import Rows, Sample
from ..progress import progress
from .diagnostics import diagnose
from .model import Covariates, Model, Parameters, Settings

_BLOCK_CELLS = 2**16
DIMENSIONS = {
    "beta": ("term",),
    "scale_beta": ("scale_term",),
    "group_sd": ("group_term",),
    "group_corr": ("group_pair",),
    "group_effect": ("group", "group_term"),
}

# Takes a slice of the rows, and their locations and scales as (draw, row); rows are the last axis.
Work = Callable[[slice, Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Posterior:
    """Draws, with one chain after another on the first axis of ``parameters`` and ``q``.

    Attributes
    ----------
    statistics : dict of arrays (chain, draw)
        The sampler's, under ArviZ's names.
    sandwich_df : float or None
        If the draws were stretched to a sandwich covariance, its degrees of freedom.
    seed : int
        Of the effects of groups that the fit has not seen.
    """

    sample: Sample
    model: Model
    parameters: Parameters
    q: Floats | None
    statistics: dict[str, Any]
    n_warmup: int
    sandwich_df: float | None
    seed: int
    n_threads: int

    @property
    def settings(self) -> Settings:
        return self.model.settings

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of chains and of draws in each."""
        return self.statistics["diverging"].shape

    @property
    def n_draws(self) -> int:
        return len(self.parameters.location)

    @cached_property
    def variables(self) -> dict[str, Floats]:
        """The draws in the user's units, by name."""
        found = self.model.in_user_units(self.parameters)
        return found if self.q is None else found | {"q": self.q}

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        """The labels along each of ``DIMENSIONS`` that the model has."""
        names = {"location": "term", "scale": "scale_term", "group": "group_term"}
        found = {names[name]: columns.terms for name, columns in self.model.columns.items()}
        if self.model.groups is not None:
            terms = found["group_term"]
            found["group"] = list(self.model.groups)
            found["group_pair"] = [f"{a}, {b}" for i, a in enumerate(terms) for b in terms[i + 1 :]]
        return found

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """R-hat and bulk ESS of every number in ``variables``, by variable and label."""
        coordinates, keys = self.coordinates, []
        for name in self.variables:
            axes = [coordinates[dimension] for dimension in DIMENSIONS.get(name, ())]
            labels = pd.MultiIndex.from_product(axes) if axes else [()]
            keys += [(name, ", ".join(map(str, label))) for label in labels]
        draws = np.dstack([each.reshape(*self.shape, -1) for each in self.variables.values()])
        table = np.column_stack(diagnose(draws))
        return pd.DataFrame(table, pd.MultiIndex.from_tuples(keys), ["r_hat", "ess"])

    def read(self, rows: Rows) -> Covariates:
        """New rows. A group that the fit has not seen gets the number after the last."""
        covariates, groups = self.model.standardise(rows), self.model.groups
        if groups is None:
            return covariates
        codes = np.full(len(rows), -1)
        if (labels := rows.labels.get("group")) is not None:
            codes = groups.get_indexer(labels.categories)[labels.codes]
        return covariates._replace(group=np.where(codes < 0, len(groups), codes))

    @cached_property
    def _with_new_group(self) -> Parameters:
        """The draws with one more group, drawn from the population in mirrored pairs."""
        draws = self.parameters
        if draws.factor is None:
            return draws
        z = np.zeros(draws.factor.shape[:2])
        half = len(z) // 2
        z[:half] = np.random.default_rng(self.seed).standard_normal(z[:half].shape)
        z[half : 2 * half] = -z[:half]
        new = draws.factor @ z[..., None]
        effects = np.concatenate([draws.effects, new - new.mean(axis=0)], axis=-1)
        return draws._replace(effects=effects)

    def average(self, rows: Rows) -> tuple[Floats, Floats]:
        """The posterior mean of each row's location and scale."""
        mean = jax.tree.map(lambda draws: draws.mean(axis=0), self._with_new_group)
        loc = self.read(rows).predictors(mean)[0] + self._shift(rows)
        if self.settings.family.standard.quantile(0.5) == 0:
            return loc, np.zeros(len(rows))  # the median does not depend on it
        if "scale" not in self.model.columns:
            return loc, np.full(len(rows), np.exp(self.parameters.log_scale).mean())
        return loc, self.over_rows(rows, lambda _, loc, scale: scale.mean(axis=0))

    def _shift(self, rows: Rows) -> Floats:
        return np.broadcast_to(self.model.origin + rows.numbers.get("offset", 0.0), len(rows))

    def over_rows(self, rows: Rows, work: Work, chosen: Any = slice(None)) -> Floats:
        """Apply ``work`` to blocks of rows, so that memory does not grow as draws times rows.

        ``chosen`` picks the draws.
        """
        draws = jax.tree.map(lambda part: part[chosen], self._with_new_group)
        covariates, shift = self.read(rows), self._shift(rows)
        height = max(_BLOCK_CELLS // len(draws.location), 1)

        def block(start: int) -> Floats:
            part = slice(start, start + height)
            loc, log_scale = covariates.take(part).predictors(draws)
            return work(part, loc + shift[part], np.broadcast_to(np.exp(log_scale), loc.shape))

        first = block(0)
        result = np.empty((*first.shape[:-1], len(rows)))
        result[..., :height] = first

        def fill(start: int) -> None:
            result[..., start : start + height] = block(start)

        starts = range(height, len(rows), height)
        with ThreadPoolExecutor(self.n_threads) as pool:
            for first_block in progress(range(0, len(starts), 64), "averaging over draws"):
                list(pool.map(fill, starts[first_block : first_block + 64]))
        return result
