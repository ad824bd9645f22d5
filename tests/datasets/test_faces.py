"""The face-age loaders, on generated folders in the publishers' layouts."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from ritstats import datasets

AGEDB = ["0_AnnaOne_35_f.jpg", "10_Bo Two _1_m.jpg", "2_ChloéThree_101_f.jpg"]


@pytest.fixture
def agedb(tmp_path):
    (tmp_path / "AgeDB").mkdir()
    for name in [*AGEDB, "._0_AnnaOne_35_f.jpg", "Thumbs.db"]:
        (tmp_path / "AgeDB" / name).touch()
    return tmp_path.resolve()


def write_crops(root, source, born, taken, score=None, second=None):
    """Write the MATLAB struct of row vectors and cell arrays that lists a crop folder."""
    n = len(born)
    cells = {
        "full_path": [f"{i % 100:02}/{source}{i}.jpg" for i in range(n)],
        "name": ["", *(f"Person {i}" for i in range(1, n))],
    }
    record = {
        "dob": np.array([day.toordinal() + 366 if day else 47 for day in born], np.int32),
        "photo_taken": np.array(taken, np.uint16),
        "gender": np.resize([np.nan, 0, 1], n),
        "face_score": np.full(n, 3.0) if score is None else np.array(score),
        "second_face_score": np.full(n, np.nan) if second is None else np.array(second),
        **{field: np.array(values, dtype=object) for field, values in cells.items()},
    }
    (root / f"{source}_crop").mkdir()
    savemat(root / f"{source}_crop" / f"{source}.mat", {source: record})


def test_agedb_reads_age_name_and_sex_from_file_names(agedb, monkeypatch):
    frame = datasets.agedb(agedb)
    assert frame.to_dict("list") == {
        "path": [str(agedb / "AgeDB" / name) for name in AGEDB],
        "age": [35, 1, 101],
        "name": ["AnnaOne", "Bo Two", "ChloéThree"],
        "sex": ["female", "male", "female"],
    }
    monkeypatch.chdir(agedb)
    pd.testing.assert_frame_equal(datasets.agedb("AgeDB"), frame)


def test_agedb_takes_the_published_split(agedb):
    listed = {"age": [101, 35], "path": [f"AgeDB/{AGEDB[2]}", f"AgeDB/{AGEDB[0]}"]}
    pd.DataFrame(listed | {"split": ["test", "train"]}).to_csv(agedb / "agedb.csv", index=False)
    found = [datasets.agedb(agedb), datasets.agedb(agedb / "AgeDB")]
    found.append(datasets.agedb(agedb, split_file=(agedb / "agedb.csv").rename(agedb / "my.csv")))
    for frame in found:
        assert frame["split"][[0, 2]].tolist() == ["train", "test"]
        assert frame["split"].isna().tolist() == [False, True, False]


def test_agedb_names_what_it_cannot_use(agedb):
    (agedb / "other.csv").write_text("path,split\nimdb_crop/01/a.jpg,val\n")
    with pytest.raises(ValueError, match=r"other\.csv lists none"):
        datasets.agedb(agedb, split_file=agedb / "other.csv")
    (agedb / "AgeDB" / "holiday.jpg").touch()
    with pytest.raises(ValueError, match=r"also has 'holiday\.jpg'"):
        datasets.agedb(agedb)


@pytest.mark.parametrize("load", [datasets.agedb, datasets.imdb_wiki])
def test_a_wrong_folder_is_named(load, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent is not a folder"):
        load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match=f"{tmp_path.name} has n"):
        load(tmp_path)


def test_imdb_wiki_ages_match_the_calendar(tmp_path):
    days = np.random.default_rng(0).integers(date(1850, 1, 1).toordinal(), 730_000, 500)
    born = [date(1970, 6, 30), date(1970, 7, 1), *map(date.fromordinal, days)]
    write_crops(tmp_path, "imdb", born, [2010] * len(born))
    ages = datasets.imdb_wiki(tmp_path)["age"].tolist()
    assert ages[:2] == [40, 39]
    assert ages == [2010 - day.year - (day.month >= 7) for day in born]


def test_imdb_wiki_keeps_single_clear_faces_of_possible_age(tmp_path):
    born = [date(1980, 1, 1)] * 7 + [None]
    taken = [2000, 2001, 2002, 2003, 2004, 2005, 1979, 2007]
    score = [1, 4, 2, 0.99, -np.inf, 5, 3, 3]
    second = [np.nan, 0, np.nan, np.nan, np.nan, 2.5, np.nan, np.nan]
    write_crops(tmp_path, "imdb", born, taken, score, second)
    write_crops(tmp_path, "wiki", born[:1], [2010])
    (tmp_path / "imdb_wiki.csv").write_text(
        "age,path,split\n30,wiki_crop/00/wiki0.jpg,val\n21,imdb_crop/01/imdb1.jpg,train\n"
    )
    frame = datasets.imdb_wiki(tmp_path)
    assert frame["age"].tolist() == [20, 21, 22, 30]
    assert frame["source"].tolist() == ["imdb"] * 3 + ["wiki"]
    assert Path(frame["path"][3]) == tmp_path.resolve() / "wiki_crop" / "00" / "wiki0.jpg"
    assert frame["name"].dropna().to_dict() == {1: "Person 1", 2: "Person 2"}
    assert frame["sex"].dropna().to_dict() == {1: "female", 2: "male"}
    assert frame["split"].dropna().to_dict() == {1: "train", 3: "val"}
    assert datasets.imdb_wiki(tmp_path / "wiki_crop")["split"].tolist() == ["val"]


@pytest.mark.parametrize("kept", [0, 60, 400])
def test_a_truncated_list_is_named(kept, tmp_path):
    write_crops(tmp_path, "wiki", [date(1980, 1, 1)] * 9, [2000] * 9)
    path = tmp_path / "wiki_crop" / "wiki.mat"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"wiki\.mat is not .* or is damaged"):
        datasets.imdb_wiki(tmp_path)
