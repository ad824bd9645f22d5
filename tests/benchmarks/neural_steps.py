"""The first steps of ResNet-50 at 224 pixels and of the full-size BiLSTM, beside PyTorch's.

    python -m tests.benchmarks.neural_steps resnet bilstm --peer-python PYTHON_WITH_TORCH

``NeuralRegressor.fit`` trains on one batch of random inputs, in float32 on a CPU, at the default
learning rate. PyTorch then takes the same steps from the same weights. The ResNet starts from
timm's weights, since from scratch most of its layers have no gradient at first. This needs 5 GB.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.benchmarks.neural_gpu import Size, as_given, in_new_process, make_data

SIZE = Size(batch=8, steps=1, n_words=500, n_tokens=16)
EARLY = 3  # steps after which the weights are compared


def train_ours(work, n_steps, folder):
    """Store the batch, the first and the early weights, and the loss before each step."""
    import jax

    import ritstats as rs
    from ritstats.deep.training import steps

    def recorded(program, progress, controls, batch, train=steps.train):
        if (step := int(progress.step[0])) in (0, EARLY):
            np.savez(folder / f"weights{step}", *(each[0] for each in progress.weights))
        if not step:
            inputs, targets, rate = jax.device_get((*batch[:2], controls.learning_rate))
            fixed = [each[0] for each in controls.fixed]
            np.savez(folder / "batch", *fixed, inputs=inputs[0], ends=targets[0], rate=rate[0])
        progress = train(program, progress, controls, batch)
        losses.append(float(progress.train_loss[0]))
        return progress

    steps.train, losses = recorded, []
    inputs, vectors, bounds = make_data(work, SIZE)
    X, backbone = as_given(work, SIZE, inputs, vectors, folder)
    backbone = replace(backbone, pretrained=True) if work == "resnet" else backbone
    narrow = np.add(bounds[:, :1], [0, 0.2])
    plan = {"epochs": n_steps, "schedule": "constant", "validation_fraction": 0}
    rs.NeuralRegressor(backbone=backbone, devices="cpu", **plan).fit(X, narrow)
    np.save(folder / "losses", losses)


def flat(folder, step):
    import torch

    stored = np.load(folder / f"weights{step}.npz").values()
    return torch.from_numpy(np.concatenate([each.ravel() for each in stored]))


def train_pytorch(work, folder, jitter=0.0):
    """Take the stored steps again, and give the losses and the early weights."""
    import torch

    from tests.benchmarks.torch_networks import PairLSTM, ResNet

    batch = {name: torch.from_numpy(each) for name, each in np.load(folder / "batch.npz").items()}
    network = ResNet(SIZE.depth) if work == "resnet" else PairLSTM(batch["arr_0"], SIZE.hidden)
    with torch.no_grad():
        views = network.in_our_order()
        start = flat(folder, 0)
        start *= 1 + jitter * torch.randn(len(start), generator=torch.manual_seed(0))
        for view, values in zip(views, start.split([v.numel() for v in views]), strict=True):
            view.copy_(values.view(view.shape))
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    optimiser = torch.optim.Adam(weights, batch["rate"].item(), fused=True)
    lower, upper = batch["ends"].T[:2]
    losses = []
    for step in range(len(np.load(folder / "losses.npy"))):
        if step == EARLY:
            early = torch.cat([view.detach().ravel() for view in network.in_our_order()])
        prediction = network(batch["inputs"])
        # The fit can start on a kink, where maximum has JAX's slope and relu has another.
        misses = torch.stack([lower - prediction, prediction - upper])
        loss = torch.maximum(misses, torch.zeros(1)).sum(0).mean()
        losses.append(loss.item())
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
    return losses, early


def compare(work, folder):
    """PyTorch from weights that are moved by a rounding error shows how far rounding can carry."""
    (losses, early), (others, jittered) = (train_pytorch(work, folder, by) for by in (0, 1e-7))
    print(f"{work}, {len(early):,} weights: the loss in ritstats, PyTorch, and PyTorch jittered")
    print(np.column_stack([np.load(folder / "losses.npy"), losses, others]).round(6))
    for name, weights in {"ritstats": flat(folder, EARLY), "jittered": jittered}.items():
        share = (weights - early).norm() / (early - flat(folder, 0)).norm()
        print(f"{name}: after {EARLY} steps, {share:.1e} of the distance moved from PyTorch's")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", nargs="+", choices=["resnet", "bilstm"])
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--replay", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.replay:
        return compare(*options.work, options.replay)
    for work in options.work:
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(train_ours, work, options.steps, Path(folder))
            peer = [options.peer_python, "-m", __spec__.name, work, "--replay", folder]
            subprocess.run(peer, check=True)


if __name__ == "__main__":
    main()
