"""The four members. Each is cross-fitted to the same latent intervals, on the same folds.

A member has ``held_out``, the location of each held-out row, and is called for those of new rows.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..deep.backbones.mlp import MLP
from ..deep.training.cross_fitting import fit_folds, locations
from ..families import Bounds
from ..numerics.basis import blocks
from ..sampling.folds import Folds
from ..trees.boost_rounds import LEARNING_RATE, boost, tree_settings
from .covariates import Inputs
from .expectation_propagation import NORMAL, fit_features, inverse_root
from .kernel import Kernel

_MOST_LANDMARKS, _LEAST_LANDMARKS = 1000, 100
_SPARSE_WIDTHS = range(21, 1001)  # beyond, its cost in the cube of the width would dominate
_DEPTH = 5  # the other members already cover what shallow trees would add
_MOST_CELLS = 50_000_000  # of the kernel's features


@dataclass(frozen=True)
class Problem:
    """What the members are fitted to. ``kernel`` and ``log_scale`` come from the evidence."""

    inputs: Inputs
    ends: Bounds
    weight: Floats
    folds: Folds
    kernel: Kernel
    log_scale: float
    generator: np.random.Generator
    n_threads: int


class Linear:
    """Bayesian linear regression. On a wide table it expects that few columns matter."""

    def __init__(self, problem: Problem) -> None:
        X = problem.inputs.values
        (n, p), sparse = X.shape, X.shape[1] in _SPARSE_WIDTHS
        # A ridge keeps the slopes in the span of the rows, which may be the smaller space.
        span = np.linalg.qr(X.T)[0] if p > n and not sparse else np.eye(p)
        # So large a constant leaves the intercept almost free of the prior.
        features = np.column_stack([np.full(n, 10.0), X @ span])
        found, self.held_out = fit_features(
            features, problem.ends, problem.weight, problem.folds, problem.log_scale, 30, sparse
        )
        self.intercept, self.slopes = 10 * found[0], span @ found[1:]

    def __call__(self, inputs: Inputs, n_threads: int) -> Floats:
        return self.intercept + inputs.values @ self.slopes


class Process:
    """A Gaussian process, through its covariance with up to a thousand distinct rows."""

    def __init__(self, problem: Problem) -> None:
        inputs, kernel, n = problem.inputs, problem.kernel, len(problem.weight)
        most = np.clip(_MOST_CELLS // n, _LEAST_LANDMARKS, _MOST_LANDMARKS)
        drawn = problem.generator.permutation(n)[: 20 * most]
        distinct = np.unique(inputs.values[drawn], axis=0, return_index=True)[1]
        self.kernel = kernel
        self.landmarks = kernel.embed(inputs.take(drawn[np.sort(distinct)[:most]]))
        root = inverse_root(kernel.between(self.landmarks, self.landmarks), 1e-8)
        features = self._covariance_times(inputs, root.T)
        found, self.held_out = fit_features(
            features, problem.ends, problem.weight, problem.folds, problem.log_scale, 8
        )
        self.coefficients = root.T @ found

    def __call__(self, inputs: Inputs, n_threads: int) -> Floats:
        return self._covariance_times(inputs, self.coefficients)

    def _covariance_times(self, inputs: Inputs, right: Floats) -> Floats:
        product = np.empty((len(inputs.values), *right.shape[1:]))
        for rows in blocks(len(product), len(right)):
            embedded = self.kernel.embed(inputs.take(rows))
            product[rows] = self.kernel.between(embedded, self.landmarks) @ right
        return product


class Neural:
    """One perceptron a fold, on the columns as the kernel reshaped them."""

    def __init__(self, problem: Problem) -> None:
        self.kernel, folds = problem.kernel, problem.folds
        X = self.kernel.columns(problem.inputs)
        self.networks = fit_folds(
            X,
            problem.ends,
            folds.train,
            folds.test,
            problem.generator,
            family=NORMAL,
            backbone=MLP((64, 64)),
            n_jobs=problem.n_threads,
            epochs=int(np.clip(256_000 / len(X), 50, 300)),
            batch_size=128,
            learning_rate=0.005,
            schedule="cosine",
            weight_decay=0.1,
            averaging=0.05,
            patience=30,
        )
        self.held_out = folds.held_out(locations(self.networks, X))

    def __call__(self, inputs: Inputs, n_threads: int) -> Floats:
        return locations(self.networks, self.kernel.columns(inputs)).mean(axis=0)


class Trees:
    """The boosted trees of ``BoostedRegressor``."""

    def __init__(self, problem: Problem) -> None:
        settings = tree_settings(LEARNING_RATE, _DEPTH, problem.n_threads, problem.generator)
        self.trees = boost(problem.inputs.ranks, problem.ends, NORMAL, problem.folds, settings)
        self.held_out = self.trees.held_out

    def __call__(self, inputs: Inputs, n_threads: int) -> Floats:
        return self.trees.predict(inputs.ranks, n_threads)
