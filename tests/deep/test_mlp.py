import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats.deep.backbone import Mode
from ritstats.deep.backbones.mlp import Perceptron
from ritstats.deep.random_keys import as_key


def test_dropout_acts_in_training_alone_and_keeps_the_mean():
    network = Perceptron(3, [4], 1, as_key(0), dropout=0.25)
    network = jax.tree.map(lambda leaf: np.ones(leaf.shape, np.float32), network)

    def outputs(training):
        mode = Mode(training, None, as_key(1), np.float32)
        return np.asarray(jax.jit(lambda x: network(x, None, mode)[0])(np.ones((4000, 3))))

    assert_allclose(outputs(False), 4 * 4 + 1)
    spread = np.sqrt(4 * 4**2 * 0.25 / 0.75)
    assert outputs(True).mean() == pytest.approx(17, abs=4 * spread / np.sqrt(4000))
    assert outputs(True).std() == pytest.approx(spread, rel=0.05)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"widths": (8, 0)}, "Each width"),
        ({"activation": "ReLU"}, "'relu'"),
        ({"dropout": 1}, "drop"),
    ],
)
def test_bad_settings(settings, cause):
    with pytest.raises(ValueError, match=cause):
        rs.deep.MLP(**settings)
