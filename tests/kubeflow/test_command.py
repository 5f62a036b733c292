import os
import socket
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import yaml
from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2

from tests.kubeflow.stand_in import api_server
from tests.support import ROOT, Run, clinic_rows, http_server, write, write_csv

pytestmark = pytest.mark.slow
RUNNER = f"--pipeline-path={ROOT}/kubeflow/runner.py"
CONFIG = """
backbones: RES50, MOBN
beam_args: [--runner=FlinkRunner]
deployment:
  image: registry.example/histovote:1
  out: /data/out
  volume: slides
  trainers:
    default: {memory_gb: 16}
    RES50: {tpus: 4, node_selector: {pool: tpu}}
    MOBN: {cpu: 2, gpus: 1}
"""


@pytest.fixture
def tfx(tmp_path):
    def call(*arguments, config=None, engine="kubeflow", fails=False):
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            f"{engine.upper()}_HOME": str(tmp_path / "home"),
        }
        if config:
            environment["HISTOVOTE_CONFIG"] = str(write(tmp_path / "settings.yaml", config))
        done = subprocess.run(
            ["tfx", *arguments, f"--engine={engine}"],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert (done.returncode != 0, "Traceback" in done.stderr) == (fails, False), done.stderr
        return done.stderr.splitlines()[-1] if fails else done.stdout

    return call


def test_a_pipelines_whole_life_on_a_stand_in_server(tfx):
    state = defaultdict(list)
    with http_server(api_server(state)) as url:
        at, named = f"--endpoint={url}", "--pipeline-name=histovote"
        assert "created" in tfx("pipeline", "create", RUNNER, at)
        assert '"histovote" already exists' in tfx("pipeline", "create", RUNNER, at, fails=True)
        assert "updated" in tfx("pipeline", "update", RUNNER, at, config=CONFIG)
        assert state["pipelines"][0]["pipeline_id"] in tfx("pipeline", "list", at)
        assert "--runtime-parameter data=" in tfx("run", "create", named, at, fails=True)
        created = tfx("run", "create", named, at, "--runtime-parameter=data=gs://slides/a b")
        [run] = state["runs"]
        assert run["runtime_config"]["parameters"] == {"data": "gs://slides/a b"}
        assert (
            run["pipeline_version_reference"]["pipeline_version_id"]
            == state["pipeline_versions"][1]["pipeline_version_id"]
        )
        run["state"] = "SUCCEEDED"
        assert "SUCCEEDED" in tfx("run", "status", named, at, f"--run-id={run['run_id']}")
        assert run["run_id"] in created and run["run_id"] in tfx("run", "list", named, at)
        assert "deleted" in tfx("pipeline", "delete", named, at)
        assert state["pipelines"] == []

    [default], [configured, platform] = state["uploads"]
    assert (
        len(json_format.ParseDict(default, pipeline_spec_pb2.PipelineSpec()).root.dag.tasks)
        == 12 + 4
    )
    spec = json_format.ParseDict(configured, pipeline_spec_pb2.PipelineSpec())
    executors = json_format.ParseDict(
        configured["deploymentSpec"], pipeline_spec_pb2.PipelineDeploymentConfig()
    ).executors
    pods = (
        json_format.ParseDict(platform, pipeline_spec_pb2.PlatformSpec())
        .platforms["kubernetes"]
        .deployment_spec.executors
    )
    assert (spec.schema_version, set(spec.root.input_definitions.parameters)) == (
        "2.1.0",
        {"data", "out"},
    )
    assert not any(task.caching_options.enable_cache for task in spec.root.dag.tasks.values())
    assert {(one.container.image, one.container.args[-1]) for one in executors.values()} == {
        ("registry.example/histovote:1", "--runner=FlinkRunner")
    }
    assert {pod["pvcMount"][0]["constant"] for pod in pods.values()} == {"slides"}
    assert pods["Trainer-RES50_executor"]["nodeSelector"]["labels"]["pool"] == "tpu"
    for name, expected in {
        "RES50": (4, 16, "google.com/tpu", 4),
        "MOBN": (2, 16, "nvidia.com/gpu", 1),
    }.items():
        wanted = executors[f"Trainer-{name}_executor"].container.resources
        assert (
            wanted.cpu_request,
            wanted.memory_request,
            wanted.accelerator.type,
            wanted.accelerator.count,
        ) == expected
        assert list(spec.root.dag.tasks[f"Trainer-{name}"].dependent_tasks) == ["Transform"]


def test_an_unreachable_endpoint_is_named(tfx):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert f"no Kubeflow Pipelines server answers at {url}" in tfx(
            "pipeline", "create", RUNNER, f"--endpoint={url}", fails=True
        )


def test_compile_needs_no_server(tfx, tmp_path):
    tfx("pipeline", "compile", RUNNER, config="deployment: {pipeline: table, name: kernels}")
    assert (
        "Trainer-SVM-PUK" in yaml.safe_load((tmp_path / "kernels.yaml").read_text())["components"]
    )


def test_other_programs_do_not_load_the_hook():
    assert (
        subprocess.check_output(
            [sys.executable, "-c", "import sys; print('histovote' in sys.modules)"], text=True
        )
        == "False\n"
    )


@pytest.mark.parametrize("engine", ["local", "beam"])
def test_the_local_engines_run_the_same_pipeline(tfx, tmp_path, table_run, engine):
    run = Run(tmp_path)
    write_csv(run.data, clinic_rows())
    config = yaml.safe_dump(
        {
            "label": "outcome",
            "folds": 4,
            "deployment": {"pipeline": "table", "data": str(run.data), "out": "out"},
        }
    )
    tfx(
        "pipeline",
        "create",
        f"--pipeline-path={ROOT}/pipeline/{engine}_runner.py",
        engine=engine,
        config=config,
    )
    tfx("run", "create", "--pipeline-name=histovote", engine=engine, config=config)
    assert (
        yaml.safe_load((tmp_path / "out/results.json").read_text())["groups"]
        == table_run.results["groups"]
    )
    assert (tmp_path / "out/serving/1/saved_model.pb").exists()
