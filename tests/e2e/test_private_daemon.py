"""The daemon that `kiln` starts when no server is named."""

import json
import os
import select
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from harness.build import TIMEOUT, assert_no_sanitizer_report, environment, execute, write_script
from harness.certificates import make_identity
from harness.models import parse
from harness.stores import ScriptedStore


class Private:
    """Runs `kiln` with a cache folder of its own."""

    def __init__(self, program, folder):
        self.program, self.folder, self.cache = program, folder, folder / "cache"
        model = parse("(float[4] x) => (float[4] y) { y = Relu(x) }")
        (folder / "m.onnx").write_bytes(model.SerializeToString())

    def __call__(self, *arguments, status=0, program=None, **variables):
        env = {"KILN_CACHE_DIR": str(self.cache), **{k: str(v) for k, v in variables.items()}}
        return execute(program or self.program, *arguments, status=status, env=env, cwd=self.folder)

    def compile(self, output="m.so", *flags, **variables):
        result = self("compile", "m.onnx", "-o", output, "--json", *flags, **variables)
        assert "error" not in result.stderr
        return json.loads(result.stdout)["cache"]

    @property
    def home(self):
        return self.cache / f"private-{os.geteuid()}"

    @property
    def log(self):
        return (self.home / "kilnd.log").read_text()

    @property
    def starts(self):
        return self.log.count("listening on")

    @property
    def daemons(self):
        """The ids of the live processes that were started on this cache folder."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if bytes(self.cache) in (process / "cmdline").read_bytes().split(b"\0"):
                    found.append(int(process.name))
        return found

    def wrap_compiler(self, folder):
        """Return a `cc` that notes each use in the file `used` beside it."""
        path = self.folder / folder / "cc"
        return write_script(path, f': >{path.parent}/used\nexec {shutil.which("cc")} "$@"')


def await_exit(pid):
    with suppress(ProcessLookupError), os.fdopen(os.pidfd_open(pid)) as process:
        assert select.select([process], [], [], TIMEOUT)[0]


@pytest.fixture
def private(build, tmp_path):
    private = Private(build.kiln, tmp_path)
    yield private
    private("stop")
    assert private.daemons == []
    if private.home.exists():
        assert_no_sanitizer_report(private.log)


def test_daemon_is_started_once_and_its_cache_outlives_it(private):
    assert [private.compile(), private.compile()] == ["miss", "hit"]
    assert (private.starts, len(private.daemons)) == (1, 1)
    assert private.home.stat().st_mode & 0o777 == 0o700
    private("stop")
    assert private.daemons == []
    assert not [path for path in private.cache.rglob("*") if path.is_socket()]
    assert not (private.cache / "cache.db-wal").exists()
    assert private.compile() == "hit"


@pytest.mark.threads
@pytest.mark.parametrize("harm", [shutil.rmtree, lambda path: path.rename(f"{path}.old")])
def test_daemon_leaves_when_its_folder_is_removed(private, harm):
    private("start")
    [old] = private.daemons
    harm(private.cache)
    assert private.compile() == "miss"
    await_exit(old)
    assert (private.compile(), private.starts) == ("hit", 1)
    private("stop")
    assert not (private.cache / "cache.db-wal").exists()


def test_start_prints_an_address_that_serves_from_any_folder(private):
    address = private("start", KILN_CACHE_DIR="cache").stdout.strip()
    assert private("start").stdout.strip() == address
    execute(private.program, "stats", "--server", address, cwd="/")
    assert private.starts == 1


def test_stop_starts_nothing(private):
    private("stop")
    assert not private.cache.exists()


@pytest.mark.threads
def test_twenty_jobs_at_once_share_one_daemon(private):
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(private.compile, [f"{job}.so" for job in range(20)]))
    assert answers.count("miss") == 1
    assert private.starts == 1
    assert len({(private.folder / f"{job}.so").read_bytes() for job in range(20)}) == 1


def test_daemon_keeps_nothing_of_the_build(private):
    reading, writing = os.pipe()
    env = environment({"KILN_CACHE_DIR": str(private.cache)})
    command = [private.program, "stats"]
    streams = {"stdout": writing, "stderr": writing, "pass_fds": [writing]}
    subprocess.run(command, env=env, cwd=private.folder, check=True, timeout=TIMEOUT, **streams)
    pipe = os.readlink(f"/proc/self/fd/{writing}")
    os.close(writing)
    os.close(reading)
    [pid] = private.daemons
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            assert os.readlink(descriptor) not in (pipe, str(private.home / "turn"))
    assert os.getsid(pid) == pid
    assert Path(f"/proc/{pid}/cwd").resolve() == private.home


def test_client_with_closed_standard_streams(private):
    private("-c", '"$0" compile m.onnx -o m.so <&- >&- 2>&-', private.program, program="sh")
    assert private.compile() == "hit"


def test_cache_folder_too_deep_for_a_socket_address(private):
    private.cache = private.folder / ("deep " * 20) / ("er" * 100)
    assert [private.compile(), private.compile()] == ["miss", "hit"]
    assert private.starts == 1


@pytest.mark.parametrize(
    ("variable", "below"), [("XDG_CACHE_HOME", "kiln"), ("HOME", ".cache/kiln")]
)
def test_default_cache_folder(private, variable, below):
    private.cache = private.folder / below
    private("stats", **{"KILN_CACHE_DIR": "", "XDG_CACHE_HOME": "", variable: private.folder})
    assert (private.cache / "cache.db").exists()


def test_spellings_of_one_folder_share_a_daemon(private):
    private("stats")
    (private.folder / "link").symlink_to("cache")
    private("stats", KILN_CACHE_DIR="./link/")
    assert private.starts == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_daemon_that_died_or_is_leaving_is_replaced(private, number):
    private.compile()
    os.kill(*private.daemons, number)
    assert private.compile() == "hit"


def test_idle_daemon_leaves(private):
    private("stats", KILN_IDLE_SECONDS=1)
    for pid in private.daemons:
        await_exit(pid)
    assert private.compile() == "miss"


def test_another_build_takes_over_the_cache(private, build):
    (private.folder / "bin").mkdir()
    for program in (build.kiln, build.kilnd):
        shutil.copy(program, private.folder / "bin")
    private.compile()
    assert private.compile(program=private.folder / "bin/kiln") == "hit"
    [pid] = private.daemons
    assert Path(f"/proc/{pid}/exe").resolve() == private.folder / "bin/kilnd"


@pytest.mark.parametrize("variable", ["PATH", "KILN_CC"])
def test_another_c_compiler_gets_its_own_daemon(private, variable):
    private.compile()
    compiler = private.wrap_compiler("tools")
    value = f"tools:{os.environ['PATH']}" if variable == "PATH" else "tools/cc"
    assert private.compile(**{variable: value}) == "miss"
    assert compiler.with_name("used").exists()
    assert (private.starts, len(private.daemons)) == (2, 1)


def test_jobs_that_need_different_daemons_all_finish(private):
    compilers = [private.wrap_compiler(name) for name in ("one", "two")]

    def job(index):
        return private.compile(f"{index}.so", KILN_CC=compilers[index % 2])

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(job, range(12)))
    assert all(compiler.with_name("used").exists() for compiler in compilers)
    assert len(private.daemons) == 1


def test_cache_size_follows_the_variable(private):
    for size, expected in [("64M", 64 << 20), ("1G", 1 << 30)]:
        stats = json.loads(private("stats", "--json", KILN_CACHE_SIZE=size).stdout)
        assert stats["cache_limit_bytes"] == expected
    assert "lots" in private("stats", KILN_CACHE_SIZE="lots", status=2).stderr


def test_daemon_started_by_hand_is_left_alone(private, start_daemon):
    daemon = start_daemon(folder=private.folder)
    assert str(daemon.process.pid) in private("stats", status=3).stderr
    private("stop")
    assert daemon.process.poll() is None
    daemon.stop()


def test_missing_kilnd_is_named(private, build):
    shutil.copy(build.kiln, private.folder)
    assert "install kilnd" in private("stats", program=private.folder / "kiln", status=3).stderr
    shutil.rmtree(private.cache)  # it has no log for the fixture to read


def sharing(store):
    return {"KILN_SHARED_CACHE": store.url, "KILN_SHARED_CACHE_TIMEOUT": "10m"}


def test_shared_cache_follows_the_variables(store, private):
    def outcome(name, *flags, **variables):
        return private.compile("m.so", "--name", name, *flags, **variables)

    shared = sharing(store)
    assert outcome("once", "--no-daemon", **shared) == "miss"
    assert outcome("once", "--no-daemon", **shared) == "shared"
    # A running daemon gives way to one that has the new variables.
    assert outcome("other") == "miss"
    assert outcome("once", **shared) == "shared"
    assert outcome("kept", **shared, KILN_SHARED_CACHE_TOKEN="renewed") == "miss"
    private("stop")
    assert store.requests[-1].headers["authorization"] == "Bearer renewed"
    private.cache = private.folder / "another"
    assert outcome("kept", **shared, KILN_SHARED_CACHE_MODE="read-only") == "shared"


def test_file_of_authorities_follows_the_variable(private):
    authority = make_identity(private.folder, "authority")
    with ScriptedStore(authority.issue("store")) as secure:
        assert "certificate" in private("hash", "m.onnx", **sharing(secure)).stderr
        trusting = {**sharing(secure), "SSL_CERT_FILE": authority.certificate.name}
        assert private("compile", "m.onnx", "-o", "out", "--emit", "c", **trusting).stderr == ""
        private("stop")
        assert secure.paths("PUT")
