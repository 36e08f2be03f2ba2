"""Finds the programs of a Meson build, and runs programs so that no sanitizer report is missed."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SOURCE_ROOT = Path(__file__).resolve().parents[3]
TIMEOUT = 600  # seconds; it only turns a hang into a failure

Argument = str | int | Path
Completed = subprocess.CompletedProcess[str]

# A sanitizer's usual status is 1, which would pass for a refusal.
_SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "exitcode=99:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "exitcode=99:halt_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": "exitcode=99:halt_on_error=1:allocator_may_return_null=1",
}
_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|:\d+: runtime error: ")


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return a child's environment, without the developer's own settings and credentials."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("KILN_", "AWS_"))
    }
    return {**inherited, **_SANITIZER_OPTIONS, **(extra or {})}


def assert_no_sanitizer_report(log: str) -> None:
    assert not _SANITIZER_REPORT.search(log), log


def execute(
    *command: Argument,
    status: int | None = 0,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Completed:
    """Run a program to its end, and assert its exit status unless `status` is None."""
    result = subprocess.run(
        [str(word) for word in command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="backslashreplace",
        env=environment(env),
        cwd=cwd,
        timeout=TIMEOUT,
        check=False,
    )
    assert_no_sanitizer_report(result.stderr)
    assert status in (None, result.returncode), (
        f"{' '.join(result.args)} ended with {result.returncode}, not {status}:\n{result.stderr}"
    )
    return result


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def write_script(path: Path, commands: str) -> Path:
    """Write a shell script. An old one is replaced as a package manager would do it."""
    path.parent.mkdir(exist_ok=True)
    new = path.with_name(f"{path.name}.new")
    new.write_text(f"#!/bin/sh\n{commands}\n")
    new.chmod(0o755)
    return new.replace(path)


@dataclass(frozen=True)
class Build:
    """A Meson build folder."""

    folder: Path

    @classmethod
    def from_environment(cls) -> "Build":
        return cls(Path(os.environ.get("KILN_BUILD", SOURCE_ROOT / "build")).resolve())

    @property
    def kiln(self) -> Path:
        return self.program("kiln")

    @property
    def kilnd(self) -> Path:
        return self.program("kilnd")

    @property
    def sanitizer_flags(self) -> list[str]:
        """The flags that a program needs to link this build's libraries."""
        sanitizers = self._option("b_sanitize")
        return [] if sanitizers == "none" else [f"-fsanitize={sanitizers}"]

    def program(self, name: str) -> Path:
        for target in self._introspect("targets"):
            path = Path(target["filename"][0])
            if target["type"] == "executable" and path.name == name:
                return path
        raise FileNotFoundError(f"the build in {self.folder} has no program '{name}'")

    def install(self, destination: Path) -> Path:
        """Install below `destination`, and return the folder that stands for the prefix."""
        execute("meson", "install", "--no-rebuild", "-C", self.folder, "--destdir", destination)
        return destination / self._option("prefix").lstrip("/")

    def _option(self, name: str) -> str:
        return next(str(o["value"]) for o in self._introspect("buildoptions") if o["name"] == name)

    def _introspect(self, topic: str) -> Any:
        path = self.folder / "meson-info" / f"intro-{topic}.json"
        if not path.exists():
            raise FileNotFoundError(f"{self.folder} is not a Meson build folder; set KILN_BUILD")
        return json.loads(path.read_text())
