"""What the daemon does about a damaged database, a lost folder or a full disk."""

import errno
import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from harness.build import execute, wait_until, write_script
from harness.daemon import SCHEMA, Daemon, run_kilnd
from harness.rpc import Code, Rpc, matmul

PAGE = 1 << 16


def source(rpc, seed, columns=8):
    return rpc.compile(matmul(seed, 4, columns), emit="c")


def overwrite(offset, contents):
    def damage(path):
        with path.open("r+b") as file:
            file.seek(offset)
            file.write(contents)

    return damage


def rename_column(path):
    overwrite(path.read_bytes().index(b"checksum BLOB"), b"chucksum")(path)


DAMAGE = {
    "header": overwrite(0, b"not a database"),
    "write version": overwrite(18, b"\x09"),
    "schema version": overwrite(63, bytes([SCHEMA ^ 0xFF])),
    "application": overwrite(68, b"K"),
    "schema": rename_column,
    "every table": overwrite(2 * PAGE, b"\xff" * 6 * PAGE),
    "truncated": lambda path: os.truncate(path, 3 * PAGE + 100),
}


def assert_recovers(rpc, expected):
    """Every answer is right, and soon they are hits again."""

    def all_hit():
        answers = [source(rpc, seed) for seed in range(len(expected))]
        assert [answer.files for answer in answers] == expected
        return all(answer.cache == "HIT" for answer in answers)

    assert any(all_hit() for _ in range(4))


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_set_aside(start_daemon, damage):
    daemon = start_daemon()
    expected = [source(Rpc(daemon), 0).files]
    daemon.stop()
    DAMAGE[damage](daemon.database)
    damaged = daemon.database.read_bytes()
    daemon = start_daemon(folder=daemon.folder)
    assert_recovers(Rpc(daemon), expected)
    (kept,) = daemon.cache_dir.glob("damaged-*.db")
    assert kept.read_bytes() == damaged
    assert kept.name in daemon.log


@pytest.mark.parametrize("harm", [lambda path: os.truncate(path, PAGE), Path.unlink])
def test_a_running_daemon_outlives_its_database(start_daemon, connect, harm):
    daemon = start_daemon()
    expected = [source(Rpc(daemon), seed).files for seed in range(2)]
    daemon.stop()
    daemon = start_daemon(folder=daemon.folder)
    harm(daemon.database)
    assert_recovers(Rpc(daemon), expected)
    connect(daemon)("cache", "verify", status=None)
    assert_recovers(Rpc(daemon), expected)
    daemon.stop()
    assert Rpc(start_daemon(folder=daemon.folder)).stats()["cache_artifacts"] == 2


@pytest.mark.parametrize("harm", [shutil.rmtree, lambda path: (path / "kilnd.lock").unlink()])
def test_a_running_daemon_takes_its_folder_again(build, start_daemon, harm):
    daemon = start_daemon()
    daemon.process.send_signal(signal.SIGSTOP)
    harm(daemon.cache_dir)
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait_for_log("made again")
    wait_until(lambda: source(Rpc(daemon), 0).cache == "HIT")
    second = run_kilnd(build, daemon.cache_dir, status=3)
    assert f"pid {daemon.process.pid}, at {daemon.address}" in second


def test_a_daemon_keeps_out_of_a_folder_that_another_has_taken(start_daemon):
    first = start_daemon()
    first.process.send_signal(signal.SIGSTOP)
    try:
        shutil.rmtree(first.cache_dir)
        second = start_daemon("--cache-dir", first.cache_dir)
    finally:
        first.process.send_signal(signal.SIGCONT)
    assert [source(Rpc(first), 0).cache for _ in range(2)] == ["MISS", "MISS"]
    assert [source(Rpc(second), 0).cache for _ in range(2)] == ["MISS", "HIT"]
    second.stop()
    wait_until(lambda: Rpc(first).stats()["cache_artifacts"] == 1)
    assert source(Rpc(first), 0).cache == "HIT"


def test_a_folder_that_cannot_be_written_fails_no_compile(start_daemon, tmp_path):
    (tmp_path / "spare").mkdir()
    daemon = start_daemon(env={"TMPDIR": str(tmp_path / "spare")})
    daemon.process.send_signal(signal.SIGSTOP)
    daemon.cache_dir.rename(tmp_path / "moved")
    daemon.cache_dir.touch()
    daemon.process.send_signal(signal.SIGCONT)
    assert Rpc(daemon).compile(matmul()).cache == "MISS"
    assert not any((tmp_path / "spare").iterdir())


def test_flipped_bytes_never_give_a_wrong_artifact(start_daemon, connect):
    daemon = start_daemon()
    expected = [source(Rpc(daemon), seed).files for seed in range(3)]
    daemon.stop()
    path = daemon.database
    intact = path.read_bytes()
    # Most of a page is zeros.
    pages = [
        [at for at in range(first, first + PAGE) if intact[at]]
        for first in range(0, len(intact), PAGE)
    ]
    generator = random.Random(0)
    for places in pages * 2:
        flipped = bytearray(intact)
        for at in generator.sample(places, min(3, len(places))):
            flipped[at] ^= 1 << generator.randrange(8)
        path.write_bytes(flipped)
        with start_daemon(folder=daemon.folder) as restarted:
            assert_recovers(Rpc(restarted), expected)
            assert connect(restarted)("cache", "verify", status=None).returncode in (0, 4)
            connect(restarted)("cache", "verify")


class SmallDisk:
    """A daemon whose cache folder is a small tmpfs, in a mount namespace of its own."""

    def __init__(self, build, folder, is_full):
        mount = f'mount -t tmpfs -o size=16m none "{folder}/cache"'
        (folder / "cache").mkdir()
        if (
            not shutil.which("unshare")
            or execute("unshare", "-Urm", "sh", "-c", mount, status=None).returncode
        ):
            pytest.skip("this host lets no process mount a tmpfs of its own")
        fill = f'cat /dev/zero >"{folder}/cache/filler"' if is_full else ":"
        program = folder / "kilnd"
        script = f'{mount} && {{ {fill}; exec "$0" "$@"; }}'
        write_script(program, f"exec unshare -Urm sh -c '{script}' '{build.kilnd}' \"$@\"")
        self.spare = folder / "spare"
        self.spare.mkdir()
        self.daemon = Daemon(program, folder, env={"TMPDIR": str(self.spare)})
        self.filler = Path(f"/proc/{self.daemon.process.pid}/root{folder}/cache/filler")

    def fill(self):
        with self.filler.open("ab", buffering=0) as filler, pytest.raises(OSError) as raised:
            for _ in range(300):
                filler.write(bytes(PAGE))
        assert raised.value.errno == errno.ENOSPC


@pytest.mark.threads
def test_a_full_disk_stops_only_the_storing(build, tmp_path, connect, daemon):
    disk = SmallDisk(build, tmp_path, is_full=False)
    with disk.daemon:
        rpc, kiln = Rpc(disk.daemon), connect(disk.daemon)
        stored = source(rpc, 0, 20_000).files
        kiln("cache", "verify")
        disk.fill()
        expected = Rpc(daemon).compile(matmul()).files
        for _ in range(2):
            answer = rpc.compile(matmul())
            assert (answer.cache, answer.files) == ("MISS", expected)
        hit = source(rpc, 0, 20_000)
        assert (hit.cache, hit.files) == ("HIT", stored)
        assert "the disk is full" in disk.daemon.log
        assert not any(disk.spare.iterdir())

        assert kiln("cache", "clear").stdout.startswith("removed 2 entries")
        disk.filler.unlink()
        assert [rpc.compile(matmul()).cache for _ in range(2)] == ["MISS", "HIT"]


@pytest.mark.threads
def test_a_daemon_starts_on_a_full_disk_and_caches_once_there_is_room(build, tmp_path):
    disk = SmallDisk(build, tmp_path, is_full=True)
    with disk.daemon:
        rpc = Rpc(disk.daemon)
        assert [source(rpc, 0).cache for _ in range(2)] == ["MISS", "MISS"]
        assert rpc.stats()["cache_offline"] == 1
        disk.filler.unlink()
        wait_until(lambda: source(rpc, 0).cache == "HIT")


@pytest.mark.threads
def test_a_cache_larger_than_its_disk_evicts_in_time(build, tmp_path):
    with SmallDisk(build, tmp_path, is_full=False).daemon as daemon:
        rpc = Rpc(daemon)
        for seed in range(20):
            assert source(rpc, seed, 15_000).code == Code.OK
        assert rpc.stats()["evictions"] > 0
        assert source(rpc, 19, 15_000).cache == "HIT"
