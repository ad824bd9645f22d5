"""The matrix of a formula: against formulaic's, under frequency weights, and its refusals."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats.data.design.formula import FormulaDesign
from ritstats.data.sample import read_rows, read_sample
from ritstats.numerics.matrix import Matrix

RNG = np.random.default_rng(0)
DF = pd.DataFrame(
    {
        "y": RNG.normal(size=80),
        "x": RNG.normal(size=80),
        "z": RNG.uniform(1, 5, 80),
        "g": RNG.choice(list("abc"), 80),
        "h": RNG.choice(list("uvwt"), 80),
        "k": RNG.integers(0, 3, 80),
        "w": RNG.integers(1, 6, 80),
    }
)


def matrix(formula, data=DF, **options):
    return read_sample(data, formula=f"y ~ {formula}", **options)


@pytest.mark.parametrize(
    "formula",
    [
        "1",
        "x + g + C(k)",
        "g * h * x",
        "0 + g:h + x:g",
        "g:h:C(k) + z",
        "g / x + (z + h + g)**2",
        "2:x + 3:g:z",
        "C(g, Treatment('b')) * C(h, Sum) + C(k, Poly)",
        "0 + C(h, Helmert) + C(g, Diff):x + C(k, contr.SAS)",
        "C(g, {'one': [1, 0, -1], 'two': [1, -2, 1]}) + C(h, levels=['w', 'v', 'u', 't'])",
        "poly(x, 3) * g + bs(z, df=5):h",
        "bs(z, df=5, include_intercept=True) + poly(x, 2, raw=True)",
        "cr(x, df=4, constraints='center') + cc(z, df=3):scale(x) + standardize(z)",
        "I(x > 0) + np.log(Q('z')) + {x * z} + hashed(h, levels=3) + C(x > 1)",
    ],
)
def test_the_matrix_is_formulaics(formula):
    sample, expected = matrix(formula), model_matrix(formula, DF)
    assert sample.design.terms == list(expected.columns)
    values = expected.to_numpy(float)[:, sample.design.intercept :]
    assert_allclose(sample.X, values, atol=1e-12)
    assert_allclose(read_rows(sample.recipe, DF[5:8]).X, values[5:8], atol=1e-12)
    restored = FormulaDesign(f"y ~ {formula}", DF, True)
    restored.restore(sample.design.stored())
    few = restored.read(rs.data.design.Table(DF[:2]))
    assert_allclose(restored.encode(few, 2, str), values[:2], atol=1e-12)


@pytest.mark.parametrize(
    "term",
    [
        "center(x)",
        "scale(x) + scale(z, center=False) + standardize(k)",
        "poly(x, 4)",
        "bs(x, df=7) + bs(z, df=4, degree=1, lower_bound=2, extrapolation='clip')",
        "cr(x, df=4) + cr(z, df=3, constraints='center') + cc(x, df=3, constraints='center')",
        "I(scale(np.log(z))**2)",
    ],
)
def test_transforms_under_frequency_weights_are_those_of_the_copies(term):
    copies = model_matrix(term, DF.loc[DF.index.repeat(DF.w)].reset_index(drop=True))
    found = matrix(term, sample_weight="w").X.repeat(DF.w, axis=0)
    assert_allclose(found, copies.to_numpy()[:, 1:], atol=1e-10)


@pytest.mark.parametrize(
    "formula", ["scale({0}) + scale({1})", "I(center({0}) * center({1}) * center({0}))"]
)
def test_each_transform_remembers_its_own_column(formula):
    awkward = DF.rename(columns={"x": "a+", "z": "a-"})
    sample = matrix(formula.format("`a+`", "`a-`"), awkward)
    expected = model_matrix(formula.format("x", "z"), DF).to_numpy()[:, 1:]
    assert_allclose(sample.X, expected)
    assert_allclose(read_rows(sample.recipe, awkward[:3]).X, expected[:3])


def test_a_saved_transform_may_spell_its_column_with_underscores():
    data = DF.rename(columns={"x": "a b"})
    stored = matrix("center(`a b`)", data).design.stored()
    design = FormulaDesign("y ~ center(`a b`)", data, True)
    design.restore(stored | {"transforms": {"center(a_b)": {"center": 7.0, "scale": None}}})
    assert_allclose(design.encode({"a b": np.array([10.0])}, 1, str), [[3.0]])


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("x + x**2", r"I\(x\*\*2\)"),
        ("x + x^3", r"I\(x\*\*3\)"),
        ("g + np.log(z) ** 2", r"I\(np.log\(z\)\*\*2\)"),
        ("x*x", r"I\(x\*\*2\)"),
        ("x + x:x", r"I\(x\*\*2\)"),
        ("x + 1/z", r"I\(1 / z\)"),
        ("x - z", r"z is not among.*I\(a - b\)"),
        ("x - offset(z)", r"offset\(-z\)"),
        ("I(k^2)", r"Write I\(k \*\* 2\)"),
        ("interval(x, z)", "belongs on the left"),
        ("x:offset(z)", "term of its own"),
        ("offset(g)", "one number for each row"),
        ("offset(np.log(k))", r"offset\(np.log\(k\)\)' has no finite value in rows"),
    ],
)
def test_mistakes_are_named(formula, cause):
    with pytest.raises(ValueError, match=cause):
        matrix(formula)


@pytest.mark.parametrize("formula", ["x*z - z:x", "x + z - 1", "x + z + k - (k + g)"])
def test_terms_that_are_there_can_be_removed(formula):
    assert FormulaDesign(formula, DF, True).variables == ["x", "z"]
    assert "k" not in FormulaDesign("y ~ . - k", DF, True, skip=["k"]).variables


@pytest.mark.parametrize("side", [".**2", "(.)^2", ".*z"])
def test_a_dot_in_an_interaction(side):
    design = FormulaDesign(f"y ~ {side}", DF[["y", "x", "z"]], True)
    assert list(map(str, design.side)) == ["1", "x", "z", "x:z"]


def test_a_b_spline_beyond_its_range_names_the_rows_and_two_ways_out():
    new = DF[:3].assign(z=[2, 9, 3])
    with pytest.raises(ValueError, match=r"bs\(z, df=4\) covers 1.* in row 1.*cr\(.*clip"):
        rs.LinearRegressor("y ~ bs(z, df=4)").fit(DF).predict(new)
    for term in ("cr(z, df=4, constraints='center')", "bs(z, df=4, extrapolation='clip')"):
        assert np.abs(rs.LinearRegressor(f"y ~ {term}").fit(DF).predict(new)).max() < 9


def test_exp10_is_ten_to_the_power():
    assert_allclose(matrix("exp10(x)").X[:, 0], 10**DF.x)


@pytest.mark.parametrize(
    ("formula", "n_blocks"),
    [
        ("x + g + h", 0),
        ("x + long + g", 1),
        ("0 + C(long, Treatment('l7')) * x + g", 2),
        ("g:long + z", 2),
        ("long * C(g, Sum) + poly(x, 2):long + 2:z:long", 6),
        (None, 1),
    ],
)
def test_long_factors_stay_as_codes(formula, n_blocks):
    data = DF.assign(long=[f"l{i % 60}" for i in range(80)])
    given = {"formula": f"y ~ {formula}"} if formula else {"y": data.pop("y")}
    dense, sample = (read_sample(data, **given, sparse=s, keep_rows=True) for s in (False, True))
    assert sample.design.columns == dense.design.columns
    for X, rows in [(sample.X, slice(None)), (read_rows(sample.recipe, data[3:5]).X, slice(3, 5))]:
        assert len(Matrix.of(X).blocks) == n_blocks
        assert_allclose(Matrix.of(X).toarray(), dense.X[rows])
    if formula:
        assert_allclose(
            dense.X, model_matrix(formula, data).to_numpy(float)[:, dense.design.intercept :]
        )
