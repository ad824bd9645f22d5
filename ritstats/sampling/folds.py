"""Folds and hold-outs that respect frequency weights, clusters and repeated rows.

Every split of the data is drawn here, and comes as shares: the part of each row's weight that is
held out. A share is 0 or 1, except in a frequency table, where a row stands for many observations.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats, Positions
from ..data.sample import Sample
from .repeats import find_observations, number_rows

_MOST_DRAWN_EXACTLY = 10**9  # NumPy's limit for drawing without replacement


@dataclass(frozen=True)
class Units:
    """What was sampled independently, and so may fall on different sides of a split.

    Attributes
    ----------
    observation, unit : arrays of shape (n,)
        Numbers from 0. Copies of a row share an observation. The unit is the row's cluster, or
        without clusters its observation.
    parts : array of shape (n,)
        How many observations the row stands for: 1, except in a frequency table.
    weight : array of shape (n,)
    name : {"rows", "clusters"}
    """

    observation: Positions
    unit: Positions
    parts: Floats
    weight: Floats
    name: str

    @classmethod
    def of(cls, sample: Sample, *inputs: Any) -> "Units":
        """Find the units of a sample.

        ``inputs`` stand in for ``sample.X`` in telling which rows repeat: columns of images, texts
        or anything else, with one entry for each row of the sample.
        """
        n, cluster, target = len(sample), sample.cluster, sample.target
        if not inputs:
            has_matrix = sample.X.shape[1] or not sample.design.variables
            inputs = (sample.X, *sample.matrices.values()) if has_matrix else (np.arange(n),)
        cell = number_rows(*inputs, *([] if cluster is None else [cluster]))
        copies = sample.row_weights if sample.has_whole_counts else np.ones(n)
        observation, parts = cell, np.ones(n)
        if cell.max() + 1 < copies.sum():
            outcome = number_rows(target.lower, target.upper)
            observation, parts = find_observations(cell, outcome, copies)
        if cluster is not None:
            return cls(observation, cluster, parts, sample.row_weights, "clusters")
        return cls(observation, observation, parts, sample.row_weights, "rows")

    @property
    def is_table(self) -> bool:
        """Whether some rows stand for several units, which a split may separate."""
        return bool(self.name == "rows" and self.parts.max() > 1)

    def __len__(self) -> int:
        return int(self.parts.sum() if self.is_table else self.unit.max() + 1)

    def take(self, rows: Positions) -> "Units":
        """The units of some of the rows."""
        observation, unit = number_rows(self.observation[rows]), number_rows(self.unit[rows])
        return Units(observation, unit, self.parts[rows], self.weight[rows], self.name)

    def count(self, share: Floats) -> int:
        """The number of units in a share of the rows."""
        if self.is_table:
            return round(float(self.parts @ share))
        return int(np.count_nonzero(np.bincount(self.unit, share)))

    def totals(self, values: Floats) -> tuple[Floats, Floats]:
        """The weighted sum of the values in each unit, and how many units have that sum."""
        if self.is_table:
            return self.weight * values / self.parts, self.parts
        return np.bincount(self.unit, self.weight * values).astype(float), np.ones(len(self))

    def require_two(self, purpose: str, way_out: str = "") -> None:
        """Refuse data that cannot be split."""
        if len(self) < 2:
            message = f"{purpose}, so it needs at least two {self.name} (n_samples = 1). {way_out}"
            raise ValueError(message.strip())

    def folds(self, n_folds: int, generator: np.random.Generator) -> Floats:
        """The share of each row that each fold tests, of shape (n_folds, n). None is empty."""
        n = len(self)
        if not self.is_table:
            place = generator.permutation(n)[self.unit]
            return (place % n_folds == np.arange(n_folds)[:, None]).astype(float)
        left, drawn = self.parts, []
        for fold in range(n_folds):
            drawn.append(_draw_parts(left, round(left.sum() / (n_folds - fold)), generator))
            left = left - drawn[-1]
        return np.array(drawn) / self.parts

    def hold_out(self, size: int, generator: np.random.Generator) -> Floats:
        """The share of each row in a random draw of ``size`` units."""
        if self.is_table:
            return _draw_parts(self.parts, size, generator) / self.parts
        return np.isin(self.unit, generator.choice(len(self), size, replace=False)).astype(float)

    def hold_outs(self, fraction: float, n_sets: int, generator: np.random.Generator) -> Floats:
        """Shares of shape (n_sets, n), each about ``fraction`` of the units but never none or all.

        Outside a frequency table, the sets overlap only once every unit has been held out.
        """
        n = len(self)
        size = int(np.clip(round(fraction * n), 1, n - 1))
        if self.is_table:
            return np.array([self.hold_out(size, generator) for _ in range(n_sets)])
        place = generator.permutation(n)[self.unit]
        return ((place - size * np.arange(n_sets)[:, None]) % n < size).astype(float)

    def weigh(self, share: Floats) -> Floats:
        """The weight of a share of each row. Whole frequency weights stay whole."""
        return np.rint(self.weight * share) if self.is_table else self.weight * share

    def merged_weight(self) -> Floats:
        """Each observation's weight on its first row, and 0 on its copies.

        The weights are scaled to add up to the number of observations.
        """
        if self.parts.max() > 1:
            return self.parts
        totals = np.bincount(self.observation, self.weight)
        merged = np.zeros(len(self.weight))
        merged[np.unique(self.observation, return_index=True)[1]] = totals / totals.mean()
        return merged


def _draw_parts(parts: Floats, size: int, generator: np.random.Generator) -> Floats:
    whole, total = parts.astype(np.int64), parts.sum()
    if total < _MOST_DRAWN_EXACTLY:
        return generator.multivariate_hypergeometric(whole, size).astype(float)
    return generator.binomial(whole, min(size / total, 1)).astype(float)


def merge_repeats(sample: Sample, *inputs: Any) -> Sample:
    """The sample with one row for each observation, so that copies do not pass for more evidence.

    An observation that occurs more often keeps its greater relative weight.
    """
    units = Units.of(sample, *inputs)
    weight = units.merged_weight()
    if np.allclose(weight, sample.row_weights, rtol=1e-12, atol=0):
        return sample
    rows = np.flatnonzero(weight)
    weighting: Any = "count" if units.parts.max() > 1 else "survey"
    return replace(sample.take(rows), weight=weight[rows], weighting=weighting)


def read_folds(
    sample: Sample, units: Units, cv: Any, random_state: Any
) -> list[tuple[Floats, Floats]]:
    """For each fold of a user's ``cv``, the share of every row that trains and that tests."""
    if hasattr(cv, "split") or hasattr(cv, "__next__") or isinstance(cv, list | tuple):
        return _given_folds(sample, cv)
    if not isinstance(cv, int | np.integer) or not 2 <= cv <= len(units):
        raise ValueError(
            "cv must be a scikit-learn splitter, a list of (train, test) positions, or a number of "
            f"folds from 2 to the number of {units.name} (n_samples = {len(units)}); got {cv!r}."
        )
    return [(1 - test, test) for test in units.folds(int(cv), np.random.default_rng(random_state))]


def _given_folds(sample: Sample, cv: Any) -> list[tuple[Floats, Floats]]:
    """The user's folds, which number the rows as given, dropped ones included."""
    everyone = np.arange(sample.n_given)
    if hasattr(cv, "split"):
        cluster = sample.cluster
        groups = (
            None if cluster is None else np.nan_to_num(sample.spread(cluster.astype(float)), nan=-1)
        )
        cv = cv.split(everyone[:, None], groups=groups)
    kept = everyone if sample.positions is None else sample.positions
    folds = [(np.isin(kept, everyone[train]), np.isin(kept, everyone[test])) for train, test in cv]
    if not (folds := [fold for fold in folds if fold[0].any() and fold[1].any()]):
        raise ValueError("No fold in cv has rows both to train on and to test on.")
    return [(train.astype(float), test.astype(float)) for train, test in folds]


@dataclass(frozen=True)
class Folds:
    """Folds for cross-fitting: one model a fold, each judged on the rows that it did not see.

    Attributes
    ----------
    train, test : arrays of shape (n_folds, n)
        The weight with which each row trains and tests each fold's model.
    fold, row, weight : arrays of one length
        Row ``row[i]`` is held out of fold ``fold[i]`` with weight ``weight[i]``. A row appears
        once, unless it stands for observations in several folds.
    """

    train: Floats
    test: Floats
    fold: Positions
    row: Positions
    weight: Floats

    @classmethod
    def draw(cls, sample: Sample, generator: np.random.Generator) -> "Folds":
        """Five folds, or as many as there are units."""
        units = Units.of(sample)
        units.require_two("This fit holds some data out")
        test = units.weigh(units.folds(min(5, len(units)), generator))
        return cls.of(units.weight - test, test)

    @classmethod
    def of(cls, train: Floats, test: Floats) -> "Folds":
        """From the weights with which each row trains and tests each model."""
        fold, row = np.nonzero(test)
        return cls(train, test, fold, row, test[fold, row])

    def held_out(self, values: Floats) -> Floats:
        """From one value for each fold and row, those of the held-out rows."""
        return values[self.fold, self.row]
