"""A long factor prints as one line."""

import numpy as np
import pandas as pd
from scipy import stats

from ritstats.data.sample import read_sample
from ritstats.summary import Summary, fold_long_terms, joint_test


def test_a_long_term_is_one_line_and_stays_in_the_table():
    rows = pd.DataFrame({"y": 0.0, "g": np.arange(80) % 40, "x": np.arange(80.0)})
    design = read_sample(rows, formula="y ~ C(g) + x").design
    table = pd.DataFrame({"estimate": np.arange(41.0), "p": 0.5}, design.terms)
    folded = fold_long_terms(design, lambda rows: joint_test(78, len(rows), 12))
    summary = Summary("Title", {}, table, folded=folded)
    lines = [" ".join(line.split()) for line in repr(summary).splitlines()[4:-1]]
    test = f"F(39, 12) = 2.00, p = {stats.f.sf(2, 39, 12):.3f}"
    assert lines == ["Intercept 0 0.500", f"C(g) 39 coefficients, in .table; {test}", "x 40 0.500"]
    assert summary._repr_html_().count("<tr>") == 4
    assert list(folded[0].rows) == list(range(1, 40))
    assert joint_test(3, 2) == f"chi2(2) = 3.00, p = {stats.chi2.sf(3, 2):.3f}"
