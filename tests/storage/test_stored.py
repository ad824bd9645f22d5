"""Files of every version of the format go on opening, with the answers that they gave."""

import json

import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats.storage.model import FORMAT_VERSION

from .stored.make import FOLDER, models, rows


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", models())
def test_a_stored_example_opens(name, version):
    expected = json.loads((FOLDER / f"expected_{version}.json").read_text())[name]
    path = FOLDER / f"{name}_{version}.npz"
    fit = getattr(rs, expected["class"]).load(path, formula=expected["formula"])
    for method, values in expected["answers"].items():
        assert_allclose(getattr(fit, method)(rows(4)), values, atol=1e-4)
    assert "90" in fit.summary().facts["Rows"]
    assert repr(fit).startswith(expected["class"])
