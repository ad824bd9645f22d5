"""Choose one reading for each label so that together they make a ladder, or refuse."""

import numpy as np

from ...arrays import Floats, Mask
from .digits import to_numbers
from .labels import Labels, Options
from .ladder import Ladder, abuts, gap_between
from .readings import FAR, Reading, is_wild, possible_readings
from .typed import Typed
from .wording import Form

MOST_SEARCHED = 120  # labels, beyond which single numbers and then all are left as typed

# A choice of readings pays for each pair that overlaps and for each tenfold by which a hole is
# wider than tenfold, and earns for each pair that meets. Choices closer than the margin are rivals.
_OVERLAP, _HOLE, _JOIN, _MARGIN = 4.0, 2.0, -2.0, 0.5
_DOUBT = "The other labels do not settle the meaning of"
_BEAM, _FINALISTS = 64, 6


def choose_readings(typed: Typed, options: Options) -> Ladder:
    """The best ladder. If the labels make none, they stay as typed."""
    plain = Ladder.of(typed.table)
    is_odd = typed.of_form(Form.SIGNED, Form.DANGLING)
    if _is_perfect(plain) and not (is_odd | is_wild(typed.table[0], typed.table[1])).any():
        return plain
    readings = _readings_in_play(typed, options)
    has_choice = any(reading.cost for own in readings.values() for reading in own)
    if not (has_choice and all(readings.values())):
        return plain
    (ladder, chosen), *others = _search(readings, typed.table)
    if not _stands(ladder, chosen, typed.table):
        return plain
    if any(reading.is_guess for reading in chosen.values()) or _is_partial(typed, ladder):
        raise _two_readings(typed.labels, ladder.table, typed.table)
    for other, other_chosen in others:
        if _stands(other, other_chosen, typed.table):
            raise _two_readings(typed.labels, ladder.table, other.table)
    return ladder


def refuse_unsettled(typed: Typed, ladder: Ladder) -> None:
    """Refuse the labels whose plain reading is in doubt, where no ladder has settled it."""
    _refuse_backwards(typed, ladder)
    _refuse_dangling(typed, ladder)
    _refuse_doubtful_first_end(typed, ladder)
    _refuse_mixed_multipliers(typed, ladder)


def _readings_in_play(typed: Typed, options: Options) -> dict[int, list[Reading]]:
    is_single = (typed.table[0] == typed.table[1]) & ~typed.of_form(Form.DANGLING)
    is_missing = np.isnan(typed.table[0])
    for left_out in (is_missing, is_missing | is_single):
        if 1 < np.count_nonzero(~left_out) <= MOST_SEARCHED:
            return possible_readings(typed, ~left_out, options)
    return {}


def _is_perfect(ladder: Ladder) -> bool:
    is_backwards = (ladder.table[0] > ladder.table[1]).any()
    return ladder.holds and not (ladder.n_overlaps or len(ladder.holes) or is_backwards)


def _search(
    readings: dict[int, list[Reading]], plain: Floats
) -> list[tuple[Ladder, dict[int, Reading]]]:
    """The cheapest choice and its rivals, by a beam search that starts with the surest labels."""
    order = sorted(readings, key=lambda at: (len(readings[at]), readings[at][0].rung[1::-1]))
    flat = [reading for at in order for reading in readings[at]]
    rungs = np.array([reading.rung for reading in flat]).T
    below, above = rungs[:, :, None], rungs[:, None, :]
    is_range, joins = rungs[0] < rungs[1], abuts(below, above)
    is_same = (below[0] == above[0]) & (below[1] == above[1])
    reaches = gap_between(below, above) < 0
    pairs = _OVERLAP * (reaches & reaches.T & is_range & is_range[:, None] & ~is_same)
    pairs += _JOIN * ((joins | joins.T) & ~is_same)

    # For each partial choice: its cost, and what each reading would add to it.
    costs, added = np.zeros(1), np.array([[reading.cost for reading in flat]])
    choices, start = np.empty((1, 0), np.intp), 0
    for at in order:
        own = np.arange(start, start := start + len(readings[at]))
        totals = (costs[:, None] + added[:, own]).ravel()
        kept = np.argsort(totals, kind="stable")[:_BEAM]
        parent, pick = kept // len(own), own[kept % len(own)]
        costs, added = totals[kept], added[parent] + pairs[pick]
        choices = np.column_stack([choices[parent], pick])

    costs = costs + [_cost_of_holes(rungs[:, choice]) for choice in choices]
    found = []
    for place in np.argsort(costs, kind="stable")[:_FINALISTS]:
        if costs[place] < costs.min() + _MARGIN:
            table = plain.copy()
            table[:, order] = rungs[:, choices[place]]
            chosen = {at: flat[pick] for at, pick in zip(order, choices[place], strict=True)}
            found.append((Ladder.of(table), chosen))
    return found


def _cost_of_holes(rungs: Floats) -> float:
    lower, upper = rungs[:2, np.argsort(rungs[0])]
    is_range = lower < upper
    reached, following = np.maximum.accumulate(upper[is_range])[:-1], lower[is_range][1:]
    apart = (reached > 0) & (following / 10 > reached)
    return _HOLE * float((np.log10(following[apart]) - np.log10(reached[apart]) - 1).sum())


def _changed(table: Floats, other: Floats) -> Mask:
    return (table[:2] != other[:2]).any(axis=0) & ~np.isnan(table[0])


def _stands(ladder: Ladder, chosen: dict[int, Reading], plain: Floats) -> bool:
    """Whether the labels make a ladder that bears out each reading that is not the plain one."""
    changed = _changed(ladder.table, plain)
    must_join = [at for at, reading in chosen.items() if reading.needs_join]
    return bool(
        ladder.holds
        and ladder.among(ladder.rungs)[changed & (ladder.table[0] < ladder.table[1])].all()
        and ladder.joined[must_join].all()
        and (ladder.holes.max(initial=1) < FAR or not changed.any())
    )


def _is_partial(typed: Typed, ladder: Ladder) -> bool:
    """Whether some brackets without a multiplier borrow one, and others not, to little avail."""
    bare = [g for g in typed.groups if not any(end.power or end.unit for end in g.wording.amounts)]
    is_bare = typed.mask([g for g in bare if g.wording.form is Form.PLAIN])
    is_bare &= typed.table[0] < typed.table[1]
    sizes = [
        np.abs(np.nan_to_num(t[:2], posinf=0, neginf=0)).max(axis=0)
        for t in (typed.table, ladder.table)
    ]
    borrows = sizes[1] > sizes[0]
    is_small = is_bare & (sizes[0] < 10_000)
    return bool(borrows[is_small].any() and not borrows[is_small].all() and not _is_perfect(ladder))


def _two_readings(labels: Labels, one: Floats, other: Floats, doubt: str = _DOUBT) -> ValueError:
    choice = labels.ask_to_choose(np.flatnonzero(_changed(one, other)), one, other)
    return ValueError(f"{doubt} {choice}")


def _refuse_backwards(typed: Typed, ladder: Ladder) -> None:
    lower, upper = ladder.table[:2]
    if (backwards := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
        raise ValueError(
            f"These brackets run backwards or hold no number: {typed.labels.describe(backwards)}. "
            "Give their bounds in labels=, or list them in na_values=."
        )


def _refuse_dangling(typed: Typed, ladder: Ladder) -> None:
    if (dangling := typed.of_form(Form.DANGLING) & (ladder.table[0] == ladder.table[1])).any():
        below, above = ladder.table.copy(), ladder.table.copy()
        below[0, dangling], above[1, dangling] = -np.inf, np.inf
        raise _two_readings(typed.labels, below, above)


def _refuse_doubtful_first_end(typed: Typed, ladder: Ladder) -> None:
    """A lower end that meets nothing may lack a multiplier, or have been lent one in error."""
    table = ladder.table
    other, shares_multiplier = table.copy(), False
    from_one = np.zeros(table.shape[1], bool)
    for group in typed.groups:
        low, high, at = group.wording.low, group.wording.high, group.members
        if not (low and high and group.wording.is_bounded) or low.power or low.numeral.n_digits > 5:
            continue
        lower, upper = table[:2, at]
        if high.power:
            first = to_numbers(group.digits, low.numeral)
            shares_multiplier |= bool(((first > 1) & (lower > first)).any())
            from_one[at] = (first == 1) & (lower > 1) & high.has_currency
        if high.power or high.has_currency or high.numeral.is_grouped:
            # "10 to $20,000" and "600-2M" are wild as they stand, and tame in thousands.
            is_short = is_wild(lower, upper) & (1000 * lower < upper) & (upper <= 5000 * lower)
            other[0, at[is_short]] *= 1000
    other[0, from_one & (not shares_multiplier)] = 1
    has_lower_neighbour = ladder.among(ladder.rungs[1:][ladder.joins]) & ladder.holds
    other[:, has_lower_neighbour] = table[:, has_lower_neighbour]
    if len(typed.labels.in_use(_changed(table, other))):
        doubt = "A multiplier may or may not apply to the lower end of"
        raise _two_readings(typed.labels, other, table, doubt)


def _refuse_mixed_multipliers(typed: Typed, ladder: Ladder) -> None:
    """Outside a ladder, "20-30" among amounts such as "40-60k" could be on either scale."""
    scaled = [g for g in typed.groups if any(amount.power for amount in g.wording.amounts)]
    if not scaled or (ladder.holds and ladder.holes.max(initial=1) < FAR):
        return
    power = min(amount.power or 99 for group in scaled for amount in group.wording.amounts)
    ends = np.where(np.isfinite(typed.table[:2]), np.abs(typed.table[:2]), 0)
    is_scaled, largest = typed.mask(scaled), ends.max(axis=0)
    lowest = ends[:, is_scaled][ends[:, is_scaled] > 0].min(initial=np.inf)
    is_bare = ~is_scaled & ~typed.is_given & (largest > 0)
    is_single, is_small = typed.table[0] == typed.table[1], largest < lowest / FAR
    # A few small exact amounts among many are only the tail of their distribution.
    is_tail = is_single & (is_small[is_bare & is_single].sum() < (is_bare & is_single).sum() / 2)
    doubtful = is_bare & is_small & ~is_tail & ~(is_single & (typed.table[0] < 0))
    if len(typed.labels.in_use(doubtful)):
        larger = np.where(doubtful, typed.table * 10.0**power, typed.table)
        raise _two_readings(typed.labels, larger, typed.table)
