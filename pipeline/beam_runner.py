"""For `tfx pipeline create --engine=beam`. Run on its own, it runs the pipeline."""

from tfx.orchestration.beam.beam_dag_runner import BeamDagRunner

from histovote.pipeline.deployment import run_configured

if __name__ == "__main__":
    run_configured(BeamDagRunner())
