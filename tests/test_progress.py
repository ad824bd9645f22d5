"""Long jobs show that they are running, and Ctrl-C stops them."""

import signal
import threading
import time

import numpy as np
import pytest

from ritstats import progress
from ritstats.active import milp
from ritstats.active.budget import Budget
from ritstats.numerics import kernels


def test_a_clock_shows_only_after_the_delay(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY", 3600)
    with progress.working("Quick"):
        pass
    monkeypatch.setattr(progress, "_DELAY", 0)
    shown = ""
    with progress.working("Slow"):
        while "Slow: " not in shown:
            time.sleep(0.01)
            shown += capsys.readouterr().err
    assert "Quick" not in shown
    assert not [t for t in threading.enumerate() if t.name.endswith("(tick)")]


def test_an_interrupt_leaves_the_threads_no_more_blocks():
    seen = []

    def task(counter):
        seen.append(counter)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kernels.in_threads(task, 1e12)
    assert seen[0][0] > 1e12


def test_an_interrupt_stops_a_proof_inside_highs():
    covers = np.random.default_rng(0).random((300, 300)) < 0.05  # 24 columns are hard to rule out
    budget = Budget(time.monotonic() + 120, 2**31)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    timer = threading.Timer(0.5, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))

    def solve():
        timer.start()
        milp.solve_cover(covers, 24, budget)

    try:
        with pytest.raises(KeyboardInterrupt):
            solve()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert not budget.is_spent()
