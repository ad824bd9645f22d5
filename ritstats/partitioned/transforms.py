"""What ``center``, ``scale``, ``poly`` and the splines remember, from all the partitions."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.dask_input import unsupported
from ..data.design.expressions import evaluate, memory_keys
from ..data.design.parsing import factors_of
from ..data.design.transforms import WITH_MEMORY
from ..extras import require
from .lazy import Lazy, lift
from .partitions import Partitions
from .quantiles import interpolated


class _Call(NamedTuple):
    """A call that has no memory yet, in one partition."""

    key: str
    name: str
    args: tuple[Any, ...]
    options: dict[str, Any]
    x: Any = None
    counts: Any = None


class _Unlearned(BaseException):
    """Ends the evaluation of a term, past the handlers that explain its errors."""


def learn_transforms(design: Any, variables: Lazy) -> None:
    """Fill the design's memory. ``variables`` gives its kept rows, and their counts."""
    for factor in factors_of(design.side) + design.offsets:
        while not all(design.memory.get(key) for key in memory_keys(factor)):
            found = lift(_next_call, factor, design.memory, variables).as_partitions().held()
            heads = found.gather(_head)
            calls = [call for call, size in heads if size]
            if not calls:
                return
            if any(repr(call) != repr(calls[0]) for call in calls):
                raise unsupported(
                    f"The term {factor.expr}, whose arguments depend on the rows,",
                    "Give them as numbers.",
                )
            parts = found.sized([size for _, size in heads])
            x, counts = Lazy.field(parts, "x"), Lazy.field(parts, "counts")
            design.memory[calls[0].key] = _learn(calls[0], x, counts)


def _head(part: Any) -> tuple[_Call | None, int]:
    call = part.value
    return (None, 0) if call is None else (call._replace(x=None, counts=None), len(call.x))


def _next_call(factor: Any, known: dict[str, Any], variables: Any) -> _Call | None:
    (data, counts), memory = variables, dict(known)

    def watch(name: str, x: Any, *args: Any, _state: Any, _counts: Any, **options: Any) -> Any:
        if _state:
            return WITH_MEMORY[name](x, *args, _state=_state, _counts=None, **options)
        if np.ndim(x) != 1:
            raise unsupported(f"{name}() of several columns")
        key = next(key for key, state in memory.items() if state is _state)
        raise _Unlearned(_Call(key, name, args, options, np.asarray(x, dtype=float), counts))

    watched: Any = {name: partial(watch, name) for name in WITH_MEMORY}
    try:
        if len(counts):
            evaluate(factor, watched | data, memory, lambda _: "some rows")
    except _Unlearned as stop:
        return stop.args[0]
    return None


def _learn(call: _Call, x: Lazy, counts: Lazy) -> dict[str, Any]:
    def run(x: Floats, state: dict[str, Any], counts: Any = None) -> Any:
        return WITH_MEMORY[call.name](x, *call.args, _state=state, _counts=counts, **call.options)

    state: dict[str, Any] = {}
    if call.name in ("bs", "cr", "cs", "cc"):
        run(np.linspace(x.min(), x.max(), 1001), state)  # which sets all but the inner knots
        (_place_b_spline if call.name == "bs" else _place_cubic)(call, state, x, counts, run)
    else:
        degree = (*call.args, call.options.get("degree", 1))[0] if call.name == "poly" else 1
        nodes, weights = np.hstack(lift(_gauss_rule, x, counts, degree + 1).gather())
        run(nodes, state, weights)
    return state or {"learned": True}  # a raw polynomial has nothing to remember


def _gauss_rule(x: Floats, weight: Floats, count: int) -> Floats:
    """Points and weights with the same moments as x, below the power ``2 * count`` (Lanczos)."""
    centre, total = np.average(x, weights=weight), weight.sum()
    x, before, current = x - centre, 0 * x, np.sqrt(weight / total)
    diagonal: list[float] = []
    beside = [0.0]
    while len(diagonal) < count:
        diagonal.append(current @ (x * current))
        following = (x - diagonal[-1]) * current - beside[-1] * before
        beside.append(float(np.linalg.norm(following)))
        if beside[-1] <= 1e-9 * beside[1]:  # there are no more distinct values
            break
        before, current = current, following / beside[-1]
    nodes, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[1:-1], -1))
    return np.array([centre + nodes, total * vectors[0] ** 2])


def _inner_levels(count: int) -> Floats:
    return np.linspace(0, 1, count + 2)[1:-1]


def _place_b_spline(call: _Call, state: Any, x: Any, counts: Any, run: Any) -> None:
    given = signature(WITH_MEMORY["bs"]).bind_partial(None, *call.args, **call.options)
    given.apply_defaults()
    options, knots = given.arguments, state["knots"]
    inner = slice(options["degree"] + 1, -options["degree"] - 1)
    if options["knots"] is None and len(knots[inner]):
        if options["extrapolation"] != "extend":
            counts = counts * ((x >= state["lower_bound"]) & (x <= state["upper_bound"]))
        knots[inner] = interpolated(x, counts, _inner_levels(len(knots[inner]))).tolist()


def _place_cubic(call: _Call, state: Any, x: Any, counts: Any, run: Callable[..., Any]) -> None:
    knots = state["knots"]
    if (*call.args, None, None)[1] is None and call.options.get("knots") is None and knots[2:]:
        distinct = _distinct(x[(x >= knots[0]) & (x <= knots[-1])])
        knots[1:-1] = interpolated(distinct, None, _inner_levels(len(knots) - 2)).tolist()
    if "center" in [each for each in (*call.args, *call.options.values()) if isinstance(each, str)]:

        def sums(x: Floats, counts: Floats) -> Floats:
            free = run(x, {**state, "constraints": None})
            return np.array([counts.sum(), *(counts @ column for column in free.values())])

        total, *columns = lift(sums, x, counts).total()
        state["constraints"] = np.array([columns]) / total


def _distinct(x: Lazy) -> Lazy:
    """The distinct values, each in one partition."""
    series = lift(lambda own: pd.Series(np.unique(own), name="x"), x).as_partitions()
    frame = require("dask.dataframe", "dask").from_delayed(series.delayed(), meta=("x", float))
    distinct = Partitions.of(frame.drop_duplicates(split_out=frame.npartitions).persist())
    return Lazy.field(distinct, "values")
