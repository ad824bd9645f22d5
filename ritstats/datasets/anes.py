"""Income brackets from the 1996 American National Election Study."""

import numpy as np
import pandas as pd

from ..data.intervals import Intervals

_EDGES_IN_THOUSANDS = [0, 3, 5, 7, 9, 10, 11, 12, 13, 14, 15, 17, 20, 22, 25, 30, 35, 40, 45, 50]
_EDGES_IN_THOUSANDS += [60, 75, 90, 105]


def anes_income(labels: bool = False) -> pd.DataFrame:
    """Household income, in 24 brackets, of 944 respondents to the 1996 ANES.

    The data are in the public domain and come with statsmodels, as ``anes96``.

    Parameters
    ----------
    labels : bool
        Give ``income`` as text, such as "$3,000-$4,999", as a survey's file would.

    Returns
    -------
    DataFrame
        ``age`` in years; ``educ`` from 1 (eight grades at most) to 7 (PhD); the other survey
        items under statsmodels' names; ``income``, the bracket's number from 1; and its bounds in
        dollars, [``income_lo``, ``income_hi``). The top bracket is right-censored.

    Examples
    --------
    >>> anes_income()[["age", "educ", "income_lo", "income_hi"]].tail(2)
         age  educ  income_lo  income_hi
    942   46     7   105000.0        inf
    943   61     7   105000.0        inf
    """
    from statsmodels.datasets import anes96

    survey = anes96.load_pandas().data
    items = [
        "age",
        "educ",
        "PID",
        "selfLR",
        "ClinLR",
        "DoleLR",
        "vote",
        "TVnews",
        "popul",
        "income",
    ]
    edges = 1000 * np.append(_EDGES_IN_THOUSANDS, np.inf)
    income = Intervals.from_codes(survey["income"], edges, first=1)
    survey = survey[items].astype("int64").assign(income_lo=income.lower, income_hi=income.upper)
    return survey.assign(income=list(map(_label, income.lower, income.upper))) if labels else survey


def _label(lower: float, upper: float) -> str:
    if upper == np.inf:
        return f"${lower:,.0f} and over"
    return f"${lower:,.0f}-${upper - 1:,.0f}" if lower else f"Less than ${upper:,.0f}"
