"""The ways in which a whole column may be written: its marks, numbering and abbreviations."""

import re
from itertools import dropwhile

import numpy as np

from . import vocabulary as words
from .labels import Labels, Options
from .patterns import Group, Sorted
from .spelling import LONGEST
from .tokens import CURRENCY, NUMBER, POWER, UNIT, tokens_of
from .wording import Dialect

# "1. ", "(a) ", "03_", "Band 2: "; and what might be numbering or the label's own first number.
_NUMBERING = r"(?:[a-z]+ )?[(\[]?(?:-?#{1,2}|[a-z])(?:[.:)\]=_]+(?: |(?![#.]))|[)\]]) ?(?=.)"
_LOOSE_NUMBERING = r"(?:[a-z]+ )?#{1,2}(?: ?[-.:)=_] ?| )(?=.)"


def plain_dialect(labels: Labels, found: Sorted, options: Options) -> Dialect:
    """How the column is read unless another way makes it a ladder."""
    groups = [g for g in found.groups if "#" in g.pattern and len(g.pattern) <= LONGEST]
    patterns = [group.pattern for group in groups]
    numbering = _NUMBERING if _all_start_with(_NUMBERING, patterns) else None
    whole = [tokens_of(pattern) for pattern in patterns]
    is_money = any(token.kind == CURRENCY for each in whole for token in each)
    # A letter before the first number, as in "d) 1-5m", is no unit.
    tokens = [list(dropwhile(lambda token: token.kind != NUMBER, each)) for each in whole]
    units = {token.text for each in tokens for token in each if token.kind == UNIT}
    times = (units | {options.unit}) & set(words.TIMES)
    with_u = [any(token.text == "u" for token in each) for each in tokens]
    is_large = any(token.kind == POWER for each in tokens for token in each) or (
        not units - set(words.SHORT_POWERS)
        and any(re.search("##[,.]?###(?![#,.]* ?[a-z]{1,2}\\b(?<!to|or))", p) for p in patterns)
    )
    if found.has_capital_m and units == {"m"} and not (options.unit or is_money or is_large):
        numbers, is_large = _numbers_before_m(groups), True
        if 6 in numbers and all(number < 3 or number % 3 == 0 for number in numbers):
            raise ValueError(
                "M could be millions or months in "
                f"{labels.describe(np.concatenate([group.members for group in groups]))}. Pass "
                "unit='month', or for millions write mn."
            )
    decimal = options.decimal or "."
    thousands = options.thousands
    if thousands is None:
        # In a label that stands alone, a space between digits could part two numbers.
        thousands = {".": ",", ",": "."}[decimal] + " '" * (sum(len(g.members) for g in groups) > 1)
    return Dialect(
        decimal=decimal,
        thousands=thousands,
        numbering=numbering,
        has_large_numbers=is_money or (is_large and not times),
        m="m" if not times else "minute" if times <= {"hour", "minute", "second"} else "month",
        s_is_seconds=bool(times & {"minute", "second"}) or _has_seconds(groups),
        u_is_undetected=any(with_u) and not all(with_u),
    )


def other_cuts(groups: list[Group], dialect: Dialect) -> list[Dialect]:
    """Other parts of the labels that might be the brackets, as in "1 - Low" or "Q1 (0-9)"."""
    counted = [group for group in groups if "#" in group.pattern]
    patterns, others = [group.pattern for group in counted], []
    if dialect.numbering is None and _all_start_with(_LOOSE_NUMBERING, patterns):
        widths = [len(re.findall("#+", pattern)[0]) for pattern in patterns]
        numbers = [bytes(r[:w]) for g, w in zip(counted, widths, strict=True) for r in g.digits]
        if len(set(numbers)) == len(numbers):
            others.append(dialect._replace(numbering=_LOOSE_NUMBERING))
    if any(re.search(r"#[^(]*\([^)]*#", pattern[:LONGEST]) for pattern in patterns):
        others.append(dialect._replace(in_parentheses=True))
    return others


def with_decimal_comma(groups: list[Group], dialect: Dialect) -> list[Dialect]:
    """The style of 1.234,5, unless some comma could be a thousands mark."""
    if any(re.search("#,###(?!#)", group.pattern) for group in groups):
        return []
    return [dialect._replace(decimal=",", thousands=dialect.thousands.replace(",", "."))]


def _all_start_with(numbering: str, patterns: list[str]) -> bool:
    return bool(patterns) and all(re.match(numbering, pattern) for pattern in patterns)


def _numbers_before_m(groups: list[Group]) -> set[int]:
    """The last digits of the numbers that "m" follows, in the first few labels of each group."""
    return {
        int(bytes(row[: group.pattern.count("#", 0, run.end())][-len(run[0]) :]))
        for group in groups
        for run in re.finditer("#+(?= ?m)", group.pattern)
        for row in group.digits[:100]
    }


def _has_seconds(groups: list[Group]) -> bool:
    """Whether an "s" follows a number that starts no decade."""
    return any(
        np.any(group.digits[:, group.pattern.count("#", 0, found.start())] != ord("0"))
        for group in groups
        for found in re.finditer(r"# ?s\b", group.pattern[:LONGEST])
    )
