"""libkiln behind a load balancer: its routing header, and calls that lose their daemon."""

import hashlib
import json
import struct
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from harness.balancer import Balancer, forward, reply, reply_with_headers
from harness.client import files_in
from harness.http2 import Kind, frame_bytes
from harness.models import dense, parse
from harness.scripted_daemon import diagnostic

MODEL = dense(1, 512, 600)
CHAIN = parse(
    "(float[4] t0) => (float[4] t300) {"
    + "".join(f"t{i + 1} = Sin(t{i})\n" for i in range(300))
    + "}"
)
GRPC = {":status": "200", "content-type": "application/grpc"}
NO_NODE = reply_with_headers({":status": "503"})


@pytest.fixture
def through(connect):
    """Runs `use` on a client whose connections meet these fates, and counts how many did."""

    def run(fates, use):
        with Balancer(*fates) as balancer:
            return use(connect(balancer)), balancer.connections

    return run


def refusal(kiln, **env):
    output = kiln.folder / "refused"
    error = kiln("compile", kiln.save(MODEL), "--emit=c", "-o", output, status=3, env=env).stderr
    assert not list(output.glob("*"))
    return error


def test_the_route_is_the_digest_of_the_model_file_alone(scripted, connect, tmp_path):
    kiln = connect(scripted)
    (tmp_path / "model.onnx").write_bytes(b"not parsed by the client")
    routes = []

    def script(context):
        routes.append(dict(context.invocation_metadata())["kiln-route"])
        return scripted.deliver()

    scripted.script = script
    contents = (tmp_path / "model.onnx").read_bytes()
    (tmp_path / "copy.onnx").write_bytes(contents)
    (tmp_path / "rate.npy").write_bytes(b"unparsed")
    kiln("compile", "model.onnx", "-o", "a.so")
    kiln("compile", "copy.onnx", "-o", "a.so", "--dim", "n=2", "--bind", "rate=rate.npy")
    assert routes == [hashlib.sha256(contents).hexdigest()] * 2


TURNED_AWAY = {
    **{status: reply_with_headers({":status": status}) for status in ("429", "502", "503", "504")},
    "unavailable": reply_with_headers({**GRPC, "grpc-status": "14"}),
    "no status": reply_with_headers(GRPC),
    "refused stream": reply(frame_bytes(Kind.RST_STREAM, 0, 1, struct.pack(">I", 7))),
    "cancelled stream": reply(frame_bytes(Kind.RST_STREAM, 0, 1, struct.pack(">I", 8))),
    "goaway": reply(frame_bytes(Kind.GOAWAY, 0, 0, bytes(8))),
    "hangup": reply(),
}


@pytest.mark.parametrize("fate", TURNED_AWAY)
def test_a_call_that_is_turned_away_goes_on_in_silence(through, daemon, kiln, fate):
    model = kiln.save(CHAIN)
    result, count = through([TURNED_AWAY[fate], forward(daemon)], lambda k: k("hash", model))
    assert (result.stdout, result.stderr, count) == (kiln("hash", model).stdout, "", 2)


def test_a_query_fails_over_too(through, daemon, kiln):
    result, _ = through([NO_NODE, forward(daemon)], lambda k: k("targets"))
    assert result.stdout == kiln("targets").stdout


def test_an_upload_and_a_download_start_over_on_daemons_that_know_nothing(
    through, start_daemon, connect
):
    first, second, third = start_daemon(), start_daemon(), start_daemon()
    fates = [forward(first, up=600_000), forward(second, down=1_200_000), forward(third)]
    artifact, count = through(fates, lambda kiln: kiln.compile(MODEL, emit="c"))
    assert (artifact.report["cache"], count) == ("miss", 3)
    assert artifact.report["uploaded_bytes"] > 2 * MODEL.ByteSize()
    assert artifact.report["downloaded_bytes"] == sum(map(len, artifact.contents.values()))
    assert artifact.contents == connect(second).compile(MODEL, emit="c").contents


def test_a_compile_outlives_its_killed_daemon(through, start_daemon, daemon, gate):
    doomed = start_daemon("--cc", gate.compiler, "--workers", 1)
    gate.close()

    def compile_and_kill(kiln):
        with ThreadPoolExecutor() as pool:
            compiling = pool.submit(kiln.verify, MODEL)
            gate.wait_for_held(1)
            doomed.kill()
            compiling.result()

    assert through([forward(doomed), forward(daemon)], compile_and_kill)[1] == 2


def test_a_report_has_no_rows_from_a_broken_try(through, daemon, kiln):
    line = ("analyze", kiln.save(CHAIN), "--analysis", "cost", "--format", "csv")
    result, count = through([forward(daemon, down=5000), forward(daemon)], lambda k: k(*line))
    assert (result.stdout, count) == (kiln(*line).stdout, 2)


def test_a_document_has_no_bytes_from_a_broken_try(through, daemon, kiln, tmp_path):
    line = ("link", kiln.save(MODEL), "--lib", kiln.save(CHAIN), "-o")
    kiln(*line, "direct.onnx")
    fates = [forward(daemon, down=1_100_000), forward(daemon)]
    assert through(fates, lambda k: k(*line, "again.onnx"))[1] == 2
    assert (tmp_path / "again.onnx").read_bytes() == (tmp_path / "direct.onnx").read_bytes()


def test_a_later_try_may_bring_another_artifact_but_repeats_no_warning(scripted, connect, tmp_path):
    kiln = connect(scripted)
    (tmp_path / "model.onnx").write_bytes(b"not parsed by the client")

    old, new = diagnostic("WARNING", "old"), diagnostic("WARNING", "new")

    def first(context):
        scripted.script = lambda _: iter([new, old, *scripted.deliver()])
        yield old
        yield from scripted.deliver()
        scripted.files[0] = ("SHARED_OBJECT", "model.so", b"upgraded")
        context.abort(grpc.StatusCode.UNAVAILABLE, "going")

    scripted.script = first
    result = kiln("compile", "model.onnx", "-o", "out/a.so", "--json")
    assert result.stderr == "warning: old\nwarning: new\n"
    assert json.loads(result.stdout)["files"] == ["out/a.so", "out/a.h"]
    assert files_in(tmp_path / "out") == {"a.so": b"upgraded", "a.h": b"header"}


def test_a_request_that_keeps_losing_its_daemon_gives_up(through, daemon):
    error, count = through([forward(daemon, down=1_200_000)] * 9, refusal)
    assert "hung up in the middle" in error
    assert count == 3


def test_a_balancer_without_nodes_is_tried_for_as_long_as_there_is_patience(through):
    error, count = through([NO_NODE] * 9, lambda kiln: refusal(kiln, KILN_RETRY_SECONDS="1"))
    assert "got no answer from a daemon (HTTP 503)" in error
    assert count in (3, 4)  # after pauses of 0.1, 0.2 and 0.4 seconds, and up to half as much again


def test_a_balancer_that_restarts_is_dialled_again_but_not_for_ever(through, daemon):
    def dead(client):
        client.recv(1)  # an earlier hangup would be noticed before the call, and not be a try

    assert through([NO_NODE, dead, forward(daemon)], lambda kiln: kiln("targets"))[1] == 3
    assert through([NO_NODE, *[dead] * 9], refusal)[1] == 6
    assert through([dead] * 9, refusal)[1] == 1


def test_what_is_no_daemon_is_not_tried_again(through):
    error, count = through([reply_with_headers({":status": "404"})] * 2, refusal)
    assert "HTTP 404" in error
    assert count == 1


def test_a_dump_is_not_spliced(through, daemon):
    def dump(kiln):
        kiln("compile", kiln.save(MODEL), "--emit=c", "-o", "c", "--dump", "stages", status=3)

    assert through([forward(daemon, down=1_200_000), forward(daemon)], dump)[1] == 1


@pytest.mark.parametrize("line", ["stop", "cache clear", "cache verify", "cache list"])
def test_a_call_about_one_daemon_goes_to_no_second(through, line):
    assert through([reply(), reply()], lambda kiln: kiln(*line.split(), status=3))[1] == 1
