"""Random ladders are read back to their edges or refused, and any text is read or refused."""

import random
import re
from itertools import pairwise, product

import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose

from ritstats import Intervals

BELOW = ["Under {}", "Less than {}", "<{}", "< {}", "Below {}", "LT {}", "fewer than {}"]
UP_TO = ["{} or less", "Up to {}", "{} and under", "≤{}", "No more than {}"]
FROM = ["{}+", "{} or more", "{} and over", ">={}", "At least {}", "{} & above", "{} plus"]
ABOVE = ["Over {}", "More than {}", ">{}", "Above {}", "Greater than {}"]
LINKS = ["{}-{}", "{} - {}", "{} to {}", "{}–{}", "Between {} and {}", "From {} to {}", "{} ~ {}"]
OPEN_LINKS = ["{} to under {}", "{} to less than {}", "{} - <{}", "At least {} but less than {}"]
NUMBERING = ["", "", "", "{n}. ", "({n}) ", "{letter}) ", "{n:02} - ", "Group {letter}: "]


def random_ladder(rng):
    """Labels in one style, their true bounds, and the step by which a bound may be typed short."""
    size = rng.choice([1, 1, 1000, 1000, 100_000])
    edges = [rng.choice([5, 10, 15, 20, 25]) * size]
    for _ in range(rng.randint(2, 9)):
        edges.append(edges[-1] + rng.choice([5, 5, 10, 10, 25, 50]) * size)
    currency = rng.choice(["", "$", "£", "€", "Rs. ", "USD "]) if size > 1 else ""
    unit = rng.choice(["", "", " years", " employees", " hrs"] if size == 1 else ["", " per year"])
    form = rng.choice(["{}", "{:,}", "k", "K", "spaces"]) if size > 1 else "{}"
    convention = rng.choice(["touch", "touch", "under", "nines", "nines", "ones"])
    step = 1000 if form in "kK" else 1
    is_short = size == 1000 and convention in ("touch", "under") and form != "spaces"
    is_short = is_short and rng.random() < 0.5

    def write(value, short=False):
        if short:
            return f"{value // 1000}"
        if form in "kK":
            large = value >= 1e6 and value % 100_000 == 0
            return f"{currency}{value / 1e6:g}M" if large else f"{currency}{value // 1000}{form}"
        return currency + (
            f"{value:,}".replace(",", " ") if form == "spaces" else form.format(value)
        )

    link = rng.choice(OPEN_LINKS if convention == "under" else LINKS)
    raised, lowered = step * (convention == "ones"), step * (convention == "nines")
    labels = [
        link.format(write(a + raised, is_short), write(b - lowered)) for a, b in pairwise(edges)
    ]
    bounds = list(pairwise(edges))
    if rng.random() < 0.8:
        labels.insert(0, rng.choice(UP_TO if raised else BELOW).format(write(edges[0])))
        bounds.insert(0, (-inf, edges[0]))
    if rng.random() < 0.8:
        labels.append(rng.choice(ABOVE if raised else FROM + ABOVE).format(write(edges[-1])))
        bounds.append((edges[-1], inf))
    prefix, note = rng.choice(NUMBERING), rng.choice(["", "", "", " (estimate)"])
    case = rng.choice([str, str, str.upper, str.lower if currency else str])  # "5m" is metres
    labels = [
        case(prefix.format(n=n + 1, letter="abcdefghijklm"[n]) + label + unit + note)
        for n, label in enumerate(labels)
    ]
    return labels, np.array(bounds, float), step, convention == "ones" and size == 1


def check_ladders(count, share_absent):
    """The share of random ladders that are refused. The others must be right."""
    rng, refused = random.Random(f"{count} {share_absent}"), 0
    for _ in range(count):
        labels, bounds, step, counts_from_one = random_ladder(rng)
        chosen = [at for at in range(len(labels)) if rng.random() >= share_absent] or [0]
        chosen = chosen if len(chosen) > 1 else [0, 1]
        rng.shuffle(chosen)
        try:
            read = Intervals.parse([labels[at] for at in chosen])
        except ValueError:
            refused += 1
            continue
        # With rungs absent, the rest may not show how the gaps close. 11-20 is [11, 21).
        slack = step if share_absent or counts_from_one else 0
        slack = 1e6 if share_absent and re.search(r"\d[Mm]", "".join(labels)) else slack
        assert_allclose(read, bounds[chosen], rtol=0, atol=slack, err_msg=str(labels))
    return refused / count


@pytest.mark.parametrize("count", [100, pytest.param(5000, marks=pytest.mark.slow)])
def test_random_ladders_are_read_back_to_their_edges(count):
    assert check_ladders(count, share_absent=0) < 0.02
    assert check_ladders(count, share_absent=0.3) < 0.1


WORDS = """0 1 2 5 9 10 25 99 100 999 000 1e9 1e308 e-9 inf . , ' " - -- + < > = ≤ ~ .. / ( ) [ ] :
; _ % $ € £ k m M b s x ^ ½ ² ٣ ５ to and or but not under over than up between from per a half one
none never no nd lod u min hour year months ft in lakh million plus about all 代 #"""
PIECES = [*WORDS.split(), "\0", "\n"]


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_any_text_gives_bounds_or_a_value_error(count):
    rng, n_read = random.Random(count), 0
    for _ in range(count):
        labels = random_ladder(rng)[0][: rng.randint(0, 6)]
        for _ in range(rng.randint(1, 2)):
            pieces = rng.choices(PIECES, k=rng.randint(1, 6))
            text = "".join(piece + rng.choice(["", " "]) for piece in pieces)
            if labels and rng.random() < 0.6:  # a slip in a good label gets further than noise
                good = labels.pop(rng.randrange(len(labels)))
                cut = rng.randint(0, len(good))
                text = good[:cut] + pieces[0] + good[cut + rng.randint(0, 2) :]
            labels.append(text)
        options = rng.choice([{}] * 4 + [{"dilution": 2}, {"decimal": ","}, {"close_gaps": True}])
        try:
            read = Intervals.parse(labels, **options)
        except ValueError as error:
            # NumPy and Python raise ValueError too, but name no label and no way out.
            assert any(repr(label) in str(error) for label in labels), labels  # noqa: PT017
            continue
        n_read += 1
        assert ((read.lower <= read.upper) | read.missing).all()
    assert n_read > count / 20


def test_free_text_is_refused_before_it_is_read():
    words = ["".join(letters) for letters in product("abcdefghijk", repeat=4)]
    with pytest.raises(ValueError, match="free text"):
        Intervals.parse(words)


@pytest.mark.parametrize("piece", ["1", "1,", "1 ", "1-", "(", " to ", "\u0301\u0316", "one ", "<"])
def test_a_very_long_label_is_refused_in_a_short_message(piece):
    with pytest.raises(ValueError, match="Cannot read") as error:
        Intervals.parse(["1-2", f"1{piece * 100_000}1"])
    assert len(str(error.value)) < 2000
