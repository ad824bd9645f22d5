"""Real files, saved again as people and spreadsheets save them, and read with pandas."""

import csv
import datetime
import io

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

NON_ANSWERS = ["Refused", "No answer", "Not applicable", "Don't know"]
FORMULAS = {
    "bcdeter": "interval(lower, upper) ~ treat",
    "bwages": "wage ~ educ + exper",
    "gss_income": f"interval(rincome, na_values={NON_ANSWERS}) ~ age + tvhours",
    "household_income_poll": "interval(household_income, na_values='Prefer not to answer') ~ age",
    "kakadu": "interval(lower, upper, na_values=999) ~ np.log(income) + sex + schooling",
    "mic_ecoli": "interval(coa_mic, dilution=2) ~ blatem_buj2b + mlst_cat",
    "ucla_gpa_targets": "interval(lgpa, ugpa) ~ 1",
}


@pytest.fixture(params=FORMULAS)
def name(request):
    return request.param


@pytest.fixture
def frame(shared_data, name):
    return pd.read_csv(shared_data / "intervals" / f"{name}.csv")


def fit(name, frame):
    model = rs.LikelihoodRegressor(FORMULAS[name], family="lognormal", missing="drop")
    return model.fit(frame).params_


def saved(frame, before="", read=None, **options):
    text = before + frame.to_csv(index=False, **options)
    return pd.read_csv(io.BytesIO(text.encode()), **(read or {}))


def retyped(frame, change):
    return frame.map(lambda cell: change(cell) if isinstance(cell, str) else cell)


def test_harmless_changes_give_the_same_fit(name, frame):
    european = {"sep": ";", "decimal": ","}
    for other in [
        saved(frame, "\ufeff", lineterminator="\r\n", quoting=csv.QUOTE_ALL),
        saved(frame, read=european, **european),
        saved(frame, read={"dtype_backend": "pyarrow"}, na_rep="#N/A"),
        saved(frame.reindex(range(len(frame) + 3))),  # empty rows below the table
        saved(retyped(frame, lambda cell: f" {cell}\u00a0")),
        saved(retyped(frame, lambda cell: cell.replace("-", "–").replace("'", "’"))),
        saved(retyped(frame, lambda cell: cell.replace("<=", "≤").replace(" to ", " TO "))),
    ]:
        assert_allclose(fit(name, other), fit(name, frame), rtol=1e-9)


def test_a_misread_layout_is_named(name, frame):
    title = "Survey of 2020" + "," * (frame.shape[1] - 1) + "\n"
    for other, cause in [
        (saved(frame, sep=";", quoting=csv.QUOTE_NONE, read={"sep": "\t"}), "sep=';'"),
        (saved(frame, title), "skiprows="),
        (saved(frame.rename(columns=str.upper)), "Did you mean '[A-Z]"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fit(name, other)


@pytest.mark.parametrize("mark", ["#DIV/0!", "#REF!", ".", "-", "?", "n.a."])
def test_a_mark_for_a_missing_number_does_not_make_a_factor(mark):
    frame = pd.DataFrame({"educ": [1, 2, 3, mark] * 5, "y": range(20)})
    with pytest.raises(ValueError, match="'educ' is text but looks numeric") as error:
        rs.LinearRegressor("y ~ educ").fit(saved(frame))
    assert repr(mark) in str(error.value)


def test_numbered_levels_beside_a_word_are_a_factor():
    frame = pd.DataFrame({"rooms": [1, 2, "3+", "other"] * 5, "y": range(20)})
    assert len(rs.LinearRegressor("y ~ rooms").fit(saved(frame)).coef_) == 3


@pytest.mark.parametrize("date", ["02-Jan", "Oct-20", "1/2/2020", datetime.datetime(2020, 1, 2)])
def test_brackets_that_became_dates_are_named(date):
    with pytest.raises(ValueError, match=r"in row 1\b.*into dates"):
        rs.Intervals.parse(["20-50", date, "50+"])
