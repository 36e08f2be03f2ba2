"""What `kiln compile` sends, and what it does with answers good and bad from a scripted daemon."""

import json
import os
import random
import signal
import socket
import subprocess
import threading

import grpc
import onnx
import pytest
from onnx import helper

from harness.build import TIMEOUT, execute
from harness.client import files_in
from harness.scripted_daemon import diagnostic
from harness.toolchain import cpu_runs

COMPILE = ("compile", "model.onnx", "-o", "out/libfoo.so")
SOURCES = [("HEADER", "m.h", b"h"), ("SOURCE", "m.c", b"c"), ("SOURCE", "m_weights.c", b"")]
OLD = {"libfoo.so": b"old binary", "libfoo.h": b"old header"}
NEW = {"libfoo.so": b"binary", "libfoo.h": b"header"}


@pytest.fixture
def kiln(connect, scripted, tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"not parsed by the client")
    return connect(scripted)


@pytest.fixture
def out(tmp_path):
    """A folder with the outputs of an earlier compile."""
    (tmp_path / "out").mkdir()
    for name, data in OLD.items():
        (tmp_path / "out" / name).write_bytes(data)
    return tmp_path / "out"


def test_large_files_arrive_whole_in_both_directions(kiln, scripted, tmp_path):
    model, binary = random.Random(1).randbytes(20_000_003), random.Random(2).randbytes(30_000_001)
    (tmp_path / "model.onnx").write_bytes(model)
    scripted.files[0] = ("SHARED_OBJECT", "model.so", binary)
    result = kiln(*COMPILE, "--json")
    assert scripted.received == {("MODEL", "model.onnx"): model}
    assert files_in(tmp_path / "out") == {"libfoo.so": binary, "libfoo.h": b"header"}
    assert result.stderr == ""
    report = json.loads(result.stdout)
    assert report == {
        "compiler": "c" * 16,
        "compile_ms": 1 << 34,
        "elapsed_ms": report["elapsed_ms"],
        "key": "01" * 32,
        "graph_hash": "ab" * 32,
        "cache": "miss",
        "uploaded_bytes": len(model),
        "downloaded_bytes": len(binary) + 6,
        "kernels_compiled": 3,
        "kernels_reused": 0,
        "workspace_bytes": 1 << 33,
        "weight_bytes": 1 << 40,
        "files": ["out/libfoo.so", "out/libfoo.h"],
    }


def test_nothing_is_uploaded_unasked(kiln, scripted):
    scripted.wants_upload = False
    assert json.loads(kiln(*COMPILE, "--json").stdout)["uploaded_bytes"] == 0


def test_model_may_come_from_a_pipe(kiln, scripted):
    with kiln.spawn("compile", "/dev/stdin", "-o", "a.so", stdin=subprocess.PIPE) as process:
        process.communicate(b"x" * 200_000, TIMEOUT)
    assert process.returncode == 0
    assert scripted.received == {("MODEL", "stdin"): b"x" * 200_000}


def test_flags_travel_as_options_and_files(kiln, scripted, tmp_path):
    (tmp_path / "8k.npy").write_bytes(b"unparsed")
    flags = "--name a --name b --target x86-64 --dim s=1..512 --dim b=2 --shape=x=1..8x3"
    kiln(*COMPILE, *flags.split(), "--bind", "sr=16000", "--bind=v=-1.5,2e3", "--bind", "m=8k.npy")
    assert scripted.options == [
        ("bind", "sr=16000"),
        ("bind", "v=-1.5,2e3"),
        ("dim", "b=2"),
        ("dim", "s=1..512"),
        ("name", "b"),
        ("shape", "x=1..8x3"),
        ("target", "x86-64"),
    ]
    assert scripted.received["BOUND_INPUT", "m"] == b"unparsed"


@pytest.mark.parametrize("flags", [(), ("--target", "native")])
def test_native_is_resolved_by_the_client(kiln, scripted, flags):
    kiln(*COMPILE, *flags)
    best = next(level for level in ("x86-64-v4", "x86-64-v3", "x86-64") if cpu_runs(level))
    assert dict(scripted.options)["target"] in (best, f"{best}+vnni")


@pytest.mark.parametrize(
    ("output", "header"),
    [("a.so", "a.h"), ("a.b/c", "a.b/c.h"), ("liba.so.1.2", "liba.h"), ("a.so.v2.so", "a.so.v2.h")],
)
def test_header_has_the_stem_of_the_binary(kiln, tmp_path, output, header):
    kiln("compile", "model.onnx", "-o", output)
    assert (tmp_path / header).read_bytes() == b"header"


def test_only_changed_outputs_are_downloaded_and_rewritten(kiln, scripted, out):
    kiln(*COMPILE)
    before = {path.name: path.stat() for path in out.iterdir()}
    scripted.files[0] = ("SHARED_OBJECT", "model.so", b"retrained")
    assert json.loads(kiln(*COMPILE, "--json").stdout)["downloaded_bytes"] == len(b"retrained")
    header = (out / "libfoo.h").stat()
    assert (header.st_ino, header.st_mtime_ns) == (
        before["libfoo.h"].st_ino,
        before["libfoo.h"].st_mtime_ns,
    )
    assert files_in(out) == {"libfoo.so": b"retrained", "libfoo.h": b"header"}


def test_held_contents_under_another_name_are_copied(kiln, scripted, tmp_path):
    scripted.files = SOURCES
    (tmp_path / "src").mkdir()
    for name, data in {"m.h": b"c", "m.c": b"h", "mine.c": b"kept"}.items():
        (tmp_path / "src" / name).write_bytes(data)
    kiln("compile", "model.onnx", "-o", "src", "--emit", "c", "--name", "m")
    assert dict(scripted.options)["target"] == "generic"
    expected = {"m.h": b"h", "m.c": b"c", "m_weights.c": b"", "mine.c": b"kept"}
    assert files_in(tmp_path / "src") == expected


def test_held_output_deleted_during_the_compile_comes_back(kiln, scripted, out):
    def script(_):
        (out / "libfoo.h").unlink()
        yield from scripted.deliver()

    kiln(*COMPILE)
    scripted.script = script
    kiln(*COMPILE)
    assert files_in(out) == NEW


def chunk(file, data):
    return {"chunk": {"file": file, "data": data}}


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [
        ([chunk(0, b"binary"), chunk(1, b"hEader")], "doesn't match its digest"),
        ([chunk(0, b"binary"), chunk(1, b"head")], "doesn't match its digest"),
        ([chunk(0, b"binary!")], "more of a file than it announced"),
        ([chunk(2, b"x")], "didn't announce"),
        ([{"upload": {"files": [7]}}], "isn't on offer"),
    ],
)
def test_bad_download_leaves_old_outputs(kiln, scripted, out, chunks, cause):
    scripted.script = lambda _: iter([scripted.announce(), *chunks])
    assert cause in kiln(*COMPILE, status=4).stderr
    assert files_in(out) == OLD


def test_success_without_an_artifact_is_a_failure(kiln, scripted):
    scripted.script = lambda _: iter([])
    assert "no artifact" in kiln(*COMPILE, status=4).stderr


@pytest.mark.parametrize("name", ["../up.c", "a/b.c", "..", ".hidden", "", "a\0b.c", "m.c"])
def test_file_names_from_the_daemon_are_checked(kiln, scripted, tmp_path, name):
    scripted.files = [*SOURCES, ("SOURCE", name, b"x")]
    kiln("compile", "model.onnx", "-o", "src", "--emit", "c", "--name", "m", status=4)
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["model.onnx"]


@pytest.mark.parametrize(
    ("code", "status"),
    [("INVALID_ARGUMENT", 1), ("UNAVAILABLE", 3), ("RESOURCE_EXHAUSTED", 3), ("INTERNAL", 4)],
)
def test_status_after_a_whole_download_still_fails(kiln, scripted, out, code, status):
    def script(context):
        yield from scripted.deliver()
        context.abort(grpc.StatusCode[code], "100% wrong: é")

    scripted.script = script
    assert kiln(*COMPILE, status=status).stderr == "error: 100% wrong: é\n"
    assert files_in(out) == OLD


def test_diagnostics_are_printed_once_and_stay_text(kiln, scripted):
    def script(context):
        yield diagnostic("WARNING", "odd")
        yield diagnostic("ERROR", "node '\x1b[2J\x9b2J\u202e%s'\n\tinput é")
        yield diagnostic("ERROR", "second")
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "a summary")

    scripted.script = script
    errors = "error: node '\\x1b[2J\\u009b2J\\u202e%s'\n\tinput é\nerror: second\n"
    assert kiln(*COMPILE, status=1).stderr == "warning: odd\n" + errors
    assert kiln(*COMPILE, "--quiet", status=1).stderr == errors


def test_dump_has_a_numbered_file_for_each_stage(kiln, scripted, tmp_path):
    parts = [("import", b"a"), ("import", b"b"), ("../plan memory", b"c")]
    dumps = [{"dump": {"stage": stage, "text": text}} for stage, text in parts]
    scripted.script = lambda _: iter([*dumps, *scripted.deliver()])
    kiln(*COMPILE, "--dump", "stages")
    assert scripted.start.dump
    assert files_in(tmp_path / "stages") == {"01-import.txt": b"ab", "02----plan-memory.txt": b"c"}


def test_progress_shows_on_a_terminal(kiln, scripted):
    progress = {"progress": {"stage": "cc", "done": 1, "total": 4}}
    scripted.script = lambda _: iter([progress, *scripted.deliver()])
    assert kiln(*COMPILE).stderr == ""
    shown = kiln.on_terminal(*COMPILE)
    assert "cc 25%" in shown and "libfoo.so: cache miss" in shown
    assert kiln.on_terminal(*COMPILE, "--quiet") == ""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_cancels_and_cleans_up(kiln, scripted, out, number):
    scripted.script = scripted.stall
    with kiln.spawn(*COMPILE) as process:
        assert scripted.stalled.wait(TIMEOUT)
        process.send_signal(number)
        assert process.wait(TIMEOUT) == -number
    assert scripted.abandoned.wait(TIMEOUT)
    assert files_in(out) == OLD


def test_timeout_gives_up_and_cleans_up(kiln, scripted, out):
    scripted.script = scripted.stall
    assert "timed out after 0.3 seconds" in kiln(*COMPILE, "--timeout", "0.3", status=3).stderr
    assert files_in(out) == OLD


@pytest.mark.parametrize("flags", [(), ("--timeout", "1000")])
def test_a_time_limit_of_the_daemons_is_named_and_tried_again(kiln, scripted, out, flags):
    def script(context):
        context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, "past stall-timeout")

    scripted.script = script
    assert kiln(*COMPILE, *flags, status=3).stderr == "error: past stall-timeout\n"
    assert files_in(out) == OLD
    scripts = [lambda _: scripted.deliver(), script]
    scripted.script = lambda context: scripts.pop()(context)
    kiln(*COMPILE, *flags)
    assert files_in(out) == NEW


def test_failed_write_leaves_old_outputs(kiln, scripted, out):
    scripted.files[0] = ("SHARED_OBJECT", "model.so", bytes(100_000))
    limited = ("prlimit", "--fsize=50000", kiln.program, "--server", scripted.address)
    assert (
        "cannot write 'out/libfoo.so'"
        in execute(*limited, *COMPILE, status=4, cwd=out.parent).stderr
    )
    assert files_in(out) == OLD


@pytest.mark.parametrize("reply", [b"", b"HTTP/1.1 400 Bad Request\r\n\r\n"])
def test_peer_that_is_not_a_daemon(kiln, reply):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def answer():
            with listener.accept()[0] as peer:
                listener.close()
                peer.sendall(reply)

        address = f"127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=answer, daemon=True)
        thread.start()
        assert address in kiln(*COMPILE, "--server", address, status=3).stderr
        thread.join()


def external(location):
    tensor = onnx.TensorProto(name="w", data_type=1, dims=[1], data_location="EXTERNAL")
    tensor.external_data.add(key="offset", value="0")
    tensor.external_data.add(key="location", value=location)
    return tensor


def graph_of(*nodes, **tensors):
    return helper.make_graph(nodes, "g", [], [], **tensors)


def save_with_location(path, location):
    path.write_bytes(
        helper.make_model(graph_of(initializer=[external(location)])).SerializeToString()
    )


def test_external_data_is_found_wherever_a_tensor_can_be(kiln, scripted, tmp_path):
    def sparse(name):
        return onnx.SparseTensorProto(values=external(name), indices=external(f"{name}-indices"))

    def holder(**attributes):
        return helper.make_node("Op", [], [], **attributes)

    inlined = external("no longer used")
    inlined.data_location = onnx.TensorProto.DEFAULT
    node = holder(
        t=external("t"),
        tensors=[external("tensors")],
        sparse=sparse("s"),
        sparses=[sparse("ss")],
        g=graph_of(holder(g=graph_of(initializer=[external("nested")]))),
        graphs=[graph_of(initializer=[external("graphs")])],
    )
    weights = [external("sub/w..bin"), inlined, external("t"), external("sub/w..bin")]
    model = helper.make_model(graph_of(node, initializer=weights, sparse_initializer=[sparse("i")]))
    default = helper.make_attribute("a", external("default"))
    model.functions.add(node=[holder(t=external("function"))], attribute_proto=[default])
    names = ["t", "tensors", "nested", "graphs", "sub/w..bin", "function", "default"]
    names += [name + suffix for name in ("s", "ss", "i") for suffix in ("", "-indices")]
    (tmp_path / "m/sub").mkdir(parents=True)
    (tmp_path / "m/a.onnx").write_bytes(model.SerializeToString())
    for name in names:
        (tmp_path / "m" / name).write_text(name)
    kiln("compile", "m/a.onnx", "-o", "a.so")
    expected = {("EXTERNAL_DATA", name): name.encode() for name in names}
    assert scripted.received == {("MODEL", "a.onnx"): model.SerializeToString(), **expected}


def test_external_data_is_beside_the_link_not_its_target(kiln, scripted, tmp_path):
    for folder in ("blobs", "snapshot"):
        (tmp_path / folder).mkdir()
    save_with_location(tmp_path / "blobs/1", "model.data")
    (tmp_path / "blobs/2").write_bytes(b"weights")
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/model.data").symlink_to("../blobs/2")
    kiln("compile", "snapshot/model.onnx", "-o", "a.so")
    assert scripted.received["EXTERNAL_DATA", "model.data"] == b"weights"


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("{folder}/data", "absolute path"),
        ("../data", "'..' component"),
        ("sub/../../data", "'..' component"),
        ("missing.bin", "'m/missing.bin': No such file"),
        ("sub", "not a regular file"),
    ],
)
def test_bad_external_location_is_refused(kiln, scripted, tmp_path, location, cause):
    (tmp_path / "m/sub").mkdir(parents=True)
    (tmp_path / "data").write_bytes(b"not the model's")
    save_with_location(tmp_path / "m/a.onnx", location.format(folder=tmp_path))
    assert cause in kiln("compile", "m/a.onnx", "-o", "a.so", status=1).stderr
    assert scripted.start is None


def test_link_to_a_redirected_stream_is_not_replaced(kiln, scripted, out):
    link = out.parent / "stdout"
    link.symlink_to("/proc/self/fd/1")  # as /dev/stdout is
    command = (kiln.program, "compile", "model.onnx", "-o", link, "--server", scripted.address)
    result = execute("sh", "-c", '"$@" >captured', "sh", *command, status=1, cwd=out.parent)
    assert "not a regular file" in result.stderr and link.is_symlink()


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (("-o", "model.onnx"), 2, "would overwrite the input"),
        (("-o", "a.h"), 2, "header"),
        (("-o", "new/"), 2, "needs a file name"),
        (("-o", "out"), 1, "it is a folder"),
        (("-o", "pipe"), 1, "not a regular file"),
        (("-o", "model.onnx/a.so"), 1, "Not a directory"),
        (("-o", "a" * 300), 1, "name too long"),
        (("-o", "model.onnx", "--emit", "c"), 2, "would overwrite the input"),
        (("-o", "pipe", "--emit", "c"), 1, "not a folder"),
    ],
)
def test_output_that_would_destroy_something_is_refused(kiln, scripted, out, flags, status, cause):
    os.mkfifo(out.parent / "pipe")
    assert cause in kiln("compile", "model.onnx", *flags, status=status).stderr
    assert scripted.start is None
