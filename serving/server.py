"""Serve the pushed model over HTTP."""

import socket
from contextlib import closing

import uvicorn

from histovote import progress, storage
from histovote.errors import InputError
from histovote.serving.versions import latest_version


def serve(out: storage.Location, host: str = "127.0.0.1", port: int = 8501) -> None:
    """Runs until it is interrupted. Port 0 takes any free port."""
    folder = storage.absolute(out)
    latest_version(folder)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on {host} port {port}: {error}. Choose another --port or --host."
        ) from error
    # Without this, a reply's body waits 40 ms for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    # Only now, so that a wrong folder or port is refused before TensorFlow starts.
    from histovote.serving.app import create_app
    from histovote.serving.service import Service

    with listener, closing(Service(folder)) as service:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        progress.note(f"Serving version {service.model.version} at {address}")
        uvicorn.Server(uvicorn.Config(create_app(service), log_level="warning")).run([listener])
