import json
import os
import subprocess
import sys

import pytest

import histovote
from tests.support import ROOT, Run, draw_images, write
from tests.support import histovote as command

pytestmark = pytest.mark.slow


def accuracies(results):
    return {
        name: [one["fold_accuracy"] for one in group["candidates"]]
        for name, group in results["groups"].items()
    }, results["test"]["confusion"]


def test_data_root_cache_and_output_on_a_remote_file_system(image_run, tmp_path):
    config = write(
        tmp_path / "s.yaml",
        image_run.config.read_text()
        + "deployment: {data: 'ram://bucket/data', out: 'ram://bucket/out'}",
    )
    done = subprocess.run(
        [sys.executable, ROOT / "tests/kubeflow/in_memory.py", image_run.data, tmp_path / "copy"],
        env=os.environ | {"HISTOVOTE_CONFIG": str(config)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-5000:]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "histovote.db", "s.yaml"]
    assert accuracies(json.loads((tmp_path / "copy/results.json").read_text())) == accuracies(
        image_run.results
    )
    assert len(histovote.predict(tmp_path / "copy", image_run.data).answers) == 72


def test_the_beam_steps_run_in_several_processes(image_run, tmp_path):
    run = Run(tmp_path, "out")
    draw_images(run)
    run.config.write_text(
        run.config.read_text()
        + "beam_args: [--direct_running_mode=multi_processing, --direct_num_workers=2]"
    )
    command(*run.image_arguments)
    assert accuracies(run.results) == accuracies(image_run.results)
    assert len(list(run.artifact("Transform", "transformed_examples").glob("Split-train/*"))) > 1
