import hashlib
import http.server
import shutil

import pytest

from tests.support import encoded, http_server, noise, write


@pytest.fixture
def mirror(tmp_path):
    """Serves an archive, and hangs up after `limit` bytes of each reply."""
    write(tmp_path / "source/BreaKHis_v1/a.png", encoded(noise(0, (400, 400))))
    content = (
        tmp_path / shutil.make_archive(str(tmp_path / "archive"), "gztar", tmp_path / "source")
    ).read_bytes()

    class Mirror(http.server.BaseHTTPRequestHandler):
        limit, has_ranges, starts = len(content), True, list[int]()
        sha256 = hashlib.sha256(content).hexdigest()

        def do_GET(self):
            start = int(self.headers["Range"][6:-1]) * self.has_ranges
            self.starts.append(start)
            self.send_response(206 if self.has_ranges else 200)
            self.send_header("Content-Length", str(len(content) - start))
            self.end_headers()
            self.wfile.write(content[start : start + self.limit])

    with http_server(Mirror) as Mirror.url:
        yield Mirror


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_broken_download_resumes_and_unpacks(tmp_path, command, mirror, has_ranges):
    arguments = [
        "fetch",
        "breakhis",
        "--out",
        tmp_path / "out",
        "--url",
        mirror.url,
        "--sha256",
        mirror.sha256,
    ]
    mirror.limit = 70_000
    status, _, stderr = command(*arguments)
    assert (status, "The same command resumes it" in stderr) == (2, True)
    mirror.limit, mirror.has_ranges = 10**6, has_ranges
    status, stdout, _ = command(*arguments)
    assert (status, "Spanhol" in stdout, "non-commercial" in stdout) == (0, True, True)
    assert (mirror.starts[-1] > 300_000) == has_ranges
    assert (tmp_path / "out/breakhis/BreaKHis_v1/a.png").read_bytes() == (
        tmp_path / "source/BreaKHis_v1/a.png"
    ).read_bytes()
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["breakhis"]


def test_a_wrong_checksum_unpacks_nothing(tmp_path, command, mirror):
    status, _, stderr = command("fetch", "breakhis", "--out", tmp_path / "out", "--url", mirror.url)
    assert (status, f"SHA-256 is {mirror.sha256}" in stderr) == (2, True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["breakhis-unverified.tar.gz"]
