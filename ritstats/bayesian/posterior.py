"""The draws of a fit, and what follows from them for any rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ..arrays import Floats
from ..data.sample import Rows, Sample
from ..devices import on_device
from ..families import Family
from ..likelihood.model.observations import known_location
from ..progress import progress
from ..sampling.small_sample import WorkingModel
from ..threads import thread_pool
from .blocks import Block
from .diagnostics import bulk_ess, r_hat
from .model import Covariates, Model, Parameters, Settings
from .sampler.sandwich import working_model
from .smooths import penalty_names

_BLOCK_CELLS = 2**16

Work = Callable[[Block], Floats]  # rows are the last axis of its result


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
    device : str
        The name of the one on which JAX works with the draws.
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
    device: str = "cpu"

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

    @cached_property
    def dimensions(self) -> dict[str, dict[str, list[Any]]]:
        """For the variables that are arrays: the name of each axis, and the labels along it."""
        found, recipe = {}, self.sample.recipe
        for prefix, design in {
            "": recipe.design,
            **{f"{n}_": d for n, d in recipe.extra.items()},
        }.items():
            found[f"{prefix}beta"] = {f"{prefix}term": design.terms}
            found[f"{prefix}smooth_sd"] = {f"{prefix}smooth": penalty_names(design)}
        for factor in self.model.context.factors:
            found |= factor.dimensions
        return found

    def _of_each_number(self, statistic: Callable[[Floats], Floats]) -> Floats:
        by_chain = (each.reshape(*self.shape, -1) for each in self.variables.values())
        return np.concatenate([statistic(each) for each in by_chain])

    @cached_property
    def r_hat(self) -> pd.Series:
        """That of every number in ``variables``, by variable and label."""
        keys = [
            (name, ", ".join(map(str, label)))
            for name in self.variables
            for label in product(*self.dimensions.get(name, {}).values())
        ]
        return pd.Series(self._of_each_number(r_hat), pd.MultiIndex.from_tuples(keys))

    @cached_property
    def ess(self) -> pd.Series:
        """The bulk effective sample size, likewise."""
        return pd.Series(self._of_each_number(bulk_ess), self.r_hat.index)

    def read(self, rows: Rows, target: str = "own") -> Covariates:
        """Any rows, in their own groups, a typical one or all; see ``for_groups``."""
        covariates = self.model.context.standardise(rows)
        effects, groups, unseen = list(covariates.effects), list(covariates.groups), []
        for j in range(len(self.model.context.factors)):
            is_known = (groups[j] >= 0) & (target == "own")
            unseen.append(effects[j] * (~is_known & (target != "typical")))
            effects[j], groups[j] = effects[j] * is_known, groups[j] * is_known
        unseen = unseen if any(each.any() for each in unseen) else []
        return covariates._replace(
            effects=tuple(effects), groups=tuple(groups), unseen=tuple(unseen)
        )

    def take(self, draws: Any) -> "Posterior":
        """Some of the draws, for predictions."""
        parameters = jax.tree.map(lambda each: each[draws], self.parameters)
        return replace(self, parameters=parameters, q=None)

    def thinned(self, most: int) -> "Posterior":
        """Every so many draws, so that about ``most`` are left."""
        step = self.n_draws // most
        return self.take(slice(None, None, step)) if step > 1 else self

    @cached_property
    def family(self) -> Family:
        """The family with its shapes as (draw, 1)."""
        return self.model.family.with_shapes(*(each[:, None] for each in self.parameters.shapes))

    @cached_property
    def _scores(self) -> Floats:
        """Evenly spaced quantiles of the normal distribution, in random order."""
        places = np.random.default_rng(self.seed).permutation(self.n_draws)
        return ndtri((places[:, None] + 0.5) / self.n_draws)

    def mean_location(self, rows: Rows, target: str) -> Floats:
        """The posterior mean of each row's location."""
        mean = jax.tree.map(lambda draws: draws.mean(axis=0), self.parameters)
        return self.read(rows, target).predictors(mean)[0] + self.known(rows)

    def known(self, rows: Rows) -> Floats:
        """What each row's location has beside its coefficients."""
        shift = self.model.context.origin + known_location(rows, self.model.family)
        return np.broadcast_to(shift, len(rows))

    def block(self, covariates: Covariates, known: Floats, rows: slice) -> Block:
        """Some of the rows that ``read`` and ``known`` describe."""
        own, draws = covariates.take(rows), self.parameters
        (loc, log_scale), family = own.predictors(draws), own.with_cure(self.family, draws)
        scale, variance = np.exp(log_scale), own.variance(draws)
        return Block(rows, family, loc + known[rows], scale, variance, self._scores)

    def over_rows(self, rows: Rows, target: str, work: Work) -> Floats:
        """Apply ``work`` to blocks of rows, so that memory does not grow as draws times rows."""
        covariates, known = self.read(rows, target), self.known(rows)
        height = max(_BLOCK_CELLS // self.n_draws, 1)

        def block(start: int) -> Floats:
            with on_device(self.device):
                return work(self.block(covariates, known, slice(start, start + height)))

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
