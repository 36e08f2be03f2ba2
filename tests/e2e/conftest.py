"""The fixtures that every end-to-end test can ask for."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.build import Argument, Build
from harness.client import Kiln
from harness.daemon import Daemon
from harness.gate import Gate
from harness.scripted_daemon import ScriptedDaemon
from harness.stores import ScriptedStore


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    """Mark as `threads` each test that is about a daemon, rather than compiling through one."""
    for item in items:
        fixtures = set(item.fixturenames)
        if "start_daemon" in fixtures or ("daemon" in fixtures and "kiln" not in fixtures):
            item.add_marker(pytest.mark.threads)


@pytest.fixture(scope="session")
def build() -> Build:
    return Build.from_environment()


@pytest.fixture(scope="session")
def prefix(build: Build, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """An installation of the build."""
    return build.install(tmp_path_factory.mktemp("installed"))


@pytest.fixture(scope="session")
def daemon(build: Build, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Daemon]:
    """The daemon that tests share when they don't care what its cache holds."""
    with Daemon(build.kilnd, tmp_path_factory.mktemp("daemon")) as shared:
        yield shared


@pytest.fixture
def start_daemon(
    build: Build, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., Daemon]]:
    """Starts daemons for one test. Each has an empty cache, unless given an earlier `folder`."""
    with ExitStack() as running:

        def start(
            *flags: Argument,
            folder: Path | None = None,
            listen: str = "127.0.0.1:0",
            env: Mapping[str, str] | None = None,
        ) -> Daemon:
            folder = folder or tmp_path_factory.mktemp("daemon")
            started = Daemon(build.kilnd, folder, *flags, listen=listen, env=env)
            return running.enter_context(started)

        yield start


@pytest.fixture
def connect(build: Build, tmp_path: Path) -> Callable[[Daemon], Kiln]:
    """Makes a client of any daemon."""
    return lambda daemon: Kiln(build.kiln, daemon.address, tmp_path)


@pytest.fixture
def kiln(connect: Callable[[Daemon], Kiln], daemon: Daemon) -> Kiln:
    """A client of the shared daemon."""
    return connect(daemon)


@pytest.fixture
def gate(start_daemon: Callable[..., Daemon], tmp_path: Path) -> Iterator[Gate]:
    """It depends on `start_daemon`, so that it opens before those daemons have to stop."""
    made = Gate(tmp_path / "gate")
    yield made
    made.open()


@pytest.fixture
def scripted() -> Iterator[ScriptedDaemon]:
    with ScriptedDaemon() as server:
        yield server


@pytest.fixture
def store() -> Iterator[ScriptedStore]:
    """An empty shared cache."""
    with ScriptedStore() as running:
        yield running


@pytest.fixture(scope="session")
def grpcurl() -> Path:
    program = shutil.which("grpcurl")
    if program is None:
        pytest.skip("grpcurl is not on PATH, and Debian 12 has no package of it")
    return Path(program)


@pytest.fixture(scope="session")
def corpus() -> Path:
    return _folder_from("KILN_CORPUS", "the corpus, which holds models/ and cases/")


@pytest.fixture(scope="session")
def suite() -> Path:
    return _folder_from("KILN_SUITE", "a folder that tests/suite/export.sh filled")


def _folder_from(variable: str, description: str) -> Path:
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {description}")
    return Path(os.environ[variable]).resolve(strict=True)
