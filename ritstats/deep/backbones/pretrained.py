"""The files of a pretrained model, from Hugging Face or from a folder."""

from os import PathLike
from pathlib import Path

import numpy as np

from ...extras import require


def pretrained_file(model: str | PathLike[str], filename: str) -> Path:
    """One file of ``model``, which is a local folder or a name such as "timm/resnet18.a1_in1k".

    A download is kept in Hugging Face's own cache.
    """
    folder = Path(model).expanduser()
    if isinstance(model, str) and not folder.is_dir():
        return Path(require("huggingface_hub", "pretrained").hf_hub_download(model, filename))
    path = folder / filename
    if not path.is_file():
        raise FileNotFoundError(f"The model's folder {str(model)!r} has no file {filename!r}.")
    return path


def pretrained_weights(model: str | PathLike[str]) -> dict[str, np.ndarray]:
    """The arrays in the model's ``model.safetensors``, by name."""
    reader = require("safetensors.numpy", "pretrained")
    return reader.load_file(pretrained_file(model, "model.safetensors"))
