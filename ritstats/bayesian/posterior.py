"""The draws of a fit, and what follows from them for any rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..arrays import Floats
from ..data.sample import Rows, Sample
from ..families import Family
from ..likelihood.model.observations import known_location
from ..progress import progress
from ..sampling.small_sample import WorkingModel
from ..threads import thread_pool
from .diagnostics import diagnose
from .model import Covariates, Model, Parameters, Settings
from .sampler.sandwich import working_model

_BLOCK_CELLS = 2**16
DIMENSIONS = {
    "beta": ("term",),
    "scale_beta": ("scale_term",),
    "cure_beta": ("cure_term",),
    "group_sd": ("group_term",),
    "group_corr": ("group_pair",),
    "group_effect": ("group", "group_term"),
}

# Takes a slice of the rows, the family with its shapes as (draw, 1), the locations as (draw, row),
# and scales that broadcast against them. Rows are the last axis of its result.
Work = Callable[[slice, Family, Floats, Floats], Floats]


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
        return self.model.context.settings

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of chains and of draws in each."""
        return self.statistics["diverging"].shape

    @property
    def n_draws(self) -> int:
        return len(self.parameters.location)

    @cached_property
    def _working_model(self) -> WorkingModel:
        return working_model(self.sample, self.model)

    def widening(self, level: float, X: Any = None) -> Any:
        """What multiplies the width of the coefficients' intervals, or of those of some rows.

        Under a design, a term that few clusters decide has fewer degrees of freedom than it.
        """
        if self.sandwich_df is None:
            return 1.0
        gradients = self._working_model.terms.transform
        if X is not None:
            intercept = self.sample.design.intercept
            gradients = X @ gradients[intercept:] + gradients[0] * intercept
        (factor, df), tail = self._working_model.correct(gradients), (1 + level) / 2
        return factor * stdtrit(df, tail) / stdtrit(self.sandwich_df, tail)

    @cached_property
    def variables(self) -> dict[str, Floats]:
        """The draws in the user's units, by name."""
        found = self.model.in_user_units(self.parameters)
        return found if self.q is None else found | {"q": self.q}

    @property
    def coordinates(self) -> dict[str, list[Any]]:
        """The labels along each of ``DIMENSIONS`` that the model has."""
        names = {
            "location": "term",
            "scale": "scale_term",
            "group": "group_term",
            "cure": "cure_term",
        }
        context = self.model.context
        found = {names[name]: columns.terms for name, columns in context.columns.items()}
        found["term"] = self.sample.design.terms
        if context.groups is not None:
            terms = found["group_term"]
            found["group"] = list(context.groups)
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
        covariates, groups = self.model.context.standardise(rows), self.model.context.groups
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
        if self.model.context.groups is None:
            return draws
        z = np.zeros(draws.factor.shape[:2])
        half = len(z) // 2
        z[:half] = np.random.default_rng(self.seed).standard_normal(z[:half].shape)
        z[half : 2 * half] = -z[:half]
        new = draws.factor @ z[..., None]
        effects = np.concatenate([draws.effects, new - new.mean(axis=0)], axis=-1)
        return draws._replace(effects=effects)

    def take(self, draws: Any) -> "Posterior":
        """Some of the draws, for predictions."""
        part = replace(
            self, parameters=jax.tree.map(lambda each: each[draws], self.parameters), q=None
        )
        if self.model.context.groups is not None:  # the same draws for a new group, too
            vars(part)["_with_new_group"] = jax.tree.map(
                lambda each: each[draws], self._with_new_group
            )
        return part

    def thinned(self, most: int) -> "Posterior":
        """Every so many draws, so that about ``most`` are left."""
        step = self.n_draws // most
        return self.take(slice(None, None, step)) if step > 1 else self

    @cached_property
    def family(self) -> Family:
        """The family with its shapes as (draw, 1)."""
        return self.model.family.with_shapes(*(each[:, None] for each in self.parameters.shapes))

    def mean_location(self, rows: Rows) -> Floats:
        """The posterior mean of each row's location."""
        mean = jax.tree.map(lambda draws: draws.mean(axis=0), self._with_new_group)
        return self.read(rows).predictors(mean)[0] + self.known(rows)

    def known(self, rows: Rows) -> Floats:
        """What each row's location has beside its coefficients."""
        shift = self.model.context.origin + known_location(rows, self.model.family)
        return np.broadcast_to(shift, len(rows))

    def over_rows(self, rows: Rows, work: Work) -> Floats:
        """Apply ``work`` to blocks of rows, so that memory does not grow as draws times rows."""
        draws, family = self._with_new_group, self.family
        covariates, shift = self.read(rows), self.known(rows)
        height = max(_BLOCK_CELLS // self.n_draws, 1)

        def block(start: int) -> Floats:
            part = slice(start, start + height)
            own = covariates.take(part)
            loc, log_scale = own.predictors(draws)
            return work(part, own.with_cure(family, draws), loc + shift[part], np.exp(log_scale))

        first = block(0)
        result = np.empty((*first.shape[:-1], len(rows)))
        result[..., :height] = first

        def fill(start: int) -> None:
            result[..., start : start + height] = block(start)

        starts = range(height, len(rows), height)
        with thread_pool(self.n_threads) as pool:
            for first_block in progress(range(0, len(starts), 64), "averaging over draws"):
                list(pool.map(fill, starts[first_block : first_block + 64]))
        return result
