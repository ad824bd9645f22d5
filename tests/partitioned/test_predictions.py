from functools import cache

import dask.dataframe as dd
import numpy as np
import pytest

import ritstats as rs
from tests.contract import models
from tests.partitioned.cases import PLAIN, assert_close, both, split, table


@cache
def fits():
    return both(family="lognormal", fit={"offset": "x"})


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("predict", {}),
        ("predict_quantile", {"q": [0.1, 0.9]}),
        ("predict_interval", {}),
        ("predict_probability", {"upper": 30}),
        ("predict_mean", {}),
        ("predict_survival", {"times": [10, 20, 30]}),
        ("predict_hazard", {"times": 10}),
        ("predict_frame", {"what": "mean"}),
        ("impute", {}),
        ("log_likelihood", {}),
    ],
)
def test_predictions_are_lazy_and_keep_the_index(method, options):
    (found, expected), frame = fits(), table()[::9]
    lazy = getattr(found, method)(split(frame), **options)
    assert isinstance(lazy, dd.Series | dd.DataFrame)
    values = lazy.compute()
    assert values.index.equals(frame.index)
    assert_close(values.to_numpy(), np.asarray(getattr(expected, method)(frame, **options)))


def test_columns_of_the_frame_serve_as_arguments_and_take_results():
    fit, frame = fits()[1], dd.from_pandas(table(), 3)
    frame["p"] = fit.predict_probability(frame, frame["lo"], frame["hi"])
    assert_close(np.log(frame["p"].compute()), fit.log_likelihood(table()))


def test_a_later_fit_does_not_change_a_lazy_result():
    model = rs.LikelihoodRegressor(PLAIN).fit(table())
    lazy, expected = model.predict(split(table())), model.predict(table())
    model.fit(table()[::2])
    assert_close(lazy.compute(), expected)


def test_an_error_names_the_partition():
    frame = table().assign(g=lambda d: d["g"].mask(d.index == 1400, "west"))
    with pytest.raises(ValueError, match=r"In partition 5 .* new level 'west' .* index 1400"):
        fits()[1].predict(split(frame)).compute()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", models.QUICK)
def test_any_fit_predicts_a_dask_frame(name):
    fit, frame = models.fitted(models.maker(name)), models.table()
    assert_close(fit.predict(split(frame)).compute(), fit.predict(frame), 1e-5)
