"""Networks and checkpoints in the files of ``storage.archive``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import numpy as np

from ...storage import archive as files
from ..backbone import PyTree

FORMAT_VERSION = 2
_FORMAT = "ritstats.NeuralRegressor"
_KINDS = {
    "model": "a saved model, which NeuralRegressor.load opens",
    "checkpoint": "the checkpoint of a training run, which a fit with checkpoint= resumes",
}


def write(path: Path, kind: str, header: dict[str, Any], tree: PyTree) -> None:
    """Store the header and the arrays in ``tree``. A write that fails leaves the old file whole."""
    own = {"format": _FORMAT, "version": FORMAT_VERSION, "kind": kind}
    files.write(path, own | header, arrays_of(tree))


def arrays_of(tree: PyTree) -> list[Any]:
    return [leaf for leaf in jax.tree.leaves(tree) if eqx.is_array(leaf)]


def read(path: Path, kind: str) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The header and arrays of a file of this kind."""
    header, arrays = files.read(path, _FORMAT, FORMAT_VERSION, "NeuralRegressor")
    if header["kind"] != kind:
        raise ValueError(f"{path} is {_KINDS[header['kind']]}; expected {_KINDS[kind]}.")
    return header, arrays


def agree(found: str | list[float], stored: str | list[float]) -> bool:
    """Whether two hashes are equal, or two lists of outputs as close as on two processors."""
    if isinstance(found, str) or len(found) != len(stored):
        return found == stored
    return np.allclose(found, stored, rtol=1e-3, atol=1e-4, equal_nan=True)


def fill_in(tree: PyTree, arrays: Sequence[np.ndarray], path: Path) -> PyTree:
    """``tree`` with its arrays replaced by those that were read from ``path``."""
    leaves, structure = jax.tree.flatten(tree)
    if [leaf.shape for leaf in leaves if eqx.is_array(leaf)] != [each.shape for each in arrays]:
        raise ValueError(
            f"The weights in {path} have other shapes than those of this backbone. Use the "
            "backbone that the file was made with. If it is that one, the file is damaged."
        )
    stored = iter(arrays)
    return jax.tree.unflatten(structure, [next(stored) if eqx.is_array(x) else x for x in leaves])
