"""The file behind every saved model: NumPy's npz, with a JSON header and no pickle."""

import json
import zlib
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from ..files import replacing

_DAMAGE = (BadZipFile, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError, zlib.error)


def write(path: Path, header: dict[str, Any], arrays: Sequence[Any]) -> None:
    """Store the arrays under a header that has a "format", a "version" and a "kind".

    A write that fails leaves the old file whole.
    """
    text = json.dumps({"n_arrays": len(arrays)} | header)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        np.savez(file, *arrays, header=np.frombuffer(text.encode(), np.uint8), allow_pickle=False)


def read(
    path: Path, name: str, version: int, writer: str
) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The header and arrays of a file in the format ``name``, of ``version`` or an earlier one."""

    def load(entry: str) -> np.ndarray:
        # NumPy's own reader trusts an array's stated shape, and can stop before the checksum.
        return np.load(BytesIO(stored.read(f"{entry}.npy")), allow_pickle=False)

    with path.open("rb") as file:
        try:
            with ZipFile(file) as stored:
                header = json.loads(load("header").tobytes())
                found = str(header["format"]), int(header["version"]), header["kind"]
                n_arrays = header.get("n_arrays", len(stored.namelist()) - 1)  # the first had none
                arrays = [load(f"arr_{number}") for number in range(n_arrays)]
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is truncated or damaged, or was not written by {writer}. Restore it from "
                "a copy, or remove it and fit again."
            ) from error
    if found[0] != name:
        owner = found[0].removeprefix("ritstats.")
        owner = owner if owner.endswith("Regressor") else found[2]
        raise ValueError(f"{path} was written by {owner}, not by {writer}. Open it with that.")
    if found[1] > version:
        raise ValueError(
            f"{path} has version {found[1]} of the format {name!r}, and this release reads up to "
            f"version {version}. Upgrade ritstats."
        )
    return header, arrays


def other_formula(path: Path, stored: Any) -> str:
    """The message for a ``load`` that was not given the formula of the file."""
    return (
        f"{path} was fitted with formula={stored or None!r}. A formula is code, so none is run "
        "from a file: read it, and pass the same to load."
    )
