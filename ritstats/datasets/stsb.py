"""The STS Benchmark, from the user's own copy."""

import csv
from os import PathLike
from pathlib import Path

import pandas as pd

from ..data.frames import as_floats, select_columns
from ..data.messages import describe_rows

_SPLITS = ("train", "dev", "test")
_COLUMNS = ["sentence1", "sentence2", "score"]


def stsb(folder: str | PathLike[str]) -> pd.DataFrame:
    """Pairs of English sentences, with their similarity from 0 to 5 (Cer et al. 2017).

    The scores are under CC BY-SA 4.0, and the texts under several licences, some of which need
    your agreement. So nothing is downloaded: get the set from http://ixa2.si.ehu.eus/stswiki.

    Parameters
    ----------
    folder : path
        Holds the publisher's ``sts-train.csv``, ``sts-dev.csv`` and ``sts-test.csv``, or else
        ``train.csv``, ``dev.csv`` and ``test.csv`` with the columns sentence1, sentence2 and score.

    Returns
    -------
    DataFrame
        ``split`` ("train", "dev" or "test"), ``sentence1``, ``sentence2`` and ``score``.

    Examples
    --------
    >>> pairs = stsb("data/stsbenchmark")  # doctest: +SKIP
    """
    parts = [_read_split(Path(folder).expanduser(), split) for split in _SPLITS]
    return pd.concat(parts, ignore_index=True)


def _read_split(folder: Path, split: str) -> pd.DataFrame:
    # As text, because a sentence can be "None" or "NA".
    as_text = {"dtype": str, "keep_default_na": False}
    if (path := folder / f"sts-{split}.csv").is_file():
        # Tabs, despite the name. Quotation marks are unpaired, and some lines add their sources.
        table = pd.read_csv(
            path, sep="\t", header=None, usecols=[4, 5, 6], quoting=csv.QUOTE_NONE, **as_text
        ).set_axis(["score", "sentence1", "sentence2"], axis=1)
    elif (path := folder / f"{split}.csv").is_file():
        table = pd.read_csv(path, **as_text)
    else:
        raise FileNotFoundError(
            f"{str(folder)!r} has neither sts-{split}.csv nor {split}.csv. Unpack the STS "
            "Benchmark (http://ixa2.si.ehu.eus/stswiki) and give the folder of its three splits."
        )
    columns = select_columns(table, _COLUMNS)
    score = as_floats(columns["score"], f"The score in {path.name}")
    is_blank = [columns[name].fillna("").str.strip().eq("").to_numpy() for name in _COLUMNS[:2]]
    if (is_bad := ~((score >= 0) & (score <= 5)) | is_blank[0] | is_blank[1]).any():
        raise ValueError(
            f"{path.name} lacks a sentence, or a score from 0 to 5, in {describe_rows(is_bad)}. "
            "The file is damaged or is not the STS Benchmark; unpack it again."
        )
    return pd.DataFrame({"split": split, **columns, "score": score})
