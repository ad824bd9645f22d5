"""Read the user's constraints on the coefficients."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint

from ..arrays import Floats
from ..data.messages import list_values

_Row = tuple[Floats, float, float]
_FORMS = (
    'Give text such as "x1 + x2 <= 1", a dict of bounds such as {"x1": (0, None)}, a SciPy '
    "LinearConstraint or Bounds, or a list of these."
)


@dataclass(frozen=True)
class Constraints:
    """``low <= matrix @ params <= high``, in the user's units."""

    matrix: Floats
    low: Floats
    high: Floats

    def clip(self, params: Floats) -> Floats:
        """Remove the rounding error by which a coefficient misses a bound of its own."""
        for row, low, high in zip(self.matrix, self.low, self.high, strict=True):
            if len(used := np.flatnonzero(row)) == 1:
                params[used] = params[used].clip(*sorted(np.array([low, high]) / row[used]))
        return params


def read_constraints(constraints: Any, terms: list[str]) -> Constraints:
    """Read any accepted form against the model's terms."""
    rows = [] if constraints is None else list(_rows(constraints, terms))
    matrix = np.array([row for row, _, _ in rows]).reshape(len(rows), len(terms))
    low, high = np.array([limits for _, *limits in rows], dtype=float).reshape(-1, 2).T
    if not (
        np.isfinite(matrix).all() and ((low <= high) & (low < np.inf) & (high > -np.inf)).all()
    ):
        raise ValueError(
            "Each constraint needs finite weights, and a lower limit not above its upper limit; "
            f"got {constraints!r}."
        )
    return Constraints(matrix, low, high)


def _rows(given: Any, terms: list[str]) -> Iterator[_Row]:
    if isinstance(given, str):
        yield from _from_text(given, terms)
    elif isinstance(given, Mapping):
        for term, limits in given.items():
            if term not in terms:
                raise ValueError(f"No term is called {term!r}; there are {list_values(terms, 30)}.")
            if np.shape(limits) not in [(), (2,)]:
                raise ValueError(f"The bounds of {term!r} must be (low, high); got {limits!r}.")
            low, high = (limits, limits) if np.ndim(limits) == 0 else limits
            row = np.eye(1, len(terms), terms.index(term))[0]
            yield row, -np.inf if low is None else low, np.inf if high is None else high
    elif isinstance(given, LinearConstraint | Bounds):
        yield from _from_scipy(given, terms)
    elif isinstance(given, list | tuple):
        for item in given:
            yield from _rows(item, terms)
    else:
        raise ValueError(f"Cannot read the constraint {given!r}. {_FORMS}")


def _from_scipy(given: Any, terms: list[str]) -> Iterator[_Row]:
    n_slopes = len(terms) - (terms[0] == "Intercept")
    if isinstance(given, Bounds):
        matrix = np.eye(n_slopes if given.lb.size == 1 else given.lb.size)
    else:
        matrix = given.A.toarray() if hasattr(given.A, "toarray") else given.A
    if matrix.shape[1] not in (n_slopes, len(terms)):
        raise ValueError(
            f"A constraint has {matrix.shape[1]} columns. It needs one for each of "
            f"{list_values(terms, 30)}, with or without the intercept."
        )
    matrix = np.pad(matrix.astype(float), [(0, 0), (len(terms) - matrix.shape[1], 0)])
    low, high = (np.broadcast_to(limit, len(matrix)) for limit in (given.lb, given.ub))
    yield from zip(matrix, low, high, strict=True)


def _from_text(text: str, terms: list[str]) -> Iterator[_Row]:
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    # Names become placeholders first, longest first, since a level may contain "<=" itself.
    quoted = {f"`{term}`": j for j, term in enumerate(terms)}
    known = quoted | {t: j for j, t in enumerate(terms) if not re.fullmatch(r"[\d.]*", t)}
    known = {"".join(name.split()): j for name, j in known.items()} | known  # I(x**2) as typed
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    plain = re.sub(rf"(?<![\w.])(?:{names})(?![\w.])", lambda m: f" _{known[m[0]]}_ ", text)
    plain = re.sub(
        r"\d+\.?\d*[eE][-+]?\d+", lambda m: np.format_float_positional(float(m[0])), plain
    )
    pieces = re.split("(<=|>=|==?)", plain.replace("≤", "<=").replace("≥", ">="))
    placeholders = [f"_{j}_" for j in range(len(terms))]
    try:
        if len(pieces) < 3 or "," in plain or not all(piece.strip() for piece in pieces):
            raise KeyError(text)
        sides = [LinearConstraints.from_spec(piece, placeholders) for piece in pieces[::2]]
    except (FormulaicError, KeyError, RuntimeError, ArithmeticError) as error:
        raise ValueError(
            f"Cannot read the constraint {text!r}. It must compare sums of multiples of the terms "
            f"{list_values(terms, 30)} by <=, >= or =. Put several constraints in a list."
        ) from error
    for left, relation, right in zip(sides, pieces[1::2], sides[1:], strict=False):
        row = (left.constraint_matrix - right.constraint_matrix)[0]
        limit = float(left.constraint_values[0] - right.constraint_values[0])
        yield row, -np.inf if relation == "<=" else limit, np.inf if relation == ">=" else limit
