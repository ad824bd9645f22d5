"""The text backbones on the STS Benchmark, trained and stopped on intervals alone.

    python tests/benchmarks/neural_text.py FOLDER minilm frozen --test
    python tests/benchmarks/neural_text.py FOLDER minilm --clipped --test
    python tests/benchmarks/neural_text.py FOLDER bilstm --hidden-size 64 --glove FILE --test

FOLDER is as for ``rs.datasets.stsb``. Without ``--test``, only the intervals of the dev split are
scored, which is the way to choose settings.
"""

import argparse
import time

import numpy as np

import ritstats as rs


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("models", nargs="+", choices=["minilm", "frozen", "bilstm"])
    parser.add_argument("--q", type=float, default=3.0)
    parser.add_argument("--clipped", action="store_true", help="clip the intervals to [0, 5]")
    parser.add_argument("--test", action="store_true", help="score against the true test labels")
    parser.add_argument("--glove")
    parser.add_argument("--hidden-size", type=int, default=1500)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", help="a file for the last fit")
    return parser.parse_args()


def read_splits(folder, q, clipped, seed):
    """The training and dev pairs with intervals and no scores, and the test pairs with scores."""
    data = rs.datasets.stsb(folder)
    seen = data[data.split != "test"]
    bounds = (0, 5) if clipped else None
    target = rs.simulate.intervals(seen.score, q, bounds=bounds, random_state=seed)
    seen = seen.drop(columns="score").assign(lo=target.lower, hi=target.upper)
    return seen[seen.split == "train"], seen[seen.split == "dev"], data[data.split == "test"]


def report_test(fit, test):
    prediction, truth = fit.predict(test), test.score.to_numpy()
    squared = (prediction - truth) ** 2
    print(
        f"  test MSE {squared.mean():.3f} (standard error {squared.std() / len(test) ** 0.5:.3f}), "
        f"MAE {np.sqrt(squared).mean():.3f}, Pearson {np.corrcoef(prediction, truth)[0, 1]:.3f}"
    )


def main():
    options = read_arguments()
    train, dev, test = read_splits(options.folder, options.q, options.clipped, options.seed)
    backbones = {
        "minilm": rs.deep.MiniLM(),
        "frozen": rs.deep.MiniLM(frozen=True),
        "bilstm": rs.deep.BiLSTM(options.glove, hidden_size=options.hidden_size),
    }
    for name in options.models:
        model = rs.NeuralRegressor(
            "interval(lo, hi) ~ sentence1 + sentence2",
            backbone=backbones[name],
            epochs=options.epochs,
            random_state=options.seed,
        )
        start = time.process_time()
        model.fit(train, validation_data=dev)
        print(f"{name}: {time.process_time() - start:.0f} s of processor time")
        print(
            "  dev LM loss by epoch:", model.history_.validation_loss.round(4).tolist(), flush=True
        )
        if options.save:
            model.save(options.save)
        if options.test:
            report_test(model, test)


if __name__ == "__main__":
    main()
