"""Raw tables, texts and images as pools; adding rows; and predicting every row."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import ritstats as rs
from ritstats.active import ActiveLearner, read_answers

rng, N = np.random.default_rng(0), 400
x, is_senior, day = rng.normal(size=N), rng.random(N) < 0.5, rng.integers(0, 900, N)
words = rng.choice(["red", "green", "blue", "cook", "nurse", "clerk", "night", "day"], (N, 4))
TEXTS = [" ".join(["senior" if s else "junior", *w]) for s, w in zip(is_senior, words, strict=True)]
RAW = pd.DataFrame(
    {
        "x": np.where(rng.random(N) < 0.03, np.nan, x),
        "posted": pd.Timestamp("2022-01-01") + pd.to_timedelta(day, "D"),
        "title": TEXTS,
        "kind": rng.choice(np.array(["Full time", "full time ", "Part time", None]), N),
        "region": rng.choice(["north", "south"], N),
        "key": [f"k{i}" for i in range(N)],
    },
    index=range(1000, 1000 + N),
)
Y = x + 2 * is_senior + day / 300 + 0.3 * rng.normal(size=N)
CITY = rng.integers(0, 206, N)
CITIES = pd.DataFrame({"x": x, "city": [f"c{each}" for each in CITY], "code": CITY})


def labelled(estimator, pool, count=80, y=Y, **options):
    learner = ActiveLearner(estimator, pool, strategy="random", random_state=0, **options)
    return learner.teach(rows := learner.query(count), y[rows])


def r2(prediction, y=Y):
    return 1 - np.mean((prediction - y) ** 2) / y.var()


@pytest.mark.parametrize("estimator", [Ridge(0.1), rs.LikelihoodRegressor()])
def test_a_raw_table_reaches_a_linear_model_as_numbers(estimator):
    learner = labelled(estimator, RAW)
    assert r2(predicted := learner.predict()) > 0.8
    assert learner.predict(RAW.iloc[[7, 3], ::-1]) == pytest.approx(predicted[[7, 3]])
    assert len(learner.ask(3)) == len(learner.query(3, strategy="auto")) == 3
    assert learner.graph.to_frame().index.isin(RAW.index).all()


@pytest.mark.slow
def test_a_predictive_model_is_given_the_table_as_it_is():
    learner = labelled(rs.BoostedRegressor(random_state=0), RAW)
    direct = rs.BoostedRegressor(random_state=0).fit(RAW.iloc[learner.labeled], Y[learner.labeled])
    assert learner.predict() == pytest.approx(direct.predict(RAW))


def test_arrays_with_gaps_sparse_matrices_and_lists_of_texts(tmp_path):
    wide = sparse.hstack([x[:, None], sparse.random(N, 300, 0.01, random_state=0)], format="csr")
    counting = make_pipeline(TfidfVectorizer(), Ridge())
    for place, (estimator, pool, y) in enumerate(
        [
            (Ridge(), RAW[["x"]].to_numpy(), x),
            (Ridge(), wide, x),
            (counting, TEXTS, 1.0 * is_senior),
        ]
    ):
        learner = labelled(estimator, pool[:300], y=y, state_file=tmp_path / str(place))
        assert r2(learner.add(pool[300:]).predict(), y) > 0.85
        assert learner.predict(pool[:5]) == pytest.approx(learner.predict()[:5])
        assert len(learner.ask(2, strategy="auto")) == 2
        assert len(ActiveLearner.load(learner.state_file, estimator, pool).labeled) == 80
        with pytest.raises(ValueError, match="other rows"):
            ActiveLearner.load(learner.state_file, estimator, pool[::-1])


def test_a_backbone_embeds_each_row_once_and_plays_no_part_in_the_file(tmp_path):
    seen = []

    def embed(texts):
        seen.extend(texts)
        return [["senior" in text, len(seen) * 1e-9 + len(text)] for text in texts]

    options = {"backbone": {"title": embed}, "state_file": tmp_path / "db"}
    learner = labelled(Ridge(0.1), RAW[:300], **options).add(RAW[300:])
    learner.estimator = rs.LikelihoodRegressor()
    assert r2(learner.predict()) > 0.85
    assert seen == TEXTS
    assert learner.model.params_["title[0]"] == pytest.approx(2, abs=0.2)
    assert learner.predict(RAW[:3]) == pytest.approx(learner.predict()[:3], abs=1e-5)
    assert len(ActiveLearner(Ridge(), RAW, **options).labeled) == 80


def test_images_need_a_backbone_and_are_known_by_their_pixels(tmp_path):
    images = rng.random((40, 4, 4, 3)) + x[:40, None, None, None]
    with pytest.raises(ValueError, match=r'images.*backbone="resnet18"'):
        ActiveLearner(Ridge(), images)
    options = {"backbone": lambda each: np.mean(each, (1, 2)), "state_file": tmp_path / "db"}
    assert r2(labelled(Ridge(), images, 10, x, **options).predict(list(images)), x[:40]) > 0.9
    with pytest.raises(ValueError, match="other rows"):
        ActiveLearner(Ridge(), images[::-1], **options)


@pytest.mark.parametrize(
    ("pool", "backbone", "message"),
    [
        (RAW[["key"]], None, "no column that tells"),
        (RAW.assign(x=np.inf), None, "infinite"),
        (RAW.assign(x=np.r_[np.inf, RAW["x"][1:]]), None, "infinite"),
        (RAW, {"kind": len}, "'kind' goes to a backbone, but is missing"),
        (RAW, {"titel": len}, "Did you mean 'title'"),
        (TEXTS, len, "vector of finite numbers"),
    ],
)
def test_a_pool_that_cannot_be_used(pool, backbone, message):
    with pytest.raises(ValueError, match=message):
        ActiveLearner(Ridge(), pool, backbone=backbone)


@pytest.mark.parametrize("term", ["city", "C(code)"])
def test_a_level_without_answers_is_the_average_level(term):
    learner = ActiveLearner(rs.LikelihoodRegressor(f"y ~ x + {term}"), CITIES)
    rows = np.flatnonzero(CITY < 12)
    predicted, fit = learner.teach(rows, Y[rows]).predict(), learner.model
    effects = fit.predict(CITIES.iloc[rows].assign(x=0.0))
    assert predicted[rows] == pytest.approx(fit.predict(CITIES.iloc[rows]))
    assert predicted[CITY >= 12] == pytest.approx(effects.mean() + fit.params_["x"] * x[CITY >= 12])
    with pytest.raises(ValueError, match="nowhere"):
        learner.predict(CITIES[:1].assign(city="nowhere", code=999))


def test_a_gap_under_a_formula_is_averaged_over():
    learner = labelled(rs.LikelihoodRegressor("y ~ x + region", missing="drop"), RAW)
    assert np.isfinite(learner.predict()).all()
    assert len(learner.ask(2, strategy="auto")) == 2


@pytest.mark.parametrize("count", [1, 2, 30])
def test_too_few_answers_for_the_estimator_still_give_predictions(count):
    rows = np.unique(CITY, return_index=True)[1][:count]
    learner = ActiveLearner(rs.LikelihoodRegressor("y ~ x + city"), CITIES).teach(rows, 5 + x[rows])
    with pytest.warns(UserWarning, match="LikelihoodRegressor cannot yet predict"):
        predicted = learner.predict()
    assert np.isfinite(predicted).all()
    assert count < 30 or r2(predicted, 5 + x) > 0.95


def test_a_level_with_an_infinite_effect_still_has_a_prediction():
    pool = CITIES.assign(city=CITY % 5)
    learner = ActiveLearner(rs.LikelihoodRegressor("y ~ x + absorb(city)"), pool)
    known, other = np.flatnonzero(CITY % 5), np.flatnonzero(CITY % 5 == 0)[:3]
    learner.teach(known, Y[known]).teach(other, above=[1, 1, 1], threshold=-5)
    with pytest.warns(UserWarning, match="no finite prediction"):
        predicted = learner.predict()
    assert predicted[known] == pytest.approx(learner.model.predict(pool.iloc[known]))
    assert np.corrcoef(predicted[CITY % 5 == 0], x[CITY % 5 == 0])[0, 1] > 0.9


def test_gaps_that_coincide_or_are_not_yet_labelled_do_not_stop_a_fit():
    pool = pd.DataFrame({"a": x, "b": day, "c": x**2}, dtype=float)
    pool.loc[:9, ["a", "b"]] = pool.loc[N - 1, "c"] = np.nan
    learner = ActiveLearner(rs.LikelihoodRegressor(), pool).teach(range(100), Y[:100])
    assert list(learner.model.params_.index) == ["Intercept", "a", "missing(a)", "b", "c"]
    assert np.isfinite(learner.predict()).all()


def test_a_misspelt_formula_is_an_error_and_not_a_lack_of_answers():
    with pytest.raises(ValueError, match="Did you mean 'city'"):
        labelled(rs.LikelihoodRegressor("y ~ cty"), CITIES).predict()


def test_added_rows_make_the_pool_that_all_the_rows_would():
    first = RAW[:300].astype({"region": "category"})
    rest = RAW[300:].assign(region="east", x=None)
    grown = labelled(Ridge(), first).add(rest.iloc[:, ::-1], y=[7.0] + [None] * 99)
    whole = ActiveLearner(Ridge(), pd.concat([RAW[:300], rest.assign(x=np.nan)]))
    whole.teach(grown.labeled, grown.answers["lower"])
    assert grown.answers.loc[1300].tolist() == [7, 7]
    assert grown.predict() == pytest.approx(whole.predict())
    assert grown.query(319).max() == N - 1


@pytest.mark.parametrize(
    ("new", "y", "message"),
    [
        (RAW[290:], None, "labelled 1290.* already"),
        (RAW[300:].drop(columns="x"), None, "only one of them has 'x'"),
        (RAW[300:].assign(x=np.inf), None, "infinite"),
        (np.zeros((2, 6)), None, "data frame"),
        (RAW[300:], [1.0], "y has 1 rows"),
    ],
)
def test_rows_that_cannot_be_added_change_nothing(new, y, message):
    learner = ActiveLearner(Ridge(), RAW[:300])
    with pytest.raises(ValueError, match=message):
        learner.add(new, y)
    assert repr(learner).startswith("ActiveLearner(300 rows")


def test_a_grown_pool_resumes_whole_or_by_adding_again(tmp_path):
    def opened(pool):
        return ActiveLearner(Ridge(), pool, state_file=tmp_path / "db")

    first, more = pd.DataFrame({"x": [1, 2, 3]}), pd.DataFrame({"x": [4.5, 5.5]})
    opened(first).teach(0, 1.0).add(more).teach(4, 5.0)
    assert opened(pd.concat([first, more])).labeled.tolist() == [0, 4]
    early = opened(first).teach(1, 2.0)
    with pytest.raises(ValueError, match=r"again with add\(X\)"):
        early.predict()
    for other in (more[::-1].reset_index(drop=True), more[:1]):
        with pytest.raises(ValueError, match="other rows"):
            early.add(other)
    assert early.add(more).answers["lower"].to_dict() == {0: 1, 1: 2, 4: 5}
    assert len(opened(pd.concat([first, more, more], ignore_index=True)).query(4)) == 4
    assert read_answers(tmp_path / "db")["position"].tolist() == [0, 4, 1]
