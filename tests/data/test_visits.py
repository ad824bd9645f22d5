"""From a table of visits to intervals."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import inf, nan

import ritstats as rs

read = partial(rs.intervals_from_visits, id="id", time="time", event="event")
DATED = pd.DataFrame(
    {
        "id": ["b", "a ", "a", "b", "a"],
        "arm": ["new", "old", "old", "new", None],
        "weight": [70, 61, 62, 71, 60],
        "start": [None, "2024-01-01", None, "2023-12-25", None],
        "time": ["2024-02-26", "2024-01-15", "2024-03-11", "2024-01-08", ""],
        "event": ["neg", " Negative", "POSITIVE", "no", None],
    }
)


def one_subject(times, events, **options):
    visits = {"id": [7] * len(times), "time": times, "event": events}
    return tuple(read(visits, **options).loc[7, ["lower", "upper"]])


def test_random_visits_give_the_tightest_interval_around_the_event():
    rng = np.random.default_rng(0)
    truth, subject, time = (
        rng.exponential(5, 200),
        rng.integers(0, 200, 900),
        rng.uniform(-2, 9, 900),
    )
    event = np.where(rng.random(900) < 0.2, nan, time >= truth[subject])
    found = read(
        {"id": subject, "time": time + 100 * subject, "event": event}, origin=100 * subject
    )
    assert list(found.index) == sorted(set(subject))
    for each, (lower, upper) in found.iterrows():
        seen = time[(subject == each) & ~np.isnan(event)]
        expected = max([0, *seen[seen < truth[each]]]), min([inf, *seen[seen >= truth[each]]])
        assert (lower, upper) == pytest.approx(expected)


def as_dates(convert):
    return DATED.assign(**{c: convert(pd.to_datetime(DATED[c])) for c in ("start", "time")})


@pytest.mark.parametrize(
    "visits",
    [
        DATED,
        DATED.astype("category").set_axis([3, 3, 1, 0, 2]),
        as_dates(lambda dates: dates),
        as_dates(lambda dates: dates.dt.date),
        as_dates(lambda dates: dates.dt.tz_localize("Asia/Tokyo")),
        as_dates(lambda dates: dates - pd.Timestamp("2020-01-01")),
        as_dates(lambda dates: dates).convert_dtypes(dtype_backend="pyarrow"),
        pl.from_pandas(as_dates(lambda dates: dates)).with_columns(pl.col("time").dt.date()),
    ],
)
def test_dates_in_any_form(visits):
    found = read(visits, origin="start", unit="weeks")
    assert list(found) == ["lower", "upper", "arm", "start"]
    assert found.iloc[:, :3].to_numpy().tolist() == [[2, 10, "old"], [9, inf, "new"]]


def test_one_origin_for_all():
    for origin in ("2024-01-01", pd.Timestamp(2024, 1, 1), np.datetime64("2024-01-01")):
        assert read(DATED, origin=origin)["lower"].tolist() == [14, 56]
    assert read(DATED, origin=origin, unit="year").loc["a", "upper"] == 70 / 365.25
    assert one_subject(["2001", "2004"], ["-", "+"], origin=2000) == (1, 4)


@pytest.mark.parametrize(
    ("times", "events", "first", "last"),
    [
        ([1, 2, 3, 4, 5], [0, 1, 0, 1, 1], (1, 2), (3, 4)),
        ([1, 2, 3], [0, 1, 0], (1, 2), (3, inf)),
        ([1, 2, 2], [0, 1, 0], (1, 2), (2, inf)),
    ],
)
def test_a_negative_visit_after_a_positive_one(times, events, first, last):
    with pytest.raises(ValueError, match=r"negative result follows.*subject 7\. .*on_reversal"):
        one_subject(times, events)
    assert one_subject(times, events, on_reversal="first") == first
    assert one_subject(times, events, on_reversal="last") == last


def test_visits_that_say_nothing():
    assert one_subject([-2, 3, nan], [0, 1, nan]) == (0, 3)
    assert one_subject([-2, 3], [False, None]) == (0, inf)


def test_an_exact_time_counts_if_it_is_the_first_event():
    assert one_subject([3, 5], [0, 1], exact=[False, True]) == (5, 5)
    assert one_subject([3, 5, 8], [0, 1, 1], exact=[False, False, True]) == (3, 5)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"origin": None}, "holds dates, so pass origin="),
        ({}, {"origin": 0}, "time holds dates, but origin holds numbers"),
        ({}, {"origin": "strat"}, "Did you mean 'start'"),
        ({}, {"origin": "2024-06-01"}, "at or before the origin for subject 'a'"),
        ({}, {"origin": "time"}, "differs between visits for subjects 'a', 'b'"),
        ({}, {"origin": pd.Timestamp("2023-01-01", tz="UTC")}, "time zone"),
        ({}, {"unit": "M"}, "unit must be one of"),
        ({"start": ["2024-01-01", *[None] * 4]}, {}, "origin is missing for subject 'a'"),
        ({"time": "03/04/2024"}, {}, "'03/04/2024' in rows 0, 1.*format="),
        ({"time": 3, "start": 0}, {"unit": "month"}, "unit= is for dates"),
        ({"event": 0}, {}, "result but no time for subject 'a'"),
        ({"event": [1, 2, 1, 1, 1]}, {}, "got 2 in row 1"),
        ({"event": ["yes", "-", "no", "no", ""]}, {}, "got '-' in row 1"),
        ({"id": ["a", None, "a", "b", "b"]}, {}, "id is missing in row 1"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(ValueError, match=message):
        read(DATED.assign(**changes), **{"origin": "start"} | options)


def test_exact_events_leave_the_censored_as_they_are():
    visits = {"id": [1, 1, 2, 2], "t": [3, 5, 3, 6], "event": [0, 1, 0, 0], "died": [0, 1, 0, 0]}
    found = rs.intervals_from_visits(visits, "id", "t", "event", exact="died")
    assert found.to_numpy().tolist() == [[5, 5], [6, np.inf]]
