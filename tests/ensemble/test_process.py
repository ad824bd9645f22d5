"""The kernel, expectation propagation and the evidence, against independent computations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

import ritstats as rs
from ritstats.data.sample import read_sample
from ritstats.ensemble import expectation_propagation as propagation
from ritstats.ensemble import marginal_likelihood
from ritstats.ensemble.covariates import Columns
from ritstats.ensemble.exact_process import Posterior
from ritstats.ensemble.expectation_propagation import NORMAL
from ritstats.ensemble.kernel import Kernel, as_network, upper_half
from ritstats.prediction.outcome import read_outcome
from ritstats.sampling.folds import Folds

RNG = np.random.default_rng(0)
X = RNG.lognormal(size=(30, 2))
Y = np.exp(np.sin(X[:, 0]) + 0.3 * RNG.normal(size=30))
SAMPLE = read_sample(X, Y)
INPUTS = Columns(SAMPLE)(X)
POINT = np.r_[*Kernel.typical(2), -1, 0.5] + 0.3 * RNG.normal(size=16)
THREE_BLOCKS = [slice(0, 12), slice(12, 24), slice(24, 36)]


def unpack(point):
    *parts, (log_scale, skew) = np.split(point, [2, 4, 6, 8, 9, 10, 14])
    return Kernel(*parts), log_scale, skew


def settled_gradient(target, weight, rows=slice(None)):
    skews = marginal_likelihood.Skew.of(read_outcome(SAMPLE, NORMAL, None), SAMPLE.target)
    block = marginal_likelihood._Block(INPUTS.take(rows), target[rows], weight[rows], skews)
    return [block.gradient(*unpack(POINT)) for _ in range(30)][-1], skews


def test_the_kernel_is_a_sum_of_materns():
    kernel = unpack(POINT)[0]
    rows, share = kernel.embed(INPUTS), expit(kernel.smooth)
    matern = (1 - share) * Matern(1, nu=0.5)(rows.points)
    matern += share * Matern(np.sqrt(5) / 2, nu=2.5)(rows.points)
    expected = np.exp(2 * kernel.size) * matern + rows.features @ rows.features.T
    assert_allclose(kernel.between(rows, rows), expected)


def test_the_network_kernel_is_that_of_a_wide_layers_gradients():
    rows, generator = unpack(POINT)[0].embed(INPUTS), np.random.default_rng(0)
    inputs = np.column_stack([rows.points, np.full(30, np.sqrt(0.5))])
    hidden = inputs @ generator.normal(size=(3, 50_000))
    by_output = np.maximum(hidden, 0) @ np.maximum(hidden, 0).T
    by_input = inputs @ inputs.T * ((hidden > 0) @ (hidden > 0).T.astype(float))
    expected = (by_output + by_input) / 50_000
    assert_allclose(as_network(rows, rows, 0.5), expected, rtol=0.03, atol=0.01)


def test_on_exact_rows_the_gradient_is_that_of_the_normal_evidence(monkeypatch):
    monkeypatch.setattr("ritstats.ensemble.kernel.blocks", lambda *_, least: THREE_BLOCKS)
    found, skews = settled_gradient(SAMPLE.target, np.ones(30))

    def log_evidence(point):
        kernel, log_scale, skew = unpack(point)
        outcome, rows = skews.outcome(skew), kernel.embed(INPUTS)
        covariance = kernel.between(rows, rows) + np.exp(2 * log_scale) * np.eye(30)
        logs = np.log(Y - outcome.origin)
        law = stats.multivariate_normal(np.full(30, outcome.centre), outcome.spread**2 * covariance)
        return law.logpdf(logs) - logs.sum()

    assert_allclose(found, approx_fprime(POINT, log_evidence, 1e-6), rtol=2e-3, atol=2e-3)


def test_a_count_acts_as_copies_in_the_evidence():
    target, counts = rs.simulate.intervals(Y, 2, random_state=0), np.arange(30) % 3 + 1
    weighted = settled_gradient(target, counts.astype(float))[0]
    copied = settled_gradient(target, np.ones(30), np.repeat(np.arange(30), counts))[0]
    assert_allclose(weighted, copied, rtol=1e-5, atol=1e-7)


def test_propagation_finds_the_posterior_mean_of_wide_and_open_intervals(monkeypatch):
    monkeypatch.setattr(propagation, "step_log_scale", lambda log_scale, *_: log_scale)
    features = np.column_stack([np.ones(12), np.linspace(-1, 1, 12)])
    lower, upper = np.array(rs.simulate.intervals(features @ [0.5, 1], 4, random_state=1)).T
    lower[::3], upper[1::4] = -np.inf, np.inf
    arguments = features, NORMAL.bounds(lower, upper), np.ones(12)
    sites, prior = propagation._propagate(*arguments, np.log(0.2), 50)
    gram = features.T * sites.precision @ features + prior * np.eye(2)
    found = np.linalg.solve(gram, sites.shift @ features)

    grid = np.stack(np.meshgrid(*[np.linspace(-3, 4, 150)] * 2), axis=-1).reshape(-1, 2)
    law = stats.norm(grid @ features.T, 0.2)
    with np.errstate(divide="ignore"):
        log_likelihood = np.log(law.cdf(upper) - law.cdf(lower)).sum(axis=1)
    posterior = softmax(log_likelihood - prior * (grid**2).sum(axis=1) / 2)
    assert_allclose(found, posterior @ grid, atol=0.01)
    spread = np.sqrt(np.diag(np.cov(grid.T, aweights=posterior)))
    assert_allclose(np.sqrt(np.diag(np.linalg.inv(gram))), spread, rtol=0.1)


def test_on_exact_rows_each_fold_is_ridge_regression_without_its_held_out_rows():
    weight = np.arange(30) % 3 / 2 + 0.5
    folds = Folds.draw(read_sample(X, Y, sample_weight=weight), np.random.default_rng(0))
    arguments = X, NORMAL.bounds(Y, Y), weight
    coefficients, by_fold = propagation.fit_features(*arguments, folds, 0.0, 30)
    sites, prior = propagation._propagate(*arguments, 0.0, 30)
    ridge = Ridge(prior / sites.precision[0], fit_intercept=False)
    assert coefficients == pytest.approx(ridge.fit(X, Y, weight).coef_)
    each = [ridge.fit(X, Y, train).predict(X) for train in folds.train]
    assert_allclose(by_fold, each)


def test_each_fold_of_the_exact_process_is_a_refit_without_its_share_of_the_rows():
    counts, kernel = np.arange(30) % 4 + 1.0, unpack(POINT)[0]
    test = np.random.default_rng(0).multinomial(counts.astype(int), [0.2] * 5).T
    folds, rows = Folds.of(counts - test, test.astype(float)), kernel.embed(INPUTS)
    sites = propagation.Sites.first(NORMAL.bounds(Y - 1, Y + 0.5), 0.1)
    posterior = Posterior.of(upper_half(kernel.between, rows), sites, counts)
    covariance, values = kernel.between(rows, rows), sites.shift / sites.precision
    ridge, weights = KernelRidge(kernel="precomputed"), folds.train * sites.precision
    each = [ridge.fit(covariance, values, weight).predict(covariance) for weight in weights]
    assert_allclose(posterior.held_out(folds), folds.held_out(np.array(each)), atol=1e-7)
