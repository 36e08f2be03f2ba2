"""Measures what a hit costs, each time beside a peer that does about the least possible."""

import contextlib
import hashlib
import itertools
import os
import re
import shutil
import socket
import sqlite3
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from farm.calls import COMPILE, begin, finish, request_body
from harness.build import Argument, Build, environment, execute, wait_until
from harness.daemon import Daemon
from harness.http2 import Http2
from harness.rpc import Rpc, matmul


@dataclass(frozen=True)
class Scale:
    processes: int = 300
    large_bytes: int = 100_000_000
    large_runs: int = 9
    hits: int = 20_000
    entries: int = 100_000
    turns: int = 5


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    kiln: float
    peer: float
    bound: float
    is_floor: bool = False

    @property
    def holds(self) -> bool:
        return self.kiln >= self.bound if self.is_floor else self.kiln <= self.bound


def find_program(name: str) -> str:
    """Return a program's path, or nothing. Debian keeps nghttpd where only root looks."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or ""


def _medians(turns: int, *measures: Callable[[], float]) -> list[float]:
    """Take turns, so that a disturbance meets all alike."""
    results = [[measure() for measure in measures] for _ in range(turns)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


def _time_into_empty(out: Path, env: Mapping[str, str], *commands: Sequence[Argument]) -> float:
    """Return the milliseconds that the commands take, as whole processes."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    lines = [[find_program(str(line[0])), *map(str, line[1:])] for line in commands]
    began = time.perf_counter()
    for line in lines:
        assert os.waitpid(os.posix_spawn(line[0], line, env, file_actions=quiet), 0)[1] == 0, line
    return 1000 * (time.perf_counter() - began)


def _race_processes(
    build: Build, daemon: Daemon, size: int, runs: int, *peer: Sequence[Argument]
) -> list[float]:
    model, out = daemon.folder / "model.onnx", daemon.folder / "out"
    model.write_bytes(matmul(0, 250, size // 1000))
    env = {name: text for name, text in environment().items() if not name.startswith("CCACHE_")}
    env |= {"KILN_SERVER": daemon.address, "CCACHE_DIR": str(daemon.folder / "ccache")}
    ours = (build.kiln, "compile", model, "-o", out / "model.so")
    measures = (lambda: _time_into_empty(out, env, ours), lambda: _time_into_empty(out, env, *peer))
    _medians(2, *measures)
    hits = Rpc(daemon).stats()["hits"]
    medians = _medians(runs, *measures)
    assert Rpc(daemon).stats()["hits"] == hits + runs
    return medians


def small_process(build: Build, daemon: Daemon, scale: Scale) -> Row:
    source, target = daemon.folder / "peer.c", daemon.folder / "out/peer.o"
    source.write_text("#include <stdio.h>\nconst char weights[100000] = {1};\n")
    os.utime(source, (0, 0))  # ccache's direct mode mistrusts a file that is new
    peer = ("ccache", "cc", "-c", source, "-o", target)
    ours, theirs = _race_processes(build, daemon, 100_000, scale.processes, peer)
    counts = execute("ccache", "-d", daemon.folder / "ccache", "--print-stats").stdout
    assert int(re.findall(r"^direct_cache_hit\s+(\d+)", counts, re.MULTILINE)[0]) >= scale.processes
    return Row("100 KB model, against a ccache hit", "ms", ours, theirs, 2 * theirs)


def large_process(build: Build, daemon: Daemon, scale: Scale) -> Row:
    model = daemon.folder / "model.onnx"
    peer = (("openssl", "dgst", "-sha256", model), ("cp", model, daemon.folder / "out"))
    ours, theirs = _race_processes(build, daemon, scale.large_bytes, scale.large_runs, *peer)
    title = f"{scale.large_bytes // 10**6} MB model, against openssl dgst and cp"
    return Row(title, "ms", ours, theirs, 2 * theirs)


class _SmallHits:
    """Asks for one small artifact again and again, with h2load."""

    def __init__(self, daemon: Daemon) -> None:
        self.daemon, self.body = daemon, daemon.folder / "body"
        self.contents = b"".join(Rpc(daemon).compile(matmul()).files.values())
        self.body.write_bytes(request_body(matmul(), "so", upload=False))

    def load(self, count: int, *flags: Argument) -> str:
        hits = Rpc(self.daemon).stats()["hits"]
        headers = ("-H", "content-type: application/grpc", "-H", "te: trailers")
        url = f"http://{self.daemon.address}{COMPILE}"
        report = execute("h2load", "-n", count, *flags, "-d", self.body, *headers, url).stdout
        assert Rpc(self.daemon).stats()["hits"] == hits + count
        return report

    def latency(self, count: int, percentile: int) -> float:
        """Return milliseconds, for one call at a time on one connection."""
        log = self.daemon.folder / "latencies"
        log.unlink(missing_ok=True)
        self.load(count, "--log-file", log)
        times = [int(line.split()[2]) / 1000 for line in log.read_text().splitlines()]
        return statistics.quantiles(times, n=100)[percentile - 1]


def _rate(report: str) -> float:
    assert " 0 failed" in report, report
    return float(re.findall(r"([\d.]+) req/s", report)[0])


@contextlib.contextmanager
def _nghttpd(root: Path) -> Iterator[str]:
    """Serve a folder on a port that stays reserved, by a bound socket, until the server has it."""
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        address = reserved.getsockname()
        program = find_program("nghttpd")
        command = [program, "--no-tls", "-a", address[0], "-d", str(root), str(address[1])]
        with subprocess.Popen(command) as server:

            def answers() -> bool:
                assert server.poll() is None
                with socket.socket() as probe:
                    return probe.connect_ex(address) == 0

            try:
                wait_until(answers)
                yield f"http://{address[0]}:{address[1]}"
            finally:
                server.terminate()


def throughput(_: Build, daemon: Daemon, scale: Scale) -> Row:
    hits, flags = _SmallHits(daemon), ("-c", 8)
    (daemon.folder / "artifact").write_bytes(hits.contents)
    with _nghttpd(daemon.folder) as url:
        ours, theirs = _medians(
            scale.turns,
            lambda: _rate(hits.load(scale.hits, *flags)),
            lambda: _rate(execute("h2load", "-n", scale.hits, *flags, f"{url}/artifact").stdout),
        )
    title = f"Hits of {len(hits.contents) // 1000} KB on 8 connections, against nghttpd"
    return Row(title, "/s", ours, theirs, theirs / 4, is_floor=True)


@contextlib.contextmanager
def _every_worker_compiling(daemon: Daemon) -> Iterator[None]:
    columns, done = itertools.count(17), threading.Event()

    def feed() -> None:
        with Http2(daemon) as connection:
            while not done.is_set():
                body = request_body(matmul(0, 64, next(columns)), "so", upload=True)
                assert finish(connection, begin(connection, body)).cache == "MISS"

    rpc = Rpc(daemon)
    feeders = [threading.Thread(target=feed) for _ in range(2 * rpc.stats()["workers"])]
    for feeder in feeders:
        feeder.start()
    try:
        wait_until(lambda: rpc.stats()["compiles_queued"])
        yield
    finally:
        done.set()
        for feeder in feeders:
            feeder.join()


def under_load(_: Build, daemon: Daemon, scale: Scale) -> Row:
    hits = _SmallHits(daemon)
    idle = hits.latency(scale.hits, 99)
    with _every_worker_compiling(daemon):
        busy = hits.latency(scale.hits, 99)
    return Row(
        "99th percentile with all workers busy, against idle", "ms", busy, idle, 5 * idle + 5
    )


def _fill(daemon: Daemon, entries: int) -> None:
    """Add rows of the usual size to a stopped daemon's cache. Only looking them up would fail."""
    keys = [hashlib.sha256(number.to_bytes(8)).digest() for number in range(entries)]
    with contextlib.closing(sqlite3.connect(daemon.cache_dir / "cache.db")) as database, database:
        database.executemany(
            "INSERT INTO entries VALUES (NULL, 'default', ?, ?, 1, 1, 556, 100, zeroblob(200), ?)",
            ((key[0] % 3, key, key) for key in keys),
        )
        database.execute("INSERT INTO chunks SELECT id, 0, key, zeroblob(100) FROM entries")


def many_entries(build: Build, daemon: Daemon, scale: Scale) -> Row:
    with contextlib.ExitStack() as running:
        measures = []
        for entries in (scale.entries, scale.entries // 100):
            with Daemon(build.kilnd, daemon.folder / str(entries)) as empty:
                pass
            _fill(empty, entries)
            hits = _SmallHits(running.enter_context(Daemon(build.kilnd, empty.folder)))
            measures.append(hits.latency)
        many, few = _medians(
            scale.turns,
            lambda: measures[0](scale.hits // 4, 50),
            lambda: measures[1](scale.hits // 4, 50),
        )
    title = f"Median with {scale.entries:,} entries, against {scale.entries // 100:,}"
    return Row(title, "ms", many, few, 1.5 * few)


MEASURES = {
    each.__name__: each
    for each in (small_process, large_process, throughput, under_load, many_entries)
}


def run(build: Build, folder: Path, scale: Scale, names: Sequence[str]) -> Iterator[Row]:
    for name in names:
        with Daemon(build.kilnd, folder / name) as daemon:
            yield MEASURES[name](build, daemon, scale)
        shutil.rmtree(folder / name)
