"""Fails each allocation of `kiln` and `kilnd` in turn: the result is right, or a clear error."""

import itertools
import shutil
import struct

import pytest

from harness.build import SOURCE_ROOT, environment, execute
from harness.models import normal, parse, random_inputs
from harness.toolchain import WARNINGS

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

    def each_failure(self):
        """Arm the next allocation for each round, until one passes without getting that far."""
        for position in itertools.count(1):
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
    source, library = SOURCE_ROOT / "tests/e2e/programs/failing_allocator.c", tmp_path / "fail.so"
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


@pytest.mark.parametrize("name", ["compile", "hash", "targets"])
def test_daemon_answering_from_its_cache(start_daemon, connect, allocator, name):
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
