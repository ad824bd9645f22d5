import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.util import log_density
from scipy import optimize, stats

from ritstats.distributions import Bracketed, LocationScale, RandomInterval

KEY = jax.random.key(0)
# Some bounded rows, both open kinds, an exact row and one without information.
ROWS = np.array([[0.5, 1], [1, 4], [-np.inf, 2], [3, np.inf], [2, 2], [-np.inf, np.inf]])

BASES = {
    "normal": (lambda: dist.Normal(1.0, 2.0), stats.norm(1, 2)),
    "logistic": (lambda: dist.Logistic(1.0, 2.0), stats.logistic(1, 2)),
    "t": (lambda: dist.StudentT(3.5, 1.0, 2.0), stats.t(3.5, 1, 2)),
    "cauchy": (lambda: dist.Cauchy(1.0, 2.0), stats.cauchy(1, 2)),
    "gumbel": (lambda: dist.Gumbel(1.0, 2.0), stats.gumbel_r(1, 2)),
    "lognormal": (lambda: dist.LogNormal(1.0, 2.0), stats.lognorm(2, scale=np.e)),
    "weibull": (lambda: dist.Weibull(3.0, 2.0), stats.weibull_min(2, scale=3)),
    "exponential": (lambda: dist.Exponential(0.5), stats.expon(scale=2)),
    "gamma, by its cdf": (lambda: dist.Gamma(3.0, 2.0), stats.gamma(3, scale=0.5)),
}
FAMILIES = {
    "normal": stats.norm(1, 0.5),
    "logistic": stats.logistic(1, 0.5),
    "student_t": stats.t(4, 1, 0.5),
    "extreme_value": stats.gumbel_l(1, 0.5),
    "lognormal": stats.lognorm(0.5, scale=np.e),
    "loglogistic": stats.fisk(2, scale=np.e),
    "weibull": stats.weibull_min(2, scale=np.e),
}


def scipy_log_prob(law):
    lower, upper = ROWS.T
    exact = lower == upper
    mass = np.where(upper == np.inf, law.sf(lower), law.cdf(upper) - law.cdf(lower))
    return np.log(np.where(exact, law.pdf(2.0), mass))


@pytest.mark.parametrize("name", BASES)
def test_numpyro_bases_match_scipy(name):
    make, reference = BASES[name]
    compiled = jax.jit(lambda rows: Bracketed(make()).log_prob(rows))
    np.testing.assert_allclose(compiled(ROWS), scipy_log_prob(reference), rtol=2e-5, atol=1e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_scores_and_samples_like_scipy(name):
    base, reference = LocationScale(name, 1.0, 0.5), FAMILIES[name]
    np.testing.assert_allclose(Bracketed(base).log_prob(ROWS), scipy_log_prob(reference), 2e-5)
    y = np.linspace(0.5, 3, len(ROWS))
    np.testing.assert_allclose(base.log_prob(y), reference.logpdf(y), 2e-5)
    np.testing.assert_allclose(base.cdf(y), reference.cdf(y), 2e-5)
    assert stats.kstest(np.asarray(base.sample(KEY, (4000,)), float), reference.cdf).pvalue > 1e-3


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(
    ("base", "row", "expected"),
    [
        ((0.0, 1.0), (-1, 1), -0.381715146302),
        ((0.0, 1.0), (10, 11), -53.2313102256),
        ((0.0, 1.0), (-11, -10), -53.2313102256),
        ((0.0, 1.0), (30, 31), -454.321243956),
        ((0.0, 1.0), (-31, -30), -454.321243956),
        ((0.0, 1.0), (40, np.inf), -804.608442014),
        ((1000002.5, 2.5), (1000000, 1000005), -0.381715146302),
        ((0.0, 1.0), (1, 1 + 2.0**-40), -29.1448257556),
    ],
)
def test_hard_normal_intervals(base, row, expected, x64):
    with jax.enable_x64(x64):
        value, gradient = jax.value_and_grad(lambda p: Bracketed(dist.Normal(*p)).log_prob(row))(
            base
        )
    assert float(value) == pytest.approx(expected, rel=1e-11 if x64 else 1e-6)
    assert np.isfinite(gradient).all()
    if row[1] == np.inf:
        assert float(gradient[0]) == pytest.approx(40.02496885, rel=1e-9 if x64 else 1e-6)


def test_far_student_tail_in_float32():
    value = Bracketed(dist.StudentT(5.0)).log_prob([-np.inf, -1e9])
    assert float(value) == pytest.approx(-101.366072949, rel=1e-6)


def test_values_a_log_family_rules_out():
    law = Bracketed(dist.LogNormal(0.0, 1.0))
    values = law.log_prob([[-2, -1], [0, 0], [0, 1], [-5, 1]])
    np.testing.assert_allclose(values, [-np.inf, -np.inf, np.log(0.5), np.log(0.5)], 1e-6)


def test_broadcasting_vmap_and_pytrees_agree():
    loc, q, rows = np.arange(3.0), np.array([[2.0], [4.0]]), np.array([0.0, 1.5])
    law = RandomInterval(dist.Normal(loc, 1.0), q)
    assert (law.batch_shape, law.event_shape) == ((2, 3), (2,))
    assert jax.eval_shape(lambda: law.sample(KEY, (5,))).shape == (5, 2, 3, 2)
    expected = np.log(2 / q**2 * (stats.norm.cdf(1.5 - loc) - stats.norm.cdf(-loc)))
    np.testing.assert_allclose(law.log_prob(rows), expected, 1e-5)
    np.testing.assert_allclose(jax.jit(lambda d: d.log_prob(rows))(law), expected, 1e-5)
    mapped = jax.vmap(lambda m: RandomInterval(dist.Normal(m, 1.0), 2.0).log_prob(rows))
    np.testing.assert_allclose(jax.jit(mapped)(loc), expected[0], 1e-5)
    assert jax.eval_shape(Bracketed(dist.Normal().expand([4])).log_prob, rows).shape == (4,)


def test_random_interval_density_integrates_to_one_and_ends_at_q():
    nodes, weights = np.polynomial.legendre.leggauss(60)
    lower, width = 10 * nodes[:, None], 1 + nodes
    law = RandomInterval(dist.Normal(0.0, 1.0), 2.0)
    density = np.exp(law.log_prob(np.stack(np.broadcast_arrays(lower, lower + width), -1)))
    assert 10 * weights @ density @ weights == pytest.approx(1, abs=1e-5)
    assert np.all(law.log_prob([[0, 2.01], [0, np.inf], [1, 1]]) == -np.inf)


def test_random_interval_draws_follow_their_law():
    law = RandomInterval(dist.Normal(1000.0, 1.0), 0.5)
    rows, y = map(np.asarray, jax.jit(lambda key: law.sample_with_y(key, (100_000,)))(KEY))
    width = rows[:, 1] - rows[:, 0]
    assert np.all((rows[:, 0] <= y) & (y <= rows[:, 1]) & (width <= 0.5))
    assert stats.kstest((width[:5000] / 0.5) ** 2, "uniform").pvalue > 1e-3
    assert stats.kstest(((y - rows[:, 0]) / width)[:5000], "uniform").pvalue > 1e-3


TRUTH = {"loc": 3.0, "scale": 2.0}


def users_model(rows=None):
    loc = numpyro.sample("loc", dist.Normal(0.0, 10.0))
    scale = numpyro.sample("scale", dist.HalfNormal(5.0))
    with numpyro.plate("row", 400):
        numpyro.sample("y", RandomInterval(dist.Normal(loc, scale), 6.0), obs=rows)


@pytest.fixture(scope="module")
def drawn():
    truth = {name: np.array([value]) for name, value in TRUTH.items()}
    return np.asarray(jax.jit(lambda key: Predictive(users_model, truth)(key)["y"][0])(KEY))


def test_a_users_model_generates_intervals_and_peaks_near_their_truth(drawn):
    def loss(point):
        return -log_density(users_model, (drawn,), {}, dict(zip(TRUTH, point, strict=True)))[0]

    assert drawn.shape == (400, 2)
    compiled = jax.jit(jax.value_and_grad(loss))
    found = optimize.minimize(compiled, [0, 1], jac=True, bounds=[(-9, 9), (0.1, 9)])
    np.testing.assert_allclose(found.x, list(TRUTH.values()), atol=0.4)


@pytest.mark.slow
def test_numpyros_sampler_fits_a_users_model(drawn):
    mcmc = MCMC(NUTS(users_model), num_warmup=150, num_samples=300, progress_bar=False)
    mcmc.run(KEY, drawn)
    for name, draws in mcmc.get_samples().items():
        assert abs(draws.mean() - TRUTH[name]) < 4 * draws.std() < 0.6


def test_bracketed_draws_exact_rows():
    rows = Bracketed(dist.Normal(jnp.zeros(3), 1.0)).sample(KEY, (4,))
    assert rows.shape == (4, 3, 2)
    assert np.all(rows[..., 0] == rows[..., 1])


@pytest.mark.parametrize(
    "base", [dist.Poisson(1.0), dist.Normal(jnp.zeros(2)).to_event(), "normal"]
)
def test_unsuitable_bases_are_refused(base):
    with pytest.raises(ValueError, match="continuous numpyro distribution"):
        Bracketed(base)


def test_bad_intervals():
    with pytest.raises(ValueError, match="last axis of length 2"):
        Bracketed(dist.Normal()).log_prob(np.zeros(3))
    with pytest.warns(UserWarning, match="Out-of-support"):
        assert Bracketed(dist.Normal(), validate_args=True).log_prob([3, -1]) == -np.inf


@pytest.mark.parametrize(
    ("base", "reference"),
    [
        (lambda: LocationScale("gompertz", np.log(0.1), shape=0.2), stats.gompertz(0.5, scale=5)),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (lambda: dist.Gamma(2.5, 0.5), stats.gamma(2.5, scale=2)),
                (lambda: LocationScale("exponential", 1.0), stats.expon(scale=np.e)),
                (lambda: LocationScale("gamma", np.log(5), 0.5), stats.gamma(4, scale=1.25)),
                (
                    lambda: LocationScale("generalized_gamma", 1.0, 0.5, Q=-0.5),
                    stats.gengamma(4, -1, scale=4 * np.e),
                ),
                (
                    lambda: LocationScale("dagum", 1.0, 1.0, p=1 / 3),
                    stats.burr(2, 1 / 3, 0, np.e * 3**0.5),
                ),
            ]
        ),
    ],
)
def test_families_with_shapes_and_truncation_match_scipy(base, reference):
    ends = np.array([[1, 2.5], [3, 3], [-np.inf, 4], [6, np.inf], [0.1, 0.2]])
    inside = reference.cdf(np.clip(ends, 0.5, 9)) @ [-1, 1]
    inside[1] = reference.pdf(3)
    truncated = Bracketed(base(), truncation=(0.5, 9))
    whole = reference.cdf(9) - reference.cdf(0.5)
    np.testing.assert_allclose(np.exp(truncated.log_prob(ends)), inside / whole, rtol=1e-4)
    assert stats.kstest(base().sample(jax.random.key(0), (2000,)), reference.cdf).pvalue > 0.001
    y = np.asarray(truncated.sample(jax.random.key(0), (500,))[:, 0], float)
    assert stats.kstest((reference.cdf(y) - reference.cdf(0.5)) / whole, "uniform").pvalue > 0.001


def test_a_shape_is_required_and_may_be_random():
    with pytest.raises(ValueError, match=r"takes the shapes \['p', 'q'\]"):
        LocationScale("gb2", p=1.0)
    slope = jax.grad(lambda df: Bracketed(dist.StudentT(df)).log_prob([2.0, np.inf]))(3.0)
    assert slope == pytest.approx((stats.t.logsf(2, 3.001) - stats.t.logsf(2, 2.999)) / 0.002, 1e-3)
