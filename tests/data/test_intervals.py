import pickle

import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

from ritstats import Intervals
from ritstats.data.target import as_intervals


def test_row_kinds():
    rows = Intervals([nan, 50, 100, 7, nan, -inf, 1], [50, 100, pd.NA, 7, None, inf, 1 + 2**-52])
    assert_array_equal(rows.lower, [-inf, 50, 100, 7, nan, -inf, 1])
    assert_array_equal(rows.upper[:6], [50, 100, inf, 7, nan, inf])
    assert list(rows.count_kinds().values()) == [1, 2, 1, 1, 1, 1]
    assert_array_equal(rows.midpoint[:4], [nan, 75, nan, 7])


@pytest.mark.parametrize(
    ("lower", "upper", "cause"),
    [
        ([0, inf], [1, inf], r"\+inf in row 1"),
        ([0, nan], [1, -inf], "-inf in row 1"),
        ([0, 1], [1], r"\(2,\).*\(1,\)"),
        ([[0, 1]], [[1, 2]], "one column"),
        (["1,000"], [2000], "'1,000' in row 0"),
        (pd.to_timedelta([1], "D"), [2], "durations"),
    ],
)
def test_bad_bounds(lower, upper, cause):
    with pytest.raises(ValueError, match=cause):
        Intervals(lower, upper)


def test_bounds_are_a_private_read_only_copy():
    lower = np.array([nan, 1])
    rows = Intervals(lower, [2, 2])
    assert np.isnan(lower[0])
    with pytest.raises(ValueError, match="read-only"):
        rows.lower[1] = 5


def test_a_masked_bound_is_open():
    assert Intervals([1], np.ma.masked_equal([999], 999)).upper[0] == inf


@pytest.mark.parametrize(
    ("closed", "held"),
    [("right", [0, 1, 1]), ("left", [1, 0, 1]), ("both", [1, 1, 1]), ("neither", [0, 0, 1])],
)
def test_closed(closed, held):
    assert_array_equal(Intervals([0, 0, 5], [1, 1, 5], closed)[:].contains([0, 1, 5]), held)


def test_codes_equal_pandas_cut():
    cut = pd.cut(pd.Series([1, 15, 99, nan]), [0, 10, 20, inf])
    rows = Intervals.from_codes(cut.cat.codes, [0, 10, 20, inf])
    assert_array_equal(rows, [[0, 10], [10, 20], [20, inf], [nan, nan]])
    for codes in ([3], [0.5], [-2]):
        with pytest.raises(ValueError, match="0 to 2"):
            Intervals.from_codes(codes, [0, 10, 20, inf])
    with pytest.raises(ValueError, match="increasing"):
        Intervals.from_codes([0], [0, 0, 1])


def test_bids():
    assert list(Intervals.from_bids([5, 5], [" Yes", "NO"])) == [(5, inf), (-inf, 5)]
    rows = Intervals.from_bids([[5, 9], [5, nan], [5, 2]], [[True, False], [1, None], [None, None]])
    assert_array_equal(rows, [[5, 9], [5, inf], [nan, nan]])
    for bids, answers, cause in [
        ([[5, 2]], ["yn"], "contradict each other in row 0"),
        ([5], [2], "yes/no"),
        ([nan], ["y"], "no finite bid"),
        ([[5, 9]], ["yes"], "up to 2 letters"),
        ([5, 6], ["y"], "shape"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Intervals.from_bids(bids, answers)


def test_real_bids(shared_data):
    park = pd.read_csv(shared_data / "intervals/natural_park.csv")
    second = park["bidh"].where(park["answers"].str[0] == "y", park["bidl"])
    rows = Intervals.from_bids(np.column_stack([park["bid1"], second]), park["answers"])
    ladder = np.column_stack(
        [np.full(312, -inf), park[["bidl", "bid1", "bidh"]], np.full(312, inf)]
    )
    step = park["answers"].map({"nn": 0, "ny": 1, "yn": 2, "yy": 3}).to_numpy()[:, None]
    assert_array_equal(rows, np.take_along_axis(ladder, step + np.array([0, 1]), axis=1))


@pytest.mark.parametrize(
    ("name", "columns", "kinds"),
    [
        ("bcdeter", ["lower", "upper"], {"exact": 2, "bounded": 56, "open above": 37}),
        ("kakadu", ["lower", "upper"], {"bounded": 1827}),
        ("ucla_gpa_targets", ["lgpa", "ugpa"], {"bounded": 30}),
        (
            "mmit/neuroblastomaProcessed/targets",
            slice(None),
            {"open below": 573, "open above": 2845},
        ),
    ],
)
def test_real_bounds(name, columns, kinds, shared_data):
    bounds = pd.read_csv(shared_data / f"intervals/{name}.csv").loc[:, columns]
    found = Intervals(bounds.iloc[:, 0], bounds.iloc[:, 1]).count_kinds()
    assert {kind: count for kind, count in found.items() if count} == kinds


def test_transform():
    rows = Intervals([-inf, 0, 4, nan], [2, 8, inf, nan], "left")
    logged = rows.transform(np.log2)
    assert_array_equal(logged, [[-inf, 1], [-inf, 3], [2, inf], [nan, nan]])
    assert logged.closed == "left"
    assert rows.transform(np.exp).lower[0] == 0
    with pytest.raises(ValueError, match=r"no value at -1\.0, in row 0"):
        Intervals([-1], [1]).transform(np.log)
    with pytest.raises(ValueError, match="increasing"):
        Intervals([1, 2], [1, 2]).transform(np.negative)


def test_one_number_serves_every_row():
    assert list(Intervals([1, 2, 3], inf)) == [(1, inf), (2, inf), (3, inf)]
    assert list(Intervals(None, pd.Series([1, 2]))) == [(-inf, 1), (-inf, 2)]
    assert list(Intervals(np.array(0), [1, nan])) == [(0, 1), (0, inf)]
    assert list(Intervals(1, 2)) == [(1, 2)]


LABELS = pd.Index(["c", "a", "b"])
CODES = pd.Series([0, 1, 2], LABELS)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Intervals(CODES, [5, 5, 5]),
        lambda: Intervals(-1, CODES),
        lambda: Intervals.parse(pd.Series(["1-2", "2-3", "3+"], LABELS)),
        lambda: Intervals.from_codes(CODES, [0, 1, 2, 3]),
        lambda: Intervals.from_bids([4, 5, 6], CODES > 0),
        lambda: as_intervals(CODES),
        lambda: as_intervals(pd.cut(CODES, 2)),
        lambda: as_intervals(pd.DataFrame({"lo": CODES, "hi": CODES + 1})),
    ],
)
def test_the_index_of_pandas_input_is_remembered(make):
    rows = pickle.loads(pickle.dumps(make().transform(np.exp)))
    assert rows.index.equals(LABELS)
    assert rows.to_frame().index.equals(LABELS)
    for chosen, labels in [(1, "a"), ([2, 0], "bc"), (slice(1, 3), "ab"), (CODES > 0, "ab")]:
        assert "".join(rows[chosen].index) == labels
    assert len(rows[[]].index) == 0
    assert rows.with_index(None).index is None
    assert rows.index is not None


def test_other_input_has_no_index():
    assert Intervals([1], [2]).index is None
    assert Intervals.parse(["1-2"])[:1].index is None
    assert as_intervals({"lo": [1.5], "hi": [2.5]}).index is None
