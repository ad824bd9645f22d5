from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean
from sklearn.base import BaseEstimator
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ritstats as rs
from ritstats.experiments import interval_targets, paper_figures, paper_split
from ritstats.experiments.interval_paper import protocol

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, size=(150, 2))
DATA = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": X @ [3, 1] + rng.normal(size=150)})
QUICK = {"q": 20, "runs": 2, "intervals": "clipped"}
METRICS = ["mse", "mae", "pearson", "gm"]
SEEN = []


class Constant(BaseEstimator):
    def __init__(self, value=0.0, fewest=0, random_state=None):
        self.value, self.fewest, self.random_state = value, fewest, random_state

    def fit(self, X, y, validation_data=None):
        SEEN.append((y, validation_data[1], self.random_state))
        if len(X) < self.fewest:
            raise ValueError("Too few rows.")
        return self

    def predict(self, X):
        return np.full(len(X), self.value)


def test_the_four_metrics_equal_those_of_least_squares_by_hand():
    methods = ["supervised", "left_mse", "mid_mse"]
    results = interval_targets(
        DATA, models="linear", methods=methods, q=20, runs=2, fractions=[0.5, 1]
    )
    assert len(results.frame) == (1 + 2 * 2) * 2 * 2
    for row in results.frame.itertuples():
        split = paper_split(DATA, 20, clip=row.intervals == "clipped", run=row.run)
        train, test, n = split.train, split.test, round(90 * row.fraction)
        y = [train.truth, train.intervals.lower, train.intervals.midpoint][
            methods.index(row.method)
        ]
        f = LinearRegression().fit(train.X[:n], y[:n]).predict(test.X)
        e = np.abs(f - test.truth)
        expected = [n, np.mean(e**2), e.mean(), np.corrcoef(f, test.truth)[0, 1], gmean(e)]
        np.testing.assert_allclose(
            [row.n_train, row.mse, row.mae, row.pearson, row.gm], expected, 1e-5
        )
    rows = results.frame.query("method == 'mid_mse' and intervals == 'plain'").groupby("fraction")[
        "mae"
    ]
    curve = results.curves("mae").query("method == 'mid_mse' and intervals == 'plain'")
    np.testing.assert_allclose(curve[["mae", "std_error"]], rows.agg(["mean", "sem"]))
    assert results.table("mae").loc[("data", 20, "plain"), "mid_mse"] == rows.mean()[1]


def test_choices_see_no_true_label_and_no_test_interval(monkeypatch):
    values = np.linspace(10, 30, 21)
    options = {"models": {"c": [Constant(v) for v in values]}, "methods": "as_given", **QUICK}

    def blinded(*arguments, **options):
        split = paper_split(*arguments, **options)
        train, validation = (replace(p, truth=None) for p in (split.train, split.validation))
        test = replace(split.test, intervals=None)
        return replace(split, train=train, validation=validation, test=test)

    monkeypatch.setattr(protocol, "paper_split", blinded)
    SEEN.clear()
    for row in interval_targets(DATA, **options).frame.itertuples():
        split = paper_split(DATA, 20, clip=True, run=row.run)
        ends = np.array(split.validation.intervals).T
        loss = [np.mean((v - np.clip(v, *ends)) ** 2) for v in values]
        assert row.chosen == f"candidate {np.argmin(loss)}"
        assert row.validation_loss == pytest.approx(min(loss))
        assert row.mse == pytest.approx(np.mean((values[np.argmin(loss)] - split.test.truth) ** 2))
    np.testing.assert_array_equal(SEEN[-1][0], split.train.intervals)
    np.testing.assert_array_equal(SEEN[-1][1], split.validation.intervals)
    assert len({seed for *_, seed in SEEN} - {None}) == 2


def test_methods_reach_the_loss_of_the_users_own_models():
    models = {
        "named": "linear",
        "formula": rs.LinearRegressor("interval(lower, upper) ~ a + b"),
        "pipeline": make_pipeline(StandardScaler(), rs.LinearRegressor()),
        "foreign": LinearRegression(),
    }
    frame = interval_targets(DATA, models=models, methods=["mid_mse", "left_huber"], **QUICK).frame
    mse = frame.groupby(["model", "method"])["mse"].mean()
    for model in ("formula", "pipeline"):
        np.testing.assert_allclose(mse[model], mse["named"], rtol=1e-5)
    assert mse["foreign"].to_dict() == {"as_given": pytest.approx(mse["named", "mid_mse"])}
    assert set(frame.query("method == 'left_huber'")["chosen"]) <= {
        "huber_delta=1",
        "huber_delta=5",
    }


def test_the_papers_names_bring_its_q_and_its_figures():
    results = interval_targets(
        {"housing": DATA}, models=["linear", "tree"], runs=1, intervals="plain"
    )
    printed = paper_figures(11).query("data == 'housing'").set_index(["q", "method"])["mae"]
    table = results.table("mae").loc["housing"]
    assert table.index.tolist() == [(30, "paper"), (30, "plain"), (40, "paper"), (40, "plain")]
    assert table.loc[40, "paper"].to_dict() == {**printed[0.0], **printed[40.0]}
    assert table.loc[(40, "plain"), "supervised"] == pytest.approx(0.8, abs=0.25)
    assert results.table(model="tree").loc["housing", 30, "paper"].tolist() == [32.85, 32.0]
    assert results.frame.query("model == 'tree'")["mse"].max() < DATA["y"].var()


def test_a_failure_is_recorded_and_a_failed_candidate_is_passed_over():
    models = {"picky": Constant(fewest=50), "either": [Constant(20, fewest=50), Constant(0)]}
    with pytest.warns(FitFailedWarning, match="2 of 8 fits failed.*'picky'.*Too few rows"):
        results = interval_targets(
            DATA, models=models, methods="as_given", fractions=[0.5, 1], **QUICK
        )
    assert results.frame["chosen"].tolist()[4:] == ["candidate 1"] * 2 + ["candidate 0"] * 2
    assert results.means()["mse"].isna().tolist() == [True, False, False, False]
    results.frame.loc[2, METRICS] = np.nan  # one run of two
    assert results.means()["mse"].isna().tolist() == [True, True, False, False]
    with pytest.raises(ValueError, match=r"Every fit failed.*Too few rows"):
        interval_targets(DATA, models=Constant(fewest=1000), **QUICK)


def test_a_longer_study_reuses_what_is_kept(tmp_path):
    SEEN.clear()
    interval_targets(DATA, models=Constant(), folder=tmp_path, **QUICK)
    longer = interval_targets(DATA, models=Constant(), folder=tmp_path, **QUICK | {"runs": 3})
    assert len(SEEN) == 6
    fresh = interval_targets(DATA, models=Constant(), **QUICK | {"runs": 3})
    pd.testing.assert_frame_equal(longer.frame, fresh.frame)


@pytest.mark.filterwarnings("ignore:::distributed", "ignore::ResourceWarning")
def test_on_a_dask_cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    models = {"ridge": Ridge(), "lm": rs.LinearRegressor()}
    pair = X, rs.simulate.intervals(DATA["y"], 20, random_state=0)

    def both(**options):
        frame = interval_targets(DATA, models=models, **QUICK, **options).frame
        return frame, rs.experiments.compare(pair, models, cv=2, **options)

    cluster = {
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        distributed.Client(n_workers=1, threads_per_worker=2, **cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        found = both(folder=tmp_path)
        (n_run,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert n_run >= 12
    for remote, local in zip(found, both(), strict=True):
        pd.testing.assert_frame_equal(remote, local)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": "iris"}, "each of data must be one of"),
        ({"data": DATA[:5]}, "5 rows"),
        ({"data": DATA.assign(y=DATA["y"].mask(DATA.index == 4))}, "missing .* row 4"),
        ({"data": (X, X)}, "use rs.experiments.compare"),
        ({"data": (X, X[1:, 0])}, "X has 150 rows, but y has 149"),
        ({"q": None}, "no q for 'data'"),
        ({"q": [10, 0]}, "q must be"),
        ({"q": {"other": 1}}, "q names 'other'"),
        ({"models": "forest"}, "each of models must be one of"),
        ({"models": {"m": Ridge}}, "'m' must be an estimator"),
        ({"models": "tree", "methods": "crm"}, "The tree takes"),
        ({"methods": ["lm_01"]}, "Each of methods must be one of"),
        ({"methods": []}, "methods is empty"),
        ({"intervals": "cut"}, "Each of intervals"),
        ({"bounds": (10, 20)}, "outside the bounds"),
        ({"bounds": (0, 99), "intervals": "plain"}, 'add "clipped"'),
        ({"fractions": [50]}, "fractions must be"),
        ({"runs": 0}, "runs must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        interval_targets(**{"data": DATA, "models": "linear", **QUICK} | arguments)
