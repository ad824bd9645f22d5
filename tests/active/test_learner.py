import pickle
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import ritstats as rs
from ritstats.active import STRATEGIES, ActiveLearner, select

rng = np.random.default_rng(0)
X = rng.normal(size=(80, 2)) * [1, 10]
Y = 1 + X @ [2, 0.3] + 0.5 * rng.normal(size=80)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": ["u", "v"] * 40}, index=range(100, 180))
BRACKETS = rs.simulate.brackets(Y, [-np.inf, -2, 0, 1, 2, 4, np.inf])


def taught(estimator=None, data=X, first=20, answers=Y, **options):
    learner = ActiveLearner(
        Ridge() if estimator is None else estimator, data, random_state=0, **options
    )
    return learner.teach(np.arange(first), answers[:first])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_row_is_asked_twice(strategy):
    learner = ActiveLearner(Ridge(), FRAME, strategy=strategy, random_state=0).skip([5, 6])
    asked = []
    for turn in range(6):
        asked += (rows := learner.query(13)).tolist()
        if turn % 2:
            learner.teach(rows, Y[rows])
    assert sorted(asked) == sorted(set(range(80)) - {5, 6})
    assert (len(learner.labeled), len(learner.pending)) == (39, 39)
    with pytest.raises(ValueError, match="only 0 unlabelled"):
        learner.query()
    assert set(learner.release().release([5]).query(40)) == {*range(80)} - {6, *learner.labeled}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_seed_fixes_the_rows(strategy):
    first, second = (taught(strategy=strategy).query(5).tolist() for _ in range(2))
    assert first == second


def test_pending_rows_count_as_centres_and_skipped_rows_do_not():
    learner = taught(first=2, strategy="graph")
    first = learner.query(3)
    second = learner.query(3)
    assert second.tolist() == select(X, 3, [0, 1, *first]).indices.tolist()
    third = learner.skip(second).query(3)
    assert third.tolist() == select(X, 3, [0, 1, *first], exclude=second).indices.tolist()
    assert learner.graph.labeled.sum() == 2


def test_the_greedy_baseline_is_the_farthest_row_in_euclidean_distance():
    rows, Z = [0, 1], zscore(X)
    for _ in range(5):
        rows.append(cdist(Z, Z[rows]).min(axis=1).argmax())
    assert taught(first=2, strategy="greedy").query(5).tolist() == rows[2:]


@pytest.mark.parametrize("strategy", ["qbc", "emcm"])
def test_committee_baselines_follow_their_definitions(strategy):
    fits = []

    class Recorded(BaseEstimator):
        def fit(self, X, y):
            fits.append((len(np.unique(y)), len(y), fit := LinearRegression().fit(X, y)))
            return fit

        predict = None

    rows = taught(Recorded(), strategy=strategy).query(5)
    members = np.array([fit.predict(X) for distinct, n, fit in fits if distinct < n == 20])
    assert len(members) == 4
    change = np.abs(members - LinearRegression().fit(X[:20], Y[:20]).predict(X)).mean(axis=0)
    score = members.var(axis=0) if strategy == "qbc" else change * np.hypot(*zscore(X).T)
    assert rows.tolist() == (20 + np.argsort(-score[20:])[:5]).tolist()


def test_design_works_in_the_features_of_a_pipeline_or_formula():
    x = pd.DataFrame({"x": np.linspace(-1, 1, 81) ** 3})
    squares = make_pipeline(PolynomialFeatures(2), LinearRegression())
    formula = rs.LinearRegressor("y ~ x + I(x**2)")
    line, curve, same = (
        ActiveLearner(model, x, strategy="design", random_state=0).query(3).tolist()
        for model in (LinearRegression(), squares, formula)
    )
    assert curve == same
    assert set(curve) != set(line)


def test_a_function_as_strategy():
    learner = taught(strategy=lambda query: query.highest(X[query.allowed, 0]))
    assert learner.query(2).tolist() == (20 + np.argsort(-X[20:, 0])[:2]).tolist()
    with pytest.raises(ValueError, match="2 distinct rows"):
        learner.query(2, strategy=lambda query: [0, 30])
    assert len(learner.pending) == 2


def test_the_model_is_the_estimator_fitted_to_the_answers():
    estimator = Ridge()
    learner = taught(estimator)
    assert learner.predict() == pytest.approx(Ridge().fit(X[:20], Y[:20]).predict(X))
    learner.teach(30, Y[30])
    rows = [*range(20), 30]
    assert learner.predict(X[:3]) == pytest.approx(Ridge().fit(X[rows], Y[rows]).predict(X[:3]))
    assert not hasattr(estimator, "coef_")


def test_text_columns_reach_any_estimator():
    dummies = pd.get_dummies(FRAME).to_numpy(float)
    expected = Ridge().fit(dummies[:20], Y[:20]).predict(dummies[[1, 3]])
    encoder = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
    for estimator in (Ridge(), make_pipeline(encoder, Ridge())):
        assert taught(estimator, FRAME).predict(FRAME.iloc[[1, 3]]) == pytest.approx(expected)
    tree = taught(DecisionTreeRegressor(random_state=0), FRAME)
    assert tree.predict()[:20] == pytest.approx(Y[:20])


@pytest.mark.parametrize("formula", [None, "y ~ a + b + g", "interval(lo, hi) ~ ."])
def test_ritstats_estimators_are_given_the_intervals(formula):
    expected = rs.LinearRegressor().fit(FRAME[:50], BRACKETS[:50]).predict(FRAME)
    learner = taught(rs.LinearRegressor(formula), FRAME, 50, BRACKETS, strategy="emcm")
    assert learner.predict() == pytest.approx(expected)
    assert learner.query(2).min() >= 50


def test_known_answers_come_from_y():
    y = np.where(np.arange(80) < 20, Y, np.nan)
    expected = pd.DataFrame({"lower": Y[:20], "upper": Y[:20]}, index=FRAME.index[:20])
    for learner in (
        ActiveLearner(Ridge(), FRAME, y),
        ActiveLearner(rs.LinearRegressor("y ~ a"), FRAME, FRAME.assign(y=y)[["y"]]),
        ActiveLearner(rs.LinearRegressor("y ~ a"), FRAME.assign(y=None), y),
    ):
        pd.testing.assert_frame_equal(learner.answers, expected, check_index_type=False)


@pytest.mark.parametrize(
    ("target", "columns"),
    [("y", ["y"]), ("interval(lo, hi)", ["lo", "hi"]), ("interval(lo, hi)", ["hi"])],
)
@pytest.mark.parametrize("y", [None, Y])
def test_a_pool_that_holds_values_of_the_target_is_refused(target, columns, y):
    pool = FRAME.assign(**dict.fromkeys(columns, np.where(Y > 3, Y, np.nan)))
    with pytest.raises(ValueError, match=rf"values in .*'{columns[-1]}'.*X.drop"):
        ActiveLearner(rs.LinearRegressor(f"{target} ~ a"), pool, y)


def test_other_estimators_get_midpoints_or_else_expected_values():
    learner = taught(answers=np.c_[Y - 1, Y + 3])
    assert learner.predict() == pytest.approx(taught(answers=Y + 1).predict())
    learner = taught(LinearRegression(), first=80, answers=BRACKETS)
    assert learner.model.coef_ == pytest.approx([2, 0.3], rel=0.1)
    learner.estimator = make_pipeline(StandardScaler(), rs.LinearRegressor())
    assert np.corrcoef(learner.predict(), Y)[0, 1] > 0.95


def test_a_fit_that_fails_loses_nothing():
    learner = taught(rs.LinearRegressor(), first=2, strategy="qbc")
    with pytest.raises(ValueError, match='strategy="graph"'):
        learner.query(3)
    assert (learner.labeled.tolist(), len(learner.pending)) == ([0, 1], 0)
    assert len(learner.query(3, strategy="graph")) == 3


def test_an_answer_is_replaced_only_on_request():
    learner = taught().teach([0, 1], Y[:2])  # a notebook cell that runs twice
    with pytest.raises(ValueError, match="two different answers for row 1"):
        learner.teach([40, 1], [0.0, 0.0])
    assert len(learner.labeled) == 20
    before = learner.predict()
    assert learner.teach([1], [99.0], replace=True).answers.loc[1, "lower"] == 99
    assert learner.predict() != pytest.approx(before)


@pytest.mark.parametrize("as_frame", [False, True])
def test_later_edits_to_the_callers_objects_change_nothing(as_frame):
    data, y, labels, estimator = X.copy(), Y.copy(), np.arange(100, 180), Ridge()
    y[20:] = np.nan
    pool = pd.DataFrame(data, pd.Index(labels, copy=False), copy=False) if as_frame else data
    learner = ActiveLearner(estimator, pool, y, random_state=0)
    rows, expected = learner.query(3), taught()
    learner.teach(rows, answers := Y[rows]), expected.teach(expected.query(3), answers)
    before = learner.answers.index.tolist()
    data[:] = y[:] = labels[:] = rows[:] = answers[:] = estimator.alpha = 0
    assert learner.predict() == pytest.approx(expected.predict())
    assert learner.answers.index.tolist() == before
    assert learner.query(3).tolist() == expected.query(3).tolist()


def test_a_text_identifier_takes_little_memory():
    pool = pd.DataFrame({"x": np.arange(20_000.0), "id": [f"p{i}" for i in range(20_000)]})
    ActiveLearner(Ridge(), pool[:50])  # loads the libraries
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"'id' has 20,000.*identifier"):
        select(pool, 5)
    learner = ActiveLearner(Ridge(), pool).teach([0, 1], [0, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert learner.model.n_features_in_ == 1


@pytest.mark.parametrize("saved", [False, True])
def test_threads_that_share_a_learner_ask_for_different_rows(saved, tmp_path):
    def slow(query):
        time.sleep(0.002)
        return np.flatnonzero(query.allowed)[: query.k]

    def work(_):
        learner.teach(rows := learner.query(4, strategy=slow), Y[rows]).predict()
        return rows

    learner = ActiveLearner(Ridge(), X, state_file=tmp_path / "state" if saved else None)
    with ThreadPoolExecutor(3) as threads:
        asked = np.concatenate(list(threads.map(work, range(20))))
    assert sorted(asked) == list(range(80))
    assert pickle.loads(pickle.dumps(learner)).answers["lower"].tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda it: it.teach([30, 31], [1.0]), "2 rows but 1 answers"),
        (lambda it: it.teach([30, 31], [1.0, None]), "missing for row 31"),
        (lambda it: it.teach([30, 30], [1.0, 2.0], replace=True), "two different"),
        (lambda it: it.teach([130], [1.0]), 'by="label"'),
        (lambda it: it.teach([30], [[3, -1]]), "above the upper"),
        (lambda it: it.teach([30], ["a lot"]), "Cannot read.*'a lot'"),
        (lambda it: it.teach([30, 31], pd.Series({131: 1.0, 130: 2.0})), "another order"),
        (lambda it: it.skip([3]), "never discarded"),
        (lambda it: it.query(0), "k must be"),
        (lambda it: it.query(strategy="best"), "strategy must be one of"),
        (lambda it: ActiveLearner(Ridge(), X).predict(), "no answers"),
        (lambda it: ActiveLearner(Ridge(), X, Y[:5]), "y has 5 rows"),
        (lambda it: ActiveLearner(rs.LinearRegressor("np.log(y) ~ a"), FRAME), "must begin"),
    ],
)
def test_bad_input_changes_nothing(action, message):
    learner = taught(data=FRAME)
    with pytest.raises(ValueError, match=message):
        action(learner)
    assert repr(learner) == "ActiveLearner(80 rows: 20 labelled, 0 pending, 0 skipped)"


def test_swapped_arguments():
    with pytest.raises(TypeError, match="pool comes second"):
        ActiveLearner(X, Ridge())


def test_a_list_may_mix_exact_and_interval_answers():
    answers = [1.5, (2, 3), pd.Interval(4, 5), (6, None)]
    learner = ActiveLearner(Ridge(), X).teach(range(4), answers).teach(4, np.array(7.0))
    learner.teach((known := {1: (2, 3), 0: 1.5}).keys(), known.values())
    learner.teach([5], {"upper": [9], "lower": [8]})
    expected = [[1.5, 1.5], [2, 3], [4, 5], [6, np.inf], [7, 7], [8, 9]]
    assert learner.answers.to_numpy().tolist() == expected


SHUFFLED = pd.DataFrame(X).sample(frac=1, random_state=0)
BY_LABEL = pd.Series(Y)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda it: ActiveLearner(Ridge(), SHUFFLED, BY_LABEL), "index of y .* another order"),
        (lambda it: it.teach(np.array([3, 4]), BY_LABEL[[3, 4]]), r"y.iloc\[rows\]"),
        (lambda it: it.teach(np.array([3, 4]), pd.Series({4: 1.0, 3: 2.0})), "another order"),
        (lambda it: it.teach(SHUFFLED.index[:2], [1, 2]), 'by="label"'),
        (lambda it: it.skip(BY_LABEL > 2), "another order"),
        (lambda it: it.teach({40, 3, 17}, [1, 2, 3]), "set has no order"),
        (lambda it: it.teach(range(2), {4: 1.0, 3: 2.0}), "give them as a list"),
        (lambda it: it.teach(range(2), (np.array([1, 2]), np.array([5, 6]))), "rs.Intervals"),
        (lambda it: it.teach(3, None, by="position"), "missing for row 3"),
    ],
)
def test_answers_that_could_belong_to_other_rows_are_refused(action, message):
    learner = ActiveLearner(Ridge(), SHUFFLED)
    with pytest.raises(ValueError, match=message):
        action(learner)
    assert len(learner.labeled) == len(learner.skipped) == 0


def test_answers_that_follow_a_shuffled_frame_are_taken():
    y = BY_LABEL.loc[SHUFFLED.index]
    learner = ActiveLearner(Ridge(), SHUFFLED, y.where(y > 5)).teach([3, 4], y.iloc[[3, 4]])
    learner.teach([1, 0], y.iloc[[1, 0]].reset_index(drop=True), by="position")
    learner.teach(y < -3, y[y < -3])
    assert learner.answers["lower"].tolist() == Y[learner.answers.index].tolist()


def test_a_column_of_vectors_reaches_any_estimator():
    column = pd.DataFrame({"v": list(X)})
    for estimator in (Ridge(), make_pipeline(StandardScaler(), Ridge()), rs.LinearRegressor()):
        expected = taught(estimator).predict()
        assert taught(estimator, column).predict(column) == pytest.approx(expected)


def test_a_formula_inside_a_wrapper():
    inner = rs.LinearRegressor("y ~ a + g")
    search = GridSearchCV(inner, {"alpha": [0]}, cv=2)
    wrapped, bare = (taught(each, FRAME, strategy="design") for each in (search, inner))
    assert wrapped.predict() == pytest.approx(bare.predict())
    assert wrapped.query(3).tolist() == bare.query(3).tolist()


@pytest.mark.parametrize("strategy", ["graph", "design", "greedy", "qbc", "emcm"])
def test_no_strategy_favours_the_first_of_equal_rows(strategy):
    x = np.tile(np.arange(40.0), 20)
    learner = ActiveLearner(Ridge(), x, strategy=strategy, random_state=0)
    learner.teach([0, 10, 20, 30, 39], [1, 3, 2, 5, 4])
    assert 250 < np.concatenate([learner.query(3) for _ in range(3)]).mean() < 600
