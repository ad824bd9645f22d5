import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression

import ritstats as rs
from ritstats.active import ActiveLearner

rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 8))
Y = X.sum(axis=1) + 2 * rng.normal(size=len(X))


def taught(count, answers=Y, estimator=None, pool=X):
    learner = ActiveLearner(estimator or LinearRegression(), pool, random_state=0)
    return learner.teach(rows := learner.query(count, strategy="random"), answers[rows])


def rmse(learner, y=Y):
    return np.sqrt(np.mean((learner.predict() - y) ** 2))


@pytest.mark.parametrize("answers", [Y, rs.simulate.brackets(Y, [-np.inf, -3, 0, 3, np.inf])])
def test_the_error_is_that_of_the_outcome_itself(answers):
    learner = taught(400, answers)
    found = learner.progress()
    assert found.frame.loc["error", "lower"] < rmse(learner) < found.frame.loc["error", "upper"]
    assert found.error == pytest.approx(rmse(learner), rel=0.08)
    assert (found.n_answers, found.k) == (400, 400)


def test_the_gain_shrinks_as_answers_come_in():
    few, many = (taught(count).progress(30) for count in (30, 600))
    assert few.gain / few.error > 0.05 > 0.003 > many.gain / many.error >= 0
    assert few.error - few.gain == pytest.approx(few.frame.loc["next", "estimate"])


def test_rows_count_for_the_part_of_the_pool_that_they_stand_for():
    x = np.r_[rng.uniform(0, 1, 1900), rng.uniform(2, 3, 100)]
    y, rows = x + np.where(x > 1, 3, 1) * rng.normal(size=2000), np.r_[:100, 1900:2000]
    learner = ActiveLearner(LinearRegression(), x, random_state=0).teach(rows, y[rows])
    unweighted = np.sqrt(np.mean((learner.predict() - y)[rows] ** 2))
    assert abs(learner.progress().error - rmse(learner, y)) < 0.4 * (unweighted - rmse(learner, y))


def test_fits_that_fail_are_reported_and_too_few_answers_refused():
    assert "In 6 of 22 fits" in repr(taught(14, estimator=rs.LikelihoodRegressor()).progress())
    with pytest.raises(ValueError, match="at least 10"):
        taught(9).progress()
    with pytest.raises(ValueError, match="how much outcomes vary"):
        taught(20, rs.Intervals(np.full(len(X), -99.0), np.inf)).progress()


def test_the_plot_marks_the_present_and_the_next_batch():
    found = taught(40).progress(10)
    lines = {line.get_label(): line for line in found.plot(ax=Figure().subplots()).lines}
    assert lines["now"].get_xydata().tolist() == [[40, found.error]]
    assert lines["after 10 more"].get_xydata()[0] == pytest.approx([50, found.error - found.gain])
