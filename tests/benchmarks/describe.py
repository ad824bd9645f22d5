"""The accuracy, speed and coverage of ``describe``.

python -m tests.benchmarks.describe counties county_incomes.csv
python -m tests.benchmarks.describe coverage
python -m tests.benchmarks.describe rows

The first needs Rscript with binsmooth, and that package's table of US counties, with a column
``from_<edge>`` for each bracket beside ``fips``, ``mean``, ``median`` and ``gini``.
"""

import io
import subprocess
import sys
from time import process_time

import numpy as np
import pandas as pd

import ritstats as rs
from tests.descriptive.made import INCOME, coarsen
from tests.descriptive.surveys import POPULATIONS, coverage, coverage_of_differences

WHAT = ["mean", "median", "gini"]
BINSMOOTH = """
d <- read.csv(commandArgs(TRUE)[1]); k <- grep("^from_", names(d)); counts <- as.matrix(d[k])
edges <- c(as.numeric(sub("from_", "", names(d)[k]))[-1], NA)
one <- function(i, mean) {
  fit <- suppressWarnings(binsmooth::splinebins(edges, as.numeric(counts[i, ]), mean))
  c(fit$est_mean, fit$splineInvCDF(0.5), binsmooth::gini(fit))
}
for (known in c(FALSE, TRUE)) {
  time <- system.time(found <- sapply(1:nrow(d), function(i) one(i, if (known) d$mean[i])))
  write.table(cbind(t(found), time[[1]] + time[[2]]), row.names = FALSE, col.names = FALSE)
}
"""


def timed(call, *arguments, **options):
    start = process_time()
    return call(*arguments, **options), process_time() - start


def counties(path):
    table = pd.read_csv(path).sort_values("fips")
    columns = list(table.filter(like="from_"))
    options = {"brackets": columns, "edges": [int(name[5:]) for name in columns] + [np.inf]}
    printed = subprocess.check_output(["Rscript", "-e", BINSMOOTH, path], text=True)
    peers, truth = np.split(np.loadtxt(io.StringIO(printed)), 2), table[WHAT].to_numpy()
    for known, peer in zip([None, "mean"], peers, strict=True):
        found, time = timed(rs.describe, "~ fips", table, WHAT, known_mean=known, **options)
        ours = found["estimate"].to_numpy().reshape(-1, 3)
        print(f"known_mean={known}: RMSE in percent of {WHAT}, and seconds")
        for name, own, seconds in [
            ("describe", ours, time),
            ("binsmooth", peer[table.index, :3], peer[0, 3]),
        ]:
            error = 100 * np.sqrt(np.mean((own / truth - 1) ** 2, axis=0))
            print(f"  {name:10}{error.round(3)} {seconds:.2f}")


def rows(n=1_000_000):
    rng = np.random.default_rng(0)
    y, psu = INCOME.rvs(n, random_state=rng), rng.integers(2000, size=n)
    others = {"g": rng.integers(50, size=n), "w": rng.uniform(1, 3, n), "psu": psu, "s": psu // 20}
    for kind in ["brackets", "exact", "some exact", "visits"]:
        data, design = coarsen(y, kind, rng).assign(**others), rs.SurveyDesign("w", "s", "psu")
        _, time = timed(rs.describe, "interval(lo, hi) ~ g", data, WHAT, design=design)
        print(f"{kind:12}{time:.1f} s")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["counties", path]:
            counties(path)
        case ["coverage"]:
            for name in POPULATIONS:
                print(name, coverage(name, 1000).round(1).to_dict())
            print("differences", coverage_of_differences(1000).round(1).to_dict())
        case _:
            rows()
