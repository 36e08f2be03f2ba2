"""The `kiln` command's usage and help, and its commands against a real daemon."""

import json
import re
import socket

import pytest

from harness.build import TIMEOUT, execute
from harness.client import Kiln
from harness.models import dense

COMMANDS = [
    "compile",
    "run",
    "bench",
    "check",
    "analyze",
    "profile",
    "diff",
    "hash",
    "link",
    "resolve",
    "convert",
    "stats",
    "cache",
    "targets",
    "start",
    "stop",
]


@pytest.fixture
def alone(build, tmp_path):
    """A client whose daemon doesn't exist."""
    (tmp_path / "m.onnx").write_bytes(b"model")
    return Kiln(build.kiln, "unix:nobody.sock", tmp_path)


def test_version_and_overview(alone):
    assert re.fullmatch(r"kiln \d+\.\d+\.\d+\n", alone("--version").stdout)
    overview = alone("--help").stdout
    assert re.findall(r"^  (\w+)  +\w", overview, re.MULTILINE) == COMMANDS
    assert alone(status=2).stderr == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_that_parse(alone, command):
    text = alone(command, "--help").stdout
    assert alone("help", command).stdout == text
    assert max(map(len, text.splitlines())) <= 100
    examples = re.findall(rf"^  kiln ({command}[^&\n]*)", text.split("Examples:")[1], re.MULTILINE)
    assert examples
    for example in examples:
        words = re.sub(r"--server \S+", "", example).split()
        assert not any(word.startswith("/") for word in words), "it would leave the test's folder"
        assert alone(*words, status=None).returncode in (1, 3)  # its files and daemon are missing


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("complie", "unknown command 'complie'"),
        ("--verbose", "unknown flag '--verbose'"),
        ("compile", "MODEL is missing"),
        ("compile m.onnx", "-o OUT is missing"),
        ("compile m.onnx -o", "--output needs a value"),
        ("compile m.onnx -o --json", "--output needs a value"),
        ("compile m.onnx -o -", "write ./-"),
        ("analyze m.onnx -o cost.json", "add --format table|csv|jsonl"),
        ("compile m.onnx other.onnx -o a.so", "unexpected argument 'other.onnx'"),
        ("compile m.onnx -o a.so --js", "unknown flag '--js'"),
        ("compile m.onnx -o a.so --json=yes", "takes no value"),
        ("compile m.onnx -o a.so --emit exe", "so, a or c"),
        ("analyze m.onnx --emit exe", "so, a or c"),
        ("compile m.onnx -o a.so --dim seq", "seq=1..512"),
        ("compile m.onnx -o a.so --dim =1", "--dim"),
        ("compile m.onnx -o a.so --dim seq=1..", "--dim"),
        ("compile m.onnx -o a.so --dim seq=-1", "--dim"),
        ("compile m.onnx -o a.so --dim seq=1x2", "--dim"),
        ("compile m.onnx -o a.so --dim seq=99999999999999999999", "--dim"),
        ("compile m.onnx -o a.so --shape x=1,3", "x=1x3x48x192"),
        ("compile m.onnx -o a.so --shape x=1x", "--shape"),
        ("compile m.onnx -o a.so --bind sr", "sr=16000"),
        ("compile m.onnx -o a.so --bind sr=", "--bind"),
        ("compile m.onnx -o a.so --timeout 0", "seconds"),
        ("compile m.onnx -o a.so --timeout nan", "seconds"),
        ("stats --server nowhere", "HOST:PORT"),
        ("stats extra", "unexpected argument"),
        ("run a.so -o out --format csv", "npy or pb"),
        ("run a.so -o out --threads 0", "--threads"),
        ("bench a.so --runs many", "--runs"),
        ("bench a.so x.npy --dim n=1", "--dim"),
    ],
)
def test_wrong_usage(alone, line, message):
    result = alone(*line.split(), status=2)
    assert result.stderr.startswith("error: ") and message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compile -o a.so -- -absent.onnx", "'-absent.onnx': No such file"),
        ("compile m.onnx -o a.so --bind x=True", "values such as 16000, 0,2 or true"),
        ("hash .", "Is a directory"),
        ("compile m.onnx -o a.so --bind x=absent.npy", "'absent.npy': No such file"),
    ],
)
def test_unreadable_input_needs_no_daemon(alone, line, message):
    assert message in alone(*line.split(), status=1).stderr


@pytest.mark.parametrize("line", ["compile m.onnx -o a.so", "hash m.onnx", "stats", "stop"])
def test_unreachable_daemon(alone, line):
    assert "'unix:nobody.sock': No such file" in alone(*line.split(), status=3).stderr
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound.getsockname()[1]}"
        assert "refused" in alone("--server", address, *line.split(), status=3).stderr


def test_result_that_cannot_be_written_is_a_failure(build):
    result = execute("sh", "-c", '"$0" --version >/dev/full', build.kiln, status=4)
    assert "standard output" in result.stderr


def test_hash_is_the_graph_hash_alone(kiln):
    model = kiln.save(dense())
    assert kiln("hash", model).stdout == kiln.compile(model).report["graph_hash"] + "\n"


def test_stats_count_requests(start_daemon, connect):
    kiln = connect(start_daemon())
    kiln.compile(dense())
    kiln.compile(dense())
    stats = kiln.stats()
    assert (stats["hits"], stats["misses"]) == (1, 1)
    assert kiln("--version").stdout == f"kiln {stats['version']}\n"
    assert (stats["hit_rate"], stats.pop("jobs"), stats.pop("recent_failures")) == (0.5, [], [])
    assert [line.split()[0] for line in kiln("stats").stdout.splitlines()] == list(stats)


def test_targets_are_listed(kiln):
    names = {line.split()[0] for line in kiln("targets").stdout.splitlines()}
    assert {"native", "generic", "x86-64-v3"} <= names


def test_stop_ends_a_named_daemon(start_daemon, connect):
    daemon = start_daemon()
    connect(daemon)("stop")
    assert "stopped" in daemon.log
    assert daemon.process.wait(TIMEOUT) == 0


def test_json_stays_valid_for_any_path(kiln):
    name = 'a"\\\n\udcffé.so'
    report = json.loads(kiln("compile", kiln.save(dense()), "-o", name, "--json").stdout)
    assert report["files"][0] == name.replace("\udcff", "\ufffd")


def test_dump_of_a_cached_model(kiln, tmp_path):
    kiln.compile(dense())
    kiln.compile(dense(), "--dump", "stages")
    files = sorted((tmp_path / "stages").iterdir())
    assert files[0].name == "01-import.txt" and "MatMul" in files[0].read_text()
    assert [int(file.name[:2]) for file in files] == list(range(1, len(files) + 1))


def test_a_shared_object_with_another_forms_name_gets_a_warning(kiln):
    model = kiln.save(dense())
    assert "add --emit a" in kiln("compile", model, "-o", "m.a").stderr
    assert "add --emit c" in kiln("compile", model, "-o", "m.c").stderr
    assert kiln("compile", model, "-o", "m.a", "--emit", "so").stderr == ""
    assert kiln("compile", model, "-o", "folder.c", "--target", "cortex-m4").stderr == ""
