"""How the daemon shares, schedules and cancels compiles, and what they leave behind."""

import os
import resource
from pathlib import Path

import pytest

from harness.build import wait_until
from harness.rpc import Code, Rpc, chunks, describe, matmul, start


@pytest.fixture
def gated(start_daemon, gate):
    """A daemon with one worker, whose C compiler is held up."""
    daemon = start_daemon("--cc", gate.compiler, "--workers", 1)
    gate.close()
    return daemon


def test_equal_requests_join_without_uploading(gated, gate):
    rpc = Rpc(gated)
    first = rpc.begin(matmul())
    gate.wait_for_held(1)
    joiners = [rpc.open(start(describe(matmul()))) for _ in range(20)]
    rpc.wait_for(joined=20)
    gate.open()

    files = first.finish().files
    for answer in (joiner.finish() for joiner in joiners):
        assert (answer.cache, answer.files, answer.all("upload")) == ("JOINED", files, [])
    assert {"requests": 21, "misses": 1, "hits": 0, "compiles": 1}.items() <= rpc.stats().items()


def test_many_cold_requests_cause_one_compile(start_daemon):
    rpc = Rpc(start_daemon())
    answers = [exchange.finish() for exchange in [rpc.begin(matmul()) for _ in range(100)]]
    assert all(answer.files == answers[0].files for answer in answers)
    assert [answer.cache for answer in answers].count("MISS") == 1
    stats = rpc.stats()
    assert (stats["compiles"], stats["misses"], stats["hits"] + stats["joined"]) == (1, 1, 99)


def test_hits_hashes_and_refusals_pass_busy_workers(gated, gate):
    rpc = Rpc(gated)
    rpc.compile(matmul(), emit="c")
    blocked = [rpc.begin(matmul(seed)) for seed in range(8)]
    rpc.wait_for(compiles_running=1, compiles_queued=7)

    assert rpc.compile(matmul(), emit="c").cache == "HIT"
    assert rpc.send_all(start({"role": "MODEL"}, emit="c"), *chunks(matmul())).cache == "HIT"
    assert rpc.send_all(start({"role": "MODEL"}), *chunks(matmul(9)), method="Hash").code == Code.OK
    assert rpc.compile(b"junk").code == Code.INVALID_ARGUMENT
    gate.open()
    assert {exchange.finish().cache for exchange in blocked} == {"MISS"}


@pytest.mark.parametrize("how", ["cancel", "disconnect"])
def test_an_abandoned_compile_is_killed_with_its_children(gated, gate, how):
    rpc, observer = Rpc(gated), Rpc(gated)
    exchange = rpc.begin(matmul())
    gate.wait_for_held(1)
    if how == "cancel":
        exchange.call.cancel()
    else:
        rpc.channel.close()
    gate.wait_for_held(0)
    observer.wait_for(compiles_running=0, cancellations=1, cache_artifacts=0)
    assert not gated.scratch_folders
    gate.open()
    assert observer.compile(matmul()).cache == "MISS"


def test_a_deadline_cancels_a_compile(gated, gate):
    rpc = Rpc(gated)
    exchange = rpc.open(start(describe(matmul())), *chunks(matmul()), timeout=1)
    assert exchange.finish().code == Code.DEADLINE_EXCEEDED
    rpc.wait_for(compiles_running=0, compiles_queued=0)
    gate.wait_for_held(0)


def test_a_joiner_keeps_a_compile_alive(gated, gate):
    rpc = Rpc(gated)
    first = rpc.begin(matmul())
    gate.wait_for_held(1)
    joiner = rpc.begin(matmul())
    rpc.wait_for(joined=1)
    first.call.cancel()
    rpc.wait_for(cancellations=1)
    gate.open()
    assert joiner.finish().cache == "JOINED"
    assert rpc.stats()["compiles"] == 1


def test_an_abandoned_request_leaves_the_queue(gated, gate):
    rpc = Rpc(gated)
    running = rpc.begin(matmul(1))
    gate.wait_for_held(1)
    queued = rpc.begin(matmul(2))
    rpc.wait_for(compiles_queued=1)
    queued.call.cancel()
    rpc.wait_for(compiles_queued=0, compiles_running=1)
    gate.open()
    assert running.finish().files
    assert rpc.stats()["compiles"] == 1


@pytest.mark.parametrize("first_dumps", [False, True])
def test_a_dump_neither_joins_nor_is_joined(gated, gate, first_dumps):
    rpc = Rpc(gated)
    first = rpc.begin(matmul(), dump=first_dumps)
    gate.wait_for_held(1)
    second = rpc.begin(matmul(), dump=not first_dumps).read_until_stage("queue")
    assert rpc.stats()["joined"] == 0
    gate.open()
    dumped = [bool(each.finish().all("dump")) for each in (first, second)]
    assert dumped == [first_dumps, not first_dumps]


def test_one_job_uses_idle_workers_and_no_more(start_daemon, gate):
    rpc = Rpc(start_daemon("--cc", gate.compiler, "--workers", 2))
    gate.close()
    first = rpc.begin(matmul(1))
    gate.wait_for_held(2)
    second = rpc.begin(matmul(2))
    rpc.wait_for(compiles_running=1, compiles_queued=1)
    assert len(gate.held()) == 2
    gate.open()
    assert first.finish().files != second.finish().files


def test_kernels_start_early_within_the_same_slots(start_daemon, gate):
    """They start while large weights are being written, and every borrowed slot comes back."""
    rpc = Rpc(start_daemon("--cc", gate.compiler, "--workers", 2))
    for columns in (600, 700):
        gate.close()
        exchange = rpc.begin(matmul(rows=512, columns=columns))
        gate.wait_for_held(2)
        gate.open()
        assert exchange.finish().files


def test_scratch_space_left_by_a_crash_is_swept(gated, gate, start_daemon):
    rpc = Rpc(gated)
    exchange = rpc.begin(matmul())
    gate.wait_for_held(1)
    gated.kill()
    assert exchange.finish().code == Code.UNAVAILABLE
    assert gated.scratch_folders
    assert not start_daemon(folder=gated.folder).scratch_folders


def test_descriptors_stay_flat(start_daemon):
    daemon = start_daemon()

    def descriptors():
        """Leave out the database's readers and the toolchain's watch, which open when needed."""
        links = [
            os.path.realpath(each) for each in Path(f"/proc/{daemon.process.pid}/fd").iterdir()
        ]
        return sum("cache.db" not in link and "inotify" not in link for link in links)

    before = descriptors()
    for seed in range(6):
        rpc = Rpc(daemon)
        assert rpc.compile(matmul(seed // 2)).files
        assert rpc.compile(b"junk").errors
        rpc.channel.close()
    wait_until(lambda: descriptors() <= before)


def test_running_out_of_descriptors_leaves_no_trace(start_daemon, daemon):
    starved = start_daemon()
    rpc, pid = Rpc(starved), starved.process.pid
    rpc.stats()
    in_use = len(os.listdir(f"/proc/{pid}/fd"))
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (in_use, limits[1]))
    answer = rpc.compile(matmul())
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert answer.code == Code.INTERNAL
    assert "Too many open files" in answer.errors
    assert not starved.scratch_folders
    assert rpc.compile(matmul()).files == Rpc(daemon).compile(matmul()).files
