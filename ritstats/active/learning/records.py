"""A learner's questions and answers: checked, kept in memory, and written through to its file."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from threading import RLock
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd

from ...arrays import Positions
from ...data.design import Table
from ...data.intervals import Intervals
from ...data.order import check_order
from .answers import Answer, as_answers
from .fingerprint import Fingerprint
from .ledger import Entry, Ledger, bounds_of
from .parser import Parser, merge_reading
from .row_names import RowNames
from .state_file import Settings, merge_file, new_id

Method = TypeVar("Method", bound=Callable[..., Any])


class _Lock:
    """A lock that lets its owner be copied and pickled."""

    def __init__(self) -> None:
        self.held = RLock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Lock, ()


def locked(method: Method) -> Method:
    """Let one thread at a time into the learner."""

    @wraps(method)
    def one_at_a_time(self: "Records", *args: Any, **options: Any) -> Any:
        with self._lock.held:
            return method(self, *args, **options)

    return cast(Method, one_at_a_time)


class Records:
    """Base of ``ActiveLearner``: all that needs neither an estimator nor a strategy."""

    state_file: Path | None
    _reading: Mapping[str, Any]  # the arguments by which typed answers have been read

    def __init__(self, table: Table) -> None:
        self._lock = _Lock()
        self._names, self._fingerprint = RowNames(table), Fingerprint(table)
        self._keep([])
        self._sync()

    def _settings(self) -> Settings:
        raise NotImplementedError

    @locked
    def save(self, path: str | Path) -> None:
        """Write the state to ``path``, beside any answers for this pool that it holds already."""
        merge_file(Path(path).expanduser(), self._settings(), self._fingerprint, self._entries)

    @locked
    def teach(
        self,
        rows: Any,
        answers: Any = None,
        *,
        above: Any = None,
        threshold: Any = None,
        replace: bool = False,
        by: str | None = None,
        **reading: Any,
    ) -> Self:
        """Record answers, whether or not the rows were asked. Nothing is fitted until needed.

        If one answer contradicts another, none is recorded and the earlier ones stand.

        Parameters
        ----------
        rows : positions, labels of the index of X, mask, Selection, or the frame from ``ask``
        answers : numbers, text, Intervals, or an array or frame of shape (len(rows), 2)
            Paired with ``rows`` in order. A list may mix numbers, pairs (lower, upper) and text
            such as ``"$150k+"``, and one row needs no list.
        above : booleans, 1 and 0, or "yes" and "no"
            In place of ``answers``: whether each outcome is above its threshold. This narrows
            what is known of the row.
        threshold : number or array, optional
            By default, those of the rows' pending questions.
        replace : bool
            Let these answers replace the earlier ones that they contradict. The file keeps both.
        by : {"position", "label"}, optional
            How ``rows`` names them. It is needed only where numbers could be either, and the
            call is then refused without it.
        **reading
            For typed answers, the arguments of :meth:`~ritstats.Intervals.parse`. They hold for
            later batches too.
        """
        self._try_sync()
        if above is None and threshold is None:
            parser = self._parser(reading, replace)
            read = self._names.read_answers(rows, answers, by, self._asked(), parser)
            return self._teach(*read, replace, parser)
        if answers is not None or above is None or reading:
            raise ValueError(
                "Give either answers, or yes/no answers as above= with their threshold=. Nothing "
                "was recorded."
            )
        pending = self._ledger.pending
        read = self._names.read_replies(rows, above, threshold, by, self._asked(), pending)
        return self._teach(*read, replace)

    def _parser(self, reading: dict[str, Any], replace: bool = False) -> Parser:
        typed = [entry for held in self._ledger.answers.values() for entry in held if entry.text]
        return Parser(
            typed, merge_reading(self._reading, reading), replace, self._reading.get("unit")
        )

    def _teach(
        self,
        rows: Positions,
        answers: Sequence[Answer],
        replace: bool,
        parser: Parser | None = None,
    ) -> Self:
        given = self._new_entries("answered", rows, answers)
        while True:
            new = self._not_yet_known(given, replace)
            self._reading = self._reading if parser is None else parser.options
            if self._record(new):
                return self

    def _not_yet_known(self, given: list[Entry], replace: bool) -> list[Entry]:
        new, clashes, in_call = [], {}, dict[int, list[Entry]]()
        for entry in given:
            held = self._ledger.answers.get(entry.position, [])
            beside = in_call.setdefault(entry.position, [])
            if against := [*filter(entry.contradicts, beside if replace else held + beside)]:
                clashes[entry.position] = against[0], entry
            if not any(map(entry.repeats, held + beside)):
                new.append(entry)
            beside.append(entry)
        if clashes:
            first, second = map(_in_words, clashes[min(clashes)])
            named = self._names.table.name_rows(sorted(clashes))
            raise ValueError(
                f"There are two different answers for {named}: the outcome is {second}, which "
                f"contradicts that it is {first}. None was recorded. Correct the new answer, or "
                "pass replace=True if the earlier one was wrong."
            )
        return new

    def _move_to(self, table: Table) -> None:
        """Take a longer pool, unless the file has other rows in those places."""
        fingerprint = Fingerprint(table, self._fingerprint)
        if self.state_file is not None:
            self._keep(merge_file(self.state_file, self._settings(), fingerprint, self._entries))
        self._names, self._fingerprint = RowNames(table), fingerprint

    def _read_known(self, y: Any, X: Any) -> tuple[Positions, list[Answer]]:
        """The rows of ``X`` for which ``y`` has an answer, and those answers."""
        if y is None:
            return np.empty(0, np.intp), []
        known, texts = as_answers(y, self._parser({}))
        if len(known) != X.shape[0]:
            raise ValueError(
                f"y has {len(known):,} rows and X has {X.shape[0]:,}. Give one for each, missing "
                "where there is no answer, or use teach(rows, answers)."
            )
        check_order({"X": Table(X).frame, "y": y})
        rows = np.flatnonzero(~known.missing)
        return rows, [
            Answer(*ends, text=texts[row]) for row, ends in zip(rows, known[rows], strict=True)
        ]

    def _teach_known(self, rows: Positions, answers: list[Answer]) -> None:
        # A resumed learner has seen these before, and may since have replaced some.
        seen = {(entry.position, entry.lower, entry.upper) for entry in self._entries}
        new = [i for i, row in enumerate(rows.tolist()) if (row, *answers[i][:2]) not in seen]
        self._teach(rows[new], [answers[i] for i in new], False)

    def skip(self, rows: Any, *, by: str | None = None) -> Self:
        """Ask these rows nothing more. Others near them may be asked in their place."""
        return self._set_aside("skipped", rows, by)

    @locked
    def release(self, rows: Any = None, *, by: str | None = None) -> Self:
        """Let pending or skipped rows be asked again; by default, all that are pending."""
        return self._set_aside("released", self.pending if rows is None else rows, by)

    @locked
    def _set_aside(self, kind: str, rows: Any, by: str | None) -> Self:
        rows, answers = self._names.read(rows, by, self._asked()), self._ledger.answers
        ends = np.array([bounds_of(answers.get(row, [])) for row in rows.tolist()]).reshape(-1, 2)
        if len(exact := rows[ends[:, 0] == ends[:, 1]]):
            raise ValueError(
                f"There is an answer for {self._names.table.name_rows(exact)}, which is never "
                "discarded. To correct it, use teach(rows, answers, replace=True)."
            )
        if self._record(self._new_entries(kind, rows)):
            return self
        return self._set_aside(kind, rows, "position")

    @property
    def labeled(self) -> Positions:
        """The rows with answers, in ascending order."""
        return self._in_pool(sorted(self._ledger.answers))

    @property
    def pending(self) -> Positions:
        """The rows that were asked and are not yet answered, in the order asked."""
        return self._in_pool(list(self._ledger.pending))

    @property
    def skipped(self) -> Positions:
        """The rows that are not to be asked."""
        return self._in_pool(sorted(self._ledger.skipped))

    @property
    def questions(self) -> pd.DataFrame:
        """The pending rows, as ``ask`` gives them. A row from ``query`` has no threshold."""
        return self._as_questions(self.pending)

    @property
    def answers(self) -> pd.DataFrame:
        """The columns ``lower`` and ``upper`` for the labelled rows, by the index of ``X``."""
        rows, answers = self._answered()
        return answers.to_frame().set_axis(self._names.index[rows])

    def _in_pool(self, rows: list[int]) -> Positions:
        """A resumed learner's file can hold rows that ``add`` has yet to give it again."""
        return np.array([row for row in rows if row < len(self._names.index)], np.intp)

    def _as_questions(self, rows: Positions) -> pd.DataFrame:
        thresholds = np.array([self._ledger.pending[row] for row in rows.tolist()], float)
        return pd.DataFrame({"position": rows, "threshold": thresholds}, self._names.index[rows])

    def _asked(self) -> list[Positions]:
        ever = [entry.position for entry in self._entries if entry.kind == "asked"]
        return [self.pending, self._in_pool(ever)]

    @locked
    def _answered(self) -> tuple[Positions, Intervals]:
        rows, answers = self.labeled, self._ledger.answers
        if len(rows) < len(answers):
            raise ValueError(
                f"The state file has answers for {len(answers) - len(rows):,} rows that were added "
                f"after these {len(self._names.index):,}. Give those rows again with add(X)."
            )
        ends = np.array([bounds_of(answers[row]) for row in rows.tolist()], float).reshape(-1, 2)
        return rows, Intervals(*ends.T)

    def _new_entries(
        self, kind: str, rows: Positions, answers: Sequence[Answer] | None = None
    ) -> list[Entry]:
        batch, labels, entries = new_id(), self._names.index[rows].tolist(), []
        for place, row in enumerate(rows.tolist()):
            *numbers, text = Answer() if answers is None else answers[place]
            # Adding zero turns -0.0 into the 0.0 that SQLite would give back.
            lower, upper, threshold = (None if x is None else float(x) + 0.0 for x in numbers)
            named = f"{batch}-{place}", kind, row, str(labels[place])
            entries.append(Entry(*named, lower, upper, threshold, text))
        return entries

    def _record(self, new: list[Entry]) -> bool:
        """Add entries. False, and none added, if another learner just wrote about these rows."""
        try:
            self._sync(new)
        except (OSError, ValueError) as error:
            # The caller never receives rows that were asked, so they are not pending.
            self._keep(self._entries + [entry for entry in new if entry.kind != "asked"])
            raise type(error)(
                f"{error} The learner still holds everything in memory: call save(path) once "
                "there is a path that works."
            ) from error
        return not new or self._entries[-1].id == new[-1].id

    def _try_sync(self) -> None:
        with suppress(OSError, ValueError):  # reported later, once the answers are safe in memory
            self._sync()

    def _sync(self, proposed: Sequence[Entry] = ()) -> None:
        if self.state_file is None:
            self._keep([*self._entries, *proposed])
        else:
            settings, pool = self._settings(), self._fingerprint
            self._keep(merge_file(self.state_file, settings, pool, self._entries, proposed))

    def _keep(self, entries: list[Entry]) -> None:
        self._entries, self._ledger = entries, Ledger(entries)


def _in_words(answer: Entry) -> str:
    lower, upper = bounds_of([answer])
    if lower == upper:
        return f"{lower:,.15g}"
    above, below = f"above {lower:,.15g}", f"at most {upper:,.15g}"
    return above if upper == np.inf else below if lower == -np.inf else f"{above} but {below}"
