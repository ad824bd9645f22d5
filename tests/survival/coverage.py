"""How often the intervals hold the truth, and the tests reject a true hypothesis.

    python -m tests.survival.coverage [ROWS:SAMPLES ...] [fixed] [continuous] [status]

The samples take turns at ph, po and probit. The covariate ``z`` has no effect.
"""

import sys

import numpy as np
import pandas as pd
from scipy import integrate, optimize

import ritstats as rs
from ritstats.survival.links import LINKS
from tests.survival.common import baseline, simulate

EFFECTS, TIMES, HORIZON = (0.5, -0.4), np.array([0.5, 1, 1.5]), 1.5
BETWEEN = np.array([0.625, 1.125])  # halfway from one fixed visit to the next
PROFILES = pd.DataFrame({"arm": [0, 1], "x": [0.0, 0.5], "z": 0})
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(20)


def truth(model, arm, x, share):
    """The survival at TIMES and BETWEEN, median and restricted mean of a mix of rows."""
    link = LINKS[model]
    eta = link.sign * (EFFECTS[0] * np.asarray(arm) + EFFECTS[1] * np.asarray(x))

    def survival(time):
        return link.tails(baseline(time) + eta)[1] @ share

    median = optimize.brentq(lambda time: survival(time) - 0.5, 0.01, 100)
    return [*map(survival, [*TIMES, *BETWEEN]), median, integrate.quad(survival, 0, HORIZON)[0]]


EVERYONE = np.repeat([0, 1], 20), np.tile(NODES, 2), np.tile(WEIGHTS, 2) / (2 * WEIGHTS.sum())
POPULATION = {model: np.array([truth(model, *EVERYONE)] * 2) for model in LINKS}
PATIENTS = {
    model: np.array([truth(model, [arm], [x], [1.0]) for arm, x, _ in PROFILES.to_numpy()])
    for model in LINKS
}


def holds(frame, true):
    lower, upper = (frame[end].to_numpy().reshape(np.shape(true)) for end in ("lower", "upper"))
    return (lower <= true) & (true <= upper)


def curves_hold(true, band, median, mean):
    inside = holds(band, true[:, :-2])
    return {
        "survival": inside[:, : len(TIMES)].mean(),
        "survival between fixed visits": inside[:, len(TIMES) :].mean(),
        "median": holds(median, true[:, -2]).mean(),
        "restricted mean": holds(mean, true[:, -1]).mean(),
    }


def turnbull(rows, model):
    curves, true = rs.turnbull("interval(lo, hi) ~ z", rows), POPULATION[model]
    band, means = curves.survival_frame([*TIMES, *BETWEEN]), curves.restricted_mean(HORIZON)
    linear = curves.quantile_frame(within="linear")
    return curves_hold(true, band, curves.quantile_frame(), means) | {
        'median, within="linear"': holds(linear, true[:, -2]).mean(),
        "difference of means": holds(means.differences(), [0.0]).mean(),
        "log-rank test": curves.test().pvalue < 0.05,
        "Wilcoxon test": curves.test("wilcoxon").pvalue < 0.05,
    }


def regression(rows, model, kind):
    fit, small = (
        rs.SemiparametricRegressor(model=model, baseline=kind).fit(rows[names], rows[["lo", "hi"]])
        for names in (["arm", "x", "z"], ["arm", "x"])
    )
    lower, upper = fit.conf_int().to_numpy().T
    inside = (lower <= [*EFFECTS, 0]) & (upper >= [*EFFECTS, 0])
    band = fit.predict_survival(PROFILES, [*TIMES, *BETWEEN], 0.95)
    mean = fit.predict_frame(PROFILES, "mean", upper=HORIZON)
    return {
        "coefficients": inside[:2].mean(),
        **curves_hold(PATIENTS[model], band, fit.predict_frame(PROFILES), mean),
        "Wald test": not inside[2],
        "likelihood-ratio test": fit.lr_test(small).pvalue < 0.05,
        "proportionality test": (fit.check_proportionality()["pvalue"] < 0.05).mean(),
    }


def study(n, visits, samples, kinds=("turnbull", "step", "spline"), first=0):
    """Percentages, by method and quantity."""
    found = []
    for seed in range(first, first + samples):
        model = list(LINKS)[seed % 3]
        rows = simulate(n, [n, seed], visits, model, EFFECTS).assign(z=np.arange(n) % 2)
        found.append({})
        for kind in kinds:
            own = turnbull(rows, model) if kind == "turnbull" else regression(rows, model, kind)
            found[-1] |= {(kind, name): float(value) for name, value in own.items()}
    table = pd.DataFrame(found)
    return 100 * table.set_axis(pd.MultiIndex.from_tuples(table.columns), axis=1).mean()


if __name__ == "__main__":
    sizes = [each for each in sys.argv[1:] if ":" in each] or ["100:540", "1000:360", "10000:180"]
    schedules = [each for each in sys.argv[1:] if ":" not in each] or ["fixed", "continuous"]
    cases = [(visits, *map(int, size.split(":"))) for visits in schedules for size in sizes]
    table = {}
    for visits, n, samples in cases:
        table[visits, n] = pd.concat(
            study(n, visits, samples, kinds, first)
            for kinds, first in [(["turnbull"], 10_000), (["step", "spline"], 20_000)]
        )
        print(f"{visits} visits, {n:,} rows: done", file=sys.stderr)
    print(pd.DataFrame(table).round(1).to_string())
