"""The backbones of ``NeuralRegressor``, for tables, images and text. Each loads on first use."""

from importlib import import_module
from typing import Any

_HOMES = {
    "BiLSTM": "text",
    "MLP": "mlp",
    "MiniLM": "text",
    "ResNet": "images",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
