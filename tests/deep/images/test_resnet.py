"""ResNet through NeuralRegressor, as a user calls it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import save_file

import ritstats as rs
from ritstats.deep.backbones.images.network import BLOCKS_BY_STAGE
from ritstats.deep.backbones.pretrained import pretrained_weights
from tests.deep.images.test_network import SMALL, needs


def bars(n, seed):
    """Noisy 16 x 16 images of a bright bar, whose height is the outcome."""
    rng = np.random.default_rng(seed)
    height = rng.integers(2, 15, n)
    bar = np.arange(16)[:, None, None] < height[:, None, None, None]
    return (150 * bar + rng.integers(0, 100, (n, 16, 16, 3))).astype(np.uint8), height


def as_files(images, height, folder):
    paths = [folder / f"{row}.png" for row in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    target = rs.simulate.intervals(height, q=4, random_state=0)
    return pd.DataFrame({"path": paths, "lo": target.lower, "hi": target.upper})


def assert_survives_storage(fit, X, path):
    fit.save(path)
    for copy in pickle.loads(pickle.dumps(fit)), rs.NeuralRegressor.load(path, formula=fit.formula):
        np.testing.assert_array_equal(copy.predict(X), fit.predict(X))


@pytest.fixture
def shallow(monkeypatch):
    """ResNet-18 cut off after its first block, which compiles in a fraction of the time."""
    monkeypatch.setitem(BLOCKS_BY_STAGE, 18, (1,))


def test_a_frozen_network_learns_from_files_and_predicts_arrays_alike(shallow, tmp_path):
    kept, weights = ("conv1", "bn1", "layer1.0"), pretrained_weights(needs(SMALL))
    weights = {name: array for name, array in weights.items() if name.startswith(kept)}
    save_file(weights, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"architecture": "resnet18"}')
    frame = as_files(*bars(200, 0), tmp_path)
    frame.loc[3, "path"] = None
    backbone = rs.deep.ResNet(pretrained=tmp_path, frozen=True, image_size=16)
    model = rs.NeuralRegressor("interval(lo, hi) ~ path", backbone=backbone, missing="drop")
    fit = model.fit(frame)

    images, height = bars(40, 1)
    (tmp_path / "new").mkdir()
    new = as_files(images, height, tmp_path / "new")
    prediction = fit.predict(new)
    assert np.mean((prediction - height) ** 2) < 0.25 * height.var()
    np.testing.assert_allclose(fit.predict({"path": list(images / 255)}), prediction, atol=1e-4)
    assert_survives_storage(fit, new, tmp_path / "fit.npz")

    frame["path"][7].write_text("no image")
    with pytest.raises(ValueError, match=r"(?s)in row 7\..*7\.png"):
        model.fit(frame)


def test_training_from_scratch_learns_and_a_prediction_ignores_its_batch(shallow):
    images, height = bars(128, 0)
    backbone = rs.deep.ResNet(pretrained=False, image_size=16, augment=True)
    model = rs.NeuralRegressor(
        backbone=backbone, epochs=4, learning_rate=0.003, validation_fraction=0
    )
    fit = model.fit(images, rs.simulate.intervals(height, q=4, random_state=0))
    images, height = bars(32, 1)
    prediction = fit.predict(images)
    assert np.mean((prediction - height) ** 2) < 0.25 * height.var()
    np.testing.assert_allclose(fit.predict(images[:20]), prediction[:20], atol=1e-4)


def test_batches_of_one_image_are_refused(shallow):
    model = rs.NeuralRegressor(backbone=rs.deep.ResNet(pretrained=False), batch_size=1)
    with pytest.raises(ValueError, match="at least two images in a batch"):
        model.fit(*bars(5, 0))


@pytest.mark.parametrize(
    ("device", "depth"),
    [
        pytest.param("cpu", 18, marks=pytest.mark.slow),
        pytest.param("gpu", 50, marks=pytest.mark.gpu),
    ],
)
def test_an_ensemble_by_likelihood_in_bfloat16(device, depth, tmp_path):
    frame = as_files(*bars(160, 0), tmp_path)
    fit = rs.NeuralRegressor(
        backbone=rs.deep.ResNet(depth, pretrained=False, image_size=16),
        loss="likelihood",
        epochs=6 if device == "cpu" else 40,
        n_models=2,
        devices=device,
        compute_dtype="bfloat16",
    ).fit(frame["path"], frame[["lo", "hi"]])
    images, height = bars(32, 1)
    assert np.mean((fit.predict(images) - height) ** 2) < 0.25 * height.var()
    assert (fit.predict_quantile(images, 0.9) > fit.predict(images)).all()
    assert_survives_storage(fit, images, tmp_path / "fit.npz")


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"frozen": True}, {}, {"pretrained": False}],
    ids=["frozen", "fine_tuned", "scratch"],
)
def test_on_retina_images_it_beats_the_best_constant(settings, shared_data):
    with np.load(shared_data / "images" / "retinamnist.npz") as data:
        images, grade = (
            np.concatenate([data[f"{part}_{what}"] for part in ("train", "val", "test")])
            for what in ("images", "labels")
        )
    grade, known = grade[:, 0].astype(float), 1200
    target = rs.simulate.intervals(grade[:known], q=3, bounds=(0, 4), random_state=0)
    fit = rs.NeuralRegressor(backbone=rs.deep.ResNet(**settings)).fit(images[:known], target)

    truth = grade[known:]
    error = fit.predict(images[known:]) - truth
    gain = (truth - truth.mean()) ** 2 - error**2
    std_error = gain.std(ddof=1) / len(gain) ** 0.5
    print(
        f"\n{settings}: MSE {np.mean(error**2):.3f} (constant {truth.var():.3f}), gain "
        f"{gain.mean():.3f} ± {std_error:.3f}; MAE {np.abs(error).mean():.3f} "
        f"(constant {np.abs(truth - np.median(truth)).mean():.3f})"
    )
    assert gain.mean() > 3 * std_error
