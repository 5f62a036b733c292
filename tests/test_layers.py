import re
import subprocess
import sys

import pytest

from tests.support import ROOT

LAYERS = [
    "core",
    "ensemble",
    "ingest",
    "transform",
    "trainer",
    "serving",
    "report",
    "components",
    "pipeline",
    "kubeflow",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_above_it(layer):
    below = "|".join([*LAYERS[LAYERS.index(layer) + 1 :], "tests"])
    upward = re.compile(
        rf"^\s*(from|import) histovote(\.| import (.*, )?)({below})\b", re.MULTILINE
    )
    files = list((ROOT / layer).glob("*.py"))
    assert len(files) > 1
    assert [file.name for file in files if upward.search(file.read_text())] == []


def test_the_light_layers_do_not_import_tensorflow():
    modules = [
        f"histovote.{file.parent.name}.{file.stem}"
        for layer in ("ensemble", "ingest", "report")
        for file in (ROOT / layer).glob("[a-z]*.py")
    ]
    modules += [f"histovote.pipeline.{name}" for name in ("cli", "jobs", "rank", "summaries")]
    program = (
        f"import sys, {', '.join(modules)}; print(sorted({{'tensorflow', 'tfx', 'apache_beam'}} "
        "& set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_help_imports_no_library():
    program = (
        "import sys, histovote.pipeline.cli; print(sorted({'numpy', 'rich', 'pydantic'} & "
        "set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
