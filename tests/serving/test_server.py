import base64
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from PIL import Image

import histovote
from histovote.errors import InputError
from histovote.serving.answers import image_inputs
from histovote.serving.model import Model
from tests.support import FORMULA, SCRIPT, encoded, noise

pytestmark = pytest.mark.slow
MODEL = "/v1/models/histovote"


def instance(content, magnification="40X"):
    return {"image": {"b64": base64.b64encode(content).decode()}, "magnification": magnification}


def upload(server, *contents, **form):
    return requests.post(
        f"{server.url}/predict",
        files=[("files", (f"{index}.png", one)) for index, one in enumerate(contents)],
        data=form,
    )


def test_rows_columns_and_uploads_give_what_predict_gives(image_run, image_server):
    files = [image_run.data / row["path"] for row in image_run.splits[::30]]
    expected = np.array(
        [
            list(one.probabilities.values())
            for one in histovote.predict(image_run.out, files, "40X").answers
        ]
    )
    instances, url = (
        [instance(file.read_bytes()) for file in files],
        f"{image_server.url}{MODEL}:predict",
    )
    by_row = requests.post(url, json={"instances": instances}).json()["predictions"]
    by_column = requests.post(
        url, json={"inputs": {key: [one[key] for one in instances] for key in instances[0]}}
    ).json()["outputs"]
    uploaded = upload(
        image_server, *(encoded(Image.open(file), "TIFF") for file in files), magnification="40"
    ).json()
    assert image_server.url.startswith("http://127.0.0.1:")
    assert set(by_row[0]) == set(by_column) == {"prediction", "probabilities"}
    for found in (
        [one["probabilities"] for one in by_row],
        by_column["probabilities"],
        [list(one["probabilities"].values()) for one in uploaded["answers"]],
    ):
        assert found == pytest.approx(expected, abs=1e-5)
    assert list(uploaded["case"]["probabilities"].values()) == pytest.approx(
        expected.mean(axis=0), abs=1e-5
    )


def test_status_metadata_health_and_openapi(image_server):
    def get(path):
        return requests.get(image_server.url + path)

    [status] = get(MODEL).json()["model_version_status"]
    signature = get(f"{MODEL}/versions/{status['version']}/metadata").json()["metadata"][
        "signature_def"
    ]["signature_def"]["serving_default"]
    assert (status["state"], get("/health").json()["status"]) == ("AVAILABLE", "ok")
    assert {name: one["dtype"] for name, one in signature["inputs"].items()} == {
        "image": "DT_STRING",
        "magnification": "DT_STRING",
    }
    assert "/v1/models/{name}:predict" in get("/openapi.json").json()["paths"]
    assert (get("/v1/models/other").status_code, get(f"{MODEL}/versions/99").status_code) == (
        404,
        404,
    )


def test_bad_uploads_get_their_reason_and_spoil_no_other_request(image_server):
    good = encoded(noise(0, (64, 64)))
    cases = [
        (good, 200, "prediction"),
        (b"", 400, "empty"),
        (good[:300], 400, "damaged"),
        (b"notes", 400, "not a PNG"),
        (encoded(Image.new("1", (7000, 6000))), 400, "pixels"),
    ] * 4
    cases.append((bytes(100_000_001), 413, "limit of 100 MB"))
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda case: upload(image_server, case[0]), cases))
    assert [
        (reply.status_code, words in reply.text)
        for reply, (*_, words) in zip(replies, cases, strict=True)
    ] == [(status, True) for _, status, _ in cases]


@pytest.mark.parametrize(
    "body",
    [
        "{",
        "[]",
        '{"instances": []}',
        '{"instances": [3]}',
        '{"inputs": {"image": [1], "magnification": []}}',
        '{"instances": [{"image": {"b64": "é"}, "magnification": "40X"}]}',
        '{"inputs": 1, "signature_name": []}',
    ],
)
def test_a_malformed_call_gets_a_400(image_server, body):
    reply = requests.post(f"{image_server.url}{MODEL}:predict", data=body.encode())
    assert (reply.status_code, list(reply.json())) == (400, ["error"])


def test_an_image_that_only_tensorflow_refuses_fails_alone(image_run):
    model = Model(str(image_run.out), 1)
    good = image_inputs(model.info, encoded(noise(0)), "40X")
    first, bad, last = model.run_together(
        [good, good | {"image": np.array([b"junk"], object)}, good]
    )
    assert isinstance(bad, InputError)
    assert np.array_equal(first["probabilities"], last["probabilities"])


def test_a_new_version_is_picked_up_without_dropping_a_request(image_server):
    before = requests.get(f"{image_server.url}/health").json()["version"]
    started = threading.Barrier(5)

    def client(_):
        versions = [upload(image_server, encoded(noise(0))).json()["version"]]
        started.wait()
        while versions[-1] == before and len(versions) < 5_000:
            versions.append(upload(image_server, encoded(noise(0))).json()["version"])
        return versions

    shutil.copytree(image_server.out / "serving/1", image_server.out / "serving/.staging")
    with ThreadPoolExecutor(4) as pool:
        clients = pool.map(client, range(4))
        started.wait(60)
        (image_server.out / "serving/.staging").rename(image_server.out / f"serving/{before + 1}")
        assert [(versions[0], versions[-1]) for versions in clients] == [(before, before + 1)] * 4


def test_a_table_model_takes_named_columns(table_server):
    keys = [column["key"] for column in requests.get(f"{table_server.url}/info").json()["columns"]]
    rows = [
        dict(zip(keys, row, strict=True))
        for row in [(35, 2, "high", "left"), (12.5, -1, "low", "right")]
    ]
    url = f"{table_server.url}{MODEL}:predict"
    assert [
        one["prediction"]
        for one in requests.post(url, json={"instances": rows}).json()["predictions"]
    ] == [FORMULA, SCRIPT]
    assert requests.post(url, json={"instances": [rows[0], rows[1] | {"grade": "odd"}]}).json() == {
        "error": "row 2: grade must be one of high, low, mid"
    }
