"""Split many texts into a few patterns and their digits, and turn digits into numbers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
from .wording import Amount, tidy

_DIGITS = b"0123456789"
_TO_PATTERN = bytes.maketrans(_DIGITS + b"#", b"#" * 10 + b"?")
_NOT_DIGITS = bytes(set(range(256)) - set(_DIGITS))
_EXACT_POWERS = np.array([float(10**k) for k in range(23)])


def pattern_of(text: str) -> str:
    """The tidy pattern of one text."""
    return tidy(text.encode(errors="replace").translate(_TO_PATTERN).decode())


def group_by_pattern(texts: list[str]) -> Iterator[tuple[str, Positions, np.ndarray]]:
    """Yield each tidy pattern, the positions of its texts, and their ASCII digits, a row each."""
    joined = "\0".join(texts)
    if joined.count("\0") >= len(texts):
        joined = "\0".join(text.replace("\0", "?") for text in texts)
    raw = joined.encode(errors="replace")
    each = raw.translate(_TO_PATTERN).split(b"\0")[: len(texts)]
    codes, patterns = pd.factorize(np.fromiter(each, dtype=object, count=len(each)))
    digits = np.frombuffer(raw.translate(None, _NOT_DIGITS), dtype=np.uint8)
    counts = np.array([pattern.count(b"#") for pattern in patterns], dtype=np.intp)
    starts = np.cumsum(counts[codes]) - counts[codes]
    order = np.argsort(codes.astype(np.min_scalar_type(len(patterns))), kind="stable")
    members = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    for pattern, count, rows in zip(patterns, counts, members, strict=False):
        windows = np.lib.stride_tricks.sliding_window_view(digits, count)
        yield tidy(pattern.decode()), rows, windows[starts[rows]]


def to_numbers(digits: np.ndarray, amount: Amount, power: int | np.ndarray) -> Floats:
    """The amount in each row of digits, times 10**power, rounded as ``float`` would round it."""
    if not amount.n_digits:
        return np.full(len(digits), amount.sign * np.inf)
    end = amount.start + amount.n_digits
    mantissa = digits[:, amount.start : end]
    typed = _whole(digits[:, end : end + amount.n_exponent_digits]) * amount.exponent_sign
    exponent = typed + power - amount.n_decimals
    if amount.n_digits <= 15 and np.abs(exponent).max() <= 22:
        # Both operands are exact in float64, so the one operation rounds correctly.
        whole, scale = _whole(mantissa), _EXACT_POWERS[np.abs(exponent)]
        return amount.sign * np.where(exponent < 0, whole / scale, whole * scale)
    text = np.ascontiguousarray(mantissa).view(f"S{amount.n_digits}")[:, 0]
    distinct, which = np.unique(exponent, return_inverse=True)
    suffix = np.array([b"e%d" % value for value in distinct])[which]
    with np.errstate(over="ignore"):
        return amount.sign * np.strings.add(text, suffix).astype(np.float64)


def _whole(digits: np.ndarray) -> np.ndarray:
    total = np.zeros(len(digits), dtype=np.int64)
    for column in digits.T:
        total = total * 10 + (column - ord("0"))
    return total
