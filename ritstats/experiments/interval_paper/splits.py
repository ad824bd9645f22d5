"""The interval paper's data: its sets and widths, its split, and its simulated intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ... import datasets, simulate
from ...arrays import Floats, Positions
from ...data.frames import as_floats, as_frame
from ...data.intervals import Intervals
from ...data.messages import check_number, describe_rows, read_count
from ...data.order import check_order
from ...wrappers.inputs import as_rows, take

PAPER_Q = {
    "abalone": (30, 40),
    "airfoil": (30, 40),
    "auto_mpg": (30, 40),
    "housing": (30, 40),
    "concrete": (70, 80),
    "power_plant": (60, 70),
}

_FEWEST_ROWS = 10


@dataclass(frozen=True, repr=False, eq=False)
class Part:
    """Some rows of a data set.

    Attributes
    ----------
    X : frame or array
    intervals : Intervals
        What a method may learn from.
    truth : array
        The true labels, for the test error alone.
    rows : array
        The rows' positions in the data.
    """

    X: Any
    intervals: Intervals
    truth: Floats
    rows: Positions

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"Part of {len(self):,} rows"


@dataclass(frozen=True, eq=False)
class Split:
    """The three parts of one run.

    Attributes
    ----------
    train, validation, test : Part
        60%, 20% and 20% of the rows.
    development : Part
        The first two together, for an estimator that holds out rows by itself.
    """

    train: Part
    validation: Part
    test: Part

    @property
    def development(self) -> Part:
        parts = self.train, self.validation
        X = [part.X for part in parts]
        ends = np.concatenate([np.asarray(part.intervals) for part in parts])
        return Part(
            pd.concat(X) if isinstance(X[0], pd.DataFrame | pd.Series) else np.concatenate(X),
            Intervals(ends[:, 0], ends[:, 1], "both"),
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.rows for part in parts]),
        )


def paper_split(
    data: Any,
    q: float,
    *,
    clip: bool = False,
    bounds: Any = None,
    run: int = 0,
    fraction: float = 1.0,
    random_state: int = 0,
) -> Split:
    """Hide the labels in intervals at most q wide, and split the rows 60/20/20 at random.

    The rows of each part, and the random numbers behind each interval, depend only on
    ``random_state`` and ``run``. So results at different q, plain or clipped, are paired.

    Parameters
    ----------
    data : name, frame or (X, y)
        A name is one of ``rs.datasets``, whose incomplete rows are left out and whose factors
        become indicators. A frame has its exact target as the last column. ``X`` may hold
        anything with one entry a row, such as images, paths or sentences.
    q : float
        The largest width. 0 gives the true labels.
    clip : bool
        Clip the intervals to ``bounds``.
    bounds : (float, float), optional
        By default, the least and the greatest label in the data.
    run : int
        The paper has five runs, here 0 to 4.
    fraction : float
        Keep this share of the training rows. Each share holds the rows of the smaller ones.
    random_state : int

    Examples
    --------
    >>> x = np.arange(100.0)
    >>> split = paper_split((x[:, None], 2 * x), q=30, clip=True)
    >>> split
    Split(train=Part of 60 rows, validation=Part of 20 rows, test=Part of 20 rows)
    >>> bool(split.train.intervals.contains(split.train.truth).all())
    True
    """
    X, y = read_labelled(data)
    if bounds is not None and not clip:
        raise ValueError("bounds are where intervals are clipped, so pass clip=True too.")
    fraction = check_number("fraction", fraction, 0, 1, above=True)
    seeds = [read_count("random_state", random_state, 0), read_count("run", run, 0)]
    generator = np.random.default_rng(seeds)
    order = generator.permutation(len(y))
    if clip and bounds is None:
        bounds = y.min(), y.max()
    exact = check_number("q", q, 0) == 0
    intervals = Intervals(y, y, "both") if exact else simulate.intervals(y, q, bounds, generator)
    train, validation, test = np.split(order, [round(0.6 * len(y)), round(0.8 * len(y))])
    train = train[: max(round(fraction * len(train)), 1)]
    return Split(*(Part(take(X, at), intervals[at], y[at], at) for at in (train, validation, test)))


def read_labelled(data: Any) -> tuple[Any, Floats]:
    """The covariates and true labels of a named set, a frame or a pair."""
    if isinstance(data, str):
        table = datasets.load(data).dropna()
        data = pd.get_dummies(table.iloc[:, :-1], drop_first=True).astype(float), table.iloc[:, -1]
    if isinstance(data, tuple) and len(data) == 2:
        check_order({"X": data[0], "y": data[1]})
        X, labels = as_rows(data[0]), data[1]
    elif (frame := as_frame(data)) is not None and frame.shape[1] > 1:
        X, labels = frame.iloc[:, :-1], frame.iloc[:, -1]
    else:
        raise ValueError(
            "data must be the name of a data set, a frame with covariates and then its target, "
            "or a pair (X, y)."
        )
    if np.shape(labels)[1:] == (2,):
        raise ValueError(
            "The protocol makes its own intervals from true labels, but y has two columns. For "
            "data that are intervals already, use rs.experiments.compare."
        )
    y = as_floats(np.ravel(labels) if np.shape(labels)[1:] == (1,) else labels, "The target")
    if len(X) != len(y):
        raise ValueError(f"X has {len(X):,} rows, but y has {len(y):,}.")
    if (lacking := ~np.isfinite(y)).any():
        raise ValueError(
            f"The target is missing or infinite in {describe_rows(lacking)}. The protocol needs "
            "every label, so leave those rows out."
        )
    if len(y) < _FEWEST_ROWS:
        raise ValueError(f"There are {len(y)} rows; a split in three needs {_FEWEST_ROWS}.")
    return X, y
