import errno

import pytest

from histovote import storage
from histovote.errors import InputError
from histovote.serving.versions import ModelInfo, push, pushed_versions


def model(folder, name):
    ModelInfo(name, "images", "patient", ["a", "b"], "b", [], {}, [], []).save(f"{folder}/{name}")
    storage.write(f"{folder}/{name}/saved_model.pb", name)
    return f"{folder}/{name}"


def test_old_versions_are_dropped_and_a_model_is_pushed_once(tmp_path):
    pushed = [push(model(tmp_path, name), "card", str(tmp_path), keep=2) for name in "abbc"]
    assert (pushed, storage.names_in(tmp_path / "serving")) == ([1, 2, 2, 3], ["2", "3"])


def test_a_push_that_fails_half_way_shows_no_version(tmp_path, monkeypatch):
    push(model(tmp_path, "a"), "card", str(tmp_path), keep=1)
    newer, write = model(tmp_path, "b"), storage.write

    def until_the_card(location, content):
        if location.endswith(".md"):
            raise OSError(errno.ENOSPC, "full")
        write(location, content)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(storage, "write", until_the_card)
        push(newer, "card", str(tmp_path), keep=1)
    assert (
        pushed_versions(str(tmp_path)),
        (tmp_path / "serving/1/saved_model.pb").read_text(),
    ) == ([1], "a")
    assert push(newer, "card", str(tmp_path), keep=1) == 2


def test_a_model_from_a_later_release_is_refused(tmp_path):
    storage.write_json(tmp_path / "assets.extra/histovote.json", {"format": 99})
    with pytest.raises(InputError, match="newer histovote"):
        ModelInfo.load(str(tmp_path))
