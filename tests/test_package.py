"""What a fresh process sees: light imports, untouched global state, and the main job."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ritstats as rs


def run(*arguments):
    quiet = os.environ | {"TQDM_DISABLE": "1"}  # a slow machine would show a progress bar
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=quiet)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def modules_after(code):
    return set(run("-c", f"import sys, ritstats as rs; {code}; print(*sys.modules)").split())


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("rs", {"numpy", "pandas", "scipy", "sklearn", "cvxpy", "jax", "numba"}),
        ("rs.Intervals.parse(['1-2']); rs.losses; rs.simulate", {"sklearn", "cvxpy", "jax"}),
    ],
)
def test_each_part_loads_only_its_own_libraries(code, absent):
    assert not absent & modules_after(code)


def test_a_linear_fit_loads_no_heavy_library_but_cvxpy():
    # Some versions of cvxpy import JAX themselves, in looking for a solver.
    ours = modules_after("rs.LinearRegressor().fit([[0], [1]], [0, 1])") - modules_after(
        "import cvxpy"
    )
    assert not {"jax", "numba", "statsmodels", "arviz"} & ours


def test_every_public_name_loads():
    assert all(hasattr(rs, name) for name in rs.__all__)
    assert not hasattr(rs, "LinearRegression")


def test_main_goes_from_typed_brackets_to_the_population_without_a_warning():
    output = run("-m", "ritstats")
    assert "$105,000 and over" in output
    assert "dagum, chosen by AIC" in output
    # The typed labels must give what the data set's own bounds give.
    formula = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"
    fit = rs.LikelihoodRegressor(formula, family="dagum").fit(rs.datasets.anes_income())
    assert "{estimate:,.0f}".format_map(mean := fit.margins("mean").iloc[0]) in output
    assert "[{lower:,.0f}, {upper:,.0f}]".format_map(mean) in output


LAYERS = [
    {"arrays", "extras", "files", "progress", "summary", "threads"},
    {"data"},
    {"losses", "metrics", "simulate", "numerics", "families", "sampling", "wrappers"},
    {"base", "devices"},
    {"prediction", "distributions"},
    {"columns", "storage"},
    {"trees", "deep"},
    {"linear", "likelihood", "survival", "descriptive"},
    {"bayesian"},
    {"ensemble", "conformal", "active", "partitioned"},
    {"datasets", "theory", "plots", "tables", "experiments"},
]


def test_imports_point_one_way():
    root = Path(rs.__file__).parent
    height = {name: place for place, layer in enumerate(LAYERS) for name in layer}
    upward = []
    for path in set(root.rglob("*.py")) - set(root.glob("__*.py")):
        parts = path.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                if node.module == "numerics.matrix":  # an array type, which imports nothing
                    continue
                names = [node.module.split(".")[0]] if node.module else [a.name for a in node.names]
                upward += [(parts, n) for n in names if height.get(n, 0) > height[parts[0]]]
    assert upward == []
