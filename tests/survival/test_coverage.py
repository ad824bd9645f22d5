"""A small run of the coverage study, with seeds of its own."""

import pytest

from tests.survival.coverage import study

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("visits", ["fixed", "continuous"])
def test_intervals_cover_and_tests_hold_their_level(visits):
    found = study(200, visits, 240, first=5000)
    is_test = found.index.get_level_values(1).str.endswith("test")
    assert found[is_test].between(1, 9).all(), found
    assert (found[~is_test] > 91).all(), found
    assert found[~is_test].median() < 97, found
