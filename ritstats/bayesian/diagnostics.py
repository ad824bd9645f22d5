"""R-hat and effective sample size of ranks (Vehtari et al. 2021), without loading ArviZ."""

from collections.abc import Callable

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri

from ..arrays import Floats

_BLOCK = 256
_MOST_RANKED = 50


def r_hat(draws: Floats) -> Floats:
    """That of each variable in an array (chain, draw, variable); NaN with fewer than four draws.

    Many variables at once, such as the effects of groups, are not ranked: that would take longer
    than drawing them.
    """

    def of(split: Floats) -> Floats:
        if draws.shape[2] > _MOST_RANKED:
            return gelman_rubin(split)
        folded = np.abs(split - np.median(split, axis=(0, 1)))
        return np.maximum(gelman_rubin(_scores(split)), gelman_rubin(_scores(folded)))

    return _of_half_chains(of, draws)


def bulk_ess(draws: Floats) -> Floats:
    """The effective sample size, likewise."""

    def of(split: Floats) -> Floats:
        total = split.shape[0] * split.shape[1]
        size = effective_sample_size(split if draws.shape[2] > _MOST_RANKED else _scores(split))
        # Antithetic chains can give a negative sum of correlations; ArviZ has the same cap.
        return total / np.maximum(total / size, 1 / np.log10(total))

    return _of_half_chains(of, draws)


@np.errstate(all="ignore")
def _of_half_chains(statistic: Callable[[Floats], Floats], draws: Floats) -> Floats:
    half, found = draws.shape[1] // 2, np.full(draws.shape[2], np.nan)
    for start in range(0, len(found) if half >= 2 else 0, _BLOCK):
        part = slice(start, start + _BLOCK)
        found[part] = statistic(np.concatenate([draws[:, :half, part], draws[:, -half:, part]]))
    return found


def _scores(draws: Floats) -> Floats:
    """Normal scores of the ranks."""
    flat = np.ascontiguousarray(draws.reshape(-1, draws.shape[2]).T)
    count, scores = flat.shape[1], np.empty_like(flat)
    values = ndtri((np.arange(count) + 0.625) / (count + 0.25))
    np.put_along_axis(scores, np.argsort(flat, axis=1), values[None], axis=1)
    return scores.T.reshape(draws.shape)
