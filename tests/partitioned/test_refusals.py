"""What is not supported says so, and computes nothing."""

from contextlib import suppress
from inspect import Parameter, getmembers, isfunction, signature

import dask.dataframe as dd
import numpy as np
import pytest
from dask import delayed

import ritstats as rs
from tests.contract import models
from tests.partitioned.cases import PLAIN, split, table


def untouchable(like=None):
    def fail():
        raise AssertionError("The rows were computed.")

    return dd.from_delayed([delayed(fail)()], meta=(table() if like is None else like)[:0])


FITTING_DASK = ["LikelihoodRegressor", "LinearRegressor"]


@pytest.mark.parametrize("name", models.QUICK)
def test_every_estimator(name):
    frame, some = untouchable(), table()[["x", "z"]]
    calls = [
        lambda: models.make(name).fit(frame[["x", "z"]], frame[["lo", "hi"]]),
        lambda: models.make(name).fit(frame[["x", "z"]].values, frame["y"].values),
        lambda: models.make(name).fit(some, frame["y"]),
        lambda: models.make(name).fit(some, table()["y"], frame["w"]),
        *[lambda: models.make(name, PLAIN).fit(frame)] * (name not in FITTING_DASK),
    ]
    for call in calls:
        with pytest.raises(NotImplementedError, match=rf"({name}.fit|fit\(X, y\)|Array) is not"):
            call()


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("Intervals", lambda d: rs.Intervals(d["lo"], d["hi"])),
        ("Intervals.parse", lambda d: rs.Intervals.parse(d["label"])),
        ("Intervals.from_codes", lambda d: rs.Intervals.from_codes(d["code"], range(7))),
        ("turnbull", lambda d: rs.turnbull(d[["lo", "hi"]])),
        ("turnbull", lambda d: rs.turnbull(d["y"])),
        ("identified_set", lambda d: rs.identified_set(PLAIN, d)),
        ("lm", lambda d: rs.losses.lm(d["x"], d["lo"], d["hi"])),
        ("interval_r2", lambda d: rs.metrics.interval_r2(table()["y"], d["x"])),
        ("compare", lambda d: rs.experiments.compare(d, models=[rs.LinearRegressor(PLAIN)])),
        ("ActiveLearner", lambda d: rs.active.ActiveLearner(rs.LinearRegressor(), d[["x", "z"]])),
        ("intervals", lambda d: rs.simulate.intervals(d["y"], 2)),
    ],
)
def test_other_functions(name, call):
    with pytest.raises(NotImplementedError, match=f"^{name} is not supported for Dask data"):
        call(untouchable())


@pytest.mark.parametrize(
    ("name", "model", "fit"),
    [
        ("cure_formula", {"cure_formula": "~ 1"}, {}),
        ("Cross-validation of alpha", {"alpha": [0.1, 1]}, {}),
        ("origin=", {}, {"origin": ("x", "z")}),
        (r"absorb\(long\)", {"formula": "y ~ x + absorb(long)"}, {}),
        ("smooth", {"formula": "y ~ s(x)"}, {}),
        ("More than one grouping factor", {"formula": "y ~ x + (1 | g) + (1 | psu)"}, {}),
        ("An array as cluster", {}, {"cluster": np.arange(1500)}),
    ],
)
def test_options(name, model, fit):
    with pytest.raises(NotImplementedError, match=f"{name}.* not supported for Dask data"):
        rs.LikelihoodRegressor(**{"formula": PLAIN} | model).fit(untouchable(), **fit)


@pytest.mark.parametrize(
    "option", [{"loss": "in"}, {"cov_type": "bootstrap"}, {"alpha": [0.1, 1]}], ids=str
)
def test_linear_options(option):
    with pytest.raises(NotImplementedError, match=f"{next(iter(option))}.* not supported for Dask"):
        rs.LinearRegressor(PLAIN, **option).fit(untouchable())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "fit", "words"),
    [
        ("y ~ I(x - x.mean())", {}, "depends on the other rows"),
        ("I(y / y.max()) ~ x", {}, "depends on the other rows"),
        ("y ~ bs(x, knots=[x.mean()])", {}, "arguments depend on the rows"),
        ("y ~ x", {"sample_weight": "size"}, "could be of either kind"),
        ("y ~ C(psu * 4 + house)", {}, "bias_correction=False"),
    ],
)
def test_what_partitions_would_read_differently(formula, fit, words):
    with pytest.raises(NotImplementedError, match=words):
        rs.LikelihoodRegressor(formula).fit(split(table()), **fit)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", models.QUICK)
def test_no_method_computes_a_frame_that_it_is_given(name):
    fit, frame, n_called = models.fitted(models.maker(name)), untouchable(models.table()), 0
    for method, function in getmembers(type(fit), isfunction):
        if not hasattr(fit, method):  # a network that predicts a point has fewer
            continue
        first, *others = [*list(signature(function).parameters.values())[1:], None]
        if method[0] == "_" or method == "fit" or first is None or first.name not in ("X", "data"):
            continue
        needed = [p for p in others[:-1] if p.default is Parameter.empty and p.name != "options"]
        with suppress(NotImplementedError, ValueError):  # but not the frame's AssertionError
            n_called += 1
            getattr(fit, method)(frame, *[0.5] * len(needed))
    assert n_called >= 2


def test_levels_are_checked_across_partitions():
    frame = table().assign(g=lambda d: d["g"].replace("south", "East"))
    with pytest.raises(ValueError, match="differ only in"):
        rs.LikelihoodRegressor(PLAIN).fit(split(frame))


def test_methods_that_need_every_row():
    fit = rs.LikelihoodRegressor(PLAIN).fit(frame := split(table()))
    calls = dict.fromkeys(("residuals", "compare_turnbull", "goodness_of_fit", "link_test"), ())
    calls |= {"marginal_effects": (), "vuong_test": ("lognormal",), "lr_test": (fit,)}
    calls |= {"sample_imputations": (frame,), "score": (frame,)}
    for name, args in calls.items():
        with pytest.raises(NotImplementedError, match=f"^LikelihoodRegressor.{name} is not"):
            getattr(fit, name)(*args)


def test_a_suppressed_count_is_not_taken_for_zero():
    cells = table().assign(count=3.0)
    cells.loc[5, "count"] = np.nan
    with pytest.raises(ValueError, match="count is missing in"):
        rs.LikelihoodRegressor(PLAIN, missing="drop").fit(split(cells), sample_weight="count")
