"""The face-age sets AgeDB and IMDB-WIKI, read from the user's own copy."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.frames import select_columns
from ..data.messages import list_values

Location = str | os.PathLike[str]

_AGEDB_NAME = re.compile(r"\d+_(?P<name>.+)_\s*(?P<age>\d+)\s*_\s*(?P<sex>[mf])\s*", re.IGNORECASE)
_SEXES = pd.CategoricalDtype(["female", "male"])
_OLDEST = 200
_MATLAB_DAY_OF_YEAR_ONE = 367


def agedb(folder: Location, *, split_file: Location | None = None) -> pd.DataFrame:
    """List the 16,488 photographs of AgeDB (Moschoglou et al. 2017) with their ages.

    Nothing is downloaded: ask the authors at https://ibug.doc.ic.ac.uk/resources/agedb/.

    Parameters
    ----------
    folder : path
        The unpacked folder ``AgeDB``, or the folder that holds it.
    split_file : path, optional
        A CSV file with the columns ``path`` and ``split``, as Yang et al. (2021) publish it. By
        default ``agedb.csv``, if that is in ``folder`` or beside the photographs' folder.

    Returns
    -------
    DataFrame
        ``path`` (absolute), ``age``, ``name``, ``sex`` and, with a split file, ``split``, which
        is missing for a photograph that the file does not list.

    Examples
    --------
    >>> faces = agedb("data/AgeDB")  # doctest: +SKIP
    """
    root = _existing_folder(folder)
    photos = root / "AgeDB" if (root / "AgeDB").is_dir() else root
    # Archives made on macOS leave a hidden "._" twin beside each file.
    files = sorted(p for p in photos.glob("*.[jJ][pP][gG]") if not p.name.startswith("."))
    if not files:
        raise FileNotFoundError(f"{photos} has no .jpg files. Give the unpacked folder AgeDB.")
    parts = {file: _AGEDB_NAME.fullmatch(file.stem) for file in files}
    if strangers := [file.name for file, match in parts.items() if match is None]:
        raise ValueError(
            f"AgeDB's files are named like 7_MariaCallas_35_f.jpg, but {photos} also has "
            f"{list_values(strangers)}. Rename those or move them out."
        )
    fields = pd.DataFrame([match.groupdict() for match in parts.values() if match])
    frame = pd.DataFrame(
        {
            "path": [str(file) for file in files],
            "age": fields["age"].astype(int),
            "name": fields["name"].str.strip(),
            "sex": fields["sex"].str.lower().map({"f": "female", "m": "male"}).astype(_SEXES),
        }
    )
    usual = [root / "agedb.csv", photos.parent / "agedb.csv"]
    return _add_split(frame, split_file, usual, n_parts=1)


def imdb_wiki(folder: Location, *, split_file: Location | None = None) -> pd.DataFrame:
    """List the usable face crops of IMDB-WIKI (Rothe et al. 2018) with their ages.

    Nothing is downloaded: fetch ``imdb_crop.tar``, ``wiki_crop.tar`` or both from
    https://data.vision.ee.ethz.ch/cvl/rrothe/imdb-wiki/. As in Yang et al. (2021), a photograph is
    kept if its face score is at least 1, it has no second face, and its age is 0 to 200. The age
    is that on 1 July of the year in which it was taken, not counting a birthday on that day.

    Parameters
    ----------
    folder : path
        The folder that holds ``imdb_crop``, ``wiki_crop`` or both, or one of those two.
    split_file : path, optional
        A CSV file with the columns ``path`` and ``split``, as Yang et al. publish it. By default
        ``imdb_wiki.csv``, if that is in ``folder`` or beside the crop folders.

    Returns
    -------
    DataFrame
        ``path`` (absolute), ``age``, ``name``, ``sex``, ``source`` (imdb or wiki) and, with a
        split file, ``split``, which is missing for a photograph that the file does not list.

    Examples
    --------
    >>> faces = imdb_wiki("data")  # doctest: +SKIP
    """
    root = _existing_folder(folder)
    places = [p / f"{name}.mat" for name in ("imdb", "wiki") for p in (root, root / f"{name}_crop")]
    found = {path.stem: path for path in places if path.is_file()}
    if not found:
        raise FileNotFoundError(
            f"{root} has neither imdb_crop/imdb.mat nor wiki_crop/wiki.mat. Give the folder into "
            "which you unpacked imdb_crop.tar or wiki_crop.tar."
        )
    frame = pd.concat(map(_read_crops, found.values()), ignore_index=True)
    usual = [place / "imdb_wiki.csv" for place in (root, *(p.parents[1] for p in found.values()))]
    return _add_split(frame, split_file, usual, n_parts=2)


def _existing_folder(folder: Location) -> Path:
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is not a folder. Unpack the data set and give its folder.")
    return root


def _read_crops(path: Path) -> pd.DataFrame:
    """The usable photographs that ``imdb.mat`` or ``wiki.mat`` lists."""
    from scipy.io import loadmat, matlab

    fields = (
        "dob",
        "photo_taken",
        "full_path",
        "name",
        "gender",
        "face_score",
        "second_face_score",
    )
    try:
        record = loadmat(path)[path.stem][0, 0]
        born, taken, file, name, gender, score, second = (record[field][0] for field in fields)
    except (matlab.MatReadError, OSError, ValueError, LookupError) as error:
        raise ValueError(
            f"{path} is not IMDB-WIKI's list of photographs, or is damaged ({error}). Unpack "
            f"{path.stem}_crop.tar again."
        ) from error
    days = np.maximum(np.nan_to_num(born).astype(np.int64) - _MATLAB_DAY_OF_YEAR_ONE, 0)
    months = (np.datetime64("0001-01-01") + days).astype("datetime64[M]").astype(np.int64)
    age = taken - (1970 + months // 12) - (months % 12 >= 6)
    keep = (score >= 1) & ~(second > 0) & (age >= 0) & (age <= _OLDEST)
    return pd.DataFrame(
        {
            "path": [os.path.normpath(f"{path.parent}/{cell[0]}") for cell in file[keep]],
            "age": age[keep].astype(int),
            "name": [str(cell[0]) if cell.size else None for cell in name[keep]],
            "sex": pd.Series(gender[keep]).map({0: "female", 1: "male"}).astype(_SEXES),
            "source": path.stem,
        }
    )


def _add_split(
    frame: pd.DataFrame, split_file: Location | None, usual: list[Path], n_parts: int
) -> pd.DataFrame:
    """Look up each photograph's split by the last ``n_parts`` parts of its path."""
    split_file = split_file or next((path for path in usual if path.is_file()), None)
    if split_file is None:
        return frame
    listed = select_columns(pd.read_csv(split_file), ["path", "split"])

    def tails(paths: pd.Series) -> list[tuple[str, ...]]:
        return [tuple(str(path).replace("\\", "/").split("/")[-n_parts:]) for path in paths]

    split_of = dict(zip(tails(listed["path"]), listed["split"], strict=True))
    split = pd.Categorical([split_of.get(tail) for tail in tails(frame["path"])])
    if split.isna().all():
        raise ValueError(
            f"{split_file} lists none of these photographs: it has "
            f"{list_values(listed['path'], 2)}. Give this data set's own file as split_file."
        )
    return frame.assign(split=split)
