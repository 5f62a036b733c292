"""Files at a local path or a URL such as gs://. Only a URL starts TensorFlow."""

import io
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Location = str | os.PathLike[str]


def is_remote(location: Location) -> bool:
    return "://" in str(location)


def absolute(location: Location) -> str:
    return str(location) if is_remote(location) else os.path.abspath(os.path.expanduser(location))


def exists(location: Location) -> bool:
    return _gfile().exists(location) if is_remote(location) else os.path.exists(location)


def is_folder(location: Location) -> bool:
    return _gfile().isdir(location) if is_remote(location) else os.path.isdir(location)


def names_in(folder: Location) -> list[str]:
    """The sorted entries of a folder, or none if it does not exist."""
    if not is_folder(folder):
        return []
    names = _gfile().listdir(folder) if is_remote(folder) else os.listdir(folder)
    return sorted(name.rstrip("/") for name in names)


def files_under(folder: Location) -> Iterator[str]:
    """Every file's path relative to `folder`. Linked folders are followed, each once."""
    if is_remote(folder):
        for parent, _, names in _gfile().walk(folder):
            yield from (os.path.relpath(f"{parent}/{name}", folder) for name in names)
        return
    visited = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        children.sort()
        if (real := os.path.realpath(parent)) in visited:
            children.clear()
            continue
        visited.add(real)
        prefix = "" if parent == str(folder) else os.path.relpath(parent, folder) + "/"
        yield from (prefix + name for name in names)


def size(location: Location) -> int:
    return _gfile().stat(location).length if is_remote(location) else os.path.getsize(location)


def stamp(location: Location) -> str:
    """Changes whenever the file does."""
    if is_remote(location):
        remote = _gfile().stat(location)
        return f"{remote.length}:{remote.mtime_nsec}"
    local = os.stat(location)
    return f"{local.st_size}:{local.st_mtime_ns}:{local.st_ctime_ns}"


def read_bytes(location: Location) -> bytes:
    with _gfile().GFile(location, "rb") if is_remote(location) else open(location, "rb") as file:
        return file.read()


def write(location: Location, content: bytes | str) -> None:
    """Replace the file in one step, so that a crash never leaves half of it."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    folder, name = os.path.split(location)
    if is_remote(location):
        # An object store shows an object only once it is complete.
        _gfile().makedirs(folder)
        with _gfile().GFile(location, "wb") as file:
            file.write(data)
        return
    partial = Path(folder, f".{name}.{uuid.uuid4().hex}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(data)
        partial.replace(location)
    finally:
        partial.unlink(missing_ok=True)


def remove(location: Location) -> None:
    """Delete a file or a folder, if it exists."""
    if is_folder(location):
        (_gfile().rmtree if is_remote(location) else shutil.rmtree)(location)
    elif exists(location):
        (_gfile().remove if is_remote(location) else os.remove)(location)


def copy_folder(source: Location, target: Location) -> None:
    for name in files_under(source):
        write(f"{target}/{name}", read_bytes(f"{source}/{name}"))


def rename(source: Location, target: Location) -> None:
    (_gfile().rename if is_remote(source) else os.rename)(source, target)


def read_json(location: Location) -> Any:
    return json.loads(read_bytes(location))


def write_json(location: Location, value: Any) -> None:
    write(location, json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_arrays(location: Location) -> dict[str, NDArray[Any]]:
    """Read an .npz file, checking its checksums. It cannot hold a pickle."""
    with np.load(io.BytesIO(read_bytes(location))) as arrays:
        return dict(arrays)


def write_arrays(location: Location, arrays: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    write(location, buffer.getvalue())


def _gfile() -> Any:
    import tensorflow as tf

    return tf.io.gfile
