"""Which groups a fit with random effects predicts for, by maximum likelihood or by posterior."""

from collections.abc import Sequence
from copy import copy
from functools import wraps
from typing import Any, Self

import numpy as np
import pandas as pd

from ..base import UnavailableError
from ..data.design import Table
from ..data.messages import check_choice, list_values
from ..data.sample import Rows
from .base import ParametricModel

TARGETS = {"own": "own group", "typical": "typical group", "average": "average over groups"}


class GroupedModel(ParametricModel):
    """Base of the fits that take random effects. Without any in the formula it changes nothing."""

    on_new_group: str
    _takes_groups = True
    _predicts_for: str | None = None  # None until ``for_groups`` chooses

    def _need_groups(self) -> None:
        self._check_fitted()
        if not self._recipe.groupings:
            raise UnavailableError("This needs a formula with a random effect, such as (1 | g).")

    def _forget_fit(self) -> None:
        self.__dict__.pop("_predicts_for", None)
        super()._forget_fit()

    def for_groups(self, which: str) -> Self:
        """The same fit, whose predictions, margins and plots are for other groups.

        Parameters
        ----------
        which : {"own", "typical", "average"}
            ``"own"``: each row's own groups, with the uncertainty of their effects.
            ``"typical"``: a group whose effects are zero, as with ``re_formula=NA`` in brms.
            ``"average"``: the distribution of y over all groups, which is also that in a new one.
            Only the first needs the columns that hold the groups.

        Examples
        --------
        >>> import ritstats as rs
        >>> data = {"y": [1, 2, 4, 5, 8, 11], "g": list("aabbcc")}
        >>> fit = rs.LikelihoodRegressor("y ~ (1 | g)", family="lognormal").fit(data)
        >>> for which in ["own", "typical", "average"]:
        ...     print(which, fit.for_groups(which).predict_mean({"g": ["a"]}).round(1))
        own [1.7]
        typical [4.1]
        average [5.4]
        """
        check_choice("which", which, TARGETS)
        self._need_groups()
        twin = copy(self)
        twin._predicts_for = which
        return twin

    @property
    def _grouping_columns(self) -> Sequence[Any]:
        return self._recipe.group_columns if self._predicts_for == "own" else ()

    @property
    def _as_sampled(self) -> Self:
        return self.for_groups("average") if self._predicts_for == "typical" else self

    def _averaging(self, over: Any = None) -> Self:
        """The fit as margins take it: averaged over groups, unless they are asked for by group."""
        self._check_fitted()
        if self._predicts_for or not self._recipe.groupings:
            return self
        over = over if isinstance(over, list | tuple) else [over]
        names = {getattr(each, "name", each) for each in over if not isinstance(each, np.ndarray)}
        return self.for_groups("own" if names & set(self._recipe.group_columns) else "average")

    def _averaging_the_rest(self) -> Self:
        """A copy that averages over the groups for which a row has no column."""
        return copy(self).set_params(on_new_group="population")

    @property
    def _welcomes_new_groups(self) -> bool:
        return self.on_new_group == "population"

    @wraps(ParametricModel.margins)
    def margins(self, what: Any = "mean", over: Any = None, *args: Any, **options: Any) -> Any:
        fit = self._averaging(over)
        found = ParametricModel.margins(fit, what, over, *args, **options)
        return fit._labelled(found)

    @wraps(ParametricModel.marginal_effects)
    def marginal_effects(self, *args: Any, **options: Any) -> pd.DataFrame:
        fit = self._averaging()
        return fit._labelled(ParametricModel.marginal_effects(fit, *args, **options))

    @wraps(ParametricModel.predict_frame)
    def predict_frame(self, *args: Any, **options: Any) -> pd.DataFrame:
        return self._labelled(super().predict_frame(*args, **options))

    def _labelled(self, frame: Any) -> Any:
        """The frame, saying above its columns which groups it is for."""
        if self._recipe.groupings and isinstance(frame, pd.DataFrame):
            which = self._predicts_for or "own"
            is_mixed = which == "own" and self._welcomes_new_groups
            frame.columns = frame.columns.rename(TARGETS[which] + ", or average if new" * is_mixed)
        return frame

    def _ratios(self, kind: str, level: float, log: bool) -> pd.DataFrame:
        table = super()._ratios(kind, level, log)
        return table.rename_axis(
            f"{table.index.name}{' within a group' * bool(self._recipe.groupings)}"
        )

    def _read_rows(self, X: Any, **options: Any) -> Rows:
        """Read the groups where predictions need them, and refuse new ones unless welcome."""
        self._check_fitted()
        is_own, table = self._predicts_for in (None, "own"), Table.read(X)
        rows = super()._read_rows(table, groups=is_own, **options)
        if not is_own or self._welcomes_new_groups:
            return rows
        for grouping, (_, codes) in zip(self._recipe.groupings, rows.groups, strict=True):
            if absent := [name for name in grouping.term.factor if name not in table.data]:
                raise ValueError(
                    f"Predictions are for each row's own group, but the data have no column "
                    f'{list_values(absent)}. Add it, or predict with fit.for_groups("average") '
                    'or fit.for_groups("typical").'
                )
            if (new := codes < 0).any():
                places = np.flatnonzero(new) if rows.positions is None else rows.positions[new]
                labels = table.data[list(grouping.term.factor)].iloc[places].drop_duplicates()
                raise ValueError(
                    f"{grouping.name!r} has the new level "
                    f"{list_values(labels.astype(str).agg(':'.join, axis=1))} in "
                    f"{rows.name_rows(new)}. To predict for groups that the fit has not seen, call "
                    'set_params(on_new_group="population"); no refit is needed.'
                )
        return rows
