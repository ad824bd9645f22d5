"""A label means what its neighbours show. The labels here are made up, in real styles."""

import ast
import json
import pickle
import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy import inf
from numpy.testing import assert_allclose, assert_array_equal

import ritstats as rs
from ritstats import Intervals
from ritstats.data.design.formula_target import FormulaTarget


def parse(labels, /, **options):
    """Each label's bounds, which must not depend on the order or the number of the rows."""
    labels = labels.split("|")
    read = Intervals.parse(labels, **options)
    again = Intervals.parse(labels[::-1] * 3, **options)
    assert_array_equal(again[: len(labels)][::-1], read)
    return list(read)


def ladder(*edges):
    return list(pairwise(edges))


READ = {
    # A multiplier that only the neighbours show
    "Less than $5,000|5 to under $15,000|15 to under $35,000": ladder(-inf, 5e3, 15e3, 35e3),
    "10 to under $20,000|20 to under $30,000": ladder(1e4, 2e4, 3e4),
    "0-10,000|10-20,000|20-30,000|30,000+": ladder(0, 1e4, 2e4, 3e4, inf),
    "<25|25-50K|50-100K|>100": ladder(-inf, 25e3, 50e3, 1e5, inf),
    "<10|10-25|25-50|50-100K|>100K": ladder(-inf, 1e4, 25e3, 5e4, 1e5, inf),
    "$200-600K|$600-2M|$2-9M": ladder(2e5, 6e5, 2e6, 9e6),
    "100-500|500-1k|1-5k|5k+": ladder(100, 500, 1e3, 5e3, inf),
    "$1-$9,999|$10,000-$19,999": ladder(1, 1e4, 2e4),
    "2-6 Lacs|60,000-90,000": [(2e5, 6e5), (6e4, 9e4)],
    "Below Rs. 5 lakh|Rs. 5-25 lakh|25 lakh - 1 crore": ladder(-inf, 5e5, 25e5, 1e7),
    "$100-500m|$500m-1b|$1B+": ladder(1e8, 5e8, 1e9, inf),
    "<1M|1M-5M|5M+": ladder(-inf, 1e6, 5e6, inf),
    "<1m|1m-5m|5m+": ladder(-inf, 1, 5, inf),
    # Signs that open an end
    "0.5 (<LOQ)|12|100 (>ULOQ)|1 <LOD": [(-inf, 0.5), (12, 12), (100, inf), (-inf, 1)],
    "<LOD (0.5)|12|>ULOQ (100)": [(-inf, 0.5), (12, 12), (100, inf)],
    "ND<1|ND<2|ND<5|>5": [(-inf, 1), (-inf, 2), (-inf, 5), (5, inf)],
    "<5|>5|<10|>10|<20|>20": [each for j in (5, 10, 20) for each in [(-inf, j), (j, inf)]],
    "35 U/L|41 U/L": [(35, 35), (41, 41)],
    "-17|18-64|+65": ladder(-inf, 18, 65, inf),
    "~19|20~39|40~": ladder(-inf, 20, 40, inf),
    "18<|18-30|30 above": ladder(-inf, 18, 30, inf),
    "-10 to -5|-5 to 0|Below -10|-3": [(-10, -5), (-5, 0), (-inf, -10), (-3, -3)],
    "Under 25|Under 35|Under 45|45 or older": ladder(-inf, 25, 35, 45, inf),
    "Under 20|20s|30s|40s|50s or older": ladder(-inf, 20, 30, 40, 50, inf),
    "<10|10/49|50-99|100+": ladder(-inf, 10, 50, 100, inf),
    # Gaps
    "18-29|30-44|45-59": ladder(18, 30, 45, 60),
    "1-10|11-20|21-30|More than 30": ladder(1, 11, 21, 31, inf),
    "0-9|10-19|30-39": [(0, 10), (10, 20), (30, 40)],
    "0-1|1-2|3-4|4-5|5-6": [(0, 1), (1, 2), (3, 4), (4, 5), (5, 6)],
    "<1|1-2|3-5|5-10|10-20": ladder(-inf, 1, 3, 5, 10, 20),
    "Under 5|15-19|20-24": [(-inf, 5), (15, 20), (20, 25)],
    "Up to 10,000|10,001-20,000|30,001-40,000": [(-inf, 1e4), (1e4, 2e4), (3e4, 4e4)],
    "$10,000-$19,000|$20,000-$29,000|$30,000+": ladder(1e4, 2e4, 3e4, inf),
    "10-20|30-40|40-50": [(10, 20), (30, 40), (40, 50)],
    "Before 2011|2011-2015|2016-2020|After 2020": ladder(-inf, 2011, 2016, 2021, inf),
    "2.0-2.4|2.5-2.9|3.0-4.0": ladder(2, 2.5, 3, 4),
    "1-25%|26-50%|51-100%": ladder(1, 26, 51, 100),
    "[0, 10)|[11, 20)": [(0, 10), (11, 20)],
    # Single numbers
    "0|1|2-3|4+": ladder(0, 1, 2, 4, inf),
    "None|Once|2-3 times|4 or more times": ladder(0, 1, 2, 4, inf),
    "0 days|1 or 2 days|3 to 29 days|All 30 days": ladder(0, 1, 3, 30, 31),
    "No income|$1-$9,999|$10,000+": [(0, 0), (1, 1e4), (1e4, inf)],
    "1-49%|50-99%|100%": [(1, 50), (50, 100), (100, 100)],
    "No children|1 child|2 children|3 or more children": [(0, 0), (1, 1), (2, 2), (3, inf)],
    "10-20|20-30|25": [(10, 20), (20, 30), (25, 25)],
    # Not ladders
    "1-4|2-6|5-9": [(1, 4), (2, 6), (5, 9)],
    "<5|>3|<7|>9|<9": [(-inf, 5), (3, inf), (-inf, 7), (9, inf), (-inf, 9)],
    "£20,000-£24,999 p.a.|£22,000 - £26,000 + benefits|Up to £25,000 + bonus|£25,000 + car": [
        *[(20000, 24999), (22000, 26000), (-inf, 25000), (25000, 25000)]
    ],
    # Notes and numbering
    "$2 to $8 million (USD)|$20+ billion (USD)": [(2e6, 8e6), (2e10, inf)],
    "$60K-$90K (estimate)": [(6e4, 9e4)],
    "₹ 4,00,000 - 7,50,000 p.a.": [(4e5, 7.5e5)],
    "1. Under $10,000": [(-inf, 1e4)],
    "a. 0|b. 1-10|c. 11+": ladder(0, 1, 11, inf),
    "(1) Under $5,000|(2) $5,000-$9,999|(3) $10,000 and over": ladder(-inf, 5e3, 1e4, inf),
    "1 - Under 10k|2 - 10k-20k|3 - 20k+": ladder(-inf, 1e4, 2e4, inf),
    "1.18-24|2.25-34|3.35-44": ladder(18, 25, 35, 45),
    "Level 1 (0-9)|Level 2 (10-19)|Level 3 (20+)": ladder(0, 10, 20, inf),
    "Lower (<$30k)|Lower middle: $30k-$60k|Older, richer - $60k+": ladder(-inf, 3e4, 6e4, inf),
    "under_18|18_24|25_plus": ladder(-inf, 18, 25, inf),
    "... < 100|100 <= x < 500|... >= 500": ladder(-inf, 100, 500, inf),
    "1-2 times in the past 12 months|3+ times in the past 12 months": ladder(1, 3, inf),
    # Words for numbers, and units that convert
    "Less than a year|1 - 2 years|3 to 5 years|6 years and over": ladder(-inf, 1, 3, 6, inf),
    "Just me|2 to 9 employees|10 or more employees": ladder(1, 2, 10, inf),
    "Under 6 months|6 months - 1 year|1 - 2 years|2+ years": ladder(-inf, 0.5, 1, 2, inf),
    "Under half an hour|1/2 - 1 hour|One to 1½ hours|Over 1 hr 30 min": [
        *ladder(-inf, 0.5, 1, 1.5, inf)
    ],
    "Under 5'|5'0\" - 5'5\"|5 ft 6 in - 5'11\"|6'0\" or more": ladder(-inf, 60, 66, 72, inf),
    "0-500 m|500 m - 1 km|1-2 km|> 2 km": ladder(0, 0.5, 1, 2, inf),
    # Marks that only one style fits
    "R0 - R4 999|R5 000 - R9 999|R10 000+": ladder(0, 5e3, 1e4, inf),
    "<1,5|1,5-2,5|>2,5": ladder(-inf, 1.5, 2.5, inf),
    "<500|500-1.000|1.000-2.000": ladder(-inf, 500, 1e3, 2e3),
    # Laboratories
    "ND<5|<5 (ND)|12": [(-inf, 5), (-inf, 5), (12, 12)],
    "ND (0.5)|0.5 U|0.7 J|1.2|BDL(<0.1)": [(-inf, 0.5)] * 2 + [(0.7,) * 2, (1.2,) * 2, (-inf, 0.1)],
    "<20 copies/mL|1.2x10^5 copies/mL|>10⁷|350": [(-inf, 20), (12e4,) * 2, (1e7, inf), (350, 350)],
}


@pytest.mark.parametrize("labels", READ)
def test_columns_that_are_read(labels):
    assert parse(labels) == READ[labels]


def offered(error):
    """The ``labels=`` arguments that a message offers, ready to be pasted."""
    found = re.findall(r"labels=(\{.*?\})", str(error))
    return [ast.literal_eval(text) for text in found if not re.search("lower|limit", text)]


@pytest.mark.parametrize(
    ("labels", "cause", "right"),
    [
        ("$0 - $39,999|$40,000 - $79,999|80000", "much or more", ladder(0, 4e4, 8e4, inf)),
        ("17|18-24|25-34", "much or less", ladder(-inf, 17) + ladder(18, 25, 35)),
        ("20er|30er|40er", "decades", ladder(20, 30, 40, 50)),
        ("20代|30代|40代", "decades", ladder(20, 30, 40, 50)),
        ("30s|60s|90s", "decades", [(30, 30), (60, 60), (90, 90)]),
        ("18-24|25-34|35-44|<45", "do not settle", ladder(18, 25, 35, 45, inf)),
        ("1+|5+|10+", "same side", ladder(1, 5, 10, inf)),
        ("<21|21|26|31|36|40+", "even steps", ladder(-inf, 21, 26, 31, 36, 40, inf)),
        ("10 to under $20,000", "may or may not", [(1e4, 2e4)]),
        ("$600-2M", "may or may not", [(6e5, 2e6)]),
        ("<25|25-50|50,000-99,999", "do not settle", ladder(-inf, 25e3, 5e4) + ladder(5e4, 99999)),
        ("20-30|40-60k|50-70k", "do not settle", [(2e4, 3e4), (4e4, 6e4), (5e4, 7e4)]),
        (
            "<10|<20|<30|<40|40+|0-90",
            "another set",
            [*((-inf, j) for j in (10, 20, 30, 40)), (40, inf), (0, 90)],
        ),
        ("65-", "do not settle", [(65, inf)]),
        ("18-24|25-34|35+|99", "codes", [*ladder(18, 25, 35, inf), (99, 99)]),
    ],
)
def test_a_refusal_offers_the_right_reading(labels, cause, right):
    with pytest.raises(ValueError, match=cause) as error:
        parse(labels)
    assert right in [parse(labels, labels=choice) for choice in offered(error.value)]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("1 to 9 staff|10 to 49 staff|-9", r"'-9' \(1\), in row 2. They look like codes"),
        ("10 to 49 staff|50+ staff|-9", "codes"),
        ("$40K-$60K|$50K-$70K|$55K-$90K|-1", "codes"),
        ("10,000-19,999|20,000-29,999|3", "codes"),
        ("11-20|21-50|45296", "'45296'.*spreadsheet.*date"),
        ("11-20|21-50|51+|45296|45297", "spreadsheet"),
        ("<30 min|1-2|3+", "unit='hour'"),
        ("15-30 min|30-60 min|1-2|2-3", "unit='hour'"),
        ("Day 1-6|Week 1-3|Month 1-6", "mixes the units 'day', 'month', 'week'"),
        ("12|15|50*|60*", r"exact values.*'50\*'"),
        ("0-6M|6-12M|12-24M", "millions or months"),
        ("Under 15|Under 25|Under 35|Under 50|Under 75|50+|75+", "another set"),
        ("<$20,000|$20,000-$34,999|$35,000+|<20|20-35|35+", "far smaller scale"),
        ("<$20,000|$20,000-$34,999|$35,000+|1|2|3|4|5|6", "far smaller scale"),
        ("£35-£40|£28,000-£32,000|£30,000-£45,000|£50,000-£60,000", "far smaller scale"),
        (
            "Under 10|Under 20|Under 35|Under 50|50+"
            + "|0-15|15-30|30-60|60+|0-25|25-50|50-75|75+" * 3,
            "another set",
        ),
        ("0.5 U|1 U|5 U", "undetected or units"),
        ("0.5 (LOD)|1.3|17.2", r"exact values.*LOD"),
        ("None|18-24|25-34", "Cannot read.*'None'"),
        ("Never|Under 1 year ago|1-2 years ago", "Cannot read.*'Never'"),
        ("No answer|1-2|3-4", "Cannot read.*'No answer'"),
        ("No salary|$1-$9,999|$10,000+", "Cannot read.*'No salary'"),
        ("Loss of 1-5%|Gain of 1-5%|Gain of 6-10%", "Cannot read.*Loss"),
        ("menos de 10|10-20|20-30", "Cannot read.*menos"),
        ("7-9am|9-11am|1-3pm|3-5pm", "Cannot read"),
        ("12 (10-15)|14 (10-15)", "Cannot read"),
        (",=0.12|0.25|<=0.12", "Cannot read"),
        ("$10,00-$20,000|$20,000-$30,000|$30,000+", "decimal="),
        ("1.000-1.999|2.000-2.999|3.000+", "decimal="),
    ],
)
def test_columns_that_are_refused(labels, cause):
    with pytest.raises(ValueError, match=cause):
        parse(labels)


def test_unit_converts_and_names_the_unit_of_bare_numbers():
    assert parse("<30 min|1-2|2+", unit="hours") == [(-inf, 0.5), (1, 2), (2, inf)]
    assert parse("10-20 minutes|2-3 hours", unit="min") == [(10, 20), (120, 180)]
    assert parse("0-6M|6-12M|12-24M", unit="month") == ladder(0, 6, 12, 24)
    with pytest.raises(ValueError, match="mixes the units"):
        parse("1-2 kg|2-3 kg", unit="hour")
    with pytest.raises(ValueError, match="unit must be one of"):
        parse("1-2", unit="cubit")


@pytest.mark.parametrize(
    "label", ["<LOD", "ND", "n.d.", "Not detected", "BLQ", "Negative", "> ULOQ"]
)
def test_a_non_detect_without_its_limit_is_never_to_be_dropped(label):
    for call in (Intervals.parse, rs.turnbull):
        with pytest.raises(ValueError, match="censored") as error:
            call([label, "12", "Refused"])
        assert "na_values" not in str(error.value)
    assert parse(f"{label}|12", labels={label: (None, 5)}) == [(-inf, 5), (12, 12)]


def test_labels_gives_bounds_an_exact_value_or_other_text():
    labels = {"LOSS": (None, 0), "Even": 0, 7: "$10,000 or more", "unused": (1, 2), "x": None}
    read = Intervals.parse(["Loss", "even", "$1-$9,999", 7, "7", "x"], labels=labels)
    expected = [(-inf, 0), (0, 0), (1, 1e4), (1e4, inf), (1e4, inf), (np.nan, np.nan)]
    assert_array_equal(read, expected)
    for wrong in [{"a": (2, 1)}, {"a": (1, 2, 3)}, {"a": inf}, ["a"]]:
        with pytest.raises(ValueError, match="labels"):
            Intervals.parse(["a"], labels=wrong)


def test_exact_amounts_among_brackets_stay_as_typed():
    amounts = np.round(np.random.default_rng(0).lognormal(10, 1.5, 700))
    for count in (40, 300, 700):
        brackets = ["Under $10,000", "10 to under $20,000", "$20k-$29k", "$30k-$49k"]
        read = Intervals.parse([*brackets, *(f"${amount:,.0f}" for amount in amounts[:count])])
        assert list(read[:4]) == [(-inf, 1e4), (1e4, 2e4), (2e4, 29e3), (3e4, 49e3)]
        assert_array_equal(read[4:], np.column_stack([amounts[:count]] * 2))


def test_rounded_labels_of_a_dilution_series_share_their_edges():
    labels = np.repeat(["0.004", "0.008", "0.015", "0.03"], [10, 30, 40, 20])
    read = Intervals.parse(labels, dilution=2)
    assert sorted(set(read.transform(np.log2))) == ladder(-9, -8, -7, -6, -5)
    assert list(rs.turnbull(read).quantile([0.5])) == [(2**-7, 2**-6)]
    assert parse("0.12|0.125 S|<=0.06", dilution=2) == [(1 / 16, 1 / 8)] * 2 + [(-inf, 1 / 16)]
    assert parse("15.6|31.3|62.5|125", dilution=2) == ladder(*(125 / 2.0 ** np.arange(4, -1, -1)))


def test_the_reading_is_on_show():
    read = Intervals.parse(["30-44", "18-29", "Refused", "45+", "18-29"], na_values="Refused")
    kept = pickle.loads(pickle.dumps(read[1:].transform(np.log)))
    assert kept.reading == "3 labels read with gaps closed; '18-29' is [18, 30)"
    assert list(kept.brackets.index) == ["18-29", "30-44", "45+", "Refused"]
    assert_array_equal(kept.brackets, [[18, 30, 2], [30, 45, 1], [45, inf, 1], [np.nan, np.nan, 1]])
    assert "'year'" in Intervals.parse(["<6 months", "6 months-1 year", "1+ years"]).reading
    assert Intervals([1], [2]).reading is Intervals([1], [2]).brackets is None


POLL = [
    "Less than $10,000",
    *(f"{a} to under ${a + 10},000" for a in range(10, 90, 10)),
    "$90,000+",
]


@pytest.fixture(scope="module")
def poll():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    rung = np.minimum(np.exp(10.6 + 0.3 * x + 0.6 * rng.normal(size=400)) // 1e4, 9).astype(int)
    upper = np.where(rung < 9, 1e4 * (rung + 1), inf)
    return pd.DataFrame({"x": x, "income": np.array(POLL)[rung], "lo": 1e4 * rung, "hi": upper})


def test_a_fit_to_labels_is_the_fit_to_their_edges_and_says_so(poll):
    typed, bounds = (
        rs.LikelihoodRegressor(f"interval({left}) ~ x", family="lognormal").fit(poll)
        for left in ("income", "lo, hi")
    )
    assert_allclose(typed.params_, bounds.params_)
    assert "'10 to under $20,000' is [10000, 20000)" in typed.summary().facts["Brackets"]
    assert "Brackets" not in bounds.summary().facts


def read_after(fitted, new, options=""):
    frame = pd.DataFrame({"y": fitted.split("|") * 4})
    fit = rs.LinearRegressor(f"interval(y{options}) ~ 1").fit(frame)
    fit = pickle.loads(pickle.dumps(fit))
    return list(fit._recipe.target.read(pd.DataFrame({"y": new.split("|")})))


def test_new_rows_are_read_as_the_fitted_ones_were():
    for label, bounds in zip(POLL[1:3], ladder(1e4, 2e4, 3e4), strict=True):
        assert read_after("|".join(POLL), label) == [bounds]
    assert read_after("18-29|30-44|60+", "18-29") == [(18, 30)]
    assert read_after("18-29|30-44|60+", "45-59") == [(45, 60)]
    assert read_after("18-29|30-44|60+", "20-35|18-29|25-50") == [(20, 35), (18, 30), (25, 50)]
    assert read_after("<25|25-50K|50-100K", ">100") == [(1e5, inf)]
    months = "0-3 months|3-6 months|6-9 months|9-12 months"
    assert read_after("1-2 years|2-3 years|3+ years", months) == ladder(0, 0.25, 0.5, 0.75, 1)
    assert read_after("a|1-2|2-3", "a", ", labels={'a': (None, 1)}") == [(-inf, 1)]
    with pytest.raises(ValueError, match=r"not in the fitted data.*'50-100K'"):
        read_after("<10|10-25|25-50", "50-100K")
    with pytest.raises(ValueError, match=r"'999' \(1\), in row 1\. They look like codes"):
        read_after("18-29|30-44|60+", "18-29|999")


def test_a_saved_target_reads_as_it_was_fitted():
    frame, formula = pd.DataFrame({"y": ["18-29", "30-44", "45+"]}), "interval(y) ~ 1"
    fitted, loaded, first_format = (FormulaTarget(formula, frame) for _ in range(3))
    fitted.read(frame)
    loaded.recall(json.loads(json.dumps(fitted.memory())))
    assert list(loaded.read(frame[:1])) == [(18, 30)]
    first_format.recall({"labels": list(frame["y"])})  # fitted when gaps stayed open
    assert list(first_format.read(frame[:1])) == [(18, 29)]


@pytest.mark.parametrize(
    ("left", "bounds"),
    [
        ("np.log2(interval(income))", "np.log2(lo), np.log2(hi)"),
        ("log(interval(lo, hi))", "np.log(lo), np.log(hi)"),
        ("I(interval(`in come`) / 1000)", "low / 1000, hi / 1000"),
        ("np.sqrt(size * interval(lo, hi))", "np.sqrt(size * lo), np.sqrt(size * hi)"),
    ],
)
def test_a_function_of_intervals_on_the_left_of_a_formula(poll, left, bounds):
    frame = poll.assign(size=1 + poll.index % 3, low=poll["lo"].replace(0, -inf))
    frame["in come"] = frame["income"]
    fit, expected = (
        rs.LikelihoodRegressor(f"{y} ~ x").fit(frame) for y in (left, f"interval({bounds})")
    )
    assert_allclose(fit.params_, expected.params_, rtol=1e-9)
    assert fit.score(frame[:1]) == pytest.approx(expected.score(frame[:1]), nan_ok=True)
    with pytest.raises(ValueError, match="increasing"):
        rs.LikelihoodRegressor("I(-interval(lo, hi)) ~ x").fit(frame)


def test_a_dilution_series_is_not_read_as_exact_values():
    column = ["<=2", "4", "8", ">8"] * 3
    with pytest.raises(ValueError, match="Pass dilution=2") as refusal:
        Intervals.parse(column)
    given = ast.literal_eval(str(refusal.value).split("labels=")[1].rstrip("."))
    assert Intervals.parse(column, labels=given).exact.tolist()[:4] == [False, True, True, False]
    assert Intervals.parse(column, dilution=2).lower[1:4].tolist() == [2, 4, 8]
    for others in (["1", "2", "4+"], ["<2", "4", "6", "8"], ["0", "1", "2", "4+"]):
        assert Intervals.parse(others * 9).exact.sum() == 9 * (len(others) - 1)
