"""The arguments that the checks share, so that each states only its own experiment."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from .evidence import Check, Comparison
from .setting import LABEL_RANGE, SIGNIFICANCE, Q, read_draws, read_setting, read_significance

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED = {
    "setting": """q : float
        The largest width.
    label_range : (float, float)
        The least and greatest label.
    labels : str, distribution or array
        "uniform", "bell", "skewed" or "u-shaped"; anything with a ``cdf``, such as a SciPy
        distribution; or observed labels. It becomes a histogram of 64 bins on the range.""",
    "draws": """n_draws : int
        The size of the Monte Carlo sample. Memory does not grow with it.""",
    "chance": """significance : float
        The chance that a true claim fails.
    random_state : int, Generator or None""",
}


def documented(function: Function) -> Function:
    """Fill in ``{setting}``, ``{draws}`` and ``{chance}``, or ``{parameters}`` for all three."""
    text = inspect.cleandoc(function.__doc__ or "")
    text = text.replace("{parameters}", "Parameters\n----------\n{setting}\n{draws}\n{chance}")
    for name, lines in _SHARED.items():
        text = text.replace(f"{{{name}}}", lines.replace("\n    ", "\n"))
    function.__doc__ = text
    return function


def _shared_arguments(
    q: float = Q,
    label_range: Any = LABEL_RANGE,
    labels: Any = "uniform",
    *,
    significance: float = SIGNIFICANCE,
    random_state: Any = 0,
) -> None: ...


def claim(name: str) -> Callable[[Callable[..., list[Comparison]]], Callable[..., Check]]:
    """Make a public check from an experiment, whose first argument is a ``Setting``.

    The check takes the arguments that describe the setting in its place.
    """

    def decorate(experiment: Callable[..., list[Comparison]]) -> Callable[..., Check]:
        shared = list(inspect.signature(_shared_arguments).parameters.values())
        own = list(inspect.signature(experiment).parameters.values())[1:]
        signature = inspect.Signature([*shared[:3], *own, *shared[3:]], return_annotation=Check)

        @wraps(experiment)
        def check(*args: Any, **options: Any) -> Check:
            (bound := signature.bind(*args, **options)).apply_defaults()
            given = bound.arguments
            significance = read_significance(given.pop("significance"))
            setting = read_setting(*map(given.pop, ["q", "label_range", "labels", "random_state"]))
            if "n_draws" in given:
                given["n_draws"] = read_draws(given["n_draws"])
            return Check(name, experiment(setting, **given), significance)

        check.__signature__ = signature  # type: ignore[attr-defined]
        return documented(check)

    return decorate
