"""Drives deploy/fleet/local.sh: three daemons, real HAProxy and real SeaweedFS."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.build import SOURCE_ROOT, Build, assert_no_sanitizer_report, execute, wait_until
from harness.daemon import fetch

FILES = SOURCE_ROOT / "deploy/fleet"


def taken_ports(first: int) -> list[int]:
    """Those among a fleet's that can't be bound."""

    def is_taken(port: int) -> bool:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return False
        return True

    return [port for port in range(first, first + 30) if is_taken(port)]


@contextmanager
def reserve_ports() -> Iterator[int]:
    """Yield the first of a hundred, below those that the kernel hands out."""
    for first in range(20000, 30000, 100):
        with socket.socket(socket.AF_UNIX) as claim:
            try:
                claim.bind(f"\0kiln-fleet-{first}")
            except OSError:
                continue
            if not taken_ports(first):
                yield first
                return
    raise AssertionError("no ports are free")


@dataclass(frozen=True)
class Node:
    name: str
    folder: Path
    address: str
    metrics_port: int

    @property
    def log(self) -> str:
        return self.folder.with_suffix(".log").read_text()

    def measure(self, metric: str) -> int:
        found = re.search(rf"^kiln_{metric} (\d+)$", fetch(self.metrics_port, "/metrics"), re.M)
        assert found, metric
        return int(found[1])


class Fleet:
    def __init__(self, build: Build, folder: Path, port: int) -> None:
        self.folder, self.port = folder, port
        self.address = f"127.0.0.1:{port}"
        self.store_port = port + 20
        self.nodes = [
            Node(f"node{n}", folder / f"node{n}", f"127.0.0.1:{port + n}", port + 10 + n)
            for n in (1, 2, 3)
        ]
        self._env = {
            "PATH": f"{build.kilnd.parent}:{os.environ['PATH']}",
            "KILN_FLEET_PORT": str(port),
        }

    def __call__(self, action: str, *parts: str, status: int = 0) -> str:
        """Run the script, and return its complaints."""
        script = FILES / "local.sh"
        return execute(script, action, self.folder, *parts, env=self._env, status=status).stderr

    def start(self, *parts: str) -> None:
        """Start them, and wait until the balancer has found all three nodes."""
        self("start", *parts)
        healthy = r"^haproxy_server_check_code\S+ 200$"
        wait_until(lambda: len(re.findall(healthy, fetch(self.port + 10, "/metrics"), re.M)) == 3)

    def kill(self) -> None:
        self("kill")
        for log in self.folder.glob("node*.log*"):
            assert_no_sanitizer_report(log.read_text())

    def total(self, metric: str) -> int:
        return sum(node.measure(metric) for node in self.nodes)

    def node_with(self, metric: str) -> Node:
        """Wait until the metric isn't 0 on some node, and return that one."""
        wait_until(lambda: self.total(metric))
        return max(self.nodes, key=lambda node: node.measure(metric))
