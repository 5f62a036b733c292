import numpy as np
import pytest
import yaml

import histovote
from histovote.kubeflow.compiling import compile_pipeline
from histovote.pipeline.settings import ImageSettings, TableSettings, load_settings
from tests.kubeflow.launcher import execute


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["image", "table"])
def test_the_compiled_pipeline_pushes_the_local_runs_model(request, tmp_path, kind):
    local = request.getfixturevalue(f"{kind}_run")
    settings = (
        load_settings(ImageSettings, local.config, {})
        if kind == "image"
        else TableSettings(label="outcome", folds=4)
    )
    spec = yaml.safe_load(compile_pipeline(settings, tmp_path).read_text())
    execute(spec, {"data": str(local.data), "out": str(tmp_path / "out")}, tmp_path)
    found, expected = (
        histovote.predict(out, local.data).answers for out in (tmp_path / "out", local.out)
    )
    assert [one.prediction for one in found] == [one.prediction for one in expected]
    assert np.array([[*one.probabilities.values()] for one in found]) == pytest.approx(
        np.array([[*one.probabilities.values()] for one in expected]), abs=1e-4
    )
    assert (tmp_path / "out/report.html").exists()
