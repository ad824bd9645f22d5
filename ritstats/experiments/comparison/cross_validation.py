"""Compare models by cross-validation, on intervals alone."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ... import losses
from ...arrays import Floats
from ...data.design.group_terms import split_groups
from ...data.intervals import Intervals
from ...data.messages import check_choice
from ...data.sample import Sample
from ...sampling.folds import Units, read_folds
from ...wrappers.inputs import take
from ...wrappers.pipelines import fit_keyword, layers
from .. import estimators
from ..arguments import named
from ..runner import Shared, run_tasks
from .inputs import read_cases
from .table import tabulate

METRICS = ("lm_squared", "lm", "hit_rate", "log_likelihood")


def compare(
    data: Any,
    models: Any,
    *,
    y: Any = None,
    metrics: Any = None,
    reference: str | None = None,
    cv: Any = 5,
    sample_weight: Any = None,
    survey_weight: Any = None,
    cluster: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    folder: str | Path | None = None,
) -> pd.DataFrame:
    """Cross-validate models on the same folds, and score them against the held-out intervals.

    No true labels are needed. All models are fitted and scored on the same rows: where they have
    ``missing="drop"``, a row that one of them lacks is left out for all.

    Parameters
    ----------
    data : frame or (X, y)
        A frame serves models with formulas, which must share one target. A model without a
        formula then gets all columns but those of the target, the weights and the clusters.
    models : dict or list of estimators
        Pipelines and searches work too. A regressor from scikit-learn, XGBoost, LightGBM or
        CatBoost is a midpoint baseline, as :class:`MidpointRegressor` is for raw tables. Any other
        class is given the ends as two columns, and where it predicts both, their centre counts.
    y : target, optional
        Another way to pass ``(X, y)``.
    metrics : list of names, or dict of names and functions, optional
        ``"hit_rate"``, ``"log_likelihood"`` (for the models that have one), any name in
        ``rs.losses``, or a function ``loss(prediction, lower, upper)`` with one value a row.
        By default those two, ``"lm_squared"`` and ``"lm"``, with the log-likelihood first if it
        ranks several models, the reference among them.
    reference : str, optional
        The model from which differences are taken. By default, the best under each metric.
    cv : int, array, column name, scikit-learn splitter, or list of (train, test) positions
        A number makes shuffled folds that keep clusters and repeated rows whole. An array or
        column gives each row's fold. A row that is tested twice counts once, with its mean loss.
    sample_weight, survey_weight, cluster : array or column name, optional
        As in ``fit``. They enter the fits, the means and the standard errors.
    random_state : int, Generator or None
        For the folds.
    n_jobs, folder
        As in :func:`run_tasks`.

    Returns
    -------
    DataFrame
        One row for each ``metric`` and ``model``, the best first: the held-out mean ``estimate``
        with its ``std_error``, the ``difference`` from the ``reference`` model with its own paired
        ``difference_std_error``, and ``n_rows``. A model that fails on a fold gets no estimate,
        since the other folds may be easier: ``failed_folds`` counts them, ``error`` says why,
        and there is a warning.

    Notes
    -----
    Standard errors come from the spread of the rows' losses, or of the clusters' (Bayle et al.
    2020). Those of differences are multiplied by √2, because the folds share training rows.

    Examples
    --------
    >>> import ritstats as rs
    >>> models = {
    ...     "educ": rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ educ"),
    ...     "age": rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ age"),
    ... }
    >>> table = compare(rs.datasets.anes_income(), models, metrics=["log_likelihood"])
    >>> table[["model", "estimate", "difference", "difference_std_error"]].round(3)
      model  estimate  difference  difference_std_error
    0  educ    -3.021       0.000                 0.000
    1   age    -3.103      -0.082                 0.018
    """
    models = _read_models(models)
    known = dict.fromkeys([*METRICS, *losses.NAMES])
    is_default = metrics is None
    metrics = named(METRICS if is_default else metrics, "metrics", known, str)
    for metric in metrics.values():
        if not callable(metric):
            check_choice("Unless it is a function, each of metrics", metric, known)
    if reference is not None:
        check_choice("reference", reference, models)
    options = {"sample_weight": sample_weight, "survey_weight": survey_weight, "cluster": cluster}
    is_column = isinstance(cv, str | pd.Series) or (isinstance(cv, np.ndarray) and cv.ndim == 1)
    sample, units, shown = read_cases(data, y, models, options | {"cv": cv if is_column else None})
    for metric in metrics.values():
        if metric in losses.NAMES:
            ends = sample.target.lower, sample.target.upper
            losses.refuse_open_ends(metric, *ends, sample.name_rows)
    folds = _read_folds(sample, units, cv, random_state)
    inputs = {name: Shared(X) for name, X in shown.items()}
    parts = [[Shared(_fold_part(sample, share)) for share in fold] for fold in folds]
    tasks = [
        {
            "place": place,
            "fold": fold,
            "model": model,
            "X": inputs[name],
            "train": parts[fold][0],
            "test": parts[fold][1],
            "options": _fit_options(name, model, sample, units.weigh(train)),
            "metrics": list(metrics.values()),
        }
        for place, (name, model) in enumerate(models.items())
        for fold, (train, _) in enumerate(folds)
    ]
    scored = run_tasks(_score_fold, tasks, folder=folder, n_jobs=n_jobs, label="Folds")
    by_model = dict(zip(models, (part for _, part in scored.groupby("place")), strict=True))
    table = tabulate(by_model, units, [test for _, test in folds], metrics, reference)
    is_likelihood = table["metric"] == "log_likelihood"
    if is_default and table["difference"][is_likelihood].count() >= min(len(models), 2):
        return pd.concat([table[is_likelihood], table[~is_likelihood]], ignore_index=True)
    return table


def _read_models(models: Any) -> dict[str, Any]:
    if not isinstance(models, Mapping):
        given = list(models) if isinstance(models, list | tuple) else [models]
        for place, model in enumerate(given):
            estimators.check_estimator(place, model)
        names = [type(each).__name__ if "\n" in repr(each) else repr(each) for each in given]
        counts = Counter(names)
        names = [f"{name} #{i + 1}" if counts[name] > 1 else name for i, name in enumerate(names)]
        models = dict(zip(names, given, strict=True))
    if not models:
        raise ValueError("models is empty.")
    for name, model in models.items():
        estimators.check_estimator(name, model)
    return {str(name): model for name, model in models.items()}


def _read_folds(
    sample: Sample, units: Units, cv: Any, random_state: Any
) -> list[tuple[Floats, Floats]]:
    """For each fold, the share of every row that trains and the share that tests."""
    if (labels := sample.labels.get("cv")) is not None:
        if len(codes := np.unique(labels.codes)) < 2:
            raise ValueError("cv puts every row in one fold, which leaves none to train on.")
        return [(1.0 * (labels.codes != code), 1.0 * (labels.codes == code)) for code in codes]
    folds = read_folds(sample, units, cv, random_state)
    for train, test in folds:
        if (both := train + test > 1.5).any():
            raise ValueError(f"A fold in cv both trains and tests on {sample.name_rows(both)}.")
    return folds


def _fold_part(sample: Sample, share: Floats) -> dict[str, Any]:
    at = np.flatnonzero(share)
    exact = sample.target.lower[sample.target.exact]
    extremes = exact.min(initial=np.inf), exact.max(initial=-np.inf)
    rows = np.asarray(sample.positions)[at]
    return {"rows": rows, "target": sample.target[at], "extremes": extremes}


def _fit_options(name: str, model: Any, sample: Sample, weight: Floats) -> dict[str, Any]:
    """The training rows' weights and clusters, by the keywords that this model takes."""
    options: dict[str, Any] = {}
    rows = weight > 0
    if sample.weight is not None:
        kind = "survey_weight" if sample.weighting == "survey" else "sample_weight"
        if (keyword := fit_keyword(model, kind)) is None:
            raise ValueError(f"The model {name!r} takes no weights. Leave it or them out.")
        options[keyword] = weight[rows]
    # A multilevel model has its own account of the clusters.
    grouped = any(getattr(each, "group", None) is not None for _, each in layers(model))
    grouped |= bool(split_groups(estimators.formula_of(model) or "")[1])
    keyword = None if grouped else fit_keyword(model, "cluster")
    if keyword and sample.cluster is not None:
        options[keyword] = sample.cluster[rows]
    return options


def _score_fold(
    place: int,
    fold: int,
    model: Any,
    X: Any,
    train: dict[str, Any],
    test: dict[str, Any],
    options: dict[str, Any],
    metrics: list[Any],
) -> pd.DataFrame:
    """Each test row's value of each metric that the model has, or one row with the error."""
    key = {"place": place, "fold": fold}
    held_out, target, stage = take(X, test["rows"]), test["target"], "Fitting"
    try:
        fit = estimators.fitted(model, take(X, train["rows"]), train["target"], options)
        stage = "Predicting"
        prediction = estimators.predictions(fit, held_out)
        # The only rows without a prediction are those that missing="drop" leaves out.
        scored = ~(np.isnan(prediction) & estimators.drops_missing(model))
        estimators.refuse_nan(prediction[scored], test["rows"][scored])
        columns = {}
        if "log_likelihood" in metrics:
            columns = estimators.log_likelihoods(fit, held_out, target, test["extremes"])
        if columns:
            values = columns["log_likelihood"][scored]
            estimators.refuse_nan(values, test["rows"][scored], "log-likelihood")
    except estimators.NO_ANSWER as error:
        return pd.DataFrame([key | {"error": f"{stage} fold {fold + 1}: {error}", "scored": False}])
    frame = pd.DataFrame(key | {"error": "", "scored": scored} | columns)
    for j, metric in enumerate(metrics):
        if metric != "log_likelihood":
            frame.loc[scored, f"metric {j}"] = _values(metric, prediction[scored], target[scored])
    return frame


def _values(metric: str | Callable[..., Any], prediction: Floats, target: Intervals) -> Floats:
    # An infinite prediction is a limit, which lies inside an interval that is open on its side.
    prediction = np.clip(prediction, -1e150, 1e150)
    if metric == "hit_rate":
        return target.contains(prediction).astype(float)
    loss = metric if callable(metric) else losses.get(metric)
    values = np.asarray(loss(prediction, target.lower, target.upper), dtype=float)
    if values.shape != prediction.shape or np.isnan(values).any():
        raise ValueError(
            "A metric must return one number, never NaN, for each row, as those in rs.losses do; "
            f"{getattr(loss, '__name__', loss)} does not."
        )
    return values
