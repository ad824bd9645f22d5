"""What to call the outcome on an axis."""

import ast
import re
from typing import Any

from ..data.design.formula_target import FormulaTarget
from ..data.frames import as_frame

_ENDS = "l|lo|low|lower|min|left|from|start|u|r|hi|high|upper|max|right|to|end|stop"
_GAP = "\0"  # stands for the word in which the two ends' names differ


def outcome_name(source: Any) -> str:
    """What to call the outcome, from a formula's target or from y: "income" for its two ends."""
    if isinstance(source, FormulaTarget):
        names = [source.code]
        if not source.is_name and source.code.startswith("interval("):
            names = _arguments(source.code)
    elif (frame := as_frame(source)) is not None:
        names = [name for name in frame.columns if isinstance(name, str)]
    else:
        names = [name] if isinstance(name := getattr(source, "name", None), str) else []
    if len(names) == 2:
        return _shared_name(*names)
    return names[0] if names and names[0] else "outcome"


def _arguments(code: str) -> list[str]:
    """The positional arguments of a call, as written."""
    quoted = re.sub("`([^`]*)`", lambda name: repr(name[1]), code)
    call: Any = ast.parse(quoted, mode="eval").body
    if not isinstance(call, ast.Call):
        return [code]
    return [str(a.value) if isinstance(a, ast.Constant) else ast.unparse(a) for a in call.args[:2]]


def _shared_name(lower: str, upper: str) -> str:
    """The name less the word for the end: log(income) for np.log(income_lo) and its twin."""
    first, second = (re.split(r"([\W_]+)", name) for name in (lower, upper))
    pairs = list(zip(first, second, strict=False))
    differing = [f"{a} {b}" for a, b in pairs if a != b]
    ends = len(differing) == 1 and re.fullmatch(f"(?i)({_ENDS}) ({_ENDS})", differing[0])
    if len(first) != len(second) or not ends:
        return lower if lower == upper else f"{lower} to {upper}"
    name = "".join(a if a == b else _GAP for a, b in pairs).removeprefix("np.")
    name = re.sub(rf" \({_GAP}\)|(?<=\w)[ _.]{_GAP}|{_GAP}[ _.](?=\w)", "", name, count=1)
    return name.replace(_GAP, "outcome")
