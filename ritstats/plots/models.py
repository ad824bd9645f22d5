"""Fitted models of any kind, behind the few questions that a plot asks of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ..arrays import Floats
from ..base import LinearModel
from ..data.design import Design
from ..data.origin import origin_width
from ..data.truncation import window_of
from ..families import Family
from ..numerics.matrix import Matrix
from ..prediction.quantities import Quantity
from ..summary import wald_limits
from ..wrappers.pipelines import Unwrapped, unwrap

_MOST_CELLS = 4_000_000  # posterior draws times the probabilities that a plot needs
_FEWEST_DRAWS = 20


@dataclass(frozen=True)
class Model:
    """A fitted estimator, with the steps of a pipeline that come before it."""

    estimator: Any
    steps: tuple[Any, ...] = ()
    is_averaged: bool = False  # whether it has random effects, and the user has not chosen groups

    @classmethod
    def read(cls, fit: Any) -> "Model":
        """Accept an estimator, a pipeline or a finished search."""
        if isinstance(fit, type) or not (hasattr(fit, "fit") and hasattr(fit, "get_params")):
            raise TypeError(
                f"The first argument must be a fitted estimator; got {type(fit).__name__}."
            )
        check_is_fitted((inner := unwrap(fit)).estimator)
        if hasattr(fit := inner.estimator, "_averaging") and fit._averaging() is not fit:
            # A row's own groups have seen it, so they would flatter the fit.
            return cls(fit._averaging(), inner.steps, True)
        return cls(*inner)

    @property
    def kind(self) -> str:
        """The estimator's class, for messages."""
        return type(self.estimator).__name__

    @property
    def name(self) -> str:
        """A name for a legend, where the user gave none."""
        kind = self.kind.removesuffix("Regressor")
        detail = self.family.name if self.family else getattr(self.estimator, "loss", None)
        return f"{kind} ({detail})" if isinstance(detail, str) else kind

    @property
    def recipe(self) -> Any:
        """How the estimator reads its data; None for one from another library."""
        return getattr(self.estimator, "_recipe", None)

    @property
    def had_weights(self) -> bool:
        return "Weights" in getattr(self.inner.estimator, "data_facts_", {})

    @property
    def is_conformal(self) -> bool:
        return hasattr(self.estimator, "calibration_rows_")

    @property
    def inner(self) -> "Model":
        """The model that reads the covariates: itself, or the one inside a conformal fit."""
        return Model.read(self.estimator.estimator_) if self.is_conformal else self

    @property
    def designs(self) -> list[Design]:
        """The designs that read the user's own columns."""
        recipe = self.inner.recipe
        if recipe is None or self.steps or self.inner.steps:
            return []
        return list(recipe.designs.values())

    @property
    def reads_items(self) -> bool:
        """Whether the inputs are images or texts, which cannot be moved or held."""
        return any(hasattr(design, "items") for design in self.designs)

    @property
    def family(self) -> Family | None:
        has_methods = hasattr(self.estimator, "predict_probability")
        return getattr(self.estimator, "_family_", None) if has_methods else None

    @property
    def has_law(self) -> bool:
        """Whether it predicts a distribution, and not a point alone."""
        return self.family is not None

    @property
    def log(self) -> bool:
        """Whether the model is for log y."""
        family = self.inner.family
        return family is not None and family.log

    @property
    def posterior(self) -> Any:
        """The draws of a Bayesian fit, or None."""
        return getattr(self.estimator, "_posterior", None)

    @property
    def groups(self) -> list[str]:
        """The columns that hold the groups of a multilevel fit."""
        return getattr(self.recipe, "group_columns", [])

    def name_group(self, column: str) -> str:
        """What a curve is for, where the column of groups has no value."""
        is_typical = self.estimator._predicts_for == "typical"
        return f"a typical {column}" if is_typical else f"the average over {column}"

    @property
    def typical_levels(self) -> dict[str, Any]:
        """For the columns of ``absorb()``, the level whose effect is the median."""
        found: dict[str, Any] = {}
        for each in getattr(self.recipe, "absorbed", ()):
            effects = self.estimator.absorbed_effects_[each.name]
            level = (ranked := effects[np.isfinite(effects)].sort_values()).index[len(ranked) // 2]
            found |= zip(each.term.factor, level if type(level) is tuple else [level], strict=True)
        return found

    @property
    def other_columns(self) -> list[str]:
        """What predictions need beside the covariates: an offset, or a conformal fit's groups."""
        offset = getattr(self.inner.estimator, "_offset_column_", None)
        return list(filter(None, [offset, *self.inner.groups * self.is_conformal]))

    @property
    def has_unnamed_offset(self) -> bool:
        return getattr(self.estimator, "_has_unnamed_offset_", False)

    def need_law(self, purpose: str, way_out: str) -> None:
        if not self.has_law:
            raise ValueError(
                f"{purpose} needs a fit that predicts a distribution, such as LikelihoodRegressor, "
                f"but this {self.kind} predicts a point. {way_out}"
            )

    def call(self, method: str, X: Any, *arguments: Any, **options: Any) -> Any:
        """A prediction method's result for the user's rows."""
        X = Unwrapped(self.estimator, self.steps).transform(X)
        return getattr(self.estimator, method)(X, *arguments, **options)

    def predict(self, X: Any) -> Floats:
        return np.ravel(self.call("predict", X)).astype(float)

    def law(self, X: Any, n_uses: int) -> Callable[[Any, Any], Floats]:
        """A function from two ends to each complete row's P(lower < y <= upper), given that
        y lies in the row's truncation window.

        The rows pass through the model once. A Bayesian fit keeps as many draws as ``n_uses``
        calls can afford, which is more than a plot can tell from all of them.
        """
        rows, value = self.as_observed(X, n_uses)

        def probability(lower: Any, upper: Any) -> Floats:
            lower, upper = np.broadcast_to(lower, len(rows)), np.broadcast_to(upper, len(rows))
            return value(Quantity("probability", lower=lower, upper=upper, window=window_of(rows)))

        return probability

    def observed_median(self, X: Any) -> Floats:
        """The prediction; after a truncated fit, the median inside each row's window."""
        if all(end is None for end in getattr(self.estimator, "_truncation_", ()) or ()):
            return self.predict(X)
        rows, value = self.as_observed(X, 10)
        return rows.spread(value(Quantity("quantile", window=window_of(rows))))

    def as_observed(self, X: Any, n_uses: int) -> tuple[Any, Callable[[Quantity], Floats]]:
        rows = self.call("_rows", X, None, as_observed=True)
        if origin_width(rows) is not None:
            raise ValueError(
                "This plot needs an exact origin. Check a doubly censored fit with "
                'compare_families() or residuals("quantile"), and draw it with rs.plots.survival.'
            )
        distribution = self.estimator._distribution(rows)
        if self.posterior is not None:
            draws = max(_MOST_CELLS // (max(len(rows), 1) * n_uses), _FEWEST_DRAWS)
            distribution = replace(distribution, posterior=self.posterior.thinned(draws))
        return rows, distribution.value

    def for_new_groups(self) -> "Model":
        """A multilevel fit that averages over the groups where their column is absent."""
        if not self.groups:
            return self
        fit = self.estimator.for_groups("own") if self.is_averaged else self.estimator
        return replace(self, estimator=fit._averaging_the_rest())

    def outcome_range(self, X: Any, level: float) -> tuple[Floats, str] | None:
        """The (n, 2) range that should hold y, with its name; None if the model gives none."""
        if self.has_law:
            ends = self.call("predict_quantile", X, [(1 - level) / 2, (1 + level) / 2])
            return ends, f"middle {100 * level:g}% of outcomes"
        if self.is_conformal:
            ends = np.asarray(self.call("predict_interval", X, level=level), dtype=float)
            return ends, f"{100 * level:g}% prediction interval"
        return None

    def with_limits(self, X: Any, what: str, level: float, **arguments: Any) -> pd.DataFrame:
        """``estimate``, ``lower`` and ``upper`` of a prediction; NaN where it has no error."""
        if self.has_law:
            estimate = self.call("_values", X, None, what, **arguments)
        else:
            if given := [f"{name}=" for name, value in arguments.items() if value is not None]:
                self.need_law(given[0], "Leave it out.")
            if what != "median":
                self.need_law(f"what={what!r}", "Leave it out.")
            estimate = self.predict(X)
        table = without_limits(estimate)
        if not isinstance(self.estimator, LinearModel):
            return table
        try:
            if self.has_law:
                return self.call("predict_frame", X, what, level, **arguments)[table.columns]
            errors = self.estimator._errors(of_every_term=True)
        except ValueError:  # the legend says that there are no errors, and summary() says why
            return table
        rows = sparse.csr_array(Matrix.of(self.call("_read_rows", X).X).compact())
        if self.recipe.design.intercept:
            rows = sparse.hstack([np.ones((len(estimate), 1)), rows], "csr")
        table["lower"], table["upper"] = wald_limits(
            estimate, errors.of_rows(rows), errors.df, level
        )
        return table


def without_limits(estimate: Floats) -> pd.DataFrame:
    """The table of a curve whose ``lower`` and ``upper`` are not known."""
    return pd.DataFrame({"estimate": estimate, "lower": np.nan, "upper": np.nan})


def read_models(fits: Any) -> dict[str, Model]:
    """One fit, a list or a dict of them, by the name that a legend shows."""
    if isinstance(fits, Mapping):
        models = {str(name): Model.read(fit) for name, fit in fits.items()}
    else:
        listed = [Model.read(fit) for fit in (fits if isinstance(fits, list | tuple) else [fits])]
        models = {model.name: model for model in listed}
        if len(models) < len(listed):
            models = {f"{place}: {model.name}": model for place, model in enumerate(listed, 1)}
    if not models:
        raise ValueError("There is no fit to draw: the list or dict is empty.")
    return models
