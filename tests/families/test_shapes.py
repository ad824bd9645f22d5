"""The families with shapes against 60-digit textbook formulas, from tail to tail."""

from functools import cache

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from ritstats.families import autodiff, get_family, statistics
from tests.families import precise

mp = precise.mp.clone()
mp.dps = 60
LOC, LOG_SCALE = 0.25, -0.5
CASES = [
    ("gamma", ()),
    ("generalized_gamma", (2.2,)),
    ("generalized_gamma", (-0.4,)),
    ("gb2", (0.3, 2.5)),
    ("gompertz", (0.3,)),
    ("gompertz", (-0.2,)),
    ("student_t", (2.7,)),
]
SLOW = [
    ("generalized_gamma", (0.02,)),
    ("generalized_gamma", (-15.0,)),
    ("gb2", (0.02, 0.05)),
    ("gb2", (40.0, 900.0)),
    ("dagum", (0.5,)),
    ("singh_maddala", (4.0,)),
    ("student_t", (0.6,)),
    ("student_t", (500.0,)),
]
ALL = CASES + [pytest.param(*case, marks=pytest.mark.slow) for case in SLOW]
# By shapes and x64: a density with all but a corner, and the slope in df on a narrow interval.
WIDER_FOR_SLOPES = {((-15.0,), False): (2e-2, 2e-2), ((0.6,), True): (5e-6, 1e-7)}


def family_at(name, shapes):
    family = get_family(name, "estimate" if name == "student_t" else None, any_shape=True)
    return family.with_shapes(*shapes)


def textbook(name, loc, log_scale, *shapes):
    """The density, distribution function and survival function of y, in the usual parameters."""
    scale = mp.exp(log_scale)
    if name == "gompertz":
        rate, (shape,) = mp.exp(-loc), shapes

        def hazard(y):
            return rate * mp.expm1(shape * y) / shape

        return (
            lambda y: rate * mp.exp(shape * y - hazard(y)),
            lambda y: -mp.expm1(-hazard(y)),
            lambda y: mp.exp(-hazard(y)),
        )
    if name == "student_t":
        return (
            lambda y: precise.pdf(name, shapes[0], (y - loc) / scale) / scale,
            lambda y: precise.below(name, shapes[0], (y - loc) / scale),
            lambda y: precise.above(name, shapes[0], (y - loc) / scale),
        )
    if "gamma" in name:
        Q = shapes[0] if shapes else scale
        k, power = Q**-2, Q / scale

        def x(y):
            return k * (y / mp.exp(loc)) ** power

        tails = (
            lambda y: mp.gammainc(k, 0, x(y), regularized=True) if x(y) < 1e4 + 9 * k else 1,
            lambda y: mp.gammainc(k, x(y), mp.inf, regularized=True),
        )
        density = lambda y: abs(power) / y * x(y) ** k * mp.exp(-x(y)) / mp.gamma(k)  # noqa: E731
        return density, *tails[:: 1 if Q > 0 else -1]
    p, q = {"dagum": (*shapes, mp.one), "singh_maddala": (mp.one, *shapes)}.get(name, shapes)
    a = mp.sqrt(1 / p + 1 / q) / scale
    b = mp.exp(loc) * (q / p) ** (1 / a)

    def tail(p, q, odds):
        if odds > 1e30:
            return 1 - tail(q, p, 1 / odds)
        return mp.betainc(p, q, 0, odds / (1 + odds), regularized=True)

    return (
        lambda y: a / y * (y / b) ** (a * p) / mp.beta(p, q) / (1 + (y / b) ** a) ** (p + q),
        lambda y: tail(p, q, (y / b) ** a),
        lambda y: tail(q, p, (y / b) ** -a),
    )


def log_prob(name, lower, upper, *parameters):
    density, below, above = textbook(name, *parameters)
    lower, upper = mp.mpf(lower), mp.mpf(upper)
    if lower == upper:
        return mp.log(density(lower))
    if mp.isinf(lower) or mp.isinf(upper):
        return mp.log(below(upper) if mp.isinf(lower) else above(lower))
    if below(lower) > 0.5:
        return mp.log(above(lower) - above(upper))
    return mp.log(below(upper) - below(lower))


@cache
def grid(name, shapes):
    """Rows of every kind, their log-probabilities, and derivatives in the natural parameters."""
    starts, widths = [-30, -6, -1, 0.2, 0.3, 1.5, 4], [0, 2.0**-40, 2.0**-8, 1]
    if shapes == (-15.0,):
        starts = [-0.2, 0, 0.2, 0.3, 1.5, 40, 400]
    if name == "student_t":
        starts += [-1e9, 300]
    rows = [(start, start + width) for start in starts for width in widths]
    rows = np.array(rows + [row for s in starts for row in ((s, np.inf), (-np.inf, s))], float)
    rows = rows if name == "student_t" else np.where(np.isinf(rows), rows, np.exp(rows / 1.0001))
    rows = rows[np.isfinite(rows).any(axis=1)]
    at, h = [mp.mpf(x) for x in (LOC, 0.0 if name == "gompertz" else LOG_SCALE, *shapes)], 1e-20
    moved = [[x + h * (i == j) for i, x in enumerate(at)] for j in range(len(at))]
    expected = []
    for row in rows:
        value = log_prob(name, *row, *at)
        expected.append([value, *((log_prob(name, *row, *each) - value) / h for each in moved)])
    return rows, float(at[1]), np.array(expected, dtype=float).T


def compared(name, found, expected):
    """Gompertz has no scale."""
    kept = [j for j in range(len(expected)) if (name, j) != ("gompertz", 2)]
    return np.array(found)[kept], expected[kept]


@pytest.mark.parametrize("copies", [1, 100])  # many rows read their tails from a table
@pytest.mark.parametrize(("name", "shapes"), ALL)
def test_numpy_matches_mpmath(name, shapes, copies):
    (rows, log_scale, expected), family = grid(name, shapes), family_at(name, shapes)
    rows, expected = np.tile(rows, (copies, 1)), np.tile(expected, copies)
    coordinates = [shape.coordinate(x) for shape, x in zip(family.shapes, shapes, strict=True)]
    with np.errstate(all="ignore"):
        parameters = [np.full(len(rows), LOC), np.float64(log_scale), *coordinates]
        found = family.derivatives(family.bounds(*rows.T), parameters, order=1)
    for j, (shape, at) in enumerate(zip(family.shapes, coordinates, strict=True)):
        expected[3 + j] *= shape.reported(at)[1] * (shapes[j] if shape.positive else 1)
    found, expected = compared(name, found, expected)
    assert_allclose(found[:2], expected[:2], rtol=1e-9, atol=1e-9)
    likely = expected[0] > -30  # differences in a shape lose digits where nothing is likely
    assert_allclose(found[2:, likely], expected[2:, likely], rtol=5e-6, atol=1e-7)
    assert_allclose(found[2:], expected[2:], rtol=2e-4, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "shapes", "x64", "copies"),
    [
        pytest.param(
            *case,
            x64,
            copies,
            marks=[pytest.mark.slow] * ((case, x64, copies) != (CASES[3], 0, 30)),
        )
        for case in CASES + SLOW
        for x64 in (True, False)
        for copies in (1, 30)
    ],
)
def test_jax_matches_mpmath(name, shapes, x64, copies):
    rows, log_scale, expected = grid(name, shapes)
    usable = np.tile(expected[0] > -1e15, copies)  # float32 saturates beyond
    rows, expected = np.tile(rows, (copies, 1)), np.tile(expected, copies)
    bounds = family_at(name, shapes).bounds(*rows.T)

    def values(p):
        return autodiff.log_prob(family_at(name, p[2:]), bounds, p[0], p[1])

    with jax.enable_x64(x64):
        at = np.array([LOC, log_scale, *shapes])
        value, slopes = jax.jit(lambda p: (values(p), jax.jacfwd(values)(p)))(at)
    assert value.dtype == (np.float64 if x64 else np.float32)
    found, expected = compared(name, [value, *np.asarray(slopes).T], expected)
    tolerance = 1e-7 if x64 else 1e-3
    assert_allclose(found[0, usable], expected[0, usable], rtol=tolerance, atol=tolerance)
    rtol, atol = WIDER_FOR_SLOPES.get((shapes, x64), (tolerance, tolerance))
    if (shapes, x64, copies) == ((-0.4,), False, 30):  # the float32 table has no digits below this
        usable &= expected[0] > -1e9
    assert_allclose(found[1:, usable], expected[1:, usable], rtol=rtol, atol=atol)


@pytest.mark.parametrize(("name", "shapes"), CASES)
def test_second_derivatives_are_those_of_the_first(name, shapes):
    family = family_at(name, shapes)
    bounds = family.bounds([0.5, 1, -np.inf, 2, 1.5], [1.5, 1, 0.7, np.inf, 1.5001])
    at = [LOC, LOG_SCALE, *(s.coordinate(x) for s, x in zip(family.shapes, shapes, strict=True))]

    def derivatives(point, order):
        with np.errstate(all="ignore"):
            return np.array(family.derivatives(bounds, [np.full(5, point[0]), *point[1:]], order))

    steps = 1e-4 * np.eye(len(at))
    changes = [(derivatives(at + h, 1) - derivatives(at - h, 1))[1:] / 2e-4 for h in steps]
    expected = [changes[j][i] for j in range(len(at)) for i in range(j + 1)]
    assert_allclose(derivatives(np.array(at), 2)[1 + len(at) :], expected, rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize(("name", "shapes"), ALL)
def test_quantiles_and_means_match_mpmath(name, shapes):
    family, log_scale = family_at(name, shapes), grid(name, shapes)[1]
    density, below, above = textbook(name, *map(mp.mpf, (LOC, log_scale, *shapes)))
    model, levels = (family, LOC, np.exp(log_scale)), np.array([1e-9, 0.1, 0.5, 0.9, 1 - 2.0**-30])
    for level, y in zip(levels, statistics.quantile(*model, levels), strict=True):
        if y == np.inf:
            assert below(mp.mpf(1e300)) < level
        else:
            tail = below(mp.mpf(y)) / level if level < 0.5 else above(mp.mpf(y)) / (1 - level)
            assert float(tail) == pytest.approx(1, rel=1e-8)
    rows = [(1.3, 2), (1.2, 1.2 + 1e-9), (1.25, 30), (20, 21)]
    if not np.any(family.has_infinite_mean(model[2])):
        rows += [(3, np.inf)]
        whole = statistics.impute(*model, -np.inf, np.inf)
        assert statistics.mean(*model) == pytest.approx(whole, rel=1e-9)
    for a, b in rows:
        with mp.workdps(20):
            end = min(b, 60) if name == "gompertz" else b
            points = [a, *(a + x for x in (1e-3, 0.01, 0.1, 1, 10, 100) if a + x < end), end]
            top = density(mp.mpf(a))
            mass = mp.quad(lambda y, top=top: density(y) / top, points)
            expected = mp.quad(lambda y, top=top: y * density(y) / top, points) / mass
        assert statistics.impute(*model, a, b) == pytest.approx(float(expected), rel=1e-8)


def test_shapes_may_differ_by_draw():
    family, Q = family_at("generalized_gamma", (0.0,)), np.array([[-0.5], [0.0], [1.5]])
    loc, ends = np.array([0.0, 1.0]), (np.array([1.0, 2.0]), np.array([1.0 + 1e-9, np.inf]))
    for function, arguments in [(statistics.impute, ends), (statistics.quantile, [0.3])]:
        each = [function(family.with_shapes(q), loc, 0.5, *arguments) for q in Q[:, 0]]
        assert_allclose(function(family.with_shapes(Q), loc, 0.5, *arguments), each, 1e-12)
    lognormal = statistics.impute(get_family("lognormal"), loc, 0.5, *ends)
    assert_allclose(statistics.impute(family, loc, 0.5, *ends), lognormal, 1e-7)
