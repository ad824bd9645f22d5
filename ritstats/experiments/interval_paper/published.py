"""The figures that Cheng et al. (2023) printed."""

from importlib.resources import files

import pandas as pd

from ...data.messages import list_values


def paper_figures(table: int | None = None) -> pd.DataFrame:
    """Tables 4 to 11 of "Weakly Supervised Regression with Interval Targets", as printed.

    Tables 2 and 3 are parts of Tables 5 and 6, and Table 4 is part of Table 10.

    Parameters
    ----------
    table : int, optional
        By default, all of them.

    Returns
    -------
    DataFrame
        One row for each ``table``, ``data``, ``model``, ``method`` and ``q``, named as in
        :func:`interval_targets`. The columns ``mse``, ``mae``, ``pearson`` and ``gm`` are means
        over the runs, and ``mse_std`` and the like are their standard deviations. The
        supervised reference has q = 0.

    Examples
    --------
    >>> paper_figures(4).query("method == 'lm' and data == 'abalone'")[["q", "mse", "mse_std"]]
           q   mse  mse_std
    13  30.0  4.66     0.49
    27  40.0  4.81     0.42
    """
    with files(__package__).joinpath("published.csv").open() as file:
        figures = pd.read_csv(file)
    if table is None:
        return figures
    if table not in (known := figures["table"].unique().tolist()):
        raise ValueError(f"table must be one of {list_values(known)}; got {table!r}.")
    return figures[figures["table"] == table].reset_index(drop=True)
