"""Accuracy on published tables, and coverage under a complex design."""

import numpy as np
import pandas as pd
import pytest

import ritstats as rs
from tests.descriptive.surveys import POPULATIONS, coverage, coverage_of_differences


@pytest.mark.parametrize(
    ("known_mean", "binsmooth"), [(None, [2.538, 1.069, 2.913]), ("mean", [0.08, 1.261, 1.09])]
)
def test_counties_have_less_error_than_binsmooth(shared_data, known_mean, binsmooth):
    table = pd.read_csv(shared_data / "intervals" / "county_incomes.csv").sort_values("fips")
    columns, what = list(table.filter(like="from_")), ["mean", "median", "gini"]
    edges = [int(name[5:]) for name in columns] + [np.inf]
    found = rs.describe("~ fips", table, what, brackets=columns, edges=edges, known_mean=known_mean)
    error = found["estimate"].to_numpy().reshape(-1, 3) / table[what].to_numpy() - 1
    assert (100 * np.sqrt(np.mean(error**2, axis=0)) < binsmooth).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", POPULATIONS)
def test_intervals_cover_under_a_stratified_clustered_design(name):
    found = coverage(name, 1000)
    assert found.drop("gini").between(93, 97).all()
    assert found["gini"] >= 93


@pytest.mark.slow
def test_intervals_for_differences_between_groups_cover():
    assert coverage_of_differences(1000).between(93, 97).all()
