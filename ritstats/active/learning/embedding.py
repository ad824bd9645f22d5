"""Texts and images as vectors, from a pretrained backbone or from the user's own function."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...data.design import Table
from ...data.frames import select_columns

_BATCH_SIZE = 32


@dataclass(frozen=True)
class Embedding:
    """The pool's vectors for a column of texts or images, or for a pair of columns of texts."""

    columns: list[Any]
    encoder: Any  # a function, or deep.networks.Networks
    vectors: Floats

    @classmethod
    def learn(cls, frame: pd.DataFrame, columns: list[Any], backbone: Any) -> "Embedding":
        if not callable(backbone) or isinstance(backbone, type):
            backbone = _frozen_networks(backbone, frame, columns)
        empty = cls(columns, backbone, np.empty(0))
        return replace(empty, vectors=empty.of(frame))

    def extended(self, frame: pd.DataFrame) -> "Embedding":
        """With the vectors of more rows."""
        return replace(self, vectors=np.vstack([self.vectors, self.of(frame)]))

    def of(self, frame: pd.DataFrame) -> Floats:
        """The vectors of any rows."""
        if callable(self.encoder):
            found = self.encoder(*(cells.tolist() for cells in _cells(frame, self.columns)))
        else:
            found = self.encoder.read(_items(frame, self.columns)).load(np.arange(len(frame)))
        vectors = np.asarray(found, float)
        if vectors.ndim != 2 or len(vectors) != len(frame) or not np.isfinite(vectors).all():
            raise ValueError(
                f"The backbone must give a vector of finite numbers for each of the {len(frame):,} "
                f"rows; got shape {vectors.shape}."
            )
        return vectors

    def as_frame(self, vectors: Floats, index: pd.Index) -> pd.DataFrame:
        name = "+".join(map(str, self.columns))
        return pd.DataFrame(vectors, index, [f"{name}[{j}]" for j in range(vectors.shape[1])])


def learn_embeddings(frame: pd.DataFrame, backbone: Any) -> list[Embedding]:
    """One backbone reads every column; a dict has one for each column that it names."""
    if not isinstance(backbone, Mapping):
        return [Embedding.learn(frame, list(frame.columns), backbone)]
    return [
        Embedding.learn(frame, list(name) if isinstance(name, tuple) else [name], each)
        for name, each in backbone.items()
    ]


def _cells(frame: pd.DataFrame, names: list[Any]) -> list[np.ndarray]:
    columns = select_columns(frame, names)
    for name, column in columns.items():
        if (lacking := column.isna().to_numpy()).any():
            raise ValueError(
                f"Column {name!r} goes to a backbone, but is missing in "
                f"{Table(frame).name_rows(lacking)}. Fill it in, or leave out those rows."
            )
    return [column.to_numpy(object) for column in columns.values()]


def _items(frame: pd.DataFrame, names: list[Any]) -> Any:
    from ...deep.backbone import Items

    return Items(_cells(frame, names), Table(frame).name_rows)


def _frozen_networks(backbone: Any, frame: pd.DataFrame, names: list[Any]) -> Any:
    import jax

    from ...deep.arguments import read_backbone
    from ...deep.networks import Networks
    from ...devices import on_device

    settings: Any = read_backbone(backbone)
    if not getattr(settings, "pretrained", False):
        raise ValueError(
            'backbone must be pretrained, such as "minilm" for texts or "resnet18" for images, or '
            f"a function from a list of inputs to their vectors; got {backbone!r}."
        )
    if any(map(pd.api.types.is_numeric_dtype, frame[frame.columns.intersection(names)].dtypes)):
        raise ValueError(
            "The backbone reads texts or images, but X has other columns too. Name the one that it "
            f"should read, as in backbone={{'review': {backbone!r}}}."
        )
    untuned = {"tuned_layers": None} if hasattr(settings, "tuned_layers") else {}
    settings = replace(settings, frozen=True, **untuned).learn(_items(frame, names))
    with on_device("cpu"):  # the weights wait on the host
        encoder = jax.device_get(settings.encoder())
    return Networks(settings, "float32", _BATCH_SIZE, encoder=encoder)
