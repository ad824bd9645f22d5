"""The arguments of ``NeuralRegressor``, checked."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np

from .. import losses
from ..data.messages import check_choice, check_number, read_count
from ..families import Family, get_family
from . import MLP, BiLSTM, MiniLM, ResNet
from .backbone import Backbone, Defaults
from .backbones.custom import Custom
from .training.devices import Placement

_NAMED = {
    "mlp": MLP(),
    "resnet18": ResNet(18),
    "resnet50": ResNet(50),
    "bilstm": BiLSTM(),
    "minilm": MiniLM(),
}
_LOSSES = (*(name for name in losses.NAMES if name != "lm_01"), "likelihood")
_PLAN_READERS: dict[str, Any] = {
    "epochs": read_count,
    "batch_size": read_count,
    "n_models": read_count,
    "patience": read_count,
    "weight_decay": partial(check_number, low=0),
    "averaging": partial(check_number, low=0, high=1),
    "validation_fraction": partial(check_number, low=0, high=0.9),
}


def read_backbone(backbone: Any) -> Backbone:
    """From a name, settings, an Equinox module, or a function from a key to a module."""
    if isinstance(backbone, Backbone):
        return backbone
    if isinstance(backbone, type) and issubclass(backbone, Backbone):
        raise ValueError(f"backbone is the class {backbone.__name__}. Call it to make an instance.")
    if isinstance(backbone, eqx.Module) or (
        callable(backbone) and not hasattr(backbone, "forward")
    ):
        return Custom(backbone)
    if not isinstance(backbone, str):
        raise ValueError(
            "backbone must be a name such as 'mlp', settings such as rs.deep.MLP(widths=(64, 64)), "
            f"or an Equinox module; got a {type(backbone).__name__}."
        )
    check_choice("backbone", backbone, _NAMED)
    return _NAMED[backbone]


def read_family(model: Any) -> Family:
    """Check the loss and its arguments, and return the family; "auto" starts as normal."""
    if model.loss == "lm_01":
        raise ValueError("The loss 'lm_01' has no slope to train by. Use 'lm'.")
    check_choice("loss", model.loss, _LOSSES)
    check_number("huber_delta", model.huber_delta, 0, above=True)
    if check_number("margin", model.margin, 0) and not model.loss.startswith("lm"):
        raise ValueError(f"margin belongs to the LM losses; loss={model.loss!r} has none.")
    family = get_family("normal" if model.family == "auto" else model.family, model.df)
    if model.loss != "likelihood" and family.name != "normal":
        raise ValueError(f'family={model.family!r} needs loss="likelihood"; got {model.loss!r}.')
    if model.bounds is not None and not model.loss.startswith(("lm", "likelihood")):
        raise ValueError(
            f"bounds opens the ends that touch them, which loss={model.loss!r} cannot take. Use "
            "'lm', 'lm_squared' or 'likelihood'."
        )
    return family


def read_plan(model: Any, defaults: Defaults) -> tuple[Defaults, list[float]]:
    """The backbone's defaults with the user's arguments in their place, and the learning rates."""
    given = {
        name: read(name, value)
        for name, read in _PLAN_READERS.items()
        if (value := getattr(model, name)) is not None
    }
    if model.schedule is not None:
        check_choice("schedule", model.schedule, ["cosine", "constant"])
        given["schedule"] = model.schedule
    if model.vectorize not in (None, True, False):
        raise ValueError(f"vectorize must be True, False or None; got {model.vectorize!r}.")
    asked = defaults.learning_rate if model.learning_rate is None else model.learning_rate
    listed = np.array(asked, dtype=object).ravel()
    rates = [check_number("learning_rate", rate, 0, above=True) for rate in listed]
    if not rates:
        raise ValueError(
            "learning_rate is an empty list. Give a number, or several to choose from."
        )
    return replace(defaults, **given), list(dict.fromkeys(rates))


def read_checkpoint(model: Any) -> Path | None:
    """The file for the state of training, if there is one."""
    given = model.checkpoint
    if given is None:
        return None
    if not isinstance(given, str | PathLike) or (path := Path(given).expanduser()).is_dir():
        raise ValueError(
            f'checkpoint must be the path of a file, such as "run.npz"; got {given!r}.'
        )
    if model.random_state is None:
        raise ValueError("A run can resume only with the same seeds. Give random_state a number.")
    return path


def read_dtype(compute_dtype: Any, backbone: Backbone, placement: Placement) -> str:
    """bfloat16 pays only on an accelerator, and there only in a large network."""
    check_choice("compute_dtype", compute_dtype, ["auto", "float32", "bfloat16"])
    if compute_dtype != "auto":
        return compute_dtype
    return "float32" if placement.on_cpu or backbone.tabular else "bfloat16"
