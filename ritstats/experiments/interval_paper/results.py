"""Tables and learning curves from the interval protocol, beside the paper's figures."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...data.messages import check_choice, list_values
from ..arguments import having
from .published import paper_figures

METRICS = ("mse", "mae", "pearson", "gm")
_CELL = ["data", "model", "method", "intervals", "q", "fraction"]


@dataclass(frozen=True, repr=False, eq=False)
class IntervalResults:
    """What :func:`interval_targets` measured.

    Attributes
    ----------
    frame : DataFrame
        One row for each ``data``, ``model``, ``method``, kind of ``intervals``, ``q``, ``fraction``
        and ``run``. It has ``n_train``, the test ``mse``, ``mae``, ``pearson`` and ``gm`` (the
        geometric mean of the errors), the candidate ``chosen`` with its ``validation_loss``, and
        the ``error`` of a fit that failed. The supervised reference has "exact" intervals,
        and q = 0.

    Examples
    --------
    >>> import numpy as np
    >>> import ritstats as rs
    >>> x = np.random.default_rng(0).uniform(0, 10, size=(100, 2))
    >>> results = rs.experiments.interval_targets(
    ...     (x, x @ [3, 1]), models="linear", methods=["lm"], q=30, runs=2
    ... )
    >>> results.frame["run"].tolist()
    [0, 1, 0, 1]
    """

    frame: pd.DataFrame

    def means(self) -> pd.DataFrame:
        """Each metric's mean over the runs, and as ``mse_std`` and so on its deviation.

        A cell in which a run failed has neither.
        """
        cells = self.frame.groupby([*_CELL, "n_train"], sort=False)[list(METRICS)]
        whole = cells.count().eq(cells.size(), axis=0)
        both = cells.mean().where(whole).join(cells.std().where(whole).add_suffix("_std"))
        columns = [metric + suffix for metric in METRICS for suffix in ("", "_std")]
        return both[columns].assign(runs=cells.size()).reset_index()

    def table(self, metric: str = "mse", model: str | None = None) -> pd.DataFrame:
        """One model's mean test errors, with a column a method, as the paper lays them out.

        Each data set and q has a row for each kind of intervals, below the paper's own row where
        it has one. ``metric`` may also be ``"mse_std"`` and the like. By default the model is the
        first that ran. The fraction is the largest.
        """
        check_choice("metric", metric, [each + end for each in METRICS for end in ("", "_std")])
        ours = self.means()
        ours = having(ours, "model", ours["model"].iloc[0] if model is None else model)
        ours = ours[ours["fraction"] == ours["fraction"].max()]
        key = ["data", "model", "method", "q"]
        printed = paper_figures().query("table > 4").drop_duplicates(key).assign(intervals="paper")
        printed = printed.merge(ours.loc[ours["fraction"] == 1, key].drop_duplicates())
        cells = ["data", "q", "intervals"]
        values = pd.concat([printed, ours]).set_index([*cells, "method"])[metric]
        wide = values.unstack().reindex(columns=ours["method"].unique())
        shown = ours[ours["q"] > 0] if ours["q"].any() else ours
        rows = [
            (data, q, kind)
            for data, q in shown[["data", "q"]].drop_duplicates().itertuples(index=False)
            for kind in ("paper", *shown["intervals"].unique())
            if (data, q, kind) in wide.index
        ]
        table = wide.reindex(rows)
        if "supervised" in table:  # it has no intervals, so it is the same in each of our rows
            exact = [(data, 0, kind if kind == "paper" else "exact") for data, _, kind in rows]
            table["supervised"] = wide["supervised"].reindex(exact).to_numpy()
        return table

    def curves(self, metric: str = "mse") -> pd.DataFrame:
        """The learning curves: a metric's mean at each fraction, and its standard error."""
        check_choice("metric", metric, METRICS)
        means = self.means()
        error = means[f"{metric}_std"] / means["runs"] ** 0.5
        return means[[*_CELL, "n_train", metric]].assign(std_error=error)

    def plot(self, metric: str = "mse", *, ax: Any = None, **only: Any) -> Any:
        """Draw the methods' learning curves, and return the axes.

        Choose the ``data``, ``model``, ``intervals`` and ``q``; by default the first that ran.
        """
        from ...plots import learning_curves

        return learning_curves(self, metric=metric, ax=ax, **only)

    def __repr__(self) -> str:
        lines = [f"IntervalResults of {self.frame['run'].nunique()} runs"]
        for column in _CELL:
            lines.append(f"{column + ':':<11}{list_values(self.frame[column].unique(), 20)}")
        if failed := (self.frame["error"] != "").sum():
            lines.append(f"{'failed:':<11}{failed:,} of {len(self.frame):,} fits")
        return "\n".join(lines)
