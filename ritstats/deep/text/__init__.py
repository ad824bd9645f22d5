"""Backbones for single texts and for pairs of texts."""

from .bilstm import BiLSTM
from .minilm import MiniLM

__all__ = ["BiLSTM", "MiniLM"]
