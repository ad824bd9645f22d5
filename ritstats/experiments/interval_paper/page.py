"""The results page: the interval paper's tables beside ours, in Markdown."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from . import findings
from .findings import NEAR, SOURCES
from .methods import HUBER_DELTAS, LEARNING_RATES, PAPER_METHODS, PATIENCE, SUPERVISED
from .results import METRICS, IntervalResults

FIGURE = "figures/paper-figure-2.png"

_METRIC_NAMES = {"mse": "MSE", "mae": "MAE", "pearson": "Pearson", "gm": "Geometric mean"}
Columns = Mapping[str, tuple[str, str]]  # by heading, a model and a method


def write_page(results: IntervalResults, path: Path) -> None:
    """Write the page, and its figure in a folder beside it."""
    (figure := path.parent / FIGURE).parent.mkdir(parents=True, exist_ok=True)
    _draw_figure(results, figure)
    path.write_text(page_text(results), encoding="utf-8")


def page_text(results: IntervalResults) -> str:
    """The whole page. Every figure and verdict in it is computed from ``results``."""
    blocks = [*_summary(results), *_method(results), *_tables(results), *_curves(results)]
    return "\n\n".join(blocks) + "\n"


def _text(text: str, bullet: bool = False) -> str:
    return textwrap.fill(
        " ".join(text.split()),
        100,
        initial_indent="- " * bullet,
        subsequent_indent="  " * bullet,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _bullets(texts: Iterable[str]) -> str:
    return "\n".join(_text(text, bullet=True) for text in texts)


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _summary(results: IntervalResults) -> list[str]:
    counts = findings.claims(results)
    mlp, linear = (findings.lead(results, model) for model in ("mlp", "linear"))
    blocks = [
        "# The interval paper's results, rerun",
        _text(
            """This page sets the tables of "Weakly Supervised Regression with Interval Targets"
            (Cheng et al. 2023) beside a rerun of its protocol. *Plain* intervals follow its Eq. 3.
            *Clipped* ones are then cut to the range of the labels, which the paper reports doing
            for ages only. One command writes the page and computes its verdicts. Its options and
            running time are in [the guide](experiments.md)."""
        ),
        "```sh\npython -m ritstats.experiments docs/paper-results.md\n```",
        "## What reproduces",
        _text(
            f"""In the paper, LM's test MSE with the MLP is {mlp["paper"]:.2f} times that of least
            squares on the midpoints (a geometric mean over the cells, each a data set with one q).
            Here it is {mlp["plain"]:.2f} times with plain intervals and {mlp["clipped"]:.2f} times
            with clipped ones. With the linear model the ratios are {linear["paper"]:.2f},
            {linear["plain"]:.2f} and {linear["clipped"]:.2f}."""
        ),
        _text(
            """Each finding below is counted over the cells, by mean test MSE, in the paper's tables
            and in ours. It reproduces if it holds at least three quarters as often here as there,
            or in three quarters of the cells where the paper has no numbers. The 10% margins are
            our reading of its words. The counts make no allowance for chance: of two equally good
            methods each wins about half the cells."""
        ),
    ]
    shown = counts.assign(text=counts["holds"].astype(str) + "/" + counts["of"].astype(str))
    cells = shown.pivot(index="claim", columns="source", values="text")[list(SOURCES)].fillna("")
    for heading, claims in findings.verdicts(counts).items():
        blocks.append(_markdown([heading, *SOURCES], ([c, *cells.loc[c]] for c in claims)))
    return blocks + _sizes(findings.levels(results))


def _sizes(levels: pd.DataFrame) -> list[str]:
    sides = {
        "Close to the paper's": levels["clipped"].between(1 / NEAR, NEAR),
        "Lower than the paper's": levels["clipped"] < 1 / NEAR,
        "Higher than the paper's": levels["clipped"] > NEAR,
    }
    blocks = [
        "### The size of the errors",
        _text(
            f"""Our test MSE over the paper's, as a geometric mean over the cells. Close means
            within a factor of {NEAR} with clipped intervals. The last two columns give the least
            and the greatest single ratio behind the clipped mean."""
        ),
    ]
    for heading, side in sides.items():
        if len(rows := levels[side]):
            body = ([str(name), *(f"{v:.2f}" for v in row)] for name, row in rows.iterrows())
            blocks.append(_markdown([heading, *rows.columns], body))
    return blocks


def _method(results: IntervalResults) -> list[str]:
    frame = results.frame
    rates, deltas = (" or ".join(f"{v:g}" for v in grid) for grid in (LEARNING_RATES, HUBER_DELTAS))
    failed = frame[frame["error"] != ""]
    blocks = [
        "## Method",
        _text(
            f"""Each of {frame["run"].nunique()} runs draws new intervals and splits the rows
            60/20/20. The MLP is d-20-30-10-1 with ReLU, trained by Adam in batches of 512 at a rate
            of {rates}. Huber's threshold is {deltas}. These are the paper's settings. Ours differ
            from it, or fill its gaps, as follows."""
        ),
        _bullets(
            [
                """**Selection.** The paper does not say what its validation rows hold. Here they
                hold intervals. An MLP keeps its best epoch by the method's own validation loss.
                The rate, Huber's threshold and MMIT's margin are chosen by the squared LM
                loss.""",
                f"""**Epochs.** The paper runs 1,000. Here that is the most: training stops after
                {PATIENCE} epochs without a gain on the validation intervals.""",
                """**Scaling.** Covariates and targets are standardised inside each fit. The MLP
                also clips its gradients, damps covariates beyond 8 standard deviations and, under a
                squared or Huber loss, ends by solving for its constant. The paper mentions none of
                these.""",
                """**Linear models** are solved exactly, where the paper runs Adam. Their CRM, RANN
                and SINN have the centre of midpoint least squares, so those four columns agree.""",
                f"""**CRM, RANN, SINN and IN** are not defined in the paper; `rs.losses` states the
                forms used. IN minimises the largest distance to a far end, over a batch or, when
                linear, over all rows. With the mean in place of the largest it would be
                mid MAE, whose clipped MSE is {findings.in_as_mean(results):.2f} times the paper's
                figures for IN.""",
                """**MMIT** is `TreeRegressor`, pruned by cross-validation on the training rows,
                with a margin of 0, q/8 or q/4.""",
                """**The supervised reference** is least squares, trained and selected on true
                labels. No other method sees any.""",
                """**Data.** Auto-mpg loses its six incomplete rows, and Abalone's sex becomes two
                indicators. The range for clipping is that of all the labels, test rows included.
                The face-age and sentence sets (Tables 2, 3 and 5 to 7) are not part of this
                run.""",
            ]
        ),
    ]
    if len(failed):
        places = failed[["data", "model", "method"]].drop_duplicates().agg(" ".join, axis=1)
        text = f"{len(failed):,} of {len(frame):,} fits failed ({'; '.join(places)})."
        blocks.append(_text(f"{text} Their cells are blank."))
    return blocks


def _tables(results: IntervalResults) -> list[str]:
    def methods(model: str) -> Columns:
        return {_heading(method): (model, method) for method in PAPER_METHODS}

    trees = {"MMIT linear": ("tree", "lm"), "MMIT squared": ("tree", "lm_squared")}
    averaged = {method.upper(): ("mlp", method) for method in ("avgl_mse", "avgl_mae")}
    blocks = [
        "## Table 4: the MLP",
        _text(
            """Each entry is the mean over the runs, with the standard deviation in brackets. In
            Tables 4, 10 and 11 the best of a row, leaving the supervised reference aside, is bold.
            That reference comes from Table 10."""
        ),
        *_by_metric(results, methods("mlp"), METRICS[:2]),
        "## Table 8: MMIT and the LM MLP",
        _text(
            """The paper has no MMIT figures for Power-plant. A tree can predict a label exactly,
            which makes that run's geometric mean 0."""
        ),
        _side_by_side(results, trees | {"LM MLP": ("mlp", "lm")}),
        "## Table 9: AVGL_MSE and AVGL_MAE, with the MLP",
        _text(
            """AVGL_MAE is LM plus a constant, and AVGL_MSE is midpoint least squares plus a
            constant. Each is fitted here in its own right."""
        ),
        _side_by_side(results, averaged),
        "## Table 10: the MLP's other metrics",
        "Its MSE and MAE are in Table 4.",
        *_by_metric(results, methods("mlp"), METRICS[2:]),
        "## Table 11: the linear model",
    ]
    return blocks + _by_metric(results, methods("linear"), METRICS)


def _heading(method: str) -> str:
    rule, _, base = method.partition("_")
    if not base:
        return method if method == SUPERVISED else method.upper()
    return f"{rule} {'Huber' if base == 'huber' else base.upper()}"


def _entries(results: IntervalResults, columns: Columns, metric: str, bold: bool) -> pd.DataFrame:
    models = dict.fromkeys(model for model, _ in columns.values())
    mean, deviation = (
        pd.concat({model: results.table(name, model) for model in models}, axis=1)[
            list(columns.values())
        ].set_axis(list(columns), axis=1)
        for name in (metric, f"{metric}_std")
    )
    rivals = mean.drop(columns=SUPERVISED, errors="ignore").round(2)
    best = rivals.max(axis=1) if metric == "pearson" else rivals.min(axis=1)
    text = mean.map("{:.2f}".format)
    is_best = rivals.eq(best, axis=0).reindex(columns=mean.columns, fill_value=False)
    text = text.mask(is_best & bold, "**" + text + "**")
    text += deviation.map(lambda value: "" if np.isnan(value) else f" ({value:.2f})")
    return text.where(mean.notna(), "")


def _rows_table(entries: pd.DataFrame) -> str:
    cells, by_row = entries.index.droplevel("intervals").unique(), entries.T.to_dict("list")
    rows = [
        [
            *([data, f"{q:g}"] if source == "paper" else ["", ""]),
            source,
            *by_row[data, q, source],
        ]
        for data, q in cells
        for source in SOURCES
    ]
    return _markdown(["data", "q", "source", *entries.columns], rows)


def _by_metric(results: IntervalResults, columns: Columns, metrics: Sequence[str]) -> list[str]:
    return [
        block
        for metric in metrics
        for block in (
            f"### {_METRIC_NAMES[metric]}",
            _rows_table(_entries(results, columns, metric, bold=True)),
        )
    ]


def _side_by_side(results: IntervalResults, columns: Columns) -> str:
    parts = [
        _entries(results, columns, metric, bold=False).add_prefix(f"{_METRIC_NAMES[metric]}: ")
        for metric in METRICS
    ]
    return _rows_table(pd.concat(parts, axis=1))


def _curves(results: IntervalResults) -> list[str]:
    curves = results.curves().query("model == 'mlp' and method == 'lm'")
    wide = curves.pivot(index=["data", "q", "intervals"], columns="fraction", values="mse")
    wide = wide.reindex(results.table(model="mlp").drop("paper", level="intervals").index)
    rows = (
        [data, f"{q:g}", kind, *(f"{value:.2f}" for value in values)]
        for (data, q, kind), *values in wide.itertuples()
    )
    return [
        "## Figure 2: more training rows",
        _text(
            """The test MSE of the LM MLP by the share of the training rows that it learns from,
            with one standard error either way. The validation and test rows stay the same. The
            paper prints no numbers for its figure, so only ours are shown."""
        ),
        f"![Test MSE against the share of training rows, for each data set]({FIGURE})",
        _markdown(["data", "q", "intervals", *(f"{share:.0%}" for share in wide.columns)], rows),
    ]


def _draw_figure(results: IntervalResults, path: Path) -> None:
    from matplotlib.figure import Figure

    frame = results.frame.query("model == 'mlp' and method in ['lm', 'supervised']")
    # The plot has a curve for each method, so each kind of intervals and q passes for one.
    is_lm = frame["method"] == "lm"
    labels = frame["intervals"] + frame["q"].map(", q = {:g}".format)
    frame = frame.assign(method=labels.where(is_lm, SUPERVISED), intervals="exact", q=0.0)
    names = frame["data"].unique()
    n_rows = -(-len(names) // 3)
    figure = Figure(figsize=(4 * min(len(names), 3), 4 * n_rows), layout="constrained")
    for place, name in enumerate(names):
        ax = figure.add_subplot(n_rows, min(len(names), 3), place + 1)
        IntervalResults(frame[frame["data"] == name]).plot(ax=ax)
        ax.spines[["top", "right"]].set_visible(False)
        ax.set_title(name)
    figure.savefig(path, dpi=90, metadata={"Software": None})
