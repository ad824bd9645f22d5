"""Parse a formula through formulaic, and find what its code reads."""

import ast
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS
from formulaic.utils.code import sanitize_variable_names

from ..messages import unknown_columns

EXAMPLE = '"interval(lo, hi) ~ x1 + x2"'
_LOGICAL = (ast.Invert, ast.BitAnd, ast.BitOr, ast.BitXor)


@contextmanager
def explained(formula: str) -> Iterator[None]:
    """Report a formula's failure as a ValueError. Non-finite results are caught afterwards."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (FormulaicError, SyntaxError, NameError, TypeError, AttributeError) as error:
        raise ValueError(
            f"Cannot evaluate {formula!r}: {error}\nA formula reads like {EXAMPLE}. It knows the "
            "data's columns, np and formulaic's transforms; compute anything else as a column. A "
            "column hides a function of the same name, a name with spaces or signs needs "
            "backticks, and offsets and weights are arguments of fit()."
        ) from error


def parse(formula: Any, columns: Collection[Any]) -> Any:
    """The formula's terms. ``columns`` are those that a ``.`` stands for."""
    if not isinstance(formula, str):
        raise ValueError(
            f"A formula must be text such as {EXAMPLE}; got {type(formula).__name__}. "
            "The data go to fit()."
        )
    available = [name for name in columns if isinstance(name, str)]
    # formulaic tells terms apart by their text alone.
    for name in formula.split("`")[1::2]:
        if name == "1" or ("(" in name and name in formula.replace(f"`{name}`", "")):
            raise ValueError(f"The column `{name}` has the name of another term. Rename it.")
    with explained(formula):
        return Formula(formula, _context={"__formulaic_variables_available__": available})


def factors_of(side: Any) -> list[Factor]:
    """The distinct factors on one side of a formula."""
    return list(dict.fromkeys(factor for term in side for factor in term.factors))


def is_name(factor: Factor) -> bool:
    """Whether the factor is just a column."""
    return factor.eval_method is Factor.EvalMethod.LOOKUP


def _syntax(factor: Factor) -> tuple[list[ast.AST], dict[str, str]]:
    """The nodes of a factor's code, and the columns behind the stand-ins for quoted names."""
    aliases: dict[str, str] = {}
    if factor.eval_method is not Factor.EvalMethod.PYTHON:
        return [], aliases
    code = sanitize_variable_names(factor.expr, {}, aliases)
    return list(ast.walk(ast.parse(code, mode="eval"))), aliases


def variables_of(side: Any, columns: Collection[Any]) -> list[str]:
    """The columns that one side reads. formulaic's own list loses names such as a.b and scale."""
    names = []
    for factor in factors_of(side):
        nodes, aliases = _syntax(factor)
        names += [factor.expr] * is_name(factor)
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        for node in nodes:
            match node:
                case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(quoted))]):
                    names.append(quoted)
                case ast.Name(id=alias) if node not in called:
                    name = aliases.get(alias, alias)
                    if name in columns or name not in (*TRANSFORMS, "float", "int", "str"):
                        names.append(name)
    if absent := [name for name in names if name not in columns]:
        raise unknown_columns(absent, columns)
    return list(dict.fromkeys(names))


def logical_variables(side: Any) -> set[str]:
    """The columns that are operands of ~, &, | or ^."""
    names = set()
    for nodes, aliases in map(_syntax, factors_of(side)):
        for node in nodes:
            if isinstance(getattr(node, "op", None), _LOGICAL):
                operands = [n.id for n in ast.iter_child_nodes(node) if isinstance(n, ast.Name)]
                names |= {aliases.get(name, name) for name in operands}
    return names


def may_read_other_rows(factor: Factor) -> bool:
    """Whether the code calls a function that is not known to treat each row by itself."""
    calls = [ast.unparse(node.func) for node in _syntax(factor)[0] if isinstance(node, ast.Call)]
    return not all(
        name in TRANSFORMS or isinstance(getattr(np, name.removeprefix("np."), None), np.ufunc)
        for name in calls
    )
