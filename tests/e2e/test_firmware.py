"""The Cortex-M targets, and MLPerf Tiny's four reference models with and without CMSIS-NN."""

import re

import numpy as np
import pytest

from harness import tflite_cases as cases
from harness.build import SOURCE_ROOT, execute
from harness.firmware import ANY_MODEL, CMSIS_NN, library_calls, run_firmware
from harness.reference import assert_close, run_onnxruntime
from harness.tflite import assert_within_steps
from harness.tflite_cases import Cases
from harness.toolchain import STRICT_C, WARNINGS

STROKES = SOURCE_ROOT / "deploy/examples/strokes.onnx"
MAX_STACK = 1024

# microTVM's workspace with CMSIS-NN, and the least that running a whole layer at a time can take.
MICRO_TVM = {"ad": 1160, "ic": 66112, "kws": 17232, "vww": 64800}
LOWER_BOUND = {
    "cortex-m4": {"ad": 256, "ic": 49728, "kws": 16256, "vww": 55328},
    "cortex-m55": {"ad": 2688, "ic": 49728, "kws": 20464, "vww": 55360},
}
CLASSIFIER = {"avgpool": 1, "fully_connected": 1, "softmax": 1}
LAYERS = {
    "ad": {"fully_connected": 10},
    "ic": {"convolve": 9, "elementwise_add": 3, **CLASSIFIER},
    "kws": {"convolve": 5, "depthwise_conv": 4, **CLASSIFIER},
    "vww": {"convolve": 14, "depthwise_conv": 13, **CLASSIFIER},
}

each_model = pytest.mark.parametrize("name", LAYERS)
each_format = pytest.mark.parametrize("suffix", ["tflite", "onnx"])
each_core = pytest.mark.parametrize("target", LOWER_BOUND)


def reference(corpus, name, suffix):
    stem = corpus / "models" / f"{name}_ref_int8"
    data = np.load(stem.with_suffix(".npz"))
    return stem.with_suffix(f".{suffix}"), data["input"], data["output"]


def layers_of(source):
    layers = {}
    for function, count in library_calls(source).items():
        kind = re.sub(r"^arm_|(_\dx\d)?_s8.*", "", function)
        layers[kind] = layers.get(kind, 0) + count
    return layers


def check_on_board(kiln, corpus, name, suffix, target, *options):
    model, inputs, expected = reference(corpus, name, suffix)
    run = run_firmware(kiln, model, target, inputs, *options)
    np.testing.assert_array_equal(run.outputs([expected])[0], expected)
    run.assert_integers_only()
    assert 0 < run.figures["stack bytes"] <= MAX_STACK


@pytest.mark.heavy
@each_model
@each_format
@each_core
def test_reference_model_with_the_library(kiln, corpus, name, suffix, target):
    check_on_board(kiln, corpus, name, suffix, target, *CMSIS_NN)


@pytest.mark.heavy
@each_model
@each_format
def test_reference_model_without_the_library(kiln, corpus, name, suffix):
    check_on_board(kiln, corpus, name, suffix, "cortex-m4", "--rounding", "tflite")


@pytest.mark.heavy
@each_model
@pytest.mark.parametrize(("suffix", "target"), [("tflite", "native"), ("onnx", "x86-64")])
def test_reference_model_on_this_machine(kiln, corpus, name, suffix, target):
    model, inputs, expected = reference(corpus, name, suffix)
    artifact = kiln.compile(model, "--rounding", "tflite", "--target", target)
    for tensor, output in zip(inputs, expected, strict=True):
        np.testing.assert_array_equal(kiln.run(artifact, {"input": tensor})[0], output)


@each_model
@each_format
@each_core
def test_reference_model_layers_and_workspace(kiln, corpus, name, suffix, target):
    model, _, _ = reference(corpus, name, suffix)
    offloaded = kiln.compile(model, "--target", target, *CMSIS_NN, emit="c")
    assert layers_of(offloaded.path) == LAYERS[name]
    for artifact in offloaded, kiln.compile(model, "--target", target, emit="c"):
        workspace = artifact.report["workspace_bytes"]
        assert workspace <= 1.05 * LOWER_BOUND[target][name] + 64
        assert target != "cortex-m4" or workspace <= MICRO_TVM[name]


@pytest.mark.parametrize("name", ["ic", "kws"])
def test_models_with_float_ends_are_offloaded(kiln, corpus, name):
    model = corpus / "models" / f"{name}_int8.onnx"
    layers = layers_of(kiln.compile(model, "--target", "cortex-m4", *CMSIS_NN, emit="c").path)
    # Their average pool changes the scale, which the library can't, and their softmax is in float.
    del layers["kiln"]
    assert {**layers, "avgpool": 1, "softmax": 1} == LAYERS[name]


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "shape"), [("ic", (1, 32, 32, 3)), ("kws", (1, 490))])
def test_models_with_float_ends_match_this_machine(kiln, corpus, name, shape):
    model = corpus / "models" / f"{name}_int8.onnx"
    x = np.random.default_rng(0).standard_normal(shape, "float32")
    x = 128 + 40 * x if name == "ic" else x
    run = run_firmware(kiln, model, "cortex-m4", [x], *CMSIS_NN)
    expected = kiln.run(kiln.compile(model, "--rounding", "tflite"), {"x": x})
    assert_close(run.outputs(expected), expected, 1e-5)


@pytest.mark.heavy
@pytest.mark.parametrize("core", ["m0plus", "m4", "m7", "m33", "m55"])
def test_example_runs_a_float_model_on_each_core(kiln, core):
    image = np.eye(16, dtype="float32").reshape(1, 1, 16, 16)
    expected = run_onnxruntime(STROKES, {"image": image})
    run = run_firmware(kiln, STROKES, f"cortex-{core}", [image])
    assert_close(run.outputs(expected), expected, 1e-4)
    assert run.figures["instructions"] > 16 * 16 * 4 * 4
    assert run.figures["stack bytes"] <= MAX_STACK
    # The weights are all in the section that the macro names, as large as the compile said.
    assert 0 < run.figures["flash"] <= run.figures["weight bytes"] < run.figures["flash"] + 64


@pytest.mark.heavy
def test_int8_operators_need_no_floats(kiln):
    net = Cases("int8")
    for family in cases.convolutions, cases.pools, cases.arithmetic, cases.activations:
        family(net)
    for family in cases.softmaxes, cases.reductions, cases.norms, cases.resizes:
        family(net)
    model = net.save(kiln.folder)
    run = run_firmware(kiln, model, "cortex-m0plus", net.inputs.values(), main=ANY_MODEL)
    assert_within_steps(net, run.outputs(net.expected()), 0)
    run.assert_integers_only()


@pytest.mark.heavy
def test_convolutions_with_dsp_instructions(kiln):
    net = Cases("int8")
    cases.random_windows(net, 12)
    model = net.save(kiln.folder)
    run = run_firmware(kiln, model, "cortex-m4", net.inputs.values(), main=ANY_MODEL)
    assert_within_steps(net, run.outputs(net.expected()), 0)


def test_target_implies_source_and_prints_its_needs(kiln):
    result = kiln("compile", STROKES, "--target", "cortex-m33", "-o", "out")
    folder = kiln.folder / "out"
    assert sorted(path.name for path in folder.iterdir()) == [
        "model.c",
        "model.h",
        "model_weights.c",
    ]
    workspace = re.search(r"MODEL_WORKSPACE_SIZE (\d+)", (folder / "model.h").read_text())[1]
    assert re.match(rf"flash: \d+ bytes .*\nRAM: {workspace} bytes ", result.stdout)
    assert "parallel_for" not in (folder / "model.c").read_text()
    execute("cc", *STRICT_C, *WARNINGS, "-fsyntax-only", folder / "model.c")


def test_binaries_are_refused(kiln):
    assert "use --emit c" in kiln.refusal(STROKES, "--target", "cortex-m4", "--emit", "so")
