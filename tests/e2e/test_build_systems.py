"""kiln within a build: the recipes, depfiles and hermetic compiles."""

import dataclasses
import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness.build import SOURCE_ROOT, execute
from harness.client import files_in
from harness.models import dense, normal, parse
from harness.toolchain import require

PROJECT = SOURCE_ROOT / "deploy/examples/project"
AWKWARD = "a b$c#d.data"
RELU = parse("(float[4] x) => (float[4] y) { y = Relu(x) }")


@pytest.fixture
def project(tmp_path):
    folder = shutil.copytree(PROJECT, tmp_path / "my project")
    execute(sys.executable, folder / "make_models.py", folder)
    return folder


@pytest.fixture
def installed(prefix, daemon):
    """The environment of a user who has installed kiln in a prefix of their own."""
    return {
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "MAKEFLAGS": f"-I{prefix}/include",
        "KILN_SERVER": daemon.address,
    }


@pytest.mark.heavy
@pytest.mark.parametrize("tool", ["cmake", "cmake-ninja", "meson", "make"])
def test_a_project_rebuilds_only_what_changed(tool, project, installed):
    # CMake 3.25 rewrites a depfile for Ninja without escaping $ and #.
    data = "a b.data" if tool == "cmake-ninja" else AWKWARD
    execute(sys.executable, project / "make_models.py", project, data)
    execute(SOURCE_ROOT / "tests/packages/project.sh", tool, project, data, env=installed)


@pytest.mark.heavy
def test_make_notices_new_flags_and_lost_outputs(project, installed):
    def compiles(*arguments):
        return execute("make", *arguments, cwd=project, env=installed).stdout.count("kiln compile")

    assert compiles("KILN_TARGETS=generic") == 2
    (project / "models/head.a").unlink()
    assert compiles("KILN_TARGETS=generic") == 1
    assert compiles("KILN_TARGETS=generic", "KILN_OPTIONS=--subnormals 'flush'") == 2
    assert compiles("KILN_TARGETS=generic", "KILN_OPTIONS=--subnormals 'flush'") == 0


@pytest.mark.heavy
@pytest.mark.parametrize(("system", "output"), [("Linux", "head.a"), ("Generic", "head.c")])
def test_cmake_follows_the_platform_being_built_for(system, output, project, installed):
    cross = [
        f"-DCMAKE_SYSTEM_NAME={system}",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc",
    ]
    require("aarch64-linux-gnu-gcc")
    execute("cmake", "-B", "build", *cross, cwd=project, env=installed)
    execute("cmake", "--build", "build", cwd=project, env=installed)
    assert (project / "build/kiln/head" / output).exists()
    assert "AArch64" in execute("readelf", "-h", project / "build/app").stdout


def save_with_data(path, location):
    model = parse("(float[4] x) => (float[4] y) { y = Add(x, w) }", w=normal(4))
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return path


def test_make_reads_every_input_from_the_depfile(kiln, tmp_path):
    model = parse("(float[4] x, float[4] b) => (float[4] y) { y = Sum(x, b, w) }", w=normal(4))
    inputs = ["m $1.onnx", AWKWARD, "b#:.npy", "back\\ slash.onnx", "open blas.backend"]
    onnx.save(
        model, tmp_path / inputs[0], save_as_external_data=True, location=AWKWARD, size_threshold=0
    )
    np.save(tmp_path / inputs[2], normal(4))
    onnx.save(RELU, tmp_path / inputs[3])
    shutil.copy(SOURCE_ROOT / "deploy/examples/openblas/openblas.backend", tmp_path / inputs[4])
    flags = ["--bind", f"b={inputs[2]}", "--lib", inputs[3], "--backend", inputs[4]]
    kiln("compile", inputs[0], *flags, "--emit", "c", "-o", "o t", "--depfile", "deps/m.d")
    (tmp_path / "Makefile").write_text("include deps/m.d\no\\ t/model.h:\n\t@echo stale\n")

    def is_stale():
        return "stale" in execute("make", cwd=tmp_path).stdout

    assert not is_stale()
    built = (tmp_path / "o t/model.h").stat().st_mtime
    for name in inputs:
        os.utime(tmp_path / name, (built + 1, built + 1))
        assert is_stale(), name
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / AWKWARD).unlink()
    assert is_stale()


@pytest.mark.parametrize("folder", [".", "rate=0.1"])
def test_make_takes_no_input_for_an_assignment(kiln, tmp_path, folder):
    (tmp_path / folder).mkdir(exist_ok=True)
    model = save_with_data(tmp_path / folder / "epoch=3.onnx", "MAKEFLAGS=-n")
    kiln("compile", model.relative_to(tmp_path), "--emit", "c", "-o", "out", "--depfile", "m.d")
    (tmp_path / "Makefile").write_text("include m.d\nout/model.h:\n\t@echo stale\n")
    assert "stale" not in execute("make", cwd=tmp_path).stdout
    later = (tmp_path / "out/model.h").stat().st_mtime + 1
    os.utime(model.with_name("MAKEFLAGS=-n"), (later, later))
    assert execute("make", "-s", cwd=tmp_path).stdout == "stale\n"


@pytest.mark.parametrize("name", ["w;echo taken", "w|x", "w\\#x", "w\\:x", "w\\"])
def test_a_name_that_make_would_misread_is_refused(kiln, tmp_path, name):
    flags = ("--emit", "c", "-o", "out", "--depfile", "m.d")
    result = kiln("compile", save_with_data(tmp_path / "m.onnx", name), *flags, status=1)
    assert f"a depfile can't name '{tmp_path / name}'" in result.stderr
    (tmp_path / name).unlink()
    (tmp_path / name).mkdir()
    onnx.save(RELU, tmp_path / name / "m.onnx")
    inside = dataclasses.replace(kiln, folder=tmp_path / name)
    result = inside("compile", "m.onnx", *flags, "--depfile-target", "/m.stamp", status=1)
    assert f"a depfile can't name '{tmp_path / name}'" in result.stderr


@pytest.mark.parametrize("name", ["~", "./~root", "w(1)", "w ", "w[1]"])
def test_a_name_that_make_would_take_for_another_is_refused(kiln, tmp_path, name):
    (tmp_path / name).write_bytes(RELU.SerializeToString())
    (tmp_path / "w1").touch()
    result = kiln("compile", name, "--emit", "c", "-o", "out", "--depfile", "m.d", status=1)
    assert f"a depfile can't name '{name}'" in result.stderr


@pytest.mark.parametrize("name", [".IGNORE", "w&", "w%", "w[2]", "w (1).data"])
def test_make_takes_an_odd_name_for_a_plain_input(kiln, tmp_path, name):
    save_with_data(tmp_path / "m.onnx", name)
    kiln("compile", "m.onnx", "--emit", "c", "-o", "out", "--depfile", "m.d")
    (tmp_path / "Makefile").write_text("include m.d\nout/model.h:\n\tfalse\n")
    execute("make", cwd=tmp_path)
    later = (tmp_path / "out/model.h").stat().st_mtime + 1
    os.utime(tmp_path / name, (later, later))
    assert "out/model.h] Error 1" in execute("make", cwd=tmp_path, status=2).stderr


def test_an_absolute_target_gets_absolute_inputs(kiln, tmp_path):
    onnx.save(RELU, tmp_path / "m.onnx")
    flags = ("--emit", "c", "-o", "out", "--depfile", "m.d", "--depfile-target", "/m.stamp")
    kiln("compile", "m.onnx", *flags)
    model = f"{tmp_path}/m.onnx"
    assert (tmp_path / "m.d").read_text().split() == ["/m.stamp:", "\\", model, f"{model}:"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--depfile", "m.onnx"], 2, "would overwrite the input"),
        (["--depfile", "out/model.h"], 2, "would overwrite an output"),
        (["--depfile", "m.d", "--depfile-target", "a\nb"], 1, "a depfile can't name"),
        (["--depfile-target", "m"], 2, "needs --depfile"),
        (["--no-daemon", "--server", "unix:none"], 2, "exclude each other"),
        (["--fallback", "yes"], 2, "needs local or none"),
        (["--pin", "0123"], 2, "not a compiler's identity"),
    ],
)
def test_wrong_flags(kiln, tmp_path, flags, status, message):
    onnx.save(RELU, tmp_path / "m.onnx")
    result = kiln("compile", "m.onnx", "--emit", "c", "-o", "out", *flags, status=status)
    assert message in result.stderr
    assert onnx.load(tmp_path / "m.onnx") == RELU


def test_no_daemon_leaves_only_the_outputs(kiln, tmp_path):
    model = dense(1, 600, 600)
    expected, path = kiln.compile(model), kiln.save(model)
    room = tmp_path / "room"
    room.mkdir()
    env = dict.fromkeys(["HOME", "TMPDIR", "KILN_CACHE_DIR"], str(room))
    env["KILN_SERVER"] = "unix:none"
    kiln("compile", path, "-o", room / "model.so", "--no-daemon", env=env)
    kiln("compile", path, "-o", room / "bad.so", "--no-daemon", "--target", "z", env=env, status=1)
    assert files_in(room) == expected.contents
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            assert bytes(room) not in (process / "cmdline").read_bytes()


def test_a_pin_admits_one_compiler(kiln):
    identity = kiln.compile(RELU).report["compiler"]
    own, toolchain = identity.split("-")
    assert kiln.compile(RELU, "--pin", identity, emit="c").report["compiler"] == own
    assert kiln.compile(RELU, "--pin", identity).report["cache"] == "hit"
    assert kiln.compile(RELU, "--pin", own).report["cache"] == "hit"
    assert "the C toolchain differs" in kiln.refusal(RELU, "--pin", f"{own}-{'0' * 16}")
    message = kiln.refusal(RELU, "--pin", f"{'0' * 16}-{toolchain}")
    assert "the build of kiln differs" in message
    assert identity in message


def test_the_journal_has_a_line_for_each_compile(kiln, tmp_path):
    command = ("compile", kiln.save(RELU), "-o", "m.so", "--json")
    printed = [kiln(*command, env={"KILN_JOURNAL": "journal"}).stdout for _ in range(2)]
    assert (tmp_path / "journal").read_text() == "".join(printed)
    assert json.loads(printed[0])["compile_ms"] == json.loads(printed[1])["compile_ms"]
    assert "warning: cannot append" in kiln(*command, env={"KILN_JOURNAL": "no/folder"}).stderr
