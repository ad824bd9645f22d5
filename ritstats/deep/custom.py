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

from .backbone import ArraySource, Backbone, Defaults, Items, Mode, PyTree, Source
from .mlp import Perceptron, table_defaults
from .steps import call

_CHECKED_BYTES = 2**24
_PROBE_ROWS = 4


class _RowWise(eqx.Module):
    """Calls a module on each row, and adds a linear layer if it has the wrong number of outputs."""

    module: Any
    head: Perceptron | None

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
        outputs, state = jax.vmap(one, out_axes=(0, None), axis_name="batch")(
            batch.astype(dtype), keys
        )
        return (outputs, state) if self.head is None else self.head(outputs, state, mode)


@eqx.filter_jit
def _probe(module: Any, state: PyTree, rows: Any) -> jax.Array:
    mode = Mode(False, jnp.ones(len(rows), bool), jax.random.key(0), jnp.float32)
    return call(_RowWise(module, None), rows, state, mode)[0]


@dataclass(frozen=True)
class Custom(Backbone):
    """A module that maps one row to a vector, or a function from a key to such a module."""

    module: Any
    row_shape: tuple[int, ...] = ()

    tabular = True

    def learn(self, items: Items) -> Self:
        return replace(self, row_shape=items.columns[0].shape[1:])

    def read(self, items: Items) -> Source:
        (values,) = items.columns
        if values.shape[1:] != self.row_shape:
            raise ValueError(
                f"X must be one array. The module was fitted on rows of shape {self.row_shape}, "
                f"and these have shape {values.shape[1:]}."
            )
        if values.dtype.kind not in "fiub":
            raise ValueError(f"X must hold numbers; got an array of {values.dtype}.")
        if values.dtype.kind == "f":
            step = _CHECKED_BYTES // (values[:1].nbytes + 1) + 1
            parts = (values[first : first + step] for first in range(0, len(values), step))
            finite = np.concatenate([np.isfinite(p).reshape(len(p), -1).all(1) for p in parts])
            if not finite.all():
                raise ValueError(
                    f"X is NaN or infinite in {items.name_rows(~finite)}. Correct or remove them."
                )
        return ArraySource(values)

    def defaults(self, n_rows: int) -> Defaults:
        return table_defaults(n_rows, learning_rate=0.005, n_models=1)

    def build(
        self, example: PyTree, n_outputs: int, key: jax.Array, *, weights: bool = True
    ) -> tuple[_RowWise, PyTree]:
        module = self.module if isinstance(self.module, eqx.Module) else self.module(key)
        if not isinstance(module, eqx.Module):
            raise ValueError(
                "A function given as backbone must return an Equinox module for a key; it "
                f"returned a {type(module).__name__}."
            )
        state: Any
        module, state = eqx.nn.make_with_state(lambda made: made)(module)
        state = state if jax.tree.leaves(state) else None
        mode = Mode(False, jnp.ones(1, bool), key, jnp.float32)
        try:
            outputs, _ = eqx.filter_eval_shape(_RowWise(module, None), example, state, mode)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The backbone cannot be called on one row of X, of shape {example.shape[1:]} (a "
                f"factor has one column for each level but the first): {error}"
            ) from error
        width = outputs.shape[1]
        head = None if width == n_outputs else Perceptron(width, (), n_outputs, key)
        return _RowWise(module, head), state

    def fingerprint(self, network: _RowWise, state: PyTree) -> list[float]:
        """The module's first outputs for some fixed rows."""
        shape = (_PROBE_ROWS, *self.row_shape)
        rows = np.sin(np.arange(1, prod(shape) + 1)).reshape(shape).astype(np.float32)
        rows[::2] = np.abs(rows[::2])  # for a module that needs positive inputs
        return np.asarray(_probe(network.module, state, rows))[:, :2].ravel().tolist()

    def to_json(self) -> dict[str, Any]:
        # Code is not stored. Its outline tells the checkpoints of two modules apart.
        outline = re.sub(r" at 0x\w+", "", eqx.tree_pformat(self.module))
        return {"module": outline, "row_shape": self.row_shape}
