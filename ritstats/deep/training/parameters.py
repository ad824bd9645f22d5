"""A network taken apart into arrays that train, arrays that do not, and the rest."""

from dataclasses import dataclass
from math import prod
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ..backbone import Network, PyTree

_LARGEST_FLAT = 2**17


@dataclass(frozen=True)
class Layout:
    """How to take networks of one shape apart and put them together. It holds no weights.

    The weights of a small network train as one vector, so that the optimiser costs a few
    operations and not a few for each layer.

    Attributes
    ----------
    others : tuple
        The leaves that are not arrays, with None in place of the arrays.
    shapes : tuple
        The shape of each leaf that is an array, else None.
    rates : tuple of float
        Each leaf's multiple of the learning rate; 0 if it does not train.
    """

    structure: Any
    others: tuple[Any, ...]
    shapes: tuple[Any, ...]
    rates: tuple[float, ...]

    @classmethod
    def of(cls, network: Network, rates: PyTree = 1.0) -> "Layout":
        leaves, structure = jax.tree.flatten(network)
        each = jax.tree.leaves(jax.tree.broadcast(rates, network))
        pairs = zip(leaves, each, strict=True)
        return cls(
            structure,
            tuple(None if eqx.is_array(leaf) else leaf for leaf in leaves),
            tuple(leaf.shape if eqx.is_array(leaf) else None for leaf in leaves),
            tuple(float(rate) if eqx.is_inexact_array(leaf) else 0.0 for leaf, rate in pairs),
        )

    @property
    def trained(self) -> list[tuple[tuple[int, ...], float]]:
        """The shape and rate of each leaf that trains."""
        return [(shape, rate) for shape, rate in zip(self.shapes, self.rates, strict=True) if rate]

    @property
    def n_weights(self) -> int:
        return sum(prod(shape) for shape, _ in self.trained)

    @property
    def flat(self) -> bool:
        return self.n_weights <= _LARGEST_FLAT

    def split(self, network: Network) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The weights that train and the fixed arrays, on the host."""
        leaves = zip(jax.tree.leaves(network), self.shapes, self.rates, strict=True)
        arrays = [(np.asarray(leaf), rate) for leaf, shape, rate in leaves if shape is not None]
        weights = [leaf.astype(np.float32, copy=False) for leaf, rate in arrays if rate]
        return self._pack(weights), [leaf for leaf, rate in arrays if not rate]

    def join(self, weights: list[Any], fixed: list[Any]) -> Network:
        """The inverse of ``split``, for NumPy's arrays or JAX's."""
        if self.flat and weights:
            shapes = [shape for shape, _ in self.trained]
            cuts = np.cumsum([prod(shape) for shape in shapes])[:-1]
            split: Any = np.split if isinstance(weights[0], np.ndarray) else jax.numpy.split
            parts = zip(split(weights[0], cuts), shapes, strict=True)
            weights = [part.reshape(shape) for part, shape in parts]
        trained, frozen = iter(weights), iter(fixed)
        return self.structure.unflatten(
            other if shape is None else next(trained if rate else frozen)
            for other, shape, rate in zip(self.others, self.shapes, self.rates, strict=True)
        )

    def step_sizes(self) -> list[Any]:
        """The multiple of the learning rate, for each array of weights."""
        return self._by_weight([rate for _, rate in self.trained])

    def decays(self) -> list[Any]:
        """1 where weight decay applies and 0 on biases and gains, for each array of weights."""
        return self._by_weight([float(len(shape) > 1) for shape, _ in self.trained])

    def _by_weight(self, values: list[float]) -> list[Any]:
        if not self.flat:
            return values
        pairs = zip(self.trained, values, strict=True)
        return self._pack([np.full(shape, value, np.float32) for (shape, _), value in pairs])

    def _pack(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        if self.flat and arrays:
            return [np.concatenate([array.ravel() for array in arrays])]
        return arrays
