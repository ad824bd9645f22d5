"""Random effects in a formula: how they are parsed, read at prediction, and refused."""

import numpy as np
import pandas as pd
import pytest

import ritstats as rs
from ritstats.data.design.group_terms import split_groups
from ritstats.data.sample import read_rows, read_sample

DATA = pd.DataFrame(
    {
        "y": [1.0, 2, 4, 3, 6, 5],
        "x": [0.0, 1, 2, 3, 4, 6],
        "a": list("ppqqrr"),
        "b": [1, 2, 1, 1, 2, 1],
    }
)


@pytest.mark.parametrize(
    ("right", "rest", "terms"),
    [
        ("x + (1 | g)", "x", ["(1 | g)"]),
        ("(1|g)", "1", ["(1 | g)"]),
        ("(x|g) - 1 + z", "-1+z", ["(x | g)"]),
        ("(1 + x || g) + (0 + z | C(h))", "1", ["(1 + x || g)", "(0 + z | h)"]),
        ("x + (1 | a/b/c)", "x", ["(1 | a)", "(1 | a:b)", "(1 | a:b:c)"]),
        ("x + (1 | a:b / `c | d`)", "x", ["(1 | a:b)", "(1 | a:b:c | d)"]),
        ("(I(u | v) | site.id) + x", "+x", ["(I(u | v) | site.id)"]),
        ("I(u | v) + {u | v} + `(u | v)`", "I(u|v)+{u|v}+`(u|v)`", []),
    ],
)
def test_terms_are_split_off(right, rest, terms):
    text, found = split_groups(f"y ~ {right}")
    assert ("".join(text.split()), list(map(str, found))) == (f"y~{rest}", terms)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x * (1 | a)", "is added to the right side"),
        ("(1 | a):x", "is added to the right side"),
        ("x + (1 | id | a)", "one bar"),
        ("x + (1 | a + b)", r"\(1 \| a\) \+ \(1 \| b\) for crossed"),
        ("x + (a | 1)", "the column that holds the groups"),
        ("x + (| a)", "For a random intercept"),
        ("x + 1 | a", "needs parentheses"),
        ("x + (0 | a)", "0 effects"),
        ("x + (offset(x) | a)", "belongs in the main formula"),
        ("x + (1 | aa)", "'aa'"),
    ],
)
def test_mistakes_are_named(right, message):
    with pytest.raises(ValueError, match=message):
        read_sample(DATA, formula=f"y ~ {right}", groups=True)


def test_groups_are_read_again_at_prediction():
    sample = read_sample(DATA, formula="y ~ . + (center(x) | a/b)", groups=True)
    assert sample.design.columns == ["x"]  # the dot leaves out the groups
    assert list(sample.recipe.groupings[1].labels) == ["p:1", "p:2", "q:1", "r:1", "r:2"]
    assert [each.codes.tolist() for each in sample.groups] == [
        [0, 0, 1, 1, 2, 2],
        [0, 1, 2, 2, 4, 3],
    ]
    new = pd.DataFrame({"x": [1.0, 2, 3], "a": [" r", "q", "s"], "b": [2.0, 2.0, 1.0]})
    outer, inner = read_rows(sample.recipe, new).groups
    assert (outer.codes.tolist(), inner.codes.tolist()) == ([2, 1, -1], [4, -1, -1])
    np.testing.assert_allclose(inner.Z[:, 0], new.x - DATA.x.mean())
    outer, inner = read_rows(sample.recipe, new.drop(columns="b")).groups
    assert (outer.codes.tolist(), inner.codes.tolist()) == ([2, 1, -1], [-1] * 3)
    with pytest.raises(ValueError, match="the fit saw as integer"):
        read_rows(sample.recipe, new.assign(b="2"))


def test_a_missing_group_is_a_missing_value():
    data = DATA.assign(b=[1, 2, None, 1, 2, 1])
    with pytest.raises(ValueError, match="column 'b' in row 2"):
        read_sample(data, formula="y ~ (1 | b)", groups=True)
    sample = read_sample(data, formula="y ~ (1 | b)", groups=True, missing="drop")
    assert list(map(str, sample.recipe.groupings[0].labels)) == ["1", "2"]
    assert len(read_rows(sample.recipe, data, groups=False)) == 6


def test_two_spellings_of_a_group_are_refused():
    with pytest.raises(ValueError, match="letter case"):
        read_sample(DATA.assign(a=list("pPqqrr")), formula="y ~ (1 | a)", groups=True)


def test_other_fits_refuse_random_effects():
    formula = "y ~ x + (1 | a)"
    with pytest.raises(ValueError, match=r"LinearRegressor takes no random effects.*Likelihood"):
        rs.LinearRegressor(formula).fit(DATA)
    with pytest.raises(ValueError, match="takes no random effects"):
        rs.identified_set(formula, DATA)
    with pytest.raises(ValueError, match="for the scale takes no random effects"):
        rs.LikelihoodRegressor("y ~ x", scale_formula="~ (1 | a)").fit(DATA)
