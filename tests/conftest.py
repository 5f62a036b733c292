import http.server
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from tests import support

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["NO_GCE_CHECK"] = "true"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_keras_downloads(tmp_path_factory):
    """Keras's weights are asked of a server on loopback, which has none."""

    class Empty(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with support.http_server(Empty) as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HISTOVOTE_KERAS_WEIGHTS_URL", url)
        patch.setenv("KERAS_HOME", str(tmp_path_factory.mktemp("keras")))
        yield


@pytest.fixture(scope="session")
def shared():
    """Real data and other programs' answers, which are not part of the repository."""
    folder = support.ROOT.parent / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("../shared is missing")
    return folder


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Build a folder a single time, however many processes run tests."""
    base = tmp_path_factory.getbasetemp()
    root = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def build_once(name, build) -> Path:
        folder, finished = root / name, root / f"{name}.finished"
        with FileLock(root / f"{name}.lock"):
            if not finished.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                finished.touch()
        return folder

    return build_once


@pytest.fixture(scope="session")
def image_run(once):
    """A finished image pipeline, with real weights. Tests only read it."""
    return support.Run(once("image-run", support.build_image_run))


@pytest.fixture(scope="session")
def table_run(once):
    return support.Run(once("table-run", support.build_table_run))


@pytest.fixture
def command(capsys):
    """Call the command line in this process: (status, stdout, stderr)."""
    from histovote.pipeline.cli import main

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def page():
    """A real browser's page. The test fails if a script opens a dialog or throws."""
    from playwright.sync_api import sync_playwright

    found = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if found is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=found,
            args=["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        opened, surprises = browser.new_page(), []
        opened.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
        opened.on("pageerror", lambda error: surprises.append(error))
        yield opened
        browser.close()
    assert surprises == []
