"""Run many independent tasks: in parallel, with a progress bar, and ready to resume."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import joblib
import numpy as np
import pandas as pd

from .. import __version__
from ..files import replacing
from ..progress import progress

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Shared:
    """A large argument of many tasks, which is hashed once. The function gets ``value``."""

    value: Any

    @cached_property
    def digest(self) -> str:
        return joblib.hash(_described(self.value))


def run_tasks(
    function: Callable[..., pd.DataFrame],
    tasks: Sequence[Mapping[str, Any]],
    *,
    folder: str | Path | None = None,
    n_jobs: int | None = None,
    label: str = "Tasks",
) -> pd.DataFrame:
    """Call ``function(**task)`` for each task, and join the frames that it returns, in order.

    Parameters
    ----------
    function : callable
        Its result must depend on its arguments alone: a task carries its own seed. It returns
        plain columns: numbers, booleans and text.
    tasks : sequence of dict
    folder : str or Path, optional
        Each result is kept there as soon as it arrives, under a hash of the function, the
        task and the version of ritstats. Tasks with a kept result are not run again. A function
        counts by its code, with the global numbers, text, arrays and functions that it names.
        An estimator counts by its arguments and, unless it is installed, by its methods too.
    n_jobs : int, optional
        As in joblib. Inside ``joblib.parallel_config(backend="dask")`` the tasks run on that
        cluster, whose workers need no access to ``folder``.
    label : str
        The progress bar's title.

    Examples
    --------
    >>> def square(x):
    ...     return pd.DataFrame({"x": [x], "square": [x * x]})
    >>> run_tasks(square, [{"x": 2}, {"x": 3}])
       x  square
    0  2       4
    1  3       9
    """
    if not len(tasks):
        raise ValueError("There are no tasks to run.")
    paths: list[Path] = []
    if folder is not None:
        home = Path(folder).expanduser()
        home.mkdir(parents=True, exist_ok=True)
        code = _described(function)
        paths = [home / f"{_name(code, task)}.json" for task in tasks]
    results = {place: _read(path) for place, path in enumerate(paths) if path.exists()}
    waiting = [place for place in range(len(tasks)) if place not in results]
    calls = (joblib.delayed(_numbered)(place, function, tasks[place]) for place in waiting)
    finished = _as_finished(calls, n_jobs)
    for _ in progress(waiting, label):
        place, results[place] = next(finished)
        if paths:
            _write(paths[place], results[place])
    next(finished, None)  # lets joblib shut down in order
    return pd.concat([results[place] for place in range(len(tasks))], ignore_index=True)


def _as_finished(calls: Iterator[Any], n_jobs: int | None) -> Iterator[tuple[int, pd.DataFrame]]:
    # Batches of one, because joblib would hold back a finished task until its whole batch is done.
    yield from joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(calls)


def _numbered(
    place: int, function: Callable[..., pd.DataFrame], task: Mapping[str, Any]
) -> tuple[int, pd.DataFrame]:
    plain = {key: item.value if isinstance(item, Shared) else item for key, item in task.items()}
    return place, function(**plain)


def _name(code: Any, task: Mapping[str, Any]) -> str:
    return joblib.hash([FORMAT_VERSION, __version__, code, _described(dict(task))])


def _described(value: Any, within: tuple[FunctionType, ...] = ()) -> Any:
    """``value`` in a form that pickles alike in every process, and changes when the value does."""
    describe = partial(_described, within=within)
    if isinstance(value, Shared):
        return value.digest
    if isinstance(value, pd.DataFrame):
        columns = [_described_column(column) for _, column in value.items()]
        return [repr(list(value.columns)), _described_column(value.index), *columns]
    if isinstance(value, dict):
        return [(key, describe(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, describe(value.co_consts)]
    if isinstance(value, partial):
        return describe([value.func, value.args, value.keywords])
    if isinstance(value, FunctionType):  # by its code, since a notebook may redefine it
        if value in within:
            return value.__qualname__
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, cells, _globals(value)]
        return [value.__qualname__, _described(parts, (*within, value))]
    if hasattr(value, "get_params") and not isinstance(value, type):
        own = [vars(each) for each in type(value).__mro__ if _is_users(each)]
        code = [item for each in own for item in each.values() if isinstance(item, FunctionType)]
        return [type(value).__qualname__, describe(value.get_params(deep=False)), *describe(code)]
    return value


def _is_users(kind: type) -> bool:
    """Whether the user may edit the class between runs, without any version changing."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    if kind.__module__.partition(".")[0] in {"ritstats", *sys.stdlib_module_names}:
        return False
    return file is None or not {"site-packages", "dist-packages"} & set(Path(file).parts)


def _described_column(column: pd.Series | pd.Index) -> Any:
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        return column.tolist()  # pandas would refuse images, and take 1 for "1"
    content = pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes()
    if isinstance(kind := column.dtype, pd.CategoricalDtype):  # its cells hash as bare values do
        return [content, repr(kind.categories.tolist()), kind.ordered]
    return [content, str(kind)]


def _globals(function: FunctionType) -> dict[str, Any]:
    """The numbers, text, arrays and functions of its own module that a function names."""
    names, waiting = set[str](), [function.__code__]
    while waiting:
        code = waiting.pop()
        names.update(code.co_names)
        waiting += [item for item in code.co_consts if isinstance(item, CodeType)]
    found = {name: function.__globals__.get(name) for name in sorted(names)}
    return {
        name: item
        for name, item in found.items()
        if isinstance(item, int | float | str | np.generic | np.ndarray)
        or (isinstance(item, FunctionType) and item.__module__ == function.__module__)
    }


def _write(path: Path, frame: pd.DataFrame) -> None:
    content = {
        "version": FORMAT_VERSION,
        "columns": [[name, str(column.dtype), column.tolist()] for name, column in frame.items()],
    }
    with replacing(path) as file:
        file.write(json.dumps(content).encode())


def _read(path: Path) -> pd.DataFrame:
    try:
        columns = json.loads(path.read_text())["columns"]
    except (ValueError, KeyError) as error:
        raise ValueError(f"{path} is damaged. Delete it, and its task will run again.") from error
    return pd.DataFrame({name: pd.Series(values, dtype=kind) for name, kind, values in columns})
