"""Kills a daemon at random moments under load, and checks what the next one finds."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from farm.calls import begin, digests, finish, processes_in, request_body
from harness.build import Build, execute, wait_until
from harness.daemon import Daemon
from harness.http2 import Http2
from harness.rpc import Answer, matmul


@dataclass(frozen=True)
class Acknowledged:
    question: bytes  # which asks for the artifact's files
    short_question: bytes  # which holds them already
    digests: list[bytes]


@dataclass
class Findings:
    artifacts: int = 0
    rounds_with_scratch: int = 0  # in which the kill cut a compile short


def _compile_until_killed(
    connection: Http2, emit: str, seed: int, progress: threading.Semaphore
) -> list[Acknowledged]:
    generator = random.Random(seed)
    acknowledged: list[Acknowledged] = []
    while True:
        # One in ten takes several transactions to store, and binaries need new kernels.
        rows = 320 if generator.random() < 0.1 else 4
        columns = generator.randrange(8, 64) if emit == "so" else rows
        model = matmul(generator.getrandbits(60), rows, columns)
        body = request_body(model, emit, upload=True)
        try:
            answer = finish(connection, begin(connection, body))
        except Exception:  # the connection may be cut within any frame
            return acknowledged
        progress.release()
        held = digests(answer)
        questions = (request_body(model, emit, upload=False, held=each) for each in ((), held))
        acknowledged.append(Acknowledged(next(questions), next(questions), held))


def _kill_under_load(daemon: Daemon, generator: random.Random) -> list[Acknowledged]:
    forms, seconds = generator.choice([(("c", "c", "so"), 0.02)] * 3 + [(("so", "so"), 0.6)])
    progress = threading.Semaphore(0)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as threads:
        loads = [
            threads.submit(
                _compile_until_killed,
                stack.enter_context(Http2(daemon)),
                emit,
                generator.getrandbits(60),
                progress,
            )
            for emit in forms
        ]
        for _ in range(generator.randrange(6) if "c" in forms else 0):
            progress.acquire(timeout=10)
        time.sleep(generator.uniform(0, seconds))
        assert daemon.process.poll() is None, daemon.log
        daemon.kill()
        return [each for load in loads for each in load.result()]


def _assert_hit(answer: Answer, expected: Acknowledged) -> None:
    assert (answer.cache, digests(answer)) == ("HIT", expected.digests)


def _check(build: Build, daemon: Daemon, old: list[Acknowledged], new: list[Acknowledged]) -> None:
    """New artifacts are downloaded. For old ones, verify has just read every byte."""
    names = {path.name for path in daemon.cache_dir.iterdir()}
    assert names <= {"cache.db", "cache.db-wal", "cache.db-shm", "kilnd.lock"}, names
    execute(build.kiln, "cache", "verify", "--server", daemon.address)
    with Http2(daemon) as connection:
        for each in old:
            _assert_hit(finish(connection, begin(connection, each.short_question)), each)
        for each in new:
            answer = finish(connection, begin(connection, each.question))
            _assert_hit(answer, each)
            assert len(answer.files) == len(each.digests)


def run(build: Build, folder: Path, rounds: int, seed: int) -> Findings:
    generator, findings = random.Random(seed), Findings()
    old: list[Acknowledged] = []
    new: list[Acknowledged] = []
    for left in range(rounds, -1, -1):
        with Daemon(build.kilnd, folder) as daemon:
            _check(build, daemon, old, new)
            old += new
            if left:
                new = _kill_under_load(daemon, generator)
                wait_until(lambda: not processes_in(folder.resolve()))
                findings.rounds_with_scratch += bool(daemon.scratch_folders)
    with Daemon(build.kilnd, folder) as daemon:
        _check(build, daemon, [], old)
    findings.artifacts = len(old)
    return findings
