"""One image, as a file, a Pillow image or an array, brought to 8-bit RGB."""

import os
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

Range = tuple[float, float]

_ARRAY_MODES = ("L", "LA", "RGB", "RGBA", "F")
_QUARTER_TURNS = (5, 6, 7, 8)  # values of EXIF's orientation


def is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def decode(item: Any, side: int) -> tuple[np.ndarray, tuple[int, int]]:
    """An image's upright pixels as (height, width, channels), and its full height and width.

    A large JPEG is decoded at a fraction of its size, but with at least ``side`` pixels each way.
    """
    if is_path(item):
        with Image.open(os.path.expanduser(item)) as image:
            size = image.size
            reduced = image.draft(None, (side, side))
            pixels = _upright_pixels(image)
            if reduced:
                turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
                return pixels, size if turned else size[::-1]
    else:
        pixels = _upright_pixels(item) if isinstance(item, Image.Image) else _as_channels(item)
    return pixels, pixels.shape[:2]


def _upright_pixels(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # how Pillow opens 16-bit grey
        pixels = np.asarray(image)
        fits = pixels.min() >= 0 and pixels.max() < 2**16
        return _as_channels(pixels.astype(np.uint16) if fits else pixels)
    if image.mode not in _ARRAY_MODES or "transparency" in image.info:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return _as_channels(image)


def _as_channels(item: Any) -> np.ndarray:
    pixels = np.asarray(item)
    if pixels.dtype.kind not in "buif" or pixels.ndim not in (2, 3) or pixels.size == 0:
        shape = f" of shape {pixels.shape}" if pixels.ndim else ""
        raise ValueError(f"got {type(item).__name__}{shape}, not a path or a 2-D or 3-D array")
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] > 4:
        raise ValueError(
            f"the shape is {pixels.shape}, not (height, width, channels) with 1 to 4 channels; "
            "if the channels come first, move them with np.moveaxis(images, -3, -1)"
        )
    return pixels


def to_rgb(pixels: np.ndarray, pixel_range: Range | None, float_white: float) -> np.ndarray:
    """As uint8 with three channels, or one for grey. Transparent parts become white.

    Values outside a given ``pixel_range`` are clipped; outside the type's own, they are an error.
    """
    has_alpha = pixels.shape[2] in (2, 4)
    if pixels.dtype == np.uint8 and pixel_range is None and not has_alpha:
        return pixels
    kind, n_bytes = pixels.dtype.kind, pixels.dtype.itemsize
    white = {"b": 1, "f": float_white}.get(kind, 65535 if (kind, n_bytes) == ("u", 2) else 255)
    least, most = float(pixels.min()), float(pixels.max())
    if not np.isfinite(least + most):
        raise ValueError("some pixels are NaN or infinite; fill them in")
    if pixel_range is None and (least < -white / 510 or most > white * (1 + 1 / 510)):
        raise ValueError(
            f"pixels run from {least:g} to {most:g}, outside 0 to {white:g}; give the values of "
            "black and white as ResNet(pixel_range=(low, high))"
        )
    low, high = pixel_range or (0, white)
    colour = pixels[..., :-1] if has_alpha else pixels
    colour = np.clip((colour.astype(np.float64) - low) / (high - low), 0, 1)
    if has_alpha:
        colour = 1 - (1 - colour) * np.clip(pixels[..., -1:] / white, 0, 1)
    return np.rint(255 * colour).astype(np.uint8)


def resize(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Stretch the output of ``to_rgb`` to a height and width, so that no part is cut off."""
    if pixels.shape[:2] == size:
        return pixels
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return np.atleast_3d(np.asarray(image.resize(size[::-1], Image.Resampling.BICUBIC)))
