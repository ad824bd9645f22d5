"""On a cluster of local processes, which talk over the loopback interface."""

import os
from contextlib import contextmanager

import dask.dataframe as dd
import pytest
from distributed import Client

import ritstats as rs
from ritstats.likelihood.model.objective import Objective
from tests.partitioned.cases import PLAIN, assert_close, assert_same_fit, split, table

pytestmark = pytest.mark.slow
FORMULA = "interval(label) ~ center(x) + bs(z, df=4) + g + C(long)"


@contextmanager
def cluster(**options):
    ports = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    with Client(
        host="127.0.0.1", threads_per_worker=1, silence_logs=50, **ports, **options
    ) as found:
        yield found


@pytest.fixture(scope="module")
def client():
    with cluster(n_workers=2) as found:
        yield found


@pytest.mark.parametrize("persist", [False, True])
@pytest.mark.parametrize(
    ("model", "options"),
    [
        (rs.LikelihoodRegressor(FORMULA, family="weibull"), {"cluster": "psu"}),
        (rs.LikelihoodRegressor(PLAIN), {"design": rs.SurveyDesign("w", "stratum", "psu")}),
        (
            rs.LikelihoodRegressor(f"{PLAIN} + (1 | psu)", family="lognormal"),
            {"cluster": "stratum"},
        ),
        (rs.LinearRegressor("interval(y - z, y + z) ~ x + g"), {"cluster": "psu"}),
    ],
)
def test_estimates_and_errors_equal_those_in_memory(client, model, options, persist):
    frame = split(table()).persist() if persist else split(table())
    expected = type(model)(**model.get_params()).fit(table(), **options)
    assert_same_fit(found := model.fit(frame, **options), expected)
    assert_close(found.predict(frame).compute(), expected.predict(table()))


def test_statistics(client):
    frame = split(table()).persist()
    found, expected = (rs.LikelihoodRegressor(PLAIN).fit(each) for each in (frame, table()))
    assert_close(found.margins("median", "k"), expected.margins("median", "k"), 1e-6)
    assert_close(*(rs.describe("interval(label) ~ g", each) for each in (frame, table())))


@pytest.mark.parametrize("persist", [False, True])
def test_killing_a_worker_changes_nothing(client, tmp_path, monkeypatch, persist):
    table(25_000).to_parquet(tmp_path / "rows.parquet", row_group_size=5000)
    frame = dd.read_parquet(tmp_path / "rows.parquet", split_row_groups=True)
    frame = frame.persist() if persist else frame
    model, evaluate, calls = rs.LikelihoodRegressor(PLAIN, family="weibull"), Objective.evaluate, []
    expected = model.fit(frame, cluster="psu").summary().table

    def evaluate_after_a_loss(objective, theta):
        calls.append(theta)
        if len(calls) == 3:
            client.wait_for_workers(2)
            busiest = max((held := client.has_what()), key=lambda worker: len(held[worker]))
            os.kill(client.run(os.getpid)[busiest], 9)
        return evaluate(objective, theta)

    monkeypatch.setattr(Objective, "evaluate", evaluate_after_a_loss)
    before = set(client.run(os.getpid).values())
    assert model.fit(frame, cluster="psu").summary().table.equals(expected)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_a_fit_outlives_its_cluster(client):
    with cluster(n_workers=1):
        found = rs.LikelihoodRegressor(PLAIN).fit(split(table()).persist(), cluster="psu")
    assert_same_fit(found, rs.LikelihoodRegressor(PLAIN).fit(table(), cluster="psu"))
    assert "Log(scale)" in str(found.summary())
    with pytest.raises(NotImplementedError, match="its cluster closes"):
        found.margins()
