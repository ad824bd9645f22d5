"""The groups and strata that a formula names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser.types import Term

from ..arrays import Positions
from ..data.design import Table
from ..data.design.expressions import as_factor_values, evaluate
from ..data.design.parsing import factors_of, is_name, parse, variables_of
from ..data.frames import combine_factors, select_columns
from ..data.messages import list_values

_STRATA = re.compile(r"`[^`]*`|(?<=[~+])\s*strata\(((?:`[^`]*`|[^()`])*)\)\s*(?=\+|$)")
_LEFT_OVER = re.compile(r"`[^`]*`|(?<![\w.])(strata|cluster)\(")
_WAYS_OUT = {
    "strata": "strata() takes column names and stands alone, as in ~ arm + strata(centre). For an "
    "effect in each stratum, write ~ arm:C(centre) + strata(centre).",
    "cluster": 'Clusters are not part of the formula. Pass their column as cluster="id".',
}


def split_strata(formula: Any) -> tuple[Any, list[str]]:
    """The formula without its ``strata(a, b)`` terms, and the columns that those name."""
    names: list[str] = []

    def remove(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        names.extend(
            name.strip().strip("`") for name in re.findall(r"(?:`[^`]*`|[^,`])+", found[1])
        )
        return " 1 "

    if not isinstance(formula, str):
        return formula, names
    plain = _STRATA.sub(remove, formula)
    for found in _LEFT_OVER.finditer(plain):
        if found[1]:
            raise ValueError(_WAYS_OUT[found[1]])
    return plain, names


def strata_columns(strata: Any, in_formula: Sequence[str]) -> dict[str, Any]:
    """Further ``labels`` for ``read_sample``, from a column name, a list of them, or an array."""
    is_list = isinstance(strata, list | tuple) and len(set(map(str, strata))) == len(strata)
    if strata is None or isinstance(strata, str) or (is_list and all(map(_is_text, strata))):
        named = [] if strata is None else [strata] if isinstance(strata, str) else strata
        return {f"strata({name})": name for name in [*in_formula, *named]}
    return strata_columns(None, in_formula) | {"strata()": strata}


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def group_columns(formula: str, table: Table, skip: Sequence[Any]) -> dict[str, Any]:
    """The value of each factor on the right of the formula, as ``labels`` for ``read_sample``."""
    frame = table.need_frame("A formula")
    parsed = parse(formula, [name for name in frame.columns if name not in skip])
    side = [term for term in getattr(parsed, "rhs", parsed) if str(term) != "1"]
    columns = select_columns(frame, variables_of(side, frame.columns))
    found: dict[str, Any] = {}
    for factor in factors_of(side):
        if is_name(factor):
            found[factor.expr] = factor.expr
            continue
        value = evaluate(factor, columns, {}, table.name_rows)
        value = value if (coded := as_factor_values(value)) is None else coded.data
        if np.shape(value) != (len(frame),):
            raise ValueError(
                f"{factor.expr} does not give each row one group. Name columns on the right of the "
                "formula, or adjust for a covariate with SemiparametricRegressor."
            )
        column = pd.Series(value, frame.index)
        if coded is not None and coded.levels is not None:
            column = column.astype(pd.CategoricalDtype(list(coded.levels)))
        for name in variables_of([Term([factor])], frame.columns):
            # A comparison with a missing value is False, not missing.
            column = column.mask(columns[name].isna().to_numpy())
        found[re.sub(r"^C\(`?(.*?)`?(,.*)?\)$", r"\1", factor.expr)] = column
    return found


def cross(
    labels: Mapping[str, pd.Categorical], most: int, way_out: str
) -> tuple[Positions, pd.Index]:
    """``combine_factors``, for at most this many groups."""
    codes, index = combine_factors(labels)
    if (count := len(index)) > most:
        raise ValueError(
            f"{list_values(list(labels))} would split the {len(codes):,} rows into {count:,} "
            f"groups, and the limit is {most:,}. {way_out}"
        )
    return codes, index
