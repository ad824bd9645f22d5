"""Turn known values into intervals, to study the methods where the truth is known."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import Floats, Mask
from .data.frames import as_floats
from .data.intervals import Closed, Intervals
from .data.messages import check_choice, check_number, describe_rows
from .data.order import labels_of
from .data.ranges import as_bounds, as_edges

_MOST_PROPOSALS = 2e9


def _read_values(y: Any, low: float, high: float, limit: str) -> Floats:
    values = as_floats(y, "y")
    if (wrong := ~np.isfinite(values)).any():
        raise ValueError(f"y is missing or infinite in {describe_rows(wrong)}. Leave those out.")
    if (outside := (values < low) | (values > high)).any():
        raise ValueError(
            f"y lies outside the {limit} ({low:g}, {high:g}) in {describe_rows(outside)}, so no "
            f"interval could hold it. Widen the {limit}."
        )
    return values


def intervals(y: Any, q: float, bounds: Any = None, random_state: Any = None) -> Intervals:
    """Draw, for each y, uniformly among the intervals that hold it and are at most q wide.

    This is Eq. 3 of Cheng et al. (2023). The mean width is 2q/3, and the midpoint is unbiased for
    y with variance q²/24.

    Parameters
    ----------
    y : array-like of shape (n,)
    q : float
        The largest width.
    bounds : (float, float), optional
        Clip the intervals to this range, which biases the midpoints. None on one side is no limit.
    random_state : int or Generator, optional

    Examples
    --------
    >>> drawn = intervals([1.0, 5.0, 9.0], q=4, bounds=(0, 10), random_state=0)
    >>> drawn.contains([1.0, 5.0, 9.0])
    array([ True,  True,  True])
    """
    q, (low, high) = check_number("q", q, 0, above=True), as_bounds(bounds)
    values = _read_values(y, low, high, "bounds")
    generator = np.random.default_rng(random_state)
    width = q * np.sqrt(generator.random(len(values)))
    below = width * generator.random(len(values))
    lower, upper = values - below, values + (width - below)
    drawn = Intervals(np.maximum(lower, low), np.minimum(upper, high), "both")
    return drawn.with_index(labels_of(y))


@dataclass(frozen=True)
class Annotation:
    """What the annotators produced, and what it cost.

    Attributes
    ----------
    intervals : Intervals
        The first proposal that held each y.
    n_proposals : array of shape (n,)
        How many proposals each annotator saw, the accepted one included.

    Examples
    --------
    >>> annotate([1.0, 5.0], q=4, random_state=0).intervals.contains([1.0, 5.0])
    array([ True,  True])
    """

    intervals: Intervals
    n_proposals: np.ndarray


def annotate(
    y: Any,
    q: float,
    label_range: Any = None,
    proposals: str = "padded",
    random_state: Any = None,
) -> Annotation:
    """Run the annotation procedure of Cheng et al. (2023, section 3.2).

    Random intervals at most q wide are proposed until one holds y. The accepted ones follow
    Eq. 3, which ``intervals`` draws from directly.

    Parameters
    ----------
    y : array-like of shape (n,)
    q : float
        The largest width.
    label_range : (float, float), optional
        The least and greatest possible y; by default those in the data. R is their distance.
    proposals : {"padded", "overlapping"}
        "padded" is uniform over intervals inside the range widened by q on each side, and is
        accepted with probability q/(2R+3q). "overlapping" keeps only those that meet the range,
        as the proof of Lemma 3.3 does, and is accepted with probability q/(2R+q).
    random_state : int or Generator, optional

    Examples
    --------
    >>> result = annotate(np.linspace(0, 50, 100_000), q=30, random_state=0)
    >>> print(f"{1 / result.n_proposals.mean():.2f}")
    0.16
    """
    q = check_number("q", q, 0, above=True)
    check_choice("proposals", proposals, ["padded", "overlapping"])
    low, high = as_bounds(label_range)
    values = _read_values(y, low, high, "label_range")
    low = low if np.isfinite(low) or not len(values) else values.min()
    high = high if np.isfinite(high) or not len(values) else values.max()
    tries = 2 * (high - low) / q + 3
    if len(values) * tries > _MOST_PROPOSALS:
        raise ValueError(
            f"With q = {q:g} in a range of {high - low:g}, this takes about "
            f"{len(values) * tries:.1e} proposals; the limit is {_MOST_PROPOSALS:.0e}. "
            "simulate.intervals draws from the same distribution directly."
        )
    generator = np.random.default_rng(random_state)
    accepted, counts = np.empty((2, len(values))), np.zeros(len(values), dtype=np.int64)
    waiting = np.arange(len(values))
    while len(waiting):
        rows, later = waiting[: 2**18], waiting[2**18 :]
        shape = (len(rows), int(min(2**18 // len(rows), tries)))
        lower, upper, shown = _propose(generator, shape, q, low, high, proposals == "overlapping")
        holds = shown & (lower <= values[rows, None]) & (values[rows, None] <= upper)
        done = holds.any(axis=1)
        last = np.arange(len(rows)), np.where(done, holds.argmax(axis=1), -1)
        counts[rows] += shown.cumsum(axis=1)[last]
        accepted[:, rows] = lower[last], upper[last]
        waiting = np.concatenate([rows[~done], later]) if len(later) else rows[~done]
    return Annotation(Intervals(accepted[0], accepted[1], "both").with_index(labels_of(y)), counts)


def _propose(
    generator: np.random.Generator,
    shape: tuple[int, int],
    q: float,
    low: float,
    high: float,
    overlapping: bool,
) -> tuple[Floats, Floats, Mask]:
    # Uniform over (lower, upper) with width at most q, without drawing all the wider pairs.
    lower = generator.uniform(low - q, high + q, shape)
    upper = lower + generator.uniform(0, q, shape)
    return lower, upper, (upper >= low) & (lower <= high) if overlapping else upper <= high + q


def brackets(y: Any, edges: Any, closed: Closed = "right") -> Intervals:
    """Replace each y by the fixed bracket that holds it, as a survey does.

    Parameters
    ----------
    y : array-like of shape (n,)
    edges : increasing array-like
        Start with -inf or end with inf for open brackets.
    closed : {"right", "left"}
        The bracket that gets a value on an inner edge.

    Examples
    --------
    >>> brackets([3, 10, 42], [0, 10, 20, np.inf])
    Intervals([(0, 10], (0, 10], (20, inf)])
    """
    check_choice("closed", closed, ["right", "left"])
    cuts = as_edges(edges)
    values = _read_values(y, cuts[0], cuts[-1], "edges")
    codes = np.searchsorted(cuts[1:-1], values, side="left" if closed == "right" else "right")
    return Intervals.from_codes(codes, cuts, closed, first=0).with_index(labels_of(y))
