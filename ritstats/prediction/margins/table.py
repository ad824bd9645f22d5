"""From the arguments of ``margins`` to its estimate frame."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask, Positions
from ...data.messages import list_values
from ...data.sample import Sample
from ...data.truncation import window_of
from ...progress import progress
from ...sampling.small_sample import mean_correction, sum_by_key
from ..distribution import Predictive
from ..estimates import STATISTIC, Estimates, estimate_frame
from ..statistic_names import (
    Statistic,
    edges_by_group,
    name_edges,
    note_open_quantiles,
    refuse_relative_line,
)
from ..uncertainty import Asymptotic, Sampled
from .errors import Request, Result, estimate, selection, without_errors
from .functionals import Found, Functionals, Linear
from .mixture import Groups, Mixture
from .population import Population
from .untruncated import Untruncated

_MOST_ROWS, _DRAWS_FOR_SHARE = 5_000, 100
_NEGLIGIBLE = 1e-9
_TITLES = {"gini": "Gini coefficient", "theil": "Theil index", "cure": "cure share"}


def margins_table(
    population: Population,
    statistics: Sequence[Statistic],
    over: Any,
    at: Any,
    conditional: bool | None,
    level: float,
    has_data: bool,
) -> Estimates:
    """``has_data`` says that the user gave the rows, which then stand as they are."""
    model, sample = population.model, population.sample
    (code, labels), scenarios = population.groups(over), population.scenarios(at)
    index = _index(labels, scenarios, statistics)
    notes = _note_ungrouped(code, labels, population.weight)
    code = np.where(code >= 0, code, np.where(population.weight > 0, len(labels), 0))

    def version(number: int) -> Predictive:
        changes = {name: column.iloc[number] for name, column in scenarios.items()}
        return population.distribution(changes)

    first = version(0)
    is_conditional, why = _use_intervals(population, first, labels, at, conditional)
    if not (has_data or is_conditional) and (everyone := population.with_everyone()):
        return margins_table(everyone, statistics, over, at, conditional, level, has_data)
    known = [*scenarios, *([] if any(each.is_relative for each in statistics) else labels)]
    untruncated, note = _untruncated(population, known, has_data)
    notes += [note, *([] if has_data else _note_missing(population))]
    weight = population.weight * untruncated.factor if untruncated else population.weight
    groups = Groups.of(code, weight, sample.copies if sample else 1.0)
    ends = (sample.target.lower, sample.target.upper) if sample and is_conditional else None
    is_positive, edge = model._is_positive, _last_edge(model)
    edges = np.full(len(groups), edge)
    if sample:
        refuse_relative_line(statistics, sample.n_outside)
        if edge < np.inf and len(groups) > 1:
            target, own = model._fitted_data_.sample.target, population.is_fitted
            found_edges = edges_by_group(
                target.lower, target.upper, code if own is None else code[own], edge
            )
            edges[: len(found_edges)] = found_edges
    has_tail = any(each.kind == "mean" and each.upper > edges.min() for each in statistics)
    # Steps say nothing of the open bracket, so no error can count what is unknown there.
    stops_at_edge = (
        edge < np.inf and isinstance(first, Asymptotic) and getattr(first, "has_steps", False)
    )
    extrapolated, unknown = [], []

    def find(_: int, mixture: Mixture, tolerance: float) -> list[Found]:
        found = list(map(Functionals(mixture, is_positive, tolerance).find, statistics))
        if stops_at_edge:
            above = mixture.mean_of(simple := mixture.probability(edge))
            for j, each in enumerate(statistics):
                unknown.append(_reaches(each, edge, above, groups))
                if unknown[-1].all():  # its own gradient would be costly, and then unused
                    found[j] = Found(found[j].value, lambda: Linear(simple))
        return found

    def versions() -> Iterator[Predictive]:
        count = len(scenarios)
        for number in progress(range(count), "Margins") if count > 1 else [0]:
            yield (fitted := version(number) if number else first)
            if has_tail:
                extrapolated.append(_beyond(edges, fitted, request, statistics))

    passes = sum(map(_count_passes, statistics))
    shape = len(scenarios), len(statistics), len(groups)
    order = np.arange(np.prod(shape)).reshape(shape)[..., : len(labels)].transpose(2, 0, 1)
    request = Request(
        groups, find, ends, passes, untruncated=untruncated, is_fitted=population.is_fitted
    )
    sampling = sample.sampling if sample and is_conditional else population.design
    # A model with one scale lets inequality differ only by the spread of the covariates, so holding
    # those fixed would leave a difference between groups with almost no error.
    sampled = None
    is_sampled = np.resize([each.is_inequality for each in statistics], len(index))
    is_sampled |= untruncated is not None  # whose unequal weights add to the rows' own error
    if sample and sampling is None and is_sampled.any():
        sampling, sampled = sample.sampling, is_sampled
    found = estimate(versions(), request, sampling, selection(order, int(np.prod(shape))), sampled)
    if sample and is_conditional and found.covariance is not None:
        is_corrected = getattr(model, "small_sample", True)
        found = _within_groups(found, sample, groups, order.ravel() % len(groups), is_corrected)
    if np.any(unknown) and (is_unknown := np.ravel(unknown)[order.ravel()]).any():
        found = found._replace(covariance=without_errors(found.covariance, is_unknown))
        notes.append(
            f"A step baseline says nothing of y beyond {edge:,.10g}, so what depends on that range "
            f"has no standard error. Ask for 'restricted_mean' with upper={edge:.10g}, or fit "
            "baseline='spline'."
        )
    is_cure = np.resize([each.kind == "cure" for each in statistics], len(index))
    on_boundary = is_cure & np.isin(found.estimate.round(14), [0, 1])
    if found.covariance is not None and on_boundary.any():
        found = found._replace(covariance=without_errors(found.covariance, on_boundary))
        notes.append(
            "A cure share of 0 or 1 has no standard error. predict_cure(X, 0.95) gives one of 0 an "
            "upper limit, and BayesianRegressor gives intervals for differences too."
        )

    if getattr(stated := model._recipe.target, "is_logged", False):
        notes.append(f"y is {stated.code}, so estimates and thresholds are on that scale.")
    notes += note_open_quantiles(statistics, found.estimate, edges[: len(labels)])
    columns = {}
    if has_tail:
        columns["extrapolated"] = np.ravel(extrapolated)[order.ravel()]
        notes.append(
            f"extrapolated: the share of the mean that lies beyond {name_edges(edges)}. "
            "That part depends on the family alone."
        )
    label = statistics[0].label if len(statistics) == 1 else "estimate"
    return estimate_frame(
        index,
        found.estimate,
        found.covariance,
        draws=found.draws,
        df=found.df,
        factor=found.factor,
        links=np.resize([each.link(is_positive) for each in statistics], len(index)),
        level=level,
        title=_TITLES.get(label, label.replace("_", " ")),
        columns=columns,
        notes=list(filter(None, [why, *notes, found.note])),
    )


def _untruncated(
    population: Population, known: list[Any], has_data: bool
) -> tuple[Untruncated | None, str]:
    """The rows' weights in the population, and a note. ``known`` columns are not averaged over."""
    fitted = _fitted_sample(model := population.model)
    if fitted is None or (window := window_of(fitted)) is None:
        return None, ""
    is_all_known = set(known).issuperset([*population.variables, *model._grouping_columns])
    if is_all_known and "offset" not in fitted.numbers:
        return None, ""
    if has_data:
        return None, "The covariates are those of data=, with no allowance for truncation."
    note = "Rows are weighted by the inverse chance of their windows, to stand for the population."
    return Untruncated.of(population, window), note


def _note_missing(population: Population) -> list[str]:
    notes = []
    if population.is_fitted is not None:
        count = np.count_nonzero(~population.is_fitted)
        notes.append(f"Rows that lack only the target ({count:,}) count by their covariates.")
    if population.sample and (left := population.sample.n_missing):
        notes.append(f"Rows with missing values ({left:,}) are left out of the population.")
    return notes


def _count_passes(statistic: Statistic) -> int:
    """About how many passes over the rows it takes."""
    if statistic.kind in ("gini", "theil"):
        return 40
    return 10 if statistic.q or statistic.is_relative else 1


def _index(labels: pd.DataFrame, scenarios: pd.DataFrame, statistics: Sequence[Statistic]) -> Any:
    """Groups vary slowest, then the values of ``at``, then the statistics."""
    if (count := len(labels) * len(scenarios) * len(statistics)) > _MOST_ROWS:
        raise ValueError(
            f"These margins would have {count:,} rows ({len(labels):,} groups); the limit is "
            f"{_MOST_ROWS:,}. Ask for fewer statistics or values at a time, or merge groups; "
            "pd.cut makes groups of a continuous column."
        )
    scenarios = scenarios.rename(columns={name: f"at {name}" for name in labels})
    parts = [labels, scenarios, pd.DataFrame({STATISTIC: [each.label for each in statistics]})]
    places = np.indices([len(each) for each in parts]).reshape(3, -1)
    if len(statistics) == 1 and labels.size + scenarios.size:
        parts.pop()
    levels = [part[name].iloc[at] for part, at in zip(parts, places, strict=False) for name in part]
    return pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])


def _note_ungrouped(code: Positions, labels: pd.DataFrame, weight: Floats) -> list[str]:
    count = np.count_nonzero((code < 0) & (weight > 0))
    rows = "row lacks" if count == 1 else "rows lack"
    return [f"{count:,} {rows} {list_values(labels.columns)}, and so a group."] * bool(count)


def _use_intervals(
    population: Population, fitted: Predictive, labels: pd.DataFrame, at: Any, wanted: Any
) -> tuple[bool, str]:
    """Whether each row is conditional on its own interval, and the note that says so."""
    if wanted not in (None, True, False):
        raise ValueError(f"conditional must be True, False or None; got {wanted!r}.")
    sample, model = population.sample, population.model
    if at is not None:
        obstacle = "at= changes the covariates, to which the observed intervals belong"
    elif sample is None:
        obstacle = "data= are not the fitted rows"
    elif window_of(sample) is not None:
        obstacle = "truncated rows do not represent the population"
    elif not model._intervals_hold_y or (
        isinstance(fitted, Asymptotic) and type(fitted).influence is Asymptotic.influence
    ):
        obstacle = "this model does not support it"
    else:
        obstacle = ""
    if wanted and obstacle:
        raise ValueError(f"conditional=True cannot use the rows' own intervals: {obstacle}.")
    note = "Each row is conditional on its own interval"
    if wanted is not None:
        return bool(wanted), f"{note}." * bool(wanted)
    known = [*population.variables, *model._grouping_columns]
    unused = list_values([name for name in labels if name not in known])
    if unused and obstacle and sample is not None and at is None:
        raise ValueError(
            f"The model does not use {unused}, and cannot tell those groups apart by the rows' own "
            f"intervals: {obstacle}. Add it to the formula. For groups that differ only by their "
            "covariates, pass conditional=False."
        )
    if sample is None or obstacle:
        only = f"The model does not use {unused}, so its groups differ only by their covariates."
        return False, only * bool(unused)
    if unused:
        return True, f"{note}, because the model does not use {unused}."
    if population.design and (sample.target.lower == sample.target.upper).all():
        has_errors = isinstance(fitted, Asymptotic | Sampled)
        return True, "Every row is exact, so these are the survey's own statistics." * has_errors
    return False, ""


def _fitted_sample(model: Any) -> Sample | None:
    return getattr(getattr(model, "_fitted_data_", None), "sample", None)


def _last_edge(model: Any) -> float:
    """The largest finite end in the fitted rows, if some are open above; otherwise infinite."""
    sample = _fitted_sample(model)
    edge, is_open = (np.inf, False) if sample is None else sample.target.top()
    return edge if is_open else np.inf


def _reaches(statistic: Statistic, edge: float, above: Floats, groups: Groups) -> Mask:
    """In which groups a statistic depends on the shape of the share ``above`` the edge."""
    reaches: Any = True
    if statistic.q:
        reaches = above > 1 - max(statistic.q)
    elif statistic.is_relative:
        reaches = groups.pooled(above) > 0.5
    elif statistic.kind == "mean":
        reaches = statistic.upper > edge
    elif statistic.kind not in ("gini", "theil"):
        ends = statistic.lower, statistic.upper, statistic.line
        reaches = any(edge < end < np.inf for end in ends)
    return reaches & (above > _NEGLIGIBLE)


@np.errstate(all="ignore")
def _beyond(
    edges: Floats, fitted: Predictive, request: Request, statistics: Sequence[Statistic]
) -> Floats:
    """The share of each mean that lies beyond its group's edge, as (statistic, group)."""
    caps = [each.upper if each.kind == "mean" else -np.inf for each in statistics]
    draws = fitted.draws(_DRAWS_FOR_SHARE, None) if isinstance(fitted, Sampled) else [fitted]
    totals = {cap: np.zeros(len(edges)) for cap in caps if cap >= edges.min()}
    inside = np.zeros(len(edges))
    for mixture in map(request.mixture, draws):
        inside += mixture.mean_of(mixture.mean(edges if np.ptp(edges) else edges[0]))
        for cap, total in totals.items():
            total += mixture.mean_of(mixture.mean(cap))
    whole = np.array([totals.get(cap, np.nan * inside) for cap in caps])
    return np.where(whole > 0, np.maximum(1 - inside / whole, 0), np.nan)


def _within_groups(
    found: Result, sample: Sample, groups: Groups, group: Positions, is_corrected: bool
) -> Result:
    """A conditional margin is as precise as its own group's rows and clusters allow."""
    units = np.bincount(groups.code, sample.copies)
    if (cluster := sample.cluster) is not None:
        cells, _ = sum_by_key(cluster * len(groups) + groups.code, sample.copies)
        units = np.bincount(cells % len(groups))
    if (is_lone := units[group] < 2).any():
        note = "A group with one row or one cluster has no standard error."
        found = found._replace(covariance=without_errors(found.covariance, is_lone), note=note)
    if not is_corrected:
        return found
    factor, df = mean_correction(sample.sampling, groups.code)
    return found._replace(factor=factor[group], df=df[group])
