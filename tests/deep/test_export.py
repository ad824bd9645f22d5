"""Each compiled step, lowered for CUDA by ``jax.export``. This needs no GPU."""

import re

import equinox as eqx
import jax
import numpy as np
import pandas as pd
import pytest

import ritstats as rs
from ritstats.bayesian.sampler import nuts
from ritstats.deep import BiLSTM, MiniLM, ResNet
from ritstats.deep.training import loaders, steps
from tests.deep.cases import StreamedMLP, curve, quick
from tests.deep.text.made import write_bert

TEXTS, Y = ["a cat", "the dog", "a red cow"], [1.0, 2.0, 3.0]
slow = pytest.mark.slow


class OwnGradient(eqx.Module):
    weight: jax.Array

    def __call__(self, row):
        @jax.custom_gradient
        def product(weight, row):
            return weight @ row, lambda slope: (slope[:, None] @ row[None], slope @ weight)

        return product(self.weight, row.ravel())


class CallsHost(eqx.Module):
    weight: jax.Array

    def __call__(self, row):
        return self.weight * jax.pure_callback(np.sin, row, row, vmap_method="expand_dims")


def for_cuda(function, *given):
    """The text of the exported program, and the types of its results."""
    arrays, rest = eqx.partition(given, eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)

    def flat(*leaves):
        return jax.tree.leaves(function(*eqx.combine(structure.unflatten(leaves), rest)))

    exported = jax.export.export(jax.jit(flat), platforms=["cuda"])(*leaves)
    return exported.mlir_module(), {each.dtype.name for each in exported.out_avals}


def training_step(monkeypatch, X, y=Y, **options):
    """The first compiled call of a fit, which then stops."""
    for name in ("train", "run_epochs"):

        def stop(*given, step=getattr(steps, name)):  # noqa: B008
            raise InterruptedError(*for_cuda(step, *given))

        monkeypatch.setattr(steps, name, stop)
    monkeypatch.setattr(loaders, "_convolves", lambda *_: False)  # as on a GPU
    with pytest.raises(InterruptedError) as stopped:
        quick(**{"devices": "cpu", "n_jobs": 1, "n_models": 1} | options).fit(X, y)
    return stopped.value.args


def products(program):
    return re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)


def check_stays_on_the_device(program):
    assert not re.search(r"stablehlo\.(custom_call|infeed|outfeed|send|recv)", program)


@pytest.fixture
def case(request, tmp_path):
    X, _, target = curve(40)
    table = pd.DataFrame({"text": TEXTS, "x": Y})
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    images = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    bert = write_bert(tmp_path)
    return {
        "mlp": {"X": X, "y": target, "loss": "likelihood", "n_models": 2, "vectorize": True},
        "streamed": {"X": X, "y": target, "backbone": StreamedMLP(), "loss": "lm_squared"},
        "own gradient": {"X": np.ones((3, 2, 2)), "backbone": OwnGradient(np.eye(4, dtype="f4"))},
        "bilstm": {"X": pairs, "backbone": BiLSTM(hidden_size=2)},
        "minilm": {"X": pairs, "backbone": MiniLM(bert, tuned_layers=1)},
        "text and table": {"X": table, "backbone": MiniLM(bert)},
        "resnet18": {"X": images, "backbone": ResNet(18, pretrained=False, augment=True)},
        "resnet50": {"X": images, "backbone": ResNet(50, pretrained=False, image_size=224)},
    }[request.param]


QUICK = ["own gradient", "bilstm"]
OTHERS = ["mlp", "streamed", "minilm", "text and table", "resnet18", "resnet50"]


@pytest.mark.parametrize(
    "case", QUICK + [pytest.param(name, marks=slow) for name in OTHERS], indirect=True
)
def test_a_float32_step_computes_every_product_in_full(case, monkeypatch):
    program, _ = training_step(monkeypatch, **case)
    assert len(products(program)) > 3
    assert all(line.count("HIGHEST") == 2 for line in products(program))
    assert not re.search(r"[<x]b?f(16|64)>", program)
    check_stays_on_the_device(program)


@slow
@pytest.mark.parametrize("case", ["bilstm", "minilm", "resnet18"], indirect=True)
def test_a_bfloat16_step_has_narrow_products_and_keeps_wide_weights(case, monkeypatch):
    program, results = training_step(monkeypatch, **case, compute_dtype="bfloat16")
    is_narrow = ["bf16" in line for line in products(program)]
    assert np.mean(is_narrow) > 0.6  # the head and the pooling stay in float32
    assert results == {"float32", "int32", "bool"}
    check_stays_on_the_device(program)


def test_a_step_that_calls_the_host_cannot_be_exported(monkeypatch):
    with pytest.raises((ValueError, NotImplementedError), match=r"callback|lowering platform"):
        training_step(monkeypatch, np.ones((3, 2)), backbone=CallsHost(np.ones(2, "f4")))


@slow
def test_the_sampler_is_in_float64_and_stays_on_the_device(monkeypatch):
    def stop(*given, advance=nuts._advance):
        # Without its own jit, whose compiler options JAX allows only at the top.
        raise InterruptedError(*for_cuda(advance.__wrapped__, *given[:-1], np.array(1)))

    monkeypatch.setattr(nuts, "_advance", stop)
    with pytest.raises(InterruptedError) as stopped:
        rs.BayesianRegressor().fit(*curve(40)[::2])
    program, results = stopped.value.args
    assert results == {"float64"}
    assert products(program)
    assert all("f64" in line for line in products(program))
    check_stays_on_the_device(program)
