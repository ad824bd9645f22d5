from unittest.mock import patch

import pandas as pd
import pytest

from ritstats.experiments import IntervalResults, paper_figures
from ritstats.experiments import __main__ as command
from ritstats.experiments.interval_paper import findings


def echo(data=None):
    """Results whose means are the paper's, with errors that double on a fifth of the rows."""
    rows = paper_figures().query("table >= 8").drop_duplicates(["data", "model", "method", "q"])
    rows = rows if data is None else rows[rows["data"].isin(data)]
    frame = pd.concat(
        rows.assign(intervals=kind, run=run, fraction=1.0, n_train=100, error="")
        for kind in ("plain", "clipped")
        for run in range(2)
    )
    frame = frame[(frame["q"] > 0) | (frame["intervals"] == "plain")]
    frame.loc[frame["q"] == 0, "intervals"] = "exact"
    fewer = frame.query("model == 'mlp' and method in ['lm', 'supervised']")
    fewer = fewer.assign(fraction=0.2, n_train=20, mse=2 * fewer["mse"])
    return pd.concat([frame, fewer], ignore_index=True)


def test_the_papers_own_figures_reproduce():
    results = IntervalResults(echo())
    counts = findings.claims(results).set_index(["claim", "source"])
    assert counts.loc["LM has the least error of the 14 methods (MLP)"].eq(12).all(axis=None)
    assert counts.loc["The LM MLP beats both kinds of MMIT"].eq(10).all(axis=None)
    assert counts.loc["LM's error rises with q (linear)", "paper"].tolist() == [
        5,
        6,
    ]  # not Concrete
    assert list(findings.verdicts(counts.reset_index())) == [
        "Reproduces with both kinds of intervals"
    ]
    assert findings.levels(results).to_numpy() == pytest.approx(1)
    assert len(set(findings.lead(results, "mlp").values())) == 1


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """What the command writes, after a study that departs from the paper in known ways."""
    frame = echo(["abalone", "housing"])
    is_lm = frame["method"] == "lm"
    frame.loc[is_lm & (frame["intervals"] == "plain") & (frame["model"] == "mlp"), "mse"] *= 3
    frame.loc[is_lm & (frame["model"] == "linear"), "mse"] *= 2
    failed = frame.query("data == 'housing' and method == 'sinn' and model == 'mlp'").index[0]
    frame.loc[failed, ["mse", "error"]] = float("nan"), "diverged"

    def study(data, fractions=None, **options):
        assert (data, options["runs"], options["folder"]) == (["abalone", "housing"], 2, "kept")
        return IntervalResults(frame[(frame["fraction"] < 1) == bool(fractions)])

    path = tmp_path_factory.mktemp("page") / "docs" / "page.md"
    with patch.object(command, "interval_targets", study):
        command.main([str(path), "--data", "abalone", "housing", "--runs=2", "--folder=kept"])
    return path


def test_the_verdicts_and_tables_follow_the_results(page):
    text = page.read_text(encoding="utf-8")

    def table(heading):
        return next(block for block in text.split("\n\n") if block.startswith(f"| {heading}"))

    assert "AVGL_MAE beats AVGL_MSE | 4/4 | 4/4 | 4/4" in table("Reproduces with both")
    assert "14 methods (MLP) | 4/4 | 0/3 | 4/4" in table("Reproduces with clipped intervals only")
    assert "14 methods (linear) | 4/4 | 0/4 | 0/4" in table("Does not reproduce")
    assert "| MLP, LM | 3.00 | 1.00 | 1.00 | 1.00 |" in table("Close to")
    assert table("Higher than").splitlines()[2:] == ["| linear, LM | 2.00 | 2.00 | 2.00 | 2.00 |"]
    assert "fits failed (housing mlp sinn)" in " ".join(text.split())
    paper, plain = table("data | q | source").splitlines()[2:4]
    assert paper.startswith("| abalone | 30 | paper | 4.57 (0.50) | 65.33 (2.09) |")
    assert paper.endswith("| **4.66** (0.49) |")
    assert "| **5.45** (0.00) |" in plain
    assert plain.endswith("| 13.98 (0.00) |")


def test_the_command_writes_the_page_and_its_figure(page, tmp_path):
    assert "| abalone | 30 | clipped | 9.32 | 4.66 |" in page.read_text(encoding="utf-8")
    assert (page.parent / "figures/paper-figure-2.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(SystemExit):
        command.main([str(tmp_path)])
