from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from ritstats import Intervals

TYPED = {
    (10, 20): [
        *["10-20", "10 – 20", "10 to 20", "[10, 20)", "(10,20]", "between 10 and 20"],
        *["  10\u00a0TO\u00a020 ", "from 10 to 20", "10 to under 20", "10 - <20", ">10-20"],
        *["more than 10 but less than 20", "10..20", "10—20 years old", "]10; 20] kg", "10€-20€"],
        *["Aged 10 through 20", "$10 to $20 per hour", "10 -20", "at least 10, under 20"],
    ],
    (25000, 49999): ["$25,000 to $49,999", "€25k-49.999k", "USD 25,000 - 49,999"],
    (10000, 20000): ["10-20k", "10K to 20K", "10 - 20 thousand", "[10,000, 20,000)"],
    (2, 3): ["2-3 hours", "2% to 3%", "2 hrs - 3 hours", "2-3 m", "2 to 3 km"],
    (-inf, 1000): [
        *["Lt $1000", "<1000", "≤ 1000", "Under 1,000", "less than 1000", "1000 or less"],
        *["up to 1k", "(-inf, 1000]", "$1,000 and under", "no more than 1000"],
    ],
    (60, inf): [
        *["60+", ">60", "60 or more", "60 and up", "over 60", "60+ years", "≥60", "[60, ∞)"],
        *["60 years or older", "at least 60", "60 plus", "60 onwards", "60 or more years"],
    ],
    (-5, -2): ["-5 - -2", "−5 to −2", "-5--2", "[-5,-2]", "-$5 to -$2"],
    (0.001, 0.002): ["1e-3 to 2e-3", "1E-3-2E-3", ".001-.002"],
    (7, 7): ["7", " 7.0", "=7", 7],
    (0.125, 0.25): ["0.125-0.250"],
    (100, 200): ["[100,200]"],
    (500, 2000): ["500-2k"],
    (500_000, 1_500_000): [
        "500k-1.5M",
        "$0.5m to $1.5m",
        "$0.5-1.5m a year",
        "5,00,000 - 15,00,000",
    ],
}


@pytest.mark.parametrize(
    ("text", "bounds"), [(text, bounds) for bounds, texts in TYPED.items() for text in texts]
)
def test_wordings(text, bounds):
    assert list(Intervals.parse([text])) == [bounds]


@pytest.mark.parametrize(
    ("text", "marks", "bounds"),
    [
        ("1.000-2.000", {"thousands": "."}, (1000, 2000)),
        ("1.000-2.000", {"decimal": ","}, (1000, 2000)),
        ("1.000-2.000", {"decimal": "."}, (1, 2)),
        ("1,5-2,5", {"decimal": ","}, (1.5, 2.5)),
        ("0,125-0,250", {"decimal": ","}, (0.125, 0.25)),
        ("[1,5; 2,5)", {"decimal": ","}, (1.5, 2.5)),
        ("10 000 - 20 000", {"thousands": " "}, (10000, 20000)),
        ("10\u202f000,5 - 20\u00a0000", {"thousands": "\u00a0", "decimal": ","}, (10000.5, 20000)),
        ("10'000 - 20'000", {"thousands": "'"}, (10000, 20000)),
    ],
)
def test_other_number_styles_need_their_marks(text, marks, bounds):
    assert list(Intervals.parse([text], **marks)) == [bounds]
    with pytest.raises(ValueError, match=r"(?s)(?=.*decimal=)(?=.*thousands=)"):
        Intervals.parse([text])


def test_the_column_can_settle_what_a_point_means():
    assert list(Intervals.parse(["0.5-1.125", "1.125-2.250"]))[1] == (1.125, 2.25)


def test_one_error_lists_every_unreadable_value_with_its_count():
    values = ["1-2", "Refused", "Don't know", "Refused", "<=2/2"]
    with pytest.raises(ValueError, match="na_values") as error:
        Intervals.parse(values)
    for part in ["'Refused' (2)", '"Don\'t know" (1)', "'<=2/2' (1)", "rows 1, 2, 3, 4"]:
        assert part in str(error.value)
    read = Intervals.parse(values, na_values=["REFUSED", "Don’t know", "<=2/2"])
    assert_array_equal(read.missing, [False, True, True, True, True])


@pytest.mark.parametrize(
    "text",
    [
        "10-Jan",
        "Oct-20",
        "2020-01-02",
        "1/2",
        "20s",
        "60 or so",
        "60 ish",
        "1-2-3",
        "#5",
        "5\0",
        True,
    ],
)
def test_what_is_not_a_bracket_is_never_guessed(text):
    with pytest.raises(ValueError, match="Cannot read"):
        Intervals.parse(["1-2", text])


@pytest.mark.parametrize(
    ("values", "named"),
    [
        (["2-3 hours", "10-20 minutes"], "'hour', 'minute'"),
        (["30 min to 2 hours"], "'hour', 'minute'"),
        (["$1-2", "€3-4"], "'\\$', '€'"),
        (["$1-2", "3-4%"], "'\\$', '%'"),
        (["10-20 pints", "15-30 cups"], "'cup', 'pint'"),
        (["$1-2 CAD", "$3-4 USD"], "'cad', 'usd'"),
        (["<5 mg/l", "7 ug/l"], "'mg', 'ug'"),
        (["$10-20/hr", "$30k-40k"], "/hour"),
        (["10-20%", "0.3-0.4"], "%"),
        (["$1-2 a week", "$3-4 a month"], "month.*week"),
    ],
)
def test_mixed_units_are_named(values, named):
    with pytest.raises(ValueError, match=f"mixes the units.*{named}"):
        Intervals.parse(values)


@pytest.mark.parametrize(
    ("values", "options", "cause"),
    [
        (["$1-$10K", "$10K-$25K"], {}, "may or may not apply"),
        (["$1Q-$5Q"], {}, "multiplies"),
        (["1/40", "1/80"], {"dilution": 2}, "titres"),
    ],
)
def test_doubtful_columns_are_refused(values, options, cause):
    with pytest.raises(ValueError, match=cause):
        Intervals.parse(values, **options)


def test_the_column_can_settle_a_shared_suffix():
    assert Intervals.parse(["$1-$10K", "$10-$25K"]).lower[0] == 1000
    assert list(Intervals.parse(["$1 to $1 million"])) == [(1, 1e6)]
    assert Intervals.parse(["0", "1-2%"]).upper[1] == 2


def test_backward_brackets_are_named():
    with pytest.raises(ValueError, match=r"backwards.*'20-10' \(1\), in row 1"):
        Intervals.parse(["1-2", "20-10"])


def test_blanks_and_numeric_codes_are_missing():
    read = Intervals.parse(["", " ", None, nan, 999, "999", "999-1000", 1.5], na_values=999)
    assert_array_equal(read.lower, [nan] * 6 + [999, 1.5])
    assert len(Intervals.parse([])) == 0
    assert Intervals.parse([None, None]).missing.all()


@pytest.mark.parametrize(
    "make",
    [
        np.array,
        pl.Series,
        pd.Categorical,
        lambda v: pd.Series(v, dtype="string[pyarrow]", index=[5, 5, 1]),
    ],
)
def test_any_container(make):
    assert list(Intervals.parse(make(["1-2", "3+", "1-2"]))) == [(1, 3), (3, inf), (1, 3)]


def test_close_gaps_joins_neighbours_only():
    values = ["Under 18", "18-29", "30-44", "60-74", "75+"]
    assert_array_equal(Intervals.parse(values, close_gaps=False).upper, [18, 29, 44, 74, inf])
    for joined in (Intervals.parse(values), Intervals.parse(values, close_gaps=True)):
        assert_array_equal(joined.upper, [18, 30, 45, 75, inf])
        assert joined.closed == "left"
    assert_array_equal(Intervals.parse(["1-4", "2-6", "5-9"], close_gaps=True).upper, [5, 6, 9])
    assert Intervals.parse(["25-49k", "50-74k"], close_gaps=True).upper[0] == 50000
    assert Intervals.parse(["1.0-1.9", "2.0-2.9"], close_gaps=True).upper[0] == 2


def test_dilution():
    read = Intervals.parse(["<=2", "8", "8/2", ">8", ">=16/4", "0.5/9.5", 4], dilution=2)
    assert list(read) == [(-inf, 2), (4, 8), (4, 8), (8, inf), (8, inf), (0.25, 0.5), (2, 4)]
    with pytest.raises(ValueError, match="positive"):
        Intervals.parse(["0"], dilution=2)


@pytest.mark.parametrize(
    ("values", "closed"),
    [
        (["[0, 1)", "[1, 2)"], "left"),
        (["18-29", "30-44"], "left"),
        (["1-4", "2-6"], "both"),
        (["1-1,000", "1,001-2,000"], "right"),
        (["10-20", "20-30"], "right"),
        (["<10", "10-20", "20+"], "left"),
        (["<=2", "4", "8", ">8"], "right"),
        (["<1", "1", "2", ">2"], "neither"),
    ],
)
def test_closed_side_follows_the_wording(values, closed):
    assert Intervals.parse(values).closed == closed


@pytest.mark.parametrize("form", ["{!r} to {!r}", "[{:.3e}, {:.3e})", "{:,.2f} - {:,.2f}"])
def test_numbers_round_exactly_as_python_rounds_them(form):
    rng = np.random.default_rng(0)
    pairs = np.sort(rng.normal(size=(2000, 2)) * 10.0 ** rng.integers(-30, 25, (2000, 1)))
    texts = [form.format(*pair) for pair in pairs.tolist()]
    spec = form.strip("[").split("}")[0] + "}"
    expected = [[float(spec.format(v).replace(",", "")) for v in pair] for pair in pairs.tolist()]
    assert_array_equal(np.asarray(Intervals.parse(texts)), expected)


def tally(column, **options):
    read = Intervals.parse(column, **options)
    return dict(zip(column[~read.missing], read[~read.missing], strict=True))


def test_real_survey_columns(shared_data):
    gss = pd.read_csv(shared_data / "intervals/gss_income.csv")["rincome"]
    non_answers = ["Not applicable", "Refused", "Don't know", "No answer"]
    assert Intervals.parse(gss, na_values=non_answers).missing.sum() == 1692
    edges = [-inf, 1000, 3000, 4000, 5000, 6000, 7000, 8000, 10000, 15000, 20000, 25000, inf]
    found = tally(gss, na_values=non_answers)
    assert sorted(found.values()) == list(pairwise(edges))
    assert found["$8000 to 9999"] == (8000, 10000)

    poll = pd.read_csv(shared_data / "intervals/household_income_poll.csv")
    edges = [0, 10000, *range(25000, 200001, 25000), inf]
    found = tally(poll["household_income"], na_values="Prefer not to answer")
    assert sorted(found.values()) == list(pairwise(edges))
    assert sorted(tally(poll["age"]).values()) == [(18, 30), (30, 45), (45, 60), (60, inf)]


def test_real_dilution_columns(shared_data):
    mic = pd.read_csv(shared_data / "intervals/mic_ecoli.csv")
    expected = {"<=2": (-inf, 2), "4": (2, 4), "8": (4, 8), ">8": (8, inf)}
    assert tally(mic["amp_mic"], dilution=2) == expected
    expected = {f"{top}/2": (top / 2, top) for top in (4, 8, 16, 32)}
    assert tally(mic["coa_mic"], dilution=2) == expected | {"<=2/2": (-inf, 2), ">32/2": (32, inf)}
