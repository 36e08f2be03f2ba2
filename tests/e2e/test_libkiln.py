"""The C libraries as installed, in programs built with pkg-config."""

import re
import socket
import subprocess
import threading

import grpc
import pytest

from harness.balancer import Balancer
from harness.build import TIMEOUT, environment, execute
from harness.copy_artifact import build_copy_artifact
from harness.http2 import END_HEADERS, END_STREAM, Kind, frame_bytes, header_block
from harness.models import parse
from harness.scripted_daemon import diagnostic
from harness.toolchain import PROGRAMS, WARNINGS

SOURCE = PROGRAMS / "libkiln_user.c"
LANGUAGES = {"c": ("cc", "-std=c99"), "c++": ("c++", "-std=c++11", "-x", "c++")}
HEADERS = {"kiln": "kiln.h", "kiln-loader": "kiln_loader.h", "kiln-report": "kiln_report.h"}
MODEL = parse("(float[4] x) => (float[4] y) { y = Relu(x) }").SerializeToString()


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libkiln.so")).parent


@pytest.fixture(scope="module")
def link(build, prefix, libdir, tmp_path_factory):
    def pkg_config(*flags):
        query = ("pkg-config", "--define-variable", f"prefix={prefix}", *flags, *HEADERS)
        return execute(*query, env={"PKG_CONFIG_PATH": str(libdir / "pkgconfig")}).stdout.split()

    def link(language="c", static=False):
        program = tmp_path_factory.mktemp("user") / "user"
        if static:
            libraries = [
                f"-l:lib{flag[2:]}.a" if flag.startswith("-lkiln") else flag
                for flag in pkg_config("--libs", "--static")
            ]
        else:
            libraries = [*pkg_config("--libs"), f"-Wl,-rpath,{libdir}"]
        flags = (
            *WARNINGS,
            "-pedantic",
            "-pthread",
            *build.sanitizer_flags,
            *pkg_config("--cflags"),
        )
        execute(*LANGUAGES[language], *flags, SOURCE, *libraries, "-o", program)
        return program

    return link


@pytest.fixture(scope="module")
def program(link):
    return link()


@pytest.fixture(autouse=True)
def in_a_folder_with_a_model(tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_bytes(MODEL)
    monkeypatch.chdir(tmp_path)


def play(program, scenario, address):
    return execute(program, scenario, address, "m.onnx", "m.so").stdout.splitlines()


def converse(program, scenario, address):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1, "text": True}
    command = [program, scenario, address, "m.onnx", "m.so"]
    return subprocess.Popen(command, env=environment(), **streams)


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("language", LANGUAGES)
def test_program_compiles_and_runs_a_model(link, daemon, language, static):
    program = link(language, static)
    assert ("libkiln" in execute("readelf", "-d", program).stdout) != static
    assert play(program, "run", daemon.address)[1] == "output 0 2 0 4"


@pytest.mark.parametrize("suffix", ["so", "a"])
@pytest.mark.parametrize("name", HEADERS)
def test_exports_are_exactly_the_header(prefix, libdir, name, suffix):
    header = (prefix / "include" / HEADERS[name]).read_text()
    declared = set(re.findall(r"^(?!typedef)\w[^(\n]*\b(kiln_\w+)[(;]", header, re.MULTILINE))
    scope = "--dynamic" if suffix == "so" else "--extern-only"
    listing = execute("nm", scope, "--defined-only", libdir / f"lib{name}.{suffix}").stdout
    assert set(re.findall(r"^\w+ [^A] (\w+)", listing, re.MULTILINE)) == declared  # A is a version


@pytest.mark.parametrize(
    ("name", "needed"), [("kiln", {"nghttp2", "ssl", "crypto"}), ("kiln-loader", set())]
)
def test_libraries_are_thin(libdir, name, needed):
    listing = execute("readelf", "-d", libdir / f"lib{name}.so").stdout
    found = set(re.findall(r"NEEDED.*\[lib(\w+)\.", listing))
    assert found - {"c", "asan", "ubsan", "tsan"} == needed


def test_observations_add_up_over_samples(program, daemon):
    assert play(program, "observe", daemon.address)[1:] == [
        "the artifact isn't that of the report with the option probe=steps",
        "node,name,op,value,value_name,kind,min,max,nans,first_nan",
        ",,,0,x,input,-3,2,0,",
        "0,,Relu,1,y,computed,0,2,0,",
    ]


def test_a_request_may_lack_analyses_but_not_files(program, daemon):
    lines = play(program, "nothing", daemon.address)
    assert lines == ["error 2 the request has no model or library", "Relu"]


def test_model_in_memory_is_the_same_request(program, start_daemon):
    lines = play(program, "memory", start_daemon().address)
    assert lines == [f"result miss {len(MODEL)} m.h", "result hit 0 m.h"]


def test_callbacks_come_in_order_and_the_error_repeats_the_first(program, scripted):
    def script(context):
        yield {"progress": {"stage": "cc", "done": 1, "total": 1 << 40}}
        yield diagnostic("WARNING", "odd")
        yield diagnostic("ERROR", "first")
        yield diagnostic("ERROR", "second")
        context.abort(grpc.StatusCode.INVALID_ARGUMENT, "summary")

    scripted.script = script
    assert play(program, "callbacks", scripted.address) == [
        "progress hash 0 1",
        f"progress upload {len(MODEL)} {len(MODEL)}",
        f"progress cc 1 {1 << 40}",
        "diagnostic 2 odd",
        "diagnostic 1 first",
        "diagnostic 1 second",
        "error 1 first",
    ]


def test_deadline_holds_against_a_silent_peer(program):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert play(program, "deadline", address) == ["error 5 timed out"]


@pytest.mark.threads
def test_another_thread_cancels_and_the_client_stays_usable(program, scripted):
    scripted.script = scripted.stall
    with converse(program, "cancel", scripted.address) as process:
        assert scripted.stalled.wait(TIMEOUT)
        scripted.script = lambda _: scripted.deliver()
        lines = process.communicate("\n", TIMEOUT)[0].splitlines()
    assert (process.returncode, lines) == (
        0,
        ["error 6 cancelled", f"result miss {len(MODEL)} m.h"],
    )
    assert scripted.abandoned.wait(TIMEOUT)


def test_client_outlives_its_daemon(program, start_daemon, tmp_path_factory):
    address = f"unix:{tmp_path_factory.mktemp('socket')}/s"
    first = start_daemon(listen=address)
    with converse(program, "lines", address) as process:

        def call():
            process.stdin.write("\n")
            return process.stdout.readline().split()[:2]

        assert call() == ["result", "miss"]
        assert all(call() == ["result", "hit"] for _ in range(300))
        first.stop()
        second = start_daemon(listen=address, folder=first.folder)
        assert call() == ["result", "hit"]
        second.kill()
        assert call() == ["error", "3"]
    assert process.returncode == 0


def test_an_idle_client_leaves_no_stream_open(program):
    """One that it left would hold up a daemon that is stopping."""
    status = {":status": "200", "content-type": "application/grpc", "grpc-status": "3"}
    reset = frame_bytes(Kind.RST_STREAM, 0, 1, (8).to_bytes(4))  # CANCEL
    was_reset = threading.Event()

    def refuse(client):
        heard = client.recv(1 << 16)
        client.sendall(
            frame_bytes(Kind.SETTINGS, 0, 0)
            + frame_bytes(Kind.HEADERS, END_HEADERS | END_STREAM, 1, header_block(status))
        )
        while more := client.recv(1 << 16):
            heard += more
            if reset in heard:
                was_reset.set()

    with Balancer(refuse) as balancer, converse(program, "lines", balancer.address) as process:
        process.stdin.write("\n")
        assert process.stdout.readline().split()[:2] == ["error", "1"]
        assert was_reset.wait(TIMEOUT)


def test_replaced_artifact_is_not_mistaken_for_the_open_one(program, tmp_path):
    build_copy_artifact(tmp_path / "m.so")
    build_copy_artifact(tmp_path / "m.onnx", TYPE=11, SIZE=8)
    assert play(program, "reopen", "unix:unused") == ["float double"]
