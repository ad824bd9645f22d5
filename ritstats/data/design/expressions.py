"""Evaluate one factor of a formula: a column, or code that reads columns."""

import ast
import re
from collections.abc import Mapping
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser.types import Factor
from formulaic.utils.cast import as_columns
from formulaic.utils.code import sanitize_variable_name

from ...arrays import Floats
from .parsing import explained, is_name, syntax
from .transforms import FUNCTIONS, WITH_MEMORY, AsFactor, BeyondRange, Counts
from .variables import RowNamer


@lru_cache(maxsize=256)
def _compile(code: str) -> tuple[CodeType, dict[str, str], list[str]]:
    """The code, the columns behind its stand-in names, and the calls that have a memory.

    formulaic would give ``scale(`a+`)`` and ``scale(`a-`)`` one memory, and of two equal calls
    in one factor it would give the first none.
    """
    tree, aliases = syntax(code)
    calls = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in WITH_MEMORY
    ]
    quoted = {alias: f"`{name}`" for alias, name in aliases.items() if alias != name}
    keys = [re.sub(r"\w+", lambda m: quoted.get(m[0], m[0]), ast.unparse(call)) for call in calls]
    for call, key in zip(calls, keys, strict=True):
        memory = ast.parse(f"__memory__({key!r})", mode="eval").body
        call.keywords.append(ast.keyword(None, memory))
    return compile(ast.fix_missing_locations(tree), "<formula>", "eval"), aliases, keys


def memory_keys(factor: Factor) -> list[str]:
    """The factor's calls of transforms that remember the fitted rows."""
    return [] if is_name(factor) else _compile(factor.expr)[2]


def stored_memory(factors: list[Factor], stored: Mapping[str, Any]) -> dict[str, Any]:
    """The memory of a saved design. Files may spell a quoted name with underscores."""
    keys = [key for factor in factors for key in memory_keys(factor)]

    def plain(name: re.Match[str]) -> str:
        return sanitize_variable_name(name[1], {}, reserved_names=())

    return {key: stored.get(key) or stored.get(re.sub("`(.*?)`", plain, key), {}) for key in keys}


def evaluate(
    factor: Factor,
    columns: Mapping[str, pd.Series],
    memory: dict[str, Any],
    name_rows: RowNamer,
    counts: Counts = None,
) -> Any:
    """The factor's value. Transforms that have no entry in ``memory`` learn one from these rows."""
    if is_name(factor):
        return columns[factor.expr]

    def recall(key: str) -> dict[str, Any]:
        state = memory.setdefault(key, {})
        return {"_state": state, "_counts": None if state else counts}

    with explained(factor.expr):
        code, aliases, _ = _compile(factor.expr)
        names = {**FUNCTIONS, "Q": columns.get, "__memory__": recall, **columns}
        try:
            return eval(code, names | {alias: columns[name] for alias, name in aliases.items()})
        except BeyondRange as error:
            raise ValueError(
                f"The spline {factor.expr} covers {error.low:g} to {error.high:g}, and its "
                f"variable lies outside that range in {name_rows(error.rows)}. Leave those rows "
                "out, or fit with cr(x, df=4, constraints='center'), which goes on as a straight "
                "line, or with bs(..., extrapolation='clip'), which stays level."
            ) from None


def as_factor_values(value: Any) -> AsFactor | None:
    """The value as a factor, if it is ``C(...)``, text or categorical."""
    if isinstance(value, AsFactor):
        return value
    is_text = getattr(getattr(value, "dtype", None), "kind", "f") in "OSUT"
    return AsFactor(value) if is_text and np.ndim(value) == 1 else None


def as_numbers(value: Any, code: str, n_rows: int) -> tuple[list[str], Floats]:
    """The names and the (n_rows, k) values of a numeric factor."""
    if isinstance(value, pd.Series) and value.dtype == float and len(value) == n_rows:
        return [code], value.to_numpy()[:, None]  # a plain column, at a tenth of the cost
    with explained(code):
        columns = as_columns(value)
        if not isinstance(columns, dict):
            column = np.asarray(getattr(columns, "__wrapped__", columns), dtype=float)
            return [code], np.broadcast_to(column, n_rows)[:, None]
        values = np.array([np.asarray(each, dtype=float) for each in columns.values()])
        return [f"{code}[{field}]" for field in columns], values.reshape(-1, n_rows).T


def spans_intercept(value: Any) -> bool:
    """Whether the factor's columns sum to a constant, so that one of them must go."""
    described = as_factor_values(value) or getattr(value, "__formulaic_metadata__", None)
    return bool(getattr(described, "spans_intercept", False))
