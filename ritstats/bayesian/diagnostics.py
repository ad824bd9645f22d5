"""R-hat and effective sample size of ranks (Vehtari et al. 2021), without loading ArviZ."""

import numpy as np
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri

from ..arrays import Floats

_BLOCK = 256


def diagnose(draws: Floats) -> tuple[Floats, Floats]:
    """R-hat and bulk ESS of each variable in an array (chain, draw, variable).

    Both are NaN with fewer than four draws.
    """
    half, size = draws.shape[1] // 2, draws.shape[2]
    r_hat, ess = np.full((2, size), np.nan)
    for start in range(0, size if half >= 2 else 0, _BLOCK):
        part = slice(start, start + _BLOCK)
        split = np.concatenate([draws[:, :half, part], draws[:, -half:, part]])
        bulk, tails = _scores(split), _scores(np.abs(split - np.median(split, axis=(0, 1))))
        with np.errstate(all="ignore"):
            r_hat[part] = np.maximum(gelman_rubin(bulk), gelman_rubin(tails))
            total = len(split) * half
            # Antithetic chains can give a negative sum of correlations; ArviZ has the same cap.
            ess[part] = total / np.maximum(total / effective_sample_size(bulk), 1 / np.log10(total))
    return r_hat, ess


def _scores(draws: Floats) -> Floats:
    """Normal scores of the ranks."""
    flat = np.ascontiguousarray(draws.reshape(-1, draws.shape[2]).T)
    count, scores = flat.shape[1], np.empty_like(flat)
    values = ndtri((np.arange(count) + 0.625) / (count + 0.25))
    np.put_along_axis(scores, np.argsort(flat, axis=1), values[None], axis=1)
    return scores.T.reshape(draws.shape)
