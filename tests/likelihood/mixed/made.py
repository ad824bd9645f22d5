"""Simulated rows in groups, and their marginal likelihood by brute force."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logsumexp

ERRORS = {
    "normal": stats.norm,
    "logistic": stats.logistic,
    "student_t": stats.t(4),
    "weibull": stats.gumbel_l,
}


def grouped(n_groups, size, width, *, sd=1.0, slope=0.0, other=0.0, n_other=2, nested=False,
            family="normal", scale=1.0, seed=0):  # fmt: skip
    """y = 1 + 0.5 t - 0.4 w + effects + error, in brackets that are open beyond about -1 and 4.

    g has an intercept and a slope in t, with the correlation 0.3. h is crossed with it or holds it.
    A width of 0 gives exact rows.
    """
    rng, n = np.random.default_rng(seed), n_groups * size
    g = np.repeat(np.arange(n_groups), size)
    h = g % n_other if nested else rng.permutation(n) % n_other
    t, w = rng.uniform(0, 2, n), rng.normal(size=n_groups)[g]
    u = rng.normal(size=(2, n_groups))[:, g]
    y = 1 + 0.5 * t - 0.4 * w + sd * u[0] + slope * t * (0.3 * u[0] + 0.91**0.5 * u[1])
    y += other * rng.normal(size=n_other)[h] + scale * ERRORS[family].rvs(size=n, random_state=rng)
    lo = hi = y
    if width:
        half = np.ceil(2.5 / width + 0.5) - 0.5
        edges = np.r_[-np.inf, 1.5 + width * np.arange(-half, half + 0.5), np.inf]
        lo, hi = edges[np.searchsorted(edges, y) - [[1], [0]]]
    if family == "weibull":
        lo, hi, y = np.exp([lo, hi, y])
    return pd.DataFrame({"lo": lo, "hi": hi, "y": y, "t": t, "w": w, "g": g, "h": h})


def normal_grid(count=161):
    """An even grid for a standard normal variable, and its log weights."""
    nodes = np.linspace(-8, 8, count)
    return nodes, stats.norm.logpdf(nodes) + np.log(nodes[1] - nodes[0])


def row_likelihoods(data, family, loc, scale, ends=("lo", "hi")):
    """Log-probabilities, or log densities, for locations whose last axis is the rows."""
    lo, hi = (data[end].to_numpy() for end in ends)
    with np.errstate(all="ignore"):
        jacobian = -np.log(lo) if family == "weibull" else 0.0
        lo, hi = np.log([lo, hi]) if family == "weibull" else (lo, hi)
        a, b, error = (lo - loc) / scale, (hi - loc) / scale, ERRORS[family]
        mass = np.where(a > 0, error.sf(a) - error.sf(b), error.cdf(b) - error.cdf(a))
        return np.where(lo == hi, error.logpdf(a) - np.log(scale) + jacobian, np.log(mass + 1e-300))


def by_group(values, labels):
    """Sums of the last axis within groups."""
    return values @ pd.get_dummies(np.asarray(labels)).to_numpy(float)


def one_factor(data, family, loc, scale, sd, count=401):
    """Each group's log-likelihood under a random intercept for g."""
    u, log_weight = normal_grid(count)
    rows = row_likelihoods(data, family, loc + sd * u[:, None], scale)
    return logsumexp(by_group(rows, data.g) + log_weight[:, None], axis=0)


def fixed_part(fit, data):
    return (fit.intercept_ + data[["t", "w"]] @ fit.coef_).to_numpy()
