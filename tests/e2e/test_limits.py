"""The daemon's queue and its limits: who goes first, who is refused, and what they are told."""

import contextlib
import json
import os
import re
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import onnx
import pytest

from farm.limits import branches, branches_as_text, doubling, relus, relus_as_tflite
from harness.build import TIMEOUT, wait_until
from harness.http2 import Http2, Kind, connect_socket, framed
from harness.models import dense, parse
from harness.rpc import Code, Rpc, chunks, describe, matmul, start

COMPILE = "/kiln.v1.Compiler/Compile"


@pytest.fixture
def start_gated(start_daemon, gate):
    """Starts a daemon whose one worker is held up, and gives the call that holds it."""

    def start_one(*flags):
        daemon = start_daemon("--cc", gate.compiler, "--workers", 1, *flags)
        gate.close()
        exchange = Rpc(daemon).begin(matmul(100))
        gate.wait_for_held(1)
        return daemon, exchange

    return start_one


def enqueue(rpc, seeds):
    return [rpc.begin(matmul(seed), emit="c").read_until_stage("queue") for seed in seeds]


def is_busy(exchange, limit):
    answer = exchange.finish()
    hint = dict(exchange.call.trailing_metadata()).get("grpc-retry-pushback-ms", "0")
    return answer.code == Code.RESOURCE_EXHAUSTED and limit in answer.details and int(hint) > 0


def test_connections_take_turns(start_gated, gate):
    daemon, first = start_gated()
    exchanges = enqueue(Rpc(daemon), range(4)) + enqueue(Rpc(daemon), (4, 5))
    gate.open()
    first.finish()
    keys = [exchange.finish().artifact.key.hex()[:16] for exchange in exchanges]
    order = re.findall(r"compiled .* key=(\w+)", daemon.log)[1:]
    assert [keys.index(key) for key in order] == [0, 4, 1, 5, 2, 3]


def test_a_full_queue_refuses_whoever_has_most_in_it(start_gated, gate):
    daemon, first = start_gated("--max-queue", 3)
    flooder = Rpc(daemon)
    flood = enqueue(flooder, range(3))
    assert is_busy(flooder.begin(matmul(3), emit="c"), "max-queue of 3")
    again = flooder.open(start(describe(matmul(3)), emit="c"))
    assert is_busy(again, "max-queue") and not again.answer.messages

    (modest,) = enqueue(Rpc(daemon), [4])
    assert is_busy(flood.pop(), "max-queue")
    joiner = flooder.begin(matmul(4), emit="c")
    flooder.wait_for(joined=1, compiles_queued=3, rejections=3, failures=0)
    gate.open()
    assert all(each.finish().files for each in (first, modest, joiner, *flood))


def test_kiln_tries_again_while_busy_and_gives_up_with_status_3(start_gated, gate, connect):
    daemon, first = start_gated("--max-queue", 0)
    kiln = connect(daemon)
    (kiln.folder / "m.onnx").write_bytes(matmul())
    line = ("compile", "m.onnx", "-o", "m.so", "--json")
    assert "max-queue" in kiln(*line, env={"KILN_RETRY_SECONDS": "0"}, status=3).stderr
    assert not (kiln.folder / "m.so").exists()

    env = {"KILN_RETRY_SECONDS": str(TIMEOUT)}
    with kiln.spawn(*line, env=env, stdout=subprocess.PIPE) as patient:
        rpc = Rpc(daemon)
        wait_until(lambda: rpc.stats()["rejections"] >= 3)
        gate.open()
        assert json.loads(patient.communicate(timeout=TIMEOUT)[0])["cache"] == "miss"
    assert first.finish().files


def test_stats_show_jobs_and_failures(start_gated, gate, connect):
    daemon, first = start_gated()
    (queued,) = enqueue(Rpc(daemon), [1])
    complaint = Rpc(daemon).compile(b"junk").details
    kiln = connect(daemon)
    stats = kiln.stats()
    assert [(job["stage"], job["waiters"]) for job in stats["jobs"]] == [("cc", 1), ("queue", 1)]
    (failure,) = stats["recent_failures"]
    assert (failure["status"], failure["message"]) == ("INVALID_ARGUMENT", complaint)
    assert f"request={failure['request']}" in daemon.log
    text = kiln("stats").stdout
    assert stats["jobs"][0]["request"] in text and complaint in text
    gate.open()
    assert first.finish().files and queued.finish().files


def table(size):
    """Return a model with a shape that is computed from a constant of this many elements."""
    nodes = "r = Range(two, size, one) s = ReduceMin(r) y = Reshape(x, s)"
    numbers = {"one": np.array(1), "two": np.array(2), "size": np.array(size + 2)}
    return parse(f"(float[2] x) => (float[2] y) {{ {nodes} }}", 17, **numbers)


def weights(size):
    return dense(1, 4, size // 16)


@pytest.mark.parametrize(
    ("limit", "value", "make", "within", "past"),
    [
        ("max-model-size", "10K", weights, 10_000, 10_400),
        ("max-nodes", 20, relus, 20, 21),
        ("max-inlined-nodes", 40, doubling, 3, 50),
        ("max-nesting", 3, lambda depth: onnx.load_from_string(branches(depth)), 3, 4),
        ("max-folded-size", "4K", table, 16, 4096),
        ("max-compile-memory", "4M", weights, 1024, 8 << 20),
    ],
)
def test_a_model_past_a_limit_is_refused_by_its_name(
    start_daemon, connect, limit, value, make, within, past
):
    kiln = connect(start_daemon(f"--{limit}", value))
    assert limit in kiln.refusal(make(past), "--emit", "c")
    assert kiln.compile(make(within), emit="c").report["cache"] == "miss"


@pytest.mark.parametrize(
    ("limit", "value", "make", "within"),
    [
        ("max-nodes", 7, relus_as_tflite, 7),
        ("max-nodes", 7, branches_as_text, 3),
        ("max-nesting", 3, branches_as_text, 3),
        ("max-nesting", 64, branches_as_text, 64),
    ],
)
def test_other_formats_have_the_same_limits(start_daemon, limit, value, make, within):
    rpc = Rpc(start_daemon(f"--{limit}", value))
    assert limit in rpc.compile(make(within + 1), emit="c").errors
    assert rpc.compile(make(within), emit="c").files


def test_a_hanging_compiler_is_killed_at_the_time_limit(start_daemon, gate):
    rpc = Rpc(start_daemon("--cc", gate.compiler, "--max-compile-time", 1))
    gate.close()
    answer = rpc.compile(matmul())
    assert answer.code == Code.RESOURCE_EXHAUSTED
    assert "max-compile-time of 1 " in answer.errors
    gate.wait_for_held(0)
    rpc.wait_for(compiles_running=0, cache_artifacts=0)


def test_uploads_share_their_memory(start_daemon):
    rpc = Rpc(start_daemon("--max-upload-memory", "10K"))
    model = matmul(0, 4, 1024)
    first, *rest = chunks(model, size=12_000)
    slow = rpc.open(start(describe(model), emit="c"), first)
    rpc.wait_for(upload_memory_bytes=12_000)
    assert is_busy(rpc.begin(matmul(), emit="c"), "max-upload-memory")
    slow.send(rest)
    assert slow.finish().files
    assert rpc.compile(matmul(), emit="c").files


def inspect(rpc, method, model):
    return rpc.open(start(describe(model)), *chunks(model), method=method)


def test_what_is_made_of_a_small_upload_counts_while_it_waits(start_gated, gate):
    daemon, first = start_gated("--max-upload-memory", "2M")
    rpc, swelling = Rpc(daemon), doubling(13).SerializeToString()
    assert len(swelling) < 2000
    assert is_busy(rpc.begin(swelling, emit="c"), "max-upload-memory")
    assert is_busy(inspect(rpc, "Link", swelling), "max-upload-memory")
    gate.open()
    assert first.finish().files
    rpc.wait_for(upload_memory_bytes=0)
    assert inspect(rpc, "Link", swelling).finish().all("chunk")


def test_checks_have_a_bounded_queue_which_a_flood_does_not_close(start_daemon):
    daemon = start_daemon("--workers", 1, "--max-queue", 2)
    flooder, endless = Rpc(daemon), doubling(19).SerializeToString()
    running = inspect(flooder, "Check", endless).read_until_stage("link")
    flood = [inspect(flooder, "Check", endless) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        refusals = as_completed([pool.submit(is_busy, each, "max-queue of 2") for each in flood])
        assert next(refusals).result()
        modest = inspect(Rpc(daemon), "Check", matmul())
        assert next(refusals).result()
        for each in (*flood, running):
            each.call.cancel()
    assert modest.finish().code == Code.OK


def ask_for_stats(connection):
    stream = connection.open("/kiln.v1.Compiler/Stats")
    connection.write(stream, framed(b""), end=True)
    return connection.response(stream)[0]


def test_a_connection_too_many_is_told_so_until_there_is_room(start_daemon, connect):
    daemon = start_daemon("--max-connections", 2)
    kiln = connect(daemon)
    with Http2(daemon) as first, Http2(daemon) as second:
        assert {ask_for_stats(each)["grpc-status"] for each in (first, second)} == {"0"}
        refusal = kiln("stats", env={"KILN_RETRY_SECONDS": "0"}, status=3)
        assert "max-connections of 2" in refusal.stderr
    assert kiln("stats").stdout


def test_a_client_that_finds_no_descriptor_is_turned_away(start_daemon, connect):
    daemon = start_daemon()
    kiln, pid = connect(daemon), daemon.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    in_use = {int(name) for name in os.listdir(f"/proc/{pid}/fd")}
    first_free = min(set(range(len(in_use) + 1)) - in_use)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))
    assert daemon.address in kiln("stats", status=3).stderr
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert kiln.compile(relus(1), emit="c").report["cache"] == "miss"


def test_a_stream_too_many_is_refused(start_daemon):
    with Http2(start_daemon("--max-streams", 2)) as connection:
        for _ in range(3):
            connection.open(COMPILE)
        assert b"streams exceeded" in connection.read_until(Kind.GOAWAY).payload


def test_silent_peers_are_dropped(start_daemon):
    daemon = start_daemon("--stall-timeout", 1)
    with connect_socket(daemon) as mute:
        while mute.recv(4096):
            pass
    assert "cause=stall-timeout" in daemon.log
    idle = start_daemon("--idle-timeout", 1)
    # On a busy machine the daemon may hang up before the greetings are over.
    with contextlib.suppress(ConnectionError), Http2(idle) as connection:
        assert [frame.kind for frame in connection.frames()].count(Kind.GOAWAY) == 2


def test_a_call_that_stalls_is_ended_and_one_that_waits_for_the_daemon_is_not(start_gated, gate):
    daemon, waiting = start_gated("--stall-timeout", 5)
    with Http2(daemon, window=0) as deaf, Http2(daemon) as silent:
        unread = deaf.open("/kiln.v1.Compiler/Targets")
        deaf.write(unread, framed(b""), end=True)
        stream = silent.open(COMPILE)
        silent.write(stream, framed(start(describe(matmul())).SerializeToString()))
        assert "stall-timeout" in silent.response(stream)[0]["grpc-message"]
        assert deaf.read_until(Kind.RST_STREAM).stream == unread
    gate.open()
    assert waiting.finish().files
