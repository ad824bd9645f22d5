"""The labelling loop: ask, answer, refit, and keep every answer."""

import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask, Positions
from ...data.intervals import Intervals
from ...data.messages import check_choice, check_number, read_count
from ..features import METRICS, check_available
from ..graph import BipartiteGraph
from ..rows import read_positions
from .answers import Answer
from .learned import learned_points
from .model import PoolModel
from .pool import Forms, read_rows
from .predictions import predict_anyway
from .progress import Answered, Progress, estimate_progress
from .questions import Asking, choose_questions
from .records import Records, locked
from .sheets import make_sheet, read_sheet, write_sheet
from .state_file import Settings, read_file
from .strategies import STRATEGIES, Query, Strategy
from .thresholds import Wording

_DEFAULTS = {"strategy": "auto", "metric": "l1", "standardize": True}


class ActiveLearner(Records):
    """Ask for labels a few rows at a time, and fit a regressor to the answers.

    It gives rows as positions in ``X``, and takes positions or labels. Threads may share it.

    Parameters
    ----------
    estimator : scikit-learn or ritstats regressor
        It is copied for each fit. A ritstats estimator, alone or in a pipeline, is given
        intervals; any other is given their midpoints or, if any has an open end, the expected
        value inside each. With a formula, the answers go into the columns named on its left, which
        must be absent from ``X`` or empty.
    X : frame, array, sparse matrix, or list of texts or images
        The pool: all rows, labelled or not. A table may have gaps, dates, text and long factors.
    y : target of length n, optional
        The answers known already, missing elsewhere.
    strategy : str or callable, optional
        ``"auto"``, the default, learns from the answers which columns matter, and chooses the
        rows that help this estimator most. :data:`STRATEGIES` has the other names, such as
        ``"graph"`` for :func:`select` and ``"random"``. A function receives a :class:`Query`.
    metric, standardize
        As in :func:`select`, for the strategies that call it. ``metric="learned"`` stretches each
        column by how much it matters to the answers so far.
    backbone : str, settings, function or dict, optional
        Replaces texts or images by their embeddings: ``"minilm"``, ``"resnet18"``, settings such
        as ``rs.deep.MiniLM(...)``, or a function from a list of inputs to an array. A dict gives
        one for each column that it names. By default it is that of a ``NeuralRegressor``, which
        is itself still given the texts or images.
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
        backbone: Any = None,
        state_file: str | Path | None = None,
        random_state: Any = None,
    ) -> None:
        self.state_file = None if state_file is None else Path(state_file).expanduser().resolve()
        saved = self.state_file and self.state_file.is_file() and read_file(self.state_file)[0]
        self.strategy, self.metric, self.standardize = _choices(
            saved or _DEFAULTS, strategy=strategy, metric=metric, standardize=standardize
        )
        self._model = PoolModel(estimator, X, backbone)
        drawn = int(np.random.default_rng(random_state).integers(2**63))
        self._seed = saved["seed"] if saved else drawn
        self._fitted: tuple[int, Any] | None = None
        self._reading = (saved or {}).get("reading", {})
        super().__init__(self._model.table)
        self._teach_known(*self._read_known(y, self._model.pool.given))

    @classmethod
    def load(cls, path: str | Path, estimator: Any, X: Any, **options: Any) -> Self:
        """Resume from a saved file, with its strategy and metric, and go on saving to it.

        The file holds no code and no covariates, so the estimator and the pool are given again.
        """
        read_file(Path(path).expanduser())  # the constructor would start a file that is missing
        return cls(estimator, X, state_file=path, **options)

    @locked
    def query(self, k: int = 1, *, strategy: str | Strategy | None = None) -> Positions:
        """The positions of ``k`` rows to label next. They are pending until taught or released.

        A ``strategy`` given here replaces the learner's for this call.
        """
        choose, k = _resolve(self.strategy if strategy is None else strategy), read_count("k", k)
        self._sync()
        while True:
            rows = self._choose(choose, k)
            if self._record(self._new_entries("asked", rows)):
                return rows

    def _unasked(self) -> Mask:
        allowed = np.ones(len(self._model.index), bool)
        allowed[np.concatenate([self.labeled, self.pending, self.skipped])] = False
        return allowed

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, len(self._entries)])

    def _choose(self, choose: Strategy, k: int) -> Positions:
        allowed, pending = self._unasked(), self.pending
        check_available(k, int(allowed.sum()))
        unlabelled = pending[~np.isin(pending, self.labeled)]
        state = *self._answered(), unlabelled, allowed.copy(), self._model
        chosen = choose(Query(k, *state, self._rng(), self.metric, self.standardize))
        rows = read_positions(chosen, self._model.table, "The strategy's choice")
        if len(rows) != k or len(set(rows)) != k or not allowed[rows].all():
            raise ValueError(
                f"The strategy must return {k} distinct rows that query.allowed marks."
            )
        return rows

    @locked
    def ask(
        self,
        k: int | None = None,
        *,
        rows: Any = None,
        guess: Any = None,
        thresholds: Any = None,
        new_row_cost: float = 1.0,
        strategy: str | Strategy | None = None,
        by: str | None = None,
    ) -> pd.DataFrame:
        """Choose ``k`` questions of the form "is this row's outcome above this threshold?".

        A row with an answer is asked again where that is worth more than a new row. The questions
        are pending until ``teach(questions, above=...)`` or ``release``.

        Parameters
        ----------
        k : int, optional
            By default 1, or one for each of ``rows``.
        rows : positions, labels or mask, optional
            Ask only among these, such as the people who are in the room.
        guess : (low, high), optional
            A range that should hold most outcomes. It saves the first questions, which otherwise
            look for the order of magnitude, and it plays no part once the answers show the range.
        thresholds : list of numbers, optional
            The only amounts that may be named. By default any round number may.
        new_row_cost : float
            What a row's first question costs, as a multiple of a later one.
        strategy : str or callable, optional
            As in ``query``. Under any but ``"auto"``, it chooses the new rows.
        by : {"position", "label"}, optional
            As in ``teach``.

        Returns
        -------
        DataFrame
            ``position`` and ``threshold``, by the index of ``X``. No row is there twice.
        """
        wording = Wording.read(guess, thresholds)
        cost = check_number("new_row_cost", new_row_cost, 0, above=True)
        choose = _resolve(self.strategy if strategy is None else strategy)
        self._sync()
        among = None if rows is None else pd.unique(self._names.read(rows, by, self._asked()))
        k = read_count("k", (1 if among is None else len(among)) if k is None else k)
        while True:
            allowed = np.full(len(self._model.index), among is None)
            if among is not None:
                allowed[among] = True
            elif choose is not STRATEGIES["auto"] and (left := int(self._unasked().sum())):
                allowed = ~self._unasked()
                allowed[self._choose(choose, min(k, left))] = True
            allowed[np.concatenate([self.pending, self.skipped])] = False
            asking = Asking(*self._answered(), self.questions.dropna(), allowed, wording, cost)
            found, amounts = choose_questions(k, asking, self._model, self._rng())
            questions = [Answer(threshold=amount) for amount in amounts]
            if self._record(self._new_entries("asked", found, questions)):
                return self._as_questions(found if among is None else among[np.isin(among, found)])

    @property
    def graph(self) -> BipartiteGraph:
        """Each row's nearest labelled row and its uncertainty."""
        if self.metric == "learned":
            points = learned_points(self._model, *self._answered(), self._rng())
            frame = pd.DataFrame(points, self._model.index)
            return BipartiteGraph(frame, self.labeled, "l1", standardize=False)
        return BipartiteGraph(self._model.pool.tidy, self.labeled, self.metric, self.standardize)

    @property
    def estimator(self) -> Any:
        """The unfitted estimator. It can be replaced at any time."""
        return self._model.estimator

    @estimator.setter
    @locked
    def estimator(self, estimator: Any) -> None:
        self._model, self._fitted = PoolModel(estimator, self._model.pool), None

    @locked
    def add(self, X: Any, y: Any = None) -> Self:
        """Put more rows at the end of the pool. Earlier rows keep their positions and answers.

        Parameters
        ----------
        X : rows like those of the pool
            A frame needs new labels in its index, unless both indexes just count from 0.
        y : target of the same length, optional
            The answers known already, missing elsewhere.
        """
        new, start = self._model.without_targets(read_rows(X)), len(self._model.index)
        if not new.shape[0]:
            return self
        rows, answers = self._read_known(y, new)
        model = PoolModel(self.estimator, self._model.pool.extended(new))
        self._move_to(model.table)
        self._model, self._fitted = model, None
        self._teach_known(start + rows, answers)
        return self

    @property
    @locked
    def model(self) -> Any:
        """A copy of the estimator, fitted to all the answers so far."""
        count = sum(entry.kind == "answered" for entry in self._entries)
        if self._fitted is None or self._fitted[0] != count:
            self._fitted = count, self._model.fit(*self._some_answered())
        return self._fitted[1]

    def predict(self, X: Any = None) -> Floats:
        """The model's predictions for ``X``, by default for the whole pool.

        Where a row has a gap that the estimator cannot read, or a level of the pool that has no
        answer yet, its prediction is averaged over the labelled rows' values of that column. If
        the answers are too few to fit the estimator, a warning says so, and the predictions are
        those of a Bayesian regression that any answers suffice for.
        """
        model, (rows, answers) = self._model, self._some_answered()
        forms = model.pool if X is None else Forms(read_rows(X), model.pool)
        found, failure = predict_anyway(model, lambda: self.model, rows, answers, forms)
        if failure:
            warnings.warn(
                f"{type(self.estimator).__name__} cannot yet predict every row from these "
                f"{len(rows):,} answers, so the learner's own Bayesian regression stands in for "
                f"it. The cause: {failure}",
                stacklevel=2,
            )
        return found

    @locked
    def progress(self, k: int | None = None, level: float = 0.95) -> Progress:
        """Estimate the present error on the pool, and how much ``k`` more answers would lower it.

        It fits the estimator 22 times, to parts of the answers.

        Parameters
        ----------
        k : int, optional
            By default, the size of the last batch.
        level : float
            Of the confidence intervals.

        Returns
        -------
        Progress
        """
        asked = [entry.id.partition("-")[0] for entry in self._entries if entry.kind == "asked"]
        rows, answers = self._some_answered()
        if k is None:
            k = asked.count(asked[-1]) if asked else -(-len(rows) // 4)
        answered = Answered(rows, answers, sum(map(len, self._ledger.answers.values())))
        k, level = read_count("k", k), check_number("level", level, 0, 0.9999, above=True)
        return estimate_progress(self._model, answered, k, level, np.random.default_rng(self._seed))

    def to_sheet(self, path: str | Path | None = None, columns: Any = None) -> pd.DataFrame:
        """The pending rows as a sheet, with an empty column for their answers.

        Parameters
        ----------
        path : str or Path, optional
            A new ``.xlsx`` or ``.csv`` file. An existing one is never overwritten.
        columns : list, optional
            The columns of ``X`` to show. By default, all that hold neither vectors nor images.

        Returns
        -------
        DataFrame
            ``id``, which is the row's label in ``X``; the columns; ``threshold``, after ``ask``;
            and ``answer``.
        """
        sheet = make_sheet(self.questions, self._model.pool.given, self._names, columns)
        if path is not None:
            write_sheet(sheet, Path(path).expanduser())
        return sheet

    @locked
    def teach_sheet(self, sheet: Any, *, replace: bool = False, **reading: Any) -> Self:
        """Record the answers in a sheet, by its column ``id``, in whatever order its rows are.

        A row with a blank answer stays pending, and one that says "skip" is skipped. A sheet may
        be taught again as it fills up. If any answer is refused, none is recorded.

        Parameters
        ----------
        sheet : path or frame
            As from ``to_sheet``. Beside a ``threshold``, an answer may be yes or no.
        replace, **reading
            As in ``teach``. Rows whose answer is in ``na_values`` are skipped.
        """
        self._try_sync()
        parser = self._parser(reading, replace)
        asked = {each.position: each.threshold for each in self._entries if each.kind == "asked"}
        done, known = self._answered()
        least = pd.Series(known.lower, done).drop(self.pending, errors="ignore").to_dict()
        rows, answers, declined = read_sheet(sheet, self._names, parser, asked, least)
        self._teach(rows, answers, replace, parser)
        fresh = ~np.isin(declined, np.setdiff1d(np.r_[self.labeled, self.skipped], self.pending))
        return self.skip(declined[fresh], by="position")

    def _some_answered(self) -> tuple[Positions, Intervals]:
        rows, answers = self._answered()
        if not len(rows):
            raise ValueError("There are no answers to fit yet. Call query or ask, and then teach.")
        return rows, answers

    def __repr__(self) -> str:
        return (
            f"ActiveLearner({len(self._model.index):,} rows: {len(self.labeled):,} labelled, "
            f"{len(self.pending):,} pending, {len(self.skipped):,} skipped)"
        )

    def _settings(self) -> Settings:
        name = self.strategy if isinstance(self.strategy, str) else None
        options = {"strategy": name, "metric": self.metric, "standardize": self.standardize}
        return {
            "seed": self._seed,
            **options,
            **({"reading": self._reading} if self._reading else {}),
        }


def _choices(otherwise: dict[str, Any], **given: Any) -> tuple[str | Strategy, str, bool]:
    """The strategy, the metric and whether to standardise, from ``otherwise`` where not given."""
    strategy, metric, standardize = (
        otherwise[name] if given[name] is None else given[name] for name in _DEFAULTS
    )
    if strategy is None:
        raise ValueError("This learner's strategy was a function. Pass it again as strategy=.")
    _resolve(strategy)
    check_choice("metric", metric, [*(n for n in METRICS if n != "precomputed"), "learned"])
    return strategy, metric, bool(standardize)


def _resolve(strategy: str | Strategy) -> Strategy:
    if callable(strategy):
        return strategy
    check_choice("strategy", strategy, STRATEGIES)
    return STRATEGIES[strategy]
