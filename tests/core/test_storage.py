import errno
from pathlib import Path

import pytest

from histovote import storage


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    file = tmp_path / "results.json"
    storage.write(file, "old")

    def half_written(path, data):
        with open(path, "wb") as partial:
            partial.write(data[:1])
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(OSError, match="full"):
        storage.write(file, "new")
    assert [(one.name, one.read_text()) for one in tmp_path.iterdir()] == [("results.json", "old")]


def test_linked_folders_are_followed_once(tmp_path):
    storage.write(tmp_path / "elsewhere/a.png", "")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    assert list(storage.files_under(tmp_path / "data")) == ["link/a.png"]
