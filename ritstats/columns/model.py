"""The base of the estimators that take a table as it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..base import IntervalRegressor
from ..data.design import Table
from ..data.sample import Sample
from .design import RawDesign, raw_recipe

_MOST_NAMED = 12


class RawColumns(IntervalRegressor):
    """Reads gaps, dates, text, long factors and sparse matrices, and says how it did."""

    def _table(self, X: Any) -> Table:
        if sparse.issparse(X) and X.ndim == 2:
            return Table(sparse.csr_array(X, dtype=np.float64))
        return super()._table(X)

    @contextmanager
    def _fitting(self, X: Any, y: Any, **options: Any) -> Iterator[Sample]:
        options.setdefault(
            "make_recipe", partial(raw_recipe, formula=self.formula, missing=self.missing)
        )
        with super()._fitting(X, y, **options) as sample:
            if isinstance(design := sample.design, RawDesign):
                sample = design.with_effects(sample)
                self.data_facts_ |= _describe(design.uses())
            yield sample

    @property
    def columns_(self) -> pd.Series:
        """How each column of the data was used."""
        self._check_fitted()
        if isinstance(design := self._recipe.design, RawDesign):
            return design.uses()
        return pd.Series("as given", list(map(str, design.variables)), object, "used as")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _describe(uses: pd.Series) -> dict[str, str]:
    """A line of the summary for each column that is more than plain numbers."""
    special = uses[uses != "number"]
    facts = {f"Column {name}": use for name, use in special[:_MOST_NAMED].items()}
    if len(special) > _MOST_NAMED:
        return facts | {"Other columns": f"{len(uses) - _MOST_NAMED:,}; see columns_"}
    if facts and (count := len(uses) - len(special)):
        facts["Other columns"] = f"{count:,}, as numbers"
    return facts
