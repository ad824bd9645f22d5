"""Everything that ``fit`` is given, checked and aligned as plain arrays."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask, Positions
from .design import Design, Table
from .design.group_terms import refuse_groups
from .design.grouping import Groups
from .design.recipe import Reader, Recipe, look_up, new_recipe
from .design.smooth_terms import refuse_smooths
from .frames import as_floats
from .intervals import Intervals
from .messages import check_choice, describe_rows, list_values
from .order import check_order
from .origin import measured_from_origin, origin_width
from .survey.design import SurveyDesign
from .survey.reading import Stated
from .survey.sampling import Sampling, Survey
from .survey.stages import Stage
from .truncation import WINDOW_ENDS, window_of
from .weights import Weighting, check_weight, refuse_suppressed_cells, why_not_frequencies


@dataclass(frozen=True)
class Rows:
    """Complete rows of covariates.

    Attributes
    ----------
    X : array of shape (n, p)
        Finite covariates, without the intercept. Never write to it: unless the estimator sets
        ``_keeps_rows``, it may be the user's own array. If it sets ``_takes_sparse`` and there are
        long factors, this is a ``numerics.matrix.Matrix``.
    matrices : dict of arrays
        Likewise, one for each further formula.
    numbers, labels : dict
        Further columns: finite floats such as an offset, and factors such as ``"cluster"``.
    positions : array or None
        Where these rows stand in the user's data; None if no row was left out.
    n_given : int
        The number of rows in the user's data.
    groups : tuple of Groups
        One for each of the recipe's ``groupings``, which are the formula's random effects.
    absorbed : tuple of arrays
        For each ``absorb()`` term, every row's position among its levels; -1 for a new one.
    """

    X: Floats
    matrices: Mapping[str, Floats]
    numbers: Mapping[str, Floats]
    labels: Mapping[str, pd.Categorical]
    positions: Positions | None
    n_given: int
    index: pd.Index | None
    groups: tuple[Groups, ...] = field(default=(), kw_only=True)
    absorbed: tuple[Positions, ...] = field(default=(), kw_only=True)

    def __len__(self) -> int:
        return len(self.X)

    def name_rows(self, rows: Mask) -> str:
        """Name rows as the user knows them."""
        return describe_rows(rows if self.positions is None else self.positions[rows], self.index)

    def spread(self, values: Floats) -> Floats:
        """One result for each row given, with NaN for those left out."""
        if self.positions is None:
            return values
        full = np.full((self.n_given, *values.shape[1:]), np.nan)
        full[self.positions] = values
        return full


@dataclass(frozen=True)
class Sample(Rows):
    """The rows to fit: covariates with a target and weights.

    Attributes
    ----------
    weight : array or None
        Positive. Frequency weights are whole and as given; sampling weights average 1.
    weighting : {"none", "count", "survey"}
        The kind of weight. A ``sample_weight`` that cannot be frequencies is of the last kind, and
        ``weighting_reason`` then says why.
    table : Table or None
        For an estimator that sets ``_keeps_rows``: its own copy of the variables that the designs
        read, in all the rows given.
    factors : dict
        The factor columns, so that an error can name a level.
    n_missing, n_weightless, n_outside : int
        Rows left out for a missing value, for a weight of zero, and by the subpopulation.
    survey : Survey or None
        The design of all the rows given. Use it through ``sampling``.
    everyone : Sample or None
        With ``table`` and no truncation: these rows, and any that lack only the target, left open.
    """

    recipe: Recipe
    target: Intervals
    weight: Floats | None
    weighting: Weighting
    n_missing: int
    n_weightless: int
    factors: Mapping[Any, pd.Categorical] = field(default_factory=dict)
    weighting_reason: str = ""
    table: Table | None = None
    n_outside: int = 0
    survey: Survey | None = None
    everyone: "Sample | None" = None

    @cached_property
    def sampling(self) -> Sampling:
        """How these rows were drawn, which decides the variance of any estimate from them."""
        return Sampling(self.row_weights, self.weighting, self.survey, self.positions)

    @property
    def design(self) -> Design:
        return self.recipe.design

    @property
    def n_observations(self) -> float:
        """The number of rows, each counted as often as its count weight says."""
        return float(len(self) if self.weight is None else self.weight.sum())

    @property
    def row_weights(self) -> Floats:
        """``weight``, or 1 in every row."""
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def copies(self) -> Floats:
        """How many independent observations each row stands for."""
        return self.sampling.copies

    @property
    def has_whole_counts(self) -> bool:
        """Whether each row stands for a whole number of copies, given as ``sample_weight``."""
        return self.weighting == "count"

    @property
    def cluster(self) -> Positions | None:
        """Cluster numbers from 0, with none unused."""
        labels = self.labels.get("cluster")
        return None if labels is None else pd.factorize(labels.codes, sort=True)[0]

    @property
    def is_partitioned(self) -> bool:
        """Whether the rows are those of a Dask frame, so that its columns are lazy."""
        return False

    @property
    def has_rows(self) -> bool:
        """False once a fit to a Dask frame has been saved, or its cluster closed."""
        return True

    def take(self, rows: Positions) -> "Sample":
        """Some of the rows, under the same design."""
        return replace(
            self,
            X=self.X[rows],
            matrices={name: matrix[rows] for name, matrix in self.matrices.items()},
            numbers={name: column[rows] for name, column in self.numbers.items()},
            labels={name: column[rows] for name, column in self.labels.items()},
            groups=tuple(each.take(rows) for each in self.groups),
            absorbed=tuple(codes[rows] for codes in self.absorbed),
            factors={name: column[rows] for name, column in self.factors.items()},
            positions=rows if self.positions is None else self.positions[rows],
            target=self.target[rows],
            weight=None if self.weight is None else self.weight[rows],
            everyone=None,
        )

    def where(self, kept: Mask) -> "Sample":
        """``take``, for a mask."""
        return self.take(np.flatnonzero(kept))

    def name_levels(self, rows: Mask) -> list[str]:
        """The factor levels whose rows all lie among ``rows``."""
        names = []
        for name, factor in self.factors.items():
            inside = np.setdiff1d(factor.codes[rows], factor.codes[~rows])
            names += [f"{name} = {level}" for level in factor.categories[inside]]
        return names


def read_sample(
    X: Any,
    y: Any = None,
    *,
    formula: str | None = None,
    fit_intercept: bool = True,
    missing: str = "raise",
    sample_weight: Any = None,
    survey_weight: Any = None,
    cluster: Any = None,
    design: SurveyDesign | None = None,
    subpopulation: Any = None,
    formulas: Mapping[str, str | None] | None = None,
    numbers: Mapping[str, Any] | None = None,
    labels: Mapping[str, Any] | None = None,
    make_recipe: Callable[[Table, list[str]], Recipe] | None = None,
    amend: Callable[[Recipe, Table, list[str]], Recipe] | None = None,
    like: Recipe | None = None,
    keep_rows: bool = False,
    sparse: bool = False,
    groups: bool = False,
    smooths: bool = False,
) -> Sample:
    """Check the input of a fit.

    ``survey_weight`` and ``cluster`` are short forms of ``design``, which is read before any row
    is dropped. Rows outside the ``subpopulation`` may lack values.
    ``formulas`` are further one-sided formulas, such as one for the scale. ``numbers`` (an
    offset) and ``labels`` (groups) are further columns, each an array or a column name.
    Entries that are None are ignored. ``make_recipe(table, columns_to_skip)`` is for covariates
    that are not numbers or factors, and ``amend`` adds to the recipe.
    ``like`` reads held-out rows by the recipe of a fit.
    ``keep_rows`` is for a fit that stores the sample, which then shares no memory with the user.
    With ``sparse``, long factors stay as codes. With ``groups``, the formula may hold random
    effects, and with ``smooths`` penalised smooths.
    """
    if formula is not None and not groups:
        refuse_groups(formula)
    for text in () if smooths else (formula, *_given(formulas).values()):
        refuse_smooths(text)
    check_choice("missing", missing, ["raise", "drop"])
    labels = _given({"cluster": cluster, **(labels or {})})
    stated = Stated.read(
        design, sample_weight, survey_weight, labels.pop("cluster", None), subpopulation
    )
    table = Table.read(X)
    if not len(table):
        raise ValueError(f"There are no rows to fit: the data have shape {table.data.shape}.")
    numbers, labels = _given(numbers) | stated.numbers, labels | stated.labels
    check_order({"X": table, "y": y, **numbers, **labels, "subpopulation": subpopulation})
    skip = [value for value in (numbers | labels).values() if isinstance(value, str)]
    skip += stated.other_columns(table)
    if like is not None:
        recipe = like
    elif make_recipe is None:
        recipe = new_recipe(table, formula, fit_intercept, missing, _given(formulas), skip)
    else:
        recipe = make_recipe(table, skip)
    recipe = recipe if amend is None else amend(recipe, table, skip)
    for each in [] if like else [recipe.design, *recipe.extra.values()]:
        each.sparse = sparse and not recipe.absorbed
    if like is None and recipe.target is not None and y is not None:
        raise ValueError("The formula names the target, so call fit(data) without y.")
    target = target_given = recipe.read_target(table, y)

    reader = Reader(recipe, table, numbers, labels)
    if target.missing.any():
        reader.lacking = {"the target": target.missing, **reader.lacking}
    chosen = stated.choose_rows(reader)
    keep, survey = chosen.keep, chosen.survey
    target, weight, reason = target if keep.all() else target[keep], None, ""
    weighting: Weighting = "none"
    if chosen.weight is not None:
        weight = chosen.weight[keep]
        if sample_weight is not None:
            classes = [column for name, column in reader.labels.items() if name != "cluster"]
            columns = [*reader.variables().values(), *classes]
            reason = why_not_frequencies(weight, sample_weight, (c[keep] for c in columns), target)
            if chosen.n_missing:
                refuse_suppressed_cells(chosen.weight, sample_weight, columns, target_given, table)
        weighting = "survey" if reason or sample_weight is None else "count"
        weight = weight.round() if weighting == "count" else weight / weight.mean()
        if weighting == "survey" and survey is None:
            survey = Survey((Stage.of_rows(len(table)),))
    fields = reader.build(keep, like is None, weight if weighting == "count" else None)
    if keep_rows:
        fields["X"], fields["table"] = reader.copy_of(fields["X"])
    check_terms(recipe)
    recipe = recipe if like else recipe.with_value_labels(table)
    recipe.check_value_labels(table, keep)
    sample = Sample(
        **fields,
        recipe=recipe,
        target=target,
        weight=weight,
        weighting=weighting,
        weighting_reason=reason,
        n_missing=chosen.n_missing,
        n_weightless=chosen.n_weightless,
        n_outside=chosen.n_outside,
        survey=survey,
        factors=reader.factors(keep),
    )
    if design is not None:
        sample.sampling.check_variance()
    may_count = keep_rows and like is None and numbers.keys().isdisjoint(WINDOW_ENDS)
    if may_count and target_given.missing.any():
        with suppress(ValueError):  # as when only those rows have some level
            everyone = _everyone(sample, stated, Reader(recipe, table, numbers, labels))
            sample = replace(sample, everyone=everyone)
    return measured_from_origin(sample, numbers)


def _everyone(sample: Sample, stated: Stated, reader: Reader) -> Sample | None:
    chosen = stated.choose_rows(reader)
    if chosen.keep.sum() == len(sample):
        return None
    is_fitted, weight = np.isin(np.flatnonzero(chosen.keep), sample.positions), None  # type: ignore[arg-type]
    if chosen.weight is not None:
        weight = chosen.weight[chosen.keep]
        weight = weight * (sample.n_observations / weight[is_fitted].sum())
    ends = np.repeat([[-np.inf], [np.inf]], len(is_fitted), axis=1)
    ends[:, is_fitted] = sample.target.lower, sample.target.upper
    return replace(
        sample,
        **reader.build(chosen.keep, learn=False),
        target=Intervals(*ends),
        weight=weight,
        survey=chosen.survey or sample.survey,
        n_missing=chosen.n_missing,
        factors={},
    )


def check_same_rows(one: Sample, other: Sample) -> None:
    """Refuse two fits whose likelihoods cannot be compared."""
    if not (
        np.array_equal(one.target.lower, other.target.lower)
        and np.array_equal(one.target.upper, other.target.upper)
        and np.array_equal(one.row_weights, other.row_weights)
        and np.array_equal(window_of(one) or [], window_of(other) or [])
        and np.all(origin_width(one) == origin_width(other))
    ):
        raise ValueError(
            f"The fits must share their rows, target, weights, truncation and origin; they have "
            f"{len(one):,} and {len(other):,} rows. Drop rows with missing values before "
            "fitting either, and keep the rows in one order."
        )


def check_terms(recipe: Recipe) -> None:
    """Refuse a learned design that has no term, or two of one name."""
    if not (recipe.design.terms or recipe.absorbed):
        raise ValueError("There is nothing to fit: no covariate and no intercept.")
    if len(set(terms := recipe.design.terms)) < len(terms):
        twice = list_values({term for term in terms if terms.count(term) > 1})
        raise ValueError(f"Two terms would both be called {twice}. Rename that column.")


def read_rows(
    recipe: Recipe,
    X: Any,
    *,
    numbers: Mapping[str, Any] | None = None,
    labels: Mapping[str, Any] | None = None,
    groups: bool = True,
) -> Rows:
    """Check the input of a prediction. With ``missing="drop"``, incomplete rows are left out.

    Without ``groups``, or where their columns are absent, every row is in a new group.
    """
    table, numbers, labels = Table.read(X), _given(numbers), _given(labels)
    check_order({"X": table, **numbers, **labels})
    reader = Reader(recipe, table, numbers, labels, groups)
    recipe.check_value_labels(table, keep := reader.complete_rows())
    return Rows(**reader.build(keep, learn=False))


def read_weight(table: Table, weight: Any, name: str = "sample_weight") -> Floats:
    """Checked weights, from an array or a column name."""
    return check_weight(as_floats(look_up(table, name, weight), name), name, table)


def _given(options: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (options or {}).items() if value is not None}
