import dataclasses
import functools
import http.server
import sys
import threading
import zipfile

import numpy as np
import pandas as pd
import pooch
import pytest

from ritstats import datasets
from ritstats.datasets import tabular


def test_anes_brackets_follow_the_codebook():
    data = datasets.anes_income()
    bounds = data.groupby("income")[["income_lo", "income_hi"]].first()
    assert len(data) == 944
    assert bounds.loc[[1, 5, 12, 20, 24]].to_numpy().tolist() == [
        [0, 3000],
        [9000, 10000],
        [17000, 20000],
        [50000, 60000],
        [105000, np.inf],
    ]


@pytest.mark.parametrize("name", datasets.NAMES)
def test_readers_match_independent_copies(name, shared_data, monkeypatch, tmp_path):
    expected = pd.read_csv(shared_data / "tabular" / f"{name}.csv")
    folder = shared_data / "original"
    if name == "pm10":  # no original is at hand, so write one in its documented layout
        folder, target_first = tmp_path, expected.iloc[:, np.r_[7, :7]]
        target_first.to_csv(folder / "PM10.dat", sep="\t", header=False, index=False)
    for place in (folder, shared_data / "tabular"):
        monkeypatch.setenv("RITSTATS_DATA", str(place))
        pd.testing.assert_frame_equal(getattr(datasets, name)(), expected, check_dtype=False)


def test_folder_errors(monkeypatch, tmp_path):
    monkeypatch.setenv("RITSTATS_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"neither abalone\.data nor abalone\.csv"):
        datasets.abalone()
    (tmp_path / "abalone.data").write_text("M,1,1,1,1,1,1,1,1\n")
    with pytest.raises(ValueError, match="checksum"):
        datasets.abalone()
    with pytest.raises(ValueError, match="'abalone'"):
        datasets.load("iris")


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Point one data set at a local server, and return the path of the file that it serves."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.delenv("RITSTATS_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def redirect(name):
            file_name = tabular._SOURCES[name].url.rpartition("/")[2]
            url = f"http://127.0.0.1:{server.server_port}/{file_name}"
            source = dataclasses.replace(tabular._SOURCES[name], url=url)
            monkeypatch.setitem(tabular._SOURCES, name, source)
            return tmp_path / file_name

        yield redirect
        server.shutdown()


def test_download_is_checked_and_cached(serve, shared_data):
    served = serve("yacht")
    served.write_text("not the data")
    with pytest.raises(ValueError, match="SHA256"):
        datasets.yacht()
    served.write_bytes((shared_data / "original" / served.name).read_bytes())
    assert datasets.yacht().shape == (308, 7)
    served.unlink()
    assert datasets.yacht().shape == (308, 7)


def test_download_of_a_zip(serve, shared_data):
    with zipfile.ZipFile(serve("power_plant"), "w") as archive:
        archive.write(shared_data / "original/Folds5x2_pp.xlsx", "CCPP/Folds5x2_pp.xlsx")
    assert datasets.power_plant().shape == (9568, 5)


def test_missing_extra_names_the_command(monkeypatch):
    monkeypatch.delenv("RITSTATS_DATA", raising=False)
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(ImportError, match=r"pip install \"\.\[datasets\]\""):
        datasets.yacht()


@pytest.mark.parametrize("bad", ["<html>Sign in first</html>", "", "1 2 3 4 5 6 7 8\n" * 499])
def test_a_bad_download_without_a_checksum_is_not_kept(serve, tmp_path, bad):
    served, cached = serve("pm10"), tmp_path / "cache" / "PM10.dat"
    served.write_text(bad)
    with pytest.raises(ValueError, match="500 rows"):
        datasets.pm10()
    assert not cached.exists()
    served.write_text("1 2 3 4 5 6 7 8\n" * 500)
    assert datasets.pm10().shape == (500, 8)
    cached.write_text(bad)
    assert datasets.pm10().shape == (500, 8)
    assert cached.read_text() == served.read_text()


def test_a_bad_zip_is_not_kept(serve, tmp_path):
    serve("power_plant").write_text("<html>Sign in first</html>")
    with pytest.raises(ValueError, match="SHA256"):
        datasets.power_plant()
    assert not (tmp_path / "cache").exists()
