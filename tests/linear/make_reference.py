"""Write quantreg.json. From the repository's root: python -m tests.linear.make_reference"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.linear.plain import KINDS, make_data

HERE = Path(__file__).parent


def reference_case(kind, n):
    X, bounds = make_data(kind, n, 6, seed=n)
    weight = np.random.default_rng(n).integers(1, 6, n) if n == 300 else np.ones(n)
    return X, bounds, weight


if __name__ == "__main__":
    fits = []
    for kind in KINDS:
        for n in (40, 300, 12_000):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "data.csv"
                np.savetxt(path, np.column_stack(reference_case(kind, n)), "%.17g", ",")
                output = subprocess.check_output(["Rscript", HERE / "quantreg.R", path], text=True)
            version, *params = output.split()
            fits.append(
                {"kind": kind, "n": n, "quantreg": version, "params": [*map(float, params)]}
            )
    (HERE / "quantreg.json").write_text("[\n" + ",\n".join(map(json.dumps, fits)) + "\n]\n")
