"""Smooths against mgcv's REML fits with the same knots; ../reference/mgcv.R made them."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

STORED = json.loads((Path(__file__).parents[1] / "reference" / "mgcv.json").read_text())
ROWS, NEW = pd.DataFrame(STORED["rows"]), pd.DataFrame(STORED["new"])
ROWS["lo"] = np.where(ROWS.y < -1, -np.inf, np.minimum(np.floor(ROWS.y), 3))
ROWS["hi"] = np.where(ROWS.y >= 3, np.inf, np.maximum(np.floor(ROWS.y) + 1, -1))
ROWS["wide"] = np.floor(ROWS.y / 3) * 3
MODELS = {
    "additive": ("y ~ s(x) + s(z, k=6) + g", None),
    "by_factor": ("y ~ s(x, by=g)", None),
    "by_number": ("y ~ s(x) + s(x, by=w)", None),
    "tensor": ("y ~ te(x, z, k=c(6, 4))", None),
    "cnorm": ("interval(lo, hi) ~ s(x) + s(z, k=6) + g", None),
    "coarse": ("interval(wide, wide + 3) ~ s(x) + s(z) + s(w)", None),
    "gaulss": ("y ~ s(x) + s(z) + w + g", "~ s(x)"),
}


@cache
def fitted(name):
    formula, scale = MODELS[name]
    return rs.LikelihoodRegressor(formula, scale_formula=scale).fit(ROWS)


def column(name, key, j=0):
    return np.reshape(STORED["fits"][name][key], (len(NEW), -1))[:, j]


@pytest.mark.parametrize("name", MODELS)
def test_predictions_and_their_errors_equal_mgcvs_inside_and_beyond_the_data(name):
    found = fitted(name).predict_frame(NEW, "location")
    assert_allclose(found["estimate"], column(name, "fit"), atol=1e-4)
    # On intervals mgcv takes the scale as known, and so has slightly smaller errors.
    tolerance = {"cnorm": 1e-3, "coarse": 0.02}.get(name, 1e-4)
    assert_allclose(found["std_error"], column(name, "se"), tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_degrees_of_freedom_equal_mgcvs(name):
    table, stored = fitted(name).smooths_, STORED["fits"][name]
    assert_allclose(table["edf"], stored["edf"], atol=2e-4)
    assert_allclose(table["df"], stored["rank"], atol=2e-4)


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"gaulss"}))
def test_the_scale_is_that_of_reml(name):
    assert_allclose(fitted(name).scale_, STORED["fits"][name]["scale"], 1e-5)


def test_a_smooth_scale_equals_that_of_gaulss():
    found = fitted("gaulss").predict_frame(NEW, "scale")["estimate"]
    assert_allclose(np.log(found), column("gaulss", "fit", 1), atol=1e-4)


def test_p_values_are_close_to_mgcvs():
    found, stored = fitted("by_factor").smooths_["pvalue"], STORED["fits"]["by_factor"]["p"]
    assert_allclose(found, stored, rtol=0.03, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("intercept", "v ~ s(x) + s(u, k=6) + (1 | id)"),
        ("slope", "v ~ s(x) + w + (1 + w || id)"),
        ("crossed", "v ~ s(x) + (1 | site) + (1 | id)"),
    ],
)
def test_smooths_beside_random_effects_equal_mgcvs(name, formula):
    fit, stored = rs.LikelihoodRegressor(formula).fit(ROWS), STORED["fits"][name]
    found = fit.for_groups("typical").predict_frame(NEW, "location")
    assert_allclose(found["estimate"], stored["fit"], atol=1e-4)
    assert_allclose(fit.smooths_["edf"], stored["edf"], atol=2e-4)
    assert_allclose([fit.scale_, *fit.group_sd_], np.append(stored["scale"], stored["sd"]), 1e-4)
    # mgcv takes the variances as known.
    assert ((ratio := found["std_error"] / stored["se"]) > 1 - 1e-4).all()
    assert (ratio < 1.02).all()
