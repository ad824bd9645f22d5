"""Long jobs show that they are running, and Ctrl-C stops them."""

import io
import signal
import sys
import threading
import time

import numpy as np
import pytest

from ritstats import progress
from ritstats.active.budget import Budget
from ritstats.active.center import set_cover
from ritstats.numerics import kernels


def test_a_clock_shows_only_after_the_delay(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY", 3600)
    with progress.working("Quick"):
        pass
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(progress._LOG, "next_line", 0)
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
        set_cover.solve_cover(covers, 24, budget)

    try:
        with pytest.raises(KeyboardInterrupt):
            solve()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert not budget.is_spent()


def run_every_display():
    for _ in progress.progress(range(3), "Steps"):
        time.sleep(0.11)
    with progress.progress_bar(2, "Parts") as bar:
        time.sleep(0.11)
        bar.update(0.5)
    with progress.working("Clock"):
        time.sleep(0.05)


@pytest.mark.parametrize(("pause", "labels"), [(0, {"Steps", "Parts", "Clock"}), (3600, {"Steps"})])
def test_a_log_gets_an_occasional_plain_line(monkeypatch, capsys, pause, labels):
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(progress, "_BETWEEN_LINES", pause)
    monkeypatch.setattr(progress._LOG, "next_line", 0)
    run_every_display()
    lines = capsys.readouterr().err.removesuffix("\n").split("\n")
    assert {line.partition(":")[0] for line in lines} == labels
    assert all(line.isprintable() and line.isascii() and "|" not in line for line in lines)
    assert len(lines) == 1 or not pause
    assert not any("it/s" in line for line in lines if line.startswith("Parts"))


@pytest.mark.parametrize("members", [{"isatty": lambda _: True}, {"__module__": "ipykernel.io"}])
def test_a_terminal_or_notebook_gets_a_line_that_is_redrawn(monkeypatch, members):
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(sys, "stderr", screen := type("Screen", (io.StringIO,), members)())
    run_every_display()
    assert "\rSteps" in screen.getvalue()
    assert "\n" not in screen.getvalue()
