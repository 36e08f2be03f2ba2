"""Keeps many connections busy with hits, misses, junk and disconnects, and watches the daemon."""

import collections
import contextlib
import os
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from farm.calls import COMPILE, begin, digests, finish, request_body
from harness.build import Build, execute
from harness.daemon import Daemon
from harness.http2 import Http2, Kind, framed
from harness.rpc import Code, Rpc, matmul

CAP = 32 << 20
CALLS_AT_ONCE = 8
Ending = Callable[[], None]


@dataclass(frozen=True)
class Sample:
    resident_bytes: int
    descriptors: int
    folder_bytes: int


@dataclass
class Findings:
    samples: list[Sample]
    actions: collections.Counter[str]
    stats: dict[str, int]

    def fifths(self, name: str) -> list[float]:
        """Return the median of a measure in each fifth of the run."""
        values, size = [getattr(each, name) for each in self.samples], len(self.samples) // 5
        return [statistics.median(values[part * size :][:size]) for part in range(5)]


def _sample(daemon: Daemon) -> Sample:
    process = Path(f"/proc/{daemon.process.pid}")
    folder_bytes = 0
    for parent, _, names in os.walk(daemon.cache_dir):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                folder_bytes += (Path(parent) / name).stat().st_size
    pages = int((process / "statm").read_text().split()[1])
    return Sample(pages * os.sysconf("SC_PAGE_SIZE"), len(os.listdir(process / "fd")), folder_bytes)


class _Clients:
    """Each action starts something on a connection, and returns what ends it."""

    def __init__(self, daemon: Daemon, count: int, seed: int) -> None:
        self.daemon = daemon
        self.random = random.Random(seed)
        self.connections = [Http2(daemon) for _ in range(count)]
        self.known: collections.deque[tuple[bytes, str, list[bytes]]] = collections.deque(maxlen=40)

    def _new_model(self) -> bytes:
        return matmul(self.random.getrandbits(60), 64, self.random.randrange(8, 160))

    def _reconnect(self, index: int) -> Ending:
        def end() -> None:
            self.connections[index].__exit__()
            self.connections[index] = Http2(self.daemon)

        return end

    def miss(self, index: int) -> Ending:
        connection, model = self.connections[index], self._new_model()
        emit = "so" if self.random.random() < 0.05 else "c"
        stream = begin(connection, request_body(model, emit, upload=True))
        return lambda: self.known.append((model, emit, digests(finish(connection, stream))))

    def hit(self, index: int) -> Ending:
        if not self.known:
            return self.miss(index)
        connection, (model, emit, expected) = (
            self.connections[index],
            self.random.choice(self.known),
        )
        stream = begin(connection, request_body(model, emit, upload=False))

        def end() -> None:
            answer = finish(connection, stream)
            assert (answer.cache, digests(answer)) == ("HIT", expected)

        return end

    def junk_request(self, index: int) -> Ending:
        connection, junk = self.connections[index], b"\xff" * 11 + self.random.randbytes(3000)
        stream = begin(
            connection, self.random.choice([framed(junk), request_body(junk, "c", True)])
        )

        def end() -> None:
            assert finish(connection, stream).code == Code.INVALID_ARGUMENT

        return end

    def junk_frames(self, index: int) -> Ending:
        self.connections[index].socket.sendall(self.random.randbytes(200))
        return self._reconnect(index)

    def leave_in_upload(self, index: int) -> Ending:
        connection, body = self.connections[index], request_body(self._new_model(), "c", True)
        connection.write(connection.open(COMPILE), body[: self.random.randrange(len(body))])
        return self._reconnect(index)

    def leave_in_compile(self, index: int) -> Ending:
        connection = self.connections[index]
        begin(connection, request_body(self._new_model(), "so", upload=True))
        connection.read_until(Kind.DATA)
        return self._reconnect(index)

    def leave_in_download(self, index: int) -> Ending:
        self.hit(index)
        return self._reconnect(index)


_WEIGHTS = {
    "hit": 60,
    "miss": 20,
    "junk_request": 8,
    "junk_frames": 3,
    "leave_in_upload": 4,
    "leave_in_compile": 1,
    "leave_in_download": 4,
}


def run(build: Build, folder: Path, connections: int, rounds: int, period: float) -> Findings:
    """Run rounds of several calls at once, each of which takes at least `period` seconds."""
    with Daemon(build.kilnd, folder, "--cache-size", CAP) as daemon:
        clients = _Clients(daemon, connections, seed=0)
        findings, began = Findings([], collections.Counter(), {}), time.monotonic()
        for number in range(rounds):
            names = clients.random.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=CALLS_AT_ONCE)
            endings = [
                getattr(clients, name)((number * CALLS_AT_ONCE + place) % connections)
                for place, name in enumerate(names)
            ]
            findings.samples.append(_sample(daemon))
            for end in endings:
                end()
            findings.samples.append(_sample(daemon))
            findings.actions.update(names)
            time.sleep(max(0, began + (number + 1) * period - time.monotonic()))
        for connection in clients.connections:
            connection.__exit__()
        execute(build.kiln, "cache", "verify", "--server", daemon.address)
        rpc = Rpc(daemon)
        rpc.wait_for(connections=1, upload_memory_bytes=0, compiles_running=0, compiles_queued=0)
        findings.stats = rpc.stats()
    return findings
