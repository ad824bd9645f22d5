from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge

from ritstats.experiments import run_tasks
from ritstats.experiments.runner import Shared

CALLS = []
FAILING = set()


def work(x, extra=None):
    if x in FAILING:
        raise KeyboardInterrupt
    CALLS.append(x)
    values = [0.1 * x, np.nan, -np.inf]
    return pd.DataFrame({"x": x, "value": values, "text": ["007", "NA", ""], "flag": x > 1})


TASKS = [{"x": x} for x in range(5)]


@pytest.fixture(autouse=True)
def fresh():
    CALLS.clear()
    FAILING.clear()


def test_a_stopped_run_resumes_with_the_same_results(tmp_path):
    FAILING.add(3)
    with pytest.raises(KeyboardInterrupt):
        run_tasks(work, TASKS, folder=tmp_path)
    FAILING.clear()
    resumed = run_tasks(work, TASKS, folder=tmp_path)
    assert CALLS == [0, 1, 2, 3, 4]
    kept = run_tasks(work, TASKS, folder=tmp_path)
    assert CALLS == [0, 1, 2, 3, 4]
    for frame in (resumed, kept):
        pd.testing.assert_frame_equal(frame, run_tasks(work, TASKS), check_exact=True)


def times(factor):
    return lambda x: factor * x


def from_notebook(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["f"]


@pytest.mark.parametrize(
    "make",
    [
        lambda a: np.arange(3) + a,
        lambda a: pd.DataFrame({"a": ["x", "y" * a]}),
        lambda a: pd.DataFrame({"a": ["x", [1, "1"][a - 1]]}),
        lambda a: pd.DataFrame({"image": [np.eye(3), np.eye(2) * a]}),
        lambda a: pd.DataFrame({"a": [1, 2]}, pd.MultiIndex.from_tuples([(0, a), (0, "x")])),
        lambda a: {"ridge": Ridge(alpha=a)},
        lambda a: [lambda x: x + 1, lambda x: x + 2][a - 1],
        lambda a: Shared(np.arange(3) + a),
        lambda a: pd.DataFrame({"a": [1, 2]}).astype([int, "category"][a - 1]),
        lambda a: pd.DataFrame({"a": pd.Categorical([1, 2], categories=[a, 3 - a])}),
        lambda a: from_notebook(
            f"class f:\n def get_params(self, deep): return {{}}\n def fit(self): return {a}"
        )(),
        times,
        lambda a: from_notebook(f"def f(x, *, power={a}): return x**power"),
        lambda a: from_notebook(f"POWER = {a}\ndef f(x): return [v**POWER for v in x]"),
        lambda a: from_notebook(f"def g(x): return f(x - {a})\ndef f(x): return x and g(x)"),
        lambda a: partial(from_notebook(f"def f(x, y): return x + {a}"), y=0),
    ],
)
def test_a_result_is_reused_only_for_the_same_task(tmp_path, make):
    for a in (1, 2, 1):
        run_tasks(work, [{"x": 0, "extra": make(a)}], folder=tmp_path)
    assert CALLS == [0, 0]


def test_a_result_of_format_1_opens(tmp_path):
    run_tasks(work, TASKS[:1], folder=tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_text('{"version": 1, "columns": [["x", "int64", [7]], ["v", "float64", [NaN]]]}')
    kept = run_tasks(work, TASKS[:1], folder=tmp_path)
    pd.testing.assert_frame_equal(kept, pd.DataFrame({"x": [7], "v": [np.nan]}))


def test_a_damaged_result_is_named(tmp_path):
    run_tasks(work, TASKS[:1], folder=tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_text("{")
    with pytest.raises(ValueError, match=f"{file.name} is damaged"):
        run_tasks(work, TASKS[:1], folder=tmp_path)


def test_parallel_results_come_in_the_order_of_the_tasks():
    with joblib.parallel_config(backend="threading"):
        pd.testing.assert_frame_equal(run_tasks(work, TASKS, n_jobs=3), run_tasks(work, TASKS))


def test_an_edited_estimator_of_the_users_own_module_runs_again(tmp_path):
    def with_answer(predict):
        return type("Mine", (BaseEstimator,), {"predict": predict, "__module__": __name__})()

    def run(model):
        return pd.DataFrame({"answer": [model.predict()]})

    for model, answer in [(with_answer(lambda _: 1), 1), (with_answer(lambda _: 2), 2)]:
        assert run_tasks(run, [{"model": model}], folder=tmp_path)["answer"].item() == answer
