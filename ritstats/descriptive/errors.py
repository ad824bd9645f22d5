"""The estimates' joint uncertainty: the design's sampling error, and the doubt about shape."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..arrays import Floats, Positions
from .observed import Observed
from .population import Measured

_MOST_COVARIANCES = 5e7


@dataclass(frozen=True)
class Errors:
    """The estimates' errors are ``loadings`` times variables that have this ``covariance``."""

    loadings: sparse.csr_array
    covariance: sparse.csr_array
    df: Floats
    sampling_error: Floats


def combine_errors(
    observed: Observed, measured: Measured, median: Measured | None, slopes: Floats
) -> Errors:
    """``slopes`` are the estimates' derivatives in the overall ``median``, if a line follows it."""
    parts = [(measured, observed.group, observed.total)]
    chain = [sparse.eye_array(slopes.size)]
    if median is not None:
        parts.append((median, 0 * observed.group, observed.total.sum(keepdims=True)))
        chain.append(sparse.csr_array(slopes.reshape(-1, 1)))
    through = sparse.hstack(chain, format="csr")
    count, sampling = through.shape[1], observed.sampling
    sampled, replicated = sparse.csr_array((count, count)), np.empty((count, 0))
    if sampling is not None and sampling.replicates is not None:
        replicated = np.hstack([_replicate_deviations(observed, *part) for part in parts]).T
    elif sampling is not None and sampling.df >= 1:
        _refuse_too_many(observed, slopes.shape[1])
        influence = sparse.hstack([_by_estimate(observed, *part) for part in parts], format="csr")
        sampled = sparse.csr_array(sampling.covariance(influence, centre=False))
    own = sparse.vstack([each.own_doubt for each, *_ in parts], format="csr")
    shared = np.concatenate([each.shared_doubt.ravel() for each, *_ in parts])

    variance = (through @ sampled * through).sum(axis=1) + ((through @ replicated) ** 2).sum(axis=1)
    doubt = (through @ (own @ own.T) * through).sum(axis=1) + (through @ shared) ** 2
    df = np.repeat(group_df(observed), slopes.shape[1])
    unknown = np.where(df < 1, np.nan, 0.0)
    with np.errstate(all="ignore"):  # Satterthwaite's, since the doubt is not estimated
        df = np.maximum(df, 1) * np.clip(np.nan_to_num(1 + doubt / variance, nan=1), 1, 1e4) ** 2
    covariance = sampled + own @ own.T + sparse.diags_array(np.pad(unknown, (0, count - len(df))))
    common = np.column_stack([shared, replicated])
    return Errors(
        sparse.hstack([through, sparse.csr_array(through @ common)], format="csr"),
        sparse.block_diag([covariance, sparse.eye_array(common.shape[1])], format="csr"),
        df,
        np.sqrt(np.maximum(variance, 0)) + unknown,
    )


def group_df(observed: Observed) -> Floats:
    """The design's degrees of freedom or, if fewer, a group's own units less one."""
    sampling, group = observed.sampling, observed.group
    # With no family, estimates from current status data are not normal: intervals would cover 85%.
    if sampling is None or observed.is_current_status:
        return np.zeros(len(observed.size))
    units = np.bincount(group, sampling.counts)
    # Where every cluster was taken, the units of the next stage are the ones that vary.
    stage = next((each for each in sampling.stages if each.scale.any()), None)
    if stage is not None and stage.unit is not None:
        units = np.bincount(np.unique(stage.unit * len(units) + group) % len(units))
    return np.minimum(sampling.df, units - 1.0)


def _by_estimate(
    observed: Observed, measured: Measured, group: Positions, total: Floats
) -> sparse.csr_array:
    """Influence values for the design's weights, with a column for each estimate."""
    assert observed.sampling is not None
    values = (
        measured.influence * (observed.weight / total[group] / observed.sampling.weight)[:, None]
    )
    rows, width = values.shape
    columns = group[:, None] * width + np.arange(width)
    return sparse.csr_array(
        (values.ravel(), columns.ravel(), np.arange(rows + 1) * width), (rows, len(total) * width)
    )


def _replicate_deviations(
    observed: Observed, measured: Measured, group: Positions, total: Floats
) -> Floats:
    """One step from the full estimate to each replicate's, which is exact for means and shares.

    Unlike a refit, it is also valid for a quantile under the jackknife.
    """
    sampling = observed.sampling
    assert sampling is not None
    assert sampling.replicates is not None
    influence, changes = _by_estimate(observed, measured, group, total).T, []
    for weight in sampling.replicate_weights():
        growth = np.repeat(np.bincount(group, weight) / total, measured.influence.shape[1])
        changes.append(np.divide(influence @ weight, growth, 0 * growth, where=growth > 0))
    return sampling.replicates.deviations(np.array(changes))


def _refuse_too_many(observed: Observed, width: int) -> None:
    """Estimates are correlated wherever their groups share a stratum or a cluster."""
    assert observed.sampling is not None
    first, count = observed.sampling.stages[0], len(observed.size)
    block = first.unit if first.stratum is None else first.stratum
    if block is None or (count * width) ** 2 <= _MOST_COVARIANCES:
        return
    sizes = np.bincount(np.unique(block * count + observed.group) // count) * float(width)
    if sizes @ sizes > _MOST_COVARIANCES:
        raise ValueError(
            f"{count:,} groups and {width} statistics have more than {_MOST_COVARIANCES:,.0f} "
            "covariances under this design. Ask for fewer statistics with what=, or for fewer "
            "groups with subpopulation=."
        )
