"""Yes/no questions: what is asked, and what the answers do to what is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeRegressor

import ritstats as rs
from ritstats.active import ActiveLearner, read_answers
from ritstats.active.learning import questions
from ritstats.active.learning.thresholds import Wording

rng = np.random.default_rng(0)
X = rng.normal(size=(1500, 3))
MEAN = X @ [0.6, -0.6, 0.0]
Z = MEAN + 0.5 * rng.normal(size=len(X))
Y = 50 + 10 * Z
INF = np.inf


def new(estimator=None, pool=X, **options):
    return ActiveLearner(estimator or rs.LikelihoodRegressor(), pool, random_state=0, **options)


def interview(learner, y, rounds, k, **options):
    for _ in range(rounds):
        asked = learner.ask(k, **options)
        assert asked["position"].is_unique
        learner.teach(asked, above=y[asked["position"]] > asked["threshold"])
    return learner


def known(learner):
    return learner.answers.to_numpy().tolist()


@pytest.mark.parametrize(
    ("centre", "spread", "guess"),
    [(0, 1, None), (-5e4, 1e3, None), (1e6, 1, None), (0, 1e-7, None), (5e4, 1e4, (20, 80))],
)
def test_questions_find_an_outcome_in_any_units(centre, spread, guess):
    y = centre + spread * Z
    learner = interview(new(), y, 12, 25, guess=guess)
    answers, truth = learner.answers, y[learner.labeled]
    assert ((answers["lower"] < truth) & (truth <= answers["upper"])).all()
    assert np.sqrt(np.mean(((learner.predict() - centre) / spread - MEAN) ** 2)) < 0.2


def test_a_log_family_is_asked_about_positive_amounts():
    learner = interview(new(rs.LikelihoodRegressor(family="lognormal")), np.exp(10 + Z), 6, 40)
    assert (learner.answers["upper"] > 0).all()
    assert learner.model.params_.tolist() == pytest.approx([10, 0.6, -0.6, 0], abs=0.2)
    with pytest.raises(ValueError, match="positive outcome"):
        learner.ask(thresholds=[0, 1])


def test_any_regressor_learns_from_yes_and_no():
    learner = interview(new(DecisionTreeRegressor(max_depth=4)), Y, 5, 40, guess=(30, 70))
    assert np.corrcoef(learner.predict(), MEAN)[0, 1] > 0.85


def test_thresholds_are_round_and_on_both_sides_of_each_rows_median():
    asked = interview(new(), Y, 6, 50, guess=(30, 70)).ask(100, new_row_cost=0.01)
    offset = (asked["threshold"] - 50 - 10 * MEAN[asked["position"]]) / 5
    assert abs(offset.mean()) < 0.3 < offset.std() < 1.2
    assert (asked["threshold"] % 0.5 == 0).all()


def test_a_row_is_asked_again_when_that_is_worth_more():
    def repeats(learner, **options):
        return np.isin(learner.ask(30, **options)["position"], learner.labeled).sum()

    def taught(threshold):
        return new().teach(range(200), above=Y[:200] > threshold, threshold=threshold)

    good = 50 + 10 * MEAN[:200] + rng.normal(0, 3, 200)
    wasted = np.where(np.arange(200) < 100, good, -1000.0)
    assert repeats(taught(good), new_row_cost=0.05) == 0
    assert repeats(taught(good), new_row_cost=20) == 30
    assert repeats(taught(good)) < repeats(taught(wasted))


def test_a_small_pool_is_narrowed_by_every_question():
    learner = interview(new(Ridge(), X[:20]), Y, 2, 20, guess=(30, 70))
    for _ in range(5):
        asked, before = learner.ask(20).sort_index(), learner.answers
        assert asked["threshold"].between(before["lower"], before["upper"], "neither").all()
        learner.teach(asked, above=Y[:20] > asked["threshold"])
    assert np.median(learner.answers["upper"] - learner.answers["lower"]) < 1


def test_only_the_listed_thresholds_are_named_until_none_is_left():
    learner = interview(new(Ridge(), X[:30]), Y, 1, 30, thresholds=[55, 45])
    left = ((learner.answers["lower"] == 45) | (learner.answers["upper"] == 55)).sum()
    interview(learner, Y, 1, left, thresholds=[55, 45])
    assert known(learner) == rs.simulate.brackets(Y[:30], [-INF, 45, 55, INF]).to_numpy().tolist()
    with pytest.raises(ValueError, match="only 0 rows can be asked"):
        learner.ask(thresholds=[55, 45])


def test_given_rows_a_strategy_and_pending_rows_are_respected():
    frame = pd.DataFrame(X, [f"p{i}" for i in range(len(X))])
    learner = new(pool=frame).teach(range(40), Y[:40]).skip([50])
    assert learner.ask(rows=["p70", "p60"]).index.tolist() == ["p70", "p60"]
    first = learner.ask(3, strategy=lambda query: np.flatnonzero(query.allowed)[: query.k])
    assert sorted(first["position"]) == [40, 41, 42]
    pd.testing.assert_frame_equal(learner.questions[2:], first)
    assert learner.ask(1, rows=[3, 50, 60, 80])["position"].tolist() == [80]
    assert len(set(learner.ask(450)["position"]) - {*range(43), 50, 60, 70, 80}) == 450


def test_the_updates_choose_as_inverting_the_information_does():
    learner = interview(new(), Y, 2, 30, guess=(30, 70))
    working = learner._model.working_model(*learner._answered())
    asking = questions.Asking(*learner._answered(), None, None, Wording(None, None), 1.0)
    offer = questions._offer(working, asking, np.r_[learner.labeled[:8], 1400:1408])
    plan, expected = questions._Plan(working), []
    precision = np.linalg.inv(plan.covariance)
    scores = np.dstack([offer.a[..., None] * offer.features[:, None], offer.b])
    for _ in range(10):
        after = precision + scores[..., None] * scores[..., None, :]
        loss = np.einsum("ij,abji->ab", plan.loss, np.linalg.inv(after))
        loss[[row for row, _ in expected]] = INF
        expected.append(best := np.unravel_index(loss.argmin(), loss.shape))
        precision = after[best]
    rows, thresholds = plan.choose(10, offer)
    assert rows.tolist() == [offer.rows[row] for row, _ in expected]
    assert thresholds.tolist() == [offer.thresholds[best] for best in expected]


def test_a_first_question_has_the_information_of_a_probit():
    learner = new().teach(range(1400), Y[:1400])
    working = learner._model.working_model(*learner._answered())
    asking = questions.Asking(*learner._answered(), None, None, Wording(None, None), 1.0)
    offer, fit = questions._offer(working, asking, np.array([1450])), learner.model
    z = (offer.thresholds - fit.predict(X[[1450]])) / fit.scale_
    probit = norm.pdf(z) / np.sqrt(norm.cdf(z) * norm.sf(z))
    assert offer.a / working.axis.spread == pytest.approx(probit / fit.scale_, rel=0.02)
    assert offer.b == pytest.approx(probit * z, abs=0.02)


def test_answers_narrow_what_is_known():
    learner = new().teach([0, 1, 2], above=["Yes", " n", True], threshold=5)
    learner.teach([0, 0, 1], above=[0, 1, 1], threshold=[9, 7, 2]).teach(2, above=True, threshold=3)
    assert known(learner) == [[7, 9], [2, 5], [5, INF]]
    learner.teach([0, 1, 2], [9, (3, 30), "under 8"]).teach(0, above=False, threshold=9)
    assert known(learner) == [[9, 9], [3, 5], [5, 8]]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda it: it.teach([5, 0], above=[1, 0], threshold=5), "row 0.*at most 5.*above 5"),
        (lambda it: it.teach([5, 0], above=[1, 1], threshold=9), "contradicts"),
        (lambda it: it.teach([5, 0], [1, 5]), "contradicts"),
        (lambda it: it.teach([5, 0], [1, "$150k+"]), "contradicts"),
        (lambda it: it.teach([5, 1], above=[1, 1], threshold=20), "contradicts"),
        (lambda it: it.teach([5, 5], above=[1, 0], threshold=3, replace=True), "contradicts"),
        (lambda it: it.teach([5, 6], above=[1, None], threshold=3), "missing for row 6"),
        (lambda it: it.teach([5, 6], above=["y", "maybe"], threshold=3), "above must be.*maybe"),
        (lambda it: it.teach([5, 6], above=[1, 1]), "no threshold"),
        (lambda it: it.teach([5, 6], above=[1, 1], threshold=[1, INF]), "no threshold.*row 6"),
        (lambda it: it.teach([5, 6], above=[1, 1], threshold=[1]), "2 rows but 1 thresholds"),
        (lambda it: it.teach([5, 6], above=pd.Series({6: 1, 5: 0}), threshold=1), "another order"),
        (lambda it: it.teach([5, 6], above=[1, 1], threshold=pd.Series({6: 1, 5: 0})), "order"),
        (lambda it: it.teach([5], [True], threshold=1), "above="),
        (lambda it: it.ask(guess=(3, 1)), "guess must be"),
        (lambda it: it.ask(thresholds=[]), "thresholds must be"),
        (lambda it: it.ask(0), "k must be"),
        (lambda it: it.ask(1500), "only 1,499 rows"),
    ],
)
def test_a_refused_call_loses_and_adds_nothing(action, message):
    learner = new().teach([0, 0], above=[True, False], threshold=[5, 9]).teach(1, 20.0)
    with pytest.raises(ValueError, match=message):
        action(learner)
    assert (known(learner), len(learner.pending)) == ([[5, 9], [20, 20]], 0)


def test_a_correction_replaces_only_what_it_contradicts(tmp_path):
    learner = new(state_file=tmp_path / "db").teach([0] * 3, above=[1, 1, 0], threshold=[1, 5, 9])
    assert known(learner.teach(0, above=False, threshold=5, replace=True)) == [[1, 5]]
    assert read_answers(tmp_path / "db")[["lower", "upper"]].to_numpy().tolist() == [[1, 5]]
    assert read_answers(tmp_path / "db", history=True)["upper"].tolist() == [INF, INF, 9, 5]


def test_questions_outlive_the_process_and_a_cell_that_runs_twice(tmp_path):
    learner = new(Ridge(), X[:10], state_file=tmp_path / "db")
    first = learner.ask(10, guess=(30, 70))
    second = learner.teach(first, above=(said := Y[first.index] > first["threshold"])).ask(4)
    resumed = new(Ridge(), X[:10], state_file=tmp_path / "db").teach(first, above=said)
    pd.testing.assert_frame_equal(resumed.questions, second)
    row, other = second.index[:2]
    resumed.teach(row, above=True).skip(other)
    assert resumed.answers.loc[row, "lower"] == second.loc[row, "threshold"]
    assert (len(resumed.labeled), len(resumed.pending), *resumed.skipped) == (10, 2, other)


def test_typed_answers():
    learner = new().teach(range(5), ["$150k+", 47000, "52,000", (1, 2), "40-50k"])
    assert known(learner) == [[15e4, INF], [47e3, 47e3], [52e3, 52e3], [1, 2], [4e4, 5e4]]
    learner = new().teach(
        [0, 1],
        pd.Series(["1.500,5", "Loss"]),
        decimal=",",
        thousands=".",
        labels={"Loss": (None, 0)},
    )
    assert known(learner) == [[1500.5, 1500.5], [-INF, 0]]
    assert known(new(pool=X[:3], y=["<3", None, "7"])) == [[-INF, 3], [7, 7]]


def test_open_ended_answers_stand_as_typed():
    learner = new().teach(range(4), ["under 10", "under 20", "under 50", "50 or more"])
    learner.teach([4, 5, 6], ["$100k+", "$150k+", "$200k+"])
    assert known(learner)[1::4] == [[-INF, 20], [15e4, INF]]


def test_brackets_typed_in_batches_are_read_as_one_ladder_and_may_be_repeated():
    learner = new().teach(0, "18-29").teach([0, 1], ["18-29", "30-44"]).teach(2, "18-29")
    assert known(learner)[1:] == [[30, 45], [18, 30]]
