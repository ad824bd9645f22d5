import pickle

import dask.dataframe as dd
import pytest

import ritstats as rs
from tests.partitioned.cases import assert_close, assert_same_fit, both, table

INTERCEPTS = "interval(lo, hi) ~ x + g + (1 | psu)"
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("formula", "options", "fit"),
    [
        (INTERCEPTS, {}, {}),
        pytest.param(INTERCEPTS, {"family": "weibull", "cov_type": "robust"}, {}, marks=slow),
        pytest.param(INTERCEPTS, {"scale_formula": "~ z"}, {"sample_weight": "count"}, marks=slow),
        pytest.param(INTERCEPTS, {}, {"survey_weight": "w"}, marks=slow),
        pytest.param(INTERCEPTS, {}, {"cluster": "stratum"}, marks=slow),
        pytest.param("interval(lo, hi) ~ z + (1 + x | psu)", {}, {}, marks=slow),
        pytest.param("interval(lo, hi) ~ z + (1 + x || psu)", {}, {}, marks=slow),
    ],
)
def test_groups_that_straddle_partitions(formula, options, fit):
    found, expected = both(formula, fit=fit, **{"family": "lognormal"} | options)
    assert_same_fit(found, expected)
    assert_close(found.llf_, expected.llf_, 1e-10)
    assert_close(found.variance_components(), expected.variance_components(), 1e-6)
    if not {"survey_weight", "cluster"} & set(fit):
        assert_close(*(each.variance_components(reml=True) for each in (found, expected)), 1e-5)
    assert_close(found.group_effects(), expected.group_effects(), 1e-6)
    loaded, some = pickle.loads(pickle.dumps(found)), table()[::100]
    assert_close(loaded.predict_frame(some), expected.predict_frame(some), 1e-7)


@slow
def test_whole_groups_are_not_shuffled(monkeypatch):
    frame = table().assign(psu=lambda d: "p" + d["psu"].astype(str))
    parts = dd.from_map(lambda k: frame[frame["stratum"] == k], range(8), meta=frame[:0])
    monkeypatch.delattr(dd.DataFrame.__mro__[1], "shuffle")
    found, expected = (rs.LikelihoodRegressor(INTERCEPTS).fit(each) for each in (parts, frame))
    assert str(found.summary()) == str(expected.summary())
    assert_close(found.predict(parts).compute().sort_index(), expected.predict(frame), 1e-7)


@slow
def test_clusters_must_hold_whole_groups():
    with pytest.raises(ValueError, match="treat some of them as independent"):
        both(INTERCEPTS, table(300), fit={"cluster": "house"})
