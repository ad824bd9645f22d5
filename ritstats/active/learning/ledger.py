"""What has happened to each row, and what is known of it as a result."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Entry(NamedTuple):
    """One thing that happened to one row."""

    id: str
    kind: str  # asked, answered, skipped or released
    position: int
    label: str  # the row's index label, for people who read the file
    lower: float | None = None
    upper: float | None = None
    threshold: float | None = None  # of a yes/no question, or of its answer
    text: str | None = None  # an answer as it was typed

    def is_valid(self) -> bool:
        """Whether a learner could have written it."""
        _, kind, position, _, lower, upper, *_ = self
        if not isinstance(position, int) or position < 0:
            return False
        if isinstance(lower, float) and isinstance(upper, float):
            return kind == "answered" and lower <= upper
        return kind in ("asked", "skipped", "released") and lower is upper is None

    def repeats(self, other: "Entry") -> bool:
        """Whether two answers are the same. A bracket's bounds can depend on those beside it."""
        if self.text is not None and self.text == other.text:
            lower, upper = bounds_of([self, other])
            return lower <= upper
        return (self.lower, self.upper) == (other.lower, other.upper)

    def contradicts(self, other: "Entry") -> bool:
        """Whether two answers cannot both stand. Only yes/no answers add to another answer."""
        if self.threshold is None and other.threshold is None:
            return not self.repeats(other)
        lower, upper = bounds_of([self, other])
        if lower != upper:
            return lower > upper
        is_exact = self.lower == self.upper or other.lower == other.upper
        # A yes leaves out its threshold, and a no takes it in.
        return not is_exact or any(each.threshold == each.lower == lower for each in (self, other))


def bounds_of(answers: Sequence[Entry]) -> tuple[float, float]:
    """The interval in which all these answers hold."""
    return (
        max((each.lower for each in answers if each.lower is not None), default=-math.inf),
        min((each.upper for each in answers if each.upper is not None), default=math.inf),
    )


class Ledger:
    """The state that a list of entries leads to.

    Attributes
    ----------
    answers : dict
        For each labelled row, the answers that stand. A later one replaces any that it contradicts.
    pending : dict
        For each row that awaits an answer, in the order asked, its threshold or None.
    skipped : set
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.answers: dict[int, list[Entry]] = {}
        self.pending: dict[int, float | None] = {}
        self.skipped: set[int] = set()
        for entry in entries:
            self._enter(entry)

    def _enter(self, entry: Entry) -> None:
        row, held = entry.position, self.answers.pop(entry.position, [])
        self.pending.pop(row, None)
        self.skipped.discard(row)
        if entry.kind == "answered":
            kept = [each for each in held if not (entry.contradicts(each) or entry.repeats(each))]
            held = [*kept, entry]
        if held:
            self.answers[row] = held
        # Merged files can ask for what another learner has already been told.
        lower, upper = bounds_of(held)
        if entry.kind == "skipped" and lower < upper:
            self.skipped.add(row)
        elif entry.kind == "asked":
            threshold = entry.threshold
            if not held if threshold is None else lower < threshold < upper:
                self.pending[row] = threshold
