"""The estimate frame: a table of estimates that remembers how they vary together."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from ..arrays import Floats
from ..data.messages import list_values, name_contrast
from .joint import Joint, matrix_root

STATISTIC = "statistic"  # the index level that says what each row estimates
_MOST_PAIRS = 200_000


class WaldTest(NamedTuple):
    """A joint test. ``statistic`` is F, whose denominator has ``df_denominator``."""

    statistic: float
    df: int
    df_denominator: float
    pvalue: float


@dataclass(frozen=True)
class _Source:
    """What a frame was made from, so that editing the frame cannot change its contrasts."""

    index: pd.Index
    joint: Joint
    level: float
    title: str
    columns: Mapping[str, Any]
    notes: Sequence[str]
    has_tests: bool

    def frame(self, together: bool = False) -> "Estimates":
        joint = self.joint
        lower, upper = joint.limits(self.level, together)
        table = {"estimate": joint.estimate, "std_error": joint.std_error}
        table |= {"lower": lower, "upper": upper}
        if self.has_tests and joint.draws is None:
            table["p_value"] = joint.p_values(together)
        found = Estimates({**table, **self.columns}, self.index, copy=True)
        found._source = self
        notes = [*self.notes, *["The intervals are simultaneous."] * together]
        found.attrs = {"title": self.title, "level": self.level, "notes": notes}
        if self.has_tests and (joint.links == "log").all():
            mark_as_ratios(found)
        return found


def mark_as_ratios(frame: pd.DataFrame) -> None:
    frame.attrs["ratios"] = True


def holds_ratios(frame: pd.DataFrame) -> bool:
    """The mark outlasts rounding, but also the user's own logarithm, which the numbers betray."""
    if not frame.attrs.get("ratios"):
        return False
    estimate, _, lower, upper = values = (
        frame.reindex(columns=["estimate", "std_error", "lower", "upper"]).to_numpy(float).T
    )
    is_central = np.isclose(2 * estimate, lower + upper, 1e-12, 0) & (lower < upper)
    return not ((values < 0).any() or (is_central & (estimate != estimate.round(8))).all())


class Estimates(pd.DataFrame):
    """A DataFrame with the columns ``estimate``, ``std_error``, ``lower`` and ``upper``.

    ``margins``, ``describe`` and ``pool`` return one. It knows the covariance of its rows, so it
    can compare them. Anything derived from it, such as ``round(2)`` or a slice, is a plain
    DataFrame. ``rs.plots.margins`` draws either.

    Examples
    --------
    >>> import pandas as pd
    >>> regions = pd.Index(["east", "north", "west"], name="region")
    >>> means = estimate_frame(regions, [10.0, 12.0, 15.0], np.eye(3))
    >>> means.differences(pairwise=True).simultaneous().round(2)
                  estimate  std_error  lower  upper  p_value
    region
    north - east       2.0       1.41  -1.31   5.31     0.33
    west - east        5.0       1.41   1.69   8.31     0.00
    west - north       3.0       1.41  -0.31   6.31     0.09
    """

    _metadata: ClassVar[list[str]] = ["_source"]
    _source: _Source

    def __repr__(self) -> str:
        notes = [textwrap.fill(note, 90) for note in self.attrs.get("notes", [])]
        return "\n".join([super().__repr__(), *notes])

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        notes = (f"<p><small>{html.escape(n)}</small></p>" for n in self.attrs.get("notes", []))
        return table and table + "".join(notes)

    def differences(
        self, reference: Any = None, *, pairwise: bool = False, along: Any = None
    ) -> "Estimates":
        """Each row less a reference row, with a test that they are equal.

        Parameters
        ----------
        reference : label, optional
            The group or value with which the others are compared; by default the first.
        pairwise : bool
            Compare every pair.
        along : name, optional
            The level of the index to compare along, within each value of the other levels. By
            default it is the last that varies, apart from ``statistic``.
        """
        return self._contrasts(reference, pairwise, along, as_ratio=False)

    def ratios(
        self, reference: Any = None, *, pairwise: bool = False, along: Any = None
    ) -> "Estimates":
        """As ``differences``, but each row over the reference. Intervals are made on the log."""
        if (negative := self._source.joint.estimate < 0).any():
            raise ValueError(
                "Ratios need positive estimates, but they are negative in "
                f"{list_values(self._source.index[negative])}. Use differences()."
            )
        return self._contrasts(reference, pairwise, along, as_ratio=True)

    def simultaneous(self) -> "Estimates":
        """The same rows, with intervals that all cover at once, and p-values adjusted to match.

        It uses the largest t statistic under the rows' own correlations. That is Tukey's method
        for pairwise differences, and Dunnett's for differences from a reference.
        """
        return self._source.frame(together=True)

    def covariance(self) -> pd.DataFrame:
        """The covariance matrix of the estimates."""
        index = self._source.index
        return pd.DataFrame(self._source.joint.matrix(), index, index)

    def joint_test(self, rows: Any = None) -> WaldTest:
        """The Wald test that some rows, by default all, are 0, or that ratios are 1.

        So ``margins.differences().joint_test()`` tests that the groups are all alike.
        """
        source, joint = self._source, self._source.joint
        at = pd.Series(np.arange(len(source.index)), source.index)
        at = np.ravel(at if rows is None else at.loc[rows])
        if not source.has_tests or joint.draws is not None:
            raise ValueError(
                "A joint test needs the differences() or ratios() of a fit that is not Bayesian, "
                "or pooled coefficients."
            )
        if not (joint.std_error[at] > 0).all():
            raise ValueError("Some of these rows have no standard error. Name the others in rows=.")
        value, error = joint.estimate[at], joint.std_error[at]
        value = value * np.log(value) if (joint.links == "log").all() else value
        root = matrix_root(joint.matrix(at) / error / error[:, None])
        factor = np.broadcast_to(joint.factor, len(joint.df))[at]
        z, _, rank, _ = np.linalg.lstsq(root, value / error / factor, rcond=1e-6)
        # Hotelling's correction, which is the adjusted Wald test of a survey.
        if (df := joint.df[at].min() - rank + 1) < 1:
            raise ValueError(f"There are too few clusters to test {rank} rows at once.")
        statistic = float(z @ z / rank / (1 + (rank - 1) / df))
        pvalue = special.fdtrc(rank, min(df, 1e10), statistic)
        return WaldTest(statistic, int(rank), float(df), float(pvalue))

    def _contrasts(self, reference: Any, pairwise: bool, along: Any, as_ratio: bool) -> "Estimates":
        source = self._source
        labels = source.index.to_frame(index=False)
        place = _level_to_compare(source.index, along)
        first, second = _pairs(labels, place, reference, pairwise)
        values, sign = labels.iloc[:, place].to_numpy(object), "/" if as_ratio else "-"
        columns = [labels.iloc[first, j] for j in range(labels.shape[1])]
        pairs = zip(values[first], values[second], strict=True)
        columns[place] = [name_contrast(a, sign, b) for a, b in pairs]
        index = pd.MultiIndex.from_arrays(columns, names=source.index.names)
        return replace(
            source,
            index=index if index.nlevels > 1 else index.get_level_values(0),
            joint=source.joint.contrast(first, second, as_ratio),
            title=f"{'ratio of' if as_ratio else 'difference in'} {source.title}",
            columns={},
            has_tests=True,
        ).frame()


def estimate_frame(
    index: pd.Index,
    estimate: Any,
    covariance: Any = None,
    *,
    loadings: Any = None,
    draws: Floats | None = None,
    df: Any = np.inf,
    factor: Any = 1.0,
    links: Any = "identity",
    level: float = 0.95,
    title: str = "estimate",
    columns: Mapping[str, Any] | None = None,
    notes: Sequence[str] = (),
    has_tests: bool = False,
) -> Estimates:
    """Build an ``Estimates``.

    Parameters
    ----------
    index : Index or MultiIndex
        With named levels. One named ``STATISTIC`` is not compared along by default.
    covariance : array or sparse array, optional
        NaN marks the rows without an error, and None all of them. A 1-D array of variances gives
        intervals but no contrasts.
    loadings : sparse array, optional
        The estimates' derivatives in other variables, of which ``covariance`` then is.
    draws : array of shape (draws, rows), optional
        From a posterior, in place of a covariance.
    df, factor, links
        One for all rows, or one for each. See ``Joint`` and ``Statistic.link``.
    title : str
        What the numbers are, for the axis of a plot.
    columns : dict, optional
        Further columns.
    notes : list of str
        Printed under the table.
    has_tests : bool
        Whether it makes sense to test each row against 0.
    """
    count, identity = len(index), sparse.eye_array(len(index), format="csr")
    if covariance is None:
        covariance = identity * np.nan
    covariance = covariance.tocsr() if sparse.issparse(covariance) else np.asarray(covariance)
    df, links = np.broadcast_to(np.asarray(df, float), count), np.broadcast_to(links, count)
    loadings = identity if loadings is None else loadings
    joint = Joint(np.asarray(estimate, float), covariance, loadings, df, links, draws, factor)
    return _Source(index, joint, level, title, columns or {}, notes, has_tests).frame()


def _level_to_compare(index: pd.Index, along: Any) -> int:
    names = list(index.names)
    if along is None:
        varies = [index.get_level_values(j).nunique() > 1 for j in range(len(names))]
        return max(range(len(names)), key=lambda j: (varies[j], names[j] != STATISTIC, j))
    if along not in names:
        raise ValueError(f"along must be one of {list_values(names)}; got {along!r}.")
    return names.index(along)


def _pairs(labels: pd.DataFrame, place: int, reference: Any, pairwise: bool) -> tuple[Any, Any]:
    """The rows to compare: those that agree in every level but one."""
    if pairwise and reference is not None:
        raise ValueError("Give a reference or pairwise=True, not both.")
    codes = np.column_stack([pd.factorize(column)[0] for _, column in labels.items()])
    own, levels = codes[:, place].copy(), list(labels.iloc[:, place].unique())
    if reference is not None and reference not in levels:
        raise ValueError(f"reference must be one of {list_values(levels)}; got {reference!r}.")
    codes[:, place] = 0
    rows = pd.DataFrame({"block": np.unique(codes, axis=0, return_inverse=True)[1].ravel()})
    if pairwise and (count := (np.bincount(rows["block"]) ** 2).sum() // 2) > _MOST_PAIRS:
        raise ValueError(
            f"There are about {count:,} pairs; the limit is {_MOST_PAIRS:,}. Give a reference."
        )
    rows["row"], base = rows.index, 0 if reference is None else levels.index(reference)
    pairs = (rows if pairwise else rows[own == base]).merge(rows, on="block")
    first, second = pairs["row_y"].to_numpy(), pairs["row_x"].to_numpy()
    kept = np.flatnonzero(first > second if pairwise else first != second)
    if not len(kept):
        raise ValueError("There are no two rows to compare. Ask for groups or values first.")
    kept = kept[np.lexsort((second[kept], first[kept]))]
    return first[kept], second[kept]
