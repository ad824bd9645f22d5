"""The text of smooths: terms such as ``s(x, by=g)`` and ``te(x, z)``."""

import ast
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

_QUOTED = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*\"""")
_CALL = re.compile(r"(?<![\w.])(s|te|ti|t2)\s*\(")
_DEFAULT_KNOTS = {"s": 10, "te": 5}


class SmoothTerm(NamedTuple):
    """A smooth as the formula states it.

    Attributes
    ----------
    text : str
    function : {"s", "te"}
    inputs : tuple of str
        The code of each variable.
    knots : tuple of int
        For each variable.
    by : str or None
        The code of a factor that has a curve for each level, or of a number that multiplies it.
    """

    text: str
    function: str
    inputs: tuple[str, ...]
    knots: tuple[int, ...]
    by: str | None = None

    @property
    def names(self) -> list[str]:
        """The variables as users write them."""
        return [code.replace("`", "") for code in self.inputs]

    @property
    def by_name(self) -> str:
        return (self.by or "").replace("`", "")

    @property
    def label(self) -> str:
        """Its name without the ``by``."""
        return f"{self.function}({', '.join(self.names)})"


def has_smooths(code: Any) -> bool:
    """Whether a formula, or a part of one, calls a smooth."""
    return _first_call(code) is not None


def refuse_smooths(formula: Any, owner: str = "This function", is_part: bool = False) -> None:
    """Stop smooths from reaching a fit, or a part of a model, that would not penalise them."""
    if call := _first_call(formula):
        way_out = "Write" if is_part else "Fit it with LikelihoodRegressor, or write"
        raise ValueError(
            f"{owner} takes no penalised smooths, but the formula has {call[1]}(...). {way_out} a "
            "spline of fixed flexibility in its place, such as cr(x, df=4, constraints='center')."
        )


def _first_call(code: Any) -> re.Match[str] | None:
    return _CALL.search(_QUOTED.sub("_", code)) if isinstance(code, str) else None


def read_smooth(text: str, call: ast.expr, aliases: Mapping[str, str]) -> SmoothTerm:
    """The smooth that a term's syntax tree states. ``aliases`` stand for quoted columns."""

    def refuse(reason: str) -> NoReturn:
        raise ValueError(f"Cannot read {text}. {reason}")

    def code_of(node: ast.expr) -> str:
        if isinstance(node, ast.Constant):
            refuse(f"Name columns without quotes, and options by keyword, as in {_EXAMPLE}.")
        quoted = {alias: f"`{name}`" for alias, name in aliases.items() if alias != name}
        return re.sub(r"\w+", lambda word: quoted.get(word[0], word[0]), ast.unparse(node))

    function = getattr(getattr(call, "func", None), "id", None)
    if function in ("ti", "t2"):
        refuse("Write te(x, z), which may stand beside s(x) and s(z).")
    if not isinstance(call, ast.Call) or function not in _DEFAULT_KNOTS:
        refuse(OWN_TERM)
    inputs, options = tuple(map(code_of, call.args)), {o.arg: o.value for o in call.keywords}
    by = code_of(options.pop("by")) if "by" in options else None
    if any(map(has_smooths, (*inputs, by))):
        refuse(OWN_TERM)
    if not inputs or len({*inputs, by}) <= len(inputs):
        refuse(f"A smooth needs variables that differ from each other, as in {_EXAMPLE}.")
    if function == "s" and len(inputs) > 1:
        refuse(f"s() takes one variable. For a surface, write te({', '.join(inputs)}).")
    if unknown := [name for name in options if name not in ("k", "bs")]:
        refuse(f"A smooth takes by= and k=, but not {unknown[0]}=. The fit chooses its smoothness.")
    if (basis := _constant(options.get("bs"), "cr")) == "re":
        refuse(f"Write a random intercept as (1 | {inputs[0]}).")
    if basis not in ("cr", ["cr"] * len(inputs)):
        refuse("The basis is always the cubic regression spline, bs='cr'. Leave bs= out.")
    knots = _constant(options.get("k"), _DEFAULT_KNOTS[function])
    knots = knots if isinstance(knots, list) else [knots] * len(inputs)
    if len(knots) != len(inputs) or not all(type(k) is int and k >= 3 for k in knots):
        refuse("k is the number of knots: a whole number from 3, or a list with one a variable.")
    return SmoothTerm(text, function, inputs, tuple(knots), by)


_EXAMPLE = "s(x, by=g, k=20) or te(x, z)"
OWN_TERM = (
    "A smooth must be a term of its own, as in y ~ s(x) + z. For a curve in each level of g, write "
    "s(x, by=g), and for a surface te(x, z)."
)


def _constant(node: ast.expr | None, default: Any) -> Any:
    """An option's value, with R's ``c(...)`` as a list; None if it is not written out."""
    match node:
        case None:
            return default
        case ast.Constant(value):
            return value
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items):
            return [_constant(item, None) for item in items]
    return None
