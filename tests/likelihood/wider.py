"""The rows that flexsurv fitted, and every family written with scipy.stats."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

STORED = json.loads((Path(__file__).parent / "reference" / "flexsurv.json").read_text())
DATA = pd.DataFrame(STORED["data"]).astype(float)
DATA["cap"] = np.where(DATA.index % 2, DATA.time * 1.6 + 8, np.inf)
FORMULA = "interval(lo, hi) ~ x + arm"
WINDOW = ("entry", "cap")
NEW_FAMILIES = [
    "exponential",
    "gamma",
    "generalized_gamma",
    "gompertz",
    "dagum",
    "singh_maddala",
    "gb2",
    "student_t",
]


def options(family):
    return {"family": family, "df": "estimate" if family == "student_t" else None}


class Powered:
    """b · B^(1/a) for a beta prime variable B."""

    def __init__(self, a, b, p, q):
        self.a, self.b, self.base = a, b, stats.betaprime(p, q)

    def cdf(self, y):
        return self.base.cdf((np.maximum(y, 0) / self.b) ** self.a)

    def pdf(self, y):
        return self.base.pdf((y / self.b) ** self.a) * self.a / y * (y / self.b) ** self.a

    def ppf(self, q):
        return self.b * self.base.ppf(q) ** (1 / self.a)


class Gompertz:
    """SciPy's takes no negative shape."""

    def __init__(self, rate, shape):
        self.rate, self.shape = rate, shape

    def cdf(self, y):
        hazard = self.rate * np.expm1(np.minimum(self.shape * np.maximum(y, 0), 100)) / self.shape
        return np.where(y == np.inf, 1, -np.expm1(-hazard))

    def pdf(self, y):
        return self.rate * np.exp(np.minimum(self.shape * y, 100)) * (1 - self.cdf(y))

    def ppf(self, q):
        return np.log1p(-np.log1p(-q) * self.shape / self.rate) / self.shape


def distribution(family, params, df):
    """SciPy's distribution of y in each row, from the parameters in the order of ``results_``."""
    loc, rest = params[0] + params[1] * df.x.to_numpy() + params[2] * df.arm.to_numpy(), params[3:]
    scale = np.exp(rest[0]) if len(rest) else None
    match family:
        case "exponential":
            return stats.expon(scale=np.exp(loc))
        case "weibull":
            return stats.weibull_min(1 / scale, scale=np.exp(loc))
        case "normal":
            return stats.norm(loc, scale)
        case "gompertz":
            return Gompertz(np.exp(loc), rest[0])
        case "gamma":
            return stats.gamma(scale**-2, scale=np.exp(loc) * scale**2)
        case "student_t":
            return stats.t(np.exp(rest[1]), loc, scale)
        case "generalized_gamma":
            Q = rest[1]
            return stats.gengamma(Q**-2, Q / scale, scale=np.exp(loc) * (Q**2) ** (scale / Q))
    shapes = np.exp(rest[1:])
    p, q = {"dagum": (*shapes, 1), "singh_maddala": (1, *shapes)}.get(family, shapes)
    a = np.sqrt(1 / p + 1 / q) / scale
    b = np.exp(loc) * (q / p) ** (1 / a)
    if family == "gb2":
        return Powered(a, b, p, q)
    return stats.burr(a, p, scale=b) if family == "dagum" else stats.burr12(a, q, scale=b)


def row_log_likelihoods(family, params, df, truncated):
    y = distribution(family, params, df)
    lower, upper = df.lo.fillna(-np.inf).to_numpy(), df.hi.fillna(np.inf).to_numpy()
    least, most = (df.entry.to_numpy(), df.cap.to_numpy()) if truncated else (-np.inf, np.inf)

    def between(start, stop):
        if not hasattr(y, "sf"):
            return y.cdf(stop) - y.cdf(start)
        return np.where(y.cdf(start) > 0.5, y.sf(start) - y.sf(stop), y.cdf(stop) - y.cdf(start))

    mass = between(np.maximum(lower, least), np.minimum(upper, most))
    exact = y.pdf(np.where(lower == upper, lower, 1))
    return np.log(np.where(lower == upper, exact, mass) / between(least, most))
