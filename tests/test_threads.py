"""The policy for threads."""

import subprocess
import sys
from contextlib import ExitStack
from itertools import cycle

import joblib
import numpy as np
import pytest
import scipy.linalg  # noqa: F401  so that its BLAS is loaded before a limit is set
from threadpoolctl import threadpool_info, threadpool_limits

import ritstats as rs
from ritstats import threads


def blas_threads():
    return {max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")}


def test_the_default_obeys_the_environment_and_a_number_does_not(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [threads.count_threads(each) for each in (-1, None, 3)] == [1, 1, 3]
    monkeypatch.setenv("OMP_NUM_THREADS", "4,2")
    assert threads.count_threads(-1) == joblib.cpu_count()


def test_the_last_of_two_overlapping_fits_restores_the_limit():
    with threadpool_limits(2):
        before, first, second = blas_threads(), ExitStack(), ExitStack()
        assert {each.enter_context(threads.one_blas_thread()) for each in (first, second)} == before
        first.close()
        assert blas_threads() == {1}
        second.close()
        assert blas_threads() == before


def test_a_fit_holds_the_limit_and_restores_it_after_an_error(monkeypatch):
    def report(*_):
        raise RuntimeError(blas_threads())

    monkeypatch.setattr(rs.LinearRegressor, "_fit", report)
    with threadpool_limits(2):
        before = blas_threads()
        with pytest.raises(RuntimeError, match=r"^\{1\}$"):
            rs.LinearRegressor().fit(np.eye(5)[:, :1], np.arange(5.0))
        assert blas_threads() == before


@pytest.mark.parametrize(("share", "expected"), [(1.0, 8), (0.95, 8), (0.5, 5), (0.01, 1)])
def test_idle_cores_follow_the_time_that_threads_are_given(monkeypatch, share, expected):
    monkeypatch.setattr(threads, "_work_until", lambda _: share * threads._PROBE_SECONDS)
    assert threads.IdleCores(8)() == expected


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_threads_that_share_one_core_count_as_one():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        "from ritstats import threads; print(threads.count_threads(-1), threads.IdleCores(2)())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "1"]


def test_boosting_does_not_depend_on_the_load(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 4))
    y = rs.simulate.intervals(X[:, 0] + rng.normal(size=2500), 2, random_state=0)
    model = rs.BoostedRegressor(learning_rate=0.5, max_depth=3, n_jobs=1)
    expected, counts = model.fit(X, y).predict(X), cycle([2, 1, 1, 3])
    monkeypatch.setattr(threads.IdleCores, "__call__", lambda _: next(counts))
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)
