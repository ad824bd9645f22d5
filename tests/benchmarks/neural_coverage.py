"""How often a network's intervals cover, on small simulated samples.

    python -m tests.benchmarks.neural_coverage

None of these designs played a part in choosing how the scale is widened.
"""

from itertools import product

import numpy as np
import pandas as pd

import ritstats as rs

N_NEW = 500
# The median and the noise's standard deviation, for four uniform columns.
DESIGNS = {
    "linear": lambda X: (X @ [0.8, 0.6, -0.4, 0.2], 1.0),
    "weak": lambda X: (0.3 * X[:, 0], 1.0),
    "saturating": lambda X: (3 * np.tanh(X[:, 0] + X[:, 1]), 0.8),
    "bump": lambda X: (3 * np.exp(-(X[:, 0] ** 2)) + X[:, 2], 0.6),
    "varying scale": lambda X: (X[:, 0] - X[:, 3], 0.6 + 0.3 * np.abs(X[:, 0])),
}


def observe(y, form, rng):
    if form == "exact":
        return np.column_stack([y, y])
    if form == "intervals":
        return np.asarray(rs.simulate.intervals(y, 1.5 * y.std(), random_state=rng))
    edges = np.r_[-np.inf, np.quantile(y, [0.1, 0.3, 0.5, 0.7, 0.9]), np.inf]
    codes = np.searchsorted(edges, y)
    return np.column_stack([edges[codes - 1], edges[codes]])


def study(n_rows, copies=1, runs=3):
    """For each fit, the coverage of y by 90% intervals and of its median by 95% ones."""
    rng, found = np.random.default_rng([n_rows, copies, 1]), []
    for design, form, _ in product(DESIGNS, ["exact", "intervals", "brackets"], range(runs)):
        X = rng.uniform(-2, 2, (n_rows + N_NEW, 4))
        median, noise = DESIGNS[design](X)
        y = median + noise * rng.normal(size=len(X))
        rows, new = np.tile(np.arange(n_rows), copies), slice(n_rows, None)
        model = rs.NeuralRegressor(loss="likelihood", random_state=len(found))
        model.fit(X[rows], observe(y, form, rng)[rows])
        low, high = model.predict_quantile(X[new], [0.05, 0.95]).T
        frame = model.predict_frame(X[new])
        holds = (frame["lower"] < median[new]) & (median[new] < frame["upper"])
        found.append([design, form, np.mean((low < y[new]) & (y[new] < high)), holds.mean()])
    return pd.DataFrame(found, columns=["design", "form", "prediction", "confidence"])


if __name__ == "__main__":
    for n_rows, copies in [(24, 1), (36, 1), (60, 1), (36, 2), (36, 3), (500, 1)]:
        results = study(n_rows, copies, runs=3 if n_rows < 100 else 1)
        shares = results[["prediction", "confidence"]].agg(["mean", "sem"]).round(3)
        by_design = results.groupby("design")["prediction"].mean().round(3).to_dict()
        print(f"{n_rows} rows × {copies}:", shares.to_dict("list"), by_design, flush=True)
