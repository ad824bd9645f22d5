"""The user's own Equinox module as a backbone."""

import inspect
import re
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import checkify

from ..backbone import ArraySource, Backbone, Defaults, Items, Mode, PyTree, Source, call
from ..random_keys import as_key
from .mlp import Perceptron, table_defaults

_CHECKED_BYTES = 2**24
_PROBE_ROWS = 4
_COLUMNS_AT_ONCE = 64


class _RowWise(eqx.Module):
    """Calls a module on each row, and adds a linear layer if it has the wrong number of outputs."""

    module: Any
    head: Perceptron | None
    reads_ids: bool = eqx.field(static=True, default=False)

    def __call__(self, batch: jax.Array, state: PyTree, mode: Mode) -> tuple[jax.Array, PyTree]:
        module = eqx.nn.inference_mode(self.module, not mode.training)
        # Running statistics are float32, and Equinox's layers need their weights to match them.
        dtype = mode.dtype if state is None else jnp.float32
        module = jax.tree.map(lambda x: x.astype(dtype) if eqx.is_inexact_array(x) else x, module)
        takes_key = "key" in inspect.signature(module.__call__).parameters

        def one(row: jax.Array, key: jax.Array) -> tuple[jax.Array, PyTree]:
            options = {"key": key} if takes_key else {}
            if state is None:
                return jnp.ravel(module(row, **options)), None
            outputs, changed = module(row, jax.tree.map(jnp.asarray, state), **options)
            return jnp.ravel(outputs), changed

        keys = jax.random.split(mode.key, len(batch))
        batch = batch if self.reads_ids else batch.astype(dtype)
        outputs, state = jax.vmap(one, out_axes=(0, None), axis_name="batch")(batch, keys)
        return (outputs, state) if self.head is None else self.head(outputs, state, mode)


@eqx.filter_jit
def _probe(module: Any, state: PyTree, rows: Any) -> jax.Array:
    mode = Mode(False, jnp.ones(len(rows), bool), jax.random.key(0), jnp.float32)
    return call(_RowWise(module, None, reads_ids=True), rows, state, mode)[0]


def _wave(shape: tuple[int, ...]) -> np.ndarray:
    return np.sin(np.arange(1, prod(shape) + 1)).reshape(shape).astype(np.float32)


def _takes(module: Any, state: PyTree, rows: np.ndarray) -> bool:
    try:
        eqx.filter_eval_shape(_probe, module, state, rows)
    except (AssertionError, IndexError, TypeError, ValueError):
        return False
    return True


@eqx.filter_jit
def _look_up(module: Any, state: PyTree, row: Any) -> checkify.Error:
    """JAX would silently read the last entry of an embedding for any id beyond it."""
    return checkify.checkify(lambda x: _probe(module, state, x), checkify.index_checks)(row)[0]


@dataclass(frozen=True)
class Custom(Backbone):
    """A module that maps one row to a vector, or a function from a key to such a module."""

    module: Any
    row_shape: tuple[int, ...] = ()
    reads_ids: bool = False

    tabular = True

    def find_ids(self, table: np.ndarray) -> tuple[int, ...]:
        """The columns of whole numbers in which the module takes no fraction, or ignores one.

        The cells of an array of three or more dimensions count as one column.
        """
        is_table, shape = table.ndim == 2, table.shape[1:]
        whole = np.flatnonzero((table % 1 == 0).all(0) if is_table else table.dtype.kind in "iu")
        if not len(whole):
            return ()
        module, state = self._make(as_key(0))
        ones = np.ones((_COLUMNS_AT_ONCE if is_table else 1, *shape), np.float32)
        if not _takes(module, state, ones):
            return tuple(whole.tolist()) if _takes(module, state, ones.astype(np.int32)) else ()

        def filled(leaf: Any) -> Any:  # a layer that starts at 0 would ignore everything
            is_blank = eqx.is_inexact_array(leaf) and not np.any(leaf)
            return _wave(leaf.shape).astype(leaf.dtype) / 10 if is_blank else leaf

        module, ids = jax.tree.map(filled, module), []
        expected = np.asarray(_probe(module, state, ones))
        for columns in np.array_split(whole, -(-len(whole) // len(ones))):
            rows = ones.copy()
            rows[(np.arange(len(columns)), columns) if is_table else ...] += 0.25
            is_same = (np.asarray(_probe(module, state, rows)) == expected).all(axis=1)
            ids += columns[is_same[: len(columns)]].tolist()
        return tuple(ids)

    def learn(self, items: Items) -> Self:
        values = items.columns[0]
        return replace(self, row_shape=values.shape[1:], reads_ids=bool(self.find_ids(values)))

    def read(self, items: Items) -> Source:
        (values,) = items.columns
        if values.shape[1:] != self.row_shape:
            raise ValueError(
                f"X must be one array. The module was fitted on rows of shape {self.row_shape}, "
                f"and these have shape {values.shape[1:]}."
            )
        if values.dtype.kind not in "fiub":
            raise ValueError(f"X must hold numbers; got an array of {values.dtype}.")
        step = _CHECKED_BYTES // (values[:1].nbytes + 1) + 1
        blocks = [slice(first, first + step) for first in range(0, len(values), step)]
        if values.dtype.kind == "f":
            cells = tuple(range(1, values.ndim))
            finite = np.concatenate([np.isfinite(values[rows]).all(cells) for rows in blocks])
            if not finite.all():
                raise ValueError(
                    f"X is NaN or infinite in {items.name_rows(~finite)}. Correct or remove them."
                )
        if self.reads_ids:
            largest = np.max([values[rows].max(axis=0) for rows in blocks], axis=0)
            if _look_up(*self._make(as_key(0)), largest[None]).get():
                raise ValueError(
                    f"X has ids up to {largest.max():.0f}, and some lie beyond the backbone's "
                    "embedding. Number the ids from 0, or make the embedding larger."
                )
        return ArraySource(values)

    def defaults(self, n_rows: int) -> Defaults:
        return table_defaults(n_rows, learning_rate=0.005, n_models=1)

    def build(
        self, example: PyTree, n_outputs: int, key: jax.Array, *, weights: bool = True
    ) -> tuple[_RowWise, PyTree]:
        module, state = self._make(key)
        mode = Mode(False, jnp.ones(1, bool), key, jnp.float32)
        try:
            outputs, _ = eqx.filter_eval_shape(
                _RowWise(module, None, self.reads_ids), example, state, mode
            )
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The backbone cannot be called on one row of X, of shape {example.shape[1:]} (a "
                "factor has one column for each level but the first, and an id among other "
                f"numbers needs .astype(int)): {error}"
            ) from error
        width = outputs.shape[1]
        head = None if width == n_outputs else Perceptron(width, (), n_outputs, key)
        return _RowWise(module, head, self.reads_ids), state

    def _make(self, key: jax.Array) -> tuple[Any, PyTree]:
        module = self.module if isinstance(self.module, eqx.Module) else self.module(key)
        if not isinstance(module, eqx.Module):
            raise ValueError(
                "A function given as backbone must return an Equinox module for a key; it "
                f"returned a {type(module).__name__}."
            )
        module, state = eqx.nn.make_with_state(lambda made: made)(module)
        return module, state if jax.tree.leaves(state) else None

    def fingerprint(self, network: _RowWise, state: PyTree) -> list[float]:
        """The module's first outputs for some fixed rows."""
        rows = _wave((_PROBE_ROWS, *self.row_shape))
        rows[::2] = np.abs(rows[::2])  # for a module that needs positive inputs
        if self.reads_ids and not _takes(network.module, state, rows):
            rows = (rows > 0.5).astype(np.int32)
        return np.asarray(_probe(network.module, state, rows))[:, :2].ravel().tolist()

    def to_json(self) -> dict[str, Any]:
        # Code is not stored. Its outline tells the checkpoints of two modules apart.
        outline = re.sub(r" at 0x\w+", "", eqx.tree_pformat(self.module))
        return {"module": outline, "row_shape": self.row_shape, "reads_ids": self.reads_ids}
