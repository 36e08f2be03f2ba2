"""The example back end over OpenBLAS, and what the run-time side needs in order to load."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.build import SOURCE_ROOT, execute
from harness.models import normal, parse, random_inputs
from harness.networks import squeeze_excite
from harness.reference import assert_close, run_onnxruntime
from harness.toolchain import WARNINGS, needed_libraries

EXAMPLE = SOURCE_ROOT / "deploy/examples/openblas"
BACKEND = ("--backend", EXAMPLE / "openblas.backend")
PRODUCTS = parse(
    """(float[n,7] x, float[2,3,n,4] p, float[2,3,4,5] q, float[6,6] square)
        => (float[] dense, float[] batched, float[] rows, float[] squared, float[] left,
            float[] inner, float[] kept, float[] scaled) {
        hidden = Gemm(x, w, bias)
        active = Relu(hidden)
        dense = Gemm <transB = 1> (active, w, single)
        batched = MatMul(p, q)
        rows = MatMul(batched, v)
        squared = MatMul(square, square)
        left = MatMul(wide, square)
        flipped = Transpose(x)
        inner = Gemm(flipped, x, column)
        kept = MatMul(p, broadcast)
        scaled = Gemm <alpha = 2.0> (x, w)
    }""",
    **{"w": normal(7, 9), "bias": normal(9), "single": normal(1), "column": normal(7, 1)},
    **{"v": normal(5, 2), "wide": normal(3, 6), "broadcast": normal(3, 4, 2)},
)


@pytest.fixture(scope="module")
def driver(prefix, tmp_path_factory):
    """Built against the installed header alone."""
    if subprocess.run(["pkg-config", "--exists", "openblas"]).returncode:
        pytest.skip("OpenBLAS is not installed; Debian's is libopenblas-serial-dev")
    openblas = execute("pkg-config", "--cflags", "--libs", "openblas").stdout.split()
    library = tmp_path_factory.mktemp("driver") / "libkiln-openblas.so"
    flags = ("-O2", "-fPIC", "-shared", *WARNINGS, f"-I{prefix}/include")
    execute("cc", *flags, EXAMPLE / "driver.c", "-o", library, *openblas)
    return library


def patterns_of(artifact):
    export = json.loads(artifact.path.with_name("model_regions.json").read_text())
    return [layer["pattern"] for region in export["regions"] for layer in region["layers"]]


def test_products_go_to_openblas(kiln, driver):
    artifact = kiln.compile(PRODUCTS, "--dim", "n=0..5", *BACKEND)
    assert sorted(patterns_of(artifact)) == ["gemm", "gemm", "gemm_transposed", *["matmul"] * 4]
    for rows in (1, 5):
        inputs = random_inputs(PRODUCTS, n=rows)
        outputs = kiln.run(artifact, inputs, "--driver", driver, "--threads", 2)
        assert_close(outputs, run_onnxruntime(PRODUCTS, inputs))
    outputs = kiln.run(artifact, random_inputs(PRODUCTS, n=0), "--driver", driver)
    assert_close([outputs[5]], [normal(7, 1).repeat(7, 1)])  # a sum of no terms, and the bias


@pytest.mark.heavy
def test_transformer(kiln, driver, suite):
    model = suite / "minilm.onnx"
    inputs = random_inputs(model, seq=24)
    artifact = kiln.compile(model, "--dim", "seq=1..32", *BACKEND)
    assert len(patterns_of(artifact)) >= 6 * 8
    assert_close(kiln.run(artifact, inputs, "--driver", driver), run_onnxruntime(model, inputs))


def test_run_explains_what_is_wrong_with_a_driver(kiln, driver):
    model = parse("(float[2,2] x) => (float[2,2] y) { y = MatMul(x, x) }")
    inputs = kiln.save_inputs(random_inputs(model))

    def run(description, *flags, status):
        (kiln.folder / "edited.backend").write_text(description)
        path = kiln.compile(model, "--backend", "edited.backend").path
        return kiln("run", path, *inputs, "-o", "results", *flags, status=status).stderr

    text = BACKEND[1].read_text()
    assert "regions for the back end 'openblas', and no driver" in run(text, status=2)
    assert "cannot load the driver" in run(text, "--driver", "absent.so", status=1)
    shutil.copy(kiln.compile(model).path, kiln.folder / "other.so")
    assert "has no kiln_driver_open" in run(text, "--driver", "other.so", status=1)
    foreign = text.replace("name openblas", "name npu")
    assert "was compiled for 'npu'" in run(foreign, "--driver", driver, status=1)
    unknown = text.replace("pattern matmul", "pattern dot")
    assert "'openblas': it knows only the patterns" in run(unknown, "--driver", driver, status=4)
    assert not (kiln.folder / "results").exists()


def dynamic_symbols(library, which):
    listing = execute("nm", "--dynamic", which, library).stdout
    return {(kind, name.split("@")[0]) for kind, name in re.findall(r" (\w) (\S+)$", listing, re.M)}


def assert_needs_only(library, allowed):
    """Each undefined symbol is in a library that it declares, and it loads with RTLD_NOW."""
    declared = needed_libraries(library)
    assert {re.match(r"(?:lib)?([a-z0-9]+)", name)[1] for name in declared} <= allowed | {"c", "ld"}
    paths = {Path(path).name: path for path in re.findall(r"/\S+", execute("ldd", library).stdout)}
    offered = {
        name for need in declared for _, name in dynamic_symbols(paths[need], "--defined-only")
    }
    assert {
        name for kind, name in dynamic_symbols(library, "--undefined-only") if kind == "U"
    } <= offered
    load = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1], os.RTLD_NOW)"
    execute(sys.executable, "-I", "-S", "-c", load, library)


@pytest.mark.parametrize("options", [(), BACKEND], ids=["alone", "with regions"])
def test_artifact_needs_no_compiler(kiln, options):
    assert_needs_only(kiln.compile(squeeze_excite(), *options).path, {"m"})


def test_driver_needs_no_compiler(driver):
    assert_needs_only(driver, {"openblas"})


@pytest.mark.parametrize(
    ("name", "allowed"),
    [("libkiln.so", {"crypto", "nghttp2", "ssl"}), ("libkiln-loader.so", set())],
)
def test_client_library_needs_no_compiler(build, prefix, name, allowed):
    if build.sanitizer_flags:
        pytest.skip("a sanitizer's runtime must be loaded before the libraries that use it")
    assert_needs_only(next(prefix.rglob(name)), allowed)
