"""The backbones of ``NeuralRegressor``, for tables, images and text. Each loads on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_HOMES = {
    "BiLSTM": "text",
    "MLP": "mlp",
    "MiniLM": "text",
    "ResNet": "images",
}

__all__ = [*_HOMES]

if TYPE_CHECKING:
    from .images import ResNet as ResNet
    from .mlp import MLP as MLP
    from .text import BiLSTM as BiLSTM
    from .text import MiniLM as MiniLM


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
