"""Factors that stay sparse, against the same fit with every indicator written out."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from ritstats import LikelihoodRegressor
from ritstats.numerics.matrix import Matrix
from tests.likelihood.made import bracket


def panel(n=1500, levels=8, seed=0):
    rng = np.random.default_rng(seed)
    g, h = rng.integers(levels, size=n), rng.integers(6, size=n)
    df = pd.DataFrame(
        {"x": rng.normal(2, 1, n), "z": rng.normal(size=n), "w": rng.uniform(1, 3, n)}
    )
    y = 0.5 * df.x + df.z + rng.normal(1, 0.5, levels)[g] + rng.normal(size=n)
    df["lo"], df["hi"] = bracket(y.to_numpy(), rng)
    return df.assign(
        g=[f"g{k:03}" for k in g], h=[f"h{k}" for k in h], town=rng.integers(40, size=n)
    )


@pytest.fixture
def both(monkeypatch):
    def fits(df, formula, fit_options=None, **options):
        found = []
        for long in (4, 10**6):
            monkeypatch.setattr("ritstats.data.design.matrices.LONG_FACTOR", long)
            model = LikelihoodRegressor(f"interval(lo, hi) ~ {formula}", **options)
            model.fit(df, **(fit_options or {}))
            assert isinstance(model._estimate.whole_sample.X, Matrix) == (long == 4)
            results = {"table": model.summary().table, "rows": pd.DataFrame(model.predict(df))}
            results["effects"] = (
                model.marginal_effects(what="probability", lower=2.0, variables=["x", "g"])
                if "alpha" in options or model._uncertainty_.gaps is None
                else results["rows"]
            )
            if "alpha" not in options and model._uncertainty_.gaps is None:
                results["frame"] = model.predict_frame(df[:50], "probability", lower=2.0)
                results["cov"], results["dfbeta"] = (
                    model.cov_params(full=True),
                    model.residuals("dfbeta"),
                )
            found.append((model, results))
        for name, frame in found[0][1].items():
            assert_frame_equal(frame, found[1][1][name], rtol=1e-5, atol=1e-8, obj=name)
        assert found[0][0].aic_ == pytest.approx(found[1][0].aic_, abs=1e-6)
        return found[0][0]

    return fits


@pytest.mark.parametrize(
    ("formula", "fit_options", "options"),
    [
        ("x + g", None, {}),
        ("0 + g + x", {"survey_weight": "w"}, {}),
        ("x * g + z + h", {"cluster": "town"}, {"family": "student_t"}),
        ("x + g * h", None, {"cov_type": "robust"}),
        ("x + g:np.sin(x) + C(g, Treatment('g003'))", None, {"scale_formula": "~ g + z"}),
        ("x + g + h", None, {"alpha": 0.05}),
        ("x + z + g", {"cluster": "g"}, {}),
    ],
)
def test_sparse_equals_dense(both, formula, fit_options, options):
    # A long factor's correction of a sandwich is approximate: see test_small_sample.py.
    is_model_based = not fit_options and "cov_type" not in options
    both(panel(), formula, fit_options, small_sample=is_model_based, **options)


def test_levels_that_are_always_open_are_named_or_set_aside(both):
    df = panel()
    df.loc[df.g == "g002", ["lo", "hi"]] = 4.0, np.inf
    df.loc[df.g == "g005", ["lo", "hi"]] = -np.inf, 0.0
    model = both(df, "x + g", on_separation="limit")
    assert model.params_[["g[T.g002]", "g[T.g005]"]].tolist() == [np.inf, -np.inf]
    with pytest.raises(ValueError, match=r"no finite estimate for 'g\[T.g002\]', 'g\[T.g005\]'"):
        LikelihoodRegressor("interval(lo, hi) ~ x + g").fit(df)


def test_a_summary_folds_a_long_factor_into_its_joint_test():
    df = panel(3000, 120)
    model = LikelihoodRegressor("interval(lo, hi) ~ x + g").fit(df)
    statistic = model.lr_test(LikelihoodRegressor("interval(lo, hi) ~ x").fit(df)).statistic
    lines = [line for line in repr(model.summary()).splitlines() if line.startswith("g")]
    assert len(lines) == 1
    assert f"119 coefficients, in .table; LR chi2(119) = {statistic:.2f}" in lines[0]
    assert len(model.summary().table) == 122


@pytest.mark.parametrize("option", [{"survey_weight": "w"}, {"cluster": "pair"}])
def test_the_joint_test_under_a_sandwich_has_its_size_and_some_power(option):
    def p_value(df):
        fit = LikelihoodRegressor("interval(lo, hi) ~ x + z + g")
        text = repr(fit.fit(df.assign(pair=df.index // 2), **option).summary())
        return float(re.search(r"in .table; score chi2.* ([\d.]+)\n", text)[1])

    samples = [panel(900, 60, seed) for seed in range(12)]
    unrelated = [p_value(df.assign(g=np.roll(df.g, 1))) for df in samples]
    assert np.mean(np.less(unrelated, 0.05)) < 0.2
    assert 0.3 < np.mean(unrelated) < 0.7
    assert p_value(samples[0]) < 0.01


@pytest.mark.parametrize("formula", ["x * g", "z + x:g + g:h", "x + I(x * (g == 'g001')) + g"])
def test_marginal_effects_of_a_factor_in_an_interaction_are_changes_in_predictions(formula):
    df = panel(4000, 55)
    model = LikelihoodRegressor(f"interval(lo, hi) ~ {formula}").fit(df)
    effects = model.marginal_effects(what="probability", lower=2.0, variables="g")

    def share(level):
        return model.predict_probability(df.assign(g=level), 2.0).mean()

    for level in ("g001", "g054"):
        assert_allclose(effects.estimate[f"g: {level} - g000"], share(level) - share("g000"))


def test_predictions_where_no_row_is_complete():
    df = panel(levels=60)
    fit = LikelihoodRegressor("interval(lo, hi) ~ x + g", scale_formula="~ g", missing="drop")
    fit.fit(df)
    assert fit.predict(df[:0]).shape == (0,)
    assert fit.predict_frame(df[:1].assign(x=np.nan), "mean").isna().all(axis=None)
