# From the repository's root: docker build -f kubeflow/Dockerfile -t IMAGE .
# The image must have the TFX that compiles the pipeline: PYTHON=3.10 for 1.16, 3.11 for 1.21.
ARG PYTHON=3.11
FROM python:${PYTHON}-slim-trixie
ARG PYTHON
# For GPUs: --build-arg EXTRA="tensorflow[and-cuda]"
ARG EXTRA=""

RUN apt-get update && apt-get install -y --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/* && pip install --no-cache-dir uv
COPY . /src
RUN uv pip install --system --no-cache --compile-bytecode \
    --constraint /src/constraints/python-${PYTHON}.txt /src ${EXTRA} && rm -rf /src

# Pods may run as a user without a home.
ENV HF_HOME=/tmp/huggingface KERAS_HOME=/tmp/keras MPLCONFIGDIR=/tmp/matplotlib
CMD ["histovote", "--help"]
