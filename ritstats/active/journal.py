"""Everything that a learner has asked and been told, and the file that keeps it.

The file is an SQLite database, so a write happens wholly or not at all. Entries are only ever
added: a learner that writes to a file also reads what others have written there, and no save can
remove an answer.
"""

import json
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .identity import is_same_pool

FORMAT_VERSION = 1
_APPLICATION = 0x52495453  # "RITS", in the header field that SQLite keeps for this

_TABLES = [
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE entries (id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, position INTEGER NOT NULL,"
    " label TEXT NOT NULL, lower REAL, upper REAL, sequence INTEGER PRIMARY KEY)",
]
_COLUMNS = "id, kind, position, label, lower, upper"


class Entry(NamedTuple):
    """One thing that happened to one row."""

    id: str
    kind: str  # asked, answered, skipped or released
    position: int
    label: str  # the row's index label, for people who read the file
    lower: float | None = None
    upper: float | None = None


def new_id() -> str:
    """A name that no entry of any other learner has."""
    return uuid.uuid4().hex


@contextmanager
def _transaction(path: Path, write: bool) -> Iterator[sqlite3.Connection]:
    if not write and not path.is_file():
        raise FileNotFoundError(f"There is no saved learner at {path}.")
    try:
        with closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _check_format(database, path, write)
            yield database
            database.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise OSError(
            f"Cannot use {path}: {error}. Check that its folder exists, is writable and has room."
        ) from error
    except sqlite3.DatabaseError as error:
        raise _not_ours(path) from error


def _not_ours(path: Path) -> ValueError:
    return ValueError(f"{path} is not a saved learner, or is damaged. It was left as it is.")


def _check_format(database: sqlite3.Connection, path: Path, may_create: bool) -> None:
    application, version, schema = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "schema_version")
    )
    if may_create and (application, schema) == (0, 0):
        database.execute(f"PRAGMA application_id = {_APPLICATION}")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        for statement in _TABLES:
            database.execute(statement)
    elif application != _APPLICATION:
        raise _not_ours(path)
    elif version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this ritstats reads up to "
            f"{FORMAT_VERSION}. Upgrade ritstats to open it."
        )


def _contents(database: sqlite3.Connection) -> tuple[dict[str, Any], list[Entry]]:
    settings = database.execute("SELECT name, value FROM settings").fetchall()
    entries = database.execute(f"SELECT {_COLUMNS} FROM entries ORDER BY sequence").fetchall()
    return {name: json.loads(value) for name, value in settings}, list(map(Entry._make, entries))


def read_file(path: Path) -> tuple[dict[str, Any], list[Entry]]:
    """The settings and the entries, oldest first."""
    with _transaction(path, write=False) as database:
        return _contents(database)


def merge_file(
    path: Path, settings: dict[str, Any], entries: list[Entry], proposed: Sequence[Entry] = ()
) -> list[Entry]:
    """Store the settings, add the entries that the file lacks, and return all that it holds.

    The ``proposed`` entries were decided in the light of ``entries``. They are added too, unless
    another learner has since written about one of their rows.
    """
    with _transaction(path, write=True) as database:
        stored, held = _contents(database)
        if not is_same_pool(stored, settings):
            raise ValueError(
                f"{path} holds the answers for other rows: X has changed in its values, its "
                "columns or the order of its rows. Pass the original X, or start another file and "
                "teach it from rs.active.read_answers(path), whose positions and labels are those "
                "of the original X. The file was left as it is."
            )
        known, seen = {entry.id for entry in held}, {entry.id for entry in entries}
        new = [entry for entry in entries if entry.id not in known]
        touched = {entry.position for entry in held if entry.id not in seen}
        if touched.isdisjoint(entry.position for entry in proposed):
            new += proposed
        changed = [
            (name, json.dumps(value))
            for name, value in settings.items()
            if name not in stored or stored[name] != value
        ]
        database.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", changed)
        database.executemany(f"INSERT INTO entries ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)", new)
    return held + new


def read_answers(path: str | Path, history: bool = False) -> pd.DataFrame:
    """The answers in a saved learner, without its pool or its estimator.

    Parameters
    ----------
    path : str or Path
    history : bool
        Include the answers that were later replaced, oldest first.

    Returns
    -------
    DataFrame
        With the columns ``position``, ``label`` (the row's index label, as text), ``lower`` and
        ``upper``.
    """
    entries = pd.DataFrame(read_file(Path(path).expanduser())[1], columns=Entry._fields)
    answers = entries.loc[entries["kind"] == "answered", ["position", "label", "lower", "upper"]]
    if not history:
        answers = answers.drop_duplicates("position", keep="last")
    return answers.astype({"lower": float, "upper": float}).reset_index(drop=True)
