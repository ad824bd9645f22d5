"""The draws as ArviZ's container: ``InferenceData`` in ArviZ 0.23, a ``DataTree`` from 1.0."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from .. import __version__
from ..arrays import Floats, Positions
from ..data.origin import origin_width
from ..data.sample import Rows, Sample
from ..data.truncation import inside_window, window_of
from ..devices import on_device
from ..distributions import Bracketed
from ..families import Cured, statistics
from ..families.delay_statistics import narrowed
from ..numerics.basis import blocks
from ..simulate import intervals
from .leave_out import group_log_likelihood
from .model import Parameters
from .posterior import Posterior
from .predictive import PosteriorPredictive

MOST_CELLS = 2**28  # draws times rows in one array: 2 GiB
_ATTRIBUTES = {"inference_library": "ritstats", "inference_library_version": __version__}


def add_groups(idata: Any, groups: Mapping[str, xr.Dataset]) -> Any:
    """Put groups into a container, or into a new one if ``idata`` is None."""
    if idata is None:
        with warnings.catch_warnings():  # ArviZ 0.23 announces its successor once a day
            warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
            import arviz
        idata = arviz.InferenceData() if arviz.__version__.startswith("0.") else xr.DataTree()
    if isinstance(idata, xr.DataTree):
        idata.update({name: xr.DataTree(group) for name, group in groups.items()})
    else:
        idata.extend(type(idata)(**groups), join="right")
    return idata


def fitted_groups(
    posterior: Posterior, thin: int, left_out: tuple[Positions, pd.Index] | None = None
) -> dict[str, xr.Dataset]:
    """The posterior, the sampler's statistics, the data and, if it fits, the log-likelihood.

    With ``left_out``, each row's group and their labels, the last has an entry for each group.
    """
    sample, (chains, draws) = posterior.sample, posterior.shape
    kept = np.arange(0, draws, thin)

    def by_chain(variables: Mapping[str, Floats]) -> dict[str, Floats]:
        return {n: v.reshape(chains, draws, *v.shape[1:])[:, kept] for n, v in variables.items()}

    statistics = {name: values.ravel() for name, values in posterior.statistics.items()}
    groups = {
        "posterior": _dataset(by_chain(posterior.variables), posterior.dimensions),
        "sample_stats": _dataset(by_chain(statistics), {}),
    }
    chosen = (np.arange(chains)[:, None] * draws + kept).ravel()
    if left_out is not None:
        _refuse_oversized(len(chosen), len(left_out[1]))
        values = group_log_likelihood(posterior.take(chosen), left_out[0])
        by_group = {"y": values.reshape(chains, len(kept), -1)}
        return groups | {"log_likelihood": _dataset(by_group, {"y": {"group": list(left_out[1])}})}
    repeated = _count_rows(sample)
    if repeated * chains * len(kept) > MOST_CELLS:
        needed = int(np.ceil(repeated * chains * draws / MOST_CELLS))
        warnings.warn(
            f"The pointwise log-likelihood of {repeated:,} rows would pass the limit of 2 GiB, so "
            f"it is left out. For az.loo, use to_inference_data(thin={needed + 1}).",
            stacklevel=4,
        )
        return groups | {"observed_data": _observed(sample, None)}
    copies = _copies(sample)
    predictive = PosteriorPredictive(posterior.take(chosen), sample)
    values = predictive.pointwise_log_likelihood(sample.target.lower, sample.target.upper)
    if copies is not None:
        values = values[:, copies]
    elif sample.weight is not None:
        values *= sample.weight
    return groups | {
        "log_likelihood": _by_row({"y": values}, chains, _row_labels(sample, copies)),
        "observed_data": _observed(sample, copies),
    }


def prior_groups(posterior: Posterior, draws: int, generator: np.random.Generator) -> dict:
    """Parameters drawn from their priors, and the data that they would give."""
    model = posterior.model
    _refuse_oversized(draws, _count_rows(posterior.sample))
    with jax.enable_x64(True), on_device(posterior.device):
        parameters = jax.device_get(
            _from_priors(model.structure.in_float64(), _key(generator), draws)
        )
        width = model.context.width
        q = None if width is None else np.asarray(width.prior.sample(_key(generator), (draws,)))
    parameters = model.structure.completed(
        parameters, model.n_levels, lambda _, shape: generator.standard_normal((draws, *shape))
    )
    variables = model.in_user_units(parameters) | ({} if q is None else {"q": q})
    return {
        "prior": _dataset({n: v[None] for n, v in variables.items()}, posterior.dimensions),
        "prior_predictive": replicate(posterior, parameters, q, 1, generator),
    }


@partial(jax.jit, static_argnums=2)
def _from_priors(structure: Any, key: Any, draws: int) -> Parameters:
    keys = jax.random.split(key, len(structure.priors))
    sites = zip(structure.priors.items(), keys, strict=True)
    return jax.vmap(structure)({site: prior.sample(k, (draws,)) for (site, prior), k in sites})


def replicate(
    posterior: Posterior, parameters: Parameters, q: Any, chains: int, generator: Any
) -> xr.Dataset:
    """Data like the fitted rows: ``y``, with its interval where the way to make one is known."""
    sample, model = posterior.sample, posterior.model
    _refuse_oversized(len(parameters.location), _count_rows(sample))
    copies = _copies(sample)
    rows = sample if copies is None else sample.take(copies)
    y = _draw_y(posterior, rows, parameters, generator, window_of(rows))
    if parameters.wrong_rate is not None:
        with jax.enable_x64(True), on_device(posterior.device):
            wrong = Bracketed(model.context.reference, truncation=window_of(rows)).expand(
                (len(rows),)
            )
            stray = np.asarray(wrong.sample(_key(generator), y.shape[:1]))[..., 0]
        y = np.where(generator.random(y.shape) < parameters.wrong_rate[:, None], stray, y)
    variables = {"y": y}
    if q is not None:
        around = intervals(np.zeros(y.size), 1.0, random_state=generator)
        for name in ("lower", "upper"):
            variables[name] = y + q[:, None] * getattr(around, name).reshape(y.shape)
    elif (edges := _bracket_edges(sample)) is not None:
        bracket = np.clip(np.searchsorted(edges, y), 1, len(edges) - 1)
        variables |= {"lower": edges[bracket - 1], "upper": edges[bracket]}
    return _by_row(variables, chains, _row_labels(sample, copies))


def predict(
    posterior: Posterior, rows: Rows, target: str, frame: Any, generator: np.random.Generator
) -> xr.Dataset:
    """Draws of y in new rows. Each group whose effects are unknown gets effects of its own.

    ``frame`` says which rows share such a group. Where it does not, none do.
    """
    _refuse_oversized(posterior.n_draws, len(rows))
    covariates, draws, unknown = posterior.read(rows, target), posterior.parameters, 0.0
    factors = posterior.model.context.factors
    for factor, root, columns in zip(factors, draws.roots, covariates.unseen, strict=False):
        names, codes = list(factor.groupings[0].term.factor), np.arange(len(rows))
        if names and frame is not None and set(names) <= set(frame.columns):
            labels = frame[names] if rows.positions is None else frame[names].iloc[rows.positions]
            codes = labels.groupby(names, dropna=False, observed=True).ngroup().to_numpy()
        effects = root @ generator.standard_normal((*root.shape[:2], codes.max(initial=0) + 1))
        unknown = unknown + sum(effects[:, j, codes] * each for j, each in enumerate(columns))
    y = _draw_y(posterior, rows, draws, generator, target=target, shift=unknown)
    return _by_row({"y": y}, posterior.shape[0], _row_labels(rows, None))


def completed_data(posterior: Posterior, generator: np.random.Generator) -> xr.Dataset:
    """The observed data, with y drawn inside each interval under one draw of the parameters."""
    sample, copies = posterior.sample, _copies(posterior.sample)
    rows, one = sample if copies is None else sample.take(copies), posterior.take([0])
    ends = inside_window(rows.target.lower, rows.target.upper, rows)
    y = _draw_y(posterior, rows, one.parameters, generator, ends)[0]
    return _observed(sample, copies).assign(y=("row", y))


def _draw_y(
    posterior: Posterior,
    rows: Rows,
    parameters: Parameters,
    generator: Any,
    inside: Any = None,
    target: str = "own",
    shift: Any = 0.0,
) -> Floats:
    covariates = posterior.read(rows, target)
    y, log_scale = covariates.predictors(parameters)
    y += posterior.known(rows) + shift
    with np.errstate(over="ignore"):  # a prior may allow a scale or a log y beyond all floats
        for part in blocks(len(y), len(rows), least=1):
            family = posterior.model.family.with_shapes(*(x[part, None] for x in parameters.shapes))
            if parameters.cure is not None:
                family = Cured.of(family, parameters.cure[part] @ covariates.cure)
            place = generator.uniform(1e-16, 1, y[part].shape)
            loc, scale = y[part], np.exp(log_scale[part])
            ends = inside
            if inside is not None and (width := origin_width(rows)) is not None:
                ends = narrowed(family, loc, scale, inside[0], inside[1], width, generator)
            y[part] = (
                family.quantile(loc, scale, place)
                if inside is None
                else statistics.quantile_inside(family, loc, scale, ends[0], ends[1], place)
            )
    return y


def _bracket_edges(sample: Sample) -> Floats | None:
    """The edges, if the intervals are brackets that do not overlap."""
    target = sample.target
    edges = np.unique(np.concatenate([target.lower, target.upper, [-np.inf, np.inf]]))
    steps = np.searchsorted(edges, target.upper) - np.searchsorted(edges, target.lower)
    return edges if (steps == 1).all() and origin_width(sample) is None else None


def _key(generator: np.random.Generator) -> Any:
    return jax.random.key(int(generator.integers(2**31)))


def _refuse_oversized(draws: int, n_rows: int) -> None:
    if draws * n_rows > MOST_CELLS:
        raise ValueError(
            f"{draws:,} draws of {n_rows:,} rows would pass the limit of 2 GiB. Ask for fewer "
            "rows or draws, or use predict_quantile and predict_probability, which keep none."
        )


def _count_rows(sample: Sample) -> int:
    return int(sample.n_observations) if sample.has_whole_counts else len(sample)


def _copies(sample: Sample) -> Positions | None:
    """Rows repeated by their counts, so that leaving one out drops one observation."""
    if _count_rows(sample) == len(sample):
        return None
    return np.repeat(np.arange(len(sample)), np.asarray(sample.weight, dtype=int))


def _row_labels(rows: Rows, copies: Positions | None) -> Any:
    """The frame's index where it names each row once; otherwise numbers."""
    if copies is not None:
        return np.arange(len(copies))
    positions = np.arange(len(rows)) if rows.positions is None else rows.positions
    index = rows.index
    if index is None or not index.is_unique or isinstance(index, pd.MultiIndex):
        return positions
    return index[positions].to_numpy()


def _observed(sample: Sample, copies: Positions | None) -> xr.Dataset:
    target = sample.target if copies is None else sample.target[copies]
    y = np.where(target.exact, target.lower, np.nan)
    # The bounds are coordinates, as ArviZ's plots expect a replicate of every variable.
    ends = {"lower": ("row", target.lower.copy()), "upper": ("row", target.upper.copy())}
    return xr.Dataset({"y": ("row", y)}, {"row": _row_labels(sample, copies), **ends}, _ATTRIBUTES)


def _by_row(variables: Mapping[str, Floats], chains: int, labels: Any) -> xr.Dataset:
    shaped = {n: v.reshape(chains, len(v) // chains, len(labels)) for n, v in variables.items()}
    return _dataset(shaped, {name: {"row": labels} for name in variables})


def _dataset(variables: Mapping[str, Floats], dimensions: Mapping[str, Any]) -> xr.Dataset:
    named = {n: (("chain", "draw", *dimensions.get(n, ())), v) for n, v in variables.items()}
    labels = {axis: each for name in variables for axis, each in dimensions.get(name, {}).items()}
    dataset = xr.Dataset(named, attrs=_ATTRIBUTES)
    return dataset.assign_coords(
        {name: labels.get(name, np.arange(size)) for name, size in dataset.sizes.items()}
    )
