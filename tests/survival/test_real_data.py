"""Real data, fitted by icenReg at the time of the test."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

pytestmark = pytest.mark.slow

SCRIPT = """
if (!require(icenReg, quietly = TRUE) || !require(jsonlite, quietly = TRUE)) quit(status = 3)
data(miceData, IR_diabetes)
k <- read.csv(file.path(commandArgs(TRUE), "kakadu.csv"))
sets <- list(
  mice = with(miceData, data.frame(lo = l, hi = u, x = 1 * (grp == "ge"))),
  diabetes = with(IR_diabetes, data.frame(lo = left, hi = right, x = 1 * (gender == "male"))),
  kakadu = with(k, data.frame(lo = lower, hi = ifelse(upper == 999, Inf, upper), age, jobs, income))
)
cat(toJSON(lapply(sets, function(d) {
  fits <- lapply(c(ph = "ph", po = "po"), function(model) {
    fit <- ic_sp(reformulate(names(d)[-(1:2)], "cbind(lo, hi)"), d, model = model)
    list(coef = unname(coef(fit)), llf = fit$llk)
  })
  c(fits, list(data = d, turnbull = ic_np(d[1:2])$llk))
}), digits = NA, auto_unbox = TRUE, dataframe = "columns", na = "string"))
"""


@pytest.fixture(scope="module")
def icenreg(shared_data, tmp_path_factory):
    if not shutil.which("Rscript"):
        pytest.skip("needs R")
    (script := tmp_path_factory.mktemp("r") / "fit.R").write_text(SCRIPT)
    command = ["Rscript", script, shared_data / "intervals"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 3:
        pytest.skip("needs R's icenReg and jsonlite")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("model", ["ph", "po"])
@pytest.mark.parametrize("name", ["mice", "diabetes", "kakadu"])
def test_a_step_baseline_equals_icenreg(icenreg, name, model):
    """The mice are current-status data, and most of the diabetes rows are exact and tied."""
    rows, expected = pd.DataFrame(icenreg[name]["data"]).astype(float), icenreg[name][model]
    fit = rs.SemiparametricRegressor("interval(lo, hi) ~ .", model=model).fit(rows)
    sign = 1 if model == "ph" else -1
    assert_allclose(sign * fit.coef_, np.ravel(expected["coef"]), atol=1e-5, rtol=0)
    assert -1e-8 < fit.llf_ - expected["llf"] < 1e-5
    assert -1e-8 < rs.turnbull(rows[["lo", "hi"]]).llf - icenreg[name]["turnbull"] < 1e-5
