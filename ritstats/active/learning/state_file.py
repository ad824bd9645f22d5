"""Everything that a learner has asked and been told, and the file that keeps it.

The file is an SQLite database, so a write happens wholly or not at all. Entries are only ever
added: a learner that writes to a file also reads what others have written there, and no save can
remove an answer. A checksum of the contents shows damage that SQLite cannot see.
"""

import hashlib
import json
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ...files import create
from .fingerprint import VERSION_1_HASHES, Fingerprint
from .ledger import Entry, Ledger, bounds_of

FORMAT_VERSION = 2
_APPLICATION = 0x52495453  # "RITS", in the header field that SQLite keeps for this

_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE entries (id TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, position INTEGER NOT NULL,
    label TEXT NOT NULL, lower REAL, upper REAL, sequence INTEGER PRIMARY KEY,
    threshold REAL, text TEXT);
"""
_FAULTS_OF_THE_DISK = {
    getattr(sqlite3, f"SQLITE_{name}")
    for name in ("BUSY", "CANTOPEN", "FULL", "IOERR", "PERM", "READONLY")
}
_ADDED_IN_VERSION_2 = {"threshold": "REAL", "text": "TEXT"}

Settings = dict[str, Any]


def new_id() -> str:
    """A name that no entry of any other learner has."""
    return uuid.uuid4().hex


@contextmanager
def _transaction(path: Path, write: bool) -> Iterator[sqlite3.Connection]:
    address = f"{path.absolute().as_uri()}?mode=rw"  # by default SQLite would make an empty file
    try:
        with closing(sqlite3.connect(address, 30, isolation_level=None, uri=True)) as database:
            # A commit is the deletion of SQLite's journal, which only EXTRA writes to the disk at
            # once. On macOS a sync also needs fullfsync to get past the drive's own cache.
            database.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield database
            database.execute("COMMIT")
    except (sqlite3.DatabaseError, UnicodeDecodeError, json.JSONDecodeError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _FAULTS_OF_THE_DISK:
            raise _unusable(path, error) from error
        raise _damaged(path) from error


def _unusable(path: Path, reason: object) -> OSError:
    return OSError(
        f"Cannot use {path}: {reason}. Check that its folder exists, is writable and has room."
    )


def _damaged(path: Path) -> ValueError:
    return ValueError(
        f"{path} is damaged, or is not a saved learner. It was left as it is. Restore it from a "
        "backup; to start afresh, name a file that does not exist yet."
    )


def _pragma(database: sqlite3.Connection, name: str) -> Any:
    return database.execute(f"PRAGMA {name}").fetchone()[0]


def _checked_contents(database: sqlite3.Connection, path: Path) -> tuple[Settings, list[Entry]]:
    pragma = partial(_pragma, database)
    if pragma("application_id") != _APPLICATION:
        raise _damaged(path)
    if (version := pragma("user_version")) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this ritstats reads up to "
            f"{FORMAT_VERSION}. Upgrade ritstats to open it."
        )
    # SQLite reads the missing end of a page as zeros, and does not check the values in its rows.
    if path.stat().st_size % pragma("page_size") or pragma("integrity_check(1)") != "ok":
        raise _damaged(path)
    settings, entries = _contents(database, version)
    if (checksum := settings.pop("checksum", None)) is None:
        is_whole = version == 1 and all(entry.is_valid() for entry in entries)
    else:
        is_whole = checksum == _checksum(settings, entries)
    if not is_whole:
        raise _damaged(path)
    return settings, entries


def _contents(database: sqlite3.Connection, version: int) -> tuple[Settings, list[Entry]]:
    settings = database.execute("SELECT name, CAST(value AS TEXT) FROM settings").fetchall()
    lacking = _ADDED_IN_VERSION_2 if version == 1 else ()
    columns = ", ".join("NULL" if name in lacking else name for name in Entry._fields)
    entries = database.execute(f"SELECT {columns} FROM entries ORDER BY sequence").fetchall()
    values = {str(name): json.loads(str(value)) for name, value in settings}
    return values, list(map(Entry._make, entries))


def _checksum(settings: Settings, entries: list[Entry]) -> str:
    text = json.dumps([settings, entries], sort_keys=True, default=repr)
    return hashlib.sha256(text.encode()).hexdigest()


def _write(
    database: sqlite3.Connection, settings: Settings, held: list[Entry], new: list[Entry]
) -> None:
    if _pragma(database, "user_version") == 1:
        for name, kind in _ADDED_IN_VERSION_2.items():
            database.execute(f"ALTER TABLE entries ADD COLUMN {name} {kind}")
    settings = {name: value for name, value in settings.items() if name not in VERSION_1_HASHES}
    values = {**settings, "checksum": _checksum(settings, held + new)}
    texts = [(name, json.dumps(value)) for name, value in values.items()]
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    database.execute("DELETE FROM settings")
    database.executemany("INSERT INTO settings VALUES (?, ?)", texts)
    columns, slots = ", ".join(Entry._fields), ", ".join("?" * len(Entry._fields))
    database.executemany(f"INSERT INTO entries ({columns}) VALUES ({slots})", new)


def _create(path: Path, settings: Settings, entries: list[Entry]) -> None:
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_SCHEMA)
        with database:
            _write(database, settings, [], entries)
        content = database.serialize()
    try:
        # SQLite would play the journal of a deleted file back into the new one.
        if (journal := Path(f"{path}-journal")).exists() and not path.exists():
            journal.unlink(missing_ok=True)
        create(path, content)
    except OSError as error:
        raise _unusable(path, error.strerror) from error


def read_file(path: Path) -> tuple[Settings, list[Entry]]:
    """The settings and the entries, oldest first."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no saved learner at {path}.")
    with _transaction(path, write=False) as database:
        return _checked_contents(database, path)


def merge_file(
    path: Path,
    settings: Settings,
    pool: Fingerprint,
    entries: list[Entry],
    proposed: Sequence[Entry] = (),
) -> list[Entry]:
    """Store the settings, add the entries that the file lacks, and return all that it holds.

    The ``proposed`` entries were decided in the light of ``entries``. They are added too, unless
    another learner has since written about one of their rows.
    """
    if not path.exists():
        _create(path.resolve(), settings | {"sizes": pool.join({})}, entries)
    with _transaction(path, write=True) as database:
        stored, held = _checked_contents(database, path)
        if (sizes := pool.join(stored)) is None:
            raise ValueError(
                f"{path} holds the answers for other rows: X has changed in its values, its "
                "columns or the order of its rows. Pass the original X, followed by any rows that "
                "were added, or start another file and teach it from rs.active.read_answers(path), "
                "whose positions and labels are those of the original X. The file was left as it "
                "is."
            )
        known, seen = {entry.id for entry in held}, {entry.id for entry in entries}
        new = [entry for entry in entries if entry.id not in known]
        touched = {entry.position for entry in held if entry.id not in seen}
        if touched.isdisjoint(entry.position for entry in proposed):
            new += proposed
        # Merely opening a file of version 1, which has no sizes, leaves it as it is.
        has_grown = stored["sizes"] != sizes if "sizes" in stored else len(sizes) > 1
        if new or has_grown or stored | settings != stored:
            _write(database, stored | settings | {"sizes": sizes}, held, new)
    return held + new


def read_answers(path: str | Path, history: bool = False) -> pd.DataFrame:
    """The answers in a saved learner, without its pool or its estimator.

    Parameters
    ----------
    path : str or Path
    history : bool
        Give every answer as it came, oldest first, with those that were later replaced. Otherwise
        each row has one interval, in which all its standing answers hold.

    Returns
    -------
    DataFrame
        With the columns ``position``, ``label`` (the row's index label, as text), ``lower`` and
        ``upper``.

    Examples
    --------
    >>> import tempfile, ritstats as rs
    >>> learner = rs.active.ActiveLearner(rs.LinearRegressor(), [[0.0], [1.0], [2.0]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     learner.teach([2], [(10, 20)]).save(f"{folder}/answers.sqlite")
    ...     read_answers(f"{folder}/answers.sqlite")
       position label  lower  upper
    0         2     2   10.0   20.0
    """
    entries = read_file(Path(path).expanduser())[1]
    answers = [entry for entry in entries if entry.kind == "answered"]
    groups = [[entry] for entry in answers] if history else Ledger(answers).answers.values()
    rows = [(group[-1].position, group[-1].label, *bounds_of(group)) for group in groups]
    frame = pd.DataFrame(rows, columns=["position", "label", "lower", "upper"])
    return frame.astype({"lower": float, "upper": float})
