"""kilnd as a process: its flags, its sockets, its lock and the ways it ends."""

import fcntl
import os
import re
import signal
import socket
import stat
import subprocess

import pytest

from harness.build import TIMEOUT, environment, execute
from harness.daemon import run_kilnd
from harness.http2 import Http2, Kind, framed
from harness.rpc import Code, Rpc, grpc, matmul, message

pytestmark = pytest.mark.threads


@pytest.fixture
def socket_path(tmp_path, monkeypatch):
    """A relative path, because pytest's folders can be too deep for a socket's address."""
    monkeypatch.chdir(tmp_path)
    return "kilnd.sock"


def test_help_and_version(build):
    assert "--cache-dir" in execute(build.kilnd, "--help").stdout
    assert re.fullmatch(r"kilnd \d+\.\d+\.\d+\n", execute(build.kilnd, "--version").stdout)


@pytest.mark.parametrize(
    "flags",
    [
        ["--listen", "7433"],
        ["--listen", "127.0.0.1:65536"],
        ["--listen", "unix:" + "x" * 108],
        ["--cache-size", "10GG"],
        ["--cache-size", "-1"],
        ["--cache-size", "99999999999T"],
        ["--workers", "0"],
        ["--idle-exit", "soon"],
        ["--ready-fd", "99"],
        ["--colour"],
        ["--work", "2"],
        ["--cache-s=1G"],
        ["--allow"],
        ["stray"],
    ],
    ids=lambda flags: " ".join(flags)[:30],
)
def test_wrong_usage_is_named_and_touches_nothing(build, tmp_path, flags):
    assert flags[0].split("=")[0] in run_kilnd(build, tmp_path / "cache", *flags, status=2)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(("size", "expected"), [("5000", 5000), ("3k", 3 << 10), ("2T", 2 << 40)])
def test_cache_size_has_binary_units(start_daemon, size, expected):
    assert Rpc(start_daemon("--cache-size", size)).stats()["cache_limit_bytes"] == expected


def test_it_listens_on_several_addresses(start_daemon, socket_path):
    daemon = start_daemon("--listen", f"unix:{socket_path}")
    assert Rpc(daemon).compile(matmul(), emit="c").cache == "MISS"
    second = daemon.wait_for_log(r"listening on (unix:\S+)")[1]
    assert Rpc(second).compile(matmul(), emit="c").cache == "HIT"
    assert stat.S_IMODE(os.stat(socket_path).st_mode) == 0o600
    daemon.stop()
    assert not os.path.exists(socket_path)


def test_the_ready_descriptor_gets_one_byte_and_is_closed(build, tmp_path, socket_path):
    reading, writing = os.pipe()
    flags = ["--listen", f"unix:{socket_path}", "--cache-dir", tmp_path, "--ready-fd", str(writing)]
    with subprocess.Popen([build.kilnd, *flags], pass_fds=[writing], env=environment()) as process:
        try:
            os.close(writing)
            with os.fdopen(reading, "rb") as pipe, socket.socket(socket.AF_UNIX) as client:
                assert len(pipe.read()) == 1
                client.connect(socket_path)
        finally:
            process.terminate()
    assert process.returncode == 0


def test_a_second_daemon_on_the_folder_is_told_of_the_first(build, start_daemon):
    first = start_daemon()
    refusal = run_kilnd(build, first.cache_dir, status=3)
    assert f"pid {first.process.pid}" in refusal
    assert first.address in refusal
    assert Rpc(first).compile(matmul(), emit="c").files


def test_a_stale_socket_is_replaced_but_never_a_live_one(
    build, start_daemon, tmp_path, socket_path
):
    address = f"unix:{socket_path}"
    first = start_daemon(listen=address)
    assert "in use" in run_kilnd(build, tmp_path, listen=address, status=3)
    assert Rpc(first).stats()

    first.kill()
    assert os.path.exists(socket_path)
    assert Rpc(start_daemon(listen=address, folder=first.folder)).stats()


def test_a_file_in_the_sockets_place_is_kept(build, tmp_path, socket_path):
    (tmp_path / socket_path).write_text("precious")
    run_kilnd(build, tmp_path, listen=f"unix:{socket_path}", status=3)
    assert (tmp_path / socket_path).read_text() == "precious"


def test_a_taken_port_or_an_unusable_folder_is_named(build, daemon, tmp_path):
    assert daemon.address in run_kilnd(build, tmp_path, listen=daemon.address, status=3)
    (tmp_path / "file").touch()
    assert "file/cache" in run_kilnd(build, tmp_path / "file/cache", status=4)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_running_and_queued_work_finish(start_daemon, gate, number):
    daemon = start_daemon("--cc", gate.compiler, "--workers", 1)
    rpc = Rpc(daemon)
    watch = rpc.method("grpc.health.v1.Health.Watch")(message("grpc.health.v1.HealthCheckRequest"))
    assert next(watch).status == 1
    gate.close()
    exchanges = [rpc.begin(matmul(seed)) for seed in (1, 2)]
    rpc.wait_for(compiles_running=1, compiles_queued=1)

    daemon.process.send_signal(number)
    assert next(watch).status == 2
    daemon.wait_for_log("stopping")
    with pytest.raises(grpc.RpcError) as refusal:
        Rpc(daemon).stats()
    assert refusal.value.code() == Code.UNAVAILABLE

    gate.open()
    assert [len(exchange.finish().files) for exchange in exchanges] == [2, 2]
    assert daemon.process.wait(TIMEOUT) == 0
    assert {path.name for path in daemon.cache_dir.iterdir()} == {"cache.db", "kilnd.lock"}
    assert Rpc(start_daemon(folder=daemon.folder)).stats()["cache_artifacts"] == 2


def test_a_second_signal_abandons_running_work(start_daemon, gate):
    daemon = start_daemon("--cc", gate.compiler, "--workers", 1)
    gate.close()
    rpc = Rpc(daemon)
    exchange = rpc.begin(matmul())
    gate.wait_for_held(1)
    daemon.process.terminate()
    daemon.wait_for_log("stopping")
    daemon.stop()
    assert exchange.finish().code == Code.UNAVAILABLE
    gate.wait_for_held(0)


def test_the_connection_that_asked_for_stop_closes_last(start_daemon, gate, socket_path):
    daemon = start_daemon("--cc", gate.compiler, listen=f"unix:{socket_path}")
    rpc = Rpc(daemon)
    gate.close()
    exchange = rpc.begin(matmul())
    rpc.wait_for(compiles_running=1)
    with Http2(daemon) as connection, (daemon.cache_dir / "kilnd.lock").open() as lock:
        stream = connection.open("/kiln.v1.Compiler/Stop")
        connection.write(stream, framed(b""), end=True)
        assert connection.response(stream)[0]["grpc-status"] == "0"
        gate.open()
        assert list(connection.frames())
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert not (daemon.cache_dir / "cache.db-wal").exists()
        assert not os.path.exists(socket_path)
    assert exchange.finish().files
    assert daemon.process.wait(TIMEOUT) == 0


def test_it_leaves_when_idle(start_daemon):
    daemon = start_daemon("--idle-exit", 1)
    assert daemon.process.wait(TIMEOUT) == 0
    assert "stopping: idle" in daemon.log


def test_a_call_keeps_it_from_idling_but_a_connection_does_not(start_daemon):
    daemon = start_daemon("--idle-exit", 3)
    with Http2(daemon) as connection:
        connection.open("/kiln.v1.Compiler/Compile", {"grpc-timeout": "4S"})
        first = next(
            each for each in connection.frames() if each.kind in (Kind.GOAWAY, Kind.HEADERS)
        )
        assert first.headers.get("grpc-status") == "4", "it began to stop during the call"
        assert daemon.process.wait(TIMEOUT) == 0
