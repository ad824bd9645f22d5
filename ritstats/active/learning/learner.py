"""The labelling loop: ask, answer, refit, and keep every answer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, wraps
from pathlib import Path
from threading import RLock
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask, Positions
from ...data.intervals import Intervals
from ...data.messages import check_choice, read_count
from ...data.order import check_order
from ..features import METRICS, check_available
from ..graph import BipartiteGraph
from ..rows import read_positions
from .answers import RowNames, as_answers
from .fingerprint import identify
from .model import PoolModel
from .state_file import Entry, merge_file, new_id, read_file
from .strategies import STRATEGIES, Query, Strategy

Method = TypeVar("Method", bound=Callable[..., Any])

_DEFAULTS = {"strategy": "auto", "metric": "l1", "standardize": True}


class _Lock:
    """A lock that lets its owner be copied and pickled."""

    def __init__(self) -> None:
        self.held = RLock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Lock, ()


def _locked(method: Method) -> Method:
    @wraps(method)
    def one_at_a_time(self: "ActiveLearner", *args: Any, **options: Any) -> Any:
        with self._lock.held:
            return method(self, *args, **options)

    return cast(Method, one_at_a_time)


class ActiveLearner:
    """Ask for labels a few rows at a time, and fit a regressor to the answers.

    It gives rows as positions in ``X``, and takes positions or labels. Threads may share it.

    Parameters
    ----------
    estimator : scikit-learn or ritstats regressor
        It is copied for each fit. A ritstats estimator, alone or in a pipeline, is given
        intervals; any other is given their midpoints. With a formula, the answers go into the
        columns named on its left, which must be absent from ``X`` or empty.
    X : frame or array of shape (n, p)
        The pool: all rows, labelled or not.
    y : target of length n, optional
        The answers known already, missing elsewhere.
    strategy : str or callable, optional
        ``"auto"``, the default, learns from the answers which columns matter, and chooses the
        rows that help this estimator most. :data:`STRATEGIES` has the other names, such as
        ``"graph"`` for :func:`select` and ``"random"``. A function receives a :class:`Query`.
    metric, standardize
        As in :func:`select`.
    state_file : str or Path, optional
        Every question and answer is written there before the call returns. If the file exists,
        the learner resumes from it, with its strategy and metric unless others are given.
    random_state : int or Generator, optional
        Every strategy draws among equally good rows, so give one to repeat the choices.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> x = np.arange(9.0)
    >>> learner = ActiveLearner(LinearRegression(), x, strategy="graph", random_state=0)
    >>> rows = learner.query(3)
    >>> rows
    array([1, 4, 7])
    >>> learner.teach(rows, 2 * x[rows]).predict([10.0]).round(6)
    array([20.])
    """

    def __init__(
        self,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        strategy: str | Strategy | None = None,
        metric: str | None = None,
        standardize: bool | None = None,
        state_file: str | Path | None = None,
        random_state: Any = None,
    ) -> None:
        self.state_file = None if state_file is None else Path(state_file).expanduser().resolve()
        saved = self.state_file and self.state_file.is_file() and read_file(self.state_file)[0]
        self.strategy, self.metric, self.standardize = _choices(
            saved or _DEFAULTS, strategy=strategy, metric=metric, standardize=standardize
        )
        self._model, self._lock = PoolModel(estimator, X), _Lock()
        self._names = RowNames(self._model.table)
        self._seed = int(np.random.default_rng(random_state).integers(2**63))
        self._entries: list[Entry] = []
        self._fitted: tuple[int, Any] | None = None
        if saved:
            self._seed = saved["seed"]
        self._sync()
        if y is not None:
            self._teach_known(y)

    def _teach_known(self, y: Any) -> None:
        known = as_answers(y)
        if len(known) != len(self._model.index):
            raise ValueError(
                f"y has {len(known):,} rows and X has {len(self._model.index):,}. Give one for "
                "each, missing where there is no answer, or use teach(rows, answers)."
            )
        check_order({"X": self._model.table.frame, "y": y})
        # A resumed learner has seen these before, and may since have replaced some.
        seen = {(entry.position, entry.lower, entry.upper) for entry in self._entries}
        rows = np.flatnonzero(~known.missing)
        rows = rows[[(row, *ends) not in seen for row, ends in zip(rows, known[rows], strict=True)]]
        self.teach(rows, known[rows].with_index(None), by="position")

    @classmethod
    def load(cls, path: str | Path, estimator: Any, X: Any, **options: Any) -> Self:
        """Resume from a saved file, with its strategy and metric, and go on saving to it.

        The file holds no code and no covariates, so the estimator and the pool are given again.
        """
        read_file(Path(path).expanduser())  # the constructor would start a file that is missing
        return cls(estimator, X, state_file=path, **options)

    @_locked
    def save(self, path: str | Path) -> None:
        """Write the state to ``path``, beside any answers for this pool that it holds already."""
        merge_file(Path(path).expanduser(), self._settings(), self._entries)

    @_locked
    def query(self, k: int = 1, *, strategy: str | Strategy | None = None) -> Positions:
        """The positions of ``k`` rows to label next. They are pending until taught or released.

        A ``strategy`` given here replaces the learner's for this call.
        """
        choose, k = _resolve(self.strategy if strategy is None else strategy), read_count("k", k)
        self._sync()
        while True:
            rows = self._choose(choose, k)
            if self._record("asked", rows):
                return rows

    def _choose(self, choose: Strategy, k: int) -> Positions:
        allowed = np.ones(len(self._model.index), bool)
        allowed[np.concatenate([self.labeled, self.pending, self.skipped])] = False
        check_available(k, int(allowed.sum()))
        rng = np.random.default_rng([self._seed, len(self._entries)])
        state = *self._answered(), self.pending, allowed.copy(), self._model
        chosen = choose(Query(k, *state, rng, self.metric, self.standardize))
        rows = read_positions(chosen, self._model.table, "The strategy's choice")
        if len(rows) != k or len(set(rows)) != k or not allowed[rows].all():
            raise ValueError(
                f"The strategy must return {k} distinct rows that query.allowed marks."
            )
        return rows

    @_locked
    def teach(
        self, rows: Any, answers: Any, *, replace: bool = False, by: str | None = None
    ) -> Self:
        """Record answers, whether or not the rows were asked. Nothing is fitted until needed.

        Parameters
        ----------
        rows : positions, labels of the index of X, mask or Selection
        answers : numbers, Intervals, or an array or frame of shape (len(rows), 2)
            Paired with ``rows`` in order. A list may mix numbers and pairs (lower, upper), and
            one row needs no list.
        replace : bool
            Allow an answer that differs from the row's earlier one. The file keeps both.
        by : {"position", "label"}, optional
            How ``rows`` names them. It is needed only where numbers could be either, and the
            call is then refused without it.
        """
        with suppress(OSError, ValueError):  # reported below, once the answers are safe in memory
            self._sync()
        rows, given = self._names.read_answers(rows, answers, by, self._asked())
        while True:
            new = self._new_answers(rows, given, replace)
            if self._record("answered", rows[new], given[new]):
                return self

    def _new_answers(self, rows: Positions, given: Intervals, replace: bool) -> Mask:
        held = {row: (entry.lower, entry.upper) for row, entry in self._latest("answered").items()}
        pairs = list(zip(rows.tolist(), given, strict=True))
        earlier = {} if replace else dict(held)
        if clashes := [row for row, ends in pairs if earlier.setdefault(row, ends) != ends]:
            named = self._model.table.name_rows(np.unique(clashes))
            raise ValueError(
                f"There are two different answers for {named}, so none was recorded. Give one a "
                "row, with replace=True to correct an earlier one."
            )
        return np.array([held.get(row) != ends for row, ends in pairs], bool)

    def skip(self, rows: Any, *, by: str | None = None) -> Self:
        """Never ask for these rows. Others near them may be asked in their place."""
        return self._set_aside("skipped", rows, by)

    @_locked
    def release(self, rows: Any = None, *, by: str | None = None) -> Self:
        """Let pending or skipped rows be asked again; by default, all that are pending."""
        return self._set_aside("released", self.pending if rows is None else rows, by)

    @_locked
    def _set_aside(self, kind: str, rows: Any, by: str | None) -> Self:
        rows = self._names.read(rows, by, self._asked())
        if len(answered := np.intersect1d(rows, self.labeled)):
            raise ValueError(
                f"There is an answer for {self._model.table.name_rows(answered)}, which is never "
                "discarded. To correct it, use teach(rows, answers, replace=True)."
            )
        return self if self._record(kind, rows) else self._set_aside(kind, rows, "position")

    @property
    def labeled(self) -> Positions:
        """The rows with answers, in ascending order."""
        return np.array(sorted(self._latest("answered")), np.intp)

    @property
    def pending(self) -> Positions:
        """The rows that were asked and are not yet answered, in the order asked."""
        return np.array(list(self._latest("asked")), np.intp)

    @property
    def skipped(self) -> Positions:
        """The rows that are never asked."""
        return np.array(sorted(self._latest("skipped")), np.intp)

    @property
    def answers(self) -> pd.DataFrame:
        """The columns ``lower`` and ``upper`` for the labelled rows, by the index of ``X``."""
        rows, answers = self._answered()
        return answers.to_frame().set_axis(self._model.index[rows])

    @property
    def graph(self) -> BipartiteGraph:
        """Each row's nearest labelled row and its uncertainty."""
        return BipartiteGraph(self._model.table, self.labeled, self.metric, self.standardize)

    @property
    def estimator(self) -> Any:
        """The unfitted estimator. It can be replaced at any time."""
        return self._model.estimator

    @estimator.setter
    @_locked
    def estimator(self, estimator: Any) -> None:
        self._model, self._fitted = PoolModel(estimator, self._model.table.data), None

    @property
    @_locked
    def model(self) -> Any:
        """A copy of the estimator, fitted to all the answers so far."""
        count = sum(entry.kind == "answered" for entry in self._entries)
        if not count:
            raise ValueError("There are no answers to fit yet. Call query and then teach.")
        if self._fitted is None or self._fitted[0] != count:
            self._fitted = count, self._model.fit(*self._answered())
        return self._fitted[1]

    def predict(self, X: Any = None) -> Floats:
        """The model's predictions for ``X``, by default for the whole pool."""
        X = self._model.table.data.copy() if X is None else X  # a pipeline may work in place
        return self.model.predict(self._model.new_covariates(X))

    def __repr__(self) -> str:
        return (
            f"ActiveLearner({len(self._model.index):,} rows: {len(self.labeled):,} labelled, "
            f"{len(self.pending):,} pending, {len(self.skipped):,} skipped)"
        )

    def _asked(self) -> list[Positions]:
        ever = [entry.position for entry in self._entries if entry.kind == "asked"]
        return [self.pending, np.array(ever, np.intp)]

    def _latest(self, kind: str) -> dict[int, Entry]:
        """The rows whose last entry is of this kind. Only another answer supersedes an answer."""
        last: dict[int, Entry] = {}
        for entry in self._entries:
            before = last.get(entry.position)
            if before is None or before.kind != "answered" or entry.kind == "answered":
                last.pop(entry.position, None)
                last[entry.position] = entry
        return {row: entry for row, entry in last.items() if entry.kind == kind}

    def _answered(self) -> tuple[Positions, Intervals]:
        entries = [entry for _, entry in sorted(self._latest("answered").items())]
        ends = np.array([(entry.lower, entry.upper) for entry in entries], float).reshape(-1, 2)
        return np.array([entry.position for entry in entries], np.intp), Intervals(*ends.T)

    def _record(self, kind: str, rows: Positions, answers: Intervals | None = None) -> bool:
        """Add entries. False, and none added, if another learner just wrote about these rows."""
        batch, labels = new_id(), self._model.index[rows].tolist()
        # Adding zero turns -0.0 into the 0.0 that SQLite would give back.
        ends = (
            [(None, None)] * len(rows) if answers is None else (answers.to_numpy() + 0.0).tolist()
        )
        new = [
            Entry(f"{batch}-{place}", kind, row, str(labels[place]), *ends[place])
            for place, row in enumerate(rows.tolist())
        ]
        try:
            self._sync(new)
        except (OSError, ValueError) as error:
            if kind != "asked":  # the caller never receives those rows, so they are not pending
                self._entries = self._entries + new
            raise type(error)(
                f"{error} The learner still holds everything in memory: call save(path) once "
                "there is a path that works."
            ) from error
        return not new or self._entries[-1].id == new[-1].id

    @cached_property
    def _identity(self) -> dict[str, str]:
        return identify(self._model.table, self._model.matrix)

    def _settings(self) -> dict[str, Any]:
        name = self.strategy if isinstance(self.strategy, str) else None
        options = {"strategy": name, "metric": self.metric, "standardize": self.standardize}
        return {**self._identity, "seed": self._seed, **options}

    def _sync(self, proposed: Sequence[Entry] = ()) -> None:
        if self.state_file is None:
            self._entries = [*self._entries, *proposed]
        else:
            self._entries = merge_file(self.state_file, self._settings(), self._entries, proposed)


def _choices(otherwise: dict[str, Any], **given: Any) -> tuple[str | Strategy, str, bool]:
    """The strategy, the metric and whether to standardise, from ``otherwise`` where not given."""
    strategy, metric, standardize = (
        otherwise[name] if given[name] is None else given[name] for name in _DEFAULTS
    )
    if strategy is None:
        raise ValueError("This learner's strategy was a function. Pass it again as strategy=.")
    _resolve(strategy)
    check_choice("metric", metric, [name for name in METRICS if name != "precomputed"])
    return strategy, metric, bool(standardize)


def _resolve(strategy: str | Strategy) -> Strategy:
    if callable(strategy):
        return strategy
    check_choice("strategy", strategy, STRATEGIES)
    return STRATEGIES[strategy]
