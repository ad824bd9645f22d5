"""Counts, sampling weights and clusters."""

import numpy as np
import pandas as pd
import pytest

import ritstats as rs
from ritstats.data.sample import read_sample
from tests.contract.models import BOUNDS, FORMULA, WITH_COEFFICIENTS, assert_same, make

KINDS = ["sample_weight", "survey_weight"]


@pytest.mark.parametrize("kind", KINDS)
def test_weights_decide_between_two_populations(model, data, kind):
    both = pd.concat([data, data.assign(lo=data["lo"] + 5, hi=data["hi"] + 5)])
    low, high = (
        model(FORMULA).fit(both, **{kind: np.repeat(weights, 90)}).predict(data).mean()
        for weights in ([20, 1], [1, 20])
    )
    assert high - low > 3.5


def test_a_row_of_weight_zero_is_absent(model, data):
    weight = np.where(np.arange(90) % 9, data["w"], 0)
    spoiled = data.assign(hi=data["hi"] + 1e3 * (weight == 0), lo=data["lo"] + 1e3 * (weight == 0))
    absent = model(FORMULA).fit(data[weight > 0], sample_weight=weight[weight > 0])
    assert_same(
        model(FORMULA).fit(spoiled, sample_weight=weight).predict(data), absent.predict(data)
    )


def test_the_scale_of_survey_weights_does_not_matter(model, data):
    one, other = (model(FORMULA).fit(data, survey_weight=data["w"] * by) for by in (1, 4096))
    assert_same(one.predict(data), other.predict(data))


def test_weights_and_clusters_by_name_are_not_covariates(model, data):
    target, schools = data[BOUNDS], (data["k"] // 5).map("school {}".format)
    expected = model().fit(data[["x"]], target, sample_weight=data["w"], cluster=schools)
    frame = data[["x", "w"]].assign(id=schools)
    for fit in [
        model().fit(frame, target, sample_weight="w", cluster="id"),
        model("interval(lo, hi) ~ .").fit(frame.join(target), sample_weight="w", cluster="id"),
    ]:
        assert_same(fit.predict(data[["x"]]), expected.predict(data[["x"]]))
        if model.name in WITH_COEFFICIENTS:
            assert_same(fit.bse_, expected.bse_)


def test_bad_weights_and_clusters(model, data):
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


def test_copies_of_a_measured_row_are_not_held_out_from_itself(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 3))
    y = X[:, 0] + rng.normal(size=1200)
    estimator = (
        rs.ConformalRegressor(model())
        if model.name in ("TreeRegressor", "ForestRegressor")
        else model()
    )
    target = rs.simulate.intervals(y[:200], 0.5, random_state=0)
    fit = estimator.fit(X[:200], target, sample_weight=np.full(200, 20))
    assert rs.metrics.mse(y[200:], fit.predict(X[200:])) < 1.6  # the noise alone gives 1
    if hasattr(fit, "predict_quantile"):
        low, high = fit.predict_quantile(X[200:], [0.05, 0.95]).T
    elif isinstance(fit, rs.ConformalRegressor):
        low, high = fit.predict_interval(X[200:]).T
    else:
        return
    assert np.mean((low < y[200:]) & (y[200:] < high)) > 0.8


@pytest.mark.parametrize("name", WITH_COEFFICIENTS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("factor", [0.37, 1500])
def test_weights_that_cannot_be_frequencies_get_the_errors_of_a_survey(name, data, factor):
    data["w"] *= factor
    fit, survey = (make(name, FORMULA).fit(data, **{kind: "w"}) for kind in KINDS)
    assert_same(fit.bse_, survey.bse_)
    assert fit.summary().facts["Weights"].startswith("survey, because sample_weight")


def test_a_column_named_count_insists_on_frequencies(exact_model, data):
    model = exact_model(FORMULA, **{"loss": "mid_mse"} if "Linear" in exact_model.name else {})
    data["count"] = 30 * data["w"]
    expected = model.fit(data.loc[data.index.repeat(data["count"])]).bse_
    for weight in ("count", data["count"]):
        assert_same(model.fit(data, sample_weight=weight).bse_, expected)


def test_a_penalty_does_not_depend_on_how_the_weights_are_read(exact_model, data):
    model = exact_model(FORMULA, alpha=0.05)
    expected = model.fit(data, sample_weight="w").params_
    assert_same(model.fit(data, sample_weight=data["w"] / 7).params_, expected)


@pytest.mark.parametrize("terms", ["1", "sex", "sex + region", "sex + age"])
@pytest.mark.parametrize("n_brackets", [2, 5, 12])
@pytest.mark.parametrize("n", [400, 5000])
def test_tables_and_surveys_are_told_apart_by_their_rows(terms, n_brackets, n):
    rng = np.random.default_rng(n_brackets)

    def people(size):
        levels = {"sex": 2, "region": 4, "age": 30, "lo": n_brackets}
        return pd.DataFrame({name: rng.integers(0, k, size) for name, k in levels.items()})

    table = people(400_000).value_counts().reset_index(name="w")
    survey = people(n).assign(w=rng.integers(500, 5000, n))
    for rows, expected in [(table, "count"), (survey, "survey")]:
        sample = read_sample(rows, formula=f"interval(lo, lo + 1) ~ {terms}", sample_weight="w")
        assert sample.weighting == expected
