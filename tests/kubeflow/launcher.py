"""Execute a compiled pipeline as Kubeflow's launcher does, with a folder as the object store."""

import json
import os
import shutil
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path


def execute(spec, parameters, folder):
    tasks, produced = spec["root"]["dag"]["tasks"], {}
    for name in TopologicalSorter(
        {name: task.get("dependentTasks", []) for name, task in tasks.items()}
    ).static_order():
        pod = folder / "pod"
        pod.mkdir()
        produced[name] = _run_task(spec, name, parameters, produced, folder / "store", pod)
        shutil.rmtree(pod)


def _run_task(spec, name, parameters, produced, store, pod):
    task, component = spec["root"]["dag"]["tasks"][name], spec["components"][name]

    def place(root, artifact):
        return root / artifact["uri"].replace("minio://", "minio/")

    values = {
        key: parameters[one["componentInputParameter"]]
        if "componentInputParameter" in one
        else one["runtimeValue"]["constant"]
        for key, one in task["inputs"].get("parameters", {}).items()
    }
    sources = {
        key: one["taskOutputArtifact"] for key, one in task["inputs"].get("artifacts", {}).items()
    }
    inputs = {
        key: produced[one["producerTask"]][one["outputArtifactKey"]]
        | {"type": {"instanceSchema": ""}}
        for key, one in sources.items()
    }
    types = {
        key: one["artifactType"] for key, one in component["outputDefinitions"]["artifacts"].items()
    }
    outputs = {
        key: {"uri": f"minio://mlpipeline/run/{name}/{key}", "type": kind}
        for key, kind in (types | {"executor-logs": {"schemaTitle": "system.Artifact"}}).items()
    }
    for artifact in inputs.values():
        shutil.copytree(place(store, artifact), place(pod, artifact))
    output_file = pod / "kfp_outputs/output_metadata.json"
    invocation = {
        "inputs": {
            "parameterValues": values,
            "artifacts": {key: {"artifacts": [one]} for key, one in inputs.items()},
        },
        "outputs": {
            "outputFile": str(output_file),
            "artifacts": {key: {"artifacts": [one]} for key, one in outputs.items()},
        },
    }
    container = spec["deploymentSpec"]["executors"][component["executorLabel"]]["container"]
    command = [
        word.replace("{{$}}", json.dumps(invocation))
        for word in container["command"] + container["args"]
    ]
    environment = os.environ | {
        "ARTIFACT_LOCAL_PATH": str(pod),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    done = subprocess.run(command, env=environment, cwd=pod, capture_output=True, text=True)
    assert done.returncode == 0, f"{name}: {done.stderr[-4000:]}"

    for key, reported in json.loads(output_file.read_text())["artifacts"].items():
        outputs[key] |= reported["artifacts"][0] | {"name": f"{name}/{key}"}
        # An object store has no empty folders.
        for file in filter(Path.is_file, place(pod, outputs[key]).rglob("*")):
            (store / file.relative_to(pod)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, store / file.relative_to(pod))
    return outputs
