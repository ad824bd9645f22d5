import os
import subprocess
import sys

import pytest

from ritstats.files import create, replacing


@pytest.fixture(autouse=True, params=["unnamed", "named"])
def kind(request, monkeypatch):
    """Each test also runs as on a system that has no unnamed files."""
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    elif not hasattr(os, "O_TMPFILE"):
        pytest.skip("only Linux has unnamed files")
    return request.param


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def interrupted():
        with replacing(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    (path := tmp_path / "fit").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_two_writers_do_not_mix_and_the_file_has_the_usual_permissions(tmp_path):
    with replacing(path := tmp_path / "fit") as outer, replacing(path) as inner:
        outer.write(b"last")
        inner.write(b"the first to end")
    assert path.read_bytes() == b"last"
    (plain := tmp_path / "plain").touch()
    assert path.stat().st_mode == plain.stat().st_mode


def test_a_killed_writer_leaves_nothing_to_clean_up(tmp_path, kind):
    script = """
import os, pathlib, sys
from ritstats.files import replacing
if sys.argv[2] == "named":
    vars(os).pop("O_TMPFILE", None)
with replacing(pathlib.Path(sys.argv[1])) as file:
    file.write(bytes(100_000))
    print(flush=True)
    input()
"""
    path, pipes = tmp_path / "fit", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path, kind], **pipes) as child:
        assert child.stdout.readline() == b"\n"
        with replacing(path) as file:
            file.write(b"a second writer")
        assert len(list(tmp_path.iterdir())) == 1 + (kind == "named")  # the child's is in use
        child.kill()
    if kind == "named":  # any write in that folder removes it, an hour on
        os.utime(next(tmp_path.glob(".*")), (0, 0))
        create(path, b"")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"a second writer"


def test_creating_never_overwrites(tmp_path):
    create(path := tmp_path / "state", b"first")
    create(path, b"second")
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"first", [path])
