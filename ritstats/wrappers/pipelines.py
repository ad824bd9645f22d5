"""Look inside pipelines, searches and other estimators that wrap one."""

from collections.abc import Iterator
from inspect import signature
from typing import Any, NamedTuple


def layers(model: Any) -> Iterator[tuple[str, Any]]:
    """The model and those that it ends in, each with the prefix that its parameters take."""
    prefix = ""
    while model is not None:
        yield prefix, model
        own = vars(model)  # a frozen estimator would pass on the attributes of the one inside
        name, inner = own["steps"][-1] if "steps" in own else ("estimator", own.get("estimator"))
        prefix, model = f"{prefix}{name}__", own.get("best_estimator_", inner)


def is_ours(model: Any) -> bool:
    """Whether it is a ritstats estimator, which takes intervals."""
    return hasattr(type(model), "_fitting")


def seeded(model: Any, seed: int) -> Any:
    """A copy in which each ``random_state`` that was None is ``seed``."""
    from sklearn.base import clone

    free = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone(model).set_params(**dict.fromkeys(free, seed)) if free else model


class Unwrapped(NamedTuple):
    """The estimator that makes the predictions, and the transformers that come before it."""

    estimator: Any
    steps: tuple[Any, ...] = ()

    def transform(self, X: Any) -> Any:
        """The user's rows as the estimator receives them."""
        for step in self.steps:
            X = step.transform(X)
        return X


def unwrap(fit: Any) -> Unwrapped:
    """Go through pipelines, finished searches and frozen estimators."""
    steps = []
    for _, layer in layers(fit):
        if "steps" in vars(layer):
            steps += [layer[:-1]] * (len(layer) > 1)
        elif "best_estimator_" not in vars(layer) and type(layer).__name__ != "FrozenEstimator":
            break
    return Unwrapped(layer, tuple(steps))


def fit_keyword(model: Any, argument: str) -> str | None:
    """The keyword by which ``model.fit`` hands ``argument`` on, or None if nothing takes it.

    An estimator of another library takes sampling weights as ``sample_weight``.
    """
    prefix = ""
    for _, layer in layers(model):
        if argument in signature(layer.fit).parameters:
            return prefix + argument
        if "steps" in vars(layer):
            prefix += f"{layer.steps[-1][0]}__"
    return fit_keyword(model, "sample_weight") if argument == "survey_weight" else None
