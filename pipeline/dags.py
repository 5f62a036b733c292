"""The two pipelines. Local runs and Kubeflow build theirs from these definitions."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from tfx import components, types
from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration import metadata, pipeline
from tfx.proto import trainer_pb2, transform_pb2

from histovote.components import validation
from histovote.components.artifacts import member_arguments
from histovote.components.baseline import Baseline
from histovote.components.ensembler import Ensembler
from histovote.components.evaluator import Evaluator, gate_config
from histovote.components.example_gen import STUDY, ImageExampleGen, TableExampleGen
from histovote.components.exporter import Exporter
from histovote.components.pusher import Pusher
from histovote.components.ranker import Ranker
from histovote.components.report import Report
from histovote.ingest.splitting import SplitOptions
from histovote.pipeline.members import (
    contest_options,
    image_shapes,
    image_trainer_configs,
    table_trainer_configs,
)
from histovote.pipeline.settings import ImageSettings, Settings, TableSettings


@dataclass
class Run:
    """What a pipeline needs beside its settings."""

    data: Any
    out: Any
    """Both are locations, or TFX runtime parameters."""
    cache: str | None = None
    weights: Mapping[str, str] = field(default_factory=dict)
    """The backbones to train, each with the digest of its weights if that is known."""
    missing_backbones: Mapping[str, str] = field(default_factory=dict)
    data_fingerprint: str | None = None
    fingerprint: str | None = None
    run_id: str | None = None


def local_pipeline(
    settings: Settings, run: Run, root: str, metadata_file: str
) -> pipeline.Pipeline:
    return pipeline.Pipeline(
        pipeline_name=settings.deployment.name,
        pipeline_root=root,
        components=build_nodes(settings, run),
        # Without a fingerprint, TFX would not notice that the data has changed.
        enable_cache=run.data_fingerprint is not None,
        metadata_connection_config=metadata.sqlite_metadata_connection_config(metadata_file),
        beam_pipeline_args=settings.beam_args,
    )


def build_nodes(settings: Settings, run: Run) -> list[BaseNode]:
    if isinstance(settings, ImageSettings):
        return _image_nodes(settings, run)
    assert isinstance(settings, TableSettings)
    return _table_nodes(settings, run)


def _image_nodes(settings: ImageSettings, run: Run) -> list[BaseNode]:
    example_gen = ImageExampleGen(
        **_example_arguments(settings, run),
        patient_pattern=settings.patient_pattern,
        target=settings.target,
        pooled=int(settings.pooled),
    ).with_id("ExampleGen")
    statistics, schema, validator = _checks(example_gen, ["eval"], has_images=True)
    transform = components.Transform(
        examples=example_gen.outputs["examples"],
        schema=schema.outputs["schema"],
        preprocessing_fn="histovote.transform.preprocessing.preprocessing_fn",
        custom_config={"shapes": image_shapes(settings), "clahe": settings.clahe},
        # Held-out images are prepared by the exported model itself.
        splits_config=transform_pb2.SplitsConfig(analyze=["train"], transform=["train"]),
        disable_statistics=True,
        disable_analyzer_cache=True,
    )
    transform.add_upstream_node(validator)
    trainers = [
        _trainer("image_training", transform.outputs["transformed_examples"], "train", config)
        for config in image_trainer_configs(settings, run.weights, run.cache)
    ]
    ending = _select_and_ship(
        settings, run, example_gen, trainers, transform.outputs["transform_graph"]
    )
    return [example_gen, statistics, schema, validator, transform, *trainers, *ending]


def _table_nodes(settings: TableSettings, run: Run) -> list[BaseNode]:
    lists = {name: json.dumps(getattr(settings, name)) for name in ("drop", "keep", "nominal")}
    example_gen = TableExampleGen(
        **_example_arguments(settings, run), label=settings.label, id=settings.id, **lists
    ).with_id("ExampleGen")
    by_paper = settings.protocol == "paper"
    checks = _checks(example_gen, ["eval", *[STUDY] * by_paper], has_images=False)
    trainers = [
        _trainer(
            "table_training",
            example_gen.outputs["examples"],
            STUDY if by_paper else "train",
            config,
        )
        for config in table_trainer_configs(settings)
    ]
    checks[-1].add_downstream_nodes(trainers)
    return [
        example_gen,
        *checks,
        *trainers,
        *_select_and_ship(settings, run, example_gen, trainers),
    ]


def _example_arguments(settings: Settings, run: Run) -> dict[str, Any]:
    places = {"data": run.data, "out": run.out, "fingerprint": run.data_fingerprint}
    return places | asdict(settings.options(SplitOptions)) | {"positive": settings.positive}


def _checks(example_gen: BaseNode, unseen_splits: list[str], *, has_images: bool) -> list[BaseNode]:
    statistics = validation.statistics_gen(example_gen.outputs["examples"], has_images=has_images)
    schema = validation.SchemaGen(statistics.outputs["statistics"], exclude_splits=unseen_splits)
    validator = validation.ExampleValidator(
        statistics.outputs["statistics"], schema.outputs["schema"]
    )
    return [statistics, schema, validator]


def _trainer(
    module: str,
    examples: types.BaseChannel,
    cross_validated: str,
    config: dict[str, Any],
) -> BaseNode:
    return components.Trainer(
        run_fn=f"histovote.trainer.{module}.run_fn",
        examples=examples,
        train_args=trainer_pb2.TrainArgs(splits=["train"]),
        # The default would hand the Trainer the held-out split.
        eval_args=trainer_pb2.EvalArgs(splits=[cross_validated]),
        custom_config=config,
    ).with_id(f"Trainer-{config['member']['name']}")


def _select_and_ship(
    settings: Settings,
    run: Run,
    example_gen: BaseNode,
    trainers: Sequence[BaseNode],
    transform_graph: types.BaseChannel | None = None,
) -> list[BaseNode]:
    plan, examples = example_gen.outputs["plan"], example_gen.outputs["examples"]
    members = member_arguments([trainer.outputs["model"] for trainer in trainers])
    ensembler = Ensembler(plan=plan, contest=json.dumps(contest_options(settings)), **members)
    ranker = Ranker(
        candidates=ensembler.outputs["candidates"],
        design=settings.design,
        alpha=settings.alpha,
        max_latency_ms=getattr(settings, "max_latency_ms", None),
    )
    exporter = Exporter(
        plan=plan, ranking=ranker.outputs["ranking"], transform_graph=transform_graph, **members
    )
    model = exporter.outputs["model"]
    baseline = Baseline(plan=plan, model=model, out=run.out, fingerprint=run.fingerprint)
    evaluator = Evaluator(
        examples=examples,
        model=model,
        baseline_model=baseline.outputs["baseline"],
        eval_config=gate_config(**settings.gate.model_dump()),
    )
    findings = {
        "plan": plan,
        "ranking": ranker.outputs["ranking"],
        "evaluation": evaluator.outputs["evaluation"],
    }
    pusher = Pusher(
        model=model,
        model_blessing=evaluator.outputs["blessing"],
        out=run.out,
        keep_versions=settings.keep_versions,
        run_id=run.run_id,
        **findings,
    )
    provenance = {
        "settings": settings.model_dump(exclude={"deployment"}),
        "missing_backbones": run.missing_backbones,
    }
    report = Report(
        examples=examples,
        pushed_model=pusher.outputs["pushed_model"],
        out=run.out,
        provenance=json.dumps(provenance),
        **findings,
    )
    return [ensembler, ranker, exporter, baseline, evaluator, pusher, report]
