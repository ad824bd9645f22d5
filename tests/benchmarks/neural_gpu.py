"""Time ResNet-50 and the full-size BiLSTM beside eager PyTorch and torch.compile.

Run from the repository's root, on a machine with a GPU. Nothing is downloaded:

    python -m tests.benchmarks.neural_gpu [resnet] [bilstm] [--toy] [--no-compile]

Both sides keep float32 weights, compute in bfloat16, clip the gradient and step with AdamW, on
batches of 256. Each side runs in its own process, so that it has the whole GPU. An epoch's time is
the difference between a long and a short warm run, which leaves out compiling, building the model
and moving the data; the first run, with all of those, is shown beside it. Ours is timed through
``NeuralRegressor.fit``. ``--toy`` checks the script on a CPU, and its times mean nothing.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Size:
    batch: int = 256
    steps: int = 24
    extra_epochs: int = 10
    depth: int = 50
    side: int = 224
    hidden: int = 1500
    word_length: int = 300
    n_words: int = 10_000
    # With no padding the peer needs no packed sequences, and cuDNN takes its fastest path.
    n_tokens: int = 24
    on_gpu: bool = True


TOY = Size(4, 2, 2, 18, 16, 8, 6, 50, 16, on_gpu=False)


def make_data(work, size):
    """Random inputs, word vectors and intervals, the same in every process."""
    rng, n = np.random.default_rng(0), size.batch * size.steps
    if work == "resnet":
        inputs = rng.integers(0, 256, (n, size.side, size.side, 3), np.uint8)
    else:
        inputs = rng.integers(0, size.n_words, (n, 2, size.n_tokens))
    vectors = rng.normal(0, 0.4, (size.n_words, size.word_length)).astype(np.float32)
    return inputs, vectors, np.sort(rng.normal(size=(n, 2))).astype(np.float32)


def as_given(work, size, inputs, vectors, folder):
    """The inputs as a user has them, and a backbone without augmentation or dropout."""
    import ritstats as rs

    if work == "resnet":
        settings = {"pretrained": False, "image_size": size.side, "augment": False}
        return inputs, rs.deep.ResNet(size.depth, **settings)
    lines = (f"w{i} {' '.join(map(str, vector))}\n" for i, vector in enumerate(vectors))
    (glove := folder / "vectors.txt").write_text("".join(lines))
    texts = [tuple(" ".join(f"w{word}" for word in text) for text in pair) for pair in inputs]
    return texts, rs.deep.BiLSTM(glove=glove, hidden_size=size.hidden, dropout=0.0)


def time_epochs(run, size):
    """The seconds of a first run of one epoch, and of each warm epoch."""

    def timed(epochs):
        start = time.perf_counter()
        run(epochs)
        return time.perf_counter() - start

    first = timed(1)
    short, long = (min(timed(epochs) for _ in range(2)) for epochs in (1, 1 + size.extra_epochs))
    return first, (long - short) / size.extra_epochs


def time_ours(work, size):
    import jax

    import ritstats as rs
    from ritstats.deep.training.parameters import Layout

    if size.on_gpu and jax.default_backend() != "gpu":
        raise SystemExit('JAX sees no GPU. Run pip install ".[gpu]", or pass --toy.')
    X, vectors, bounds = make_data(work, size)
    with tempfile.TemporaryDirectory() as folder:
        X, backbone = as_given(work, size, X, vectors, Path(folder))
        model = rs.NeuralRegressor(
            backbone=backbone,
            loss="lm",
            batch_size=size.batch,
            learning_rate=1e-4,
            validation_fraction=0,
            compute_dtype="bfloat16",
            random_state=0,
        )
        times = time_epochs(lambda epochs: model.set_params(epochs=epochs).fit(X, bounds), size)
    n_weights = Layout.of(model.networks_[0], backbone.rates(model.networks_[0])).n_weights
    return f"JAX {jax.__version__}, {jax.devices()[0].device_kind}, {n_weights:,} weights", *times


def time_pytorch(work, size, compiled):
    import torch

    from tests.benchmarks.torch_networks import PairLSTM, ResNet

    device = "cuda" if size.on_gpu else "cpu"
    torch.backends.cudnn.benchmark = True
    inputs, vectors, bounds = (torch.from_numpy(part).to(device) for part in make_data(work, size))
    network = ResNet(size.depth) if work == "resnet" else PairLSTM(vectors, size.hidden)
    network = network.to(device, memory_format=torch.channels_last)
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, 1e-4, fused=True)

    def loss_of(batch, ends):
        with torch.autocast(device, torch.bfloat16):
            prediction = network(batch)
        return (torch.relu(ends[:, 0] - prediction) + torch.relu(prediction - ends[:, 1])).mean()

    loss_of = torch.compile(loss_of) if compiled else loss_of

    def run(epochs):
        for _ in range(epochs):
            for rows in torch.randperm(len(inputs), device=device).split(size.batch):
                loss = loss_of(inputs[rows], bounds[rows])
                optimiser.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(weights, 1.0)
                optimiser.step()
        if not loss.isfinite().item():  # which also waits for the GPU
            raise FloatingPointError("PyTorch's loss is not finite.")

    label = f"PyTorch {torch.__version__}, {sum(map(torch.numel, weights)):,} weights"
    return label, *time_epochs(run, size)


def in_new_process(job, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", nargs="*", default=["resnet", "bilstm"])
    parser.add_argument("--toy", action="store_true")
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    if not set(options.work) <= {"resnet", "bilstm"}:
        parser.error("the work is resnet, bilstm or both")
    if options.toy:
        os.environ["JAX_PLATFORMS"] = "cpu"
    size = TOY if options.toy else Size()
    sides = {"ritstats": (time_ours,), "eager": (time_pytorch, False)}
    sides |= {} if options.no_compile else {"torch.compile": (time_pytorch, True)}
    for work in options.work:
        epoch_of = {}
        for side, (job, *settings) in sides.items():
            label, first, epoch_of[side] = in_new_process(job, work, size, *settings)
            print(
                f"{work:7}{side:14}{1e3 * epoch_of[side] / size.steps:8.1f} ms a step, "
                f"{epoch_of[side] / epoch_of['ritstats']:5.2f} times ours; "
                f"first run {first:.1f} s ({label})",
                flush=True,
            )


if __name__ == "__main__":
    main()
