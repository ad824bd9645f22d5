import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

from ritstats.experiments import PAPER_SETS, ActiveResults, active_learning

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"a": rng.normal(size=300), "b": rng.random(300), "g": ["u", "v"] * 150})
DATA["y"] = np.exp(DATA["a"] / 2) + DATA["b"] + 0.1 * rng.normal(size=300)
QUICK = {"models": "ridge", "strategies": ["sequential", "random"], "noise": 0, "rounds": 3}


@pytest.fixture(scope="module")
def results():
    return active_learning({"yacht": DATA}, models=["linear", "polynomial"], runs=2, rounds=3)


def test_the_protocols_sizes(results):
    frame = results.frame
    # 90 rows are held out, 3 are labelled, and the percentages are of the other 207.
    assert dict(zip(frame["percent"], frame["labels"], strict=True)) == {
        0: 3,
        2: 7,
        4: 11,
        5: 13,
        6: 15,
    }
    assert set(frame.loc[frame["strategy"] == "batch", "percent"]) == {0, 6}
    assert frame.groupby(["model", "noise", "run"])["strategy"].nunique().tolist() == [7] * 8
    start = frame[frame["percent"] == 0].groupby(["model", "run"])["rmse"]
    assert (start.nunique() == 1).all()


def test_one_run_by_hand():
    seen = []

    def first_rows(query):
        seen.append(query)
        return np.flatnonzero(query.allowed)[: query.k]

    data = DATA.drop(columns="g")
    frame = active_learning(
        data, models="ridge", strategies={"first": first_rows}, noise=[0, 0.5], runs=1
    ).frame
    Z = ((data - data.mean()) / data.std(ddof=0)).to_numpy()[:, :2]
    pool = np.array([np.abs(Z - row).sum(axis=1).argmin() for row in seen[0].model.matrix])
    test, y = np.setdiff1d(range(300), pool), data["y"].to_numpy()
    for column, rows in [("rmse", pool[:44]), ("full_rmse", pool)]:
        error = Ridge().fit(Z[rows], y[rows]).predict(Z[test]) - y[test]
        found = frame.query("noise == 0 and percent == 20")[column].item()
        assert found == pytest.approx(np.sqrt(np.mean(error**2)))
    noise = (seen[-1].answers.lower - y[pool[seen[-1].labeled]])[3:] / y[pool].std()
    assert abs(noise.std() - 0.5) < 4 * 0.5 / np.sqrt(2 * len(noise))


def test_a_strategy_gives_the_same_results_whatever_else_runs(results):
    alone = active_learning({"yacht": DATA}, models="polynomial", noise=0.1, runs=2, rounds=3)
    among = results.frame.query("model == 'polynomial' and noise == 0.1")
    pd.testing.assert_frame_equal(alone.frame, among.reset_index(drop=True))


def by_hand():
    errors = {"sequential": [1, 5, 9], "random": [3, 4, 5], "qbc": [2, 6, 8], "design": [0, 0, 0]}
    rows = [
        ("yacht", "linear", 0.0, run, name, 10, 25, 1.0 + error, 1.0)
        for name, runs in errors.items()
        for run, error in enumerate(runs)
    ]
    return ActiveResults(pd.DataFrame(rows, columns=ActiveResults.COLUMNS))


def test_tables_by_hand():
    assert by_hand().ranking().loc["yacht", 10].tolist() == [1, 1, 1, 18, 10, 2]
    assert by_hand().ranking("design").loc["all", 10].tolist() == [3, 0, 0]
    assert by_hand().excess().loc["yacht"].tolist() == [1.25, 1, 1.5, 0]
    curve = by_hand().curves().iloc[0]
    assert (curve["rmse"], curve["std_error"]) == (6, pytest.approx(4 / np.sqrt(3)))
    with pytest.raises(ValueError, match="no results for model 'ridge'"):
        by_hand().excess(model="ridge")


def test_the_papers_counts_add_up_to_its_last_row():
    frame = pd.concat(
        by_hand().frame.assign(data=name, percent=percent)
        for name in PAPER_SETS
        for percent in (5, 10, 15, 20)
    )
    totals = ActiveResults(frame).ranking().loc["all"].iloc[:, 3:].to_numpy().tolist()
    assert totals == [[100, 59, 21], [100, 62, 18], [103, 61, 16], [103, 61, 16]]


def test_plot(results):
    ax = results.plot(model="polynomial", ax=Figure().subplots())
    means = results.curves().query("model == 'polynomial' and noise == 0 and percent > 0")
    assert list(ax.lines[0].get_ydata()) == means.query("strategy == 'sequential'")["rmse"].tolist()
    assert len(ax.get_legend().get_texts()) == 8


def test_more_runs_extend_those_kept(tmp_path):
    active_learning(DATA, runs=1, folder=tmp_path, **QUICK)
    extended = active_learning(DATA, runs=2, folder=tmp_path, **QUICK)
    assert len(list(tmp_path.iterdir())) == 2
    pd.testing.assert_frame_equal(extended.frame, active_learning(DATA, runs=2, **QUICK).frame)


@pytest.mark.filterwarnings("ignore:::distributed", "ignore::ResourceWarning")
def test_on_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    cluster = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.Client(n_workers=1, threads_per_worker=2, **cluster),
        joblib.parallel_config(backend="dask"),
    ):
        found = active_learning(DATA, runs=3, folder=tmp_path, **QUICK)
    pd.testing.assert_frame_equal(found.frame, active_learning(DATA, runs=3, **QUICK).frame)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": "iris"}, "each of data must be one of"),
        ({"data": DATA[:50]}, "50 rows"),
        ({"data": DATA.assign(y=DATA["y"].mask(DATA.index == 4))}, "missing .* row 4"),
        ({"models": [Ridge()]}, "Unless it is a dict"),
        ({"strategies": []}, "empty"),
        ({"noise": -1}, "noise must be"),
        ({"rounds": 51}, "50 at most"),
        ({"runs": 0}, "runs must be"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        active_learning(**{"data": DATA, **arguments})


@pytest.mark.slow
def test_design_halves_the_excess_of_random_rows(shared_data, monkeypatch):
    monkeypatch.setenv("RITSTATS_DATA", str(shared_data / "tabular"))
    options = {"models": "ridge", "strategies": ["random", "design"], "noise": 0, "rounds": 5}
    assert (active_learning(["concrete", "yacht"], **options).excess()["design"] < 0.5).all()
