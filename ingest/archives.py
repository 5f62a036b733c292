"""Unpack a .zip or .tar.gz of images, writing nothing outside the target folder."""

import hashlib
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from histovote import progress, storage
from histovote.errors import InputError

EXTENSIONS = (".zip", ".tar", ".tar.gz", ".tgz")
MOST_BYTES = 200 * 10**9
MOST_FILES = 1_000_000


def unpacked(archive: Path, cache: Path) -> Path:
    """The archive's files in a folder under `cache`, which keeps only the latest archive."""
    identity = f"{archive}:{storage.stamp(archive)}"
    folder = cache / hashlib.sha256(identity.encode()).hexdigest()[:16]
    if not folder.is_dir():
        storage.remove(cache)
        unpack(archive, folder)
    return folder


def unpack(archive: Path, folder: Path) -> None:
    """Write the plain files only, and let `folder` appear once all of them are there."""
    partial = folder.with_name(f".{folder.name}.partial")
    storage.remove(partial)
    partial.mkdir(parents=True)
    archive_size, unpacked_size = archive.stat().st_size, 0
    try:
        with archive.open("rb") as file:
            for count, (name, size, content) in enumerate(_members(file, archive), start=1):
                unpacked_size += size
                _check_limits(archive, count, unpacked_size)
                path = PurePosixPath(name.replace("\\", "/"))
                if path.is_absolute() or ".." in path.parts:
                    raise InputError(f"{archive} holds {name}, which points outside the archive.")
                (partial / path).parent.mkdir(parents=True, exist_ok=True)
                with (partial / path).open("wb") as target:
                    shutil.copyfileobj(content, target)
                progress.report("Unpacking", file.tell(), archive_size)
        progress.report("Unpacking", archive_size, archive_size)
        partial.rename(folder)
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
        raise InputError(f"{archive} is damaged or incomplete ({error}).") from error
    finally:
        storage.remove(partial)


def _members(file: IO[bytes], archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(file) as zipped:
            entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
            _check_limits(archive, len(entries), sum(entry.file_size for entry in entries))
            if any(entry.flag_bits & 1 for entry in entries):
                raise InputError(f"{archive} has a password. Unpack it yourself first.")
            yield from ((entry.filename, entry.file_size, zipped.open(entry)) for entry in entries)
        return
    with tarfile.open(fileobj=file) as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, member.size, content


def _check_limits(archive: Path, files: int, size: int) -> None:
    if files > MOST_FILES or size > MOST_BYTES:
        raise InputError(
            f"{archive} holds more than {MOST_FILES:,} files or {MOST_BYTES // 10**9} GB, "
            "which are the limits."
        )
