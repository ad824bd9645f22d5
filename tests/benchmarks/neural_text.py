"""The text backbones on the STS Benchmark, trained and stopped on intervals alone.

    python tests/benchmarks/neural_text.py FOLDER minilm frozen --test
    python tests/benchmarks/neural_text.py FOLDER minilm --clipped --test
    python tests/benchmarks/neural_text.py FOLDER bilstm --hidden-size 64 --glove FILE --test
    python tests/benchmarks/neural_text.py FOLDER speed --peer-python PYTHON

FOLDER is as for ``rs.datasets.stsb``. Without ``--test``, only the intervals of the dev split are
scored, which is the way to choose settings. ``speed`` gives the processor time of MiniLM
beside transformers, which PYTHON must have. Pin it to one core, as with ``taskset -c 0``.
"""

import argparse
import json
import subprocess
import sys
import time

import numpy as np

import ritstats as rs

FORMULA = "interval(lo, hi) ~ sentence1 + sentence2"
# The same layers train, on batches sorted by length and padded no further than needed. The head is
# the cosine alone, and the time excludes loading the model.
PEER = """
import json, sys, time, torch, transformers
name, rows = json.load(sys.stdin)
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
model = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False).eval()
model.requires_grad_(False).encoder.layer[-2:].requires_grad_(True)
optimizer = torch.optim.AdamW(model.encoder.layer[-2:].parameters(), 2e-4, fused=True)

def batches():
    pairs = [(tokenizer(row[:2])["input_ids"], row[2:]) for row in rows]
    pairs.sort(key=lambda pair: max(map(len, pair[0])))
    for first in range(0, len(pairs), 32):
        tokens, ends = zip(*pairs[first : first + 32])
        inputs = tokenizer.pad({"input_ids": sum(tokens, [])}, return_tensors="pt")
        sums = (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
        yield 5 * torch.cosine_similarity(sums[::2], sums[1::2]), *torch.tensor(ends).T

def fit():
    for prediction, lower, upper in batches():
        ((lower - prediction).relu() + (prediction - upper).relu()).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

def timed(work):
    start = time.process_time()
    work()
    return time.process_time() - start

both = [fit, torch.inference_mode()(lambda: list(batches()))]
times = [*map(timed, both * 2)]
# PyTorch's own matrix products are slow on AMD's processors, and oneDNN's are not.
linear = torch.nn.functional.linear
torch.nn.Linear.forward = lambda own, x: linear(x.to_mkldnn(), own.weight, own.bias).to_dense()
print(json.dumps([times, [*map(timed, both * 2)]]))
"""


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("models", nargs="+", choices=["minilm", "frozen", "bilstm", "speed"])
    parser.add_argument("--q", type=float, default=3.0)
    parser.add_argument("--clipped", action="store_true", help="clip the intervals to [0, 5]")
    parser.add_argument("--test", action="store_true", help="score against the true test labels")
    parser.add_argument("--glove")
    parser.add_argument("--hidden-size", type=int, default=1500)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", help="a file for the last fit")
    parser.add_argument("--peer-python", default=sys.executable)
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


def compare_speed(data, peer_python):
    backbone = rs.deep.MiniLM()
    model = rs.NeuralRegressor(
        FORMULA, backbone=backbone, epochs=1, validation_fraction=0, devices="cpu"
    )
    ours = []
    for work in [model.fit, model.predict] * 2:
        start = time.process_time()
        work(data)
        ours.append(time.process_time() - start)
    job = [backbone.pretrained, data[["sentence1", "sentence2", "lo", "hi"]].to_numpy().tolist()]
    done = subprocess.run(
        [peer_python, "-c", PEER],
        input=json.dumps(job),
        text=True,
        stdout=subprocess.PIPE,
        check=True,
    )
    labels = ["first epoch", "first prediction", "second epoch", "second prediction"]
    for label, own, plain, tuned in zip(labels, ours, *json.loads(done.stdout), strict=True):
        print(
            f"{label}: {own:.1f} s; transformers {plain:.1f} s, with oneDNN {tuned:.1f} s; "
            f"{min(plain, tuned) / own:.2f}x"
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
        if name == "speed":
            compare_speed(train.sample(512, random_state=options.seed), options.peer_python)
            continue
        model = rs.NeuralRegressor(
            FORMULA,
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
