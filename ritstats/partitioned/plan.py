"""How one partition is read: first for the census, and then as rows to fit."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.design import Table, take_rows
from ..data.design.expressions import as_factor_values, evaluate
from ..data.design.parsing import factors_of
from ..data.design.recipe import Reader, Recipe
from ..data.frames import as_covariate, as_factor
from ..data.intervals import Intervals
from ..data.sample import Sample
from ..data.survey.reading import Screened, Stated, read_replicates
from ..data.weights import Weighting, refuse_missing_counts
from .census import Census, Levels, as_index, count_places, fingerprint, spaced
from .design import Places
from .sample import Piece

LEFT_OUT = {
    "n_missing": "have missing values",
    "n_weightless": "have the weight 0",
    "n_outside": "are outside the subpopulation",
}


class _Visit(NamedTuple):
    reader: Reader
    target: Intervals
    rows: Screened


@dataclass(frozen=True)
class Plan:
    """How every partition is read. It holds no rows.

    Attributes
    ----------
    numbers, labels : dict
        The further columns, as ``Reader`` takes them.
    columns : list
        All that are read.
    categories : dict
        Those of each column of text in all the partitions, once they are known.
    hints : DataFrame or None
        Rows to read beside a target, so that a partition's own codes are never ambiguous.
    unit : float
        What divides the weights.
    """

    recipe: Recipe
    stated: Stated
    numbers: dict[str, Any]
    labels: dict[str, Any]
    columns: list[Any]
    categories: dict[Any, pd.Index] = field(default_factory=dict)
    hints: pd.DataFrame | None = None
    weighting: Weighting = "none"
    unit: float = 1.0
    places: Places | None = None

    def visit(self, frame: pd.DataFrame) -> _Visit:
        recipe, table = self.recipe, Table(self.with_categories(frame))
        if self.hints is None:
            target = recipe.read_target(Table(frame), None)
        else:
            longer = pd.concat([frame[self.hints.columns], self.hints])
            target = recipe.read_target(Table(longer), None)[: len(frame)]
        stated = self.stated
        reader = Reader(recipe, table, self.numbers | stated.numbers, self.labels | stated.labels)
        if target.missing.any():
            reader.lacking = {"the target": target.missing, **reader.lacking}
        return _Visit(reader, target, stated.screen_rows(reader))

    def with_categories(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The covariates of text as factors, which no partition then judges by its own labels."""
        frame = frame.copy(deep=False)
        names = [name for design in self.recipe.designs.values() for name in design.variables]
        for name in dict.fromkeys(names + self.recipe.group_columns):
            if name in self.categories:
                own = as_factor(frame[name], name).remove_unused_categories()
                if not own.categories.isin(self.categories[name]).all():
                    raise ValueError(
                        f"Column {name!r} holds numbers here and text in other partitions. Give it "
                        "one type in all of them, as with .astype(str)."
                    )
                frame[name] = own.set_categories(self.categories[name])
            elif frame[name].dtype.kind in "OSUT":
                frame[name] = as_covariate(frame[name], name)
        return frame

    def place_columns(self, rows: Screened) -> dict[str, Any]:
        """Those that set a row's place. Later stages count only after a finite population."""
        n_labels = ("strata" in rows.labels) + len(rows.fpc) + 1
        columns = dict(list(rows.labels.items())[:n_labels])
        return columns | {f"fpc {j}": each for j, each in enumerate(rows.fpc)}

    def replicates(self, visit: _Visit) -> Any:
        design, (keep, weight, *_) = self.stated.design, visit.rows.chosen
        if design is None or design.replicate_weights is None or not keep.any():
            return None
        return read_replicates(design, visit.reader.table, weight, keep)

    def variables(self, name: str, frame: pd.DataFrame) -> tuple[dict[str, pd.Series], Floats]:
        """One design's columns in the kept rows, and how often each row counts."""
        return self._variables(name, self.visit(frame)) if len(frame) else ({}, np.empty(0))

    def _variables(self, name: str, visit: _Visit) -> tuple[dict[str, pd.Series], Floats]:
        (keep, weight, *_), values = visit.rows.chosen, visit.reader.values[name]
        design: Any = self.recipe.designs[name]
        counts = weight[keep].round() if self.weighting == "count" else np.ones(keep.sum())  # type: ignore[index]
        return design._as_series(values if keep.all() else take_rows(values, keep)), counts

    def kept_weights(self, frame: pd.DataFrame) -> Floats:
        if not len(frame):
            return np.empty(0)
        keep, weight, *_ = self.visit(frame).rows.chosen
        return weight[keep]  # type: ignore[index]

    def census(self, frame: pd.DataFrame) -> Census:
        if not len(frame):
            return Census([0], [0], {}, {}, {}, None, frame)
        reader, target, rows = visit = self.visit(frame)
        keep, weight, _, *left_out = rows.chosen
        if self.weighting == "count" and weight is not None:
            refuse_missing_counts(np.isnan(weight) & ~target.missing, reader.table)
        counts: dict[str, Any] = dict(zip(LEFT_OUT, left_out, strict=True))
        counts |= {"n_given": len(frame), "weight": 0.0 if weight is None else weight[keep].sum()}
        if (replicates := self.replicates(visit)) is not None:
            counts["products"] = replicates.factors @ replicates.factors.T
        every = reader.variables() | reader.labels
        columns = {n: Levels.of(c) for n, c in every.items() if isinstance(c, pd.Categorical)}
        labels = self.place_columns(rows)
        places = count_places(labels, rows.drawn, keep) if labels else None
        kept = np.flatnonzero(keep)
        factors = self._factor_levels(visit) if len(kept) else {}
        examples = frame.iloc[kept[spaced(len(kept))]]
        return Census([len(kept)], [fingerprint(frame)], counts, columns, factors, places, examples)

    def _factor_levels(self, visit: _Visit) -> dict[tuple[str, str], Levels]:
        keep = visit.rows.chosen.keep
        found = {("groups", name): Levels.of(c[keep]) for name, c in visit.reader.groups.items()}
        for name, design in self.recipe.designs.items():
            data, own = self._variables(name, visit)[0], design  # type: Any, Any
            for factor in factors_of(own.side):
                value = evaluate(factor, data, own.memory, visit.reader.table.name_rows)
                if (coded := as_factor_values(value)) and coded.levels is None:
                    found[name, factor.expr] = Levels.of(pd.Categorical(coded.data))
        return found

    def piece(self, frame: pd.DataFrame) -> Piece:
        reader, target, rows = visit = self.visit(frame)
        keep, weight, *_ = rows.chosen
        kept: Any = slice(None) if keep.all() else np.flatnonzero(keep)
        place, replicates = None, self.replicates(visit)
        if self.places is not None:
            labels = {name: column[kept] for name, column in self.place_columns(rows).items()}
            place = self.places.index.get_indexer(as_index(labels))
        if weight is not None:
            weight = weight[kept].round() if self.weighting == "count" else weight[kept] / self.unit
        elif self.places is not None and self.places.weight is not None:
            weight = self.places.weight[place] / self.unit
        sample = Sample(
            **reader.build(keep, learn=False),
            recipe=None,  # type: ignore[arg-type]  # which would travel with every few rows
            target=target[kept],
            weight=weight,
            weighting=self.weighting,
            n_missing=0,
            n_weightless=0,
            factors=reader.factors(keep),
        )
        return Piece(sample, place, replicates and replicates.factors.T[kept])
