"""The protocol of "Weakly Supervised Regression with Interval Targets"."""

import warnings
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.validation import has_fit_parameter

from ... import datasets, losses, metrics, simulate
from ...data.messages import check_choice, check_number, list_values, read_count
from ...wrappers.pipelines import seeded
from .. import estimators
from ..arguments import listed, named
from ..runner import Shared, run_tasks
from .methods import AS_GIVEN, MODEL_METHODS, SUPERVISED, Candidates, candidates, takes_loss
from .published import paper_figures
from .results import METRICS, IntervalResults
from .splits import PAPER_Q, Part, Split, paper_split, read_labelled

_MEASURES = (metrics.mse, metrics.mae, metrics.pearson, metrics.geometric_mean)


def interval_targets(
    data: Any = tuple(PAPER_Q),
    *,
    models: Any = tuple(MODEL_METHODS),
    methods: Any = None,
    q: Any = None,
    intervals: Any = ("plain", "clipped"),
    bounds: Any = None,
    runs: int = 5,
    fractions: Any = 1.0,
    random_state: int = 0,
    n_jobs: int | None = None,
    folder: str | Path | None = None,
) -> IntervalResults:
    """Hide true labels in random intervals, learn from those, and measure the true test error.

    Each run draws intervals and splits the rows 60/20/20 by :func:`paper_split`. A method's
    candidates are fitted to the training intervals, and the one with the least squared LM loss on
    the validation intervals is tested. Only the supervised reference ever learns from true labels.

    Parameters
    ----------
    data : name, frame, (X, y), list of names, or dict of these
        As in :func:`paper_split`. ``X`` may hold images, paths or text, for models that take them.
    models : list of names, or dict
        The names are the paper's models: ``"linear"``, ``"mlp"`` and ``"tree"`` (MMIT). A dict may
        also hold estimators, or lists of estimators to choose among. A formula has
        ``interval(lower, upper)`` on its left. A ``random_state`` of None is set by the run.
    methods : list of names, optional
        ``"supervised"``, or losses to put in place of each model's own, such as ``PAPER_METHODS``.
        Huber's threshold is chosen from 1 and 5. By default a named model runs the methods of the
        paper's tables, and an estimator runs ``"as_given"`` and ``"supervised"``.
    q : float, list of floats, or dict of these by data set
        The largest width. By default the paper's, for the sets that go by its names.
    intervals : list of "plain" and "clipped"
    bounds : (float, float), or dict of these by data set, optional
        Where intervals are clipped. By default, at the least and the greatest label.
    runs : int
    fractions : float or list of floats
        The shares of the training rows to learn from, for the curve of the paper's Figure 2.
    random_state : int
    n_jobs, folder
        As in :func:`run_tasks`. With a folder, a study that was stopped resumes.

    Returns
    -------
    IntervalResults

    Examples
    --------
    >>> x = np.random.default_rng(0).uniform(0, 10, size=(500, 2))
    >>> results = interval_targets(
    ...     (x, x @ [3, 1]), models="linear", methods=["mid_mse", "lm"], q=30, runs=2
    ... )
    >>> results.table().round(1)
    method               mid_mse   lm
    data q    intervals
    data 30.0 plain          0.1  0.0
              clipped        2.9  0.1
    """
    is_pair = isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str)
    data = {"data": data} if is_pair or hasattr(data, "columns") else data
    sets = {
        name: read_labelled(each) for name, each in named(data, "data", datasets.NAMES, str).items()
    }
    models = {type(models).__name__: models} if hasattr(models, "fit") else models
    models = named(models, "models", MODEL_METHODS, str)
    plans = [(name, each) for name in models for each in _methods_of(name, models[name], methods)]
    kinds = listed(intervals, "intervals")
    for kind in kinds:
        check_choice("Each of intervals", kind, ["plain", "clipped"])
    if bounds is not None and "clipped" not in kinds:
        raise ValueError('bounds are where intervals are clipped, so add "clipped" to intervals.')
    shares = [
        check_number("fractions", each, 0, 1, above=True) for each in listed(fractions, "fractions")
    ]
    seed, runs = read_count("random_state", random_state, 0), read_count("runs", runs)
    tasks = []
    for name, (X, y) in sets.items():
        limits, widths = _of_set(bounds, "bounds", name, sets), _widths(q, name, sets)
        if limits is not None:  # so that bad bounds fail before any fit
            simulate.intervals(y, widths[0], limits, seed)
        labelled = Shared((X, y))
        for model, method in plans:
            for kind, width in [("exact", 0.0)] if method == SUPERVISED else product(kinds, widths):
                found = Shared(candidates(models[model], method, width))
                key = {
                    "data": name,
                    "model": model,
                    "method": method,
                    "intervals": kind,
                    "q": width,
                }
                shared = {"data": labelled, "found": found, "seed": seed}
                shared["bounds"] = limits if kind == "clipped" else None
                tasks += [
                    {"key": key | {"fraction": share, "run": run}, **shared}
                    for share, run in product(shares, range(runs))
                ]
    frame = run_tasks(_run, tasks, folder=folder, n_jobs=n_jobs, label="Fits")
    _report_failures(frame)
    return IntervalResults(frame)


def _methods_of(name: str, model: Any, methods: Any) -> list[str]:
    if isinstance(model, str):
        check_choice("A model that is a name", model, MODEL_METHODS)
    else:
        for each in listed(model, f"The model {name!r}", distinct=False):
            estimators.check_estimator(name, each)
    if methods is None:
        return list(MODEL_METHODS[model]) if isinstance(model, str) else [SUPERVISED, AS_GIVEN]
    wanted = listed(methods, "methods")
    for method in wanted:
        known = [SUPERVISED, AS_GIVEN, "likelihood", *losses.NAMES]
        check_choice("Each of methods", method, [each for each in known if each != "lm_01"])
    if model == "tree":
        if not (wanted := [each for each in wanted if each in (SUPERVISED, *MODEL_METHODS[model])]):
            raise ValueError("The tree takes the methods 'lm' and 'lm_squared'. Add one of them.")
    elif not isinstance(model, str) and not takes_loss(model):
        return list(dict.fromkeys(each if each == SUPERVISED else AS_GIVEN for each in wanted))
    return wanted


def _of_set(given: Any, what: str, name: str, sets: Mapping[str, Any]) -> Any:
    """An argument's value for one data set."""
    if not isinstance(given, Mapping):
        return given
    if unknown := [each for each in given if each not in sets]:
        raise ValueError(f"{what} names {list_values(unknown)}; the data are {list_values(sets)}.")
    return given.get(name)


def _widths(q: Any, name: str, sets: Mapping[str, Any]) -> list[float]:
    if (q := _of_set(q, "q", name, sets)) is None:
        figures = paper_figures()
        q = figures["q"][(figures["data"] == name) & (figures["q"] > 0)].unique()
        if not len(q):
            raise ValueError(
                f"The paper has no q for {name!r}. Pass q, the largest width of an interval, in "
                "the target's units. The paper's are about as large as the range of the labels."
            )
    return [check_number("q", each, 0, above=True) for each in listed(q, "q")]


def _run(key: dict[str, Any], data: Any, found: Candidates, bounds: Any, seed: int) -> pd.DataFrame:
    """One method on one split."""
    split = paper_split(
        data,
        key["q"],
        clip=key["intervals"] == "clipped",
        bounds=bounds,
        run=key["run"],
        fraction=key["fraction"],
        random_state=seed,
    )
    start = int(np.random.SeedSequence([seed, key["run"]]).generate_state(1)[0] // 2)
    loss, label, values, error = np.nan, "", [np.nan] * len(METRICS), ""
    try:
        loss, label, fit = _select([(label, seeded(each, start)) for label, each in found], split)
        prediction = estimators.predictions(fit, split.test.X)
        values = [measure(split.test.truth, prediction) for measure in _MEASURES]
    except estimators.NO_ANSWER as reason:
        error = str(reason) or repr(reason)
    measured = {"n_train": len(split.train), **dict(zip(METRICS, values, strict=True))}
    return pd.DataFrame(
        [key | measured | {"validation_loss": loss, "chosen": label, "error": error}]
    )


def _select(found: Candidates, split: Split) -> tuple[float, str, Any]:
    """The best fit on the validation intervals. A candidate without an answer is passed over."""
    best, failures = None, []
    for label, model in found:
        has_formula, options = bool(estimators.formula_of(model)), {}
        train, validation = (_inputs(part, has_formula) for part in (split.train, split.validation))
        if has_fit_parameter(model, "validation_data"):
            held_out = validation, split.validation.intervals
            options["validation_data"] = validation if has_formula else held_out
        try:
            fit = estimators.fitted(model, train, split.train.intervals, options)
            prediction = estimators.predictions(fit, validation)
            loss = metrics.lm_squared_loss(split.validation.intervals, prediction)
        except estimators.NO_ANSWER as reason:
            failures.append(reason)
        else:
            best = (loss, label, fit) if best is None or loss < best[0] else best
    if best is None:
        raise failures[0]
    return best


def _inputs(part: Part, has_formula: bool) -> Any:
    if not has_formula:
        return part.X
    if not isinstance(part.X, pd.DataFrame) or {"lower", "upper"} & set(part.X.columns):
        raise ValueError(
            "A formula needs a frame that has no column 'lower' or 'upper' of its own."
        )
    return part.X.assign(lower=part.intervals.lower, upper=part.intervals.upper)


def _report_failures(frame: pd.DataFrame) -> None:
    if not len(failed := frame[frame["error"] != ""]):
        return
    first = "{model!r} by {method!r} on {data!r}: {error}".format(**failed.iloc[0])
    if len(failed) == len(frame):
        raise ValueError(f"Every fit failed. The first was {first}")
    message = (
        f"{len(failed):,} of {len(frame):,} fits failed, so their cells have no mean. The column "
        f"'error' of the results' frame says why. The first was {first}"
    )
    warnings.warn(message, FitFailedWarning, 3)
