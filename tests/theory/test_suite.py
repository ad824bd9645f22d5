import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ritstats as rs
from ritstats import theory
from ritstats.theory.__main__ import main
from ritstats.theory.evidence import CHUNK
from tests.theory.faults import use_sampler

SMALL = {"n_draws": 5000, "n_repeats": 3}
FLAGS = ["--n-draws", "5e3", "--n-repeats", "3"]


def test_verify_covers_every_claim_and_follows_its_seed():
    frame = rs.theory.verify(**SMALL)
    assert {"claim", "expected", "estimate", "std_error", "passed"} <= set(frame)
    assert set(frame.claim) == {
        *(f"Theorem {number}" for number in ["3.1", "3.2", "3.4", "4.1", "4.2", "4.4", "5.1"]),
        *["Lemma 3.3", "Corollary 4.3", "Table 1", "Eq. 12", "Ambiguity degree"],
        *["Algorithm 1 (greedy guarantee)", "Algorithm 2 (swap ratio)"],
    }
    assert frame.passed.all()
    assert frame.notna().all(axis=None)
    pd.testing.assert_frame_equal(frame, theory.verify(0, **SMALL))
    assert frame.estimate[0] != theory.verify(1, **SMALL).estimate[0]


@pytest.mark.parametrize(
    "setting",
    [
        {"q": 5000, "labels": "skewed"},
        {"q": 3, "label_range": (1e8, 1e8 + 10), "labels": stats.norm(1e8 + 2, 1)},
        {"q": 1e-6, "label_range": (-1e-6, 1e-6), "labels": "bell"},
        pytest.param({"q": 0.5, "labels": "u-shaped"}, marks=pytest.mark.slow),
        pytest.param({"labels": [1, 1, 2, 40, 50]}, marks=pytest.mark.slow),
    ],
)
def test_the_claims_hold_in_other_settings(setting):
    frame = theory.verify(**SMALL, **setting)
    assert frame.quantity[~frame.passed].tolist() == []


def test_the_default_error_on_a_probability_is_under_a_thousandth():
    # No probability has a larger error than one near a half.
    assert 0 < theory.ambiguity_degree().to_frame().std_error.max() < 0.001
    assert 0 < theory.theorem_3_1().std_error < 0.001


def test_the_command_exits_with_1_on_a_failure(monkeypatch, capsys):
    assert main(FLAGS) == 0
    assert "rows passed" in capsys.readouterr().out
    use_sampler(monkeypatch, width=lambda u: u)
    assert main(FLAGS) == 1
    assert "FAILED: Theorem 3.4, Ambiguity degree" in capsys.readouterr().out


def test_the_command_names_a_bad_argument_without_loading_jax():
    command = [sys.executable, "-X", "importtime", "-m", "ritstats.theory", "--q", "-1"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "q must be a finite number, above 0" in done.stderr
    assert "numpyro" not in done.stderr


@pytest.mark.parametrize("check", [theory.theorem_3_4, theory.table_1, theory.theorem_4_2])
def test_memory_does_not_grow_with_the_draws(check):
    peaks = []
    for n_draws in (2 * CHUNK, 4 * CHUNK):
        tracemalloc.start()
        check(n_draws=n_draws)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1e6


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (theory.verify, {"q": 0}, "q must be a finite number, above 0"),
        (theory.verify, {"q": "30"}, "q must be a finite number"),
        (theory.verify, {"label_range": (5, 1)}, "in that order"),
        (theory.verify, {"label_range": (0, np.inf)}, "finite"),
        (theory.verify, {"label_range": 50}, r"\(lowest, highest\)"),
        (theory.verify, {"label_range": (1e15, 1e15 + 50)}, "rounding would decide"),
        (theory.verify, {"labels": "gaussian"}, "labels must be one of 'uniform'"),
        (theory.verify, {"labels": [1, 2, 99]}, "outside label_range .* row 2"),
        (theory.verify, {"labels": stats.uniform(60, 1)}, "no mass"),
        (theory.verify, {"n_draws": 10}, "n_draws .* at least 2000"),
        (theory.verify, {"n_draws": 5000.5}, "whole number"),
        (theory.verify, {"n_repeats": 1}, "n_repeats .* at least 3"),
        (theory.verify, {"significance": 0}, "strictly between"),
        (theory.verify, {"significance": 0.95}, "chance of a false alarm"),
        (theory.verify, {"q": 1e-3}, "Lower n_draws or raise q"),
        (theory.theorem_4_2, {"noise": -1}, "noise must be"),
        (theory.theorem_4_4, {"n": 500}, "two different sample sizes"),
        (theory.theorem_4_4, {"noise": 0.1}, "Raise n or noise"),
        (theory.theorem_4_4, {"delta": 1}, "delta must lie"),
        (theory.theorem_5_1, {"n_labeled": 9}, "Lower n_labeled"),
        (theory.swap_ratio, {"n": 4}, "n .* at least 6"),
        (theory.greedy_guarantee, {"n": 500, "k": 20}, "Lower n or k"),
        (theory.bound_study, {"q": []}, "q is empty"),
        (theory.consistency_study, {"methods": "median"}, "method must be one of"),
        (theory.consistency_study, {"scenarios": "noisy"}, "scenario must be one of"),
        (theory.consistency_study, {"methods": "likelihood", "scenarios": "clipped"}, "no maximum"),
        (theory.estimation_bound, {"n": 3, "max_loss": 1, "dimension": 5}, "n .* at least 5"),
        (theory.estimation_bound, {"n": 9, "max_loss": (1, 2, 3), "dimension": 5}, "or two"),
        (theory.required_n, {"excess": 0, "max_loss": 1, "dimension": 5}, "above 0"),
        (theory.required_n, {"excess": 1e-30, "max_loss": 1, "dimension": 5}, "over 1e18 rows"),
    ],
)
def test_impossible_parameters_are_named(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(**arguments)


@pytest.mark.slow
def test_false_alarms_stay_within_the_significance_level():
    frames = [theory.verify(seed, n_draws=30_000, n_repeats=10) for seed in range(200)]
    least = np.array([frame.p_value.min() for frame in frames])
    assert [not frame.passed.all() for frame in frames] == list(least < 0.01)
    for significance in (0.01, 0.05, 0.2):
        alarms, limit = (
            (least < significance).sum(),
            stats.binom.ppf(0.999, len(frames), significance),
        )
        print(f"at {significance}: {alarms} false alarms in {len(frames)} runs; limit {limit:g}")
        assert alarms <= limit
