"""The protocol and the comparison with networks, on tables, images and text."""

import numpy as np
import pytest

import ritstats as rs
from ritstats.experiments import compare, interval_targets

ONCE = {"intervals": "clipped", "runs": 1}


def test_the_papers_mlp_learns_a_curve_that_a_line_cannot():
    x = np.random.default_rng(0).uniform(-2, 2, size=(200, 1))
    data = x, 5 * x[:, 0] ** 2
    results = interval_targets(data, models=["linear", "mlp"], methods="lm", q=5, **ONCE)
    linear, mlp = results.frame.itertuples()
    assert mlp.mse < linear.mse / 20
    assert mlp.chosen.startswith("learning_rate=")


@pytest.mark.slow
def test_pairs_of_sentences():
    words = np.array(["cat", "dog", "sun", "sea"])
    picks = np.random.default_rng(0).integers(4, size=(200, 2))
    pairs = [(f"the {a}", f"a {b}") for a, b in words[picks]]
    y = 5.0 * (picks[:, 0] == picks[:, 1])
    backbone = rs.deep.BiLSTM(hidden_size=8, n_layers=1)
    model = rs.NeuralRegressor(backbone=backbone, epochs=40, batch_size=32, learning_rate=0.02)
    results = interval_targets(
        {"stsb": (pairs, y)}, models={"bilstm": model}, methods="lm", q=3, **ONCE
    )
    paper, ours = results.table()["lm"]
    assert paper == 1.19
    assert ours < y.var() / 2
    target = rs.simulate.intervals(y, 3, random_state=0)
    assert compare((pairs, target), [model], cv=2, metrics="hit_rate")["estimate"].item() > 0.6


@pytest.mark.slow
def test_image_files(tmp_path):
    image = pytest.importorskip("PIL.Image")
    rng = np.random.default_rng(0)
    ages = rng.uniform(0, 100, 60)
    paths = [tmp_path / f"{place}.png" for place in range(len(ages))]
    for path, age in zip(paths, ages, strict=True):
        image.fromarray(np.uint8(2 * age + rng.uniform(0, 20, (32, 32, 3)))).save(path)
    backbone = rs.deep.ResNet(18, pretrained=False, image_size=32)
    model = rs.NeuralRegressor(backbone=backbone, epochs=12, batch_size=12)
    results = interval_targets(
        (paths, ages), models=model, methods="lm", q=10, bounds=(0, 150), **ONCE
    )
    assert results.frame["pearson"].item() > 0.5
