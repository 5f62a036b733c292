"""Compile a pipeline for open-source Kubeflow Pipelines. TFX's runner alone targets Vertex."""

from pathlib import Path
from typing import Any

import yaml
from tfx.orchestration import data_types, pipeline
from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as stock

from histovote.errors import InputError, some_of
from histovote.pipeline import dags
from histovote.pipeline.settings import ImageSettings, Resources, Settings

_COMMAND = ["python", "-m", "histovote.kubeflow.entry_point"]
_TRAINER = "Trainer-"


def compile_pipeline(settings: Settings, folder: Path = Path()) -> Path:
    """Write `<name>.yaml`, with the run parameters `data` and `out`."""
    deployment = settings.deployment
    data, out = (
        data_types.RuntimeParameter(name, default=getattr(deployment, name), ptype=str)
        for name in ("data", "out")
    )
    backbones = (
        [*settings.wanted_backbones, *settings.extractors]
        if isinstance(settings, ImageSettings)
        else []
    )
    definition = pipeline.Pipeline(
        pipeline_name=deployment.name,
        pipeline_root=deployment.root or "",
        components=dags.build_nodes(
            settings, dags.Run(data, out, deployment.cache, dict.fromkeys(backbones, ""))
        ),
        # Kubeflow's cache sees the data's location, and not its content.
        enable_cache=False,
        beam_pipeline_args=settings.beam_args,
    )
    config = stock.KubeflowV2DagRunnerConfig(
        default_image=deployment.image, default_commands=_COMMAND, use_pipeline_spec_2_1=True
    )
    file = folder / f"{deployment.name}.yaml"
    spec = stock.KubeflowV2DagRunner(config, str(folder), file.name).run(
        definition, write_out=False
    )["pipelineSpec"]
    for name, parameter in spec["root"]["inputDefinitions"]["parameters"].items():
        if default := getattr(deployment, name):
            parameter |= {"defaultValue": default, "isOptional": True}
    if deployment.root:
        spec["defaultPipelineRoot"] = deployment.root
    pods = _place_tasks(spec, settings)
    platform = {"platforms": {"kubernetes": {"deploymentSpec": {"executors": pods}}}}
    file.write_text(yaml.safe_dump_all([spec, platform] if pods else [spec]), encoding="utf-8")
    return file


def _place_tasks(spec: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """Add the Trainers' resources to `spec`, and return what else each pod needs."""
    deployment, pods = settings.deployment, {}
    members = [
        node.removeprefix(_TRAINER) for node in spec["components"] if node.startswith(_TRAINER)
    ]
    if unknown := deployment.trainers.keys() - {"default", *members}:
        raise InputError(
            f"deployment.trainers names {some_of(sorted(unknown))}, which is not default or "
            f"one of {some_of(members, 20)}."
        )
    for node, component in spec["components"].items():
        label, pod = component["executorLabel"], dict[str, Any]()
        if deployment.volume:
            pod["pvcMount"] = [{"constant": deployment.volume, "mountPath": deployment.mount}]
        if node.startswith(_TRAINER):
            layers = [
                deployment.trainers.get(name, Resources())
                for name in ("default", node.removeprefix(_TRAINER))
            ]
            wanted = Resources(
                **layers[0].model_dump(exclude_unset=True)
                | layers[1].model_dump(exclude_unset=True)
            )
            spec["deploymentSpec"]["executors"][label]["container"]["resources"] = _resource_spec(
                wanted
            )
            if wanted.node_selector:
                pod["nodeSelector"] = {"labels": wanted.node_selector}
        if pod:
            pods[label] = pod
    return pods


def _resource_spec(wanted: Resources) -> dict[str, Any]:
    spec: dict[str, Any] = {"cpuRequest": wanted.cpu, "memoryRequest": wanted.memory_gb}
    if wanted.gpus or wanted.tpus:
        spec["accelerator"] = {
            "type": "google.com/tpu" if wanted.tpus else "nvidia.com/gpu",
            "count": str(wanted.tpus or wanted.gpus),
        }
    return spec
