"""Turn draws into comparisons, and comparisons into a verdict."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from ..progress import progress
from ..summary import Summary

CHUNK = 2**17
"""How many draws are in memory at once."""

_LEAST_IN_CELL = 20  # rarer cells are pooled, so that the χ² test holds far in its tail


@dataclass(frozen=True)
class Comparison:
    """One measured quantity beside what theory says of it.

    ``relation`` is how the estimate should stand to ``expected``: "=", "<=" or ">=". An ``exact``
    comparison leaves no room for chance: its p-value is 0 or 1, and it raises no false alarm.
    """

    quantity: str
    relation: str
    expected: float
    estimate: float
    std_error: float
    p_value: float
    exact: bool = False


def exactly(
    quantity: str, relation: str, expected: float, estimate: float, rounding: float = 0.0
) -> Comparison:
    """A statement that must hold in every run, up to ``rounding``."""
    gap = estimate - expected
    holds = {"=": abs(gap), "<=": gap, ">=": -gap}[relation] <= rounding
    return Comparison(quantity, relation, expected, float(estimate), 0.0, float(holds), True)


def two_sided(below: float, above: float) -> float:
    """The p-value from the probabilities of the two tails."""
    return float(np.minimum(2 * np.minimum(below, above), 1.0))


def within_error(
    quantity: str, expected: float, estimate: float, std_error: float, df: float = np.inf
) -> Comparison:
    """Student's test of an estimate that is close to normal."""
    if std_error == 0:
        return exactly(quantity, "=", expected, estimate)
    p_value = 2 * stats.t.sf(abs(estimate - expected) / std_error, df)
    return Comparison(quantity, "=", expected, estimate, std_error, p_value)


def binomial(quantity: str, relation: str, expected: float, count: int, n: int) -> Comparison:
    """The exact test of a probability, from ``count`` events in ``n`` independent draws."""
    share = count / n
    if expected in (0, 1):
        return exactly(quantity, relation, expected, share)
    below, above = stats.binom.cdf(count, n, expected), stats.binom.sf(count - 1, n, expected)
    p_value = two_sided(below, above) if relation == "=" else above
    std_error = np.sqrt(share * (1 - share) / n)
    return Comparison(quantity, relation, expected, share, std_error, p_value)


def chi_square(quantity: str, statistic: float, df: int, both_tails: bool = False) -> Comparison:
    """A χ² statistic, shown over its degrees of freedom so that 1 is expected."""
    above = stats.chi2.sf(statistic, df)
    p_value = two_sided(special.chdtr(df, statistic), above) if both_tails else above
    return Comparison(quantity, "=", 1.0, statistic / df, (2 / df) ** 0.5, p_value)


def same_cells(quantity: str, counts: np.ndarray, expected: np.ndarray) -> Comparison:
    """Pearson's test of counts against their expected values."""
    counts, expected = _pool_rare(expected, counts, expected)
    return chi_square(quantity, ((counts - expected) ** 2 / expected).sum(), len(counts) - 1)


def same_samples(quantity: str, first: np.ndarray, second: np.ndarray) -> Comparison:
    """Pearson's test that two tables of counts, with equal totals, come from one distribution."""
    first, second = _pool_rare((first + second) / 2, first, second)
    return chi_square(quantity, ((first - second) ** 2 / (first + second)).sum(), len(first) - 1)


def _pool_rare(size: np.ndarray, *tables: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(size, axis=None, kind="stable")
    ordered = size.ravel()[order]
    rare = max((ordered < _LEAST_IN_CELL).sum(), (ordered.cumsum() < _LEAST_IN_CELL).sum() + 1)
    starts = np.append(0, np.arange(rare, size.size))
    return [np.add.reduceat(table.ravel()[order], starts).astype(float) for table in tables]


class Tally:
    """The running mean, spread and maximum of values that arrive in chunks."""

    def __init__(self) -> None:
        self.n, self.total, self.squares, self.largest = 0, 0.0, 0.0, -np.inf

    def add(self, values: np.ndarray) -> None:
        n, total = len(values), float(values.sum())
        # Squares about each chunk's own mean, which do not cancel when the mean is large.
        centred = values - total / n
        shift = total / n - self.total / max(self.n, 1)
        self.squares += float(np.square(centred).sum()) + shift**2 * n * self.n / (n + self.n)
        self.n, self.total = self.n + n, self.total + total
        self.largest = float(np.maximum(self.largest, values.max()))

    def as_mean(self, quantity: str, expected: float) -> Comparison:
        std_error = np.sqrt(self.squares / (self.n - 1) / self.n)
        return within_error(quantity, expected, self.total / self.n, std_error, self.n - 1)

    def as_share(self, quantity: str, expected: float, relation: str = "=") -> Comparison:
        return binomial(quantity, relation, expected, round(self.total), self.n)


def chunks(n_draws: int, label: str) -> Iterator[int]:
    """Sizes that add up to ``n_draws``."""
    for start in progress(range(0, n_draws, CHUNK), label):
        yield min(CHUNK, n_draws - start)


def tally(
    draw: Callable[[int], Mapping[str, np.ndarray]], n_draws: int, label: str
) -> dict[str, Tally]:
    """Tally each of the named arrays that ``draw(size)`` returns, over ``n_draws`` draws."""
    tallies: dict[str, Tally] = defaultdict(Tally)
    for size in chunks(n_draws, label):
        for name, values in draw(size).items():
            tallies[name].add(values)
    return dict(tallies)


@dataclass(frozen=True, repr=False)
class Check:
    """The evidence on one claim.

    Attributes
    ----------
    claim : str
        Such as ``"Theorem 3.1"``.
    expected, estimate, std_error : float
        Of the claim's main quantity, the first row of ``to_frame()``.
    passed : bool
        Whether every comparison passed.
    significance : float
        The chance that a true claim fails. The comparisons that involve chance share it equally.

    Examples
    --------
    >>> import ritstats as rs
    >>> check = rs.theory.theorem_3_2(n_draws=5000)
    >>> check.claim, check.passed
    ('Theorem 3.2', True)
    """

    claim: str
    comparisons: Sequence[Comparison]
    significance: float

    @property
    def expected(self) -> float:
        return float(self.comparisons[0].expected)

    @property
    def estimate(self) -> float:
        return float(self.comparisons[0].estimate)

    @property
    def std_error(self) -> float:
        return float(self.comparisons[0].std_error)

    @property
    def passed(self) -> bool:
        return bool(self.to_frame()["passed"].all())

    def to_frame(self) -> pd.DataFrame:
        """One row for each comparison, with the columns of ``verify``."""
        return judge([self], self.significance)

    def _summary(self) -> Summary:
        table = self.to_frame().set_index("quantity").drop(columns="claim")
        verdict = "passed" if self.passed else "FAILED"
        title = f"{self.claim}: {verdict} at level {self.significance:g}"
        return Summary(title, {}, table.rename(columns={"p_value": "p"}))

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


def judge(checks: Sequence[Check], significance: float) -> pd.DataFrame:
    """Every comparison with its verdict. They share ``significance`` by Bonferroni's rule."""
    rows = [{"claim": check.claim, **asdict(c)} for check in checks for c in check.comparisons]
    frame = pd.DataFrame(rows).astype({"expected": float})
    by_chance = max((~frame.pop("exact")).sum(), 1)
    frame["p_value"] = np.minimum(frame["p_value"] * by_chance, 1.0)
    return frame.assign(passed=frame["p_value"] >= significance)  # so that NaN fails
