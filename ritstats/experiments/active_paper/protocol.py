"""The protocol of "A Graph-Based Approach for Active Learning in Regression"."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from ... import datasets
from ...active import STRATEGIES, ActiveLearner
from ...active.features import as_matrix, read_table, standardized
from ...active.learning.model import PoolModel
from ...arrays import Floats, Positions
from ...data.frames import as_floats
from ...data.intervals import Intervals
from ...data.messages import check_number, read_count
from ..arguments import named
from ..runner import run_tasks
from .results import ActiveResults

PAPER_SETS = ("housing", "concrete", "yacht", "pm10", "redwine", "whitewine")
OTHER_SETS = ("abalone", "airfoil", "auto_mpg", "power_plant")

MODELS = {
    "linear": LinearRegression(),
    "ridge": Ridge(alpha=1.0),
    "polynomial": make_pipeline(PolynomialFeatures(2, include_bias=False), Ridge(alpha=1.0)),
}

_TEST_SHARE = 0.3
_INITIAL_SHARE = 0.01
_ROUND_PERCENT = 2
_TABLE_PERCENTS = (5, 15)  # the paper's Table 2 also looks halfway through two rounds
_DEFAULT_STRATEGIES = ("sequential", "batch", "design", "random", "greedy", "qbc", "emcm")
_BLIND = {"graph", "sequential", "batch", "random", "greedy"}  # they see neither model nor labels


def active_learning(
    data: Any = PAPER_SETS,
    *,
    models: Any = tuple(MODELS),
    strategies: Any = _DEFAULT_STRATEGIES,
    noise: float | Sequence[float] = (0.0, 0.1),
    runs: int = 30,
    rounds: int = 10,
    random_state: int = 0,
    n_jobs: int | None = None,
    folder: str | Path | None = None,
) -> ActiveResults:
    """Compare strategies by the test error of a model fitted to the rows that each one chooses.

    A run standardises the columns, holds out 30% of the rows and labels 1% at random. Each
    strategy then asks for 2% of the rest in each round; ``"batch"`` asks for all its rows at once.
    Within a run, all strategies share the split, the first labels and the noise.

    Parameters
    ----------
    data : name, frame, list of names, or dict of frames
        Names are those of ``rs.datasets``, whose incomplete rows are left out. A frame has its
        target, an exact one, as the last column.
    models : list of names, or dict of estimators
        ``"linear"``, ``"ridge"`` (penalty 1) and ``"polynomial"`` (degree 2, penalty 1).
    strategies : list of names, or dict of names and functions
        As in :class:`~ritstats.active.ActiveLearner`.
    noise : float or list of floats
        The standard deviation of the noise in the answers, as a share of the target's.
    runs, rounds : int
    random_state : int
    n_jobs, folder
        As in :func:`run_tasks`. With a folder, a run that was stopped resumes.

    Returns
    -------
    ActiveResults

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(200, 2))
    >>> frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": np.exp(x[:, 0]) + x[:, 1]})
    >>> results = active_learning(frame, models=["ridge"], strategies=["random"], runs=2)
    >>> list(results.frame.columns)
    ['data', 'model', 'noise', 'run', 'strategy', 'percent', 'labels', 'rmse', 'full_rmse']
    """
    if read_count("rounds", rounds) * _ROUND_PERCENT > 100:
        raise ValueError(f"Each round labels 2%, so rounds can be 50 at most; got {rounds}.")
    shared = {
        "models": named(models, "models", MODELS, MODELS.__getitem__),
        "strategies": named(strategies, "strategies", STRATEGIES, str),
        "noises": [check_number("noise", each, 0) for each in np.atleast_1d(noise).tolist()],
        "rounds": rounds,
        "seed": read_count("random_state", random_state, 0),
    }
    runs = read_count("runs", runs)
    data = {"data": data} if hasattr(data, "columns") else data
    frames = named(data, "data", datasets.NAMES, lambda name: datasets.load(name).dropna())
    tables = {name: _read_data(name, frame) for name, frame in frames.items()}
    tasks = [
        {"name": name, "X": X, "y": y, "run": run, **shared}
        for name, (X, y) in tables.items()
        for run in range(runs)
    ]
    return ActiveResults(run_tasks(_run, tasks, folder=folder, n_jobs=n_jobs, label="Runs"))


def _read_data(name: str, frame: Any) -> tuple[Floats, Floats]:
    table = read_table(frame, spread=False)
    frame = table.need_frame("The protocol")
    y = as_floats(frame.iloc[:, -1], f"The target of {name!r}, its last column,")
    if (lacking := ~np.isfinite(y)).any():
        raise ValueError(
            f"The target of {name!r} is missing or infinite in {table.name_rows(lacking)}. The "
            "protocol needs every label, so leave those rows out."
        )
    if len(y) < 75:
        raise ValueError(
            f"{name!r} has {len(y)} rows; with fewer than 75, 2% of the pool is no row."
        )
    return np.ascontiguousarray(standardized(as_matrix(read_table(frame.iloc[:, :-1])))), y


def _run(
    name: str,
    X: Floats,
    y: Floats,
    run: int,
    models: dict[str, Any],
    strategies: dict[str, Any],
    noises: list[float],
    rounds: int,
    seed: int,
) -> pd.DataFrame:
    """One split of one data set, under every model, level of noise and strategy."""
    rng = np.random.default_rng([seed, run])
    test, pool = np.split(rng.permutation(len(y)), [round(_TEST_SHARE * len(y))])
    initial = max(2, round(_INITIAL_SHARE * len(y)))
    errors = y[pool].std() * rng.normal(size=len(pool)) * (np.arange(len(pool)) >= initial)
    learner_seed = int(rng.integers(2**32))
    ends = range(0, _ROUND_PERCENT * rounds + 1, _ROUND_PERCENT)
    percents = sorted({*ends, *(each for each in _TABLE_PERCENTS if each < ends[-1])})
    count = {each: initial + round(each / 100 * (len(pool) - initial)) for each in percents}

    orders: dict[Any, Positions] = {}
    records = []
    for model_name, estimator in models.items():
        model = PoolModel(estimator, X[pool])

        def rmse(rows: Positions, labels: Floats, model: PoolModel = model) -> float:
            fit = model.fit(rows, Intervals(labels[rows], labels[rows]))
            return float(np.sqrt(np.mean((fit.predict(X[test]) - y[test]) ** 2)))

        for noise in noises:
            labels = y[pool] + noise * errors
            full = rmse(np.arange(len(pool)), labels)
            for label, strategy in strategies.items():
                stops = [0, ends[-1]] if strategy == "batch" else ends
                # An order is reused wherever the strategy cannot see the difference.
                key = label if strategy in _BLIND else (label, model_name, noise)
                if key not in orders:
                    learner = ActiveLearner(
                        estimator,
                        X[pool],
                        strategy=strategy,
                        standardize=False,
                        random_state=learner_seed,
                    )
                    orders[key] = _ask(learner, labels, [count[each] for each in stops])
                for percent in stops if strategy == "batch" else percents:
                    error = rmse(orders[key][: count[percent]], labels)
                    records.append(
                        (name, model_name, noise, run, label, percent, count[percent], error, full)
                    )
    return pd.DataFrame(records, columns=ActiveResults.COLUMNS)


def _ask(learner: ActiveLearner, labels: Floats, counts: list[int]) -> Positions:
    """The rows in the order labelled, when ``counts`` are labelled after each round."""
    order = np.arange(counts[0])
    learner.teach(order, labels[order])
    for size in np.diff(counts).tolist():
        rows = learner.query(size)
        learner.teach(rows, labels[rows])
        order = np.append(order, rows)
    return order
