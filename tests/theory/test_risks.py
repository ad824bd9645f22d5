from functools import partial

import numpy as np
import pytest

import ritstats as rs
from ritstats import losses, simulate, theory
from ritstats.theory import closed_forms
from tests.theory.faults import alter_predictions, failures, use_sampler, wrap

N = 20_000
table_1 = partial(theory.table_1, n_draws=N)
theorem_4_1 = partial(theory.theorem_4_1, n_draws=N)
theorem_4_2 = partial(theory.theorem_4_2, n_draws=N)
equation_12 = partial(theory.equation_12, n_draws=N)
corollary_4_3 = partial(theory.corollary_4_3, n_draws=N)


def test_table_1_rejects_a_y_that_favours_one_end(monkeypatch):
    use_sampler(monkeypatch, place=lambda u: u**1.1)
    assert {"mean error / width, left", "mean error / width, right"} <= {*failures(table_1())}


@pytest.mark.parametrize("stretch", [0.995, 1.005])
def test_table_1_rejects_a_maximum_that_is_passed_or_never_neared(monkeypatch, stretch):
    use_sampler(monkeypatch, place=lambda u: 0.5 + stretch * (u - 0.5))
    assert [name.startswith("largest") for name in failures(table_1())] == [True] * 3


def test_table_1_rejects_a_midpoint_that_is_off_centre(monkeypatch):
    def points(original, rule, lower, upper):
        return [0.4 * lower + 0.6 * upper] if rule == "mid" else original(rule, lower, upper)

    wrap(monkeypatch, losses, "selected_points", points)
    assert failures(table_1()) == ["mean error / width, mid", "largest error / width, mid"]


def test_theorem_4_1_rejects_a_loss_that_sees_one_end(monkeypatch):
    monkeypatch.setattr(losses, "lm_01", lambda f, lower, upper: (f > upper) * 1.0)
    assert "risk at y -0.25q" in failures(theorem_4_1())


@pytest.mark.parametrize("check", [theorem_4_1, theorem_4_2])
def test_the_theorems_need_a_y_without_noise(monkeypatch, check):
    def noisy(draw, y, q, bounds, rng):
        return draw(y + rng.normal(0, 0.5, len(y)), q, bounds, rng)

    wrap(monkeypatch, simulate, "intervals", noisy)
    assert "risk at y" in failures(check())


def test_under_skewed_noise_the_mean_is_not_the_minimiser():
    at_mean, lower = theorem_4_1(n_draws=300_000).to_frame().iloc[-2:].itertuples()
    assert at_mean.passed
    assert lower.passed
    assert at_mean.estimate - lower.estimate > 5 * (at_mean.std_error + lower.std_error)
    bias = theorem_4_2().to_frame().iloc[-1]
    assert bias.passed
    assert bias.estimate < -5 * bias.std_error


def test_the_limit_under_skew_runs_from_the_median_to_the_mean():
    offset, variance = closed_forms.lm_limit_under_skew(q=1e-4, noise=1)
    assert (offset, variance) == pytest.approx((np.log(2) - 1, 1), abs=1e-3)
    assert closed_forms.lm_limit_under_skew(q=1e4, noise=1)[0] == pytest.approx(0, abs=1e-3)


def test_theorem_4_2_rejects_a_midpoint_fit_on_clipped_data():
    assert theorem_4_2(clip=True).passed
    assert failures(theorem_4_2(clip=True, loss="mid_mse")) == [
        "fit: distance outside its own intervals / q",
        "fit: P(outside a new interval)",
    ]


def test_theorem_4_2_rejects_a_loss_with_a_margin(monkeypatch):
    wrap(monkeypatch, losses, "lm", lambda lm, *args: lm(*args, margin=0.5))
    assert {"risk at y", "risk at y +0.5q"} <= {*failures(theorem_4_2())}


def test_theorem_4_2_rejects_least_squares_in_place_of_lm(monkeypatch):
    def fit(original, model, *data):
        return original(model.set_params(loss="mid_mse"), *data)

    wrap(monkeypatch, rs.LinearRegressor, "fit", fit)
    assert "skewed noise: LM less the mean" in failures(theorem_4_2())


def test_equation_12_rejects_a_surrogate_that_is_an_upper_bound(monkeypatch):
    wrap(monkeypatch, losses, "lm", lambda lm, *args: lm(*args) + np.sign(lm(*args)))
    assert failures(equation_12()) == ["P(Eq. 12 < Eq. 10) at q/2 from y"]


def test_equation_12_rejects_losses_with_other_zeros(monkeypatch):
    monkeypatch.setattr(losses, "lm_01", lambda f, lower, upper: (f > upper) * 1.0)
    assert "P(both or neither is 0)" in failures(equation_12())


@pytest.mark.parametrize("loss", ["avgl_mse", "mid_mae"])
def test_corollary_4_3_rejects_other_losses(loss):
    assert len(failures(corollary_4_3(loss=loss))) == 4


def test_corollary_4_3_rejects_the_zero_in_the_papers_proof(monkeypatch):
    def get(original, name):
        return lambda *args, **options: original(name)(*args, **options) * losses.lm_01(*args)

    wrap(monkeypatch, losses, "get", get)
    assert "mean avgl_mae inside the interval" in failures(corollary_4_3())


def test_corollary_4_3_rejects_two_fits_that_are_wrong_alike(monkeypatch):
    alter_predictions(monkeypatch, lambda f: f + 1)
    assert failures(corollary_4_3()) == ["fall in avgl_mae on leaving the LM fit / q"]
