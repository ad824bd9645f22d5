"""Several rows of text to a line of tokens, so that little is padded and few shapes compile."""

from bisect import bisect_right
from collections import defaultdict

import numpy as np

from ....arrays import Positions
from ...training.batches import deal

ROWS_A_LINE = 16
_WIDTHS = (64, 96, 128, 192)
_TOKENS_A_ROW = 32  # turns a batch size into a number of tokens
# In tokens: the width at which attention costs as much as the rest, and the cost of compiling.
_ATTENTION, _COMPILING = 1000, 8000
_TRIAL_BATCHES, _SHARE_THAT_FITS = 32, 0.9


def padded_length(length: int) -> int:
    """The next of 16, 24, 32, 48, 64, 96, ...: few to compile, and none wastes over a third."""
    step = max(8, 2 ** (int(length - 1).bit_length() - 2))
    return max(16, -(-length // step) * step)


def pack(lengths: np.ndarray, batch_size: int) -> list[tuple[Positions, int]]:
    """Batches and their widths. Each is (lines, ``ROWS_A_LINE``) row numbers, with -1 for none."""

    def cost(by_width: dict[int, list[list[int]]]) -> float:
        work = sum(_work(len(lines), width) for width, lines in by_width.items())
        return work + _COMPILING * len(by_width)

    batches = []
    for width, lines in min((_fill_lines(lengths, w) for w in _WIDTHS), key=cost).items():
        height = max(_TOKENS_A_ROW * batch_size // width, 1)
        height = min(height, 2) if len(lines) <= 2 else height
        rows = _as_array(lines, -(-len(lines) // height) * height)
        batches += [(each, width) for each in rows.reshape(-1, height, ROWS_A_LINE)]
    return batches


def usual_shape(lengths: np.ndarray, batch_size: int) -> tuple[int, int]:
    """The cheapest number and width of lines that hold most training batches of these rows."""
    count = _TRIAL_BATCHES * batch_size
    trial = np.sort(lengths)[(2 * np.arange(count) + 1) * len(lengths) // (2 * count)]
    batches = [trial[rows] for rows in deal(np.arange(count), _TRIAL_BATCHES, trial)]

    def most(values: list[int]) -> int:
        return int(np.quantile(values, _SHARE_THAT_FITS, method="higher"))

    least = max(most([max(each) for each in batches]), _WIDTHS[0])
    shapes = [
        (most([len(_fill_lines(each.clip(max=width), width)[width]) for each in batches]), width)
        for width in range(least, least + 32, 2)
    ]
    return min(shapes, key=lambda shape: _work(*shape))


def pack_batches(
    lengths: list[np.ndarray], usual: tuple[int, int], multiple: int
) -> tuple[Positions, int]:
    """As (batches, lines, ``ROWS_A_LINE``), places in each array of ``lengths``; and the width.

    The shape is the ``usual`` one where that holds them, and the lines are a ``multiple``.
    """
    (height, width), longest = usual, max(map(max, lengths))
    if longest > width:
        width = padded_length(int(longest))
        height = -(-usual[0] * usual[1] // width)
    each = [_fill_lines(own, width)[width] for own in lengths]
    height = -(-max(height, *map(len, each)) // multiple) * multiple
    return np.array([_as_array(lines, height) for lines in each]), width


def _work(height: int, width: int) -> float:
    return height * width * (1 + width / _ATTENTION)


def _as_array(lines: list[list[int]], height: int) -> Positions:
    rows = np.full((height, ROWS_A_LINE), -1)
    for own, line in zip(rows, lines, strict=False):
        own[: len(line)] = line
    return rows


def _fill_lines(lengths: np.ndarray, least_width: int) -> dict[int, list[list[int]]]:
    """Lines by their width. Each takes the longest row that is left and fits, until none does."""
    waiting, by_width = defaultdict(list), defaultdict(list)
    for row, length in enumerate(lengths.tolist()):
        waiting[length].append(row)
    left = sorted(waiting)
    while left:
        line: list[int] = []
        room = width = least_width if left[-1] <= least_width else padded_length(left[-1])
        while len(line) < ROWS_A_LINE and (n_fitting := bisect_right(left, room)):
            length = left[n_fitting - 1]
            line.append(waiting[length].pop())
            room -= length
            if not waiting[length]:
                del left[n_fitting - 1]
        by_width[width].append(line)
    return by_width
