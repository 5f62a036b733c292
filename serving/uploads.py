"""Answer for uploaded files: the images of one case, or tables of rows."""

import asyncio
from collections.abc import Sequence
from typing import Any

from fastapi import UploadFile
from fastapi.concurrency import run_in_threadpool

from histovote.errors import InputError
from histovote.ingest.catalogue import magnification_in
from histovote.ingest.pictures import jpeg_data_url
from histovote.ingest.sheets import parse_sheet
from histovote.ingest.tables import rows_to_predict
from histovote.serving import heat_maps
from histovote.serving.answers import Answer, answers, image_inputs, verdict
from histovote.serving.model import Model, Tensors
from histovote.serving.rest import MOST_IMAGES, MOST_ROWS, check_count
from histovote.serving.service import Service


async def answer_images(
    service: Service, model: Model, files: Sequence[UploadFile], magnification: str, drawn: bool
) -> dict[str, Any]:
    check_count(len(files), MOST_IMAGES, "images")

    async def answer(file: UploadFile) -> tuple[Answer, dict[str, str]]:
        name = file.filename or "image"
        try:
            inputs = await run_in_threadpool(
                lambda: image_inputs(
                    model.info, file.file.read(), magnification or magnification_in(name)
                )
            )
            outputs = await service.run(model, inputs, drawn)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        [own] = answers(model.info, [name], outputs)
        return own, await run_in_threadpool(_pictures, inputs, outputs) if drawn else {}

    outcomes = await asyncio.gather(*map(answer, files))
    answered = [own for own, _ in outcomes]
    case = verdict(
        model.info,
        "case",
        answered,
        [magnification or magnification_in(one.input) for one in answered],
    )
    return {
        "case": {"prediction": case.prediction, "probabilities": case.probabilities},
        "answers": [vars(own) | pictures for own, pictures in outcomes],
    }


async def answer_rows(
    service: Service, model: Model, files: Sequence[UploadFile]
) -> dict[str, Any]:
    def read(file: UploadFile, name: str) -> Any:
        return rows_to_predict(parse_sheet(file.file.read(), name, MOST_ROWS), model.info.columns)

    reply: dict[str, Any] = {"answers": [], "skipped": []}
    for file in files:
        name = file.filename or "table"
        lines, values, skipped = await run_in_threadpool(read, file, name)
        reply["skipped"] += [
            {"input": f"{name}, {one.path}", "reason": one.reason} for one in skipped
        ]
        if lines:
            outputs = await service.run(model, values)
            reply["answers"] += map(
                vars, answers(model.info, [f"{name}:{line}" for line in lines], outputs)
            )
    return reply


def _pictures(inputs: Tensors, outputs: Tensors) -> dict[str, str]:
    picture, drawn = heat_maps.draw(inputs, outputs)
    return {"picture": jpeg_data_url(picture), "heat_map": jpeg_data_url(drawn)}
