from functools import partial

import numpy as np
import pytest

from ritstats import losses, simulate, theory
from ritstats.theory.bound import BoundedClass
from ritstats.theory.closed_forms import excess_lm_risk
from ritstats.theory.setting import read_setting
from tests.theory.faults import alter_predictions, failures, fit_on_rows

theorem_4_4 = partial(theory.theorem_4_4, n=(200, 6400), n_repeats=12)
BOUND, RATE, SIZE = (
    "P(excess risk > bound)",
    "power of n in the excess risk",
    "excess risk / its limit",
)


def test_the_bound_equals_a_calculation_by_hand():
    # n = 1000, M = 2, M' = 3, d = 5, d' = 10, delta = 0.05:
    #   ln(200 e) = 6.298317,  4 · sqrt(0.06298317)  = 1.003858
    #   ln(100 e) = 5.605170,  6 · sqrt(0.1121034)   = 2.008911
    #   ln(80)    = 4.382027, 10 · sqrt(0.002191013) = 0.468083
    assert theory.estimation_bound(1000, (2, 3), (5, 10), 0.05) == pytest.approx(3.480852, abs=2e-6)


@pytest.mark.parametrize("excess", [5, 0.3, 1e-4])
def test_required_n_is_the_first_that_meets_the_target(excess):
    n = theory.required_n(excess, (2, 3), (5, 10), 0.01)
    before, at = (theory.estimation_bound(m, (2, 3), (5, 10), 0.01) for m in (n - 1, n))
    assert at <= excess < before


def test_required_n_is_at_least_the_dimension():
    assert theory.required_n(1e6, 1, (3, 7)) == 7


@pytest.mark.parametrize(("q", "noise", "error"), [(30, 10, 4), (3, 10, -12), (5, 0, 2), (4, 1, 9)])
def test_the_exact_excess_risk_is_the_mean_of_the_packages_loss(q, noise, error):
    rng = np.random.default_rng(0)
    drawn = simulate.intervals(rng.uniform(-noise, noise, 200_000), q, random_state=rng)
    gaps = losses.lm(error, drawn.lower, drawn.upper) - losses.lm(0, drawn.lower, drawn.upper)
    tolerance = 4 * gaps.std() / len(gaps) ** 0.5
    assert excess_lm_risk(error, q, noise) == pytest.approx(gaps.mean(), abs=tolerance)


def test_the_class_holds_the_truth_and_m_is_its_largest_loss():
    models = BoundedClass(read_setting(30, (100, 150), "uniform", 0), 4, noise=10)
    assert ((models.box.lb < models.truth) & (models.truth < models.box.ub)).all()
    corner = np.append(1, np.full(4, 25))
    highest_y = corner @ models.truth + 10
    assert models.max_loss == pytest.approx(highest_y - corner @ models.box.lb)


def test_the_excess_risk_falls_as_one_over_n():
    check = theorem_4_4()
    rate = check.to_frame().set_index("quantity").loc[RATE]
    assert check.passed
    assert rate.estimate + 3 * rate.std_error < -0.5


def test_a_constant_prediction_meets_the_bound_but_not_the_rate(monkeypatch):
    alter_predictions(monkeypatch, lambda f: np.full_like(f, 25))
    assert failures(theorem_4_4(n_repeats=3)) == [RATE, SIZE]


def test_a_fit_at_the_bounds_own_rate_is_rejected(monkeypatch):
    fit_on_rows(monkeypatch, lambda n: int((200 * n) ** 0.5))
    assert failures(theorem_4_4()) == [RATE, SIZE]


def test_a_fit_that_wastes_most_rows_is_rejected(monkeypatch):
    fit_on_rows(monkeypatch, lambda n: n // 3)
    assert failures(theorem_4_4()) == [SIZE]


def test_a_model_outside_the_class_breaks_the_bound(monkeypatch):
    alter_predictions(monkeypatch, lambda f: f + 200)
    assert BOUND in failures(theorem_4_4(n_repeats=3))


@pytest.mark.parametrize(
    ("noise", "rate", "q", "n_features"), [(None, -1, [5, 30], 4), (0, -2, 30, [1, 4])]
)
def test_the_study_finds_the_true_rate_and_a_loose_bound(noise, rate, q, n_features):
    study = theory.bound_study([400, 12_800], q, n_features, noise=noise, n_repeats=8)
    assert len(study) == 4
    assert (abs(study.rate - rate) < 4 * study.rate_error).all()
    assert study.rate.mean() == pytest.approx(rate, abs=0.3)
    assert study.bound_rate.between(-0.5, -0.4).all()
    assert (study.broken == 0).all()
    assert (study.looseness > 100).all()
