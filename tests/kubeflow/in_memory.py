"""Run the configured pipeline with every path on ram://, TensorFlow's in-memory file system.

It stands in for gs://: nothing that assumes a local path can reach it.
"""

import io
import sys

import tensorflow as tf
from apache_beam.io import filesystem
from apache_beam.io.localfilesystem import LocalFileSystem
from tfx.orchestration.beam.beam_dag_runner import BeamDagRunner

from histovote import storage
from histovote.pipeline.deployment import run_configured

gfile = tf.io.gfile


class _Download(io.BytesIO):
    mode = "rb"


class _Upload(io.BytesIO):
    mode = "wb"

    def __init__(self, path):
        super().__init__()
        self.path = path

    def close(self):
        if not self.closed:
            storage.write(self.path, self.getvalue())
        super().close()


class RamFileSystem(LocalFileSystem):
    """Beam finds it by its scheme."""

    @classmethod
    def scheme(cls):
        return "ram"

    def split(self, path):
        return path.rpartition("/")[::2]

    def has_dirs(self):
        return False

    def mkdirs(self, path):
        gfile.makedirs(path)

    def exists(self, path):
        return gfile.exists(path)

    def size(self, path):
        return storage.size(path)

    def metadata(self, path):
        return filesystem.FileMetadata(path, self.size(path))

    def _list(self, prefix):
        folder = prefix.rpartition("/")[0]
        files = (f"{folder}/{name}" for name in storage.files_under(folder))
        return [self.metadata(file) for file in files if file.startswith(prefix)]

    def _path_open(
        self, path, mode, mime_type=None, compression_type=filesystem.CompressionTypes.AUTO
    ):
        file = _Upload(path) if "w" in mode else _Download(storage.read_bytes(path))
        kind = self._get_compression_type(path, compression_type)
        return (
            file
            if kind == filesystem.CompressionTypes.UNCOMPRESSED
            else filesystem.CompressedFile(file, kind)
        )

    def create(self, path, mime_type=None, compression_type=filesystem.CompressionTypes.AUTO):
        return self._path_open(path, "wb", mime_type, compression_type)

    def rename(self, sources, targets):
        for source, target in zip(sources, targets, strict=True):
            storage.write(target, storage.read_bytes(source))
            storage.remove(source)

    def delete(self, paths):
        for path in paths:
            storage.remove(path.rstrip("/"))


class _Replacing(gfile.GFile):
    """ram:// appends where every other file system starts afresh."""

    def __init__(self, name, mode="r"):
        if "w" in mode:
            storage.remove(name)
        super().__init__(name, mode)


def _rename(source, target, overwrite=False):
    """ram:// renames a folder without its files."""
    if gfile.isdir(source):
        storage.copy_folder(source, target)
    else:
        gfile.copy(source, target, overwrite)
    storage.remove(source)


def _walk(folder, walk=gfile.walk):
    """ram:// lists the files of `assets.extra` under `assets` too."""
    for parent, children, names in walk(folder):
        yield parent, children, [name for name in names if gfile.exists(f"{parent}/{name}")]


if __name__ == "__main__":
    gfile.walk = _walk
    gfile.rename = _rename
    gfile.GFile = _Replacing
    storage.copy_folder(sys.argv[1], "ram://bucket/data")
    run_configured(BeamDagRunner())
    storage.copy_folder("ram://bucket/out", sys.argv[2])
