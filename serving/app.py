"""The HTTP routes."""

from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, File, Form, Request, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from histovote.errors import InputError
from histovote.serving import rest, uploads
from histovote.serving.model import Model
from histovote.serving.service import Service
from histovote.serving.versions import MODEL_NAME

MOST_REQUEST_BYTES = 100_000_000

_PAGE = Path(__file__).with_name("templates")
_POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; style-src 'unsafe-inline'"
}
_JSON_BODY = {
    "requestBody": {
        "content": {
            "application/json": {
                "example": {"instances": [{"image": {"b64": "iVBORw0..."}, "magnification": "40X"}]}
            }
        }
    }
}


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="histovote",
        version=installed_version("histovote"),
        summary="For research, not diagnosis.",
    )
    app.add_middleware(_BodyLimit)
    for kind in (InputError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _error_reply)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "page.html", headers=_POLICY)

    @app.get("/page.js", include_in_schema=False)
    async def script() -> FileResponse:
        return FileResponse(_PAGE / "page.js")

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "version": service.model.version}

    @app.get("/info")
    async def info() -> dict[str, Any]:
        """The model's classes, ensembles and columns."""
        model = service.model
        shown = ("kind", "protocol", "classes", "positive", "selected", "columns")
        return {"version": model.version} | {name: getattr(model.info, name) for name in shown}

    @app.post("/predict")
    async def upload(
        files: Annotated[list[UploadFile], File(description="The images of one case, or tables")],
        magnification: Annotated[str, Form()] = "",
        heatmaps: Annotated[bool, Form()] = False,
    ) -> JSONResponse:
        """Answer for uploaded files."""
        model = service.model
        if model.info.kind == "table":
            reply = await uploads.answer_rows(service, model, files)
        else:
            reply = await uploads.answer_images(service, model, files, magnification, heatmaps)
        return JSONResponse({"version": model.version} | reply)

    _add_tensorflow_serving_routes(app, service)
    return app


def _add_tensorflow_serving_routes(app: FastAPI, service: Service) -> None:
    async def named(name: str, version: int | None = None) -> Model:
        model = service.model
        if name != MODEL_NAME or version not in (None, model.version):
            raise HTTPException(404, f"only version {model.version} of {MODEL_NAME} is served")
        return model

    async def status(model: Annotated[Model, Depends(named)]) -> dict[str, Any]:
        return rest.status(model)

    async def metadata(model: Annotated[Model, Depends(named)]) -> dict[str, Any]:
        return rest.metadata(model)

    async def predict(request: Request, model: Annotated[Model, Depends(named)]) -> JSONResponse:
        call = await run_in_threadpool(rest.parse_call, model, await request.body())
        return JSONResponse(
            rest.reply(
                model, call, await service.run(model, call.inputs, call.signature == "explain")
            )
        )

    for path in ("/v1/models/{name}/versions/{version}", "/v1/models/{name}"):
        app.post(f"{path}:predict", openapi_extra=_JSON_BODY)(predict)
        app.get(f"{path}/metadata")(metadata)
        app.get(path)(status)


async def _error_reply(_: Request, error: Exception) -> JSONResponse:
    """In TensorFlow Serving's form."""
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code)
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse(
            {"error": f"{'.'.join(map(str, first['loc'][1:]))}: {first['msg']}"}, 400
        )
    return JSONResponse({"error": str(error)}, 400)


class _BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared, received = int(dict(scope.get("headers", [])).get(b"content-length", 0)), 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if max(declared, received) > MOST_REQUEST_BYTES:
                raise HTTPException(
                    413, f"the request is larger than the limit of {MOST_REQUEST_BYTES // 10**6} MB"
                )
            return message

        await self._app(scope, counted, send)
