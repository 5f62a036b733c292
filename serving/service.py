"""Keep the latest pushed version loaded, and answer concurrent requests in shared batches."""

import asyncio
import logging
import queue
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from histovote import progress
from histovote.ingest.pictures import png_bytes
from histovote.serving.answers import image_inputs
from histovote.serving.model import Model, Tensors, size_of
from histovote.serving.versions import latest_version

_SECONDS_BETWEEN_LOOKS = 1
_LARGEST_BATCH = 8
# The second batch fills the cores while the first is between ops.
_BATCHES_AT_ONCE = 2


@dataclass
class _Request:
    model: Model
    inputs: Tensors
    explain: bool
    answer: Future[Tensors] = field(default_factory=Future)


class Service:
    def __init__(self, out: str) -> None:
        self._out = out
        self.model = _warmed(Model(out, latest_version(out)))
        self._waiting: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._closed = threading.Event()
        for work in [self._watch, *[self._answer_batches] * _BATCHES_AT_ONCE]:
            threading.Thread(target=work, daemon=True).start()

    async def run(self, model: Model, inputs: Tensors, explain: bool = False) -> Tensors:
        """A request keeps the model that it was checked against, even if another arrives."""
        request = _Request(model, inputs, explain)
        request.answer.set_running_or_notify_cancel()
        self._waiting.put(request)
        return await asyncio.wrap_future(request.answer)

    def close(self) -> None:
        self._closed.set()
        for _ in range(_BATCHES_AT_ONCE):
            self._waiting.put(None)

    def _answer_batches(self) -> None:
        while first := self._waiting.get():
            batch = [first]
            # Only requests that already wait are taken, so a lone one is never delayed.
            while sum(size_of(one.inputs) for one in batch) < _LARGEST_BATCH:
                try:
                    request = self._waiting.get_nowait()
                except queue.Empty:
                    break
                if request is None or (request.model, request.explain) != (
                    first.model,
                    first.explain,
                ):
                    self._waiting.put(request)
                    break
                batch.append(request)
            _answer(batch)

    def _watch(self) -> None:
        tried = self.model.version
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            try:
                if (latest := latest_version(self._out)) != tried:
                    tried = latest
                    self.model = _warmed(Model(self._out, latest))
                    progress.note(f"Now serving version {latest}.")
            except Exception as error:
                if tried != self.model.version:
                    logging.getLogger("histovote").warning(
                        "Still serving version %d: %s", self.model.version, error
                    )


def _answer(batch: list[_Request]) -> None:
    outcomes: list[Tensors | Exception]
    try:
        outcomes = [*batch[0].model.run_together([one.inputs for one in batch], batch[0].explain)]
    except Exception as error:
        outcomes = [error] * len(batch)
    for request, outcome in zip(batch, outcomes, strict=True):
        if isinstance(outcome, Exception):
            request.answer.set_exception(outcome)
        else:
            request.answer.set_result(outcome)


def _warmed(model: Model) -> Model:
    """TensorFlow optimises a graph on its first run, which no user should wait for."""
    info = model.info
    if info.kind == "table":
        model.run(
            {one.key: np.array(one.levels[:1] if one.levels else [0.0]) for one in info.columns}
        )
    else:
        blank = png_bytes(Image.new("RGB", (32, 32)))
        for explain in (False, True):
            model.run_together(
                [image_inputs(info, blank, group) for group in info.selected], explain
            )
    return model
