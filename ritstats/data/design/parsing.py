"""Parse a formula through formulaic, and find what its code reads."""

import ast
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from keyword import iskeyword
from typing import Any

import numpy as np
from formulaic import Formula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Term

from ..messages import unknown_columns
from .group_terms import refuse_groups
from .transforms import FUNCTIONS

EXAMPLE = '"interval(lo, hi) ~ x1 + x2"'
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`""")  # a name in backticks, outside any string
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
            "backticks, and weights are arguments of fit()."
        ) from error


def parse(formula: Any, columns: Collection[Any]) -> Any:
    """The formula's terms. ``columns`` are those that a ``.`` stands for."""
    if not isinstance(formula, str):
        raise ValueError(
            f"A formula must be text such as {EXAMPLE}; got {type(formula).__name__}. "
            "The data go to fit()."
        )
    refuse_groups(formula)
    available = [name for name in columns if isinstance(name, str)]
    # formulaic tells terms apart by their text alone.
    for name in formula.split("`")[1::2]:
        if name == "1" or ("(" in name and name in formula.replace(f"`{name}`", "")):
            raise ValueError(f"The column `{name}` has the name of another term. Rename it.")
    return _parse(formula, tuple(available) if "." in formula else ())


@lru_cache(maxsize=64)
def _parse(formula: str, available: tuple[str, ...]) -> Any:
    context = {"__formulaic_variables_available__": list(available)}
    with explained(formula):
        parsed = Formula(formula, _context=context)
        if re.search(r"[-*^:/]", formula):
            _refuse_arithmetic(DefaultFormulaParser().get_ast(formula, context=context), context)
    return parsed


def _refuse_arithmetic(node: Any, context: dict[str, Any]) -> None:
    """Refuse ``x**2``, ``x*x``, ``1/x`` and ``x - z``, each of which would silently mean just x."""
    if not isinstance(node, ASTNode):
        return
    for argument in node.args:
        _refuse_arithmetic(argument, context)
    if (sign := node.operator.symbol) not in ("**", "^", "*", ":", "/", "-") or len(node.args) != 2:
        return
    if _has_dot(node):  # its terms depend on the target, the weights and the clusters
        return
    left, right = (list(argument.to_terms(context=context)) for argument in node.args)
    is_power = sign in ("**", "^")
    if sign == "-":
        absent = [term for term in right if term not in left and str(term) != "1"]
        if absent and len(absent) == len(right):
            raise ValueError(
                f"In a formula - removes a term, but {absent[0]} is not among those before it. "
                "Leave it out. To subtract, write I(a - b), or offset(-z) for an offset."
            )
    elif sign == "/":
        if list(map(str, left)) == ["1"] and len(right) == 1:
            raise ValueError(
                f"In a formula / nests terms, so 1/{right[0]} would be just {right[0]}. For the "
                f"reciprocal, write I(1 / {_code_of(right[0])})."
            )
    elif len(left) == 1 and (is_power or left == right):
        raise ValueError(
            f"In a formula {sign} makes interactions, so {left[0]}{sign}{right[0]} would be just "
            f"{left[0]}. For a power, write I({_code_of(left[0])}**{right[0] if is_power else 2})."
        )


def _has_dot(node: Any) -> bool:
    is_node = isinstance(node, ASTNode)
    return is_node and (node.operator.symbol == "." or any(map(_has_dot, node.args)))


def _code_of(term: Term) -> str:
    last = term.factors[-1]
    return f"`{last}`" if is_name(last) and not last.expr.isidentifier() else last.expr


def is_offset(term: Term) -> bool:
    """Whether the term is one call of ``offset`` with one argument."""
    factor, *others = term.factors
    if others or is_name(factor) or not factor.expr.startswith("offset("):
        return False
    match syntax(factor.expr)[0].body:
        case ast.Call(func=ast.Name(), args=[_], keywords=[]):
            return True
    return False


def offset_argument(term: Term) -> Factor:
    """What stands inside ``offset(...)``."""
    return Factor(term.factors[0].expr[len("offset(") : -1], eval_method="python")


def factors_of(side: Any) -> list[Factor]:
    """The distinct factors on one side of a formula."""
    return list(dict.fromkeys(factor for term in side for factor in term.factors))


def is_name(factor: Factor) -> bool:
    """Whether the factor is just a column."""
    return factor.eval_method is Factor.EvalMethod.LOOKUP


def syntax(code: str) -> tuple[ast.Expression, dict[str, str]]:
    """The tree of a factor's code, and the columns behind the stand-ins for quoted names."""
    names = filter(None, _QUOTED.findall(code))
    stand_in = {name: name if _is_plain(name) else f"_column{j}_" for j, name in enumerate(names)}
    plain = _QUOTED.sub(lambda found: f" {stand_in[found[1]]} " if found[1] else found[0], code)
    aliases = {alias: name for name, alias in stand_in.items()}
    return ast.parse(plain.strip(), mode="eval"), aliases


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not iskeyword(name)


def _nodes(factor: Factor) -> tuple[list[ast.AST], dict[str, str]]:
    if factor.eval_method is not Factor.EvalMethod.PYTHON:
        return [], {}
    tree, aliases = syntax(factor.expr)
    nodes = list(ast.walk(tree))
    for node in nodes:
        match node:
            case ast.BinOp(op=ast.BitXor(), right=ast.Constant()):
                raise ValueError(
                    f"In Python ^ is not a power. Write {factor.expr.replace('^', '**')}."
                )
    return nodes, aliases


def variables_of(side: Any, columns: Collection[Any]) -> list[str]:
    """The columns that one side reads. formulaic's own list loses names such as a.b and scale."""
    names = []
    for factor in factors_of(side):
        nodes, aliases = _nodes(factor)
        names += [factor.expr] * is_name(factor)
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        for node in nodes:
            match node:
                case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(quoted))]):
                    names.append(quoted)
                case ast.Name(id=alias) if node not in called:
                    name = aliases.get(alias, alias)
                    if name in columns or name not in (*FUNCTIONS, "float", "int", "str"):
                        names.append(name)
    if absent := [name for name in names if name not in columns]:
        raise unknown_columns(absent, columns)
    return list(dict.fromkeys(names))


def logical_variables(side: Any) -> set[str]:
    """The columns that are operands of ~, &, | or ^."""
    names = set()
    for nodes, aliases in map(_nodes, factors_of(side)):
        for node in nodes:
            if isinstance(getattr(node, "op", None), _LOGICAL):
                operands = [n.id for n in ast.iter_child_nodes(node) if isinstance(n, ast.Name)]
                names |= {aliases.get(name, name) for name in operands}
    return names


def may_read_other_rows(factor: Factor) -> bool:
    """Whether the code calls a function that is not known to treat each row by itself."""
    calls = [ast.unparse(node.func) for node in _nodes(factor)[0] if isinstance(node, ast.Call)]
    return not all(
        (name in FUNCTIONS and name != "lag")
        or isinstance(getattr(np, name.removeprefix("np."), None), np.ufunc)
        for name in calls
    )
