"""Images as inputs: reading them, and the ResNet backbone."""

from .resnet import ResNet

__all__ = ["ResNet"]
