"""Files that were joined: one label in two types or spellings, and a second file's habits."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import ritstats as rs

rng = np.random.default_rng(0)
CLEAN = pd.DataFrame({"firm": np.arange(120) % 12, "x": rng.normal(size=120)})
CLEAN["lo"] = np.floor(CLEAN["x"] + rng.normal(size=120))
CLEAN["hi"] = CLEAN["lo"] + 1
FIRST, SECOND = CLEAN[:60], CLEAN[60:]
NAMES = "Firm " + CLEAN["firm"].astype(str)
JOINED = {
    "types": pd.concat([FIRST, SECOND.astype({"firm": str})]),
    "padding": pd.concat([FIRST, SECOND.assign(firm=SECOND["firm"].map("{:03}".format))]),
    "floats": pd.concat([FIRST, SECOND.astype({"firm": float})], keys=[0, 1]).assign(
        firm=[*FIRST["firm"].astype(str), *SECOND["firm"].astype(float).astype(str)]
    ),
    "case": CLEAN.assign(firm=NAMES.where(CLEAN.index < 60, NAMES.str.upper())),
}
Y, ML = "interval(lo, hi)", rs.LikelihoodRegressor
USES = {
    "cluster": lambda df: ML(f"{Y} ~ x").fit(df, cluster="firm"),
    "design": lambda df: ML(f"{Y} ~ x").fit(df, design=rs.SurveyDesign(cluster="firm")),
    "C": lambda df: ML(f"{Y} ~ C(firm)").fit(df),
    "over": lambda df: ML(f"{Y} ~ x").fit(df).margins("mean", over="firm"),
    "describe": lambda df: rs.describe(f"{Y} ~ firm", df, "median"),
    "turnbull": lambda df: rs.turnbull(f"{Y} ~ firm", df),
    "strata": lambda df: rs.SemiparametricRegressor(f"{Y} ~ x + strata(firm)").fit(df),
    "visits": lambda df: rs.intervals_from_visits(df.assign(t=1, no=0), "firm", "t", "no"),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("how", JOINED)
def test_one_group_is_never_counted_as_two(how, use):
    with pytest.raises(ValueError, match="differ only in type"):
        USES[use](JOINED[how])


def test_the_category_dtype_is_taken_at_its_word():
    fit = USES["cluster"](JOINED["case"].astype({"firm": "category"}))
    assert fit.summary().facts["Clusters"].startswith("24")


@pytest.mark.parametrize("use", ["cluster", "design", "C", "over", "describe"])
def test_nor_where_each_partition_has_one_spelling(use):
    with pytest.raises(ValueError, match="differ only in type"):
        USES[use](dd.from_pandas(JOINED["case"], npartitions=2))


def test_numbers_in_one_file_and_text_in_another_are_not_missing(tmp_path):
    FIRST.to_parquet(tmp_path / "a.parquet")
    SECOND.astype({"firm": str}).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(ValueError, match="numbers here and text in other partitions"):
        ML(f"{Y} ~ C(firm)", missing="drop").fit(dd.read_parquet(tmp_path))


def test_few_columns_of_a_parquet_folder_keep_its_partitions(tmp_path):
    wide = CLEAN.assign(**{f"other{j}": 0.0 for j in range(12)})
    dd.from_pandas(wide, npartitions=4).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    lazy, whole = (ML(f"{Y} ~ x").fit(each) for each in (frame, CLEAN))
    for options in {"over": "firm"}, {"at": {"x": [0, 1]}}:
        pd.testing.assert_frame_equal(lazy.margins(**options), whole.margins(**options), rtol=1e-6)
    found = lazy.predict_probability(frame, lower=frame["lo"]).compute()
    np.testing.assert_allclose(found, whole.predict_probability(CLEAN, lower=CLEAN["lo"]))
    found = lazy.impute(frame, y=frame[["lo", "hi"]]).compute()
    np.testing.assert_allclose(found, whole.impute(CLEAN))


def test_dates_typed_as_one_number_are_dates():
    visits = {"id": [1, 1], "start": 20201215, "date": [20201231, 20210115], "seen": [0, 1]}
    found = rs.intervals_from_visits(pd.DataFrame(visits), "id", "date", "seen", "start")
    assert found.loc[1, ["lower", "upper"]].tolist() == [16, 31]


def test_a_column_that_only_starts_like_the_replicates_is_not_one():
    weights = {f"w{j}": 1 + rng.random(120) for j in ["", 1, 2, 3, 4, 2020]}
    design = rs.SurveyDesign("w", replicate_weights="w", replicate_type="bootstrap")
    with pytest.raises(ValueError, match="also matches 'w2020'"):
        ML(f"{Y} ~ x").fit(CLEAN.assign(**weights), design=design)


@pytest.mark.parametrize("odd", ["999", "1.5"])
def test_a_value_off_a_dilution_series_is_refused(odd):
    column = ["<=1", "2", "4", "8", "16", ">16"] * 5 + [odd]
    with pytest.raises(ValueError, match="Pass dilution=2"):
        rs.Intervals.parse(column)
    with pytest.raises(
        ValueError, match=f"not steps of the 2-fold series through 1: '{odd}'"
    ) as error:
        rs.Intervals.parse(column, dilution=2)
    assert ("{'1.5': (1, 2)}" in str(error.value)) == (odd == "1.5")


def test_each_wave_extrapolates_from_its_own_top_bracket():
    y, wave = rng.lognormal(0, 0.8, 2000), np.arange(2000) % 2
    ends = [rs.simulate.brackets(y, [0, 0.5, 1, top, np.inf]).to_numpy() for top in (2, 8)]
    df = pd.DataFrame(np.where(wave[:, None], ends[1], ends[0]), columns=["lo", "hi"])
    df["wave"] = wave
    fit = ML(f"{Y} ~ wave", family="lognormal").fit(df)
    first = pd.DataFrame({"wave": [0]})
    share = 1 - fit.predict_mean(first, 2) / fit.predict_mean(first)
    assert fit.margins("mean", over="wave")["extrapolated"][0] == pytest.approx(share[0])
    assert "2 to 8, an estimate is an extrapolation" in repr(rs.describe(f"{Y} ~ wave", df, "p90"))


def test_good_data_pass_these_checks():
    adverts = [f"£{low},000 - £{low + 7},000" for low in range(20, 50, 3)] * 3
    adverts += [*(f"Up to £{top},000" for top in (25, 30, 35, 40)), "From £40,000"]
    assert rs.Intervals.parse(adverts).lower[-3] == -np.inf
    from_1000 = rs.Intervals.parse(["1", "2", "4", "8", "16", "31.25", "62.5", "125"], dilution=2)
    np.testing.assert_allclose(from_1000.upper, 1000 / 2.0 ** np.arange(10, 2, -1))
    assert rs.Intervals.parse(["0.02", "0.25", "0.5", "1"], dilution=2).upper[0] == 0.02
    genes = CLEAN.assign(g=["aa", "Aa", "AA"] * 40)
    assert len(ML(f"{Y} ~ C(g, levels=['aa', 'Aa', 'AA'])").fit(genes).params_) == 3
    weights = {f"w{j}": 1 + rng.random(120) for j in ["", 11, 12, 21, 22, 31, 32]}
    design = rs.SurveyDesign("w", replicate_weights="w", replicate_type="bootstrap")
    assert (ML(f"{Y} ~ x").fit(CLEAN.assign(**weights), design=design).bse_ > 0).all()


def labelled(frame, **labels):
    frame = frame.copy()
    frame.attrs["variable_value_labels"] = labels
    return frame


def test_a_second_file_may_number_its_brackets_otherwise():
    names, code = ["Under 10", "10-20", "20-30", "30+"], rng.integers(4, size=120)
    first = labelled(CLEAN.assign(inc=code + 1.0), inc=dict(enumerate(names, 1)))
    second = labelled(CLEAN.assign(inc=4.0 - code), inc=dict(enumerate(names[::-1], 1)))
    fit = ML("interval(inc) ~ x").fit(first)
    np.testing.assert_array_equal(fit.impute(second), fit.impute(first))


def test_a_covariates_code_for_a_refusal_is_no_amount():
    df = labelled(CLEAN.assign(educ=[10, 12, 99] * 40), educ={99: "Refused"})
    for model in ML, rs.TreeRegressor:
        with pytest.raises(ValueError, match="'99 = Refused' in rows 2, 5"):
            model(f"{Y} ~ educ").fit(df)
    assert len(ML(f"{Y} ~ C(educ)").fit(df).params_) == 3
    fit = ML(f"{Y} ~ educ", missing="drop").fit(df.replace({"educ": {99: np.nan}}))
    with pytest.raises(ValueError, match=r"replace\({'educ': {99: np.nan}}\)"):
        fit.predict(df)
    assert len(ML(f"{Y} ~ educ + I(educ == 99)").fit(df).params_) == 3
    with pytest.raises(ValueError, match="99 = Refused"):
        ML(f"{Y} ~ educ + I(educ >= 12)").fit(df)
    flags = labelled(CLEAN.assign(jab=[0, 1] * 60), jab={0: "Accepted", 1: "Refused vaccine"})
    assert len(ML(f"{Y} ~ jab").fit(flags).params_) == 2


def test_a_second_file_cannot_renumber_a_covariate(tmp_path):
    first = labelled(CLEAN.assign(sex=[1.0, 2.0] * 60), sex={1.0: "Men", 2.0: "Women"})
    second = labelled(CLEAN.assign(sex=[2.0, 1.0] * 60), sex={2.0: "men", 1.0: "women"})
    rs.TreeRegressor(f"{Y} ~ sex + x").fit(first).save(tmp_path / "tree")
    tree = rs.TreeRegressor.load(tmp_path / "tree", formula=f"{Y} ~ sex + x")
    for fit in ML(f"{Y} ~ C(sex)").fit(first), tree:
        with pytest.raises(ValueError, match=r"replace\({'sex': {2.0: 1.0, 1.0: 2.0}}\)"):
            fit.predict(second)
        recoded = second.replace({"sex": {2.0: 1.0, 1.0: 2.0}})
        del recoded.attrs["variable_value_labels"]["sex"]
        np.testing.assert_array_equal(fit.predict(recoded), fit.predict(first))


def test_recoding_does_not_merge_a_new_label_with_an_old_one():
    first = labelled(CLEAN.assign(edu=[1, 2] * 60), edu={1: "School", 2: "College"})
    second = labelled(CLEAN.assign(edu=[1, 2, 3] * 40), edu={1: "School", 2: "Trade", 3: "College"})
    with pytest.raises(ValueError, match=r"{3: 2, 2: np.nan}"):
        ML(f"{Y} ~ C(edu)").fit(first).predict(second)


def test_one_wrong_date_among_few_visit_days_is_named():
    days = [*[20240415, 20240715] * 20, 20240431]
    visits = {"id": np.arange(41) // 2, "date": days, "seen": 0, "start": 20240101}
    with pytest.raises(ValueError, match="'2024-04-31' in row 40"):
        rs.intervals_from_visits(pd.DataFrame(visits), "id", "date", "seen", "start")


def test_several_years_of_weights_are_no_replicates():
    weights = {f"w{j}": 1.0 + j % 3 for j in (*range(1, 11), 2018, 2019, 2020)}
    design = rs.SurveyDesign("w", replicate_weights="w", replicate_type="bootstrap")
    with pytest.raises(ValueError, match="also matches 'w2018'"):
        ML(f"{Y} ~ x").fit(CLEAN.assign(w=1.0, **weights), design=design)


def test_a_columns_name_does_not_declare_its_levels():
    with pytest.raises(ValueError, match="'BA', 'ba'"):
        ML(f"{Y} ~ C(edu_levels)").fit(CLEAN.assign(edu_levels=["BA", "ba", "MA"] * 40))


@pytest.mark.parametrize(
    ("labels", "odd"), [("0.03 0.06 0.12 0.25 0.05", "0.05"), ("0.5 1 2 0.75 1.5 3 6 12", "0.75")]
)
def test_half_steps_are_the_ones_named(labels, odd):
    with pytest.raises(ValueError, match=f"series through 1: '{odd}'"):
        rs.Intervals.parse(labels.split(), dilution=2)
