"""Starts a kilnd for a test, and checks that it ends cleanly."""

import contextlib
import re
import sqlite3
import subprocess
import time
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from harness.build import TIMEOUT, Argument, Build, assert_no_sanitizer_report, environment, execute

SCHEMA = 1  # the version of the cache.db that it writes

_STOP_TIMEOUT = 120  # seconds; a draining daemon waits 30 for a silent client


class Daemon:
    """A running kilnd, with its cache and log in `folder`. A later one may reuse the folder."""

    def __init__(
        self,
        program: Path,
        folder: Path,
        *flags: Argument,
        listen: str = "127.0.0.1:0",
        env: Mapping[str, str] | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.cache_dir = folder / "cache"
        self.database = self.cache_dir / "cache.db"
        self._log_path = folder / "kilnd.log"
        self._ended = False
        command = [program, "--listen", listen, "--cache-dir", self.cache_dir, *flags]
        with self._log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment(env),
            )
        try:
            self.address = self.wait_for_log(r"listening on ([^\s\"]+)[\s\"]")[1]
        except BaseException:
            self.kill()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def log(self) -> str:
        return self._log_path.read_text(errors="backslashreplace")

    @property
    def peak_memory(self) -> int:
        """The most bytes that have been resident."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])

    @property
    def metrics_port(self) -> int:
        """That of `--metrics-listen`."""
        return int(self.wait_for_log(r"serving metrics on \S+:(\d+)\s")[1])

    @property
    def scratch_folders(self) -> list[Path]:
        return list(self.cache_dir.glob("kiln-scratch-*"))

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        deadline = time.monotonic() + TIMEOUT
        while True:
            running = self.process.poll() is None
            if match := re.search(pattern, self.log):
                return match
            assert running and time.monotonic() < deadline, f"no {pattern!r} in:\n{self.log}"
            time.sleep(0.005)

    def stop(self) -> None:
        """Send SIGTERM, and assert a clean end. Later calls do nothing."""
        if self._ended:
            return
        self.process.terminate()
        try:
            status = self.process.wait(_STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"kilnd did not stop:\n{self.log}") from None
        finally:
            self.kill()
        assert status == 0, f"kilnd ended with {status}:\n{self.log}"

    def kill(self) -> None:
        """End it as a crash would."""
        self._ended = True
        self.process.kill()
        self.process.wait()
        assert_no_sanitizer_report(self.log)


def run_kilnd(
    build: Build,
    cache_dir: Path,
    *flags: Argument,
    status: int,
    listen: str = "127.0.0.1:0",
    env: Mapping[str, str] | None = None,
) -> str:
    """Run a kilnd that refuses to start, or only checks its settings, and return what it says."""
    command = (build.kilnd, "--listen", listen, "--cache-dir", cache_dir, *flags)
    return execute(*command, status=status, env=env).stderr


def run_sql(path: Path, statement: str) -> list[Any]:
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def fetch(port: int, path: str) -> str:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=TIMEOUT) as response:
        return str(response.read().decode())
