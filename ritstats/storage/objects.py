"""Our own objects, stored as the name of their class and their attributes.

Reading one makes an empty instance of a listed class and fills it, so nothing in a file is run. A
formula is the one attribute that is code. It is accepted only if the user has given the same text.
"""

from collections.abc import Collection
from copy import copy
from functools import cached_property
from importlib import import_module
from typing import Any

import pandas as pd

from ..data.design.formula import FormulaDesign
from ..data.design.formula_target import FormulaTarget
from .tables import Tables

# No class in these packages and modules may evaluate an attribute, or open a path that it names.
_OURS = (
    *("columns", "conformal", "ensemble", "families", "likelihood", "linear", "numerics"),
    *("prediction", "sampling", "trees", "deep.backbones.mlp", "deep.networks", "deep.regressor"),
    *("data.brackets", "data.intervals", "data.sample", "data.survey"),
    *("data.design.columns", "data.design.recipe", "data.design.table"),
)
_OTHERS = {"FrozenEstimator": "sklearn.frozen", "StandardScaler": "sklearn.preprocessing"}
# Only a new fit reads these arguments, so an object there gives way to a plain value.
_FIT_ONLY = {"random_state": None, "cv": 5}
_OF_A_DESIGN = ("intercept", "sparse", "owner", "stated", "widths")


def find_class(name: str) -> Any:
    """The listed class that a file calls ``name``, or None."""
    if name in _OTHERS:
        return getattr(import_module(_OTHERS[name]), name)
    module, _, own = name.rpartition(".")
    if not f"{module}.".startswith(tuple(f"{each}." for each in _OURS)):
        return None
    found = getattr(import_module(f"ritstats.{module}"), own, None)
    # A class that the module has only imported is not listed.
    return found if isinstance(found, type) and found.__module__ == f"ritstats.{module}" else None


def _name_of(cls: type) -> str | None:
    name = f"{cls.__module__}.{cls.__qualname__}"
    name = name.removeprefix("ritstats.") if name.startswith("ritstats.") else cls.__name__
    return name if find_class(name) is cls else None


def _formulas_in(state: dict[str, Any]) -> list[Any]:
    return [text for name, text in state.items() if name.endswith("formula") and text is not None]


class Writer(Tables):
    """Encodes an estimator, and gathers its ``formulas``. A shared object is stored once."""

    def __init__(self) -> None:
        super().__init__([])
        self.formulas: list[str] = []
        self._seen: dict[int, tuple[int, Any]] = {}

    def encode(self, value: Any) -> Any:
        if id(value) in self._seen:
            return {"same": self._seen[id(value)][0]}
        cls = type(value)
        if not (cls.__module__.startswith("ritstats.") or hasattr(cls, "get_params")):
            if callable(value):
                raise _refusal(getattr(value, "__name__", cls.__name__))
            return super().encode(value)
        number = len(self._seen)
        self._seen[id(value)] = number, value  # kept alive, so that no other object takes its id
        name = cls.__name__ if cls in (FormulaDesign, FormulaTarget) else _name_of(cls)
        if name is None:
            raise _refusal(cls.__name__)
        state = self._state(value)
        self.formulas += [text for text in _formulas_in(state) if text not in self.formulas]
        return {"object": [number, name, {key: self.encode(each) for key, each in state.items()}]}

    def _state(self, value: Any) -> dict[str, Any]:
        cls = type(value)
        if isinstance(value, FormulaDesign):
            more = {name: getattr(value, name) for name in _OF_A_DESIGN}
            return {"formula": value.formula, **value.stored(), **more}
        if isinstance(value, FormulaTarget):
            return {"formula": value.formula, "variables": value.variables, **value.memory()}
        if isinstance(value, tuple):
            return dict(zip(cls._fields, value, strict=True))
        if hasattr(cls, "_as_stored") and value.__sklearn_is_fitted__():
            return value._as_stored()
        state = vars(copy(value))  # as for pickle, a copy leaves out what is not to be passed on
        for name in _FIT_ONLY.keys() & state.keys():
            if hasattr(state[name], "get_n_splits") or hasattr(state[name], "standard_normal"):
                state[name] = _FIT_ONLY[name]
        # A cached value is found again when it is needed.
        return {n: v for n, v in state.items() if type(getattr(cls, n, 0)) is not cached_property}


def _refusal(name: str) -> ValueError:
    return ValueError(
        f"This fit holds a {name}, which save cannot store without code. It takes ritstats' trees, "
        "boosting, ensemble and networks, and conformal fits around those or around a linear or "
        "likelihood model without smooths or groups. Store any other with pickle."
    )


class Reader(Tables):
    """Decodes what a ``Writer`` made. ``formulas`` are those that the user has given."""

    def __init__(self, arrays: list[Any], formulas: Collection[str], path: Any) -> None:
        super().__init__(arrays)
        self.formulas, self.path = formulas, path
        self._made: dict[int, Any] = {}

    def build(self, kind: str, content: Any) -> Any:
        if kind == "same":
            return self._made[content]
        if kind != "object":
            return super().build(kind, content)
        number, name, stored = content
        cls = None if name in _FROM_FORMULAS else find_class(name)
        if cls is None and name not in _FROM_FORMULAS:
            raise LookupError(f"it names the class {name!r}, which is not one that files may hold")
        if cls and not issubclass(cls, tuple):
            self._made[number] = cls.__new__(cls)  # before its attributes, which may refer to it
        state = {key: self.decode(each) for key, each in stored.items()}
        if any(type(text) is not str or text not in self.formulas for text in _formulas_in(state)):
            raise LookupError("it holds a formula that its header does not list")
        if cls is None:
            self._made[number] = _FROM_FORMULAS[name](state)
        elif issubclass(cls, tuple):
            self._made[number] = cls(**state)
        elif hasattr(cls, "_from_stored") and "header" in state:
            self._made[number] = cls._from_stored(state, self.path)
        else:
            vars(self._made[number]).update(state)
        return self._made[number]


def _design(state: dict[str, Any]) -> FormulaDesign:
    frame = pd.DataFrame(columns=state["stated"])
    design = FormulaDesign(state["formula"], frame, True)
    design.restore(state)
    vars(design).update({name: state[name] for name in _OF_A_DESIGN})
    return design


def _target(state: dict[str, Any]) -> FormulaTarget:
    target = FormulaTarget(state["formula"], pd.DataFrame(columns=state["variables"]))
    target.recall(state)
    return target


_FROM_FORMULAS = {"FormulaDesign": _design, "FormulaTarget": _target}
