"""A batch goes out to a spreadsheet, and each answer comes back to its own row."""

from datetime import datetime
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from ritstats.active import ActiveLearner

N, INF = 12, np.inf
INDEXES = {
    "from 0": range(N),
    "from 1": range(1, N + 1),
    "padded": [f"{i:03}" for i in range(N)],
    "long": 10**17 + np.arange(N),
    "negative": -np.arange(N),
    "dates": pd.date_range("2024-01-01", periods=N, tz="UTC"),
    "levels": pd.MultiIndex.from_product([["a", "b"], range(N // 2)]),
    "awkward": ["=1+1", "'q", "NA", "MAR1", "1-2", "1E5", 'é,"', "@x", "None", "-a", "true", "a b"],
}


def asked(index=range(N), **columns):
    pool = pd.DataFrame({"x": np.arange(N), **columns}, index=index)
    learner = ActiveLearner(Ridge(), pool, strategy="random", random_state=0)
    learner.query(N)
    return learner


def sheet_of(*answers, **columns):
    return pd.DataFrame({"id": range(len(answers)), "answer": answers, **columns})


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("index", INDEXES)
def test_a_sorted_sheet_comes_back_by_label(index, suffix, tmp_path):
    learner, path = asked(INDEXES[index]), tmp_path / f"batch{suffix}"
    learner.to_sheet(path)
    read, write = (pd.read_csv, "to_csv") if suffix == ".csv" else (pd.read_excel, "to_excel")
    options = {"engine": "calamine"} if suffix == ".xlsx" else {}
    sheet = read(path, dtype=object, keep_default_na=False, **options).sort_values("x")
    sheet["answer"] = [f"${x}k+" for x in sheet["x"]]
    if suffix == ".xlsx":  # pandas would write "=1+1" as a formula
        options = {"engine_kwargs": {"options": {"strings_to_formulas": False}}}
    getattr(sheet, write)(path, index=False, **options)
    assert learner.teach_sheet(path).answers["lower"].tolist() == list(range(0, 1000 * N, 1000))


def test_text_stays_text_and_no_sheet_is_overwritten(tmp_path):
    learner = asked(answer=["=A1", "+1 b"] * 6, **{"=B1": -1.5})
    for name in ("a.csv", "a.xlsx"):
        sheet = learner.to_sheet(tmp_path / name)
        with pytest.raises(FileExistsError, match="may hold answers"):
            learner.to_sheet(tmp_path / name)
    assert list(sheet) == ["id", "x", "answer (X)", "=B1", "answer"]
    written = pd.read_csv(tmp_path / "a.csv")
    assert (set(written["answer (X)"]), set(written["'=B1"])) == ({"'=A1", "'+1 b"}, {-1.5})
    with ZipFile(tmp_path / "a.xlsx") as book:
        assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")
    assert list(learner.to_sheet(columns="x")) == ["id", "x", "answer"]


def test_a_sheet_may_be_taught_again_as_it_fills_up():
    learner = asked().teach_sheet(sheet_of("18-29", " ", None, "Skip"))
    assert (len(learner.pending), *learner.labeled, *learner.skipped) == (10, 0, 3)
    learner.teach_sheet(sheet_of("18-29", "30-44", 7, "Skip", "Refused"), na_values="refused")
    assert learner.answers.to_numpy().tolist()[1:] == [[30, 45], [7, 7]]
    assert learner.skipped.tolist() == [3, 4]


def test_questions_come_back_with_their_thresholds():
    learner = asked().release()
    t = learner.ask(rows=range(5), guess=(10, 90))["threshold"].tolist()
    sheet = learner.to_sheet().assign(answer=["Yes", "n", 1, False, "55"])
    learner.teach_sheet(sheet[::-1].rename(columns={"answer": "Answer "}))
    expected = [[t[0], INF], [-INF, t[1]], [t[2], INF], [-INF, t[3]], [55, 55]]
    assert learner.answers.to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        (sheet_of(1, "lots"), "'lots'.*row 1"),
        (sheet_of(1, "yes"), "needs its threshold"),
        (sheet_of(1, datetime(2024, 10, 20)), "date in row 1"),
        (sheet_of(1, 2, id=[0, 99]), "id 99"),
        (sheet_of(1, 2, id=[0, None]), "id nan"),
        (sheet_of(1, 2, "skip", id=[0, 0, 1]), "two different answers"),
        (sheet_of(1).drop(columns="id"), "no column 'id'"),
        (pd.DataFrame({"id;x;answer": ["0;0;1"]}), "sep=';'"),
    ],
)
def test_a_faulty_sheet_records_nothing(sheet, message):
    learner = asked()
    with pytest.raises(ValueError, match=message):
        learner.teach_sheet(sheet)
    assert len(learner.pending) == N


def test_an_unquoted_comma_does_not_cut_an_answer_short(tmp_path):
    (path := tmp_path / "batch.csv").write_text("id,answer\n0,52,000\n1,7\n")
    with pytest.raises(ValueError, match="line 2"):
        asked().teach_sheet(path)


def test_a_batch_that_could_not_come_back_does_not_go_out(tmp_path):
    with pytest.raises(ValueError, match="several rows"):
        asked(["a", "b"] * 6).to_sheet()
    with pytest.raises(ValueError, match="No row is pending"):
        asked().release().to_sheet()
    with pytest.raises(ValueError, match=r"\.xlsx or a \.csv"):
        asked().to_sheet(tmp_path / "batch.xls")
