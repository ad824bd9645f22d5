"""The design of a predictive model, which takes every column as it comes."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats, Mask
from ..data.bids import read_yes_or_no
from ..data.design import Design, RowNamer, Table
from ..data.design.recipe import Recipe, new_recipe
from ..data.frames import select_columns
from ..data.sample import Sample
from .encoders import Date, Encoder, Indicators, Number, Ranked, Scored, Wide, Words, learn_labels
from .reading import find_kind, may_be_code, read_column

_WIDEST_MADE_DENSE = 100
_ENCODERS = {
    each.__name__: each for each in (Encoder, Number, Date, Indicators, Ranked, Words, Wide)
}


class RawDesign(Design):
    """Columns with gaps, dates, text or many levels, and a formula's ``computed`` terms after them.

    ``learn`` leaves a stand-in for each effect on the outcome, which ``with_effects`` replaces.
    """

    intercept = True

    def __init__(self, raw: list[Any], named: bool, computed: Any = None) -> None:
        self.raw, self.named, self.computed = raw, named, computed
        self.variables = raw + (computed.variables if computed else [])
        self.offsets = computed.offsets if computed else ()
        self.kinds: dict[Any, str] = {}
        self.encoders: list[Encoder] = []
        self.columns, self.levels, self.is_wide = [], {}, False
        self._typed: set[Any] = set()
        self._blocks: dict[str, list[Any]] = {}

    def read(self, table: Table) -> Any:
        data, frame = table.data, table.frame
        if frame is None or not self.named:
            if data.shape[1] != len(self.variables):
                raise ValueError(
                    f"X has {data.shape[1]} features, but {self.owner} is expecting "
                    f"{len(self.variables)} features as input."
                )
            if self.computed or set(self.kinds.values()) - {"number"}:
                table.need_frame("A fit with factors, dates or a formula")
            if frame is None:
                self.is_wide |= sparse.issparse(data) and not self.encoders and _is_wide(data)
                if self.is_wide:
                    return {"X": sparse.csr_array(data)}
                return data.toarray() if sparse.issparse(data) else data
            frame = frame.set_axis(self.variables, axis=1)
        if self._is_plain(frame):
            return self.read(Table(frame.to_numpy(dtype=np.float64)))
        left_out = (
            name for name, each in zip(self.raw, self.encoders, strict=False) if not each.terms()
        )
        if absent := [name for name in left_out if name not in frame]:
            frame = frame.reindex(columns=[*frame.columns, *absent])
        columns = select_columns(frame, self.raw)
        if not self.encoders:
            self.kinds = {name: find_kind(column, name) for name, column in columns.items()}
            self._typed = {name for name, each in columns.items() if each.dtype != "category"}
        for name, encoder in zip(self.raw, self.encoders, strict=False):
            is_flag = type(encoder) is Number and encoder.is_flag
            if (
                is_flag
                and self.kinds.get(name, "number") == "number"
                and columns[name].dtype.kind == "O"
            ):
                with suppress(ValueError):
                    columns[name] = pd.Series(read_yes_or_no(columns[name]), frame.index)
        values = {n: read_column(c, self.kinds.get(n, "number"), n) for n, c in columns.items()}
        return values | (self.computed.read(table) if self.computed else {})

    def _is_plain(self, frame: pd.DataFrame) -> bool:
        """Whether the frame is just the variables, as numbers that need no reading one by one."""
        return (
            not (self.computed or set(self.kinds.values()) - {"number"})
            and list(frame.columns) == self.raw
            and all(isinstance(each, np.dtype) and each.kind in "fiub" for each in frame.dtypes)
            and frame.columns.is_unique
            and bool(self.encoders or not any(map(may_be_code, self.raw)))
        )

    def find_missing(self, values: Any, name_rows: RowNamer) -> dict[str, Mask]:
        if self.is_wide:
            X = values["X"]
            if len(bad := np.flatnonzero(~np.isfinite(X.data))):
                rows = np.isin(np.arange(X.shape[0]), np.searchsorted(X.indptr, bad, "right") - 1)
                raise ValueError(
                    f"The sparse X has NaN or inf in {name_rows(rows)}. Replace those values."
                )
            return {}
        missing = super().find_missing(values, name_rows)
        strict = [f"column {name!r}" for name in self.variables[len(self.raw) :]]
        return {what: rows for what, rows in missing.items() if what in strict}

    def _split(self, values: Any) -> tuple[list[Any], dict[Any, Any]]:
        """The values for each encoder, and those of the computed terms."""
        if not isinstance(values, dict):
            return list(values.T), {}
        own = ["X"] if self.is_wide else self.raw
        return [values[name] for name in own], {n: v for n, v in values.items() if n not in own}

    def learn(self, values: Any, n_rows: int, name_rows: RowNamer, counts: Any = None) -> Floats:
        (own, others), parts = self._split(values), []
        for name, column in zip(self.raw, own, strict=False):
            encoder, blocks = self._learn(name, column)
            self.encoders.append(encoder)
            if isinstance(encoder, Scored):
                self._blocks[encoder.name] = blocks
                parts.append(encoder.columns(column, blocks, _signature(column)))
            elif isinstance(values, dict):
                parts.append(encoder(column))
        if self.computed:
            parts.append(self.computed.learn(others, n_rows, name_rows, counts))
        self._name_columns()
        return np.hstack(parts) if parts else self.encode(values, n_rows, name_rows)

    def _learn(self, name: Any, column: Any) -> tuple[Encoder, list[Any]]:
        if self.is_wide:
            return Wide.learn(column)
        if isinstance(column, pd.Categorical):
            return learn_labels(str(name), column, name in self._typed)
        kind = self.kinds.get(name, "number")
        if kind.startswith("date"):
            return Date.of(str(name), column), []
        return Number.learn(str(name), column, "days" if kind == "duration" else "number"), []

    def _name_columns(self) -> None:
        self.sources = {
            term: each.name if not (self.is_wide and term[0] == "x") else term
            for each in self.encoders
            for term in each.terms()
        }
        own = [name for each in self.encoders for names in each.terms().values() for name in names]
        self.columns = own + (self.computed.columns if self.computed else [])

    def encode(self, values: Any, n_rows: int, name_rows: RowNamer) -> Floats:
        own, others = self._split(values)
        is_plain = not isinstance(values, dict) and self.columns == list(map(str, self.raw))
        if is_plain and not np.isnan(values).any():
            return values
        parts = [encoder(column) for encoder, column in zip(self.encoders, own, strict=True)]
        if self.computed:
            parts.append(self.computed.encode(others, n_rows, name_rows))
        return np.hstack([np.empty((n_rows, 0)), *parts])

    def with_effects(self, sample: Sample) -> Sample:
        """The fitted rows, with each effect as other rows estimate it."""
        if not (blocks := self._blocks):
            return sample
        from .effects import cross_fit

        self._blocks, X = {}, sample.X
        scored = [each for each in self.encoders if isinstance(each, Scored)]
        places = [self.columns.index(f"effect({each.name})") for each in scored]
        is_control = np.ones(X.shape[1], dtype=bool)
        for each, place in zip(scored, places, strict=True):
            is_control[place : place + len(each.terms())] = False
        every = [block for each in scored for block in blocks[each.name]]
        slopes, effects = map(iter, cross_fit(sample, X[:, is_control], every))
        for each, place in zip(scored, places, strict=True):
            each.slopes = [next(slopes) for _ in blocks[each.name]]
            X[:, place] = sum(next(effects) for _ in each.slopes)
        return sample

    def columns_by_term(self) -> dict[str, list[int]]:
        found, start = {}, 0
        for term, names in (item for each in self.encoders for item in each.terms().items()):
            found[term], start = list(range(start, start + len(names))), start + len(names)
        more = self.computed.columns_by_term() if self.computed else {}
        return found | {term: [start + j for j in places] for term, places in more.items()}

    def coding(self, term: str) -> pd.DataFrame | None:
        if term not in self.sources:
            return self.computed.coding(term)
        encoder = self._by_name.get(self.sources[term])
        if not (levels := encoder and encoder.levels(term)):
            return None
        return pd.DataFrame(np.eye(len(levels))[:, len(levels) > 1 :], levels)

    @property
    def _by_name(self) -> dict[str, Encoder]:
        return {each.name: each for each in self.encoders}

    def count_levels(self, variable: Any) -> int:
        if variable in self.raw:
            return len(getattr(self._by_name.get(str(variable)), "labels", ()))
        return self.computed.count_levels(variable) if self.computed else 0

    def uses(self) -> pd.Series:
        """How each column was used."""
        found = {each.name: each.use for each in self.encoders}
        computed = dict.fromkeys(
            map(str, self.variables[len(self.raw) :]), "in the formula's terms"
        )
        return pd.Series(found | computed, name="used as", dtype=object)

    def stored(self) -> dict[str, Any]:
        """What ``restored`` needs, in plain containers and arrays."""
        return {
            "fields": {
                name: getattr(self, name) for name in ("variables", "raw", "named", "kinds")
            },
            "encoders": [[type(each).__name__, vars(each)] for each in self.encoders],
            "computed": self.computed and self.computed.stored(),
        }

    @classmethod
    def restored(cls, stored: Mapping[str, Any], computed: Any) -> "RawDesign":
        """A stored design. ``computed`` is its formula's, with all the terms."""
        fields = stored["fields"]
        if stored["computed"]:
            computed.restore(stored["computed"])
        design = cls(fields["raw"], fields["named"], computed if stored["computed"] else None)
        design.kinds = fields["kinds"]
        design.encoders = [_ENCODERS[kind](**values) for kind, values in stored["encoders"]]
        design.is_wide = any(isinstance(each, Wide) for each in design.encoders)
        design._name_columns()
        return design


def _is_wide(X: Any) -> bool:
    return bool(X.shape[1] > _WIDEST_MADE_DENSE)


def _signature(column: Any) -> Floats:
    """A number that is equal in equal rows, by which repeated rows are found."""
    if isinstance(column, pd.Categorical):
        return column.codes.astype(float)
    return column @ np.random.default_rng(0).random(column.shape[1])


def raw_recipe(table: Table, skip: Collection[Any], formula: str | None, missing: str) -> Recipe:
    """The recipe in which columns that enter by their bare names are read raw."""
    plain = new_recipe(table, formula, True, missing, {}, list(skip))
    design: Any = plain.design
    if formula is None:
        return replace(plain, design=RawDesign(design.variables, design.named))
    if design.offsets or not (raw := design.bare_variables()):
        return plain
    computed = design.without(raw)
    return replace(plain, design=RawDesign(raw, True, computed if computed.variables else None))
