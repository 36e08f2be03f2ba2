"""Running the daemon: its configuration file, log, metrics, readiness and sandbox."""

import ctypes
import fcntl
import json
import socket
import subprocess
import urllib.error
from datetime import datetime

import pytest

from harness.build import TIMEOUT, environment, execute, wait_until, write_script
from harness.daemon import fetch
from harness.rpc import Code, Rpc, matmul, message
from harness.toolchain import require

pytestmark = pytest.mark.threads


def test_flags_win_over_the_file_whose_paths_are_its_own(start_daemon, tmp_path):
    (tmp_path / "my tokens").write_text("ops * admin token:0123456789#abcdef\n")
    (tmp_path / "kilnd.conf").write_bytes(
        b'\xef\xbb\xbf# the farm\r\n\r\ncache-size=3M # for now\r\n\ttokens = "my tokens"\r\n'
        b"workers = 7\r\nlisten = unix:unused.sock\r\nallow-unauthenticated = false"
    )
    daemon = start_daemon("--workers", 3, "--config", tmp_path / "kilnd.conf")
    stats = Rpc(daemon, "0123456789#abcdef").stats()
    assert (stats["cache_limit_bytes"], stats["workers"]) == (3 << 20, 3)
    assert "unused.sock" not in daemon.log


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("cache-sise = 1G", "cache-sise: there is no such setting"),
        ("cache-size = 1 G", "cache-size: expected a size"),
        ("workers = 2", "workers: an earlier line"),
        ("max-nesting = 65", "max-nesting: expected 1 to 64"),
        ("idle-timeout = 0", "idle-timeout: expected a time"),
        ("log-format = xml", "log-format: expected text|json"),
        ("[limits]", "expected NAME = VALUE"),
        ("cc =", "cc: expected a program"),
        ("cc = a\0b", "this is not UTF-8"),
        ("cc = " + "x" * 9000, "the line is too long"),
    ],
    ids=lambda value: ascii(value[:16]),
)
def test_a_fault_in_the_file_has_its_line_number(build, tmp_path, line, expected):
    (tmp_path / "kilnd.conf").write_text(f"workers = 1\n\n{line}\n")
    refusal = execute(build.kilnd, "--config", "kilnd.conf", cwd=tmp_path, status=2)
    assert f"kilnd.conf:3: {expected}" in refusal.stderr


def test_json_lines_follow_a_request_by_its_id(start_daemon):
    daemon = start_daemon("--log-format", "json")
    rpc = Rpc(daemon)
    rpc.metadata = [("x-request-id", "build-17")]
    exchange = rpc.begin(matmul(), emit="c")
    assert ("x-request-id", "build-17") in exchange.call.initial_metadata()
    key = exchange.finish().artifact.key.hex()
    hostile = 'x"\\ \x1b[2J é' * 10
    complaint = Rpc(daemon).compile(matmul(), **{hostile: ""}).details
    daemon.stop()

    events = [json.loads(line) for line in daemon.log.splitlines()]
    assert all(datetime.fromisoformat(event["time"]).tzinfo for event in events)
    compiled, ended = (event for event in events if event.get("request") == "build-17")
    assert (compiled["message"], ended["cache"]) == ("compiled", "miss")
    assert compiled["key"] == ended["key"] == key[:16]
    (failed,) = (event for event in events if event["level"] == "warning")
    assert (failed["status"], failed["error"]) == ("INVALID_ARGUMENT", complaint)


def test_a_log_that_nobody_reads_holds_nothing_up(build, tmp_path):
    command = [build.kilnd, "--listen", "127.0.0.1:0", "--cache-dir", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=environment()) as process:
        try:
            rpc = Rpc(process.stderr.readline().split()[-1].decode())
            fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            wait_until(lambda: rpc.compile(b"junk").errors and rpc.stats()["dropped_log_lines"])
        finally:
            process.terminate()
        assert process.wait(TIMEOUT) == 0


@pytest.fixture
def metrics(start_daemon):
    """Those of a daemon that has had a miss, two hits and a refusal."""
    daemon = start_daemon("--metrics-listen", "127.0.0.1:0")
    for model in (matmul(), matmul(), matmul(), b"junk"):
        Rpc(daemon).compile(model, emit="c")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(daemon.metrics_port, "/metricsx")
    return fetch(daemon.metrics_port, "/metrics")


def test_metrics_count_what_happened(metrics):
    values = dict(line.split() for line in metrics.splitlines() if line[0] != "#")
    expected = {
        "kiln_hits_total": "2",
        "kiln_misses_total": "1",
        "kiln_cache_artifacts": "1",
        'kiln_calls_total{status="INVALID_ARGUMENT"}': "1",
        'kiln_hit_duration_seconds_bucket{le="+Inf"}': "2",
        "kiln_compile_duration_seconds_count": "1",
    }
    assert expected.items() <= values.items()


def test_promtool_passes_the_metrics(metrics):
    require("promtool")
    subprocess.run(["promtool", "check", "metrics"], input=metrics.encode(), check=True)


def test_systemd_hears_of_readiness_and_health_withdraws_before_the_sockets(start_daemon):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(TIMEOUT)
        env = {"NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode()}
        daemon = start_daemon("--drain-delay", "1h", env=env)
        assert systemd.recv(100) == b"READY=1"
        daemon.process.terminate()
        assert systemd.recv(100) == b"STOPPING=1"
    rpc = Rpc(daemon)
    check = rpc.method("grpc.health.v1.Health.Check")
    health = check(message("grpc.health.v1.HealthCheckRequest"))
    assert health.status == health.NOT_SERVING
    assert rpc.compile(matmul(), emit="c").files


def test_plain_http_tells_of_draining(start_daemon):
    daemon = start_daemon("--metrics-listen", "127.0.0.1:0", "--drain-delay", "1h")
    assert fetch(daemon.metrics_port, "/health") == "SERVING\n"
    daemon.process.terminate()
    daemon.wait_for_log("withdrawing")
    with pytest.raises(urllib.error.HTTPError, match="503"):
        fetch(daemon.metrics_port, "/health")


def test_children_die_with_a_killed_daemon(start_daemon, gate):
    daemon = start_daemon("--cc", gate.compiler, "--workers", 1)
    gate.close()
    exchange = Rpc(daemon).begin(matmul())
    gate.wait_for_held(1)
    daemon.kill()
    gate.wait_for_held(0)
    assert exchange.finish().code == Code.UNAVAILABLE


def compiler_report(start_daemon, tmp_path, commands, *flags):
    """Return what a C compiler prints that runs these commands in place of a compile."""
    compiler = tmp_path / "cc"
    fault = f'case " $* " in *" -c "*) {commands}; exit 1;; esac'
    write_script(compiler, f'{fault}\nexec cc "$@"')
    return Rpc(start_daemon("--cc", compiler, *flags)).compile(matmul()).errors


def test_the_compiler_runs_under_resource_limits(start_daemon, tmp_path):
    flags = ("--max-compile-memory", "1G", "--max-compile-time", "1000")
    report = compiler_report(start_daemon, tmp_path, "ulimit -d; ulimit -t; ulimit -c", *flags)
    assert report.split()[-3:] == [str(1 << 20), "1000", "0"]


def landlock_version():
    create_ruleset, ask_version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), ask_version)


@pytest.mark.skipif(landlock_version() < 1, reason="this kernel offers no Landlock")
@pytest.mark.parametrize(("mode", "expected"), [("on", ["own"]), ("off", ["own", "read", "wrote"])])
def test_the_sandbox_keeps_the_compiler_to_its_folder(start_daemon, tmp_path, mode, expected):
    tries = {"own": "touch here", "read": "cat ../kilnd.lock", "wrote": f"touch {tmp_path}/there"}
    commands = "; ".join(f"{line} >/dev/null 2>&1 && echo {word}" for word, line in tries.items())
    report = compiler_report(start_daemon, tmp_path, commands, "--sandbox", mode)
    assert report.splitlines()[1:] == expected


@pytest.mark.skipif(landlock_version() < 1, reason="this kernel offers no Landlock")
@pytest.mark.parametrize("compiler", ["/usr/bin/gcc", "/usr/bin/clang"])
def test_the_usual_compilers_are_confined_and_give_the_same_bytes(start_daemon, compiler):
    confined, free = (start_daemon("--cc", compiler, "--sandbox", mode) for mode in ("auto", "off"))
    assert Rpc(confined).compile(matmul()).files == Rpc(free).compile(matmul()).files
    assert "runs in a sandbox" in confined.log
