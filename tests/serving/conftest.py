import shutil
import signal
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.support import HISTOVOTE


@contextmanager
def serving(run, folder):
    """The real command, on a copy of the run's pushed model."""
    shutil.copytree(run.out / "serving", folder / "serving")
    with subprocess.Popen(
        [HISTOVOTE, "serve", folder, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Serving version"))
            yield SimpleNamespace(url=line.split()[-1], out=folder)
        finally:
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=30)[1]


@pytest.fixture(scope="session")
def image_server(image_run, tmp_path_factory):
    with serving(image_run, tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="session")
def table_server(table_run, tmp_path_factory):
    with serving(table_run, tmp_path_factory.mktemp("server")) as server:
        yield server
