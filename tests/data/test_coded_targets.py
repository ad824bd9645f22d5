"""Bracket codes and event flags are read for what they are, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import ritstats as rs
from ritstats import Intervals

EDGES = [-inf, 10_000, 20_000, 50_000, 75_000, inf]
INCOME = ["Under $10,000", "10 to under $20,000", "$20,000-$49,999", "$50,000-$74,999", "$75,000+"]
VALUE_LABELS = {
    "income": {**dict(enumerate(INCOME, 1)), 98: "Don't know", 99: "Refused"},
    "age": {89: "89 or older", 98: "Don't know"},
}
NON_ANSWERS = ["Refused", "Don't know"]


@pytest.fixture(scope="module")
def coded():
    """Nobody is in the top bracket, and only some ages have a label."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"income": rng.choice([1, 2, 3, 4, 98, 99], 60), "x": rng.normal(size=60)})
    return frame.assign(age=[89, 98, *rng.integers(18, 89, 58)]).astype(float)


@pytest.fixture(scope="module")
def files(coded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    pyreadstat.write_sav(coded, folder / "a.sav", variable_value_labels=VALUE_LABELS)
    coded.to_stata(folder / "a.dta", value_labels=VALUE_LABELS, write_index=False)
    return folder / "a.sav", folder / "a.dta"


READERS = {
    "read_stata": lambda sav, dta: pd.read_stata(dta),
    "read_spss": lambda sav, dta: pd.read_spss(sav),
    "read_spss, codes": lambda sav, dta: pd.read_spss(sav, convert_categoricals=False),
    "read_sav": lambda sav, dta: pyreadstat.read_sav(sav, apply_value_formats=True)[0],
    "read_dta": lambda sav, dta: pyreadstat.read_dta(dta, apply_value_formats=True)[0],
}


def fit(left, frame):
    return rs.LikelihoodRegressor(f"{left} ~ x", missing="drop").fit(frame)


def truth(coded):
    return Intervals.from_codes(coded["income"].where(coded["income"] < 98), EDGES, first=1)


@pytest.mark.parametrize("reader", READERS)
def test_value_labels_are_read_and_never_fitted_as_numbers(coded, files, reader):
    frame = READERS[reader](*files)
    assert_array_equal(Intervals.parse(frame["income"], NON_ANSWERS), truth(coded))
    expected = rs.LikelihoodRegressor(missing="drop").fit(coded[["x"]], truth(coded)).params_
    assert_allclose(fit(f"interval(income, na_values={NON_ANSWERS})", frame).params_, expected)
    ages = Intervals.parse(frame["age"], NON_ANSWERS)
    assert_array_equal(ages[:3], [[89, inf], [nan, nan], [coded["age"][2]] * 2])
    for name in ("income", "age"):
        with pytest.raises(ValueError, match=r"Cannot read.*Don't know"):
            Intervals.parse(frame[name])
        with pytest.raises(ValueError, match=r"Intervals\.parse"):
            fit(name, frame)
        with pytest.raises(ValueError, match=r"Intervals\.parse"):
            rs.LinearRegressor().fit(frame[["x"]], frame[[name]])


def test_codes_whose_labels_are_in_attrs(coded, files):
    frame = READERS["read_spss, codes"](*files)
    for left in ["np.log(income)", "I(income)", "interval(income, income + 1)"]:
        with pytest.raises(ValueError, match=r"value labels.*from_codes"):
            fit(left, frame)
    assert_array_equal(Intervals.parse(frame["income"], na_values=[98, 99]), truth(coded))
    assert "$75,000+" in Intervals.parse(frame["income"], NON_ANSWERS).brackets.index
    with pytest.raises(ValueError, match=r"0 \(\d+\).*look like codes"):
        Intervals.parse(frame["income"] - 1, na_values=[97, 98])
    fit("age", frame[2:])  # no row has a labelled code
    del frame.attrs["variable_value_labels"]["income"]
    assert_allclose(fit("income", frame).params_, fit("income", coded).params_)


def test_codes_whose_labels_stayed_in_the_file(coded, files):
    frame, meta = pyreadstat.read_sav(files[0])
    with pytest.raises(ValueError, match=r"look like codes.*meta\.variable_value_labels"):
        fit("interval(income)", frame)
    read = Intervals.parse(
        frame["income"], NON_ANSWERS, labels=meta.variable_value_labels["income"]
    )
    assert_array_equal(read, truth(coded))


def test_a_code_that_lacks_its_label():
    column = pd.Categorical(["18-24", "25-34", 3, "45+"])
    with pytest.raises(ValueError, match=r"3 \(1\), in row 2\. They look like codes"):
        Intervals.parse(column)


def test_an_unused_category_helps_but_does_no_harm():
    column = pd.Categorical(INCOME[1:2], categories=[*INCOME, "Refused", "45296"])
    assert list(Intervals.parse(column)) == [(10_000, 20_000)]
    assert list(Intervals.parse(pd.Categorical(["1-2"], ["1-2", "3-4 kg", "$5+"]))) == [(1, 2)]


@pytest.mark.parametrize("start", [0, 1])
def test_an_ordered_categorical_of_codes(coded, start):
    frame = coded[coded["income"] < 98]
    frame = frame.assign(code=pd.Categorical(frame["income"] - 1 + start, ordered=True))
    for left in ["code", "interval(code)"]:
        with pytest.raises(ValueError, match=r"ordered categorical.*from_codes"):
            fit(left, frame)
    edges = "[-np.inf, 10000, 20000, 50000, 75000, np.inf]"
    model = fit(f"interval(code, edges={edges}{', first=1' * start})", frame)
    assert_allclose(model.params_, rs.LikelihoodRegressor().fit(frame[["x"]], truth(frame)).params_)
    upper = frame[frame["income"] > 1]
    assert model.score(upper) == model.score(upper, truth(upper))


def test_codes_from_1_are_never_shifted():
    for codes, cause in [([1, 2, 2], "first=0 or first=1"), ([1, 2, 3], "pass first=1")]:
        with pytest.raises(ValueError, match=cause):
            Intervals.from_codes(codes, [0, 10, 20, inf])
    assert list(Intervals.from_codes([1, 2], [0, 10, 20, inf], first=1)) == [(0, 10), (10, 20)]
    assert list(Intervals.from_codes([1, 2], [0, 10, 20, inf], first=0)) == [(10, 20), (20, inf)]
    with pytest.raises(ValueError, match="1 to 3; got 0"):
        Intervals.from_codes([0, 1], [0, 10, 20, inf], first=1)


def test_status_follows_the_codes_of_surv():
    # The meaning of each code is that in the help page of survival::Surv, for type = "interval".
    read = Intervals.from_status([5, 6, 7, 8, 9, nan], [0, 1, 2, 3, nan, 1], [1, 1, 1, 9, 1, 1])
    assert_array_equal(read, [[5, inf], [6, 6], [-inf, 7], [8, 9], [nan, nan], [nan, nan]])
    assert read.closed == "right"
    assert list(Intervals.from_status([5, 6], [False, True])) == [(5, inf), (6, 6)]
    assert list(Intervals.from_status([5, 6], [1, 2], time2=[5, 6])) == [(5, 5), (-inf, 6)]
    for arguments, cause in [
        (([5, 6], [1, 2]), "status == 2"),
        (([0, 1], [5, 6]), "order of the arguments"),
        (([5, 6], [0, 3]), "time2 is missing in row 1"),
        (([0, 2], [0, 1], [5, 6]), "time of entry"),
        (([5, 6], [1]), "differ in length"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Intervals.from_status(*arguments)


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    x, follow_up = rng.normal(size=80), rng.uniform(2, 30, 80)
    event = 2 + np.exp(2 + x / 2) * rng.exponential(size=80)
    return pd.DataFrame({"x": x, "t": np.minimum(event, follow_up), "d": event < follow_up})


@pytest.mark.parametrize("recode", [lambda d: d, lambda d: d * 1.0, lambda d: d + 1])
@pytest.mark.parametrize("order", [["d", "t"], ["t", "d"]])
def test_a_flag_and_a_time_are_never_bounds(trial, recode, order):
    frame = trial.assign(d=recode(trial["d"]))
    pair = frame[order]
    forms = [pair, pair.to_numpy(float), pair.to_records(index=False), pl.from_pandas(pair)]
    for target in [*forms, list(zip(*pair.to_numpy(float).T, strict=True))]:
        with pytest.raises(ValueError, match=r"from_status\(time, status\)"):
            rs.LikelihoodRegressor().fit(frame[["x"]], target)
    with pytest.raises(ValueError, match="from_status"):
        fit(f"interval({', '.join(order)})", frame)
    with pytest.raises(ValueError, match="from_status"):
        Intervals(*(frame[name].rename({"d": "status"}.get(name)) for name in order))


def test_the_advice_for_a_flag_gives_the_right_fit(trial):
    bounds = trial.assign(hi=trial["t"].where(trial["d"]))
    expected = fit("interval(t, hi)", bounds).params_
    with pytest.raises(ValueError, match=r"interval\(time, status=event\)"):
        fit("Surv(t, d)", trial)
    assert_allclose(fit("interval(t, status=d)", trial).params_, expected)
    assert_allclose(fit("interval(t, status=d + 1 == 2)", trial).params_, expected)


def test_real_bounds_that_start_at_0_and_1(trial):
    for lower, upper in [([0, 1], [1, inf]), ([0, 1, 0, 1], [1, 2, 2, 3]), ([0] * 9, range(1, 10))]:
        assert rs.turnbull(np.column_stack([lower, upper])).probability.sum() == pytest.approx(1)
    frame = trial.assign(d=trial["d"] * 1.0)
    stated = rs.LinearRegressor("interval(d, t, closed='right') ~ x").fit(frame)
    direct = rs.LinearRegressor().fit(frame[["x"]], Intervals(frame["d"], frame["t"]))
    assert_allclose(stated.params_, direct.params_)
