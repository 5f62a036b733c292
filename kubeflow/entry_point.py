"""What each task's container runs: TFX's executor, adapted to Kubeflow's own launcher."""

import json
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

import yaml

from histovote.pipeline import runtime
from histovote.pipeline.deployment import exiting_on_bad_input

_INVOCATION, _INPUTS_SPEC = (
    "--json_serialized_invocation_args",
    "--json_serialized_inputs_spec_args",
)


def main(arguments: Sequence[str]) -> None:
    words = list(arguments)
    invocation, declared = (
        json.loads(words[words.index(flag) + 1]) for flag in (_INVOCATION, _INPUTS_SPEC)
    )
    adapt(invocation, declared)
    words[words.index(_INVOCATION) + 1] = json.dumps(invocation)

    runtime.tune_process()
    from tfx.orchestration.kubeflow.v2.container import kubeflow_v2_run_executor as stock

    runtime.tune_beam()
    stock.main(stock._parse_flags(words))
    _forget_local_paths(invocation["outputs"]["outputFile"])


def adapt(invocation: dict[str, Any], declared: dict[str, Any]) -> None:
    """Turn the launcher's description of a task into the one that TFX expects."""
    outputs = invocation["outputs"].get("artifacts", {})
    # The launcher fills this one itself, and TFX does not know its type.
    outputs.pop("executor-logs", None)
    for name, given in invocation.get("inputs", {}).get("artifacts", {}).items():
        for artifact in given["artifacts"]:
            # Inputs arrive without their type.
            _adapt_artifact(artifact, name, declared["artifacts"][name]["artifactType"])
    for name, given in outputs.items():
        for artifact in given["artifacts"]:
            _adapt_artifact(artifact, name, artifact["type"])
            if "://" not in artifact["uri"]:
                os.makedirs(artifact["uri"], exist_ok=True)


def _adapt_artifact(artifact: dict[str, Any], name: str, kind: dict[str, str]) -> None:
    title = kind.get("schemaTitle") or yaml.safe_load(kind["instanceSchema"])["title"]
    # TFX takes the title for an import path.
    artifact["type"] = {
        "schemaTitle": re.sub(r"^histovote\.", "histovote.components.artifacts.", title)
    }
    artifact["name"] = artifact.get("name") or name
    # TensorFlow reads gs:// itself. The launcher copies the other kinds to and from local folders.
    if staged := re.fullmatch("(minio|s3)://(.*)", artifact["uri"]):
        artifact["uri"] = os.path.join(os.environ.get("ARTIFACT_LOCAL_PATH", "/"), *staged.groups())


def _forget_local_paths(output_file: str) -> None:
    """The launcher would record them in place of the artifacts' real addresses."""
    with open(output_file, encoding="utf-8") as file:
        output = json.load(file)
    for produced in output.get("artifacts", {}).values():
        for artifact in produced["artifacts"]:
            artifact.pop("uri", None)
    with open(output_file, "w", encoding="utf-8") as file:
        json.dump(output, file)


if __name__ == "__main__":
    with exiting_on_bad_input():
        main(sys.argv[1:])
