"""The families in 120-digit arithmetic, from textbook formulas that share no code with ours."""

import mpmath

mp = mpmath.mp.clone()
mp.dps = 120

LAW_OF = {"lognormal": "normal", "loglogistic": "logistic", "weibull": "extreme_value"}


def pdf(law, df, z):
    if law == "normal":
        return mp.npdf(z)
    if law == "logistic":
        return mp.sech(z / 2) ** 2 / 4
    if law == "extreme_value":
        return mp.exp(z - mp.exp(z))
    df = mp.mpf(df)
    return (1 + z**2 / df) ** (-(df + 1) / 2) / (mp.sqrt(df) * mp.beta(df / 2, 0.5))


def below(law, df, z):
    if mp.isinf(z):
        return mp.mpf(z > 0)
    if law == "normal":
        return mp.ncdf(z)
    if law == "logistic":
        return 1 / (1 + mp.exp(-z))
    if law == "extreme_value":
        return -mp.expm1(-mp.exp(z))
    df = mp.mpf(df)
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + z**2), regularized=True) / 2
    return tail if z < 0 else 1 - tail


def above(law, df, z):
    if law == "extreme_value" and not mp.isinf(z):
        return mp.exp(-mp.exp(z))
    return below(law, df, -z)


def standardise(name, end, loc, log_scale):
    end = mp.mpf(end)
    if name in LAW_OF:
        end = mp.log(end) if end > 0 else -mp.inf
    return (end - loc) / mp.exp(log_scale)


def log_prob(name, df, lower, upper, loc, log_scale):
    law = LAW_OF.get(name, name)
    a, b = (standardise(name, end, loc, log_scale) for end in (lower, upper))
    if lower == upper:
        return mp.log(pdf(law, df, a)) - log_scale - (mp.log(lower) if name in LAW_OF else 0)
    if a > 0:
        return mp.log(above(law, df, a) - above(law, df, b))
    return mp.log(below(law, df, b) - below(law, df, a))


def terms(name, df, lower, upper, loc, log_scale):
    """The value, two first and three second derivatives, by differences with a step of 1e-25."""
    h = mp.mpf(10) ** -25
    f = {
        (i, j): log_prob(name, df, lower, upper, mp.mpf(loc) + i * h, mp.mpf(log_scale) + j * h)
        for i, j in [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1)]
    }
    mm = (f[1, 0] - 2 * f[0, 0] + f[-1, 0]) / h**2
    ss = (f[0, 1] - 2 * f[0, 0] + f[0, -1]) / h**2
    ms = ((f[1, 1] - 2 * f[0, 0] + f[-1, -1]) / h**2 - mm - ss) / 2
    first = (f[1, 0] - f[-1, 0]) / (2 * h), (f[0, 1] - f[0, -1]) / (2 * h)
    return [float(x) for x in (f[0, 0], *first, mm, ms, ss)]
