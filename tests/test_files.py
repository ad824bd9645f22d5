import pytest

from ritstats.files import replacing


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
