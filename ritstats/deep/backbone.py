"""What the training loop asks of a backbone.

A backbone is a frozen dataclass of settings. A fit calls, in order:

1. ``find_ids`` for a table, and ``learn(items)``, for a copy that knows what it needs of the data,
   such as a vocabulary;
2. ``read(items)``, for a ``Source`` of batches (and again at every prediction);
3. ``encoder()``, whose features, if there is one, are computed once and replace the source;
4. ``build(...)``, once for each model, and ``rates(network)``.

A network is an Equinox module, called on a whole batch as
``outputs, state = network(batch, state, mode)``. The outputs have shape (rows, n_outputs) and are
in standard units, so they should start near 0. ``state`` is any pytree of arrays that changes
without a gradient, such as batch-norm statistics, or None. Whatever in a network is not an array
must be hashable and compare equal between fits, or each fit compiles again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from ..arrays import Positions

PyTree = Any
Network = Any


class Mode(NamedTuple):
    """How a network is being run.

    Attributes
    ----------
    training : bool
        Whether to augment, drop out and update the state. It is a Python bool.
    mask : array of shape (rows,)
        False on the rows that fill up a short batch. They repeat a real row, and must not count
        in any statistic of the batch.
    key : PRNG key
        New at each training step.
    dtype : dtype
        What to compute in: float32 or bfloat16. Weights are kept in float32, so the network casts
        them. The loop casts the outputs back.
    """

    training: bool
    mask: jax.Array
    key: jax.Array
    dtype: Any


def precision(dtype: Any) -> AbstractContextManager[Any]:
    """By default a GPU would round the factors of a float32 product to 10 bits."""
    return jax.default_matmul_precision("highest" if np.dtype(dtype) == np.float32 else "default")


def call(network: Network, inputs: PyTree, state: PyTree, mode: Mode) -> tuple[jax.Array, PyTree]:
    """A network's outputs in float32, and its new state."""
    with precision(mode.dtype):
        outputs, state = network(inputs, state, mode)
    return outputs.astype(np.float32), state


@dataclass(frozen=True)
class Items:
    """The user's X, less the rows that are left out.

    Attributes
    ----------
    columns : list of arrays
        Each has one entry a row, and none is missing. A numeric array of three or more dimensions
        is one column, and is not copied: if rows are left out, it comes as ``KeptRows``. All else
        comes as 1-D object arrays: one for a list or a Series, and one for each column of a frame,
        term of a formula, or member of a pair of texts.
    name_rows : callable
        From a mask or positions to words such as "rows 3, 7", as the user numbers them.
    """

    columns: Sequence[np.ndarray]
    name_rows: Callable[[Any], str]

    def __len__(self) -> int:
        return len(self.columns[0])


class KeptRows:
    """Some rows of an array, which are read only when indexed, since it may be mapped from disk."""

    def __init__(self, array: np.ndarray, rows: Positions) -> None:
        self.array, self.rows = array, rows
        self.dtype, self.ndim, self.shape = array.dtype, array.ndim, (len(rows), *array.shape[1:])
        self.nbytes = array[:1].nbytes * len(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.array[self.rows[rows]]


class Source(ABC):
    """Checked inputs, from which batches are drawn.

    Attributes
    ----------
    resident : bool
        Whether ``load`` may be called once on all rows, and the result kept on the device.
        Otherwise each batch is loaded when needed, a few ahead, on another thread.
    lengths : array of shape (n,) or None
        Where rows differ in length. Rows of like length are then batched together, and ``load``
        pads to one of a few lengths, each of which compiles once. Such a source is not resident.
    packs : bool
        Whether ``load_batches`` lays rows end to end instead, so that batches should have like
        sums of lengths.
    """

    resident: bool = False
    packs: bool = False
    lengths: np.ndarray | None = None

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def load(self, rows: Positions) -> PyTree:
        """NumPy arrays whose first axis follows ``rows``, which can hold repeats."""

    def load_batches(self, rows: Positions, n_devices: int) -> PyTree:
        """One training batch for each row of ``rows``. The devices share each second axis."""
        return jax.tree.map(
            lambda leaf: leaf.reshape(*rows.shape, *leaf.shape[1:]), self.load(rows.ravel())
        )

    def sweep(self, size: int) -> list[tuple[Positions, Callable[[], PyTree]]]:
        """All rows in batches for a trained network: the row of each output, and a loader.

        An output that only fills up its batch has the row -1.
        """
        order = np.arange(len(self)) if self.lengths is None else np.argsort(self.lengths)
        batches = (order[first : first + size] for first in range(0, len(order), size))
        return [
            (
                np.append(rows, np.full(size - len(rows), -1)),
                partial(self.load, np.resize(rows, size)),
            )
            for rows in batches
        ]


class ArraySource(Source):
    """Arrays in memory, or mapped from disk. Up to 1 GiB of them stay on the device."""

    def __init__(self, arrays: PyTree) -> None:
        self.arrays = arrays
        self.resident = sum(leaf.nbytes for leaf in jax.tree.leaves(arrays)) <= 2**30

    def __len__(self) -> int:
        return len(jax.tree.leaves(self.arrays)[0])

    def load(self, rows: Positions) -> PyTree:
        return jax.tree.map(lambda leaf: np.asarray(leaf[rows]), self.arrays)


@dataclass(frozen=True)
class Defaults:
    """A backbone's values for the arguments of ``NeuralRegressor`` that the user leaves as None.

    Attributes
    ----------
    schedule : {"cosine", "constant"}
        "cosine" rises over the first 5% of the steps, then falls to 0.
    weight_decay : float
        AdamW's, on weights of two or more dimensions.
    patience : int or None
        Epochs without a better validation loss before a model stops; None runs them all.
    averaging : float
        Validate and keep a moving average of the weights (not of the state), over about this
        share of all steps; 0 for none.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    schedule: str = "cosine"
    weight_decay: float = 0.0
    patience: int | None = None
    n_models: int = 1
    validation_fraction: float = 0.1
    averaging: float = 0.0


@dataclass(frozen=True)
class Backbone(ABC):
    """Base of the backbones' settings. See the module's description."""

    #: Whether X is a table. ``Items`` then holds one float32 matrix of standardised covariates.
    tabular: ClassVar[bool] = False

    def find_ids(self, table: np.ndarray) -> tuple[int, ...]:
        """The columns of a table that the network reads as ids, and that are not standardised."""
        return ()

    def learn(self, items: Items) -> Self:
        """A copy, by ``dataclasses.replace``, with whatever is fixed by the training inputs."""
        return self

    @abstractmethod
    def read(self, items: Items) -> Source:
        """Check the inputs. An error names the rows."""

    @abstractmethod
    def defaults(self, n_rows: int) -> Defaults:
        """How to train on this many rows. Called on the learned copy."""

    def encoder(self, *, weights: bool = True) -> tuple[Network, PyTree] | None:
        """A frozen network and its state, from batches to features of shape (rows, d), or None.

        ``weights`` is as for ``build``.
        """
        return None

    @abstractmethod
    def build(
        self, example: PyTree, n_outputs: int, key: jax.Array, *, weights: bool = True
    ) -> tuple[Network, PyTree]:
        """A new network and its state.

        ``example`` gives the shapes and types of a batch of one row (of features, if there is an
        encoder), as ``jax.ShapeDtypeStruct``. With ``weights=False`` a saved model is about to
        replace every array, so nothing may be downloaded or read, and only shapes matter.
        """

    def rates(self, network: Network) -> PyTree:
        """A multiple of the learning rate for each leaf, as Python floats; 0 freezes the leaf.

        A prefix of the network's tree will do. Only floating-point arrays ever train.
        """
        return 1.0

    def fingerprint(self, network: Network, state: PyTree) -> list[float]:
        """Numbers that tell two networks apart where the settings cannot, as with a user's code."""
        return []

    def to_json(self) -> dict[str, Any]:
        """All that ``from_json`` needs, learned fields included, as JSON's own types."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_json(cls, settings: dict[str, Any]) -> Self:
        """The inverse of ``to_json``. Lists become tuples."""
        return cls(**{name: _as_tuples(value) for name, value in settings.items()})


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
