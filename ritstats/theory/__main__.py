"""``python -m ritstats.theory``: print every check, and exit with 1 if one fails."""

import argparse
import sys
from collections.abc import Sequence

from ..summary import Summary
from .setting import LABEL_RANGE, N_DRAWS, N_REPEATS, SIGNIFICANCE, Q
from .suite import verify


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m ritstats.theory",
        description="Check the papers' claims by Monte Carlo. Exits with 1 if any fails.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--random-state", "--seed", type=int, default=0, help="the seed")
    add("--q", type=float, default=Q, help="the largest width")
    add("--label-range", type=float, nargs=2, default=LABEL_RANGE, help="least and greatest label")
    add("--labels", default="uniform", help="uniform, bell, skewed or u-shaped")
    add("--n-draws", type=float, default=N_DRAWS, help="the size of each Monte Carlo sample")
    add("--n-repeats", type=int, default=N_REPEATS, help="fits at each size, and pools")
    add("--significance", type=float, default=SIGNIFICANCE, help="the chance of any false alarm")
    options = parser.parse_args(arguments)
    try:
        frame = verify(**vars(options))
    except ValueError as error:
        parser.error(str(error))
    failed = frame.loc[~frame["passed"], "claim"].unique()
    verdict = f"FAILED: {', '.join(failed)}." if len(failed) else f"All {len(frame)} rows passed."
    names = frame.pop("claim") + ": " + frame.pop("quantity")
    table = frame.set_axis(names).rename(columns={"p_value": "p"})
    title = f"The papers' claims, at a family-wise level of {options.significance:g}"
    print(Summary(title, {}, table))
    print(verdict)
    return int(len(failed) > 0)


if __name__ == "__main__":
    sys.exit(main())
