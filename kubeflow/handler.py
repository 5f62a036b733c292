"""The `tfx` command's handler for `--engine=kubeflow`, on the client of Kubeflow Pipelines 2."""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click
import kfp
import kfp_server_api
import urllib3
from tfx.tools.cli import labels
from tfx.tools.cli.handler.base_handler import BaseHandler
from tfx.tools.cli.handler.kubeflow_v2_dag_runner_patcher import KubeflowV2DagRunnerPatcher

from histovote.errors import some_of


class KubeflowHandler(BaseHandler):
    def compile_pipeline(self) -> None:
        name, file = self._compile()
        click.echo(f'Pipeline "{name}" compiled to {file}.')

    def create_pipeline(self) -> None:
        with self._client() as client:
            name, file = self._compile()
            if client.get_pipeline_id(name):
                sys.exit(
                    f'error: the pipeline "{name}" already exists. '
                    "Use tfx pipeline update, or set another deployment.name."
                )
            client.upload_pipeline(file, name)
        click.echo(f'Pipeline "{name}" created.')

    def update_pipeline(self) -> None:
        with self._client() as client:
            name, file = self._compile()
            client.upload_pipeline_version(
                file, f"{name}-{time.time_ns() // 10**6}", pipeline_id=_pipeline_id(client, name)
            )
        click.echo(f'Pipeline "{name}" updated.')

    def list_pipelines(self) -> None:
        with self._client() as client:
            rows = [
                (one.display_name, one.pipeline_id, one.created_at)
                for one in _all(client.list_pipelines, "pipelines")
            ]
        click.echo(self._format_table(("name", "id", "created"), rows))

    def delete_pipeline(self) -> None:
        name = self.flags_dict[labels.PIPELINE_NAME]
        with self._client() as client:
            pipeline_id = _pipeline_id(client, name)
            # The server refuses to delete a pipeline that has versions.
            for version in list(
                _all(client.list_pipeline_versions, "pipeline_versions", pipeline_id=pipeline_id)
            ):
                client.delete_pipeline_version(pipeline_id, version.pipeline_version_id)
            client.delete_pipeline(pipeline_id)
        click.echo(f'Pipeline "{name}" deleted.')

    def create_run(self) -> None:
        name, given = (
            self.flags_dict[labels.PIPELINE_NAME],
            self.flags_dict.get(labels.RUNTIME_PARAMETER) or {},
        )
        with self._client() as client:
            pipeline_id = _pipeline_id(client, name)
            [latest] = client.list_pipeline_versions(
                pipeline_id, page_size=1, sort_by="created_at desc"
            ).pipeline_versions
            _check_parameters(
                client.get_pipeline_version(pipeline_id, latest.pipeline_version_id).pipeline_spec,
                given,
            )
            experiment = client.create_experiment(name)
            run = client.run_pipeline(
                experiment.experiment_id,
                name,
                params=given,
                pipeline_id=pipeline_id,
                version_id=latest.pipeline_version_id,
            )
        self._print_runs([run])

    def list_runs(self) -> None:
        name, runs = self.flags_dict[labels.PIPELINE_NAME], []
        with self._client() as client:
            _pipeline_id(client, name)
            # A pipeline that has never run has no experiment.
            with suppress(ValueError):
                runs = list(
                    _all(
                        client.list_runs,
                        "runs",
                        experiment_id=client.get_experiment(experiment_name=name).experiment_id,
                    )
                )
        self._print_runs(runs)

    def get_run(self) -> None:
        with self._client() as client:
            self._print_runs([client.get_run(self.flags_dict[labels.RUN_ID])])

    def terminate_run(self) -> None:
        with self._client() as client:
            client.terminate_run(self.flags_dict[labels.RUN_ID])
        click.echo("Run terminated.")

    def delete_run(self) -> None:
        with self._client() as client:
            client.delete_run(self.flags_dict[labels.RUN_ID])
        click.echo("Run deleted.")

    def _compile(self) -> tuple[str, str]:
        if self.flags_dict.get(labels.BUILD_IMAGE):
            sys.exit(
                "error: --build-image is not supported. Build kubeflow/Dockerfile, and set "
                "deployment.image."
            )
        patcher = KubeflowV2DagRunnerPatcher(call_real_run=True)
        context = self.execute_dsl(patcher)
        return context[patcher.PIPELINE_NAME], context[patcher.OUTPUT_FILE_PATH]

    @contextmanager
    def _client(self) -> Iterator[kfp.Client]:
        endpoint = self.flags_dict.get(labels.ENDPOINT) or os.environ.get("KF_PIPELINES_ENDPOINT")
        if not endpoint:
            sys.exit("error: name the Kubeflow Pipelines server with --endpoint.")
        warnings.filterwarnings("ignore", "This client only works")
        try:
            yield kfp.Client(
                endpoint,
                client_id=self.flags_dict.get(labels.IAP_CLIENT_ID) or None,
                namespace=self.flags_dict.get(labels.NAMESPACE) or "kubeflow",
                existing_token=os.environ.get("KF_PIPELINES_TOKEN"),
            )
        except (urllib3.exceptions.HTTPError, TimeoutError):
            sys.exit(
                f"error: no Kubeflow Pipelines server answers at {endpoint}. Check "
                "--endpoint, and any port-forward."
            )
        except kfp_server_api.ApiException as error:
            sys.exit(
                f"error: {endpoint} answered {error.status} {error.reason}: {str(error.body)[:500]}"
            )

    def _print_runs(self, runs: list[Any]) -> None:
        rows = [(run.display_name, run.run_id, run.state, run.created_at) for run in runs]
        click.echo(self._format_table(("pipeline", "run id", "status", "created"), rows))


def _pipeline_id(client: kfp.Client, name: str) -> str:
    return client.get_pipeline_id(name) or sys.exit(
        f'error: there is no pipeline "{name}". Use tfx pipeline create.'
    )


def _check_parameters(spec: dict[str, Any], given: dict[str, str]) -> None:
    # With a platform section, the server nests the specification.
    declared = (
        spec.get("pipeline_spec", spec)["root"].get("inputDefinitions", {}).get("parameters", {})
    )
    if unknown := given.keys() - declared.keys():
        sys.exit(
            f"error: the pipeline has no parameter {some_of(sorted(unknown))}. It has "
            f"{some_of(declared)}."
        )
    if missing := [
        name for name in declared if name not in given and "defaultValue" not in declared[name]
    ]:
        sys.exit(f"error: give {' '.join(f'--runtime-parameter {name}=...' for name in missing)}")


def _all(list_page: Callable[..., Any], field: str, **arguments: str) -> Iterator[Any]:
    token = ""
    while True:
        page = list_page(page_token=token, page_size=100, **arguments)
        yield from getattr(page, field) or []
        if not (token := page.next_page_token):
            return
