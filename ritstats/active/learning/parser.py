"""Reads each batch of typed answers on the scale, and by the arguments, of the earlier ones."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Mask
from ...data.brackets.digits import pattern_of
from ...data.brackets.labels import Options
from ...data.brackets.typed import means_missing
from ...data.brackets.units import MixedUnitsError
from ...data.intervals import Intervals
from .ledger import Entry

_ANYTHING = "(anything)"
_MOST_WORDINGS = 50
_WAY_OUT = (
    "Nothing was recorded. Type the new answers on the scale of the earlier ones. To change "
    "the scale, teach all the earlier answers again with replace=True."
)


class Parser(NamedTuple):
    """Reads typed answers by the arguments of ``Intervals.parse``, on the earlier ones' scale."""

    earlier: Sequence[Entry]
    options: Mapping[str, Any]
    replaces: bool = False
    unit: str | None = None  # the one that was named for the earlier answers

    def for_rows(self, rows: Iterable[int]) -> "Parser":
        """Answers that are being replaced do not set the scale."""
        gone = set(rows) if self.replaces else set()
        return self._replace(earlier=[each for each in self.earlier if each.position not in gone])

    def __call__(self, texts: list[str | None]) -> Intervals:
        recorded = {each.text: (each.lower, each.upper) for each in self.earlier if each.text}
        if recorded and self.unit and _is_other_unit(self.unit, self.options.get("unit")):
            raise ValueError(
                f"The earlier answers are recorded with unit={self.unit!r}. {_WAY_OUT}"
            )
        examples = list({pattern_of(text): text for text in recorded}.values())[:_MOST_WORDINGS]
        alone = {
            text: read for text in examples if (read := _read_alone(text, self.options)) is not None
        }
        units = (_unit_of(read) for t, read in alone.items() if not _moved(recorded[t], read).any())
        options = {"unit": next(filter(None, units), None), **self.options}
        if (together := _beside(texts, recorded, options)) is None:
            _beside(texts, {text: recorded[text] for text in alone}, options)
        # Alone, "100+" and "150+" could be rungs of one ladder. As answers they stand as typed, and
        # a bracket that holds everything tells the parser so.
        labels = {**(options.get("labels") or {}), _ANYTHING: (-np.inf, np.inf)}
        with suppress(ValueError):
            read = Intervals.parse([*texts, _ANYTHING], **{**options, "labels": labels})[:-1]
            if not np.isfinite(read.width).any():
                return read
        # A batch may hold too few brackets to show their ladder, so earlier ones are read with it.
        return Intervals.parse(texts, **options) if together is None else together[: len(texts)]


def _read_alone(text: str, options: Mapping[str, Any]) -> Intervals | None:
    with suppress(ValueError):
        return Intervals.parse([text], **options)
    return None


def _is_other_unit(before: str, now: str | None) -> bool:
    """One unit may have several spellings."""
    one = None if before == now else _read_alone(f"1 {before}", {"unit": now})
    return before != now and (one is None or one.lower[0] != 1)


def _unit_of(read: Intervals) -> str | None:
    return read._legend.unit if read._legend else None


@np.errstate(all="ignore")
def _moved(recorded: Any, read: Intervals) -> Mask:
    """Closing a gap moves an end, but never this far."""
    change = np.abs(np.log(read.to_numpy() / recorded))
    return ((change > np.log(3)) & (change < np.inf)).any(axis=1)


def _beside(
    texts: list[str | None], recorded: dict[str, Any], options: Mapping[str, Any]
) -> Intervals | None:
    """The new answers and then the recorded ones, if they can be read as one column."""
    if not recorded:
        return None
    try:
        together = Intervals.parse([*texts, *recorded], **options)
    except MixedUnitsError as error:
        raise ValueError(f"Answers are read with the earlier ones. {error} {_WAY_OUT}") from None
    except ValueError:
        return None
    before, after = np.array([*recorded.values()]), together[len(texts) :]
    for at in np.flatnonzero(_moved(before, after)):
        # A later batch may have another detection limit or decimal mark, but not another unit.
        alone = _read_alone([*recorded][at], {**options, "unit": None})
        if alone is not None and not _moved(after.to_numpy()[at], alone).any():
            continue
        now, then = (
            " to ".join(f"{end:g}" for end in pd.unique(ends[at]))
            for ends in (after.to_numpy(), before)
        )
        raise ValueError(
            f"Beside these answers, the earlier {[*recorded][at]!r} would mean {now}, but it is "
            f"recorded as {then}. {_WAY_OUT}"
        )
    return together


def merge_reading(earlier: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that read the earlier batches, updated by new ones, in JSON's own types."""
    meanings = {
        key: meaning
        for each in (earlier, given)
        for key, meaning in Options.read(
            each.get("na_values"), labels=each.get("labels")
        ).meanings.items()
        if key
    }
    absent = [key for key, meaning in meanings.items() if means_missing(meaning)]
    labels = {
        key: ends if isinstance(ends, str) else [end if np.isfinite(end) else None for end in ends]
        for key, ends in meanings.items()
        if key not in absent
    }
    marks = dict.fromkeys(
        ["decimal", "thousands"] if given.keys() & {"decimal", "thousands"} else []
    )
    merged = {**earlier, **marks, **given, "na_values": absent or None, "labels": labels or None}
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in merged.items()
        if value is not None
    }
