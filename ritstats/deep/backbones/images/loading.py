"""The user's images as batches: checked before training, and decoded when they are needed."""

import os
from collections.abc import Callable, Sequence

import numpy as np

from ....arrays import Positions
from ....progress import progress
from ....threads import thread_pool
from ...backbone import Items, Source
from .pixels import Range, decode, is_path, resize, to_rgb

_RESIDENT_BYTES = 2**30
_CHUNK = 512
_MOST_NAMED = 5
_MOST_SOUGHT = 100
_THREADED_SIDE = 96  # smaller images spend their time in Python, where threads only contend
_DIM = 32  # of 255
_PAST_ONE = 1 + 1 / 510  # by more than rounding


class Images:
    """One column of images: paths, Pillow images or arrays.

    ``fitted_white`` is the ``float_white`` of the training images.
    """

    def __init__(self, items: Items, pixel_range: Range | None, fitted_white: float = 1.0) -> None:
        self.column = _only_column(items)
        self.name_rows = items.name_rows
        self.pixel_range = pixel_range
        self.float_white = _float_white(self.column, fitted_white)

    def survey(self) -> tuple[float, float]:
        """Read every image once, so that no bad one stops a long fit. Gives the median size."""
        n = len(self.column)
        sizes, peaks = np.empty((n, 2), np.int32), np.empty(n, np.uint8)

        def measure(row: int) -> int:
            pixels, size = decode(self.column[row], 1)
            peak = to_rgb(pixels, self.pixel_range, self.float_white).max()
            sizes[row] = size
            peaks[row] = peak if pixels.itemsize > 1 else 255  # 8 bits have nothing to lose
            return max(size)

        self._for_each(measure, range(n), "Checking images")
        if peaks.max() < _DIM and self.pixel_range is None:
            raise ValueError(
                f"The brightest pixel of all the images is at {peaks.max() / 255:.0%} of white, so "
                "most detail would be lost. Give the values of black and white, such as "
                "ResNet(pixel_range=(0, 4095)) for 12-bit images that are stored in 16 bits."
            )
        height, width = np.median(sizes, axis=0)
        return height, width

    def stack(self, rows: Positions, size: tuple[int, int]) -> np.ndarray:
        """These rows as uint8, of shape (rows, height, width, 3)."""
        column = self.column
        if column.dtype == np.uint8 and column.shape[1:] == (*size, 3) and not self.pixel_range:
            return np.asarray(column[rows])
        distinct, copies = np.unique(rows, return_inverse=True)
        repeats = len(distinct) < len(rows)
        place = {row: i for i, row in enumerate((distinct if repeats else rows).tolist())}
        batch = np.empty((len(place), *size, 3), np.uint8)

        def fill(row: int) -> int:
            # Twice the size, because the JPEG decoder's own reduction is coarser than resizing.
            pixels, full_size = decode(column[row], 2 * max(size))
            batch[place[row]] = resize(to_rgb(pixels, self.pixel_range, self.float_white), size)
            return max(*size, *full_size)

        self._for_each(fill, list(place), "Reading images")
        return batch[copies] if repeats else batch

    def _for_each(self, job: Callable[[int], int], rows: Sequence[int], label: str) -> None:
        """Run ``job``, which returns an image's longer side, and name all the rows that fail."""
        faults: dict[int, str] = {}

        def attempt(row: int) -> int:
            try:
                return job(row)
            except Exception as fault:  # Pillow's decoders raise many kinds for a damaged file
                faults[row] = getattr(fault, "strerror", None) or str(fault)
                return 0

        starts, n_tried = range(1, len(rows), _CHUNK), 1
        threaded = attempt(rows[0]) >= _THREADED_SIDE
        with thread_pool(-1) as pool:  # Pillow works without the GIL
            for start in progress(starts, label) if len(starts) > 1 else starts:
                sides = list((pool.map if threaded else map)(attempt, rows[start : start + _CHUNK]))
                n_tried, threaded = n_tried + len(sides), sum(sides) >= _THREADED_SIDE * len(sides)
                if len(faults) >= _MOST_SOUGHT:
                    break
        if faults:
            raise ValueError(self._describe(faults, n_tried))

    def _describe(self, faults: dict[int, str], n_tried: int) -> str:
        rows = sorted(faults)
        among = "" if n_tried == len(self.column) else f" of the {n_tried:,} tried"
        lines = [
            f"Cannot read {len(rows):,} {'image' if len(rows) == 1 else 'images'}{among}, in "
            f"{self.name_rows(np.array(rows))}. Repair or leave out those rows."
        ]
        for row in rows[:_MOST_NAMED]:
            item = self.column[row]
            label = os.fspath(item) if is_path(item) else self.name_rows(np.array([row]))
            lines.append(f"  {label}: {faults[row]}")
        return "\n".join(lines)


class ImageSource(Source):
    """Batches of uint8 RGB images of one size. Up to 1 GiB of them may stay on the device."""

    def __init__(self, images: Images, size: tuple[int, int]) -> None:
        self.images, self.size = images, size
        self.resident = len(self) * size[0] * size[1] * 3 <= _RESIDENT_BYTES

    def __len__(self) -> int:
        return len(self.images.column)

    def load(self, rows: Positions) -> np.ndarray:
        return self.images.stack(rows, self.size)


def _only_column(items: Items) -> np.ndarray:
    if len(items.columns) != 1:
        raise ValueError(
            f"ResNet takes one image a row, but X has {len(items.columns)} columns. Give a list "
            'of images or paths, or name their column in a formula: "interval(lo, hi) ~ path".'
        )
    column = items.columns[0]
    if column.ndim == 3 and column.shape[2] in (3, 4):
        raise ValueError(
            f"X has shape {column.shape}, which is that of one colour image. Give [X] for one "
            "image, or X[..., None] if these are narrow grey images."
        )
    return column


def _float_white(column: np.ndarray, fitted_white: float) -> float:
    """Floats run to 1 or to 255. All images decide together, since any one of them can be dark."""
    arrays = (item for item in column if isinstance(item, np.ndarray) and item.dtype.kind == "f")
    least = _DIM if fitted_white == 1 else _PAST_ONE
    return 255.0 if any(array.max(initial=0) >= least for array in arrays) else 1.0
