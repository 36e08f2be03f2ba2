"""Servers for a shared cache: a real nginx, and one that misbehaves on demand."""

import socket
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness.build import wait_until
from harness.certificates import Identity
from harness.toolchain import require


@dataclass(frozen=True)
class Received:
    method: str
    path: str
    headers: dict[str, str]  # with names in lower case


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: "ScriptedStore"

    def reply(self, status: int, body: bytes = b"", **headers: str) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        if not self._is_intercepted():
            stored = self.server.objects.get(self.path)
            self.reply(404 if stored is None else 200, stored or b"")

    def do_PUT(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self._is_intercepted() and len(body) == int(self.headers["Content-Length"]):
            self.server.objects[self.path] = body
            self.reply(201)

    def _is_intercepted(self) -> bool:
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Received(self.command, self.path, headers))
        return self.server.intercept(self)

    def log_message(self, format: str, *args: object) -> None:
        pass


class ScriptedStore(ThreadingHTTPServer):
    """Keeps objects in memory. `intercept` sees each request first, and says if it answered."""

    request_queue_size = 128

    def __init__(self, identity: Identity | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if identity:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(identity.certificate, identity.key)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if identity else 'http'}://127.0.0.1:{self.server_port}"
        self.objects: dict[str, bytes] = {}
        self.requests: list[Received] = []
        self.intercept: Callable[[Handler], bool] = lambda _: False
        self.released = threading.Event()  # for requests that `intercept` holds up
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def paths(self, method: str, kind: str = "") -> list[str]:
        """Those that were asked for."""
        return [each.path for each in self.requests if each.method == method and kind in each.path]

    def handle_error(self, *_: object) -> None:
        pass  # a daemon hangs up on a store that it has given up on

    def server_close(self) -> None:
        self.released.set()
        self.shutdown()
        super().server_close()


_NGINX_CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path body;
    fastcgi_temp_path body;
    uwsgi_temp_path body;
    scgi_temp_path body;
    server {{
        listen 127.0.0.1:{port} reuseport;
        {location}
    }}
}}
"""


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_nginx(folder: Path, location: str) -> Iterator[str]:
    """Serve one `location` block, whose relative paths start at `folder`, and yield the URL."""
    require("nginx")
    # A socket that doesn't listen keeps the port from others, and shares it with nginx.
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        text = _NGINX_CONFIGURATION.format(port=port, location=location)
        (folder / "nginx.conf").write_text(text)
        process = subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"])
        try:
            wait_until(lambda: _is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()
