"""The way from a backbone's inputs to the outputs of trained networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..arrays import Floats, Positions
from ..data.design import RowNamer
from ..devices import nearest_device
from ..progress import progress_bar
from .backbone import ArraySource, Backbone, Items, Mode, Network, PyTree, Source, call
from .random_keys import as_key
from .training.batches import power_of_two, prefetch
from .training.devices import Placement
from .training.parameters import Layout

_TABLE_BATCH = 2048
_LEAST_BATCH = 8
_BLOCK = 2**14
_SAMPLED_ROWS = 2048
_ORDINARY = 8.0  # standard deviations


@dataclass(frozen=True)
class Scaler:
    """Standardises columns in float64. One that was constant becomes 0.

    A wild value would flatten the rest of its column, or swamp the network. So it counts little
    in the mean and deviation, and its distance beyond the ordinary is logged.
    """

    centre: Floats
    factor: Floats
    ids: tuple[int, ...] = ()  # columns that pass unchanged; as integers if there are no others

    @classmethod
    def learn(cls, matrix: Floats, weight: Floats | None, ids: tuple[int, ...] = ()) -> "Scaler":
        share = np.ones(len(matrix)) if weight is None else weight
        share = share / share.sum()
        low, high = _fences(matrix)
        span = np.where(high > low, high - low, 1.0)
        sums, two_valued = np.zeros((2, matrix.shape[1])), np.ones(matrix.shape[1], bool)
        for first in range(0, len(matrix), _BLOCK):
            block = (matrix[first : first + _BLOCK].clip(low, high) - low) / span
            sums += [share[first : first + _BLOCK] @ power for power in (block, block**2)]
            two_valued &= ((block == 0) | (block == 1)).all(axis=0)
        # Dividing a rare indicator by its standard deviation would make it a huge input.
        deviation = np.where(two_valued, 0.5, np.sqrt(np.maximum(sums[1] - sums[0] ** 2, 1e-12)))
        return cls(low + span * sums[0], (high > low) / (span * deviation), ids)

    def __call__(self, matrix: Floats, name_rows: RowNamer) -> np.ndarray:
        if 0 < len(self.ids) == matrix.shape[1]:
            if (wrong := ((matrix % 1 != 0) | (np.abs(matrix) >= 2**31)).any(axis=1)).any():
                raise ValueError(
                    "The backbone reads ids, which must be whole numbers below 2³¹, but X has "
                    f"other values in {name_rows(wrong)}. Number the ids from 0."
                )
            return matrix.astype(np.int32)
        scaled = np.empty(matrix.shape, np.float32)
        for first in range(0, len(matrix), _BLOCK):
            block = (matrix[first : first + _BLOCK] - self.centre) * self.factor
            wild = np.abs(block) > _ORDINARY
            excess = np.abs(block[wild]) - _ORDINARY
            block[wild] = np.copysign(_ORDINARY + np.log1p(excess), block[wild])
            scaled[first : first + _BLOCK] = block
        scaled[:, self.ids] = matrix[:, self.ids]
        return scaled

    def scale_last(self, items: Items) -> Items:
        """The items with their matrix, which comes after any texts, standardised."""
        *texts, matrix = items.columns
        return Items([*texts, self(matrix, items.name_rows)], items.name_rows)


def _fences(matrix: Floats) -> tuple[Floats, Floats]:
    """Each column's range, cut off at three times the span of its middle 95% beyond that."""
    some = matrix[:: len(matrix) // _SAMPLED_ROWS + 1]
    first, last = np.quantile(some, [0.025, 0.975], axis=0, method="nearest")
    reach = np.where(last > first, 3 * (last - first), np.inf)
    low, high = first - reach, last + reach
    return np.maximum(matrix.min(axis=0), low), np.minimum(matrix.max(axis=0), high)


@dataclass(frozen=True)
class Networks:
    """Trained networks, with all that comes before them. Every array is on the host.

    Attributes
    ----------
    device : str or None
        The name of the device that encodes and predicts; None for the default.
    columns : Scaler or None
        For a table.
    members : list
        The network and state of each model.
    widening : list of float
        Under the likelihood, what each model adds to its second output.
    example : pytree
        The shapes and types of one row of the members' input.
    """

    backbone: Backbone
    dtype: str
    batch_size: int
    device: str | None = None
    columns: Scaler | None = None
    encoder: tuple[Network, PyTree] | None = None
    members: Sequence[tuple[Network, PyTree]] = ()
    example: PyTree = None
    widening: Sequence[float] = ()

    def read(self, items: Items) -> Source:
        """The members' inputs."""
        if self.columns is not None:
            items = self.columns.scale_last(items)
        return self.encode(self.backbone.read(items))

    def encode(self, source: Source) -> Source:
        """The frozen encoder's features, where there is one."""
        if self.encoder is None:
            return source
        return ArraySource(self._run([self.encoder], source, self.batch_size, "Encoding")[0])

    def outputs(self, items: Items) -> Floats:
        """An array of shape (models, rows, outputs), in standard units."""
        return self.outputs_of(self.read(items), items.name_rows)

    def outputs_of(self, source: Source, name_rows: RowNamer) -> Floats:
        """The same, for inputs that have been read."""
        is_table = source.lengths is None and (self.columns or self.encoder) is not None
        size = None if is_table else self.batch_size
        found = self._run(self.members, source, size, "Predicting").astype(float)
        if (wrong := ~np.isfinite(found).all(axis=(0, 2))).any():
            raise ValueError(
                f"The network has no finite output in {name_rows(wrong)}. Look for extreme "
                "inputs there."
            )
        if any(self.widening):
            found[..., 1] += np.array(self.widening)[:, None]
        return found

    def _run(
        self, models: Sequence[tuple[Network, PyTree]], source: Source, size: int | None, label: str
    ) -> np.ndarray:
        """Each model's outputs in every row. A table has one batch size, so it compiles once."""
        n_rows, placement = len(source), Placement.read(self.device and nearest_device(self.device))
        size = _TABLE_BATCH if size is None else min(size, max(power_of_two(n_rows), _LEAST_BATCH))
        layout = Layout.of(models[0][0], 0.0)
        arrays = placement.put([(layout.split(network)[1], state) for network, state in models])
        batches = source.sweep(size)

        def load(batch: tuple[Positions, Callable[[], PyTree]]) -> tuple[Positions, PyTree]:
            rows, read = batch
            return rows, placement.put((read(), rows >= 0))

        with placement.as_default():
            found, key = None, as_key(0)
        with progress_bar(len(batches), label) as bar:
            for rows, batch in (prefetch if len(batches) > 1 else map)(load, batches):
                each = [_apply(layout, self.dtype, *own, *batch, key) for own in arrays]
                if found is None:
                    found = np.empty((len(models), n_rows, each[0].shape[1]), np.float32)
                for model, outputs in enumerate(each):
                    found[model, rows[rows >= 0]] = np.asarray(outputs)[rows >= 0]
                bar.update()
        return np.asarray(found)


@partial(jax.jit, static_argnums=(0, 1))
def _apply(
    layout: Layout, dtype: str, arrays: list, state: PyTree, batch: PyTree, mask: Any, key: Any
) -> jax.Array:
    return call(layout.join([], arrays), batch, state, Mode(False, mask, key, jnp.dtype(dtype)))[0]
