import numpy as np
import pytest
from PIL import Image

import histovote
from histovote.ingest.synthetic import draw_data_set
from histovote.serving.answers import image_inputs
from histovote.serving.model import Model
from tests.support import FORMULA, encoded, read_csv, write

pytestmark = pytest.mark.slow


def test_lossless_forms_agree_and_bad_files_spoil_nothing(
    image_run, tmp_path, command, monkeypatch
):
    picture = Image.open(image_run.data / image_run.splits[0]["path"])
    monkeypatch.chdir(tmp_path)
    files = {
        f"{FORMULA}.png": encoded(picture),
        "b.TIF": encoded(picture.convert("CMYK"), "TIFF"),
        "cut.png": encoded(picture)[:999],
        "c.png": encoded(picture.convert("RGBA")),
    }
    for name, content in files.items():
        write(tmp_path / name, content)
    status, stdout, stderr = command("predict", image_run.out, *files, "--magnification", "40x")
    rows = read_csv(stdout)
    assert list(rows[0]) == ["input", "prediction", "p_benign", "p_malignant"]
    assert [row["input"] for row in rows] == [f"'{FORMULA}.png", "b.TIF", "c.png"]
    assert np.ptp([float(row["p_benign"]) for row in rows]) < 1e-5
    assert (status, "error: cut.png: the image is damaged" in stderr) == (2, True)


def test_a_patients_verdict_is_the_mean_of_their_images(image_run, tmp_path):
    files = sorted((image_run.data / "benign").glob("synthetic-b0[12]-40X-*"))
    images = histovote.predict(image_run.out, files, "40X", heatmaps=tmp_path).answers
    patients = histovote.predict(
        image_run.out, files, "40X", by_patient=True, patient_pattern=r"(b\d+)"
    ).answers
    assert [one.input for one in patients] == ["b01", "b02"]
    assert patients[1].probabilities["benign"] == pytest.approx(
        np.mean([one.probabilities["benign"] for one in images[3:]])
    )
    assert {file.name: Image.open(file).size for file in tmp_path.iterdir()} == {
        f"{file.stem}.heatmap.png": (160, 112) for file in files
    }


def test_without_a_pooled_group_an_unknown_magnification_lists_the_known(
    image_run, tmp_path, command
):
    info = Model(str(image_run.out), 1).info
    del info.selected["all"]
    info.save(str(tmp_path / "serving/1"))
    status, _, stderr = command("predict", tmp_path, image_run.data / image_run.splits[0]["path"])
    assert (status, "Name one of 40X, 100X with --magnification" in stderr) == (2, True)


@pytest.mark.parametrize(("top", "left"), [(0, 0), (1, 1), (0, 1)])
def test_the_heat_map_finds_a_planted_region(image_run, tmp_path, top, left):
    draw_data_set(tmp_path, 1, 1, ("40X",), (160, 112))
    benign, malignant = (
        np.array(Image.open(next((tmp_path / label).iterdir())))
        for label in ("benign", "malignant")
    )
    region = np.s_[56 * top : 56 * top + 56, 80 * left : 80 * left + 80]
    benign[region] = malignant[region]
    model = Model(str(image_run.out), 1)
    [heat_map] = model.run(
        image_inputs(model.info, encoded(Image.fromarray(benign)), "40X"), explain=True
    )["heat_map"]
    by_quarter = heat_map[..., 1].reshape(2, 8, 2, 8).mean(axis=(1, 3))
    assert np.unravel_index(by_quarter.argmax(), (2, 2)) == (top, left)
