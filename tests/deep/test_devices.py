"""Sharding and bfloat16: on four CPU devices, and with ``pytest -m gpu`` on every GPU."""

import os
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ritstats as rs
from ritstats.deep.training import loaders, steps
from tests.deep.cases import StreamedMLP, curve, quick
from tests.deep.stored.make import fit_interrupted


def check_sharding(backbone):
    """All devices give the result of one, with a batch size that they do not divide."""
    X, _, target = curve()
    options = {"batch_size": 50, "epochs": 4, "n_models": 1, "loss": "lm_squared"}
    shared = quick(backbone=backbone, devices="all", **options).fit(X, target)
    alone = quick(devices="cpu", **options).fit(X, target)
    assert_allclose(shared.predict(X), alone.predict(X), atol=1e-4)
    return shared


def check_bfloat16(**options):
    X, y, target = curve()
    half = quick(compute_dtype="bfloat16", epochs=100, **options).fit(X, target)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(half.networks_)} == {"float32"}
    assert rs.metrics.mse(y, half.predict(X)) < 0.08
    full = quick(epochs=100, **options).fit(X, target)
    assert not np.allclose(half.predict(X), full.predict(X), atol=1e-3)


def on_four_devices():
    calls, run_epochs = [], steps.run_epochs
    steps.run_epochs = lambda *given: calls.append(run_epochs.lower(*given)) or run_epochs(*given)
    assert check_sharding("mlp").summary().facts["Device"] == "4 × cpu, float32"
    assert "all-reduce" in calls[0].compile().as_text()
    check_sharding(StreamedMLP())


def test_four_cpu_devices_without_cvxpy_or_arviz():
    absent = "import sys; sys.modules.update(cvxpy=None, arviz=None)"
    code = f"{absent}; from tests.deep.test_devices import on_four_devices; on_four_devices()"
    subprocess.run(
        [sys.executable, "-W", "error", "-c", code],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"},
        cwd=Path(__file__).parents[2],
        check=True,
    )


def test_bfloat16():
    check_bfloat16(devices="cpu")


@pytest.mark.parametrize("convolves", [True, False])
def test_a_cpu_keeps_convolutions_out_of_compiled_loops(convolves, monkeypatch):
    def stop(loader, *_):
        raise InterruptedError(type(loader))

    module = eqx.nn.Conv1d(2, 2, 3, key=jax.random.key(0)) if convolves else eqx.nn.Identity()
    for loader in (loaders.Loader, loaders.ResidentLoader):
        monkeypatch.setattr(loader, "advance", stop)
    with pytest.raises(InterruptedError) as stopped:
        quick(backbone=module, devices="cpu", n_jobs=1).fit(np.ones((3, 2, 5)), [1, 2, 3])
    assert stopped.value.args[0] is (loaders.Loader if convolves else loaders.ResidentLoader)


@pytest.mark.gpu
class TestOnGpu:
    def test_the_gpu_is_the_default_and_agrees_with_the_cpu(self):
        X, _, target = curve()
        fit, on_cpu = (
            quick(loss="likelihood", learning_rate=0.003, devices=devices).fit(X, target)
            for devices in (None, "cpu")
        )
        assert jax.devices("gpu")[0].device_kind in fit.summary().facts["Device"]
        assert_allclose(fit.predict_quantile(X, 0.9), on_cpu.predict_quantile(X, 0.9), atol=0.01)

    @pytest.mark.parametrize("backbone", ["mlp", StreamedMLP()], ids=["resident", "streamed"])
    def test_all_gpus(self, backbone):
        assert (
            jax.devices("gpu")[0].device_kind in check_sharding(backbone).summary().facts["Device"]
        )

    def test_bfloat16(self):
        check_bfloat16(devices="gpu")

    def test_resuming(self, tmp_path):
        X, _, target = curve()
        model = quick(epochs=600, devices="gpu")
        expected = model.fit(X, target).predict(X)
        fit_interrupted(model.set_params(checkpoint=tmp_path / "run.npz"), X, target)
        assert_array_equal(model.fit(X, target).predict(X), expected)
