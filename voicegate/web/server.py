"""This module runs a web application under uvicorn in a thread, which leaves the caller free to follow the gate."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from voicegate.errors import VoicegateError


def listen(host: str, port: int, section: str) -> socket.socket:
    """Opens a listening socket. If it cannot, the error names `section` as the part of the config file to change."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        keys = "port" if host == "127.0.0.1" else "host or port"
        raise VoicegateError(f"Cannot serve on {host} port {port}: {cause}; set another [{section}] {keys}.") from error


@contextmanager
def serving(app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None = None) -> Iterator[None]:
    """Serves the application on the socket for as long as the block lasts."""
    config = uvicorn.Config(
        app,
        loop="asyncio",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        # Trusting X-Forwarded-For would let any local program choose the address that it is throttled under.
        proxy_headers=False,
    )
    # The caller has already loaded and checked the certificate, so its context replaces the one that uvicorn sets.
    config.load()
    config.ssl = tls
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2)  # Responses that are under way get a moment to finish.
