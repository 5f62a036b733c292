"""Label files with the pushed model."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING

from histovote import storage
from histovote.errors import InputError, some_of
from histovote.imports import quick_imports
from histovote.ingest import pictures
from histovote.ingest.catalogue import images_to_predict
from histovote.ingest.dataset import Record, Skipped
from histovote.ingest.oversampling import take
from histovote.ingest.sheets import read_sheet
from histovote.ingest.tables import rows_to_predict
from histovote.serving import heat_maps
from histovote.serving.answers import Answer, answers, check_magnification, image_inputs, verdict
from histovote.serving.versions import ModelInfo, latest_version, version_folder
from histovote.threads import in_threads

if TYPE_CHECKING:
    from histovote.serving.model import Model

_IMAGES_AT_ONCE = 8
_ROWS_AT_ONCE = 2_000


@dataclass
class Predicted:
    classes: list[str]
    answers: list[Answer] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    """The inputs that got no answer, and why."""

    def table(self) -> Iterator[list[object]]:
        yield ["input", "prediction", *(f"p_{name}" for name in self.classes)]
        for one in self.answers:
            yield [
                one.input,
                one.prediction,
                *(round(one.probabilities[name], 6) for name in self.classes),
            ]


def predict(
    out: storage.Location,
    inputs: storage.Location | Sequence[storage.Location],
    magnification: str | None = None,
    by_patient: bool = False,
    patient_pattern: str | None = None,
    heatmaps: storage.Location | None = None,
) -> Predicted:
    """Answer for images, folders and manifests, or for the rows of tables."""
    folder = storage.absolute(out)
    version = latest_version(folder)
    info = ModelInfo.load(version_folder(folder, version))
    files = [
        os.fspath(one) for one in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)
    ]

    def load() -> "Model":
        # Only now, so that bad input is refused before TensorFlow starts.
        with quick_imports("keras.src.optimizers"):
            from histovote.serving.model import Model

        return Model(folder, version)

    if info.kind == "table":
        if magnification or by_patient or patient_pattern or heatmaps:
            raise InputError(f"the model in {out} is for tables, and those options are for images.")
        tables = [(file, *rows_to_predict(read_sheet(file), info.columns)) for file in files]
        model, predicted = load(), Predicted(info.classes)
        for file, lines, values, skipped in tables:
            predicted.skipped += [Skipped(f"{file}, {one.path}", one.reason) for one in skipped]
            for start in range(0, len(lines), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                predicted.answers += answers(
                    info, [f"{file}:{line}" for line in lines[rows]], model.run(take(values, rows))
                )
        return predicted

    records, skipped = images_to_predict(files, patient_pattern)
    for record in records:
        record.magnification = magnification or record.magnification
    _check_names(info, records, by_patient)
    predicted = _predict_images(load(), records, heatmaps)
    predicted.skipped += skipped
    if by_patient:
        record_of, cases = {record.path: record for record in records}, defaultdict(list)
        for answer in predicted.answers:
            cases[record_of[answer.input].patient].append(answer)
        predicted.answers = [
            verdict(info, patient, case, [record_of[one.input].magnification for one in case])
            for patient, case in cases.items()
        ]
    return predicted


def _check_names(info: ModelInfo, records: Sequence[Record], by_patient: bool) -> None:
    if by_patient and (unknown := [record.path for record in records if not record.patient]):
        raise InputError(
            f"the patient of {some_of(unknown, 2)} is unknown. Use --patient-pattern or a manifest."
        )
    for magnification, path in {record.magnification: record.path for record in records}.items():
        try:
            check_magnification(info, magnification)
        except InputError as error:
            raise InputError(f"{path}: {error} with --magnification.") from error


def _predict_images(
    model: "Model", records: Sequence[Record], heatmaps: storage.Location | None
) -> Predicted:
    names = _heat_map_names(records)

    def answer(batch: Sequence[int]) -> dict[int, Answer | str]:
        """Each image's answer, or the reason that it has none."""
        outcomes: dict[int, Answer | str] = {}
        requests = {}
        for index in batch:
            try:
                requests[index] = image_inputs(
                    model.info,
                    pictures.read_image(records[index].path),
                    records[index].magnification,
                )
            except (InputError, OSError) as error:
                outcomes[index] = getattr(error, "strerror", None) or str(error)
        for index, outputs in zip(
            requests,
            model.run_together(list(requests.values()), bool(heatmaps)) if requests else [],
            strict=True,
        ):
            if isinstance(outputs, InputError):
                outcomes[index] = str(outputs)
                continue
            [outcomes[index]] = answers(model.info, [records[index].path], outputs)
            if heatmaps:
                _, drawn = heat_maps.draw(requests[index], outputs)
                storage.write(f"{heatmaps}/{names[index]}", pictures.png_bytes(drawn))
        return outcomes

    # Images of one magnification need the same backbones, so they fill whole batches.
    order = sorted(range(len(records)), key=lambda index: records[index].magnification)
    batches = [
        order[start : start + _IMAGES_AT_ONCE] for start in range(0, len(order), _IMAGES_AT_ONCE)
    ]
    outcomes = {
        index: one
        for part in in_threads("Predicting", answer, batches, most=4)
        for index, one in part.items()
    }
    predicted = Predicted(model.info.classes)
    for index, record in enumerate(records):
        outcome = outcomes[index]
        if isinstance(outcome, str):
            predicted.skipped.append(Skipped(record.path, outcome))
        else:
            predicted.answers.append(outcome)
    return predicted


def _heat_map_names(records: Sequence[Record]) -> list[str]:
    """Images in different folders may share a name."""
    seen: Counter[str] = Counter()
    names = []
    for record in records:
        stem = PurePath(record.path).stem
        seen[stem.casefold()] += 1
        count = seen[stem.casefold()]
        names.append(f"{stem}.heatmap{count if count > 1 else ''}.png")
    return names
