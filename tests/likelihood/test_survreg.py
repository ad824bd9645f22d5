"""Against R's survreg. reference/survreg.R made the stored values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ritstats import LikelihoodRegressor
from ritstats.families import LOCATION_SCALE

STORED = json.loads((Path(__file__).parent / "reference" / "survreg.json").read_text())
DATA = pd.DataFrame(STORED["data"])
FORMULA = "interval(lo, hi) ~ x1 + x2 + g"
MODELS = {
    "plain": (FORMULA, {}, {}),
    "weighted": (FORMULA, {}, {"sample_weight": "w"}),
    "offset": (FORMULA, {}, {"offset": "off"}),
    "fixed": (FORMULA, {"fixed_scale": 1.5}, {}),
    "strata": ("interval(lo, hi) ~ x1 + x2", {"scale_formula": "~ 0 + g"}, {}),
    "no_intercept": ("interval(lo, hi) ~ 0 + x1 + x2", {}, {}),
}


def assert_same_fit(fit, expected):
    assert_allclose(fit.params_, expected["coef"], rtol=1e-7)
    assert_allclose(fit.results_.bse, np.sqrt(np.diag(expected["cov"])), rtol=1e-7)
    assert_allclose(fit.results_.cov_params(), expected["cov"], rtol=1e-6, atol=1e-10)
    assert_allclose([fit.llf_, fit.aic_], [expected["llf"], expected["aic"]], rtol=1e-10)
    scales = np.exp(fit.scale_params_) if len(fit.scale_params_) else [fit.scale_]
    assert_allclose(scales, expected["scale"], rtol=1e-7)


def test_the_stored_rows_are_of_all_four_kinds():
    rows = LikelihoodRegressor(FORMULA).fit(DATA).summary().facts["Rows"]
    kinds = "exact", "interval-censored", "left-censored", "right-censored"
    assert all(kind in rows for kind in kinds)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("family", LOCATION_SCALE)
def test_fit_equals_survreg(family, model):
    formula, options, fit_options = MODELS[model]
    fit = LikelihoodRegressor(formula, family=family, **options).fit(DATA, **fit_options)
    expected = STORED["fits"][family][model]
    assert_same_fit(fit, expected)
    if model != "no_intercept":
        gain = expected["llf"] - expected["null_llf"]
        assert fit.lr_test().statistic == pytest.approx(2 * gain, rel=1e-7)


def test_other_degrees_of_freedom():
    fit = LikelihoodRegressor(FORMULA, family="student_t", df=7).fit(DATA)
    assert_same_fit(fit, STORED["fits"]["student_t"]["df7"])


@pytest.mark.parametrize("family", LOCATION_SCALE)
def test_quantiles_and_their_errors_equal_survreg(family):
    fit, expected = LikelihoodRegressor(FORMULA, family=family).fit(DATA), STORED["fits"][family]
    frame = fit.predict_frame(DATA.head(), "quantile", q=0.9)
    assert_allclose(frame["estimate"], expected["quantile"], rtol=1e-7)
    assert_allclose(frame["std_error"], expected["quantile_se"], rtol=1e-7)
