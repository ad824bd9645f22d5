"""Write the stored examples of the current format: ``python -m tests.storage.stored.make``.

Run it once for each new version. The files of a released version must never be written again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import ritstats as rs
from ritstats.storage.model import FORMAT_VERSION

FOLDER = Path(__file__).parent
FORMULA = "interval(lo, hi) ~ scale(x) + g"


def rows(n):
    """Every kind of raw column. No random numbers, whose streams may change."""
    j = np.arange(n)
    y = 3 + np.sin(j) + j % 3 + np.cos(j**2) / 2
    return pd.DataFrame(
        {
            "x": np.sin(j),
            "g": np.array(["a", "b", "c"])[j % 3],
            "gaps": np.where(j % 5, j % 7, np.nan),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(j % 11, "D"),
            "text": [f"word{k % 7} term{k % 6}" for k in j],
            "lo": np.minimum(np.floor(y), 5),
            "hi": np.where(y < 5, np.floor(y) + 1, np.inf),
        }
    )


def models():
    raw = "interval(lo, hi) ~ ."
    return {
        "tree": rs.TreeRegressor(FORMULA, max_depth=2),
        "forest": rs.ForestRegressor(FORMULA, n_estimators=2, max_depth=2),
        "boosting": rs.BoostedRegressor(raw, learning_rate=1, max_depth=1),
        "ensemble": rs.EnsembleRegressor(FORMULA),
        "conformal_linear": rs.ConformalRegressor(rs.LinearRegressor(FORMULA), bounds=(0, 9)),
        "conformal_likelihood": rs.ConformalRegressor(
            rs.LikelihoodRegressor(FORMULA), bounds=(0, 9)
        ),
    }


def answers(fit):
    found = {"predict": fit.predict(rows(4))}
    for method in ("predict_interval", "shap_values"):
        if hasattr(fit, method):
            found[method] = getattr(fit, method)(rows(4))
    return {method: np.asarray(values).tolist() for method, values in found.items()}


if __name__ == "__main__":
    expected = {}
    for name, model in models().items():
        fit = model.fit(rows(90))
        fit.save(path := FOLDER / f"{name}_{FORMAT_VERSION}.npz")
        with np.load(path) as stored:
            arrays = dict(stored)
        np.savez_compressed(path, **arrays)  # the same format, in less of the repository
        formula = getattr(fit, "estimator_", fit).formula
        expected[name] = {"class": type(fit).__name__, "formula": formula, "answers": answers(fit)}
    (FOLDER / f"expected_{FORMAT_VERSION}.json").write_text(json.dumps(expected, indent=1) + "\n")
