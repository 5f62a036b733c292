"""Download BreakHis, resuming where an earlier try stopped, then check and unpack it."""

from http import HTTPStatus
from pathlib import Path

import pooch
import requests

from histovote import progress, storage
from histovote.errors import InputError
from histovote.ingest.archives import MOST_BYTES, unpack

BREAKHIS_URL = "https://www.inf.ufpr.br/vri/databases/BreaKHis_v1.tar.gz"
BREAKHIS_SHA256 = "d118014cf8a58f6d1fc4571e55efb523c932c85cfba2fb05627e455fc40bd640"
CITATION_AND_TERMS = """\
Cite: F. Spanhol, L. Oliveira, C. Petitjean and L. Heutte, "A Dataset for Breast Cancer
Histopathological Image Classification", IEEE TBME 63(7):1455-1462, 2016.
The images were labelled by the pathologists of the P&D Laboratory, Paraná, Brazil.
Terms: non-commercial research, with that citation."""

_TRIES = 5


def fetch(
    name: str, out: storage.Location, url: str | None = None, sha256: str | None = None
) -> Path:
    """Returns the folder of images, `out/breakhis`."""
    if name != "breakhis":
        raise InputError(f"there is no data set {name!r} to fetch. The only one is breakhis.")
    folder = Path(storage.absolute(out), name)
    if folder.exists():
        progress.note(f"{folder} already exists, so nothing was downloaded.")
        return folder
    download = folder.with_name(f".{name}.tar.gz")
    download.parent.mkdir(parents=True, exist_ok=True)
    _download(url or BREAKHIS_URL, download)
    found, expected = pooch.file_hash(str(download)), (sha256 or BREAKHIS_SHA256).lower()
    if found != expected:
        kept = download.replace(folder.with_name(f"{name}-unverified.tar.gz"))
        raise InputError(
            f"the download's SHA-256 is {found}, expected {expected}. Fetch it again, or, "
            f"if you trust it, give {kept} to histovote run as it is."
        )
    unpack(download, folder)
    download.unlink()
    return folder


def _download(url: str, file: Path) -> None:
    file.touch()
    for tries_left in reversed(range(_TRIES)):
        before = file.stat().st_size
        try:
            _continue_download(url, file)
            break
        except requests.RequestException as error:
            if not tries_left or file.stat().st_size == before:
                cause = (
                    error.response.reason if error.response is not None else "the connection failed"
                )
                raise InputError(
                    f"{url} could not be downloaded: {cause}. The same command resumes it."
                ) from error


def _continue_download(url: str, file: Path) -> None:
    done = file.stat().st_size
    headers = {"Range": f"bytes={done}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=60) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            done = 0
        total = done + int(response.headers.get("Content-Length", -done))
        with file.open("ab" if done else "wb") as target:
            for chunk in response.iter_content(1 << 16):
                done += target.write(chunk)
                if max(done, total) > MOST_BYTES:
                    raise InputError(f"{url} is larger than the limit of {MOST_BYTES // 10**9} GB.")
                progress.report("Downloading", done, total)
    if done < total:
        raise requests.ConnectionError
