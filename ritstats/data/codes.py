"""Bracket codes: map them to edges, and keep them from being fitted as exact numbers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
from .messages import describe_rows, list_values

_FROM_CODES = (
    "Intervals.from_codes(codes, edges, first=1), in a formula interval(codes, edges=[...], "
    "first=1), where first is the code of the lowest bracket"
)
_MOST_CODES = 40
_NO_ANSWER = re.compile(
    r"refus|do(n.?t| not) know|no (answer|response)|not (applicable|asked|stated|ascertained|known)"
    r"|^(dk|n/?a|missing|unknown|inapplicable)\b",
    re.IGNORECASE,
)


def bracket_numbers(codes: Floats, n_brackets: int, first: int | None) -> Positions:
    """Each row's bracket, counted from 0, or -1 where it is missing."""
    if first is not None and not isinstance(first, int | np.integer):
        raise ValueError(f"first is the code of the lowest bracket, such as 0 or 1; got {first!r}.")
    start = first or 0
    is_missing = np.isnan(codes) | ((codes == -1) & (start >= 0))
    numbers = np.where(is_missing, -1, codes - start)
    wrong = ~is_missing & ((numbers != np.floor(numbers)) | (numbers < 0) | (numbers >= n_brackets))
    if wrong.any():
        hint = "If the codes start at 1, pass first=1. " * (first is None and 0 not in codes)
        raise ValueError(
            f"With {n_brackets + 1} edges the codes are the whole numbers {start} to "
            f"{start + n_brackets - 1}; got {list_values(np.unique(codes[wrong]))} in "
            f"{describe_rows(wrong)}. {hint}Replace the codes of non-answers with NaN."
        )
    if first is None and not is_missing.all() and 0 not in codes:
        raise ValueError(
            f"No row has the code 0 or {n_brackets}, so the codes could start at 0 or at 1. Pass "
            "the code of the lowest bracket, as first=0 or first=1."
        )
    return numbers.astype(np.intp)


def value_labels_of(column: Any) -> dict[Any, str]:
    """The text for each code, which ``pandas.read_spss`` leaves in the column's ``attrs``."""
    if not isinstance(column, pd.Series):
        return {}
    named = (column.attrs.get("variable_value_labels") or {}).get(column.name) or {}
    return {code: str(text) for code, text in named.items()}


def refuse_labelled_codes(column: Any) -> None:
    """Refuse numbers that the file's value labels give another meaning."""
    labels = value_labels_of(column)
    labels = {code: text for code, text in labels.items() if not _says(text, code)}
    if not labels or not (is_code := column.isin(list(labels)).to_numpy()).any():
        return
    used = [f"{code} = {labels[code]}" for code in column[is_code].unique()]
    raise ValueError(
        f"Column {column.name!r} holds codes with value labels, not amounts: {list_values(used)}. "
        "Read the labels with Intervals.parse(column), in a formula interval(column), or give the "
        f"edges to {_FROM_CODES}. If the numbers are exact as they stand, drop the labels with "
        f"del data.attrs['variable_value_labels'][{column.name!r}]."
    )


def refuse_labelled_gaps(column: pd.Series, terms: Sequence[str]) -> None:
    """Refuse a covariate's numbers that the file's value labels call non-answers."""
    gaps = {c: text for c, text in value_labels_of(column).items() if _NO_ANSWER.search(text)}
    if gaps and column.dtype.kind in "fiu" and (is_gap := column.isin(list(gaps)).to_numpy()).any():
        if column.dropna().isin([0, 1]).all():  # an indicator, such as "Refused vaccine"
            return
        codes = column[is_gap].unique().tolist()
        if _sees_to(terms, column.name, codes):
            return
        blanks = ", ".join(f"{code:g}: np.nan" for code in codes)
        named = list_values([f"{code:g} = {gaps[code]}" for code in codes])
        raise ValueError(
            f"Column {column.name!r} has the code {named} in "
            f"{describe_rows(is_gap, column.index)}, which would count as an amount. Make it "
            f"missing with .replace({{{column.name!r}: {{{blanks}}}}}), or enter the column as a "
            "factor."
        )


def _sees_to(terms: Sequence[str], name: Any, codes: list[float]) -> bool:
    """Whether the terms only compare a column's values, or single out each of the codes."""
    word = rf"(?<!\w){re.escape(str(name))}(?!\w)`?\s*"
    own = [term for term in terms if re.search(word, term)]
    if own and all(re.search(word + "([=!]=|[<>])", term) for term in own):
        return True
    return all(re.search(rf"{word}([=!>]=|<)\s*{code:g}(?!\d)", " ".join(own)) for code in codes)


def refuse_renumbered(column: pd.Series, fitted: Mapping[Any, str]) -> None:
    """Refuse a covariate whose file gives a label another code than the fitted file did."""
    labels = value_labels_of(column)
    old, new = (
        {c: text.strip().casefold() for c, text in each.items()} for each in (fitted, labels)
    )
    counts = Counter(old.values())
    before = {text: code for code, text in old.items() if text and counts[text] == 1}
    codes = {c: before[text] for c, text in new.items() if text in before and old.get(c) != text}
    if codes and column.isin(list(codes)).any():
        # A new label must not keep the code that an old one is given.
        unknown = [c for c in codes.values() if c not in codes and (column == c).any()]
        changes = ", ".join(
            [*(f"{a}: {b}" for a, b in codes.items()), *(f"{c}: np.nan" for c in unknown)]
        )
        raise ValueError(
            f"Column {column.name!r} has other codes for {list_values([labels[c] for c in codes])} "
            f"than the fitted file. Recode it with .replace({{{column.name!r}: {{{changes}}}}}), "
            f"and drop its labels with del data.attrs['variable_value_labels'][{column.name!r}]."
        )


def _says(text: str, code: Any) -> bool:
    """Whether a label only repeats its number, as "3 days" does."""
    found = re.fullmatch(r"(\d+)(?: [a-z]+)?", text.strip().lower())
    return bool(
        found and int(found[1]) == code and not re.search("plus|over|more|under|less", text.lower())
    )


def refuse_ordered_codes(column: pd.Series) -> None:
    """An ordered categorical gives only the order of its values, so they are not amounts."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        raise categorical_error(column)


def categorical_error(column: pd.Series) -> ValueError:
    return ValueError(
        f"The target is {'an ordered' if column.cat.ordered else 'a'} categorical, with the "
        f"categories {list_values(column.cat.categories)}. If they name brackets, read them with "
        "Intervals.parse(column), in a formula interval(column). If they number brackets, use "
        f"{_FROM_CODES}. If they are exact values, convert the column with .astype(float)."
    )


def refuse_run_of_codes(values: Floats, counts: np.ndarray) -> None:
    """A column of typed brackets that holds only 1, 2, 3 and so on has lost its labels."""
    run = np.unique(values[values <= _MOST_CODES]) if len(values) <= _MOST_CODES else values[:0]
    is_run = (
        len(run) >= 3 and run[0] in (0, 1) and run[-1] <= 1.5 * len(run) and not (run % 1).any()
    )
    is_rest_codes = len(values) - len(run) <= 3 and (values[values > _MOST_CODES] % 10 > 6).all()
    if is_run and is_rest_codes and counts.sum() >= max(20, 3 * len(values)):
        raise ValueError(
            f"The column holds no bracket, only the numbers {list_values(run.astype(int))}, which "
            "look like codes. Give the text of each in labels=, as in "
            f"labels=meta.variable_value_labels[name] from pyreadstat, or use {_FROM_CODES}. If "
            "they are exact values, give the column as the target, without parse or interval."
        )
