from dataclasses import replace
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ritstats.families import LOCATION_SCALE, autodiff, get_family
from tests.families import precise

CASES = [(name, 4.0 if name == "student_t" else None) for name in LOCATION_SCALE]
CASES += [("student_t", df) for df in (1.0, 2.5, 300.0)]
LOC, LOG_SCALE = 0.25, 0.0


@cache
def grid(name, df):
    """Rows of every kind from tail to tail, with widths on both sides of the narrow switch."""
    starts = [-80, -30, -9.5, -2, 0.125, 0.25, 3, 6]
    if name not in ("extreme_value", "weibull"):
        starts += [10, 40]
    if name == "student_t":
        starts += [-1e9, 1e4]
    widths = [0, 2.0**-40, 2.0**-14, 2.0**-9, 2.0**-7, 2.0**-4, 2.0**-3, 1, 20]
    rows = [(start, start + width) for start in starts for width in widths]
    rows += [row for start in starts for row in ((start, np.inf), (-np.inf, start))]
    rows = np.array([*rows, (-np.inf, np.inf)], dtype=float)
    if name in precise.LAW_OF:
        rows = np.exp(rows)
    expected = [precise.terms(name, df, lower, upper, LOC, LOG_SCALE) for lower, upper in rows]
    return get_family(name, df).bounds(*rows.T), np.array(expected).T


@partial(jax.jit, static_argnums=0)
def traced_first(family, bounds, loc, log_scale):
    def total(loc, log_scale):
        return autodiff.log_prob(family, bounds, loc, log_scale).sum()

    return jax.grad(total, (0, 1))(loc, log_scale)


@pytest.mark.parametrize(("name", "df"), CASES)
def test_numpy_terms_match_mpmath(name, df):
    bounds, expected = grid(name, df)
    terms = get_family(name, df).terms(bounds, LOC, LOG_SCALE)
    np.testing.assert_allclose(terms[:3], expected[:3], rtol=1e-10, atol=1e-11)
    np.testing.assert_allclose(terms[3:], expected[3:], rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    ("name", "df"), [pytest.param(*c, marks=[pytest.mark.slow] * (c[1] in (1, 300))) for c in CASES]
)
def test_jax_values_and_gradients_match_mpmath(name, df, x64):
    bounds, expected = grid(name, df)
    family, tolerance = get_family(name, df), 1e-10 if x64 else 2e-5
    with jax.enable_x64(x64):
        loc, log_scale = np.full_like(expected[0], LOC), np.full_like(expected[0], LOG_SCALE)
        value = autodiff.log_prob(family, bounds, loc, log_scale)
        twin = replace(family, name="", log=False)  # only the law is compiled
        first = traced_first(twin, bounds, loc, log_scale)
    assert value.dtype == (np.float64 if x64 else np.float32)
    np.testing.assert_allclose([value, *first], expected[:3], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("name", "df"), CASES[:4])
def test_jax_second_derivatives_match_mpmath(name, df):
    bounds, expected = grid(name, df)
    family = get_family(name, df)
    with jax.enable_x64():
        hessian = jax.hessian(lambda p, rows: autodiff.log_prob(family, rows, p[0], p[1]))
        second = np.asarray(jax.jit(jax.vmap(hessian, (None, 0)))(np.r_[LOC, LOG_SCALE], bounds))
    np.testing.assert_allclose(second.reshape(-1, 4).T[[0, 1, 3]], expected[3:], 1e-7, 1e-8)


@pytest.mark.parametrize("name", ["normal", "weibull"])
def test_gradients_in_the_ends_match_differences(name):
    family = get_family(name)
    rows = np.array([[0.5, 1.5], [1.0, 1.001], [2.0, np.inf], [-np.inf, 1.0], [2.0, 2.0]])
    move = np.array([[1.0, -0.5]] * 4 + [[1.0, 1.0]])

    @jax.jit
    def value(step):
        ends = rows + step * move
        return autodiff.log_prob(family, family.bounds(ends[:, 0], ends[:, 1], jnp), 0.3, -0.2)

    with jax.enable_x64():
        slope = np.asarray(jax.jit(jax.jacfwd(value))(0.0))
        difference = np.subtract(value(1e-7), value(-1e-7)) / 2e-7
    np.testing.assert_allclose(slope, difference, rtol=1e-6)


def test_a_probability_close_to_one_keeps_its_digits():
    family = get_family("normal")
    value = family.log_prob(family.bounds(-9, 12), 0.0, 0.0)
    assert value == pytest.approx(float(precise.log_prob("normal", None, -9, 12, 0, 0)), 1e-12, 0)


def test_a_far_end_past_overflow_acts_as_open():
    family = get_family("extreme_value")
    terms = np.array(family.terms(family.bounds(1.0, [5000, np.inf]), 0.0, 0.0))
    np.testing.assert_array_equal(terms[:, 0], terms[:, 1])


@pytest.mark.parametrize(
    ("name", "df", "message"),
    [
        ("gaussian", None, "Choose one of: normal"),
        ("normal", 4, "df belongs to"),
        ("student_t", 0, "positive"),
        ("student_t", "4", "positive"),
    ],
)
def test_bad_names_and_df_are_refused(name, df, message):
    with pytest.raises(ValueError, match=message):
        get_family(name, df)
