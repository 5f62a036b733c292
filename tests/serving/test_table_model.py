from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from sklearn.svm import SVC

from histovote.components.example_gen import TableExampleGen
from histovote.ensemble.candidates import Contest, build_candidates
from histovote.ensemble.stacking import Combiner
from histovote.ingest.columns import TableOptions
from histovote.ingest.dataset import HELD_OUT
from histovote.ingest.oversampling import oversample, take
from histovote.ingest.splitting import SplitOptions
from histovote.ingest.tables import plan_table
from histovote.serving.export import export_model
from histovote.trainer import table_training
from histovote.trainer.encoding import fit_encoding
from histovote.trainer.kernels import KERNELS, kernel_matrix
from histovote.trainer.members import load_member
from tests.components.support import execute
from tests.support import clinic_rows, write_csv


@pytest.mark.slow
@pytest.mark.parametrize("label", ["outcome", "grade"])
def test_the_saved_model_equals_the_scikit_learn_ensemble(tmp_path, label):
    file, splitting = (
        str(write_csv(tmp_path / "t.csv", clinic_rows())),
        SplitOptions("patient", 3, 0.2, 0),
    )
    outputs = execute(
        TableExampleGen,
        tmp_path,
        {},
        data=file,
        out=str(tmp_path / "out"),
        label=label,
        **vars(splitting),
    )
    files, folders = (
        [f"{outputs['examples'].uri}/Split-train/*"],
        {name: str(tmp_path / name) for name in KERNELS},
    )
    for name, folder in folders.items():
        table_training.run_fn(
            SimpleNamespace(
                custom_config={"member": {"name": name, "learner": name}, "seed": 0},
                train_files=files,
                eval_files=files,
                serving_model_dir=folder,
            )
        )
    stack = build_candidates(
        [load_member(folder, "all") for folder in folders.values()], Contest("stacking")
    )[-1]
    table = plan_table(file, TableOptions(label), splitting)
    export_model(str(tmp_path / "model"), table.dataset, {"all": stack}, folders, None)

    records = table.dataset.records
    training = np.array(
        sorted(
            (i for i, one in enumerate(records) if one.fold != HELD_OUT),
            key=lambda i: records[i].digest,
        )
    )
    labels = np.unique([one.label for one in records], return_inverse=True)[1]
    encoding = fit_encoding(take(table.values, training))
    values, labels = oversample(take(table.values, training), labels[training], 0)
    fitted, rows = encoding.encode(values), encoding.encode(table.values)
    votes = [
        SVC(kernel=lambda a, b, name=name: kernel_matrix(name, a, b))
        .fit(fitted, labels)
        .predict(rows)
        for name in stack.members
    ]
    expected = Combiner(*map(np.array, stack.parameters)).combine(
        np.eye(labels.max() + 1)[np.array(votes)]
    )

    serve = tf.saved_model.load(str(tmp_path / "model")).signatures["serving_default"]
    inputs = {key: tf.constant(column.tolist()) for key, column in table.values.items()}
    assert stack.name == "ELNPR"
    assert serve(**inputs)["probabilities"].numpy() == pytest.approx(expected, abs=1e-4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="side must be one of left, right"):
        serve(**inputs | {"side": tf.fill([150], "both")})
