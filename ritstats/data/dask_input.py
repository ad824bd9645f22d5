"""Dask collections at the edge: handed to ``ritstats.partitioned``, or refused.

NumPy and pandas would compute one without a word, so every reader asks here first.
"""

import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from traceback import walk_stack
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class NeedsAllRowsError(NotImplementedError):
    """What was asked would bring every row of a Dask collection into one process.

    Examples
    --------
    >>> import dask.dataframe as dd, ritstats as rs
    >>> rs.turnbull(dd.from_dict({"y": [1, 2, 3]}, npartitions=2)["y"])
    Traceback (most recent call last):
    ritstats.data.dask_input.NeedsAllRowsError: turnbull is not supported for Dask data, ...
    """


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def partitioned(module: str) -> Any:
    """A module of ``ritstats.partitioned``, which stands on the estimators that call it."""
    return import_module(f"..partitioned.{module}", __package__)


def rowwise(function: Callable[..., Any], *args: Any) -> Any:
    """``function(*args)``: in each partition, if an argument is a lazy column of a Dask frame."""
    if any(hasattr(type(each), "as_partitions") for each in args):
        return partitioned("lazy").lift(function, *args)
    return function(*args)


def unsupported(what: str = "", way_out: str = "") -> NeedsAllRowsError:
    """The error for an option, or by default for the public call that is running."""
    return NeedsAllRowsError(
        f"{what or _public_call()} is not supported for Dask data, whose rows are never collected. "
        f"{way_out}{' ' * bool(way_out)}To work in memory, pass data.compute(), or a sample such "
        "as data.sample(frac=0.01).compute()."
    )


def refuse_dask(*values: Any) -> None:
    if any(map(is_dask, values)):
        raise unsupported()


def _public_call() -> str:
    """The outermost function of this package on the stack, as the user wrote it."""
    name, package = "This", __name__.partition(".")[0]
    for frame, _ in walk_stack(sys._getframe()):
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if module.partition(".")[0] != package or module == __name__:
            continue
        owner = frame.f_locals.get("cls") or type(frame.f_locals.get("self", ...))
        is_method = owner is not type(...)
        if function == "__init__":
            name = owner.__name__
        elif function.isidentifier() and not function.startswith("_"):
            name = f"{owner.__name__}.{function}" if is_method else function
    return name


def by_partition(method: Method) -> Method:
    """Let a method with one result for each row of X take a Dask frame, and return a lazy one."""

    @wraps(method)
    def wrapper(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if is_dask(X):
            return partitioned("predictions").predict(self, method, X, args, options)
        if any(map(is_dask, (*args, *options.values()))):
            raise unsupported(f"{method.__name__} with X in memory and another argument not")
        return method(self, X, *args, **options)

    return cast(Method, wrapper)
