"""For `tfx pipeline create --engine=local`. Run on its own, it runs the pipeline."""

from tfx.orchestration.local.local_dag_runner import LocalDagRunner

from histovote.pipeline.deployment import run_configured

if __name__ == "__main__":
    run_configured(LocalDagRunner())
