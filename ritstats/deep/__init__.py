"""The backbones of ``NeuralRegressor``, for tables, images and text."""

from .backbones.images.resnet import ResNet
from .backbones.mlp import MLP
from .backbones.text.bilstm import BiLSTM
from .backbones.text.minilm import MiniLM

__all__ = ["MLP", "BiLSTM", "MiniLM", "ResNet"]
