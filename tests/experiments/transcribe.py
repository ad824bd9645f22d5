"""Make ritstats/experiments/published.csv from the text of Cheng et al. (2023).

Usage: python tests/experiments/transcribe.py PAPER.txt OUTPUT.csv

The text has one tab-separated line for each row of a table, with the standard deviations on the
line below. Tables 2 to 4 repeat parts of Tables 5, 6 and 10, which checks the reading.
"""

import re
import sys
from pathlib import Path

import pandas as pd

KEY = ["table", "data", "model", "method", "q"]
METRICS = ["mse", "mae", "pearson", "gm"]
RULES = {"left": "left", "righ": "right", "midd": "mid"}
COLUMNS = [f"{rule}_{base}" for rule in RULES.values() for base in ("mse", "mae", "huber")]
COLUMNS += ["crm", "rann", "sinn", "in", "lm"]
LARGE = {2: "agedb", 3: "imdb_wiki", 5: "agedb", 6: "imdb_wiki", 7: "stsb"}


def lines_of(text, table):
    block = re.search(rf"^Table {table}:.*\n\n((?:.*\t.*\n)+)", text, re.MULTILINE).group(1)
    return [line.split("\t") for line in block.splitlines()]


def number(cell):
    return float(re.search(r"\d+(\.\d+)?", cell).group())


def paired(lines):
    """Each line of means with its line of deviations, and the labels left of it filled down."""
    labels = [None, None]
    for means, deviations in zip(lines[2::2], lines[3::2], strict=True):
        labels = [new or old for new, old in zip(means, labels, strict=False)]
        yield [label and label.lower().replace("-", "_") for label in labels], means, deviations


def methods_across(lines, table):
    model, supervised = "linear" if table == 11 else "mlp", None
    for (data, metric), means, deviations in paired(lines):
        q, width = number(means[2]), len(COLUMNS)
        for method, mean, deviation in zip(
            COLUMNS, means[-width:], deviations[-width:], strict=True
        ):
            yield data, model, method, q, metric, mean, deviation
        if table != 4 and deviations[3]:  # its one cell straddles the two values of q
            supervised = deviations[3]
        elif table != 4:
            yield data, model, "supervised", 0, metric, supervised, means[3]


def metrics_across(lines, table):
    names = {
        8: [("tree", "lm"), ("tree", "lm_squared"), ("mlp", "lm")],
        9: [("mlp", "avgl_mse"), ("mlp", "avgl_mae")],
    }[table]
    heads = [(metric.lower(), *name) for metric in lines[0][2:] if metric for name in names]
    for (data, q), means, deviations in paired(lines):
        for (metric, *name), mean, deviation in zip(heads, means[2:], deviations[2:], strict=True):
            yield data, *name, number(q), metric, mean, deviation


def methods_down(lines, table):
    data, model = LARGE[table], "bilstm" if table == 7 else "resnet50"
    metrics = [metric.lower() for metric in lines[0][2:] if metric for _ in range(5)]
    for (name, base), means, deviations in paired(lines):
        method = f"{RULES[name[:4]]}_{base}" if name[:4] in RULES else name
        for metric, q, mean, deviation in zip(
            metrics, lines[1][2:], means[2:], deviations[2:], strict=False
        ):
            if mean:
                yield (
                    data,
                    model,
                    method,
                    number(q) * (name != "supervised"),
                    metric,
                    mean,
                    deviation,
                )


def read(text, table):
    reader = (
        methods_down if table in LARGE else metrics_across if table in (8, 9) else methods_across
    )
    rows = {}
    for *key, metric, mean, deviation in reader(lines_of(text, table), table):
        row = rows.setdefault((table, *key), dict(zip(KEY, (table, *key), strict=True)))
        assert metric in METRICS
        assert metric not in row
        row |= {metric: number(mean), f"{metric}_std": number(deviation)}
    return pd.DataFrame(rows.values())


def transcribe(text):
    tables = {table: read(text, table) for table in range(2, 12)}
    for part, whole in [(2, 5), (3, 6), (4, 10)]:
        left, right = (
            tables[each].set_index(KEY[1:]).drop(columns="table") for each in (part, whole)
        )
        if len(changed := left.compare(right.loc[left.index, left.columns])):
            print(f"Tables {part} and {whole} differ:\n{changed}")
    columns = KEY + [metric + suffix for metric in METRICS for suffix in ("", "_std")]
    return pd.concat([tables[table] for table in range(4, 12)], ignore_index=True)[columns]


if __name__ == "__main__":
    transcribe(Path(sys.argv[1]).read_text()).to_csv(sys.argv[2], index=False, float_format="%g")
