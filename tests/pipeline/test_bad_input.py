import os
import shutil

import pytest

from histovote.errors import InputError
from histovote.ingest.synthetic import draw_data_set
from histovote.output_folder import claimed
from histovote.pipeline.settings import ImageSettings, load_settings
from tests.support import histovote, write


def no_images(data):
    write(data / "notes.txt", "nothing yet")


def too_few_patients(data):
    draw_data_set(data, 3, 1, ("40X",), (32, 32))


def one_class(data):
    too_few_patients(data)
    shutil.rmtree(data / "benign")
    (data / "manifest.csv").unlink()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (str, "does not exist"),
        (no_images, "holds no PNG"),
        (one_class, "only one class"),
        (too_few_patients, "has 3 benign patients; 5 folds and a held-out set need 6"),
    ],
)
def test_bad_data_gets_one_message_before_tensorflow_starts(tmp_path, make, message):
    make(tmp_path / "data")
    done = histovote(
        "run",
        tmp_path / "data",
        "--out",
        tmp_path / "out",
        status=2,
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    [said] = [line for line in done.stderr.splitlines() if not line.startswith("import time:")]
    assert said.startswith("error: ")
    assert message in said
    assert "numpy" in done.stderr
    assert "| tensorflow\n" not in done.stderr.replace("  ", "").replace("|t", "| t")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "no setting epoch. Did you mean epochs"),
        ("gate: {min_acuracy: 0.5}", "Did you mean gate.min_accuracy"),
        ("epochs: 0", "epochs cannot be '0'"),
        ("backbones: [RES50, ALEX]", "ALEX is not one of"),
        ("patient_pattern: '('", "not a regular expression"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load_settings(ImageSettings, write(tmp_path / "s.yaml", text), {})


def test_flags_override_the_file_and_text_stays_text(tmp_path):
    file = write(tmp_path / "s.yaml", "epochs: 3\nseed: 4\npositive: no\nhead: {l2: 1e-3}")
    settings = load_settings(ImageSettings, file, {"epochs": 9, "seed": None})
    assert (settings.epochs, settings.seed, settings.positive, settings.head.l2) == (
        9,
        4,
        "no",
        0.001,
    )


@pytest.mark.parametrize(
    "arguments",
    [[], ["run"], ["rank", "a", "--desing"], ["predict", "nowhere", "a.png"], ["serve", "nowhere"]],
)
def test_wrong_usage_is_one_line(command, arguments):
    status, stdout, stderr = command(*arguments)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)


def test_someone_elses_folder_is_left_alone(tmp_path, command):
    write(tmp_path / "results.json", "mine")
    status, _, stderr = command("demo", "--out", tmp_path)
    assert (status, "histovote did not make it" in stderr) == (2, True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("results.json", "mine")
    ]


def test_a_second_run_on_one_folder_is_refused(tmp_path):
    with claimed(str(tmp_path)):
        assert "another run is using" in histovote("demo", "--out", tmp_path, status=2).stderr
