"""The ten tabular sets of the two papers: where each is, and how its file is laid out."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import pandas as pd

from ..data.messages import check_choice
from ..extras import require
from ..files import replacing

_UCI = "https://archive.ics.uci.edu/ml/machine-learning-databases/"
_read_spaced = partial(pd.read_csv, sep=r"\s+", header=None, na_values="?")
_WINE = (
    "fixed_acidity volatile_acidity citric_acid residual_sugar chlorides free_sulfur_dioxide "
    "total_sulfur_dioxide density pH sulphates alcohol quality"
)


def _read_workbook(file: BytesIO) -> pd.DataFrame:
    require("python_calamine", "datasets")
    return pd.read_excel(file, engine="calamine")


@dataclass(frozen=True)
class _Source:
    url: str
    sha256: str | None  # of the data file, which is ``member`` where the download is a zip
    columns: str  # in the file's order
    read: Callable[[BytesIO], pd.DataFrame] = _read_spaced
    target_first: bool = False
    member: str | None = None
    n_rows: int | None = None  # checked in place of a checksum

    @property
    def file_name(self) -> str:
        return (self.member or self.url).rpartition("/")[2]

    @property
    def target_last(self) -> list[str]:
        names = self.columns.split()
        return names[1:] + names[:1] if self.target_first else names

    def parse(self, content: bytes, origin: str) -> pd.DataFrame:
        """The data in the publisher's file, after checking that it is that file."""
        if self.sha256 in (None, hashlib.sha256(content).hexdigest()):
            with suppress(ValueError):
                frame = self.read(BytesIO(content)).set_axis(self.columns.split(), axis=1)
                if self.sha256 or len(frame.astype(float).dropna()) == len(frame) == self.n_rows:
                    return frame[self.target_last]
        expected = "SHA256 checksum" if self.sha256 else f"{self.n_rows} rows of numbers"
        raise ValueError(
            f"{origin} does not have the published {expected}, so it is damaged or is another "
            "version. Fetch it again."
        )


_SOURCES = {
    "abalone": _Source(
        _UCI + "abalone/abalone.data",
        "de37cdcdcaaa50c309d514f248f7c2302a5f1f88c168905eba23fe2fbc78449f",
        "sex length diameter height whole_weight shucked_weight viscera_weight shell_weight rings",
        partial(pd.read_csv, header=None),
    ),
    "airfoil": _Source(
        _UCI + "00291/airfoil_self_noise.dat",
        "74c75fd71783f1e6b71f8a622b993dc592897a97cd689c5090a07147a1b097b3",
        "frequency angle_of_attack chord_length free_stream_velocity displacement_thickness "
        "sound_pressure",
    ),
    "auto_mpg": _Source(
        _UCI + "auto-mpg/auto-mpg.data",
        "48b830e11feee5572525f8f1691ddb9d38d3d7b7063edcd8fca672c2a5e17d8d",
        "mpg cylinders displacement horsepower weight acceleration model_year origin",
        partial(_read_spaced, usecols=range(8)),
        target_first=True,
    ),
    "housing": _Source(
        _UCI + "housing/housing.data",
        "baadf72995725d76efe787b664e1f083388c79ba21ef9a7990d87f774184735a",
        "CRIM ZN INDUS CHAS NOX RM AGE DIS RAD TAX PTRATIO B LSTAT MEDV",
    ),
    "concrete": _Source(
        _UCI + "concrete/compressive/Concrete_Data.xls",
        "710076c66b9ca3f8050e7942f3dcbdbe04013534daeb0077ffd3079a52d8e0c4",
        "cement blast_furnace_slag fly_ash water superplasticizer coarse_aggregate "
        "fine_aggregate age strength",
        _read_workbook,
    ),
    "power_plant": _Source(
        _UCI + "00294/CCPP.zip",
        "ccd490981db2a2f079963b3d9f0aea30d9d338900a0285428dfc6385396f4651",
        "AT V AP RH PE",
        _read_workbook,
        member="CCPP/Folds5x2_pp.xlsx",
    ),
    "yacht": _Source(
        _UCI + "00243/yacht_hydrodynamics.data",
        "00dfecc0fc01ddd4c90b558a3ac11b246df8ebcfea130724223475a9a67f0ea1",
        "buoyancy_position prismatic_coefficient length_displacement_ratio beam_draught_ratio "
        "length_beam_ratio froude_number residuary_resistance",
    ),
    "pm10": _Source(
        "https://lib.stat.cmu.edu/datasets/PM10.dat",
        None,
        "log_pm10 log_cars_per_hour temperature_2m wind_speed temperature_diff_25m_2m "
        "wind_direction hour_of_day day_number",
        target_first=True,
        n_rows=500,
    ),
    "redwine": _Source(
        _UCI + "wine-quality/winequality-red.csv",
        "4a402cf041b025d4566d954c3b9ba8635a3a8a01e039005d97d6a710278cf05e",
        _WINE,
        partial(pd.read_csv, sep=";"),
    ),
    "whitewine": _Source(
        _UCI + "wine-quality/winequality-white.csv",
        "76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836",
        _WINE,
        partial(pd.read_csv, sep=";"),
    ),
}
NAMES = tuple(_SOURCES)


def load(name: str) -> pd.DataFrame:
    """The data set called ``name``, one of ``NAMES``, with the target as its last column.

    If ``RITSTATS_DATA`` is set, nothing is downloaded: that folder must hold the publisher's file
    under its own name, or ``<name>.csv`` with the columns that this function returns.

    Examples
    --------
    >>> abalone = load("abalone")  # doctest: +SKIP
    """
    check_choice("name", name, NAMES)
    source = _SOURCES[name]
    if not (folder := os.environ.get("RITSTATS_DATA")):
        return _download(source)
    path = Path(folder).expanduser() / source.file_name
    if path.exists():
        return source.parse(path.read_bytes(), f"{path}, a copy of {source.url},")
    if not (table := path.with_name(f"{name}.csv")).exists():
        raise FileNotFoundError(
            f"RITSTATS_DATA names {folder}, which has neither {path.name} nor {table.name}. Put "
            f"{source.url} there, or unset the variable to download it."
        )
    return pd.read_csv(table, usecols=source.target_last)[source.target_last]


def _download(source: _Source) -> pd.DataFrame:
    """Read the cached file. If it is absent or bad, fetch it, and keep it only if it is good."""
    pooch = require("pooch", "datasets")
    cached = Path(pooch.os_cache("ritstats")) / source.file_name
    with suppress(OSError, ValueError):
        return source.parse(cached.read_bytes(), str(cached))
    pooch.HTTPDownloader()(source.url, fetched := BytesIO(), None)
    content = fetched.getvalue()
    if source.member and is_zipfile(fetched):
        content = ZipFile(fetched).read(source.member)
    frame = source.parse(content, f"The download from {source.url}")
    with suppress(OSError):  # without a cache folder, the next call downloads it again
        cached.parent.mkdir(parents=True, exist_ok=True)
        with replacing(cached) as file:
            file.write(content)
    return frame


def _loader(name: str, description: str) -> Callable[[], pd.DataFrame]:
    def loader() -> pd.DataFrame:
        return load(name)

    loader.__name__ = loader.__qualname__ = name
    example = f">>> data = {name}()  # doctest: +SKIP"
    loader.__doc__ = f"{description}\n\nExamples\n--------\n{example}\n"
    return loader


abalone = _loader("abalone", "Rings of 4,177 abalone (Nash et al. 1994; CC BY 4.0).")
airfoil = _loader("airfoil", "Noise in 1,503 airfoil tests (Brooks et al. 1989; CC BY 4.0).")
auto_mpg = _loader("auto_mpg", "Fuel use of 398 cars; 6 lack horsepower (Quinlan 1993; CC BY 4.0).")
housing = _loader(
    "housing",
    "House values, capped at 50, in 506 Boston tracts (Harrison and Rubinfeld 1978).\n\n"
    "The column B is derived from racial make-up. Use the set only to compare with the papers.",
)
concrete = _loader("concrete", "Strength of 1,030 concrete mixes (Yeh 1998; CC BY 4.0).")
power_plant = _loader("power_plant", "Output in 9,568 hours (Tüfekci and Kaya 2014; CC BY 4.0).")
yacht = _loader("yacht", "Resistance in 308 hull tests (Gerritsma et al. 1981; CC BY 4.0).")
pm10 = _loader("pm10", "Particles in 500 hours (Aldrin; Norwegian Public Roads Administration).")
redwine = _loader("redwine", "Quality of 1,599 red wines (Cortez et al. 2009; CC BY 4.0).")
whitewine = _loader("whitewine", "Quality of 4,898 white wines (Cortez et al. 2009; CC BY 4.0).")
