"""One rule for ``devices=``, on four host devices in a process of its own."""

import os
import pickle
import subprocess
import sys
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import ritstats as rs
from ritstats import devices
from tests.deep.cases import curve, quick
from tests.deep.text.made import animal_texts, write_bert

MODELS = [rs.NeuralRegressor, rs.EnsembleRegressor, rs.BayesianRegressor]
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("given", "message"),
    [("tpu", "no 'tpu' device; it sees"), ("cpu:99", "no 'cpu:99'"), ("", "no ''"), (99, "only")],
)
def test_a_device_that_is_not_there_is_refused(model, given, message):
    X, _, target = curve(30)
    with pytest.raises(ValueError, match=message):
        model(devices=given).fit(X, target)


@pytest.mark.parametrize("model", MODELS)
def test_a_device_is_shared_by_clones_and_pickled_by_name(model):
    cpu = jax.devices("cpu")[0]
    assert clone(model(devices=cpu)).devices is cpu
    assert pickle.loads(pickle.dumps(model(devices=[cpu]))).devices == ["cpu:0"]
    assert deepcopy(model(devices=cpu)).devices == "cpu:0"


def test_a_fit_from_another_machine_finds_a_device():
    assert devices.nearest_device("tpu:3") == devices.nearest_device("cpu:99")
    assert devices.nearest_device("tpu:3") == jax.devices("cpu")[0]


def record_devices(module, name):
    """The ids of the devices that hold the results of a compiled function."""
    seen, function = set(), getattr(module, name)

    def recorded(*arguments):
        result = function(*arguments)
        seen.update(device.id for device in jax.tree.leaves(result)[0].devices())
        return result

    setattr(module, name, recorded)
    return seen


def networks(folder):
    from ritstats.deep import networks

    X, _, target = curve()
    texts, y = animal_texts(40, 0)
    table = pd.DataFrame({"text": texts, "x": y % 2})
    frozen = rs.deep.MiniLM(write_bert(folder), frozen=True)
    seen = record_devices(networks, "_apply")
    with jax.default_device(jax.devices()[2]):
        fits = [(quick(loss="lm_squared").fit(X, target), X)]
    fits += [(quick(backbone=frozen, devices=jax.devices()[2]).fit(table, y), table)]
    for fit, rows in fits:
        fit.save(folder / "fit")
        for copy in rs.NeuralRegressor.load(folder / "fit"), pickle.loads(pickle.dumps(fit)):
            assert_array_equal(copy.predict(rows), fit.predict(rows))
    assert seen == {2}
    rs.NeuralRegressor.load(folder / "fit", devices="cpu:3").predict(table)
    assert seen == {2, 3}


def ensemble(folder):
    from ritstats.deep import networks
    from ritstats.deep.training import steps
    from ritstats.ensemble import members

    members._MOST_EXACT_ROWS = 100
    X, _, target = curve(1000)
    trained, predicted = record_devices(steps, "run_epochs"), record_devices(networks, "_apply")
    with jax.default_device(jax.devices()[1]):
        first = rs.EnsembleRegressor(n_jobs=2).fit(X, target)
    assert trained == {1}
    fit = rs.EnsembleRegressor(devices=[jax.devices()[3]], n_jobs=2).fit(X, target)
    fit.save(folder / "fit")
    assert_allclose(rs.EnsembleRegressor.load(folder / "fit").predict(X), first.predict(X))
    assert trained == predicted == {1, 3}


def posterior(_):
    from ritstats.bayesian import predictive
    from ritstats.bayesian.sampler import nuts

    X, _, target = curve(100)
    model = rs.BayesianRegressor(draws=200, chains=2, n_jobs=2, random_state=0)
    seen = record_devices(nuts, "_advance")
    with jax.default_device(jax.devices()[3]):
        expected = model.fit(X, target).params_
    assert seen == {3}
    assert model.set_params(devices=["cpu:3", "cpu:1"]).fit(X, target).params_.equals(expected)
    assert seen == {1, 3}
    predictive._WORTH_COMPILING, compiled = 0, record_devices(predictive, "_row_terms")
    fit = pickle.loads(pickle.dumps(model))
    fit.log_likelihood(*curve(1000)[::2])
    fit.sample_prior_predictive(10)
    fit.sample_posterior_predictive()
    assert compiled == {3}


def run_trapped(name):
    """Whatever strays to JAX's own default device, in any thread, fails for lack of it."""
    jax.config.update("jax_default_device", "tpu")
    with pytest.raises(RuntimeError, match="tpu"):
        jax.numpy.ones(3)
    with TemporaryDirectory() as folder:
        globals()[name](Path(folder))


def setting_as_jax_starts():
    from jax._src import xla_bridge

    seen, discover = [], xla_bridge._discover_and_register_pjrt_plugins
    xla_bridge._discover_and_register_pjrt_plugins = lambda: (
        seen.append(os.environ.get(PREALLOCATE)) or discover()
    )
    quick(epochs=1, n_models=1).fit(*curve(30)[::2])
    return seen[0], os.environ.get(PREALLOCATE)


def in_workers():
    from tests.test_devices import setting_as_jax_starts

    assert joblib.Parallel(2)([joblib.delayed(setting_as_jax_starts)()]) == [("false", None)]
    assert setting_as_jax_starts() == (None, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [*(f"run_trapped({name!r})" for name in ("networks", "ensemble", "posterior")), "in_workers()"],
)
def test_in_a_new_process(call):
    settings = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=4"}
    subprocess.run(
        [sys.executable, "-c", f"from tests.test_devices import *; {call}"],
        env={k: v for k, v in os.environ.items() if not k.startswith("XLA_")} | settings,
        cwd=Path(__file__).parents[1],
        check=True,
    )


@pytest.mark.gpu
def test_only_a_network_takes_the_gpu_unasked():
    assert devices.read_devices(None)[0].platform == "cpu"
    assert devices.read_devices(None, prefer_gpu=True)[0].platform == "gpu"
    X, _, target = curve()
    on_gpu, on_cpu = (
        rs.BayesianRegressor(devices=each, random_state=0).fit(X, target) for each in ("gpu", None)
    )
    assert (np.abs(on_gpu.params_ - on_cpu.params_) < 0.2 * on_cpu.bse_).all()
