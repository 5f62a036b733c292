"""The JSON of TensorFlow Serving's REST API."""

import base64
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict
from numpy.typing import NDArray

from histovote.errors import InputError, some_of
from histovote.ingest.dataset import Column
from histovote.serving.answers import image_inputs
from histovote.serving.model import Model, Tensors
from histovote.serving.versions import MODEL_NAME

MOST_IMAGES = 256
MOST_ROWS = 20_000
_SIGNATURES = ("serving_default", "votes", "explain")


@dataclass
class Call:
    signature: str
    by_row: bool
    """Whether it came as `instances`, and not as `inputs`."""
    inputs: Tensors


def status(model: Model) -> dict[str, Any]:
    state = {
        "version": str(model.version),
        "state": "AVAILABLE",
        "status": {"error_code": "OK", "error_message": ""},
    }
    return {"model_version_status": [state]}


def metadata(model: Model) -> dict[str, Any]:
    signatures = {
        name: MessageToDict(model.signatures[name], preserving_proto_field_name=True)
        for name in _SIGNATURES
    }
    return {
        "model_spec": {"name": MODEL_NAME, "signature_name": "", "version": str(model.version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def parse_call(model: Model, body: bytes) -> Call:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the request is not valid JSON: {error}") from error
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise InputError("the request needs either instances or inputs")
    signature = request.get("signature_name") or _SIGNATURES[0]
    if signature not in _SIGNATURES:
        raise InputError(f"signature_name must be one of {some_of(_SIGNATURES)}")
    inputs: Tensors
    columns = _columns(request, sorted(model.signatures[signature].inputs))
    if model.info.kind == "table":
        check_count(len(next(iter(columns.values()))), MOST_ROWS, "rows")
        inputs = {
            column.key: _table_column(column, columns[column.key]) for column in model.info.columns
        }
    else:
        inputs = _images(model, columns["image"], columns["magnification"])
    return Call(signature, "instances" in request, inputs)


def reply(model: Model, call: Call, outputs: Tensors) -> dict[str, Any]:
    columns = {
        key: [one.decode() for one in outputs[key]]
        if key == "prediction"
        else outputs[key].tolist()
        for key in sorted(model.signatures[call.signature].outputs)
    }
    if call.by_row:
        return {
            "predictions": [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
        }
    return {"outputs": columns}


def check_count(count: int, most: int, noun: str) -> None:
    if not 0 < count <= most:
        raise InputError(f"a request holds 1 to {most:,} {noun}, and this one has {count:,}")


def _columns(request: dict[str, Any], keys: list[str]) -> dict[str, list[Any]]:
    def named(values: Any) -> dict[str, Any]:
        # A model with one input may be given it without its name.
        given = values if isinstance(values, dict) else {keys[0]: values}
        if wrong := given.keys() ^ set(keys):
            raise InputError(
                f"the inputs are {some_of(keys, 40)}. Missing or unknown: {some_of(sorted(wrong))}"
            )
        return given

    if "inputs" in request:
        columns = named(request["inputs"])
    elif isinstance(request["instances"], list):
        rows = list(map(named, request["instances"]))
        columns = {key: [row[key] for row in rows] for key in keys}
    else:
        raise InputError("instances must be a list")
    if (
        not all(isinstance(own, list) for own in columns.values())
        or len(set(map(len, columns.values()))) > 1
    ):
        raise InputError("the inputs must be lists of one length")
    return columns


def _images(model: Model, images: list[Any], magnifications: list[Any]) -> Tensors:
    check_count(len(images), MOST_IMAGES, "images")
    parts = []
    for number, (image, magnification) in enumerate(
        zip(images, magnifications, strict=True), start=1
    ):
        try:
            if (
                not isinstance(image, dict)
                or not isinstance(image.get("b64"), str)
                or not isinstance(magnification, str)
            ):
                raise InputError('give image as {"b64": "..."}, and magnification as text')
            parts.append(
                image_inputs(model.info, base64.urlsafe_b64decode(image["b64"]), magnification)
            )
        except ValueError as error:
            raise InputError(f"image {number}: {error}") from error
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _table_column(column: Column, cells: list[Any]) -> NDArray[Any]:
    def is_valid(cell: Any) -> bool:
        if column.levels:
            return cell in column.levels
        return type(cell) in (int, float) and abs(cell) <= float(np.finfo(np.float32).max)

    for number, cell in enumerate(cells, start=1):
        if not is_valid(cell):
            expected = (
                f"one of {some_of(column.levels, 12)}" if column.levels else "a finite number"
            )
            raise InputError(f"row {number}: {column.key} must be {expected}")
    return np.array(cells, dtype=object if column.levels else np.float32)
