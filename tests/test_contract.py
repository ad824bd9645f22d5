"""The contract of ``base`` and the data edge beneath it, through the estimators."""

import pickle
from decimal import Decimal
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import ritstats as rs

FORMULA = "interval(lo, hi) ~ x + k + flag + g"
COVARIATES = ["x", "k", "flag", "g"]


@pytest.fixture(params=["LinearRegressor", "LikelihoodRegressor"])
def model(request):
    return getattr(rs, request.param)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=90),
            "k": rng.integers(0, 100, 90).astype(float),
            "flag": rng.integers(0, 2, 90).astype(float),
            "g": rng.choice(["a", "b", "c"], 90),
            "w": rng.integers(1, 4, 90),
        }
    )
    y = frame["x"] + (frame["g"] == "b") + rng.normal(size=90)
    return frame.join(
        rs.simulate.intervals(y, 2, random_state=0).to_frame().set_axis(["lo", "hi"], axis=1)
    )


def expected_failures(estimator):
    failures = {"check_estimators_empty_data_messages": "no columns means an intercept alone"}
    if not estimator.alpha:  # test_inference has their full-rank counterpart
        failures["check_sample_weight_equivalence_on_dense_data"] = "more columns than rows"
    return failures


@parametrize_with_checks(
    [rs.LinearRegressor(), rs.LinearRegressor(loss="lm_squared", alpha=0.01, l1_ratio=0.5)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_every_form_of_target(model, data):
    X, bounds = data[["x"]], data[["lo", "hi"]]
    cut = pd.cut(data["lo"], [-np.inf, -1, 0, 1, np.inf])
    edges = np.array([[cell.left, cell.right] for cell in cut])
    for reference, forms in [
        (bounds.to_numpy(), [bounds, rs.Intervals(data["lo"], data["hi"]), pl.from_pandas(bounds)]),
        (edges, [cut, cut.array, list(cut), pd.IntervalIndex(cut), edges.tolist()]),
        (data[["lo", "lo"]].to_numpy(), [data["lo"], list(data["lo"]), pl.Series(data["lo"])]),
    ]:
        expected = model().fit(X, reference).params_
        for form in forms:
            assert_allclose(model().fit(X, form).params_, expected)
    expected = model().fit(X, edges).params_
    for formula in ["interval ~ x", "interval(interval) ~ x", "interval(text) ~ x"]:
        frame = data.assign(interval=cut, text=cut.astype(str))
        assert_allclose(model(formula).fit(frame).params_, expected)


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
        lambda d: d.sample(frac=1, random_state=0),
        pl.from_pandas,
        lambda d: pl.from_pandas(d).cast({"g": pl.Enum(["a", "b", "c"]), "k": pl.UInt8}),
    ],
)
def test_column_types_do_not_matter(model, data, retype):
    formula, other = f"{FORMULA} + I(k**2)", retype(data)
    expected = model(formula).fit(data)
    fit = model(formula).fit(other)
    pd.testing.assert_series_equal(fit.params_, expected.params_)
    assert_allclose(np.sort(expected.predict(other)), np.sort(fit.predict(data)))
    by_columns = model().fit(other[COVARIATES], other[["lo", "hi"]])
    pd.testing.assert_series_equal(by_columns.params_, model(FORMULA).fit(data).params_)


@pytest.mark.parametrize(("shift", "stretch"), [(1.57e9, 1), (0, 1e-12), (-3e15, 1e9)])
def test_units_and_origins_do_not_matter(model, shift, stretch):
    x = np.array([[0.0], [60], [180], [570], [960], [1010]])
    bounds = np.array([[1.0], [4], [2], [7], [5], [9]]) + np.array([0, 1])
    plain = model().fit(x - x.mean(), bounds)
    moved = model().fit(shift + stretch * x, bounds)
    assert_allclose(moved.coef_ * stretch, plain.coef_, rtol=1e-9)
    assert_allclose(moved.bse_["x0"] * stretch, plain.bse_["x0"], rtol=1e-7)
    assert_allclose(moved.predict(shift + stretch * x), plain.predict(x - x.mean()), rtol=1e-8)
    rescaled = model().fit(x, shift + stretch * bounds)
    assert_allclose(rescaled.coef_ / stretch, plain.coef_, rtol=1e-8)
    assert_allclose(rescaled.bse_["x0"] / stretch, plain.bse_["x0"], rtol=1e-7)


def test_raw_powers_of_a_year_equal_orthogonal_ones(model, data):
    data["year"] = 1950 + data["k"] / 2
    raw = model("interval(lo, hi) ~ year + I(year**2) + I(year**3)").fit(data)
    orthogonal = model("interval(lo, hi) ~ poly(year, 3)").fit(data)
    assert_allclose(raw.predict(data), orthogonal.predict(data), atol=1e-6)


def test_rank_deficiency_names_the_columns(model, data):
    target = data[["lo", "hi"]]
    for X, cause in [
        (data[["x"]].assign(one=0.1), "'one' is constant"),
        (data[["x", "k"]].assign(twin=data["x"]), "'x', 'twin' are collinear"),
        (data[["x", "k", "flag"]].assign(rest=1 - data["flag"]), "'flag', 'rest' are collinear"),
        (np.random.default_rng(0).normal(size=(90, 95)), r"more coefficients \(96\) than rows"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model().fit(X, target)
    assert np.isfinite(model(alpha=0.1).fit(data[["x", "x"]].to_numpy(), target).coef_).all()


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ([[0, 1]] * 4 + [[3, -1]], r"above the upper bound in row 4, as in \(3, -1\)"),
        (np.zeros((5, 3)), r"\(5, 3\)"),
        (np.zeros((2, 5)), r"\(2, 5\)"),
        (np.zeros((4, 2)), "4 rows, but the data have 5"),
        ([1, 2, 3, 4, np.inf], "infinite in row 4"),
        (["1-2"] * 5, "Intervals.parse"),
        ([[0, 1]] * 4 + [[1]], "differ in length"),
        (None, "requires y"),
        (pd.DataFrame({"y_hi": [1] * 5, "y_lo": None}), "lower bound first"),
    ],
)
def test_bad_targets(model, target, cause):
    with pytest.raises(ValueError, match=cause):
        model().fit(np.arange(5.0)[:, None], target)


@pytest.mark.parametrize(
    ("formula", "change", "cause"),
    [
        (FORMULA, lambda d: d[:0], "no rows"),
        (FORMULA, lambda d: d.to_numpy()[:, :2], "needs a data frame"),
        (FORMULA, lambda d: d.rename(columns={"flag": "flag "}), "Did you mean 'flag '"),
        (FORMULA, lambda d: pd.concat([d, d[["x"]]], axis=1), "More than one column is named 'x'"),
        (FORMULA, lambda d: d.assign(x=pd.Timestamp(0)), "'x' holds dates"),
        (FORMULA, lambda d: d.assign(x=d["x"].where(d.index != 3, np.inf)), "'x' is inf.*row 3"),
        (FORMULA, lambda d: d.assign(k=[*d["k"][1:].astype(str), "n/a"]), "looks numeric.*'n/a'"),
        (FORMULA, lambda d: d.assign(g=[*d["g"][1:], "A"]), "punctuation: 'A', 'a'"),
        (FORMULA, lambda d: d.assign(g=[*d["g"][1:], "ｂ."]), "punctuation: 'b', 'ｂ.'"),
        (FORMULA, lambda d: d.assign(hi=[*d["hi"][1:], "top"]), "'top' in row 89"),
        ("interval(lo, hi) ~ np.log(flag)", lambda d: d, r"'np.log\(flag\)' has no finite value"),
        ("interval(lo, hi) ~ np.sqrt(x)", lambda d: d, r"no finite value in rows 1, 4"),
        ("interval(lo, hi) ~ C(g, levels=['a', 'b'])", lambda d: d, "level 'c'"),
        ("interval(lo, hi) ~ x +", lambda d: d, "Cannot evaluate"),
        ("interval(lo, hi, x) ~ x", lambda d: d, "two columns"),
        ("interval(lo, hi) ~ x | g", lambda d: d, "split by"),
        ("lo + hi ~ x", lambda d: d, "one target"),
        (FORMULA, lambda d: d.assign(g="a"), "'g' is constant"),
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
    fit = model(FORMULA).fit(data)
    with pytest.raises(ValueError, match=cause):
        fit.set_params(formula=formula).fit(change(data))
    with pytest.raises(NotFittedError):  # and not the numbers of the earlier fit
        fit.predict(data)


def test_missing_values_are_named_or_counted(model, data):
    data.index = data.index + 100
    data.loc[102, "x"], data.loc[105, "g"], data.loc[107, ["lo", "hi"]] = np.nan, " ", np.nan
    data.loc[110, "lo"], data.loc[111, "hi"] = np.nan, np.nan
    with pytest.raises(ValueError, match='missing="drop"') as error:
        model(FORMULA).fit(data)
    for part in ["the target in row 7 (by position; index 107)", "'x' in row 2", "'g' in row 5"]:
        assert part in str(error.value)
    fit = model(FORMULA, missing="drop").fit(data)
    complete = data.drop([102, 105, 107])
    assert_allclose(fit.params_, model(FORMULA).fit(complete).params_)
    assert fit.summary().facts["Rows"] == "87 (85 bounded, 1 open below, 1 open above)"
    assert fit.summary().facts["Dropped"] == "3 with missing values"
    assert np.flatnonzero(np.isnan(fit.predict(data))).tolist() == [2, 5]
    assert fit.score(data) == pytest.approx(fit.score(complete))


@pytest.mark.parametrize("formula", [None, FORMULA, "interval(lo, hi) ~ center(x) + C(g) + C(w)"])
def test_prediction_rebuilds_the_design(model, data, formula):
    given = (data,) if formula else (data[COVARIATES], data[["lo", "hi"]])
    fit = pickle.loads(pickle.dumps(model(formula).fit(*given)))
    some = data.drop(columns=["lo", "hi"]).iloc[[4, 2], ::-1].assign(extra="text")
    assert_allclose(fit.predict(some), fit.predict(data)[[4, 2]])
    assert fit.predict(some[:0]).shape == (0,)
    with pytest.raises(ValueError, match=r"g.*new level 'z' in row 1"):
        fit.predict(some.assign(g=["a", "z"]))
    with pytest.raises(ValueError, match="no column 'x'"):
        fit.predict(some.drop(columns="x"))
    with pytest.raises(ValueError, match="missing"):
        fit.predict(some.assign(x=np.nan))


@pytest.mark.parametrize("term", ["I(x - x.mean())", "I(k > np.median(k))", "C(k > k.mean())"])
def test_a_term_that_reads_other_rows_cannot_predict(model, data, term):
    fit = model(f"interval(lo, hi) ~ {term}").fit(data)
    with pytest.raises(ValueError, match=r"depends on the other rows.*center\(\)"):
        fit.predict(data.head())


def test_rowwise_code_and_logic(model, data):
    data["flag"] = data["flag"] == 1
    terms = "I(~flag & (x > 0)) + np.where(x > 1, 1, 0) + x.abs() + g.str.upper()"
    fit = model(f"interval(lo, hi) ~ {terms}").fit(data)
    X = data[["g"]].assign(a=~data["flag"] & (data["x"] > 0), b=data["x"] > 1, c=data["x"].abs())
    assert_allclose(fit.predict(data.head()), model().fit(X, data[["lo", "hi"]]).predict(X.head()))


def test_typed_brackets_keep_their_meaning_in_a_subset(model, data):
    data["t"] = np.random.default_rng(0).choice(["$500k-1m", "1m-2m", "2m-5m", "5m+"], 90)
    fit, rows = model("interval(t) ~ x").fit(data), (data["t"] > "1").to_numpy()
    assert fit.score(data[rows]) == fit.score(data[rows], rs.Intervals.parse(data["t"])[rows])


def test_codes_for_open_ends(model, data):
    top = data["hi"] > 2
    coded = model("interval(lo, hi, na_values=999) ~ x").fit(
        data.assign(hi=data["hi"].mask(top, 999))
    )
    blank = model("interval(lo, hi) ~ x").fit(data.assign(hi=data["hi"].mask(top)))
    assert_allclose(coded.params_, blank.params_)


def test_folds_split_counts_and_number_the_rows_as_given(model, data):
    table = pd.DataFrame({"g": np.repeat([0, 1], 5), "lo": [20, 30, 40, 50, 60] * 2})
    counts = np.array([100, 300, 700, 600, 300, 50, 250, 600, 700, 400])
    options = {"loss": "mid_mse"} if model is rs.LinearRegressor else {}
    tuned = model("interval(lo, lo + 10) ~ g", alpha=[0.01, 100], **options)
    assert tuned.fit(table, sample_weight=counts).alpha_ == 0.01

    data.loc[3, "x"], fold = np.nan, np.arange(90) % 3
    tuned = model(FORMULA, alpha=[0.01, 1], missing="drop")
    expected = (
        tuned.set_params(cv=PredefinedSplit(np.delete(fold, 3))).fit(data.drop(3)).cv_results_
    )
    for cv in (PredefinedSplit(fold), list(PredefinedSplit(fold).split())):
        assert_allclose(tuned.set_params(cv=cv).fit(data).cv_results_, expected)


def test_awkward_names_stay_names(model, data):
    names = {"x": "a b", "k": "x+y", "flag": "I(1+1)", "g": "scale", "lo": "lo.1"}
    expected = model(FORMULA).fit(data).params_
    data = data.rename(columns=names)
    for fit in [
        model().fit(data[list(names.values())[:4]], data[["lo.1", "hi"]]),
        model("interval(`lo.1`, hi) ~ `a b` + `x+y` + `I(1+1)` + scale").fit(data),
        model("interval(`lo.1`, hi) ~ . - w").fit(data),
    ]:
        assert list(fit.params_.index[:5]) == ["Intercept", "a b", "x+y", "I(1+1)", "scale[T.b]"]
        assert_allclose(fit.params_, expected)


def test_names_stay_text_in_html(model, data):
    data["g"] = data["g"].replace({"b": "b<b>&amp;", "c": "from $1 to $2"})
    html = model(FORMULA).fit(data).summary()._repr_html_()
    reader, text = HTMLParser(), []
    reader.handle_data = text.append
    reader.feed(html)
    assert "g[T.b<b>&amp;]" in "".join(text)
    assert max(piece.count("$") for piece in text) == 1


def test_weights_and_clusters_by_name_are_not_covariates(model, data):
    target = data[["lo", "hi"]]
    expected = model().fit(data[["x"]], target, sample_weight=data["w"], cluster=data["k"] // 5)
    frame = data[["x", "w"]].assign(id=(data["k"] // 5).map("school {}".format))
    for fit in [
        model().fit(frame, target, sample_weight="w", cluster="id"),
        model("interval(lo, hi) ~ .").fit(frame.join(target), sample_weight="w", cluster="id"),
    ]:
        pd.testing.assert_series_equal(fit.bse_, expected.bse_)
    for given, cause in [
        ({"sample_weight": -data["w"]}, "not negative"),
        ({"sample_weight": 0 * data["w"]}, "zero"),
        ({"survey_weight": [1, 2]}, "2 rows"),
        ({"sample_weight": "w", "survey_weight": "w"}, "not both"),
        ({"cluster": [None, *range(89)]}, "'cluster' in row 0"),
        ({"cluster": "school"}, "'school' in row 0"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model(FORMULA).fit(data.assign(school=[None, *range(89)]), **given)


def test_search_and_pipelines_take_intervals(model, data):
    X, target = data[["x", "k"]], rs.Intervals(data["lo"].where(data["flag"] == 1), data["hi"])
    pipeline = make_pipeline(StandardScaler(), model())
    assert_allclose(pipeline.fit(X, target).predict(X), model().fit(X, target).predict(X))
    for scoring in (None, rs.metrics.lm_scorer):
        scores = cross_val_score(pipeline, X, target, scoring=scoring, cv=3)
        by_formula = clone(model("interval(lo, hi) ~ x + k"))
        frame = data.assign(lo=target.lower)
        assert_allclose(cross_val_score(by_formula, frame, scoring=scoring, cv=3), scores)
    search = GridSearchCV(model(FORMULA), {"alpha": [0.01, 50]}, cv=3, error_score="raise")
    assert search.fit(data, sample_weight="w").best_params_ == {"alpha": 0.01}


def test_score_is_r_squared_on_exact_rows(model, data):
    X, y, weight = data[["x"]], data["lo"], data["w"]
    fit = model().fit(X, y)
    assert fit.score(X, y, weight) == pytest.approx(
        r2_score(y, fit.predict(X), sample_weight=weight)
    )


def test_input_is_left_alone_and_the_estimator_displays(model, data):
    before = data.copy(deep=True)
    fit = model(FORMULA, alpha=0.1).fit(data, survey_weight="w")
    pd.testing.assert_frame_equal(data, before)
    assert type(fit).__name__ in fit._repr_html_()
    assert "params_" in dir(fit)


def test_an_identifier_is_refused_before_it_fills_the_memory(model):
    frame = pd.DataFrame({"id": [f"p{i}" for i in range(50_000)], "y": 1.0})
    for formula in ("y ~ id", "y ~ C(id)", None):
        with pytest.raises(ValueError, match="'id' has 50,000 levels"):
            model(formula).fit(*([frame] if formula else [frame[["id"]], frame["y"]]))
