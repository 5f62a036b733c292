"""Run the pipelines on Kubeflow Pipelines 2, through the stock `tfx` command."""
