"""The text of ``(1 + x | g)`` and ``absorb(g)``, terms which formulaic does not know."""

import re
from functools import lru_cache
from typing import NamedTuple

_TOKEN = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*"|\|\||\S""")
_NAME = r"`[^`]+`|[^\W\d][\w.]*"
_COLUMN = re.compile(rf"\s*(?:C\(\s*({_NAME})\s*\)|({_NAME}))\s*([:/]|$)")

_ABSORB = re.compile(
    r"""`[^`]*`|'[^']*'|"[^"]*"|(?<![\w.])absorb\s*\(((?:`[^`]*`|\([^()]*\)|[^()`])*)\)"""
)


class GroupTerm(NamedTuple):
    """Effects that vary between the groups that some columns make together.

    Attributes
    ----------
    effects : str
        What stands left of the bar, which is the right side of a formula.
    factor : tuple of str
        The columns whose combinations are the groups.
    is_correlated : bool
        False for ``||``.
    is_absorbed : bool
        True for the fixed effects of ``absorb(g)``.
    """

    effects: str
    factor: tuple[str, ...]
    is_correlated: bool = True
    is_absorbed: bool = False

    def __str__(self) -> str:
        if self.is_absorbed:
            return f"absorb({':'.join(self.factor)})"
        return f"({self.effects} {'|' if self.is_correlated else '||'} {':'.join(self.factor)})"


def split_groups(formula: str) -> tuple[str, tuple[GroupTerm, ...]]:
    """The formula without its random and absorbed effects, and those. ``(1 | a/b)`` gives two.

    Examples
    --------
    >>> rest, terms = split_groups("y ~ x + (1 | school/room) + (0 + x || rater)")
    >>> rest.strip(), *map(str, terms)
    ('y ~ x', '(1 | school)', '(1 | school:room)', '(0 + x || rater)')
    """
    has_any = isinstance(formula, str) and ("|" in formula or "absorb" in formula)
    return _split(formula) if has_any else (formula, ())


def refuse_groups(
    formula: str, owner: str = "This function", way_out: str = "Fit it with LikelihoodRegressor"
) -> None:
    """Stop a formula with random effects from reaching a fit that would ignore them."""
    if terms := split_groups(formula)[1]:
        kind = "absorbed" if terms[0].is_absorbed else "random"
        raise ValueError(
            f"{owner} takes no {kind} effects, but the formula has {terms[0]}. {way_out}, "
            f"or enter the groups as a factor, C({terms[0].factor[-1]})."
        )


@lru_cache(maxsize=64)
def _split(formula: str) -> tuple[str, tuple[GroupTerm, ...]]:
    tokens = list(_TOKEN.finditer(formula))
    rest, terms, done, depth, opening = "", [], 0, 0, 0
    bars: list[re.Match[str]] = []
    for place, token in enumerate(tokens):
        if token[0] in "([{" and (depth := depth + 1) == 1:
            opening, bars = place, []
        elif token[0] in ("|", "||") and depth == 1:
            bars.append(token)
        elif token[0] in ")]}" and (depth := depth - 1) == 0 and bars:
            start, before = tokens[opening], tokens[opening - 1] if opening else None
            if start[0] != "(" or before is None or re.match(r"[\w)\]]", before[0]):
                continue  # Python's "or", inside a call or braces
            text, after = formula[start.start() : token.end()], formula[token.end() :].lstrip()
            if before[0] not in "+~" or after[:1] not in "+-" or len(bars) > 1:
                raise ValueError(
                    f"Cannot read {text}. A random effect has one bar, and is added to the right "
                    "side of the formula, as in y ~ x + (1 + x | g)."
                )
            effects = formula[start.end() : bars[0].start()].strip()
            factors = _factors(formula[bars[0].end() : token.start()], effects, text)
            terms += [GroupTerm(effects, factor, bars[0][0] == "|") for factor in factors]
            rest += formula[done : before.start() if before[0] == "+" else before.end()]
            done = token.end()
    rest += formula[done:]
    rest, absorbed = _split_absorbed(rest)
    terms += absorbed
    return rest + " 1" * (bool(terms) and rest.rstrip().endswith("~")), tuple(terms)


def _split_absorbed(formula: str) -> tuple[str, list[GroupTerm]]:
    rest, factors, done = "", [], 0
    for found in _ABSORB.finditer(formula):
        if found[1] is None:
            continue
        before, after = formula[done : found.start()].rstrip(), formula[found.end() :].lstrip()
        is_added = (rest + before).rstrip()[-1:] in ("+", "~") and after[:1] in "+-"
        parts = [_columns(part) for part in re.findall(r"(?:`[^`]*`|[^,+])+", found[1])]
        if not (is_added and parts and all(parts)):
            raise ValueError(
                f"Cannot read {found[0]}. It takes the columns that hold the groups, and is added "
                "to the right side of the formula, as in y ~ x + absorb(firm, year). Write "
                "absorb(a:b) for their combinations, and compute anything else as a column."
            )
        factors += [factor for part in parts for factor in part]
        rest, done = rest + before.removesuffix("+"), found.end()
    terms = [GroupTerm("1", factor, is_absorbed=True) for factor in dict.fromkeys(factors)]
    return rest + formula[done:], terms


def _factors(code: str, effects: str, text: str) -> list[tuple[str, ...]]:
    """The columns of each grouping factor that the right of a bar names."""
    if not effects:
        raise ValueError(f"{text} has no effect. For a random intercept, write (1 |{code}).")
    if factors := _columns(code):
        return factors
    raise ValueError(
        f"Right of the bar in {text} there must be the column that holds the groups. Write "
        f"({effects} | a/b) for b nested in a, ({effects} | a) + ({effects} | b) for crossed "
        f"factors, and ({effects} | a:b) for their combinations. Compute anything else as a column."
    )


def _columns(code: str) -> list[tuple[str, ...]]:
    """The columns of each factor in text such as ``a/b:c``; none if it is anything else."""
    factors: list[tuple[str, ...]] = []
    names: list[str] = []
    start = 0
    while found := _COLUMN.match(code, start):
        names.append((found[1] or found[2]).strip("`"))
        factors += [tuple(dict.fromkeys(names))] * (found[3] != ":")
        if not found[3]:
            return factors
        start = found.end()
    return []
