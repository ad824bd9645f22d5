"""The possible readings of each label, and what each costs before its neighbours are heard."""

from decimal import Decimal
from itertools import product
from typing import NamedTuple

import numpy as np

from ...arrays import Mask
from .digits import to_numbers
from .labels import Options
from .typed import Typed, Worded
from .units import units_in
from .wording import Amount, Form

# The plain reading is free. Costs are on the scale of those of a ladder, in ``rivals``.
_HABIT, _UNUSUAL = 0.02, 1.0
FAR = 30  # amounts that differ by this factor are not plainly on one scale
WILD = 100  # a bracket whose upper end is this many times its lower end is suspect


class Reading(NamedTuple):
    """One way to read a label."""

    rung: tuple[float, float, float, float]  # lower, upper, and the last digit of each
    cost: float
    needs_join: bool = False  # it stands only where it meets a neighbour
    is_guess: bool = False  # the label does not say it, so it is only ever offered as a rival


class _Scale(NamedTuple):
    power: int
    unit: str | None


def looks_like_code(value: np.ndarray | float) -> np.ndarray:
    """Whether a number is one that questionnaires use for a non-answer."""
    repeated = [10**n - 1 - less for n in range(2, 10) for less in (0, 1, 2)]
    repeated += [int(digit * n) for digit in "78" for n in range(2, 8)]
    return np.isin(np.abs(value), repeated) | np.isin(value, range(-9, 0))


def possible_readings(typed: Typed, chosen: Mask, options: Options) -> dict[int, list[Reading]]:
    """The readings of the chosen labels, with the plain one first."""
    table = typed.table
    found = {
        at: [Reading(tuple(rung), 0.0)] * (rung[0] <= rung[1])
        for at, rung in zip(np.flatnonzero(chosen).tolist(), table.T[chosen].tolist(), strict=True)
    }
    ends = np.unique(np.abs(table[:2, chosen]))
    ends = ends[(ends > 0) & (ends < np.inf)]
    powers = {amount.power for group in typed.groups for amount in group.wording.amounts} - {0}
    # Small numbers may be thousands where the column leaps from them to large ones.
    implied = {3} if ((ends[1:] >= 1000) & (ends[1:] / FAR > ends[:-1])).any() else set()
    units = sorted(units_in(typed.groups))
    n_bounded = sum(len(group.members) for group in typed.groups if group.wording.is_bounded)
    has_negatives = (table[0] < 0)[np.isfinite(table[0]) & (table[0] < table[1])].any()
    shorthands: list[tuple[int, int]] = []
    for group in typed.groups:
        wording, rows = group.wording, chosen[group.members]
        if not rows.any():
            continue
        numbers = [to_numbers(group.digits[rows], end.numeral).tolist() for end in wording.amounts]
        for at, *values in zip(group.members[rows].tolist(), *numbers, strict=True):
            lower, upper, *steps = table[:, at].tolist()
            edge, step = (upper, steps[1]) if lower == -np.inf else (lower, steps[0])
            below = Reading((-np.inf, abs(edge), np.inf, step), _HABIT, needs_join=True)
            above = Reading((edge, np.inf, step, np.inf), _HABIT, needs_join=True)
            if wording.form is Form.DANGLING:
                found[at] = [below, above] if edge >= 0 else []
            elif wording.form is Form.SIGNED and n_bounded and not has_negatives:
                if edge >= 0 or not looks_like_code(edge):
                    found[at] = [
                        found[at][0]._replace(cost=_UNUSUAL),
                        above if edge >= 0 else below,
                    ]
            elif wording.form is not Form.DECADE:
                stated = units if len(units) > 1 else []
                for reading, is_shorthand in _rescaled(
                    group, values, typed, powers, implied, stated, options
                ):
                    if all(reading.rung[:2] != other.rung[:2] for other in found[at]):
                        shorthands += [(at, len(found[at]))] * is_shorthand
                        found[at].append(reading)
                if len(wording.amounts) == 1 and n_bounded > 1:  # "<65" for ">65" is a common slip
                    flipped = above if wording.low is None else below
                    found[at].append(flipped._replace(cost=_UNUSUAL, is_guess=True))
    _weigh_shorthands(found, shorthands, typed)
    return found


def _rescaled(
    group: Worded,
    values: list[float],
    typed: Typed,
    powers: set[int],
    implied: set[int],
    units: list[str],
    options: Options,
) -> list[tuple[Reading, bool]]:
    """Readings in which an end borrows a multiplier or a unit from elsewhere in the column.

    With each comes whether it is a shorthand: one end takes a multiplier that the other has not.
    """
    wording = group.wording
    amounts = wording.amounts[: 1 if wording.is_single else 2]
    is_bare = not any(amount.power for amount in amounts)

    def scales(amount: Amount, value: float) -> list[_Scale]:
        may_borrow = not (amount.power or wording.is_single) and abs(value) < 10_000
        own_powers = sorted({0, 3} | powers) if may_borrow else [amount.power]
        own_units: list[str | None] = [amount.unit]
        if not amount.unit and (wording.units or not options.unit):
            own_units = [*(units or wording.units or own_units)]
        return [_Scale(*pair) for pair in product(own_powers, own_units)]

    found = []
    for chosen in product(*map(scales, amounts, values)):
        first, last = chosen[0], chosen[-1]
        if not wording.units and first.unit != last.unit:
            continue
        ends = [
            typed.in_unit(float(Decimal(repr(value)).scaleb(scale.power)), scale.unit)
            for value, scale in zip(values, chosen, strict=False)
        ]
        steps = [
            typed.in_unit(10.0 ** (scale.power - amount.numeral.n_decimals), scale.unit)
            for amount, scale in zip(amounts, chosen, strict=True)
        ]
        lower, upper = ends[0] if wording.low else -np.inf, ends[-1] if wording.high else np.inf
        is_shorthand = is_bare and first.power != last.power
        is_shorthand |= not is_bare and not amounts[0].power and first.power != last.power
        if is_bare and is_shorthand and (last.power or values[-1] < 1000):
            continue
        if lower < upper or wording.is_single:
            is_guess = is_bare and bool(last.power) and last.power not in powers
            if is_guess and not (implied and max(values) < 1000):
                continue
            rung = (lower, upper, steps[0], steps[-1])
            cost = _UNUSUAL if is_guess or is_shorthand else _HABIT
            found.append((Reading(rung, cost, is_guess=is_guess), is_shorthand and first.power > 0))  # type: ignore[arg-type]
    return found


def is_wild(lower: np.ndarray | float, upper: np.ndarray | float) -> np.ndarray:
    return np.asarray((lower > 1) & (upper / WILD > lower) & np.isfinite(upper))


def _weigh_shorthands(
    found: dict[int, list[Reading]], shorthands: list[tuple[int, int]], typed: Typed
) -> None:
    """Charge for a wild span where a label has a tame one, and excuse a shorthand that recurs."""
    is_habit = len({at for at, _ in shorthands if found[at][0].rung[0] > 1}) > 1
    for at, place in shorthands if is_habit else []:
        found[at][place] = found[at][place]._replace(cost=_HABIT)
    for at, readings in found.items():
        if len(readings) > 1:
            wild = [is_wild(*reading.rung[:2]) for reading in readings]
            if any(not w and not r.is_guess for w, r in zip(wild, readings, strict=True)):
                found[at] = [
                    reading._replace(cost=reading.cost + _UNUSUAL * w)
                    for reading, w in zip(readings, wild, strict=True)
                ]
