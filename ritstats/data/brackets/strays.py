"""Labels that do not belong where they stand: codes, dates, lost signs and nested open ends."""

import numpy as np

from ...arrays import Floats, Mask, Positions
from .labels import MOST_LISTED, Labels, Options
from .ladder import MOST_RUNGS, Ladder, meets
from .readings import FAR, looks_like_code
from .spelling import NEVER
from .typed import Typed, unreadable_error
from .wording import Form

_DATE_SERIALS = 18_000, 60_000  # the days from 1900 to about 1950 and 2060


def refuse_strays(typed: Typed, ladder: Ladder, options: Options) -> None:
    """Refuse a single number among brackets if it is unlikely to be an exact value."""
    _refuse_doubtful_zero(typed, ladder, options)
    labels, (lower, upper) = typed.labels, ladder.table[:2]
    is_range = lower < upper
    strays = ladder.strays & ~typed.is_given & ~typed.of_form(Form.STATED)
    edges = ladder.table[:2].compress(is_range, axis=1)
    if not np.isfinite(edges).all(axis=0).any():
        _refuse_even_steps(typed, ladder)
        return
    if edges.shape[1] < 2:
        return
    edges = edges[np.isfinite(edges)]
    is_code = np.zeros(len(lower), bool)
    is_code[strays] = looks_like_code(lower[strays]) & (
        (edges.min() >= 0) | (np.abs(lower[strays]) > 9)
    )
    is_negative = strays & (lower < 0) & (edges.min() >= 0)
    if ladder.has_exact_amounts:  # of these only a negative code stands out
        doubtful = is_negative & is_code[is_negative].all()
    else:
        reach = 3 if ladder.holds else 10
        smallest = np.abs(edges[edges != 0]).min(initial=np.inf)
        is_far = (np.abs(lower) / reach > np.abs(edges).max()) | (np.abs(lower) < smallest / 10)
        is_unlabelled = labels.is_coded & labels.is_number
        is_odd = (is_far & (lower != 0)) | is_negative | (is_code & ladder.holds) | is_unlabelled
        doubtful = strays & is_odd
    if len(members := labels.in_use(doubtful)):
        raise _stray_error(labels, members, ladder.table, edges.max())
    _refuse_lost_sign(typed, ladder)
    if len(lower) <= MOST_RUNGS:
        _refuse_two_scales(typed, ladder.table)


def _stray_error(labels: Labels, members: Positions, table: Floats, top: float) -> ValueError:
    first, last = _DATE_SERIALS
    cause = "They look like codes."
    if any(10 * top < value and first < value < last for value in table[0, members]):
        cause = (
            "A spreadsheet may have turned a bracket such as 1-5 into a date, shown as a number."
        )
    return ValueError(
        f"These numbers do not fit the brackets around them: {labels.describe(members)}. {cause} "
        f"{labels.ask_for_bounds(members)} If they are exact, pass "
        f"{labels.argument(members, table)}."
    )


def _refuse_even_steps(typed: Typed, ladder: Ladder) -> None:
    """In "below 21", "21", "26", "31", "36+" each number may name the bracket that it starts."""
    lower, upper, digit, _ = ladder.table
    is_single = (lower == upper) & ~typed.is_given & ~typed.of_form(Form.STATED)
    if not (lower < upper).any() or not 4 <= np.count_nonzero(is_single) <= MOST_LISTED:
        return
    steps = np.diff(np.unique(lower[is_single]))
    if len(steps) > 2 and (steps == steps[0]).all() and steps[0] > digit[is_single].max() > 0:
        top = lower[(lower > lower[is_single].max()) & (upper == np.inf)].min(initial=np.inf)
        starts = np.array([lower, np.minimum(lower + steps[0], top)])
        choice = typed.labels.ask_to_choose(np.flatnonzero(is_single), starts, ladder.table)
        raise ValueError(f"These numbers rise in even steps, so each may name a bracket: {choice}")


def _refuse_lost_sign(typed: Typed, ladder: Ladder) -> None:
    """One number at the end of wide brackets may be an open end that has lost its "+" or "<"."""
    if len(rungs := ladder.chained) < 3 or not ladder.holds or ladder.has_exact_amounts:
        return
    is_sure = typed.is_given | typed.of_form(Form.STATED) | (typed.labels.counts == 0)
    for end, neighbour, is_top in [(rungs[0], rungs[1], False), (rungs[-1], rungs[-2], True)]:
        (value, other_end, *_), (lower, upper, step, _) = ladder.table[:, [end, neighbour]].T
        is_limit = value == 100 if is_top else 0 <= value <= 1
        is_wide = 2.5 * step < upper - lower < np.inf
        if value == other_end and is_wide and not (is_limit or is_sure[end]):
            opened = ladder.table.copy()
            opened[int(is_top), end] = np.inf if is_top else -np.inf
            raise ValueError(
                "The brackets end in a single number, which may stand for that much or "
                f"{'more' if is_top else 'less'}: "
                f"{typed.labels.ask_to_choose(np.array([end]), opened, ladder.table)}"
            )


def _refuse_doubtful_zero(typed: Typed, ladder: Ladder, options: Options) -> None:
    """The word "none" is zero only at the foot of a ladder that reaches down to it."""
    groups = [group for group in typed.groups if group.wording.zero]
    if not len(members := typed.labels.in_use(typed.mask(groups))):
        return
    rungs = ladder.table[:, ladder.rungs]
    lower, upper = rungs[:2, rungs[1] > 0][:, 0] if (rungs[1] > 0).any() else (np.inf, np.inf)
    is_money = any(group.wording.currencies for group in typed.groups)
    may_be_age = typed.unit in (None, "year") and not is_money and lower != 1 and 11 < upper < 40
    is_percent = any("%" in group.wording.units for group in typed.groups)
    # Of the time since an event, "never" is not the least but the most.
    is_never = any(group.wording.zero == NEVER for group in groups)
    is_duration = typed.unit in ("week", "month", "year") or (typed.unit == "day" and lower != 1)
    is_foot = lower <= 1 and not ladder.has_exact_amounts and not (rungs[1] < 0).any()
    if not is_foot or (may_be_age and not is_percent) or (is_never and is_duration):
        raise unreadable_error(typed.labels, members, options)


def _refuse_pooled_ladders(
    typed: Typed, table: Floats, nested: Mask, others: Mask, side: int
) -> None:
    """A ladder of nested labels, joined to another questionnaire's, would pass for open ends.

    Answers to thresholds differ from it in that each threshold is open both ways.
    """
    if table.shape[1] > MOST_LISTED or not others.any():
        return
    # Freely typed ranges, as in job adverts, overlap and do not chain, and few of them are open.
    closed = table[:, np.isfinite(table[:2]).all(axis=0)]
    lower, upper = np.unique(closed[:2], axis=1)
    is_chained = meets(closed[:, :, None], table[:, None, :]).any(axis=1).all()
    is_free = (lower[1:] < upper[:-1]).any() and not is_chained
    if is_free and np.average(nested, weights=typed.labels.counts) < 0.25:
        return
    own, caps = table[:, nested, None], table[:, None, others]
    is_capped = (meets(own, caps) if side else meets(caps, own)).any(axis=1)
    if is_capped.any() and len(np.unique(own[side, ~is_capped])) >= 3:
        members = np.flatnonzero(nested)
        raise ValueError(
            "Brackets open on the same side may each stop at the next, but the column also has "
            f"those of another set: {typed.labels.describe(members)}. If they do stop there, read "
            "each questionnaire's rows on their own with Intervals.parse, and join the bounds. If "
            f"they are open, pass {typed.labels.argument(members, table)}."
        )


def _refuse_two_scales(typed: Typed, table: Floats) -> None:
    """Joined files may hold one question in thousands or as codes; pay may be by the hour."""
    ends = np.where(np.isfinite(table[:2]) & (table[:2] > 0), table[:2], np.nan)
    sizes, is_used = np.fmax(*ends), typed.labels.counts > 0
    distinct = np.unique(ends[ends > 0])
    for top in distinct[:-1][distinct[1:] > FAR * distinct[:-1]]:
        small, large = (sizes <= top) & is_used, (np.fmin(*ends) > top) & (table[0] < table[1])
        values = np.unique(table[0, small])
        is_run = (table[0] == table[1])[small].all() and (np.diff(values) == 1).all()
        is_whole = is_run or (table[1, small] == np.inf).any()
        is_apart = (table[0] > 1)[small].all() and (table[0] < table[1])[small].all()
        is_other = (is_whole and len(values) >= 3) or (is_apart and 0 < len(values) < large.sum())
        if is_other and large.sum() >= 3 and not typed.is_given[small].all():
            members = np.flatnonzero(small)
            raise ValueError(
                f"These labels are on a far smaller scale than the other brackets: "
                f"{typed.labels.describe(members)}. If they are codes or in another unit, give "
                "their bounds in labels=. If they are as typed, pass "
                f"{typed.labels.argument(members, table)}."
            )


def chain_open_ends(typed: Typed, table: Floats) -> Floats:
    """Read "under 10", "under 20", "under 50", "50 or more" as a ladder.

    Without that last label, the brackets could equally be meant as they stand.
    """
    is_present = ~np.isnan(table[0]) & (table[:2] != 0).any(axis=0)
    below, above = table[0] == -np.inf, table[1] == np.inf
    is_measured = is_present & ((table[0] == table[1]) | (below & above))
    if is_measured.any() or any(group.wording.is_undetected for group in typed.groups):
        return table  # each open end is then a limit of its own
    for nested, others, side in [(below, above, 1), (above, below, 0)]:
        moved: Mask = nested & ~typed.is_given
        edges = np.unique(table[side, moved])
        if len(edges) < 3:
            continue
        if (is_present & ~below & ~above).any() or len(np.unique(table[1 - side, others])) > 1:
            _refuse_pooled_ladders(typed, table, moved, others, side)
            continue
        chained, padded = table.copy(), np.concatenate([[-np.inf], edges, [np.inf]])
        chained[1 - side, moved] = padded[
            np.searchsorted(edges, table[side, moved]) + 2 * (1 - side)
        ]
        chained[3 - side, moved] = table[2 + side, moved]
        if not others.any():
            choice = typed.labels.ask_to_choose(np.flatnonzero(moved), chained, table)
            raise ValueError(f"Brackets open on the same side may each stop at the next: {choice}")
        last = table[:, np.flatnonzero(moved & (table[side] == edges[-side]))[0]]
        cap = table[:, others.argmax()]
        if meets(last, cap) if side else meets(cap, last):
            return chained
    return table
