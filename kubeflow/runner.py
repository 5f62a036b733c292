"""For `tfx pipeline create --engine=kubeflow`. Run on its own, it writes the compiled pipeline."""

from histovote.kubeflow.compiling import compile_pipeline
from histovote.pipeline.deployment import configured_settings, exiting_on_bad_input

if __name__ == "__main__":
    with exiting_on_bad_input():
        compile_pipeline(configured_settings())
