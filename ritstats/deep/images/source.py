"""The user's images as batches: checked before training, and decoded when they are needed."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from joblib import cpu_count

from ...arrays import Positions
from ...progress import progress
from ..backbone import Items, Source
from .pixels import READ_ERRORS, Range, decode, is_path, resize, to_rgb

Result = TypeVar("Result")

_RESIDENT_BYTES = 2**30
_CHECKED_AT_ONCE = 512
_MOST_NAMED = 5
_MOST_SOUGHT = 100
_THREADED_SIDE = 96  # smaller images spend their time in Python, where threads only contend
_DIM = 32  # of 255


class Images:
    """One column of images: paths, Pillow images or arrays."""

    def __init__(self, items: Items, pixel_range: Range | None) -> None:
        self.column = _only_column(items)
        self.name_rows = items.name_rows
        self.pixel_range = pixel_range
        self.float_white = 1.0 if pixel_range else _float_white(self.column)

    def read(self, row: int, size: tuple[int, int]) -> np.ndarray:
        """One image in 8 bits, at this height and width."""
        # Twice the size, because the JPEG decoder's own reduction is coarser than resizing.
        pixels, _ = decode(self.column[row], 2 * max(size))
        return resize(to_rgb(pixels, self.pixel_range, self.float_white), size)

    def survey(self) -> tuple[float, float]:
        """Read every image once, so that no bad one stops a long fit. Gives the median size."""
        n, brightest = len(self.column), 0
        sizes = np.empty((n, 2), np.int32)

        def measure(row: int) -> int:
            pixels, sizes[row] = decode(self.column[row], 1)
            peak = to_rgb(pixels, self.pixel_range, self.float_white).max()
            return peak if pixels.itemsize > 1 else 255  # 8-bit images have nothing to lose

        faults: dict[int, Exception] = {}
        for start in progress(range(0, n, _CHECKED_AT_ONCE), "Checking images"):
            rows = range(start, min(start + _CHECKED_AT_ONCE, n))
            threaded = start == 0 or sizes[:_CHECKED_AT_ONCE].mean() >= _THREADED_SIDE
            brightest = max([brightest, *_attempt(measure, rows, faults, threaded)])
            if len(faults) >= _MOST_SOUGHT:
                raise self.refusal(faults, rows.stop)
        if faults:
            raise self.refusal(faults, n)
        if brightest < _DIM and self.pixel_range is None:
            raise ValueError(
                f"The brightest pixel of all the images is at {brightest / 255:.0%} of white, so "
                "most detail would be lost. Give the values of black and white, such as "
                "ResNet(pixel_range=(0, 4095)) for 12-bit images that are stored in 16 bits."
            )
        height, width = np.median(sizes, axis=0)
        return height, width

    def refusal(self, faults: dict[int, Exception], n_tried: int) -> ValueError:
        """The error that names the images which could not be read."""
        rows = sorted(faults)
        among = "" if n_tried == len(self.column) else f" of the {n_tried:,} tried"
        lines = [
            f"Cannot read {len(rows):,} {'image' if len(rows) == 1 else 'images'}{among}, in "
            f"{self.name_rows(np.array(rows))}. Repair or leave out those rows."
        ]
        for row in rows[:_MOST_NAMED]:
            item, reason = self.column[row], getattr(faults[row], "strerror", None) or faults[row]
            label = os.path.abspath(item) if is_path(item) else self.name_rows(np.array([row]))
            lines.append(f"  {label}: {reason}")
        error = ValueError("\n".join(lines))
        error.__cause__ = faults[rows[0]]
        return error


class ImageSource(Source):
    """Batches of uint8 RGB images of one size. Up to 1 GiB of them stay on the device."""

    def __init__(self, images: Images, size: tuple[int, int]) -> None:
        self.images, self.size = images, size
        self.resident = len(self) * size[0] * size[1] * 3 <= _RESIDENT_BYTES

    def __len__(self) -> int:
        return len(self.images.column)

    def load(self, rows: Positions) -> np.ndarray:
        column, shape = self.images.column, (*self.size, 3)
        if column.dtype == np.uint8 and column.shape[1:] == shape and not self.images.pixel_range:
            return np.asarray(column[rows])
        batch = np.empty((len(rows), *shape), np.uint8)
        distinct, first, copies = np.unique(rows, return_index=True, return_inverse=True)

        def fill(row: int) -> None:
            batch[first[np.searchsorted(distinct, row)]] = self.images.read(row, self.size)

        faults: dict[int, Exception] = {}
        _attempt(fill, distinct.tolist(), faults, max(self.size) >= _THREADED_SIDE)
        if faults:
            raise self.images.refusal(faults, len(distinct))
        return batch if len(distinct) == len(rows) else batch[first[copies]]


def _attempt(
    job: Callable[[int], Result], rows: Iterable[int], faults: dict[int, Exception], threaded: bool
) -> list[Result | int]:
    """Run ``job`` on each row. Where an image cannot be read, note why and give 0."""

    def guarded(row: int) -> Result | int:
        try:
            return job(row)
        except READ_ERRORS as fault:
            faults[row] = fault.with_traceback(None)  # whose frames would hold the pixels
            return 0

    if not threaded:
        return list(map(guarded, rows))
    with ThreadPoolExecutor(cpu_count()) as pool:  # Pillow decodes and resizes without the GIL
        return list(pool.map(guarded, rows))


def _only_column(items: Items) -> np.ndarray:
    if len(items.columns) != 1:
        raise ValueError(
            f"ResNet takes one image a row, but X has {len(items.columns)} columns. Give the "
            'column of paths or images alone, or name it in a formula: "interval(lo, hi) ~ path".'
        )
    column = items.columns[0]
    if column.ndim == 3 and column.shape[2] in (3, 4):
        raise ValueError(
            f"X has shape {column.shape}, which is that of one colour image. Give [X] for one "
            "image, or X[..., None] if these are narrow grey images."
        )
    return column


def _float_white(column: np.ndarray) -> float:
    """Floats run to 1 or to 255. All images decide together, since any one of them can be dark."""
    arrays = (item for item in column if isinstance(item, np.ndarray) and item.dtype.kind == "f")
    return 255.0 if any(array.max(initial=0) >= _DIM for array in arrays) else 1.0
