from itertools import product

import numpy as np
import pytest
from scipy import integrate, stats

from ritstats.families import FAMILIES, get_family, statistics
from tests.families import precise

LOC, SCALE = 1.0, 0.6
SCIPY = {
    "normal": stats.norm(LOC, SCALE),
    "logistic": stats.logistic(LOC, SCALE),
    "student_t": stats.t(4, LOC, SCALE),
    "extreme_value": stats.gumbel_l(LOC, SCALE),
    "lognormal": stats.lognorm(SCALE, scale=np.exp(LOC)),
    "loglogistic": stats.fisk(1 / SCALE, scale=np.exp(LOC)),
    "weibull": stats.weibull_min(1 / SCALE, scale=np.exp(LOC)),
}


@pytest.mark.parametrize("name", SCIPY)
def test_quantile_probability_and_means_match_scipy(name):
    law, model = SCIPY[name], (get_family(name), LOC, SCALE)
    q = [1e-6, 0.3, 0.5, 0.99]
    np.testing.assert_allclose(statistics.quantile(*model, q), law.ppf(q), 1e-9)
    lower, upper = np.array([[-np.inf, 1], [0.5, 2], [2, np.inf], [1, 1], [-3, -1]]).T
    np.testing.assert_allclose(
        statistics.probability(*model, lower, upper), law.cdf(upper) - law.cdf(lower), 1e-9
    )
    assert statistics.mean(*model) == pytest.approx(law.mean(), 1e-10)
    assert statistics.restricted_mean(*model, np.inf) == pytest.approx(law.mean(), 1e-9)
    capped = 2 - integrate.quad(law.cdf, law.support()[0], 2, epsabs=1e-12)[0]
    assert statistics.restricted_mean(*model, 2.0) == pytest.approx(capped, 1e-8)


def precise_impute(name, df, scale, a, b):
    law, mp = precise.LAW_OF.get(name, name), precise.mp
    peak = min(max(0, a), b)
    if law == "extreme_value":
        b = min(b, peak + 6)
    offsets = (-100, -10, -1, -0.01, 0, 0.01, 1, 10, 100)
    points = [a, *(peak + x for x in offsets if a < peak + x < b), b]
    with mp.workdps(20):
        top = precise.pdf(law, df, mp.mpf(peak))
        value = (lambda z: mp.exp(scale * z)) if name in precise.LAW_OF else (lambda z: scale * z)
        unit = value(peak) or 1  # mpmath's tolerance is absolute
        total = unit * mp.quad(lambda z: value(z) / unit * precise.pdf(law, df, z) / top, points)
        return float(total / mp.quad(lambda z: precise.pdf(law, df, z) / top, points))


@pytest.mark.parametrize(
    ("name", "df", "scale"),
    [(name, 4.0 if name == "student_t" else None, 0.6) for name in SCIPY]
    + [("student_t", 1.0, 2.0), ("loglogistic", None, 0.95), ("loglogistic", None, 2.5)]
    + [("weibull", None, 5.0)],
)
def test_impute_matches_mpmath_in_the_tails_and_on_narrow_rows(name, df, scale):
    family = get_family(name, df)
    rows = [(-1, 2), (-50, -49), (8, 9), (1, 1 + 1e-9), (-3, 12)]
    if df != 1:
        rows += [(-np.inf, -40), (-np.inf, 3)]
    if df != 1 and scale != 2.5:
        rows += [(7, np.inf), (-2, np.inf)]
    ends = family.to_target(scale * np.array(rows))
    expected = [precise_impute(name, df, scale, a, b) for a, b in rows]
    np.testing.assert_allclose(statistics.impute(family, 0.0, scale, *ends.T), expected, 1e-9)


@pytest.mark.parametrize("name", SCIPY)
def test_impute_broadcasts_and_stays_inside(name):
    rng = np.random.default_rng(0)
    lower = rng.uniform(0.1, 30, 700)
    upper = lower + rng.choice([0, 1e-14, 1e-6, 1, np.inf], 700)
    values = statistics.impute(get_family(name), rng.normal(size=(3, 1)), 0.5, lower, upper)
    assert values.shape == (3, 700)
    assert np.all((lower <= values) & (values <= upper) & np.isfinite(values))


def test_infinite_means_are_refused():
    loglogistic, cauchy = get_family("loglogistic"), get_family("student_t", 1)
    with pytest.raises(ValueError, match=r"scale is 1\.2.*`upper`"):
        statistics.mean(loglogistic, 0.0, [0.5, 1.2])
    with pytest.raises(ValueError, match="df above 1"):
        statistics.mean(cauchy, 0.0, 1.0)
    with pytest.raises(ValueError, match="open interval"):
        statistics.impute(loglogistic, 0.0, 1.0, 1.0, np.inf)
    assert statistics.restricted_mean(loglogistic, 0.0, 1.0, 9.0) == pytest.approx(np.log(10))


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        statistics.quantile(get_family("normal"), 0.0, 1.0, 50)
    with pytest.raises(ValueError, match="upper must be positive"):
        statistics.restricted_mean(get_family("weibull"), 0.0, 1.0, 0.0)


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("logistic", 1),
        ("extreme_value", 1),
        ("weibull", 0.05),
        ("weibull", 2.5),
        ("loglogistic", 0.97),
    ],
)
def test_closed_forms_of_impute_agree_with_quadrature(name, scale, monkeypatch):
    rng, family = np.random.default_rng(0), get_family(name)
    a = rng.normal(size=2000) * rng.choice([1, 3, 15], 2000)
    b = a + 10 ** rng.uniform(-4, 1.7, 2000)
    a[:200], b[-200:] = -np.inf, np.inf
    model = (family, 0.0, scale, *family.to_target(scale * np.array([a, b])))
    closed = statistics.impute(*model)
    for least in ("_LEAST_MASS", "_LEAST_LOG_MASS"):
        monkeypatch.setattr(f"ritstats.families.standard.{least}", np.inf)
    integrated = statistics.impute(*model)
    assert (closed != integrated).any()
    np.testing.assert_allclose(closed, integrated, 1e-10, 0 if family.log else 1e-11)


@pytest.mark.parametrize("name", ["normal", "logistic", "extreme_value", "lognormal", "weibull"])
@pytest.mark.parametrize("ends", [(-np.inf, 2.0), (2.0, np.inf), (-np.inf, -1.0), (0.0, np.inf)])
def test_one_tail_equals_the_general_probability_far_out(name, ends):
    family, loc = get_family(name), np.r_[-np.inf, np.linspace(-24, 24, 49), np.inf]
    general = np.exp(statistics.log_probability(family, loc, 0.7, *ends))
    np.testing.assert_allclose(statistics.probability(family, loc, 0.7, *ends), general, 1e-11)


@pytest.mark.parametrize("name", FAMILIES)
def test_any_two_rows_of_one_tail_equal_the_general_probability(name):
    family, loc = get_family(name, any_shape=True), np.array([-0.3, 0.4])
    for pair in product([-np.inf, -1.0, 0.0, 2.0, np.inf], repeat=2):
        for ends in [(-np.inf, np.array(pair)), (np.array(pair), np.inf)]:
            general = np.exp(statistics.log_probability(family, loc, 0.7, *ends))
            np.testing.assert_allclose(statistics.probability(family, loc, 0.7, *ends), general)


@pytest.mark.parametrize("name", ["logistic", "student_t", "gamma", "weibull", "gb2"])
def test_many_quantiles_inside_intervals_equal_those_found_a_few_at_a_time(name):
    family, rng = get_family(name, any_shape=True), np.random.default_rng(0)
    loc, lower, q = rng.normal(0, 4, 5000), rng.uniform(0.1, 3, 5000), rng.random(5000)

    def solve(rows):
        return statistics.quantile_inside(family, loc[rows], 0.5, lower[rows], np.inf, q[rows])

    apart = np.concatenate([solve(rows) for rows in np.split(np.arange(5000), 5)])
    np.testing.assert_allclose(solve(slice(None)), apart, 1e-10)
