import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from ritstats.active import STRATEGIES, ActiveLearner, read_answers
from ritstats.active.learning import state_file

POOL = pd.DataFrame({"x": np.arange(30) / 7, "g": list("abc") * 10}, index=range(100, 130))
ANSWERS = [[0.1 + 0.2, 0.1 + 0.2], [-np.inf, 1e-300], [2, np.inf], [-np.inf, np.inf]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labels.db"


def opened(path, pool=POOL, **options):
    return ActiveLearner(Ridge(), pool, state_file=path, random_state=0, **options)


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_a_saved_learner_goes_on_as_the_original_would(path):
    learner = ActiveLearner(Ridge(), POOL, strategy="random", metric="euclidean", random_state=5)
    rows = learner.query(7)
    learner.teach(rows[:4], ANSWERS).skip(rows[4]).save(path)
    resumed = ActiveLearner.load(path, Ridge(), POOL)
    pd.testing.assert_frame_equal(resumed.answers, learner.answers, check_exact=True)
    assert resumed.pending.tolist() == rows[5:].tolist()
    assert (resumed.skipped.tolist(), resumed.metric) == ([rows[4]], "euclidean")
    assert resumed.query(5).tolist() == learner.query(5).tolist()


def test_a_file_of_version_1_opens_whole(path):
    run_sql(path, (Path(__file__).parent / "learner_v1.sql").read_text())
    learner = ActiveLearner.load(path, Ridge(), POOL)
    assert learner.answers.to_numpy().tolist() == [[5, 6], *ANSWERS[1:]]
    assert (learner.pending.tolist(), learner.skipped.tolist()) == ([20], [9])
    assert (learner.strategy, learner.metric, learner.standardize) == ("qbc", "euclidean", False)
    history = read_answers(path, history=True)
    assert history[["lower", "upper"]].to_numpy().tolist() == [*ANSWERS, [5, 6]]
    assert read_answers(path)["label"].tolist() == ["101", "102", "103", "100"]
    learner.teach(20, -0.0)
    assert read_answers(path, history=True)["lower"].tolist() == [*history["lower"], 0]


@pytest.mark.parametrize("first", ["ask", "add"])
def test_a_file_of_version_1_migrates_at_its_first_write(path, first):
    run_sql(path, (Path(__file__).parent / "learner_v1.sql").read_text())
    before, history, more = (
        path.read_bytes(),
        read_answers(path, history=True),
        POOL[:2].set_axis([1, 2]),
    )
    with pytest.raises(ValueError, match="answers for other rows"):
        opened(path, POOL[::-1])
    learner = opened(path)
    assert path.read_bytes() == before
    if first == "add":
        learner.add(more)
    asked = learner.ask(3, strategy="auto")
    resumed = opened(path).add(more)
    assert resumed.questions[1:].equals(asked)
    assert (resumed.pending[0], *resumed.skipped, resumed.strategy) == (20, 9, "qbc")
    assert read_answers(path, history=True).equals(history)
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


def test_a_file_of_version_1_tells_rows_that_look_alike_apart(path):
    run_sql(path, (Path(__file__).parent / "learner_v1_twins.sql").read_text())
    twins = pd.DataFrame({"x": [1, 1, 2, 2], "name": list("aabc")}, index=list("pqrs"))
    for other in (twins.iloc[[1, 0, 2, 3]], twins.assign(name=list("aacb"))):
        with pytest.raises(ValueError, match="answers for other rows"):
            opened(path, other)
    learner = opened(path, twins).teach("r", above=True, threshold=2.5)
    assert learner.strategy == "graph"
    assert opened(path, twins).answers.to_numpy().tolist() == [[1.5, 1.5], [2.5, 3]]


def test_learners_that_share_a_file_keep_each_others_answers(path):
    first, stale = opened(path), opened(path)
    asked = first.teach([0], [1.0]).query(5)
    assert not set(stale.teach([1], [2.0]).query(20)) & {0, 1, *asked}
    ActiveLearner(Ridge(), POOL).save(path)
    with ThreadPoolExecutor(4) as people:
        list(people.map(lambda row: opened(path).teach([row], [row]), range(2, 14)))
    assert opened(path).labeled.tolist() == list(range(14))


def test_known_answers_do_not_undo_a_correction_or_vanish(path):
    y = [1.0] + [np.nan] * 29
    opened(path, y=y).teach(0, 2.0, replace=True)
    assert opened(path, y=y).answers["lower"].tolist() == [2]
    with pytest.raises(ValueError, match="two different answers for row 0"):
        opened(path, y=[3.0, *y[1:]])


@pytest.mark.parametrize("deleted", [False, True])
def test_a_process_killed_while_writing_leaves_the_last_state(path, deleted):
    opened(path).teach([0, 1], [1.0, 2.0])
    script = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.executescript("PRAGMA cache_size = 1; BEGIN IMMEDIATE; DELETE FROM entries;")
rows = [(str(i), "answered", 5, "x" * 200, 0, 0) for i in range(5000)]
database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, NULL, NULL, NULL)", rows)
os.kill(os.getpid(), 9)
"""
    size = path.stat().st_size
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.stat().st_size > size
    if deleted:  # its journal must not be played into a new file of the same name
        path.unlink()
    assert opened(path).answers["lower"].tolist() == ([] if deleted else [1, 2])
    assert list(path.parent.iterdir()) == [path]


def test_answers_survive_a_file_that_cannot_be_written(tmp_path):
    folder = tmp_path / "drive"
    folder.mkdir()
    learner = opened(folder / "labels.db").teach([0], [1.0])
    folder.rename(tmp_path / "gone")
    with pytest.raises(OSError, match="holds everything in memory"):
        learner.teach([1], [2.0])
    folder.mkdir()
    learner.teach([2], [3.0])
    assert read_answers(folder / "labels.db")["lower"].tolist() == [1, 2, 3]


def test_answers_survive_a_file_that_is_overwritten(path, tmp_path):
    learner = opened(path).teach([0], [1.0])
    path.write_text("something else" * 100)
    with pytest.raises(ValueError, match="holds everything in memory"):
        learner.teach([1], [2.0])
    learner.save(tmp_path / "rescue.db")
    assert read_answers(tmp_path / "rescue.db")["lower"].tolist() == [1, 2]


def test_answers_are_never_attached_to_other_rows(path):
    opened(path).teach([0], [1.0])
    before = path.read_bytes()
    for other in (POOL[::-1], POOL[:-1], POOL.assign(x=POOL["x"] + 1e-9)):
        with pytest.raises(ValueError, match="answers for other rows"):
            opened(path, other)
        with pytest.raises(ValueError, match="answers for other rows"):
            ActiveLearner(Ridge(), other).save(path)
    assert opened(path, POOL[["g", "x"]]).labeled.tolist() == [0]
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: run_sql(path, "PRAGMA user_version = 3"), "version 3.*Upgrade"),
        (lambda path: run_sql(path, "PRAGMA application_id = 0"), "not a saved learner"),
        (lambda path: path.write_text("a,b\n1,2\n" * 50), "not a saved learner"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-2000]), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: run_sql(path, "UPDATE entries SET lower = 0"), "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_alone(path, spoil, message):
    learner = opened(path).teach([0], [1.0])
    spoil(path)
    before = path.read_bytes()
    for action in (opened, learner.save, read_answers):
        with pytest.raises(ValueError, match=message):
            action(path)
    assert path.read_bytes() == before


def test_missing_paths(path):
    with pytest.raises(FileNotFoundError, match="no saved learner"):
        ActiveLearner.load(path, Ridge(), POOL)
    with pytest.raises(OSError, match="folder exists"):
        opened(path / "labels.db")
    assert not path.exists()


def test_rows_that_look_alike_cannot_change_places(path, tmp_path):
    twins = pd.DataFrame({"x": [1, 1, 2, 2]}, index=list("pqrs"))
    opened(path, twins).teach(0, 1.0)
    with pytest.raises(ValueError, match="answers for other rows"):
        opened(path, twins.iloc[[1, 0, 2, 3]])
    assert opened(path, twins.reset_index(drop=True)).labeled.tolist() == [0]

    names, other = pd.DataFrame({"name": list("abcd")}), tmp_path / "names.db"
    opened(other, names).teach(0, 1.0)
    with pytest.raises(ValueError, match="answers for other rows"):
        opened(other, pd.DataFrame({"name": list("dcba")}))
    assert opened(other, names.astype("category")).labeled.tolist() == [0]


def test_learners_that_choose_at_once_ask_for_different_rows(path):
    first, second, theirs = opened(path), opened(path), []

    def overtaken(query):
        if not theirs:
            theirs.extend(second.query(5))
        return STRATEGIES["graph"](query)

    ours = first.query(5, strategy=overtaken)
    assert len({*ours, *theirs}) == len(opened(path).pending) == 10


def test_of_two_answers_given_at_once_the_second_is_refused(path, monkeypatch):
    first, second = opened(path), opened(path)

    def overtaken():  # it runs between the check for an earlier answer and the write
        monkeypatch.undo()
        second.teach(0, 2.0)
        return "id"

    monkeypatch.setattr("ritstats.active.learning.records.new_id", overtaken)
    with pytest.raises(ValueError, match="two different answers for row 0"):
        first.teach(0, 1.0)
    assert read_answers(path, history=True)["lower"].tolist() == [2]


def test_a_query_that_is_not_written_leaves_nothing_pending(path):
    def spoiling(query):
        path.write_text("something else" * 100)
        return [0]

    learner = opened(path)
    with pytest.raises(ValueError, match="not a saved learner"):
        learner.query(strategy=spoiling)
    assert len(learner.pending) == 0


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_that_is_cut_or_overwritten_is_whole_or_refused(path, version):
    rng, pool = np.random.default_rng(0), np.arange(140.0)
    opened(path, pool).teach(range(140), rng.normal(size=140))
    if version == 1:
        run_sql(path, "DELETE FROM settings WHERE name = 'checksum'; PRAGMA user_version = 1")
    whole, expected = path.read_bytes(), read_answers(path)
    for cut in [1, 2000, 4096, len(whole) - 1, *rng.integers(1, len(whole), 40)]:
        path.write_bytes(whole[:-cut])
        with pytest.raises(ValueError, match="damaged"):
            opened(path, pool)
        assert path.read_bytes() == whole[:-cut]
    refused = 0
    for start in rng.integers(100, len(whole) - 512, 100):
        size = 512 if version == 1 else rng.choice([1, 8, 512])
        spoilt = rng.bytes(size) if start % 2 else bytes(size)
        path.write_bytes(whole[:start] + spoilt + whole[start + size :])
        refused += 1
        with suppress(ValueError):  # much of a file is free space
            assert read_answers(path).equals(expected)
            refused -= 1
    assert refused > 30


def test_a_creation_that_fails_leaves_no_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space left"):
        opened(path)
    assert not list(path.parent.iterdir())


def test_learners_that_create_one_file_at_once_keep_every_answer(path):
    with ThreadPoolExecutor(6) as people:
        list(people.map(lambda row: opened(path).teach([row], [row]), range(6)))
    assert read_answers(path)["lower"].sort_values().tolist() == list(range(6))


def test_a_commit_is_synced_as_a_power_cut_needs(path):
    with state_file._transaction(opened(path).state_file, write=True) as database:
        assert database.execute("PRAGMA synchronous").fetchone() == (3,)  # EXTRA


def test_the_constructor_resumes_with_the_saved_strategy(tmp_path):
    path, chosen = tmp_path / "state", {"metric": "euclidean", "standardize": False}
    assert ActiveLearner(Ridge(), POOL, state_file=path).strategy == "auto"
    ActiveLearner(Ridge(), POOL, state_file=path, strategy="graph", **chosen)
    resumed = ActiveLearner(Ridge(), POOL, state_file=path)
    assert (resumed.strategy, resumed.metric, resumed.standardize) == ("graph", "euclidean", False)
