"""Peak memory of one epoch on 25,000 and on 100,000 image files, each in a new process.

Run from the repository's root, on Linux or macOS:

    python -m tests.benchmarks.neural_streaming [resnet]

The files are 16 x 16 JPEGs, read at 128 x 128. They go through ``NeuralRegressor.fit`` and
``predict`` with ResNet's own reader. So that two cores finish in minutes, a network that pools the
pixels stands in for the trunk, unless ``resnet`` is given.
"""

import io
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

import ritstats as rs
from ritstats.deep.backbones.mlp import Perceptron

COUNTS = (25_000, 100_000)
SIDE = 128
SHADES = 200


class Pooling(Perceptron):
    def __call__(self, images, state, mode):
        return super().__call__(images[:, ::8, ::8].mean((1, 2)) / 64 - 2, state, mode)


class ReaderOnly(rs.deep.ResNet):
    def build(self, example, n_outputs, key, *, weights=True):
        return Pooling(3, (), n_outputs, key), None


def write_files(folder, n):
    """File i has the brightness i % SHADES."""
    noise = np.random.default_rng(0).integers(0, 50, (16, 16, 3), np.uint8)
    for shade in range(SHADES):
        Image.fromarray(noise + shade).save(encoded := io.BytesIO(), "JPEG")
        for row in range(shade, n, SHADES):
            (folder / f"{row}.jpg").write_bytes(encoded.getvalue())


def measure(folder, n, with_trunk):
    paths = [f"{folder}/{row}.jpg" for row in range(n)]
    truth = np.arange(n) % SHADES
    backbone = (rs.deep.ResNet if with_trunk else ReaderOnly)(pretrained=False, image_size=SIDE)
    model = rs.NeuralRegressor(
        backbone=backbone, epochs=1, batch_size=128, learning_rate=0.01, random_state=0
    )
    start = time.perf_counter()
    model.fit(paths, rs.simulate.intervals(truth, 30, random_state=0))
    seconds = time.perf_counter() - start
    error = np.abs(model.predict(paths) - truth).mean()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10), seconds, error


def main():
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), max(COUNTS))
        for n in COUNTS:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                peak, seconds, error = process.submit(
                    measure, folder, n, "resnet" in sys.argv
                ).result()
            peaks.append(peak)
            print(
                f"{n:>7,} images, {n * SIDE**2 * 3 / 2**20:,.0f} MiB decoded: peak {peak:.0f} MiB, "
                f"fit in {seconds:.0f} s, mean error {error:.1f} (a constant has {SHADES // 4})",
                flush=True,
            )
    growth = 2**20 * (peaks[1] - peaks[0]) / (COUNTS[1] - COUNTS[0])
    print(f"Each further row adds {growth:,.0f} bytes; its decoded image has {SIDE**2 * 3:,}.")


if __name__ == "__main__":
    main()
