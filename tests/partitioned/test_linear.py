from functools import cache

import numpy as np
import pytest

import ritstats as rs
from tests.partitioned.cases import assert_close, assert_same_fit, both, split, table

FORMULA = "interval(left, right) ~ x + z + g"
slow = pytest.mark.slow


@cache
def data(n=900):
    frame, rng = table(n), np.random.default_rng(2)
    left = np.log(frame["y"]) - rng.random(n)
    right = left + 0.3 + rng.random(n)
    replicates = {f"r{j}": frame["w"] * (frame["psu"] % 6 != j) * 1.2 for j in range(6)}
    return frame.assign(left=left, right=right, top=right.where(right < 4), **replicates)


def linear(formula=FORMULA, n=900, **options):
    return both(formula, data(n), "LinearRegressor", **options)


@pytest.mark.parametrize(
    "loss",
    [
        pytest.param(name, marks=() if name == "lm" else slow)
        for name in rs.losses.NAMES
        if name not in ("in", "lm_01")
    ],
)
def test_every_loss(loss):
    found, expected = linear(loss=loss)
    assert_same_fit(found, expected)
    assert_close(found.loss_, expected.loss_, 1e-12)
    assert str(found.summary()) == str(expected.summary())
    if loss == "rann":
        assert_close(found.radius_params_, expected.radius_params_)


@slow
@pytest.mark.parametrize("loss", ["lm", "mid_mse"])
@pytest.mark.parametrize(
    "fit",
    [
        {"sample_weight": "count"},
        {"survey_weight": "w", "cluster": "psu"},
        {"design": rs.SurveyDesign("w", "stratum", "psu", "size"), "subpopulation": "inside"},
        {"design": rs.SurveyDesign("w", replicate_weights="r", replicate_type="jk1")},
    ],
)
def test_weights_and_designs(loss, fit):
    assert_same_fit(*linear(loss=loss, fit=fit))


@slow
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("interval(left, top) ~ x + offset(z / 50)", {"margin": 0.05}),
        ("interval(left, right) ~ x + C(long)", {}),
        (FORMULA, {"alpha": 0.02, "l1_ratio": 0.7}),
        (FORMULA, {"constraints": ["x + z = 0.2", "z >= 0"]}),
        ("interval(left - 5, right + 5) ~ x + g", {}),
        ("interval(code, code + 1) ~ g + C(k)", {}),
        ("interval(code, code + 1) ~ z", {}),
    ],
)
def test_options_ties_and_shared_brackets(formula, options):
    found, expected = linear(formula, **options)
    np.testing.assert_allclose(found.params_, expected.params_, atol=1e-9)
    assert str(found.summary()) == str(expected.summary())


@slow
def test_many_rows():
    assert_same_fit(*linear(n=100_000), intervals=1e-3)


@slow
def test_a_level_that_is_always_open_above():
    frame = data().assign(right=lambda d: d["right"].mask(d["g"] == "north"))
    with pytest.raises(ValueError, match=r"no finite estimate for 'g\[T.north\]'"):
        rs.LinearRegressor(FORMULA).fit(split(frame))
