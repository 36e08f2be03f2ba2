"""Chooses a daemon, and makes a blocking call to it in a way that Ctrl-C can end."""

import itertools
import math
import os
import queue
import subprocess
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeVar

from kiln import _native
from kiln._errors import TimedOutError, UnavailableError, UsageError, error_for
from kiln._native import Handle, StrPath

T = TypeVar("T")

# What libkiln's callbacks leave for the calling thread to do. None marks the end of the call.
Events = queue.SimpleQueue[Callable[[], object] | None]

# A private daemon may leave at any moment, when it is idle or another build of kiln replaces it.
_PRIVATE_ATTEMPTS = 3
_MAX_SECONDS = 1e9
# A signal that another thread takes wakes nobody, so the waiting thread looks this often.
_SIGNAL_SECONDS = 0.1


@dataclass(frozen=True)
class Server:
    """A daemon, and how to reach it. What is left out comes from the environment."""

    address: str | None = None
    """HOST:PORT, grpcs://HOST:PORT or unix:PATH. The default is $KILN_SERVER, or a private one."""
    _: KW_ONLY
    token: str | None = field(default=None, repr=False)
    ca: StrPath | None = None
    """A PEM file of the authorities to trust, or "" for the system's."""
    certificate: StrPath | None = None
    """The client's PEM certificate, or "" for none. Without `key`, that is in the same file."""
    key: StrPath | None = None
    retry_seconds: float | None = None
    """How long to keep trying while the daemon is busy, or after it has gone away."""

    def stats(self, *, timeout: float | None = None) -> dict[str, Any]:
        """Return the daemon's version, its counters, its "jobs" and its "recent_failures"."""
        listing = Handle(call(self, _native.stats, timeout), _native.list_free)
        tables = {name: _read_rows(listing, name) for name in ("jobs", "recent_failures")}
        return _read_list(listing) | tables

    def targets(self, *, timeout: float | None = None) -> dict[str, str]:
        """Return the targets that the daemon compiles for, with their descriptions."""
        return _read_list(Handle(call(self, _native.targets, timeout), _native.list_free))

    def stop(self, *, timeout: float | None = None) -> None:
        """End the daemon once its work is done, and wait for that."""
        if _named_address(self):
            call(self, _native.stop, timeout)
        else:
            _command("stop", _deadline(timeout))


def _read_rows(listing: Handle, table: str) -> list[dict[str, Any]]:
    rows = (_native.list_row(listing, table.encode(), i) for i in itertools.count())
    return list(map(_read_list, itertools.takewhile(bool, rows)))


def _read_list(listing: Handle | int) -> dict[str, Any]:
    entries = {}
    for i in range(_native.list_count(listing)):
        text = _native.list_text(listing, i)
        value = _native.list_number(listing, i) if text is None else _native.decode(text)
        entries[_native.decode(_native.list_name(listing, i))] = value
    return entries


def _named_address(server: Server) -> str | None:
    return server.address or os.environ.get("KILN_SERVER")


def _deadline(timeout: float | None) -> float:
    if timeout is not None and not timeout > 0:
        raise UsageError(f"timeout must be a positive number of seconds, not {timeout}")
    return time.monotonic() + (timeout or math.inf)


def _seconds_left(deadline: float) -> float | None:
    return None if deadline == math.inf else max(deadline - time.monotonic(), 0.001)


def _command(name: str, deadline: float) -> str:
    """Run the `kiln` command, which looks after the private daemon, and return its output."""
    try:
        done = subprocess.run(
            [_native.folder() / "kiln", name],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_seconds_left(deadline),
        )
    except subprocess.TimeoutExpired:
        raise TimedOutError("timed out waiting for the private daemon") from None
    if done.returncode != 0:
        message = _native.readable(done.stderr).strip().removeprefix("error: ")
        raise error_for(done.returncode, message or f"kiln {name} ended with {done.returncode}")
    return _native.decode(done.stdout).removesuffix("\n")


def call(
    server: Server,
    perform: Callable[[Handle], T],
    timeout: float | None,
    events: Events | None = None,
) -> T:
    """Return `perform(client)`, which may run again if the private daemon has gone."""
    deadline, events = _deadline(timeout), events or Events()
    if address := _named_address(server):
        return _perform(_open_client(server, address), perform, deadline, events)
    attempts = _PRIVATE_ATTEMPTS
    while True:
        address = _command("start", deadline)
        try:
            return _perform(_open_client(server, address), perform, deadline, events)
        except UnavailableError:
            if not (attempts := attempts - 1):
                raise


def _open_client(server: Server, address: str) -> Handle:
    client = Handle(_native.client_open(_native.encode(address)), _native.client_close)
    if server.token is not None:
        _native.client_set_token(client, _native.encode(server.token))
    _native.client_set_tls(client, *map(_native.encode_optional, _tls_files(server)))
    if server.retry_seconds is not None:
        _native.client_set_patience(client, _milliseconds(server.retry_seconds))
    return client


def _tls_files(server: Server) -> tuple[StrPath | None, ...]:
    """The environment's key belongs to the environment's certificate, and to no other."""
    ca = os.environ.get("KILN_TLS_CA") if server.ca is None else server.ca
    if server.certificate is not None:
        return ca, server.certificate, server.key
    return ca, os.environ.get("KILN_TLS_CERT"), server.key or os.environ.get("KILN_TLS_KEY")


def _milliseconds(seconds: float) -> int:
    return math.ceil(1000 * min(max(seconds, 0), _MAX_SECONDS))


def _perform(client: Handle, perform: Callable[[Handle], T], deadline: float, events: Events) -> T:
    """Python handles no signal while C has the thread, so the call gets a thread of its own."""
    _native.client_set_timeout(client, _milliseconds(_seconds_left(deadline) or 0))
    outcome = Future[T]()

    def work() -> None:
        try:
            outcome.set_result(perform(client))
        except BaseException as error:
            outcome.set_exception(error)
        events.put(None)

    worker = threading.Thread(target=work, name="kiln")
    try:
        worker.start()
        _dispatch(events)
    except BaseException:
        _native.client_cancel(client)
        raise
    finally:
        if worker.ident is not None:
            worker.join()
            client.close()
    return outcome.result()


def _dispatch(events: Events) -> None:
    while True:
        try:
            event = events.get(timeout=_SIGNAL_SECONDS)
        except queue.Empty:
            continue
        if event is None:
            return
        event()
