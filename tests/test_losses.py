import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import huber

from ritstats import losses

LOWER, UPPER = np.sort(3 * np.random.default_rng(0).normal(size=(2, 200)), axis=0)
F = 3 * np.random.default_rng(1).normal(size=200)
RADIUS = (UPPER - LOWER) / 2


def test_lm_by_hand():
    f, lower, upper = [0, 2, 6, 9], [1, 1, 1, -np.inf], [3, 3, 3, np.inf]
    assert_allclose(losses.lm(f, lower, upper), [1, 0, 3, 0])
    assert_allclose(losses.lm(f, lower, upper, margin=1.5), [2.5, 1, 4.5, 0])
    assert_allclose(losses.lm_squared(f, lower, upper), [1, 0, 9, 0])
    assert_allclose(losses.lm_01(f, lower, upper), [1, 0, 1, 0])
    assert losses.lm(*np.uint8([[2], [1], [3]])) == 0


@pytest.mark.parametrize(
    ("base", "size"), [("mae", np.abs), ("mse", np.square), ("huber", lambda e: huber(2, e))]
)
def test_selection_rules(base, size):
    left, right = size(F - LOWER), size(F - UPPER)
    rules = {
        "left": left,
        "right": right,
        "mid": size(F - LOWER - RADIUS),
        "avgl": (left + right) / 2,
    }
    options = {"delta": 2} if base == "huber" else {}
    for rule, expected in rules.items():
        assert_allclose(losses.get(f"{rule}_{base}")(F, LOWER, UPPER, **options), expected)


def test_identities():
    row = F, LOWER, UPPER
    assert_allclose(losses.avgl_mae(*row), losses.lm(*row) + RADIUS)
    assert_allclose(losses.avgl_mse(*row), losses.mid_mse(*row) + RADIUS**2)
    assert_allclose(losses.get("in")(*row), losses.mid_mae(*row) + RADIUS)


def test_interval_models():
    guess = np.random.default_rng(2).normal(size=200)
    low, high = F - guess, F + guess
    ends = (low - LOWER) ** 2 + (high - UPPER) ** 2
    assert_allclose(
        losses.rann(F, LOWER, UPPER, guess, 3), ends + 3 * np.maximum(low - high, 0) ** 2
    )
    assert_allclose(losses.crm(F, LOWER, UPPER, guess), ends / 2)
    assert_allclose(losses.sinn(F, LOWER, UPPER, guess, 0), (guess - RADIUS) ** 2)


@pytest.mark.parametrize("name", losses.NAMES)
def test_jax_agrees_and_differentiates(name):
    loss = losses.get(name)
    upper = np.where(F > 2, np.inf, UPPER) if name.startswith(("lm", "left")) else UPPER
    mean = jax.jit(jax.value_and_grad(lambda f, *bounds: loss(f, *bounds).mean()))
    value, gradient = mean(jnp.asarray(F), LOWER, upper)
    assert value == pytest.approx(loss(F, LOWER, upper).mean(), rel=1e-5)
    slope = (loss(F + 1e-6, LOWER, upper) - loss(F - 1e-6, LOWER, upper)) / 2e-6
    assert_allclose(200 * gradient, slope, atol=1e-4)


def test_bad_input():
    with pytest.raises(ValueError, match="one shape"):
        losses.lm(F[:, None], LOWER, UPPER)
    with pytest.raises(ValueError, match="open end in row 1"):
        losses.mid_mse([0, 0], [0, 0], [1, np.inf])
    with pytest.raises(ValueError, match="'lm_squared'"):
        losses.get("hinge")
