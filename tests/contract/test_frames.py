"""Frames, formulas, names and missing values."""

import pickle
from decimal import Decimal
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError

from tests.contract.models import (
    BOUNDS,
    COVARIATES,
    EXACT,
    FORMULA,
    TAKE_RAW_COLUMNS,
    WITH_COEFFICIENTS,
    assert_same,
    fitted,
)


@pytest.mark.parametrize(
    "retype",
    [
        lambda d: d.convert_dtypes(),
        lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
        lambda d: d.astype({"k": "int8", "flag": bool, "g": "category"}),
        lambda d: d.astype({"flag": "boolean"}),
        lambda d: d.astype(object),
        lambda d: d.assign(k=d["k"].map(Decimal), lo=d["lo"].map(" {!r} ".format)),
        lambda d: d.assign(g=pd.Categorical(d["g"], ["unused", "a", "b", "c"])),
        lambda d: d.assign(g=d["g"].where(d["flag"] == 1, d["g"] + " ")),
        lambda d: d.set_axis([7] * 90),
        lambda d: d.set_axis(np.random.default_rng(0).permutation(90)),
        pl.from_pandas,
        lambda d: pl.from_pandas(d).cast({"g": pl.Enum(["a", "b", "c"]), "k": pl.UInt8}),
    ],
)
def test_column_types_do_not_matter(model, data, retype):
    other, expected = retype(data), fitted(model).predict(data)
    assert_same(fitted(model).predict(other), expected)
    assert_same(model(FORMULA).fit(other).predict(data), expected)
    assert_same(model().fit(other[COVARIATES], other[BOUNDS]).predict(other), expected)


def test_arrays_give_the_fit_of_a_formula(model, data):
    X = data[["x", "k"]].to_numpy()
    by_formula = model("interval(lo, hi) ~ x + k").fit(data)
    assert_same(model().fit(X, data[BOUNDS].to_numpy()).predict(X), by_formula.predict(data))


@pytest.mark.parametrize(("shift", "stretch"), [(2.0**31, 1), (0, 2.0**-40), (-(2.0**60), 2.0**30)])
def test_units_and_origins_do_not_change_predictions(model, data, shift, stretch):
    data = (data[["x", "k", *BOUNDS]] * 64).round() / 64  # so that the move loses no digit
    formula = "interval(lo, hi) ~ x + k"
    expected, moved = model(formula).fit(data).predict(data), shift + stretch * data
    tolerance = 1e-5 if model.name in EXACT else 0.1  # in the others, rounding moves a path
    assert_allclose(
        (model(formula).fit(moved).predict(moved) - shift) / stretch, expected, 0, tolerance
    )


def test_constant_and_repeated_columns_are_named_or_harmless(model, data):
    X = data[["x", "k"]]
    wide = np.column_stack([data["x"], np.random.default_rng(0).normal(size=(90, 14))])
    for other, cause in [
        (X.assign(one=0.1), "'one' is constant"),
        (X.assign(g="a"), r"'g\[a\]' is constant"),
        (X.assign(twin=data["x"]), "'x', 'twin' are collinear"),
        (wide[:14], r"more coefficients \(16\) than rows"),
    ]:
        target = data[BOUNDS][: len(other)]
        if model.name in (*EXACT, "ConformalRegressor", "SemiparametricRegressor"):
            with pytest.raises(ValueError, match=cause):
                model().fit(other, target)
            if model.name == "SemiparametricRegressor":  # it has no penalty
                continue
            fit = model(alpha=0.1).fit(other, target)
        else:
            fit = model().fit(other, target)
        assert np.isfinite(fit.predict(other)).all()
        assert len(other) < 90 or fit.score(other, target) > 0.2


@pytest.mark.parametrize(
    ("formula", "change", "cause"),
    [
        (FORMULA, lambda d: d[:0], "no rows"),
        (FORMULA, lambda d: d.to_numpy()[:, :2], "needs a data frame"),
        (FORMULA, lambda d: d.rename(columns={"flag": "flag "}), "Did you mean 'flag '"),
        (FORMULA, lambda d: pd.concat([d, d[["x"]]], axis=1), "More than one column is named 'x'"),
        (FORMULA, lambda d: d.assign(x=d["x"].where(d.index != 3, np.inf)), "'x' is inf.*row 3"),
        (FORMULA, lambda d: d.assign(k=[*d["k"][1:].astype(str), "n/a"]), "looks numeric.*'n/a'"),
        (FORMULA, lambda d: d.assign(hi=[*d["hi"][1:], "top"]), "'top' in row 89"),
        ("interval(lo, hi) ~ np.log(flag)", lambda d: d, r"'np.log\(flag\)' has no finite value"),
        ("interval(lo, hi) ~ np.sqrt(x)", lambda d: d, r"no finite value in rows 1, 4"),
        ("interval(lo, hi) ~ C(g, levels=['a', 'b'])", lambda d: d, "level 'c'"),
        ("interval(lo, hi) ~ x +", lambda d: d, "Cannot evaluate"),
        ("interval(lo, hi, x) ~ x", lambda d: d, "two columns"),
        ("interval(lo, hi) ~ x | g", lambda d: d, "split by"),
        ("lo + hi ~ x", lambda d: d, "one target"),
        ("lo ~ x + `1`", lambda d: d.assign(**{"1": d["k"]}), "Rename it"),
        ("lo ~ C(g) + `C(g)`", lambda d: d.assign(**{"C(g)": d["k"]}), "Rename it"),
        (
            "interval(np.log(w), np.log(k - 8.5)) ~ x",
            lambda d: d.assign(w=0.1),
            "has no value in rows",
        ),
        ("x + k", lambda d: d, "one target"),
    ],
)
def test_bad_frames_and_formulas(model, data, formula, change, cause):
    fit = pickle.loads(pickle.dumps(fitted(model)))
    fit.set_params(**model(formula).get_params(deep=False))
    with pytest.raises(ValueError, match=cause):
        fit.fit(change(data))
    with pytest.raises(NotFittedError):  # and not the numbers of the earlier fit
        fit.predict(data)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.assign(x=pd.date_range("2020", periods=90)), "'x' holds dates"),
        (lambda d: d.assign(g=[*d["g"][1:], "A"]), "punctuation: 'A', 'a'"),
        (lambda d: d.assign(g=[*d["g"][1:], "ｂ."]), "punctuation: 'b', 'ｂ.'"),
    ],
)
def test_raw_columns_are_read_or_refused(model, data, change, cause):
    if model.name in TAKE_RAW_COLUMNS:
        assert model(FORMULA).fit(change(data)).columns_["g"] == "factor, 3 levels"
    else:
        with pytest.raises(ValueError, match=cause):
            model(FORMULA).fit(change(data))


def test_missing_values_are_named_or_counted(model, data):
    formula = FORMULA
    if model.name in TAKE_RAW_COLUMNS:  # they take a gap in any column that enters by its name
        formula = "interval(lo, hi) ~ I(x) + k + flag + C(g)"
    data.index = data.index + 100
    data.loc[102, "x"], data.loc[105, "g"], data.loc[107, ["lo", "hi"]] = np.nan, " ", np.nan
    data.loc[110, "lo"], data.loc[111, "hi"] = np.nan, np.nan
    with pytest.raises(ValueError, match='missing="drop"') as error:
        model(formula).fit(data)
    for part in ["the target in row 7 (by position; index 107)", "'x' in row 2", "'g' in row 5"]:
        assert part in str(error.value)
    fit = model(formula, missing="drop").fit(data)
    complete = data.drop([102, 105, 107])
    assert_same(fit.predict(complete), model(formula).fit(complete).predict(complete))
    assert fit.summary().facts["Dropped"] == "3 with missing values"
    if model.name != "ConformalRegressor":
        assert (
            fit.summary().facts["Rows"]
            == "87 (85 interval-censored, 1 left-censored, 1 right-censored)"
        )
    assert np.flatnonzero(np.isnan(fit.predict(data))).tolist() == [2, 5]
    assert fit.score(data) == pytest.approx(fit.score(complete))


@pytest.mark.parametrize("formula", [None, FORMULA, "interval(lo, hi) ~ center(x) + C(g) + C(w)"])
def test_prediction_rebuilds_the_design(model, data, formula):
    fit = pickle.loads(pickle.dumps(fitted(model, formula)))
    some = data.drop(columns=["lo", "hi"]).iloc[[4, 2], ::-1].assign(extra="text")
    assert_same(fit.predict(some), fitted(model, formula).predict(data)[[4, 2]])
    assert fit.predict(some[:0]).shape == (0,)
    with pytest.raises(ValueError, match="no column 'x'"):
        fit.predict(some.drop(columns="x"))
    for new, cause in [
        (some.assign(g=["a", "z"]), r"g.*new level 'z' in row 1"),
        (some.assign(x=np.nan), "missing"),
    ]:
        if model.name in TAKE_RAW_COLUMNS and formula in (None, FORMULA):
            assert np.isfinite(fit.predict(new)).all()
        else:
            with pytest.raises(ValueError, match=cause):
                fit.predict(new)


def test_awkward_names_stay_names(model, data):
    names = {"x": "a b", "k": "x+y", "flag": "I(1+1)", "g": "scale", "lo": "lo.1"}
    expected, data = fitted(model).predict(data), data.rename(columns=names)
    for fit in [
        model().fit(data[list(names.values())[:4]], data[["lo.1", "hi"]]),
        model("interval(`lo.1`, hi) ~ `a b` + `x+y` + `I(1+1)` + scale").fit(data),
        model("interval(`lo.1`, hi) ~ . - w").fit(data),
    ]:
        assert_same(fit.predict(data), expected)
        assert list(fit.feature_names_in_) == ["a b", "x+y", "I(1+1)", "scale"]
        if model.name in WITH_COEFFICIENTS:
            assert list(fit.params_.index[-5:-1]) == ["a b", "x+y", "I(1+1)", "scale[T.b]"]


def test_names_stay_text_in_html(model, data):
    data["g"] = data["g"].replace({"b": "b<blink>&amp;", "c": "from $1 to $2"})
    fit = model("interval(lo, hi) ~ `<blink>x` + g").fit(data.rename(columns={"x": "<blink>x"}))
    reader, text = HTMLParser(), []
    reader.handle_data = text.append
    reader.feed(fit.summary()._repr_html_())
    assert "<blink>" not in fit.summary()._repr_html_() + fit._repr_html_()
    assert max(piece.count("$") for piece in text) <= 1
    assert "<blink>x" in "".join(text)
    if model.name in WITH_COEFFICIENTS:
        assert "g[T.b<blink>&amp;]" in "".join(text)


def test_input_is_left_alone(model, data):
    before = data.copy(deep=True)
    fit = model(FORMULA).fit(data, survey_weight="w")
    fit.score(data)
    pd.testing.assert_frame_equal(data, before)
    X, y = data[["x", "k"]].to_numpy(), data[BOUNDS].to_numpy()
    X.flags.writeable = y.flags.writeable = False
    assert model().fit(X, y).score(X, y) > 0.2


def test_an_identifier_is_refused_before_it_fills_the_memory(model):
    frame = pd.DataFrame({"id": [f"p{i}" for i in range(20_000)], "y": 1.0})
    for formula in ["y ~ C(id)"] + ["y ~ id", None] * (model.name not in TAKE_RAW_COLUMNS):
        with pytest.raises(ValueError, match=r"'id' has [\d,]{6} levels"):
            model(formula).fit(*([frame] if formula else [frame[["id"]], frame["y"]]))


def results(fit, X):
    found = [fit.predict(X), fit.summary().table.select_dtypes("number")]
    found += [fit.residuals()] if hasattr(fit, "residuals") else []
    if hasattr(fit, "marginal_effects"):
        found.append(fit.marginal_effects(what="probability", lower=0.5))
    if hasattr(fit, "predict_quantile"):
        found.append(fit.predict_quantile(X, 0.9))
    if hasattr(type(fit), "idata_"):
        found += fit.idata_["log_likelihood"].data_vars.values()
    return found


@pytest.mark.parametrize("form", ["array", "frame", "formula"])
def test_a_fit_does_not_change_when_the_input_does(model, data, form):
    names = ["x", "k", *BOUNDS, "w"]

    def arguments(values):
        frame = pd.DataFrame(values, columns=names, copy=False)
        if form == "formula":
            return frame, None, frame["w"]
        X = values[:, :2] if form == "array" else frame.iloc[:, :2]
        return X, values[:, 2:4], values[:, 4]

    formula = "interval(lo, hi) ~ x + np.sqrt(k)" if form == "formula" else None
    values, kept = data[names].to_numpy(copy=True), arguments(data[names].to_numpy(copy=True))
    fit, expected = model(formula).fit(*arguments(values)), model(formula).fit(*kept)
    values[:] = values[::-1] * 40
    for found, right in zip(results(fit, kept[0]), results(expected, kept[0]), strict=True):
        assert_same(found, right)


def test_an_offset_is_used_or_refused_by_name(model, data):
    data["z"] = 100.0 * data["flag"]
    moved = data.assign(lo=data["lo"] + data["z"], hi=data["hi"] + data["z"])
    estimator = model("interval(lo, hi) ~ x + offset(z)")
    if model.name == "SemiparametricRegressor":  # its offset adds to x'b, and does not shift y
        plain, fit = (
            model("interval(lo, hi) ~ x + flag").fit(data),
            model("interval(lo, hi) ~ x + flag + offset(z)"),
        )
        assert_same(fit.fit(data).params_, plain.params_ - [0, 100])
        assert_same(fit.predict(data), plain.predict(data))
    elif getattr(estimator, "estimator", estimator)._takes_offset:
        expected = model("interval(lo, hi) ~ x").fit(data).predict(data) + data["z"]
        assert_allclose(estimator.fit(moved).predict(data), expected, atol=0.1)
    else:
        with pytest.raises(ValueError, match=f"{model.name} takes no offset"):
            estimator.fit(moved)
