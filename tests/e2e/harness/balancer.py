"""A stand-in for a load balancer, where a test decides the fate of each connection in turn."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from harness.build import TIMEOUT
from harness.daemon import Daemon
from harness.http2 import (
    ACK,
    END_HEADERS,
    END_STREAM,
    Kind,
    connect_socket,
    frame_bytes,
    header_block,
)

Fate = Callable[[socket.socket], None]
_ENDLESS = 1 << 62


def reply(*frames: bytes) -> Fate:
    """Answer the first call with these frames, and no daemon."""

    def serve(client: socket.socket) -> None:
        client.recv(1 << 16)  # libkiln sends its settings and a call's headers together
        greeting = frame_bytes(Kind.SETTINGS, 0, 0) + frame_bytes(Kind.SETTINGS, ACK, 0)
        client.sendall(greeting + b"".join(frames))
        _hang_up(client)

    return serve


def reply_with_headers(headers: dict[str, str]) -> Fate:
    return reply(frame_bytes(Kind.HEADERS, END_HEADERS | END_STREAM, 1, header_block(headers)))


def forward(
    daemon: Daemon,
    *,
    up: int = _ENDLESS,
    down: int = _ENDLESS,
    then: Callable[[], object] | None = None,
) -> Fate:
    """Pass bytes to and from a daemon. After so many either way, hang up, or call and go on."""

    def serve(client: socket.socket) -> None:
        with connect_socket(daemon) as server:
            allowances = {client: up, server: down}
            while all(allowances.values()):
                source = select.select([client, server], [], [], TIMEOUT)[0][0]
                if not (data := source.recv(min(1 << 16, allowances[source]))):
                    break
                (server if source is client else client).sendall(data)
                allowances[source] -= len(data)
                if then and not allowances[source]:
                    then()
                    allowances[source] = _ENDLESS
        _hang_up(client)

    return serve


def _hang_up(client: socket.socket) -> None:
    """Closing with unread bytes would reset the connection, and lose what was sent."""
    client.shutdown(socket.SHUT_WR)
    while client.recv(1 << 16):
        pass


class Balancer:
    """Serves a connection for each fate, and then refuses any more."""

    def __init__(self, *fates: Fate) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.connections = 0
        self._thread = threading.Thread(target=self._serve, args=fates, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()

    def _serve(self, *fates: Fate) -> None:
        with self._listener:
            for fate in fates:
                with suppress(OSError), self._listener.accept()[0] as client:
                    self.connections += 1
                    fate(client)
