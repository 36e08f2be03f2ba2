"""Fails each allocation of `kiln` and `kilnd` in turn: the result is right, or a clear error."""

import itertools
import shutil
import struct
from subprocess import PIPE, Popen

import pytest

from harness.build import assert_no_sanitizer_report, environment, execute
from harness.models import normal, parse, random_inputs
from harness.rpc import Rpc
from harness.toolchain import PROGRAMS, WARNINGS

MODEL = parse("(float[n,4] x) => (float[n,3] y) { t = MatMul(x, w) y = Relu(t) }", w=normal(4, 3))
COUNTDOWN_SIZE = 16384
OPTIONS = ("--dim", "n=1..4", "--target", "generic")


class Allocator:
    """Steers programs/failing_allocator.c."""

    def __init__(self, library, countdown):
        self._countdown = countdown
        countdown.write_bytes(bytes(COUNTDOWN_SIZE))
        unordered = f"{environment()['ASAN_OPTIONS']}:verify_asan_link_order=0"
        self.env = {"LD_PRELOAD": library, "COUNTDOWN": str(countdown), "ASAN_OPTIONS": unordered}

    def each_failure(self, prepare=lambda: None):
        """Arm the next allocation for each round, until one passes without getting that far."""
        for position in itertools.count(1):
            prepare()
            self._exchange(position)
            yield position
            if self._exchange(0) > 0:
                assert position > 3, "allocations have stopped"
                return

    def _exchange(self, count):
        with self._countdown.open("r+b", buffering=0) as file:
            [left] = struct.unpack("q", file.read(8))
            file.seek(0)
            file.write(struct.pack("q", count).ljust(COUNTDOWN_SIZE, b"\0"))
        return left


@pytest.fixture
def allocator(build, tmp_path):
    if "-fsanitize=thread" in build.sanitizer_flags:
        pytest.skip("ThreadSanitizer must be the first to see each allocation")
    source, library = PROGRAMS / "failing_allocator.c", tmp_path / "fail.so"
    execute("cc", "-shared", "-fPIC", "-D_GNU_SOURCE", *WARNINGS, source, "-o", library)
    return Allocator(str(library), tmp_path / "countdown")


def outcome(kiln, *command, env=None):
    """Return what the command printed and wrote below `out`, or None if it said why it couldn't."""
    shutil.rmtree(out := kiln.folder / "out", ignore_errors=True)
    result = kiln(*command, status=None, env=env)
    files = {path.name: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    if result.returncode == 0:
        return result.stdout, files
    assert result.returncode in (1, 3, 4), result.stderr
    assert "memory" in result.stderr or result.returncode == 3, result.stderr
    assert not files
    return None


def commands(kiln):
    path = kiln.save(MODEL)
    description = kiln.folder / "npu.backend"
    description.write_text("kiln_backend 1 name npu pattern p { step: MatMul }")
    return {
        "compile": ("compile", path, *OPTIONS, "-o", "out/model.so"),
        "source": ("compile", path, *OPTIONS, "--backend", description, "--emit", "c", "-o", "out"),
        "check": ("check", path, *OPTIONS),
        "hash": ("hash", path),
        "targets": ("targets",),
    }


@pytest.mark.parametrize("name", ["compile", "source", "check", "hash", "targets", "run"])
def test_client(kiln, allocator, name):
    if name == "run":
        inputs = kiln.save_inputs(random_inputs(MODEL, n=2))
        command = ("run", kiln.compile(MODEL, *OPTIONS).path, *inputs, "--threads", 2, "-o", "out")
    else:
        command = commands(kiln)[name]
    expected = outcome(kiln, *command)
    assert expected
    for _ in allocator.each_failure():
        assert outcome(kiln, *command, env=allocator.env) in (None, expected)


@pytest.mark.parametrize("name", ["compile", "check", "hash", "targets"])
def test_daemon_answering_without_a_compile(start_daemon, connect, allocator, name):
    kiln = connect(start_daemon(env=allocator.env))
    command = commands(kiln)[name]
    expected = outcome(kiln, *command)
    for _ in allocator.each_failure():
        assert outcome(kiln, *command) in (None, expected)
    assert expected and outcome(kiln, *command) == expected


@pytest.mark.parametrize("name", ["source", pytest.param("compile", marks=pytest.mark.heavy)])
def test_daemon_compiling(start_daemon, connect, kiln, allocator, name):
    """Each round has a new key."""
    failing = connect(start_daemon(env=allocator.env))
    command, outcomes = commands(kiln)[name], {}
    for position in allocator.each_failure():
        outcomes[position] = outcome(failing, *command, "--name", f"m{position}")
    assert None in outcomes.values()
    for position, first in outcomes.items():
        if name == "compile" and not first and position % 8:  # each takes the C compiler's time
            continue
        again = (*command, "--name", f"m{position}")
        expected = outcome(kiln, *again)
        assert expected and first in (None, expected)
        assert outcome(failing, *again) == expected


@pytest.fixture
def bucket(store):
    """The flags and the variables that put a daemon in front of an empty bucket."""
    secrets = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    variables = {"AWS_ENDPOINT_URL": store.url, **dict.fromkeys(secrets, "secret")}
    return ("--shared-cache", "s3://models", "--shared-cache-timeout", "10m"), variables


def test_daemon_starting(build, allocator, bucket, tmp_path):
    flags, variables = bucket
    (tmp_path / "tokens").write_text("builder vision compile token:0123456789abcdef\n")
    flags += ("--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--tokens", "tokens")
    command = [build.kilnd, *flags, "--cache-dir", "cache", "--ready-fd", "1"]
    env, pipes = environment(allocator.env | variables), {"stdout": PIPE, "stderr": PIPE}
    for _ in allocator.each_failure():
        with Popen(command, cwd=tmp_path, env=env, text=True, **pipes) as daemon:
            if is_ready := daemon.stdout.readline():
                daemon.terminate()
            log = daemon.stderr.read()
        assert_no_sanitizer_report(log)
        assert daemon.returncode in ((0,) if is_ready else (2, 4)), log
        assert is_ready or "memory" in log, log


@pytest.mark.parametrize("kind", ["artifact", pytest.param("kernels", marks=pytest.mark.heavy)])
def test_daemon_reading_a_shared_cache(start_daemon, connect, kiln, allocator, bucket, kind):
    flags, variables = bucket
    command = commands(kiln)["compile"]
    writer = start_daemon(*flags, env=variables)
    connect(writer)(*command, *["--name", "other"] * (kind == "kernels"))
    writer.stop()
    expected = outcome(kiln, *command)
    reader = start_daemon(*flags, "--shared-cache-mode", "read-only", env=allocator.env | variables)
    failing = connect(reader)
    assert expected and outcome(failing, *command) == expected
    counts = Rpc(reader).stats()
    assert (counts["shared_hits"], counts["kernels_compiled"]) == (kind == "artifact", 0)
    for _ in allocator.each_failure(lambda: failing("cache", "clear")):
        assert outcome(failing, *command) in (None, expected)
    assert outcome(failing, *command) == expected


def test_daemon_writing_a_shared_cache(start_daemon, connect, kiln, allocator, bucket):
    """Each round has a new key, and another daemon then reads what has been written."""
    flags, variables = bucket
    writer = start_daemon(*flags, env=allocator.env | variables)
    command, names = commands(kiln)["source"], []
    rpc = Rpc(writer)
    for position in allocator.each_failure(lambda: rpc.wait_for(shared_writes_pending=0)):
        names.append(f"m{position}")
        outcome(connect(writer), *command, "--name", names[-1])
    assert rpc.stats()["shared_writes_dropped"] > 0
    writer.stop()
    reader = start_daemon(*flags, env=variables)
    for name in names:
        expected = outcome(kiln, *command, "--name", name)
        assert expected and outcome(connect(reader), *command, "--name", name) == expected
    counts = Rpc(reader).stats()
    assert counts["shared_hits"] > 0 and counts["shared_errors"] == 0
