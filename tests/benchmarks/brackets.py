"""Processor time to parse columns beside ``pd.read_csv``, and its growth on hostile text.

python -m tests.benchmarks.brackets
"""

import io
from contextlib import suppress
from time import process_time

import numpy as np
import pandas as pd

import ritstats as rs


def best_time(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = process_time()
        with suppress(ValueError):
            work()
        times.append(process_time() - start)
    return min(times)


def columns(n):
    rng = np.random.default_rng(0)
    survey = [f"${low:,} to ${low + 4999:,}" for low in range(5000, 100_000, 5000)]
    short = [f"{low} to under ${low + 10},000" for low in range(10, 100, 10)]
    amounts = rng.random(n) * 1e5
    yield "21 brackets", rng.choice([*survey, "<$5,000", "$100k+"], n)
    yield "10 brackets that need the ladder", rng.choice([*short, "Under $10,000"], n)
    yield "all different", [f"{v:.2f}-{2 * v:.2f}" for v in amounts]
    yield "job offers", [f"${v:,.0f} - ${1.2 * v:,.0f} a year" for v in amounts + 2e4]
    yield "measurements", [f"{v / 100:.4f}" if v > 500 else "<5" for v in amounts]


def hostile(size):
    """Columns of about ``size`` characters."""
    rng = np.random.default_rng(0)
    for piece in ["1", "1,", "1 to ", "(", "\u0301\u0316"]:
        yield f"one label of {piece!r:.12}", ["1" + piece * (size // len(piece))]
    pieces = np.array(["1", " ", "-", " to ", "(", ")", "k", " one", "<", " word"])
    for length in (8, 60):
        rows = rng.choice(pieces, (size // (2 * length), length))
        yield f"random labels of {length} pieces", ["".join(row) for row in rows]


if __name__ == "__main__":
    for n in (500, 10**6):
        for name, texts in columns(n):
            csv = pd.Series(texts, name="y").to_csv(index=False).encode()
            column = pd.read_csv(io.BytesIO(csv))["y"]
            ours = best_time(lambda: rs.Intervals.parse(column))  # noqa: B023
            reading = best_time(lambda: pd.read_csv(io.BytesIO(csv)))  # noqa: B023
            print(f"{n:,} rows, {name}: {ours * 1e3:.1f} ms; read_csv {reading * 1e3:.1f} ms")
    for (name, small), (_, large) in zip(hostile(10**4), hostile(10**5), strict=True):
        first, last = (best_time(lambda c=c: rs.Intervals.parse(c), 1) for c in (small, large))
        print(f"{name}: {first * 1e3:.1f} ms, and {last * 1e3:.1f} ms for ten times the text")
