#!/bin/sh
# Installs the wheel, and then the last commit, each into a fresh environment, and runs the demo.
set -eu
repository="$PWD"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
export PYENV_VERSION="$PYTHON"
cd "$work"
"$UV" build --quiet --python "$PYTHON" --out-dir dist "$repository"
for route in wheel git; do
    "$UV" venv --quiet --seed --python "$PYTHON" "$route"
    if [ "$route" = wheel ]; then
        "$UV" pip install --quiet --python wheel --compile-bytecode dist/*.whl
    else
        git/bin/pip install --quiet --constraint "$repository/constraints/python-$PYTHON.txt" \
            "git+file://$repository"
    fi
    "$route/bin/histovote" demo --out "$route-demo"
    PATH="$work/$route/bin:$PATH" tfx pipeline compile --engine=kubeflow \
        --pipeline-path="$repository/kubeflow/runner.py"
done
