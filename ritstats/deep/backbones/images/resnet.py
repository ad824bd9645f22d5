"""The settings of the image backbone."""

import os
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np

from ....data.messages import check_choice, check_number, read_count, read_flag
from ...backbone import Backbone, Defaults, Items, Network, PyTree
from ...random_keys import as_generator
from ..mlp import Perceptron
from .augmentation import AUGMENTATIONS
from .loading import Images, ImageSource
from .network import BLOCKS_BY_STAGE, ImageNetwork, State, Trunk
from .weights import IMAGENET_MODELS, pretrained_trunk, random_trunk

_SMALLEST_SIDE, _LARGEST_SIDE = 64, 224


@dataclass(frozen=True)
class ResNet(Backbone):
    """A residual network (He et al. 2016) for one image a row.

    X is an array of shape (n, height, width) or (n, height, width, channels), or a list or column
    of file paths, Pillow images or arrays. These may differ in size and in colour mode.

    Parameters
    ----------
    depth : {18, 50}
    pretrained : bool, str or path
        True starts from timm's ImageNet weights, which are downloaded once and need the
        ``pretrained`` extra. False starts from scratch. Otherwise a Hugging Face name or a folder
        with ``config.json`` and ``model.safetensors``, as timm or transformers writes them.
    frozen : bool
        Keep the pretrained network as it is, compute each image's features once, and train a
        linear head on them. This is far faster, and has no augmentation.
    image_size : int or (height, width), optional
        Every image is stretched to this size. By default the median size of the training images,
        scaled to an area between 64² and 224².
    augment : bool, str or tuple of str
        Random changes to training images: "shift" (by up to 1/14 of a side), "flip" (left to
        right) and "flip_vertical". True is shift and flip. Flip only where a mirror image has the
        same outcome.
    pixel_range : (low, high), optional
        The values of black and white; others are clipped. By default 0 to 65535 for 16-bit
        unsigned pixels, 0 to 255 for other integers, and 0 to 1 or 0 to 255 for floats.

    Examples
    --------
    >>> import ritstats as rs
    >>> model = rs.NeuralRegressor("interval(lo, hi) ~ path", backbone=rs.deep.ResNet(50))
    >>> model.backbone.depth
    50
    """

    depth: int = 18
    _: KW_ONLY
    pretrained: bool | str | os.PathLike[str] = True
    frozen: bool = False
    image_size: int | tuple[int, int] | None = None
    augment: bool | str | tuple[str, ...] = "shift"
    pixel_range: tuple[float, float] | None = None
    float_white: float = field(default=1.0, repr=False)

    def __post_init__(self) -> None:
        if read_count("depth", self.depth) not in BLOCKS_BY_STAGE:
            raise ValueError(f"depth must be 18 or 50; got {self.depth!r}.")
        if not isinstance(self.pretrained, bool | str | os.PathLike):
            raise ValueError(
                f"pretrained must be True, False, a name or a folder; got {self.pretrained!r}."
            )
        if self.frozen and not self.pretrained:
            raise ValueError("frozen=True would keep random weights. Use it with pretrained=True.")
        plain = {
            "depth": int(self.depth),
            "frozen": read_flag("frozen", self.frozen),
            "image_size": _read_size(self.image_size),
            "augment": _read_augmentations(self.augment),
            "pixel_range": _read_range(self.pixel_range),
        }
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    def learn(self, items: Items) -> Self:
        images = Images(items, self.pixel_range)
        height, width = images.survey()
        side = (height * width) ** 0.5
        factor = np.clip(side, _SMALLEST_SIDE, _LARGEST_SIDE) / side
        size = (max(round(height * factor), 1), max(round(width * factor), 1))
        return replace(self, image_size=self.image_size or size, float_white=images.float_white)

    def read(self, items: Items) -> ImageSource:
        size = _read_size(self.image_size) or (_LARGEST_SIDE, _LARGEST_SIDE)
        return ImageSource(Images(items, self.pixel_range, self.float_white), size)

    def defaults(self, n_rows: int) -> Defaults:
        if self.frozen:
            epochs = int(np.clip(200_000 // n_rows, 20, 1000))
            return Defaults(epochs, 128, 2e-3, n_models=5, validation_fraction=0.2)
        batch_size = 32 if n_rows < 10_000 else 128
        # A small set gets more epochs, so that it still has a few hundred steps.
        epochs = int(np.clip(10_000 // n_rows, 8, 40))
        return Defaults(epochs if self.pretrained else 2 * epochs, batch_size, 1e-3)

    def encoder(self, *, weights: bool = True) -> tuple[Trunk, State] | None:
        return self._pretrained_trunk(weights) if self.frozen else None

    def build(
        self, example: PyTree, n_outputs: int, key: jax.Array, *, weights: bool = True
    ) -> tuple[Network, PyTree]:
        if self.frozen:
            return Perceptron(example.shape[1], (), n_outputs, key), None
        if self.pretrained or not weights:
            trunk, state = self._pretrained_trunk(weights)
        else:
            trunk, state = random_trunk(self.depth, as_generator(key))
        head = Perceptron(trunk.n_features, (), n_outputs, key)
        return ImageNetwork(trunk, head, _read_augmentations(self.augment)), state

    def _pretrained_trunk(self, weights: bool) -> tuple[Trunk, State]:
        if not weights:
            return random_trunk(self.depth, None)
        if isinstance(self.pretrained, bool):
            return pretrained_trunk(self.depth, IMAGENET_MODELS[self.depth])
        return pretrained_trunk(self.depth, self.pretrained)

    def to_json(self) -> dict[str, Any]:
        source = self.pretrained if isinstance(self.pretrained, bool) else str(self.pretrained)
        return super().to_json() | {"pretrained": source}


def _read_size(size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = (size, size) if np.ndim(size) == 0 else tuple(size)
    if len(sides) != 2:
        raise ValueError(f"image_size must be one number or (height, width); got {size!r}.")
    return read_count("image_size", sides[0]), read_count("image_size", sides[1])


def _read_augmentations(augment: Any) -> tuple[str, ...]:
    if isinstance(augment, bool | np.bool_ | None):
        return ("shift", "flip") if augment else ()
    names = tuple(augment) if isinstance(augment, tuple | list) else (augment,)
    for name in names:
        check_choice("augment", name, AUGMENTATIONS)
    return names


def _read_range(pixel_range: Any) -> tuple[float, float] | None:
    if pixel_range is None:
        return None
    if np.shape(pixel_range) != (2,):
        raise ValueError(f"pixel_range must be (low, high); got {pixel_range!r}.")
    low = check_number("pixel_range's low", pixel_range[0])
    return low, check_number("pixel_range's high", pixel_range[1], low, above=True)
