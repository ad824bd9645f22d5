"""The range of y, and the law that is cut off at it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs
from ritstats.data.sample import read_sample
from ritstats.families import get_family
from ritstats.prediction.outcome import Outcome, read_outcome
from ritstats.prediction.quantities import Quantity

INF = np.inf
Y = np.random.default_rng(0).normal(50, 10, 400)
LAWS = {
    "normal": (Outcome(get_family("normal"), (2, 6), 3, 2), stats.norm(4, 1.6)),
    "floor alone": (Outcome(get_family("logistic"), (2, INF), 3, 2), stats.logistic(4, 1.6)),
    "shifted log": (
        Outcome(get_family("lognormal"), (2, 6), 1, 0.5, origin=1),
        stats.lognorm(0.4, 1, np.exp(1.25)),
    ),
    "floor never reached": (
        Outcome(get_family("lognormal"), (0, 6), 1, 0.5, origin=1),
        stats.lognorm(0.4, 1, np.exp(1.25)),
    ),
}


def outcome_of(target, bounds="auto", family="normal", **weights):
    sample = read_sample(np.zeros((len(target), 1)), target, **weights)
    return read_outcome(sample, get_family(family), bounds)


@pytest.mark.parametrize("name", LAWS)
def test_the_cut_off_law_equals_a_fine_grid_of_its_quantiles(name):
    outcome, latent = LAWS[name]
    y = np.clip(latent.ppf((np.arange(200_000) + 0.5) / 200_000), *outcome.bounds)
    law = outcome.distribution(np.array([0.5]), np.array([0.8]))

    def close(found, expected):
        assert_allclose(found, expected, atol=1e-3)

    for q in (0.01, 0.5, 0.99):
        close(law.value(Quantity("quantile", q)), np.quantile(y, q))
    for upper in (0.5, 4.0, 7.0, INF):
        close(law.value(Quantity("mean", upper=upper)), np.minimum(y, upper).mean())
    for ends in [(-INF, INF), (2, 3), (0, 3), (3, 5), (5, 6), (5, INF), (-INF, 2)]:
        lower, upper = np.array(ends, float)[:, None]
        inside = (lower <= y) & (y <= upper)
        close(law.value(Quantity("impute", lower=lower, upper=upper)), y[inside].mean())
        close(np.exp(law.log_likelihood(lower, upper)), inside.mean())
        close(law.value(Quantity("probability", 0, lower, upper)), (inside & (y > lower)).mean())
    point = np.array([4.0])
    assert_allclose(law.log_likelihood(point, point), latent.logpdf(4))


def test_a_row_outside_the_range_keeps_its_interval_and_a_finite_score():
    law = LAWS["normal"][0].distribution(np.zeros(3), np.ones(3))
    lower, upper = np.array([[0.0, 7, 9], [1, 8, 9]])
    assert_allclose(law.value(Quantity("impute", lower=lower, upper=upper)), [1, 7, 9])
    assert_allclose(law.value(Quantity("probability", lower=lower, upper=upper)), 0)
    assert np.isfinite(law.log_likelihood(lower, upper)).all()


@pytest.mark.parametrize("name", LAWS)
def test_latent_intervals_keep_the_likelihood(name):
    outcome, target = LAWS[name][0], rs.Intervals([2, 3, 4, 4, 5], [3, 5, 4, 4 + 1e-9, 6])
    law = outcome.distribution(np.full(5, 0.5), np.full(5, 0.8))
    found = outcome.family.log_prob(outcome.latent(target), 0.5, np.log(0.8))
    assert_allclose(found, law.log_likelihood(target.lower, target.upper))


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (rs.simulate.intervals(Y.clip(30, 70), 20, (30, 70), 0), (30, 70)),
        (rs.simulate.intervals(Y.clip(30), 20, (30, None), 0), (30, INF)),
        (Y.clip(None, 60), (-INF, 60)),
        (rs.simulate.brackets(Y, [0, 40, 50, 60, INF]), (0, INF)),
        (rs.simulate.brackets(Y, np.arange(-5, 120, 10)), (-INF, INF)),
        (rs.simulate.intervals(Y, 20, None, 0), (-INF, INF)),
        (np.round(rs.simulate.intervals(Y, 20, None, 0)), (-INF, INF)),
        (np.round(Y / 10), (-INF, INF)),
        (np.full(10, 3.0), (-INF, INF)),
    ],
)
def test_only_piles_reveal_a_range(target, expected):
    assert outcome_of(target).bounds == expected


def test_counts_pile_up_as_copies_do_and_survey_weights_do_not():
    y, weight = np.array([1.0, 2, 3, 4]), np.array([20, 2, 3, 1])
    assert outcome_of(y, sample_weight=weight) == outcome_of(y.repeat(weight))
    assert outcome_of(y, sample_weight=weight).bounds == (1, INF)
    assert outcome_of(y, survey_weight=weight).bounds == (-INF, INF)


def test_the_range_can_be_given_or_switched_off():
    assert outcome_of(Y.clip(40), None).bounds == (-INF, INF)
    assert outcome_of(Y, (0, None)).bounds == (0, INF)


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ([1, 2, 9], {"bounds": (0, 5)}, r"outside the bounds \(0, 5\) in row 2"),
        ([1, 2, 9], {"bounds": "none"}, "bounds must be"),
        ([1, 0, 9], {"family": "weibull"}, "0 or less in row 1"),
        ([[1, INF], [2, INF]], {}, "no upper limit"),
        ([[-INF, 5], [5, INF]], {}, "one threshold"),
    ],
)
def test_targets_without_an_answer(target, options, cause):
    with pytest.raises(ValueError, match=cause):
        outcome_of(target, **options)
