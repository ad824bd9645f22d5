"""``save`` and ``load`` for the predictive models."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Self

from ..base import IntervalRegressor
from . import archive

FORMAT_VERSION = 1
_FORMAT = "ritstats.predictor"


class Saveable(IntervalRegressor):
    """An estimator whose fit is stored as plain arrays and JSON."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to one file, atomically. It holds no code, and later releases open it.

        Examples
        --------
        >>> import tempfile
        >>> import ritstats as rs
        >>> fit = rs.TreeRegressor(max_depth=1).fit([[0], [1]], [[0, 2], [10, 12]])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/tree.npz")
        ...     rs.TreeRegressor.load(f"{folder}/tree.npz").predict([[1]])
        array([11.])
        """
        from .objects import Writer

        self._check_fitted()
        content = (writer := Writer()).encode(self)
        header = {"format": _FORMAT, "version": FORMAT_VERSION, "kind": type(self).__name__}
        header |= {"formulas": writer.formulas, "content": content}
        archive.write(Path(path).expanduser(), header, writer.arrays)

    @classmethod
    def load(cls, path: str | PathLike[str], *, formula: str | Sequence[str] | None = None) -> Self:
        """Read a fit that ``save`` wrote, without pickle.

        No code is run from the file, so a fit by formula needs the same ``formula`` again. Give a
        list if it had several, such as a ``scale_formula``.
        """
        from .objects import Reader

        path = Path(path).expanduser()
        header, arrays = archive.read(path, _FORMAT, FORMAT_VERSION, cls.__name__)
        if (kind := header["kind"]) != cls.__name__:
            raise ValueError(f"{path} holds a {kind}. Open it with rs.{kind}.load.")
        given = [formula] if isinstance(formula, str) else list(formula or [])
        if set(stored := header["formulas"]) != set(given):
            raise ValueError(archive.other_formula(path, stored[0] if len(stored) == 1 else stored))
        try:
            return Reader(arrays, given, path).decode(header["content"])
        except (ImportError, LookupError, TypeError) as error:
            raise ValueError(f"{path} is not as ritstats wrote it: {error}.") from error
