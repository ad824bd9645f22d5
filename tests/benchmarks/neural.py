"""Time NeuralRegressor's MLP beside a PyTorch loop, and measure its accuracy.

Run from the repository's root, with PyTorch installed:

    python -m tests.benchmarks.neural [grid] [single] [stacked] [scaling] [accuracy]

Both sides train the paper's network on the LM loss by Adam, in batches of 512 for 1,000 epochs,
validate after every epoch and keep the best weights. PyTorch gets tensors that are already in
memory, no DataLoader, fused Adam, and the faster of one thread and all. ``stacked`` is PyTorch with
the whole grid written by hand as batched matrix products.
"""

import sys
import time
from functools import cache, partial
from itertools import pairwise

import jax
import joblib
import numpy as np
import pandas as pd

import ritstats as rs

WIDTHS, RATES, EPOCHS, BATCH = (20, 30, 10), (1e-2, 1e-3), 1000, 512
PLAIN_ADAM = {"schedule": "constant", "weight_decay": 0, "averaging": 0, "batch_size": BATCH}


def timed(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def ours(split, rates, n_seeds, seed=0):
    """The mean over models of the least validation loss."""
    model = rs.NeuralRegressor(
        epochs=EPOCHS, learning_rate=rates, n_models=n_seeds, random_state=seed, **PLAIN_ADAM
    )
    held_out = split.validation.X, split.validation.intervals
    model.fit(split.train.X, split.train.intervals, validation_data=held_out)
    return model.models_["validation_loss"].mean()


def as_tensors(split):
    import torch

    X, ends = split.train.X.to_numpy(float), np.asarray(split.train.intervals)
    arrays = []
    for part in (split.train, split.validation):
        arrays.append((part.X.to_numpy(float) - X.mean(axis=0)) / X.std(axis=0))
        arrays.append((np.asarray(part.intervals) - ends.mean()) / ends.std())
    return [torch.tensor(np.ascontiguousarray(a), dtype=torch.float32) for a in arrays], ends.std()


def lm(prediction, ends):
    return (prediction - prediction.detach().clamp(ends[..., 0], ends[..., 1])).abs().mean(-1)


def torch_model(split, rate, seed, epochs=EPOCHS):
    import torch

    (X, ends, held_X, held_ends), unit = as_tensors(split)
    torch.manual_seed(seed)
    layers = []
    for n_in, n_out in pairwise([X.shape[1], *WIDTHS, 1]):
        layers += [torch.nn.Linear(n_in, n_out), torch.nn.ReLU(inplace=True)]
    network = torch.nn.Sequential(*layers[:-1])
    optimiser, least, best = torch.optim.Adam(network.parameters(), rate, fused=True), np.inf, None
    for _ in range(epochs):
        order = torch.randperm(len(X))
        for inputs, targets in zip(X[order].split(BATCH), ends[order].split(BATCH), strict=True):
            optimiser.zero_grad()
            lm(network(inputs).squeeze(1), targets).backward()
            optimiser.step()
        with torch.inference_mode():
            loss = lm(network(held_X).squeeze(1), held_ends).item()
        if loss < least:
            least, best = loss, {name: w.clone() for name, w in network.state_dict().items()}
    network.load_state_dict(best)
    return least * unit


def torch_grid(split):
    return np.mean([torch_model(split, rate, seed) for rate in RATES for seed in range(5)])


def torch_stacked(split, epochs=EPOCHS):
    import torch

    (X, ends, held_X, held_ends), unit = as_tensors(split)
    torch.manual_seed(0)

    def layer(n_in, n_out):
        shapes = (5, n_out, n_in), (5, n_out, 1)
        return [((2 * torch.rand(s) - 1) / n_in**0.5).requires_grad_() for s in shapes]

    sizes = list(pairwise([X.shape[1], *WIDTHS, 1]))
    by_rate = [[part for size in sizes for part in layer(*size)] for _ in RATES]
    groups = [{"params": p, "lr": rate} for p, rate in zip(by_rate, RATES, strict=True)]
    optimiser, least = torch.optim.Adam(groups, fused=True), torch.full((10,), torch.inf)

    def stacked():
        return [torch.cat(parts) for parts in zip(*by_rate, strict=True)]

    def network(inputs):
        parts, hidden = stacked(), inputs.T.expand(10, -1, -1)
        for k in range(0, len(parts), 2):
            hidden = torch.baddbmm(parts[k + 1], parts[k], hidden.relu_() if k else hidden)
        return hidden[:, 0]

    best = [part.detach() for part in stacked()]
    for _ in range(epochs):
        order = torch.randperm(len(X))
        for inputs, targets in zip(X[order].split(BATCH), ends[order].split(BATCH), strict=True):
            optimiser.zero_grad()
            lm(network(inputs), targets).sum().backward()
            optimiser.step()
        with torch.no_grad():
            loss = lm(network(held_X), held_ends)
            better, least = (loss < least)[:, None, None], loss.minimum(least)
            best = [torch.where(better, *pair) for pair in zip(stacked(), best, strict=True)]
    return least.mean().item() * unit


def give_torch_its_best_threads(job):
    import torch

    def trial(n_threads):
        torch.set_num_threads(n_threads)
        job(epochs=3)
        return min(timed(partial(job, epochs=20))[0] for _ in range(2))

    torch.set_num_threads(min({1, joblib.cpu_count()}, key=trial))


@cache
def split_of(name):
    return rs.experiments.paper_split(name, rs.experiments.PAPER_Q[name][0], clip=True)


def report(label, own, peer):
    print(
        f"{label}: {own[0]:.2f} s, PyTorch {peer[0]:.2f} s, {peer[0] / own[0]:.1f} times as fast; "
        f"validation loss {own[1]:.4f} and {peer[1]:.4f}"
    )


def cold_grid(split):
    jax.clear_caches()
    return timed(partial(ours, split, RATES, 5))


def grid():
    for name in ("housing", "concrete", "abalone"):
        split = split_of(name)
        give_torch_its_best_threads(partial(torch_model, split, 0.01, 0))
        report(
            f"grid, {name}, with compilation", cold_grid(split), timed(partial(torch_grid, split))
        )


def stacked():
    for name in ("concrete", "abalone"):
        split = split_of(name)
        give_torch_its_best_threads(partial(torch_stacked, split))
        peer = timed(partial(torch_stacked, split))
        report(f"stacked grid, {name}, with compilation", cold_grid(split), peer)
        report(f"stacked grid, {name}, second fit", timed(partial(ours, split, RATES, 5)), peer)


def single():
    for name in ("housing", "concrete", "abalone", "power_plant"):
        split = split_of(name)
        give_torch_its_best_threads(partial(torch_model, split, 0.01, 0))
        ours(split, 0.01, 1, seed=1)
        own, peer = (
            timed(partial(ours, split, 0.01, 1)),
            timed(partial(torch_model, split, 0.01, 0)),
        )
        report(f"one MLP, {name}, second fit", own, peer)


def scaling():
    for n in (1_000, 10_000, 100_000, 1_000_000):
        X = np.random.default_rng(0).normal(size=(n, 20))
        y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
        target = rs.simulate.intervals(y, 2, random_state=0)
        first, _ = timed(partial(rs.NeuralRegressor().fit, X, target))
        second, fit = timed(partial(rs.NeuralRegressor().fit, X, target))
        fit.predict(X[:5])
        took, prediction = timed(partial(fit.predict, X))
        print(
            f"defaults, {n:,} x 20: fit {first:.2f} s, again {second:.2f} s, predict {took:.3f} s; "
            f"MSE {rs.metrics.mse(y, prediction):.4f}"
        )


def accuracy():
    """Default settings on clipped intervals of 80% of the rows, beside Table 4's LM column."""
    paper = rs.experiments.paper_figures(4).query("method == 'lm'").set_index(["data", "q"])["mse"]

    def error(name, q, repeat):
        split = rs.experiments.paper_split(name, q, clip=True, run=repeat)
        fit = rs.NeuralRegressor().fit(split.development.X, split.development.intervals)
        return rs.metrics.mse(split.test.truth, fit.predict(split.test.X))

    errors = [np.mean([error(*cell, repeat) for repeat in range(5)]) for cell in paper.index]
    table = pd.DataFrame({"paper": paper, "ours": errors}).eval("ratio = ours / paper")
    ratio = np.exp(np.log(table["ratio"]).mean())
    print(table.round(3), f"\ngeometric mean {ratio:.3f}")
    return ratio


if __name__ == "__main__":
    parts = {job.__name__: job for job in (grid, single, stacked, scaling, accuracy)}
    rs.NeuralRegressor()  # imports count on neither side
    for part in sys.argv[1:] or parts:
        parts[part]()
