"""``python -m ritstats.experiments``: rerun the interval paper's tables, and write their page."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from .interval_paper.page import write_page
from .interval_paper.protocol import interval_targets
from .interval_paper.results import IntervalResults
from .interval_paper.splits import PAPER_Q

FRACTIONS = (0.2, 0.4, 0.6, 0.8)


def paper_results(data: Sequence[str], **options: Any) -> IntervalResults:
    """The tables, and the smaller training sets of Figure 2."""
    tables = interval_targets(data, **options)
    curves = interval_targets(
        data, models="mlp", methods=["supervised", "lm"], fractions=FRACTIONS, **options
    )
    return IntervalResults(pd.concat([tables.frame, curves.frame], ignore_index=True))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m ritstats.experiments",
        description="Rerun Tables 4 and 8 to 11 and Figure 2 of the interval paper, and write them "
        "beside the paper's figures. If stopped, it resumes.",
    )
    add = parser.add_argument
    add("page", type=Path, help="the Markdown file to write; its figure goes in figures/ beside it")
    add("--folder", default=".paper-results", help="where fits are kept (default: %(default)s)")
    add("--n-jobs", type=int, default=-1, help="processes (default: one for each core)")
    add("--data", nargs="+", choices=list(PAPER_Q), default=list(PAPER_Q), help="(default: all)")
    add("--runs", type=int, default=5, help="(default: %(default)s)")
    add("--random-state", "--seed", type=int, default=0, help="(default: %(default)s)")
    options = vars(parser.parse_args(arguments))
    if (page := options.pop("page")).suffix != ".md":
        parser.error(f"The page must be a file whose name ends in .md; got {page}.")
    try:
        results = paper_results(**options)
    except (ValueError, OSError, ImportError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        parser.exit(130, f"Stopped. The same command resumes from {options['folder']}.\n")
    write_page(results, page)
    print(f"Wrote {page} from {len(results.frame):,} results.")


if __name__ == "__main__":
    main()
