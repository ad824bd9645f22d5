"""NumPy, SciPy and pandas values with their exact types. Arrays are kept beside the JSON."""

from datetime import date
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from .values import Values


def _objects(shape: tuple[int, ...], items: list[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items)).reshape(shape)


def _frame(columns: list[Any], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    series = {j: pd.Series(each, dtype=each.dtype) for j, each in enumerate(columns)}
    return pd.DataFrame(series, range(len(index))).set_axis(index).set_axis(names, axis=1)


def _sparse(layout: str, *parts: Any) -> Any:
    return sparse.csr_array(parts[:3], shape=parts[3]).asformat(layout)


_FROM_PARTS: dict[str, Any] = {
    "scalar": lambda dtype, item: np.dtype(dtype).type(item),
    "set": lambda *items: set(items),
    "slice": slice,
    "range": range,
    "date": date.fromordinal,
    "bytes": lambda array: array.tobytes(),
    "objects": _objects,
    "sparse": _sparse,
    "factor": pd.Categorical.from_codes,
    "column": lambda dtype, items: pd.array(items, dtype=dtype),
    "series": lambda values, index, name: pd.Series(values, index, values.dtype, name),
    "frame": _frame,
    "labels": lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    "levels": lambda names, *levels: pd.MultiIndex.from_arrays(levels, names=names),
}


def _values(column: pd.Series | pd.Index) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def _parts(value: Any) -> tuple[Any, ...] | None:
    """The name in ``_FROM_PARTS`` of a value's type, and the arguments that rebuild it."""
    match value:
        case np.number() | np.bool_():
            return "scalar", value.dtype.name, value.item()
        case set():
            return "set", *sorted(value, key=str)
        case slice() | range():
            return type(value).__name__, value.start, value.stop, value.step
        case date() if type(value) is date:
            return "date", value.toordinal()
        case bytes():
            return "bytes", np.frombuffer(value, np.uint8)
        case np.ndarray() if value.dtype == object:
            return "objects", value.shape, list(value.flat)
        case sparse.sparray():
            rows = sparse.csr_array(value)
            return "sparse", value.format, rows.data, rows.indices, rows.indptr, rows.shape
        case pd.Categorical():
            return "factor", value.codes, value.categories, value.ordered
        case pd.api.extensions.ExtensionArray():
            return "column", str(value.dtype), [None if pd.isna(each) else each for each in value]
        case pd.Series():
            return "series", _values(value), value.index, value.name
        case pd.DataFrame():
            return "frame", [_values(each) for _, each in value.items()], value.index, value.columns
        case pd.MultiIndex():
            return "levels", list(value.names), *map(value.get_level_values, range(value.nlevels))
        case pd.Index():
            return "labels", _values(value), value.name
    return None


class Tables(Values):
    """Gathers the numeric arrays in ``arrays``, each of them once."""

    builders: ClassVar[dict[str, Any]] = Values.builders | {
        kind: lambda parts, build=build: build(*parts) for kind, build in _FROM_PARTS.items()
    }

    def __init__(self, arrays: list[Any]) -> None:
        self.arrays = arrays
        self._places: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        if parts := _parts(value):
            return {parts[0]: self.encode(list(parts[1:]))}
        if not (isinstance(value, np.ndarray) or hasattr(type(value), "addressable_shards")):
            return super().encode(value)
        if (place := self._places.setdefault(id(value), len(self.arrays))) == len(self.arrays):
            self.arrays.append(value)  # of NumPy or of JAX; it is read back as NumPy's
        return {"stored": place}

    def build(self, kind: str, content: Any) -> Any:
        return self.arrays[content] if kind == "stored" else super().build(kind, content)
