"""Read a Dask frame as ``read_sample`` reads one in memory.

Whatever depends on all the rows is settled first: the target's labels, the kind of weights, the
transforms, the levels and the design. Each partition is then read as new data would be.
"""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.dask_input import is_dask, partitioned, unsupported
from ..data.design import Table, take_rows
from ..data.design.expressions import as_factor_values, evaluate
from ..data.design.parsing import factors_of
from ..data.design.recipe import Reader, Recipe, new_recipe
from ..data.design.smooth_design import SmoothDesign
from ..data.design.variables import read_covariates, refuse_identifier, whole_if_possible
from ..data.frames import as_covariate, as_factor, refuse_twin_levels, select_columns
from ..data.intervals import Intervals
from ..data.messages import check_choice, list_values
from ..data.sample import Sample, check_terms
from ..data.survey.design import per_stage
from ..data.survey.reading import Screened, Stated, read_replicates
from ..data.weights import Weighting, judge_by_weights
from .census import Census, Levels, as_index, count_places, fingerprint, label_examples, spaced
from .design import Places, read_survey
from .lazy import Lazy, lift
from .partitions import Part, Partitions
from .sample import PartitionedSample, Piece
from .transforms import learn_transforms


class _Visit(NamedTuple):
    reader: Reader
    target: Intervals
    rows: Screened


@dataclass(frozen=True)
class Plan:
    """How every partition is read. It holds no rows.

    Attributes
    ----------
    numbers, labels : dict
        The further columns, as ``Reader`` takes them.
    columns : list
        All that are read.
    categories : dict
        Those of each column of text in all the partitions, once they are known.
    hints : DataFrame or None
        Rows to read beside a target, so that a partition's own codes are never ambiguous.
    unit : float
        What divides the weights.
    """

    recipe: Recipe
    stated: Stated
    numbers: dict[str, Any]
    labels: dict[str, Any]
    columns: list[Any]
    categories: dict[Any, pd.Index] = field(default_factory=dict)
    hints: pd.DataFrame | None = None
    weighting: Weighting = "none"
    unit: float = 1.0
    places: Places | None = None

    def visit(self, frame: pd.DataFrame) -> _Visit:
        recipe, table = self.recipe, Table(self.with_categories(frame))
        if self.hints is None:
            target = recipe.read_target(Table(frame), None)
        else:
            longer = pd.concat([frame[self.hints.columns], self.hints])
            target = recipe.read_target(Table(longer), None)[: len(frame)]
        stated = self.stated
        reader = Reader(recipe, table, self.numbers | stated.numbers, self.labels | stated.labels)
        if target.missing.any():
            reader.lacking = {"the target": target.missing, **reader.lacking}
        return _Visit(reader, target, stated.screen_rows(reader))

    def with_categories(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The covariates of text as factors, which no partition then judges by its own labels."""
        frame = frame.copy(deep=False)
        names = [name for design in self.recipe.designs.values() for name in design.variables]
        for name in dict.fromkeys(names + self.recipe.group_columns):
            if name in self.categories:
                frame[name] = as_factor(frame[name], name).set_categories(self.categories[name])
            elif frame[name].dtype.kind in "OSUT":
                frame[name] = as_covariate(frame[name], name)
        return frame

    def place_columns(self, rows: Screened) -> dict[str, Any]:
        """Those that set a row's place. Later stages count only after a finite population."""
        n_labels = ("strata" in rows.labels) + len(rows.fpc) + 1
        columns = dict(list(rows.labels.items())[:n_labels])
        return columns | {f"fpc {j}": each for j, each in enumerate(rows.fpc)}

    def replicates(self, visit: _Visit) -> Any:
        design, (keep, weight, *_) = self.stated.design, visit.rows.chosen
        if design is None or design.replicate_weights is None or not keep.any():
            return None
        return read_replicates(design, visit.reader.table, weight, keep)

    def variables(self, name: str, frame: pd.DataFrame) -> tuple[dict[str, pd.Series], Floats]:
        """One design's columns in the kept rows, and how often each row counts."""
        return self._variables(name, self.visit(frame)) if len(frame) else ({}, np.empty(0))

    def _variables(self, name: str, visit: _Visit) -> tuple[dict[str, pd.Series], Floats]:
        (keep, weight, *_), values = visit.rows.chosen, visit.reader.values[name]
        design: Any = self.recipe.designs[name]
        counts = weight[keep].round() if self.weighting == "count" else np.ones(keep.sum())  # type: ignore[index]
        return design._as_series(values if keep.all() else take_rows(values, keep)), counts

    def kept_weights(self, frame: pd.DataFrame) -> Floats:
        if not len(frame):
            return np.empty(0)
        keep, weight, *_ = self.visit(frame).rows.chosen
        return weight[keep]  # type: ignore[index]

    def census(self, frame: pd.DataFrame) -> Census:
        if not len(frame):
            return Census([0], [0], {}, {}, {}, None, frame)
        reader, _, rows = visit = self.visit(frame)
        keep, weight, _, *left_out = rows.chosen
        counts: dict[str, Any] = dict(zip(_LEFT_OUT, left_out, strict=True))
        counts |= {"n_given": len(frame), "weight": 0.0 if weight is None else weight[keep].sum()}
        if (replicates := self.replicates(visit)) is not None:
            counts["products"] = replicates.factors @ replicates.factors.T
        every = reader.variables() | reader.labels
        columns = {n: Levels.of(c) for n, c in every.items() if isinstance(c, pd.Categorical)}
        labels = self.place_columns(rows)
        places = count_places(labels, rows.drawn, keep) if labels else None
        kept = np.flatnonzero(keep)
        factors = self._factor_levels(visit) if len(kept) else {}
        examples = frame.iloc[kept[spaced(len(kept))]]
        return Census([len(kept)], [fingerprint(frame)], counts, columns, factors, places, examples)

    def _factor_levels(self, visit: _Visit) -> dict[tuple[str, str], Levels]:
        keep = visit.rows.chosen.keep
        found = {("groups", name): Levels.of(c[keep]) for name, c in visit.reader.groups.items()}
        for name, design in self.recipe.designs.items():
            data, own = self._variables(name, visit)[0], design  # type: Any, Any
            for factor in factors_of(own.side):
                value = evaluate(factor, data, own.memory, visit.reader.table.name_rows)
                if (coded := as_factor_values(value)) and coded.levels is None:
                    found[name, factor.expr] = Levels.of(pd.Categorical(coded.data))
        return found

    def piece(self, frame: pd.DataFrame) -> Piece:
        reader, target, rows = visit = self.visit(frame)
        keep, weight, *_ = rows.chosen
        kept: Any = slice(None) if keep.all() else np.flatnonzero(keep)
        place, replicates = None, self.replicates(visit)
        if self.places is not None:
            labels = {name: column[kept] for name, column in self.place_columns(rows).items()}
            place = self.places.index.get_indexer(as_index(labels))
        if weight is not None:
            weight = weight[kept].round() if self.weighting == "count" else weight[kept] / self.unit
        elif self.places is not None and self.places.weight is not None:
            weight = self.places.weight[place] / self.unit
        sample = Sample(
            **reader.build(keep, learn=False),
            recipe=None,  # type: ignore[arg-type]  # which would travel with every few rows
            target=target[kept],
            weight=weight,
            weighting=self.weighting,
            n_missing=0,
            n_weightless=0,
            factors=reader.factors(keep),
        )
        return Piece(sample, place, replicates and replicates.factors.T[kept])


_LEFT_OUT = "n_missing", "n_weightless", "n_outside"


@dataclass(frozen=True)
class Source:
    """The user's frame and its plan, for reading further columns. A pickle leaves both behind."""

    frame: Any = None
    plan: Any = None
    census: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Source, ()


def read_partitions(
    table: Table,
    y: Any = None,
    *,
    formula: str | None,
    fit_intercept: bool = True,
    missing: str = "raise",
    sample_weight: Any = None,
    survey_weight: Any = None,
    cluster: Any = None,
    design: Any = None,
    subpopulation: Any = None,
    formulas: Any = None,
    numbers: Any = None,
    labels: Any = None,
    **abilities: Any,
) -> PartitionedSample:
    """``read_sample``, for a table that holds a Dask frame."""
    frame = table.data
    check_choice("missing", missing, ["raise", "drop"])
    formulas, numbers, labels = (
        {name: value for name, value in (each or {}).items() if value is not None}
        for each in (formulas, numbers, labels)
    )
    stated = Stated.read(design, sample_weight, survey_weight, cluster, subpopulation)
    plan = _first_plan(frame, y, formula, fit_intercept, missing, formulas, numbers, labels, stated)
    needed = frame[plan.columns]
    if plan.recipe.groupings:
        needed = partitioned("groups").with_whole_groups(needed, plan.recipe.group_columns)
    frames = Lazy.field(Partitions.of(needed))
    plan, reason = _learn_target(plan, needed), ""
    if sample_weight is not None:
        reason = _judge_weights(lift(plan.kept_weights, frames), sample_weight)
        plan = replace(plan, weighting="survey" if reason else "count")
    for name, each in plan.recipe.designs.items():
        learn_transforms(each, lift(plan.variables, name, frames))
    census: Census = lift(plan.census, frames).total()
    if not (n_kept := sum(census.sizes)):
        causes = ", ".join(f"{census.counts.get(n, 0):,} {why}" for n, why in _CAUSES.items())
        raise ValueError(f"There are no rows to fit, after leaving out {causes}.")

    plan = _learn_levels(plan, census, frame._meta, abilities.get("sparse", False))
    survey, places, total = read_survey(stated, census, is_weighted=bool(reason))
    if plan.weighting != "count" and total:
        plan = replace(plan, weighting="survey", unit=total / n_kept)
    plan = replace(plan, places=places)
    sample = PartitionedSample.of(
        frames.parts.sized(census.sizes)
        .map(partial(_piece, plan, None if frames.parts.is_held else census.marks))
        .held(),
        recipe=plan.recipe,
        labels={"cluster": None} if "cluster" in stated.labels else {},
        weighting=plan.weighting,
        weighting_reason=reason,
        survey=survey,
        source=Source(frame, plan, census),
        **{name: census.counts[name] for name in ("n_given", *_LEFT_OUT)},
    )
    if design is not None:
        sample.sampling.check_variance()
    return sample


_CAUSES = dict(
    zip(_LEFT_OUT, ["with missing values", "of weight 0", "outside the subpopulation"], strict=True)
)


def _piece(plan: Plan, marks: list[int] | None, part: Part) -> Piece:
    if marks is not None and fingerprint(part.value) != marks[part.number]:
        raise ValueError(
            "The rows, or their order, changed between two passes, as they may after a shuffle, a "
            "merge or a random draw. Fit data.persist(), or write it to Parquet and read it back."
        )
    return plan.piece(part.value)


def _first_plan(
    frame: Any,
    y: Any,
    formula: str | None,
    intercept: bool,
    missing: str,
    formulas: dict[str, str],
    numbers: dict[str, Any],
    labels: dict[str, Any],
    stated: Stated,
) -> Plan:
    """The plan before any row is seen."""
    meta = getattr(frame, "_meta", None)
    if not isinstance(meta, pd.DataFrame):
        raise unsupported(f"A Dask {type(frame).__name__}", "Pass a Dask frame, with a formula.")
    given = numbers | labels | stated.numbers | stated.labels
    replicates = per_stage(getattr(stated.design, "replicate_weights", None))[:1]
    others = {"subpopulation": stated.subpopulation, "replicate_weights": (*replicates, None)[0]}
    for name, value in (given | others).items():
        is_names = name == "replicate_weights" and stated.other_columns(Table(meta))
        if is_dask(value) or not (value is None or np.isscalar(value) or is_names):
            raise unsupported(f"An array as {name}", "Put it in the frame, and give its name.")
    skip = [each for each in given.values() if isinstance(each, str)]
    skip += stated.other_columns(Table(meta))
    recipe = new_recipe(Table(meta), formula, intercept, missing, formulas, skip)
    if y is not None or recipe.target is None:
        way_out = (
            'Name the target in a formula, such as "interval(lo, hi) ~ .", and call fit(data).'
        )
        raise unsupported("fit(X, y)", way_out)
    if recipe.absorbed:
        name = recipe.absorbed[0].name
        raise unsupported(f"absorb({name})", f"Write C({name}), which stays sparse.")
    if any(isinstance(each, SmoothDesign) for each in recipe.designs.values()):
        raise unsupported("A penalised smooth", "Use a spline of fixed size, such as bs(x, df=8).")
    names = [name for each in recipe.designs.values() for name in each.variables]
    names = list(dict.fromkeys(recipe.target.variables + names + recipe.group_columns + skip))
    select_columns(meta, names)
    return Plan(recipe, stated, numbers, labels, names)


def _learn_target(plan: Plan, frame: Any) -> Plan:
    """Read the labels or codes of the whole target. Two columns of numbers need no pass."""
    target = plan.recipe.target
    columns, has_status = frame[target.variables], "status" in target.code
    are_numbers = all(dtype.kind in "fiu" for dtype in columns.dtypes)
    is_plain = len(target.variables) > 1 or "interval" not in target.code
    if are_numbers and is_plain and not (has_status or "edges" in target.code):
        target.is_fitted = True
        return plan
    examples = lift(label_examples, Lazy.field(Partitions.of(columns))).total(
        lambda one, other: label_examples(pd.concat([one, other]))
    )
    if len(examples):
        try:
            target.read(examples.reset_index(drop=True))
        except ValueError as error:
            raise ValueError(f"Among the target's labels in all partitions: {error}") from None
    return replace(plan, hints=examples if has_status else None)


def _judge_weights(weight: Lazy, given: Any) -> str:
    parts = weight.as_partitions().held()
    parts = parts.sized(parts.gather(lambda part: len(part.value)))
    parts.probe = Part(np.empty(0))
    reason = judge_by_weights(Lazy.field(parts), given) if parts.n_rows else ""  # type: ignore[arg-type]
    if reason is None:
        raise unsupported(
            "A sample_weight of large whole numbers, which could be of either kind,",
            "Pass sampling weights as survey_weight=, or frequencies in a column named 'count'.",
        )
    return reason


def _learn_levels(plan: Plan, census: Census, meta: pd.DataFrame, sparse: bool) -> Plan:
    """Fix the designs from all their levels, and check them on the examples."""
    recipe, n_rows = plan.recipe, sum(census.sizes)
    declared = {name for name, dtype in meta.dtypes.items() if dtype == "category"}
    categories = {name: own.ordered(name in declared) for name, own in census.columns.items()}
    plan = replace(plan, categories=categories)
    for name, design in recipe.designs.items():
        own: Any = design
        for factor in factors_of(own.side):
            if (code := factor.expr) in categories.keys() - declared:
                read_covariates(categories[code].to_frame(name=code), [code], bare=[code])
            if (levels := census.factors.get((name, code))) is not None:
                every = levels.ordered(bool(declared.intersection(own._reads(factor))))
                used = refuse_identifier(every[every.isin(levels.used)], n_rows, code)
                own.levels[code] = whole_if_possible(used)
    examples = census.examples.reset_index(drop=True)
    _check_target(recipe.target, examples, plan.hints)
    for design in recipe.designs.values():
        design.sparse = sparse
    reader = plan.visit(examples).reader
    reader.build(np.ones(len(examples), dtype=bool), learn=True)
    check_terms(recipe)
    for grouping in recipe.groupings:
        (name,) = grouping.term.factor
        levels = census.factors["groups", name]
        every = levels.ordered(name in declared)
        if name not in declared:
            refuse_twin_levels(every.to_series(), pd.Categorical(every), name)
        grouping.levels = whole_if_possible(every[every.isin(levels.used)])
    for design in recipe.designs.values():
        if terms := getattr(design, "unrepeatable", ()):
            raise unsupported(
                f"The term {list_values(terms)}, which depends on the other rows,",
                "Use center() or scale(), or compute it as a column.",
            )
    return plan


def _check_target(target: Any, examples: pd.DataFrame, hints: pd.DataFrame | None) -> None:
    """Refuse a target that one partition would read in another way than all would."""
    examples = pd.concat([examples[target.variables], hints], ignore_index=True)
    fresh = copy(target)
    fresh.is_fitted = "edges" in target.code  # the other check is for bounds that are a status
    whole = fresh.read(examples)
    for rows in (slice(len(examples) // 3, None), slice(-1, None)) if hints is None else ():
        part = target.read(examples.iloc[rows])
        if not np.allclose(part, whole[rows], 1e-12, 0, equal_nan=True):
            raise unsupported(
                f"The target {target.code}, which depends on the other rows,",
                "Compute its bounds as columns.",
            )
