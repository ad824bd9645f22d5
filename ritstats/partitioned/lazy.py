"""An array with a value for each row, which exists only while a partition is being visited."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from operator import add, attrgetter, getitem, matmul, methodcaller
from typing import Any, NoReturn
from uuid import uuid4

import numpy as np
from scipy import sparse

from ..arrays import Floats, Positions
from ..data.dask_input import unsupported
from ..data.intervals import Intervals
from ..numerics.matrix import Matrix
from .partitions import Part, Partitions

MOST_GATHERED = 2**16  # rows
_MOST_KEPT = 2  # results that a partition remembers
_ROW_BY_ROW = {np.where, np.clip, np.ones_like, np.full_like, np.column_stack, np.isin, np.tile}


class Lazy(np.lib.mixins.NDArrayOperatorsMixin):
    """``function(*args)`` in each partition, where arguments that are lazy take their own values.

    Arithmetic gives another ``Lazy``. A reduction, such as ``sum`` or ``np.bincount``, visits the
    partitions at once and gives its result. Whatever would need all the rows raises an error.
    An object with a ``Lazy`` as its attribute ``local`` is lazy too.
    """

    parts: Partitions

    def __init__(self, parts: Partitions, function: Callable[..., Any], *args: Any) -> None:
        wider = (each.parts for each in _lazy_among(args) if each.parts.has_more)
        self.parts, self.function, self.args = next(wider, parts), function, args
        self._token: str | None = None

    @classmethod
    def field(cls, parts: Partitions, name: str = "") -> "Lazy":
        """The partitions' own value, or an attribute of it."""
        return cls(parts, attrgetter(f"value.{name}".rstrip(".")))

    def get(self, name: str) -> "Lazy":
        return Lazy(self.parts, attrgetter(name), self)

    def call(self, name: str, *args: Any) -> "Lazy":
        return Lazy(self.parts, _call, self, name, *args)

    def kept(self) -> "Lazy":
        """The same, which partitions that are held remember for the next pass."""
        twin = copy(self)
        twin._token = uuid4().hex
        return twin

    def at(self, part: Part, seen: dict[int, Any] | None = None) -> Any:
        """Its value in one partition."""
        seen = {} if seen is None else seen
        if id(self) not in seen:
            found = part.memo.get(self._token)
            if found is None:
                found = self.function(*(_resolve(self.args, part, seen) or [part]))
            if self._token:
                others = [each for each in list(part.memo) if each != self._token]
                for token in others[: 1 - _MOST_KEPT]:
                    part.memo.pop(token, None)
                part.memo[self._token] = found
            seen[id(self)] = found
        return seen[id(self)]

    @property
    def probe(self) -> Any:
        """Its value in the few rows that are at hand."""
        self.parts.check_attached()
        assert self.parts.probe is not None
        with np.errstate(all="ignore"):
            return self.at(replace(self.parts.probe, memo={}))

    def total(self, combine: Any = None) -> Any:
        """The sum of its values, which are small."""
        return self.parts.total(self.at, combine)

    def gather(self) -> list[Any]:
        """Its values, which are small."""
        return self.parts.gather(self.at)

    def as_partitions(self) -> Partitions:
        return self.parts.map(self.at)

    def __len__(self) -> int:
        return self.parts.n_rows

    @property
    def ndim(self) -> int:
        return int(self.probe.ndim)

    def __array__(self, *args: Any, **options: Any) -> NoReturn:
        raise unsupported()

    __bool__ = __array__

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise unsupported()
        raise AttributeError(name)

    def __iter__(self) -> Iterator["Lazy"]:
        """The layers of a stack, whose last axis runs over the rows."""
        if self.ndim < 2:
            raise unsupported()
        return (self[j] for j in range(len(self.probe)))

    def __getitem__(self, key: Any) -> Any:
        """A few rows by position, as an array. Masks, layers and columns stay lazy."""
        if isinstance(key, np.ndarray) and key.dtype != bool:
            return self._rows_at(key)
        is_columns = isinstance(key, tuple) and key[0] == slice(None)
        if isinstance(key, Lazy) or is_columns or (isinstance(key, int | slice) and self.ndim > 1):
            return Lazy(self.parts, getitem, self, key)
        raise unsupported()

    def _rows_at(self, rows: Positions) -> Any:
        if len(rows) > MOST_GATHERED:
            raise unsupported()
        distinct, back = np.unique(rows, return_inverse=True)
        return join(lift(getitem, self, own_rows(self.parts, distinct)).gather())[back]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if isinstance(options.get("out", [None])[0], Lazy):
            del options["out"]  # as in x += 1
        if method != "__call__" or options:
            raise unsupported()
        if ufunc is not np.matmul:
            if any(isinstance(each, np.ndarray) and each.shape == (len(self),) for each in inputs):
                raise unsupported()  # a value for every row, in this process
            return Lazy(self.parts, ufunc, *inputs)
        product = Lazy(self.parts, matmul, *inputs)
        return product.total() if all(isinstance(each, Lazy) for each in inputs) else product

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in _ROW_BY_ROW:
            return Lazy(self.parts, partial(function, **options), *args)
        if function not in REDUCTIONS:
            raise unsupported()
        return REDUCTIONS[function](*args, **options)

    def ravel(self) -> "Lazy":
        return self.call("ravel")

    def astype(self, dtype: Any) -> "Lazy":
        return self.call("astype", dtype)

    def sum(self, axis: int | None = None) -> Any:
        """Over the rows or, with an ``axis``, over something else."""
        is_over_rows = axis is None or self.ndim == 1
        return self.call("sum").total() if is_over_rows else self.call("sum", axis)

    def mean(self) -> float:
        total, count = lift(_sum_and_count, self).total()
        return float(total / count)

    def max(self, initial: float = -np.inf) -> Any:
        return lift(_extreme, self, np.max, initial).total(np.maximum)

    def min(self, initial: float = np.inf, axis: int | None = None) -> Any:
        if axis is not None:
            return self.call("min", axis)
        return lift(_extreme, self, np.min, initial).total(np.minimum)

    def any(self, axis: int | None = None) -> Any:
        if axis is not None:
            return self.call("any", axis)
        # The rows at hand often settle it, which saves a pass.
        is_seen = self.parts.probe is not None and self.probe.any()
        return bool(is_seen or self.call("any").total(np.logical_or))

    def all(self) -> bool:
        return not np.logical_not(self).any()


def lift(function: Callable[..., Any], *args: Any) -> Lazy:
    """``function`` in each partition. Some argument must be lazy."""
    return Lazy(next(_lazy_among(args)).parts, function, *args)


def own_rows(parts: Partitions, rows: Positions) -> Lazy:
    """Of some increasing positions among all the rows: those in each partition, from its start."""
    starts = (parts.sizes.cumsum() - parts.sizes).tolist()
    shares = np.split(rows, np.searchsorted(rows, starts[1:]))
    return Lazy(parts, partial(_own_rows, dict(zip(starts, shares, strict=True))))


def _own_rows(shares: dict[int, Positions], part: Part) -> Positions:
    return shares[part.start] - part.start


def start_of(parts: Partitions) -> Lazy:
    """The position of each partition's first row."""
    return Lazy(parts, attrgetter("start"))


def join(values: Sequence[Any]) -> Any:
    """The rows of several arrays, matrices or targets, or of dicts of them, as one."""
    first = values[0]
    if isinstance(first, dict):
        return {name: join([each[name] for each in values]) for name in first}
    if isinstance(first, Matrix):
        blocks = (
            replace(
                own[0], codes=join([b.codes for b in own]), values=join([b.values for b in own])
            )
            for own in zip(*(each.blocks for each in values), strict=True)
        )
        return Matrix(join([each.dense for each in values]), first.dense_columns, tuple(blocks))
    if isinstance(first, Intervals):
        ends = (join([getattr(each, end) for each in values]) for end in ("lower", "upper"))
        return copy(first)._store(next(ends), next(ends), None)
    if sparse.issparse(first):
        return sparse.vstack(values, format="csr")
    return None if first is None else np.concatenate(values)


def _lazy_among(value: Any) -> Iterator[Lazy]:
    if isinstance(value := _as_lazy(value), Lazy):
        yield value
    elif isinstance(value, tuple | list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _lazy_among(each)


def _as_lazy(value: Any) -> Any:
    return local if isinstance(local := getattr(value, "local", None), Lazy) else value


def _resolve(value: Any, part: Part, seen: dict[int, Any]) -> Any:
    if isinstance(value := _as_lazy(value), Lazy):
        return value.at(part, seen)
    if isinstance(value, dict):
        return {name: _resolve(each, part, seen) for name, each in value.items()}
    if isinstance(value, tuple | list):
        items = [_resolve(each, part, seen) for each in value]
        return getattr(type(value), "_make", type(value))(items)
    return value


def _call(owner: Any, name: str, *args: Any) -> Any:
    return methodcaller(name, *args)(owner)


def _sum_and_count(values: Floats) -> tuple[float, int]:
    return values.sum(), values.size


def _extreme(values: Any, function: Any, initial: float) -> Any:
    return function(values.astype(float, copy=False), initial=initial)


def _average(values: Any, axis: None = None, weights: Any = None) -> float:
    if weights is None:
        return float(values.mean())
    total, weight = lift(_weighted_sums, values, weights).total()
    return float(total / weight)


def _weighted_sums(values: Floats, weight: Floats) -> tuple[Any, Any]:
    return weight @ values, weight.sum()


def _bincount(codes: Any, weights: Any = None, minlength: int = 0) -> Any:
    return lift(np.bincount, codes, weights, minlength).total(_add_padded)


def _add_padded(one: Floats, other: Floats) -> Floats:
    size = max(len(one), len(other))
    return add(*(np.pad(each, (0, size - len(each))) for each in (one, other)))


def first_rows(mask: Lazy, most: int) -> tuple[Positions, int]:
    """The positions of the first few rows of a mask, and the number of all."""

    def find(own: Any, start: int) -> tuple[Positions, int]:
        return np.flatnonzero(own)[:most] + start, int(np.count_nonzero(own))

    def combine(one: Any, other: Any) -> tuple[Positions, int]:
        return np.append(one[0], other[0])[:most], one[1] + other[1]

    return lift(find, mask, start_of(mask.parts)).total(combine)


def _flatnonzero(mask: Lazy) -> Positions:
    rows, count = first_rows(mask, MOST_GATHERED)
    if count > len(rows):
        raise unsupported()
    return rows


def _unique(values: Lazy) -> Any:
    def distinct(*some: Floats) -> Any:
        if len(found := np.unique(np.concatenate(some))) > 4 * MOST_GATHERED:
            raise unsupported()
        return found

    return lift(distinct, values).total(distinct)


REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.any: Lazy.any,
    np.average: _average,
    np.bincount: _bincount,
    np.broadcast_to: lambda values, _: values,
    np.count_nonzero: lambda mask: lift(np.count_nonzero, mask).total(),
    np.flatnonzero: _flatnonzero,
    np.max: Lazy.max,
    np.unique: _unique,
    np.ndim: attrgetter("ndim"),
}
