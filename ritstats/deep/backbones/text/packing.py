"""Several rows of text to a line of tokens, so that a sweep pads little and compiles few shapes."""

from bisect import bisect_right
from collections import defaultdict

import numpy as np

from ....arrays import Positions

ROWS_A_LINE = 16
_WIDTHS = (64, 96, 128, 192)
_TOKENS_A_ROW = 32  # turns a batch size into a number of tokens
# In tokens: the width at which attention costs as much as the rest, and the cost of compiling.
_ATTENTION, _COMPILING = 1000, 8000


def padded_length(length: int) -> int:
    """The next of 16, 24, 32, 48, 64, 96, ...: few to compile, and none wastes over a third."""
    step = max(8, 2 ** (int(length - 1).bit_length() - 2))
    return max(16, -(-length // step) * step)


def pack(lengths: np.ndarray, batch_size: int) -> list[tuple[Positions, int]]:
    """Batches and their widths. Each is (lines, ``ROWS_A_LINE``) row numbers, with -1 for none."""

    def cost(by_width: dict[int, list[list[int]]]) -> float:
        work = sum(len(lines) * w * (1 + w / _ATTENTION) for w, lines in by_width.items())
        return work + _COMPILING * len(by_width)

    batches = []
    for width, lines in min((_fill_lines(lengths, w) for w in _WIDTHS), key=cost).items():
        height = max(_TOKENS_A_ROW * batch_size // width, 1)
        height = min(height, 2) if len(lines) <= 2 else height
        rows = np.full((-(-len(lines) // height) * height, ROWS_A_LINE), -1)
        for own, line in zip(rows, lines, strict=False):
            own[: len(line)] = line
        batches += [(each, width) for each in rows.reshape(-1, height, ROWS_A_LINE)]
    return batches


def _fill_lines(lengths: np.ndarray, least_width: int) -> dict[int, list[list[int]]]:
    """Lines by their width. Each takes the longest row that is left and fits, until none does."""
    waiting, by_width = defaultdict(list), defaultdict(list)
    for row, length in enumerate(lengths.tolist()):
        waiting[length].append(row)
    left = sorted(waiting)
    while left:
        line: list[int] = []
        room = width = max(least_width, padded_length(left[-1]))
        while len(line) < ROWS_A_LINE and (n_fitting := bisect_right(left, room)):
            length = left[n_fitting - 1]
            line.append(waiting[length].pop())
            room -= length
            if not waiting[length]:
                del left[n_fitting - 1]
        by_width[width].append(line)
    return by_width
