"""Learning curves and tables from the active-learning protocol, beside the paper's counts."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from ...data.messages import list_values
from ..arguments import having

_BASELINES = ("random", "greedy", "qbc", "emcm")
_PLACES = ("first", "second", "other")

# Table 2 of the paper: first, second and other places in 30 runs, with 5, 10, 15 and 20% asked.
_PAPER_PERCENTS = (5, 10, 15, 20)
_PAPER_COUNTS = {
    "housing": [(18, 8, 4), (18, 9, 3), (18, 10, 2), (18, 10, 2)],
    "concrete": [(18, 9, 3), (19, 9, 2), (20, 9, 1), (20, 9, 1)],
    "yacht": [(18, 9, 3), (18, 10, 2), (18, 10, 2), (18, 10, 2)],
    "pm10": [(15, 12, 3), (14, 13, 3), (14, 13, 3), (14, 13, 3)],
    "redwine": [(14, 11, 5), (14, 11, 5), (15, 10, 5), (15, 10, 5)],
    "whitewine": [(17, 10, 3), (17, 10, 3), (18, 9, 3), (18, 9, 3)],
}


@dataclass(frozen=True, repr=False, eq=False)
class ActiveResults:
    """What :func:`active_learning` measured.

    The tables and the plot show one model and one level of noise, by default the first that ran.

    Attributes
    ----------
    frame : DataFrame
        One row for each data set, model, noise, run, strategy and ``percent`` of the unlabelled
        rows asked: the number of ``labels``, the test ``rmse``, and ``full_rmse``, that of the
        same model with the whole pool labelled.

    Examples
    --------
    >>> import numpy as np, ritstats as rs
    >>> frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=[*"aby"])
    >>> results = rs.experiments.active_learning(frame, models="ridge", noise=0, runs=2)
    >>> results.curves().columns[-3:].tolist()
    ['rmse', 'std_error', 'median']
    """

    COLUMNS: ClassVar = [
        *("data", "model", "noise", "run", "strategy"),
        *("percent", "labels", "rmse", "full_rmse"),
    ]

    frame: pd.DataFrame

    def curves(self) -> pd.DataFrame:
        """The learning curves: the mean RMSE over runs, its standard error, and the median."""
        by_run = self.frame.groupby(["data", "model", "noise", "strategy", "percent"], sort=False)
        return by_run["rmse"].agg(rmse="mean", std_error="sem", median="median").reset_index()

    def ranking(
        self, strategy: str = "sequential", model: str | None = None, noise: float | None = None
    ) -> pd.DataFrame:
        """In how many runs ``strategy`` came first, second or lower among the baselines that ran.

        The paper's Table 2 stands beside the counts where it applies: its sequential method, a
        linear model and clean labels.
        """
        rows = self._only(model=model, noise=noise)
        own = having(rows, "strategy", strategy)
        rivals = rows[rows["strategy"].isin(set(_BASELINES) - {strategy})]
        pairs = own[own["percent"].isin(_PAPER_PERCENTS)].merge(
            rivals, on=["data", "percent", "run"]
        )
        if pairs.empty:
            raise ValueError(f"A ranking needs 3 rounds, and some of {list_values(_BASELINES)}.")
        pairs["beaten"] = pairs["rmse_y"] < pairs["rmse_x"]
        beaten = pairs.groupby(["data", "percent", "run"], sort=False)["beaten"].sum().clip(upper=2)
        places = pd.DataFrame({name: beaten == place for place, name in enumerate(_PLACES)})
        table = places.groupby(["data", "percent"], sort=False).sum()
        if (strategy, *rows[["model", "noise"]].iloc[0]) == ("sequential", "linear", 0):
            paper = {
                (name, percent): counts
                for name, row in _PAPER_COUNTS.items()
                for percent, counts in zip(_PAPER_PERCENTS, row, strict=True)
            }
            counts = [paper.get(key, [None] * 3) for key in table.index]
            names = [f"paper_{name}" for name in _PLACES]
            table = table.join(pd.DataFrame(counts, table.index, names, dtype="Int64"))
        total = table.groupby("percent").sum(min_count=1)
        return pd.concat([table, pd.concat({"all": total}, names=["data"])])

    def excess(
        self,
        percent: int = 10,
        model: str | None = None,
        noise: float | None = None,
        relative_to: str | None = "random",
    ) -> pd.DataFrame:
        """The median over runs of the RMSE above that of the fully labelled fit.

        It is divided by that of the strategy ``relative_to``, so that 0.5 is half of random's
        excess. With None it is in the target's units.
        """
        rows = self._only(model=model, noise=noise, percent=percent)
        above = rows.assign(above=rows["rmse"] - rows["full_rmse"])
        table = above.pivot_table("above", "data", "strategy", "median", sort=False)
        if relative_to is None:
            return table
        having(rows, "strategy", relative_to)
        return table.div(table[relative_to].where(table[relative_to] > 0), axis=0)

    def plot(
        self,
        data: str | None = None,
        model: str | None = None,
        noise: float | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw one data set's learning curves with their standard errors, and return the axes."""
        from ...plots import learning_curves

        return learning_curves(self, data=data, model=model, noise=noise, ax=ax)

    def _only(self, **wanted: Any) -> pd.DataFrame:
        rows = self.frame
        for column, value in wanted.items():
            rows = having(rows, column, rows[column].iloc[0] if value is None else value)
        return rows

    def __repr__(self) -> str:
        lines = [f"ActiveResults of {self.frame['run'].nunique()} runs"]
        for column in ("data", "model", "noise", "strategy"):
            lines.append(f"{column + ':':<10}{list_values(self.frame[column].unique(), 12)}")
        return "\n".join(lines)
