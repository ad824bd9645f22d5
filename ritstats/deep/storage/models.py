"""A fitted ``NeuralRegressor`` in a file that holds no code."""

from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np
import pandas as pd

from ...columns.design import RawDesign
from ...data.design import ColumnDesign, Table
from ...data.design.formula import FormulaDesign
from ...data.design.formula_target import FormulaTarget
from ...data.sample import Recipe
from ...devices import on_device
from ...families import get_family
from ...prediction.outcome import Outcome
from ...storage.archive import other_formula
from ...storage.values import Values
from .. import MLP, BiLSTM, MiniLM, ResNet
from ..arguments import read_backbone
from ..backbone import Backbone
from ..backbones.custom import Custom
from ..backbones.text.with_table import WithTable
from ..fitting import Fit
from ..inputs import ItemDesign
from ..networks import Networks, Scaler
from ..random_keys import as_key
from ..text_columns import TextDesign
from ..training.devices import Placement
from ..training.objective import Objective
from . import archive

# The names that files store. A later release must go on reading these.
_BACKBONES: dict[str, Any] = {"MLP": MLP, "ResNet": ResNet, "BiLSTM": BiLSTM, "MiniLM": MiniLM}
_FIT_ONLY = ("backbone", "checkpoint")
_OUTCOME = ("bounds", "centre", "spread", "first_edge", "last_edge")
_NETWORKS = ("dtype", "batch_size", "device", "widening")
_COLUMN_DESIGN = ("named", "variables", "columns", "levels", "has_baseline")
_ATTRIBUTES = ("n_features_in_", "data_facts_")
_ADDED_IN_VERSION_2: dict[str, Any] = {"error_factor": 1.0, "fingerprint": []}


def save(model: Any, path: Path) -> None:
    archive.write(path, "model", *describe(model))


def load(cls: type, path: Path, formula: str | None, module: Any, devices: Any) -> Any:
    return rebuild(cls, *archive.read(path, "model"), path, formula, module, devices)


def describe(model: Any) -> tuple[dict[str, Any], list[Any]]:
    """The header and the arrays of a fit."""
    fit: Fit = model._fit_
    networks = fit.networks
    arguments = {k: v for k, v in model._arguments_.items() if k not in _FIT_ONLY}
    if not isinstance(arguments["random_state"], int | np.integer):
        arguments["random_state"] = None
    scaler = networks.columns
    with on_device(networks.device or "cpu"):
        fingerprint = networks.backbone.fingerprint(*networks.members[0])
    content = {
        "arguments": arguments,
        "attributes": _fields(model, _ATTRIBUTES),
        "feature_names": list(getattr(model, "feature_names_in_", [])),
        "design": _describe_design(model._recipe),
        "family": fit.outcome.family.name,
        "outcome": _fields(fit.outcome, _OUTCOME),
        "networks": _fields(networks, _NETWORKS),
        "scaler": None if scaler is None else [scaler.centre, scaler.factor, scaler.ids],
        "n_members": len(networks.members),
        "example": networks.example,
        "history": fit.history.to_dict("list"),
        "models": fit.models.to_dict("list"),
        "facts": fit.facts,
        "error_factor": fit.error_factor,
        "fingerprint": fingerprint,
    }
    given = model._arguments_["backbone"]
    given = given if isinstance(given, str) else read_backbone(given)
    header = {
        "backbone": [type(networks.backbone).__name__, networks.backbone.to_json()],
        "given_backbone": given if isinstance(given, str) else given.to_json(),
        "content": _Content().encode(content),
    }
    return header, archive.arrays_of((networks.encoder, networks.members))


def rebuild(
    cls: type,
    header: dict[str, Any],
    arrays: Any,
    path: Path,
    formula: str | None,
    module: Any,
    devices: Any = None,
) -> Any:
    """The fit that ``describe`` described."""
    content = _ADDED_IN_VERSION_2 | _Content().decode(header["content"])
    if (stored := content["arguments"]["formula"]) != formula:
        raise ValueError(other_formula(path, stored))
    backbone, given = _read_backbone(header, module, path)
    model = cls(backbone=given, devices=devices, **content["arguments"])
    family = get_family(content.get("family", model.family), model.df)
    n_outputs = Objective.of(model.loss, family).n_outputs
    settings = content["networks"]
    if settings.pop("on_cpu", False):  # all that version 1 says of the device
        settings["device"] = "cpu"
    if devices is not None or "device" not in settings:
        settings["device"] = Placement.read(devices).name
    with on_device(settings["device"]):
        member = backbone.build(content["example"], n_outputs, as_key(0), weights=False)
        empty = backbone.encoder(weights=False), [member] * content["n_members"]
        encoder, members = archive.fill_in(empty, arrays, path)
        fingerprint = backbone.fingerprint(*members[0])
    if not archive.agree(fingerprint, content["fingerprint"]):
        raise ValueError(
            f"The weights in {path} fit this backbone, but give other outputs in it than they "
            "did. Pass the module that was fitted, with the same activations and code."
        )
    networks = Networks(
        backbone,
        **settings,
        columns=None if content["scaler"] is None else Scaler(*content["scaler"]),
        encoder=encoder,
        members=members,
        example=content["example"],
    )
    history, models = pd.DataFrame(content["history"]), pd.DataFrame(content["models"])
    outcome = Outcome(family, **content["outcome"])
    tables = history, models.rename_axis("model")
    model._keep(Fit(networks, outcome, *tables, content["facts"], content["error_factor"]))
    model._recipe = _rebuild_recipe(content["design"], formula, model.missing)
    model._recipe.design.owner = cls.__name__
    vars(model).update({name: content["attributes"][name] for name in _ATTRIBUTES})
    if content["feature_names"]:
        model.feature_names_in_ = np.array(content["feature_names"], dtype=object)
    return model


def _read_backbone(header: dict[str, Any], module: Any, path: Path) -> tuple[Backbone, Any]:
    """The backbone as it was learned, and as it was given."""
    (name, settings), given = header["backbone"], header["given_backbone"]
    if name == Custom.__name__:
        if module is None:
            raise ValueError(
                f"{path} has the weights of your own module, but not its code. Pass a module of "
                "the same shape to load, as backbone=."
            )
        row_shape = tuple(settings["row_shape"])
        return Custom(module, row_shape, settings.get("reads_ids", False)), module
    if name == WithTable.__name__:
        text, given = _read_backbone(header | {"backbone": settings["text"]}, module, path)
        return WithTable(text, settings["n_columns"]), given
    if module is not None:
        raise ValueError(f"{path} states its own backbone, {name}. Leave backbone= out.")
    kind = _BACKBONES[name]
    return kind.from_json(settings), given if isinstance(given, str) else kind.from_json(given)


def _fields(holder: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(holder, name) for name in names}


def _describe_design(recipe: Recipe) -> dict[str, Any]:
    design, target = recipe.design, recipe.target
    left = None if target is None else {"variables": target.variables, **target.memory()}
    if isinstance(design, ItemDesign):
        return {"kind": "items", "target": left, "fields": _fields(design, ("variables", "named"))}
    if isinstance(design, RawDesign):
        return {"kind": "raw", "target": left, **design.stored()}
    if not isinstance(design, FormulaDesign):
        return {"kind": "columns", "target": left, "fields": _fields(design, _COLUMN_DESIGN)}
    return {"kind": "formula", "target": left, **design.stored()}


def _rebuild_recipe(stored: dict[str, Any], formula: Any, missing: str) -> Recipe:
    fields, left, target = stored["fields"], stored["target"], None
    names = [*fields["variables"], *(left["variables"] if left else [])]
    frame = pd.DataFrame(columns=list(dict.fromkeys(names)))
    if left is not None:
        target = FormulaTarget(formula, frame)
        target.recall(left)
    design: Any
    if stored["kind"] == "items":
        design = ItemDesign(fields["variables"], fields["named"])
    elif stored["kind"] == "columns":
        design = ColumnDesign(Table(np.empty((0, 0))), intercept=True)
        vars(design).update({name: fields[name] for name in _COLUMN_DESIGN}, learned=True)
    else:
        design = formula and FormulaDesign(formula, frame, True, left["variables"] if left else [])
        if stored["kind"] == "raw":
            design = (TextDesign if "texts" in stored else RawDesign).restored(stored, design)
        else:
            design.restore(stored)
    return Recipe(design, target, {}, missing)


class _Content(Values):
    builders: ClassVar[dict[str, Any]] = Values.builders | {
        "shape": lambda parts: jax.ShapeDtypeStruct(tuple(parts[0]), np.dtype(parts[1]))
    }

    def encode(self, value: Any) -> Any:
        if isinstance(value, jax.ShapeDtypeStruct):
            return {"shape": [list(value.shape), value.dtype.name]}
        return super().encode(value)
