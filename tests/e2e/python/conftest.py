"""These tests import the Python package from the checkout, and it loads the build's libraries."""

import os

import pytest

from harness.build import Build, environment
from harness.daemon import Daemon


@pytest.fixture(scope="session", autouse=True)
def loadable_libraries(build: Build) -> None:
    if build.sanitizer_flags:
        pytest.skip("Python can't load libraries that were built with a sanitizer")


@pytest.fixture(autouse=True)
def shared_server(monkeypatch: pytest.MonkeyPatch, daemon: Daemon) -> None:
    """The package reads this process's environment, so the developer's settings must go."""
    for name in os.environ.keys() - environment().keys() - {"KILN_BUILD"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KILN_SERVER", daemon.address)
