"""The columns of a pool that are not plain numbers or factors, as numbers that need no outcome."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...columns.reading import MOST_INDICATORS, find_kind
from ...data.design import Table
from ...data.frames import select_columns
from ...numerics.arrow import as_dense
from ..features import as_matrix

_MOST_LEVELS = 200  # of a long factor that has gaps or too many levels, the commonest
_FEWEST_REPEATS = 10
_MOST_COMPONENTS, _ROWS_A_COMPONENT = 24, 10


class RawEncoder:
    """Replaces gaps, dates and text as the predictive models do, and leaves other columns alone.

    Those models turn a long factor or a text into its effect on the outcome. A pool has no outcome
    yet, so a long factor keeps indicators of its commonest levels, and a text its components.
    """

    def __init__(self, data: Any) -> None:
        self.design: Any = None
        self.words: dict[Any, _Words] = {}
        self.plain: list[Any] = []
        if isinstance(data, pd.DataFrame):
            columns = select_columns(data, list(data.columns))
            self.plain = [name for name, column in columns.items() if _is_plain(column)]
            raw = list(data.columns[~data.columns.isin(self.plain)])
        else:
            is_raw = sparse.issparse(data) or np.isnan(data).any()
            raw = [f"x{j}" for j in range(data.shape[1] * is_raw)]
        if raw:
            self._learn(raw, Table(data))

    def _learn(self, raw: list[Any], table: Table) -> None:
        from ...columns.design import RawDesign  # it loads scikit-learn
        from ...columns.encoders import Scored, Words

        self.design = RawDesign(raw, table.frame is not None)
        values = self._read(table)
        self.design.learn(values, table.data.shape[0], table.name_rows)
        for name, encoder in zip(raw, self.design.encoders, strict=False):
            if isinstance(encoder, Scored):
                blocks = encoder.blocks(values["X" if self.design.is_wide else name])
                encoder.slopes = [np.zeros(block.shape[1]) for block in blocks]
            if isinstance(encoder, Words):
                self.words[name] = _Words(encoder, blocks)

    def _read(self, table: Table) -> Any:
        values = self.design.read(table)
        self.design.find_missing(values, table.name_rows)  # it refuses infinite values
        return values

    def __call__(self, data: Any) -> Any:
        """The same rows, as finite numbers and factors without gaps."""
        if self.design is None:
            return data
        table, design = Table(data), self.design
        values, index = self._read(table), getattr(table.frame, "index", None)
        numbers = design.encode(values, data.shape[0], table.name_rows)
        unused = [f"effect({each.name})" for each in design.encoders]
        unused += [term for each in self.words.values() for term in each.encoder.terms()]
        parts = [pd.DataFrame(numbers, index, design.columns).drop(columns=unused, errors="ignore")]
        parts += [each(values[name], index) for name, each in self.words.items()]
        if self.plain:
            parts.insert(0, pd.DataFrame(select_columns(table.need_frame("X"), self.plain)))
        return pd.concat(parts, axis=1).rename(columns=str)

    def without_redundant(self, tidy: pd.DataFrame) -> pd.DataFrame:
        """Some rows, less the encoded columns that repeat others there, as when gaps coincide."""
        encoded = tidy.iloc[:, len(self.plain) :]
        centred = (values := encoded.to_numpy(float)) - values.mean(axis=0)
        kept, basis = [], np.empty((len(tidy), 0))
        for place, column in enumerate(centred.T):
            rest = column - basis @ (basis.T @ column)
            if (size := np.linalg.norm(rest)) > 1e-9 * np.linalg.norm(values[:, place]):
                kept.append(len(self.plain) + place)
                basis = np.column_stack([basis, rest / size])
        return tidy.iloc[:, [*range(len(self.plain)), *kept]]


class _Words:
    """A long factor's commonest levels, and a text's leading components."""

    def __init__(self, encoder: Any, blocks: list[Any]) -> None:
        from ...columns.text import leading_components

        self.encoder, self.names, self.maps = encoder, [], {}
        if encoder.labels:
            counts = blocks[0].sum(axis=0)
            common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            # Texts that happen to recur a few times are better told by their words.
            common = common[counts[common] >= _FEWEST_REPEATS * bool(encoder.vocabularies)]
            self.maps[0] = sparse.eye_array(len(counts), format="csc")[:, common]
            self.names += [f"{encoder.name}[{encoder.labels[each]}]" for each in common]
        if encoder.vocabularies:
            most = min(_MOST_COMPONENTS, blocks[-1].shape[0] // _ROWS_A_COMPONENT)
            self.maps[-1] = axes = leading_components(blocks[-1], most)
            self.names += [f"component{j + 1}({encoder.name})" for j in range(axes.shape[1])]

    def __call__(self, values: Any, index: pd.Index | None) -> pd.DataFrame:
        blocks = self.encoder.blocks(values)
        parts = [as_dense(blocks[place] @ each) for place, each in self.maps.items()]
        return pd.DataFrame(np.hstack(parts), index, self.names)


def _is_plain(column: pd.Series) -> bool:
    """Whether it is complete, and holds numbers or the levels of a factor."""
    if pd.api.types.is_numeric_dtype(column):
        return not column.isna().any()
    distinct = column.drop_duplicates()
    is_long = len(distinct) > MOST_INDICATORS and pd.api.types.infer_dtype(distinct) == "string"
    if is_long and (len(distinct) > len(column) / 2 or find_kind(distinct, column.name) != "label"):
        return False
    with suppress(ValueError):
        as_matrix(Table(distinct.to_frame()))
        return True
    return False
