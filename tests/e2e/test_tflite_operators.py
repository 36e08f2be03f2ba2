"""Each TFLite operator, against LiteRT's reference kernels."""

import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from harness import tflite_cases as cases
from harness.build import SOURCE_ROOT
from harness.reference import assert_close
from harness.tflite import assert_within_steps, options
from harness.tflite_cases import Cases

EXACT = [
    cases.convolutions,
    cases.pools,
    cases.arithmetic,
    cases.activations,
    cases.softmaxes,
    cases.reductions,
]
EXACT_IN_INT8 = [
    cases.rare_convolutions,
    cases.batched_products,
    cases.rare_activations,
    cases.norms,
    cases.resizes,
    cases.reshapes,
    cases.cuts_and_joins,
]
FLOAT = [*EXACT, *EXACT_IN_INT8, cases.dense_layers, cases.roughly_rounded, cases.float_only]


def make(dtype, *families):
    net = Cases(dtype)
    for family in families:
        family(net)
    return net


def run(kiln, net, *flags):
    return kiln.run(kiln.compile(net.save(kiln.folder), *flags), net.inputs)


def conversions(net):
    halves = (np.arange(-300, 300) / 8).astype("float32")
    for dtype in "int8", "uint8", "int16":
        net.add(
            "QUANTIZE", net.input(halves), dtype=dtype, quantization=(0.25, 3 * (dtype != "int16"))
        )
        x = net.input(net.values([300], dtype), (0.05, 0))
        net.add("DEQUANTIZE", x, dtype="float32")
        for scale in 0.05, 0.1, 0.031, 9.7:
            net.add("QUANTIZE", x, dtype="int8", quantization=(scale, -7))
    net.add("QUANTIZE", x, dtype="int32", quantization=(0.0037, 0))
    net.add("QUANTIZE", net.every_value(), dtype="uint8", quantization=(0.04, 100))


@pytest.mark.heavy
def test_float(kiln):
    net = make("float32", *FLOAT)
    assert_close(run(kiln, net), net.expected(), 1e-5)


@pytest.mark.heavy
@pytest.mark.parametrize("family", [*EXACT, *EXACT_IN_INT8, conversions])
def test_int8_is_exact(kiln, family):
    net = make("int8", family)
    assert_within_steps(net, run(kiln, net), 0)


@pytest.mark.heavy
def test_uint8_is_exact(kiln):
    net = make("uint8", *EXACT)
    assert_within_steps(net, run(kiln, net), 0)


@pytest.mark.parametrize("target", ["generic", "cortex-m4"])
def test_int8_needs_no_floats(kiln, target):
    model = make("int8", *EXACT, *EXACT_IN_INT8, cases.dense_layers).save(kiln.folder)
    source = kiln.compile(model, "--target", target, emit="c").path / "model.c"
    assert not re.findall(r".*\b(?:float|double)\b.*", source.read_text())


def test_int8_without_tflite_rounding_is_within_a_step(kiln):
    net = make("int8", cases.roughly_rounded)
    result = kiln("compile", net.save(kiln.folder), "-o", "model.so")
    assert "(LOG_SOFTMAX): kiln doesn't have TFLite's rounding" in result.stderr
    assert_within_steps(net, kiln.run(kiln.folder / "model.so", net.inputs), 1)


def test_dense_layers_are_within_a_step(kiln):
    """LiteRT's FULLY_CONNECTED rounds once, in double. CMSIS-NN and TFLite 2.19 round twice."""
    net = make("int8", cases.dense_layers)
    assert_within_steps(net, run(kiln, net), 1)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dense_layer_is_exactly_a_pointwise_convolution(kiln, per_channel):
    dense, pointwise = Cases("int8"), Cases("int8")
    dense.dense(dense.x(500, 1, 1, 6), (16, 6), per_channel)
    x = pointwise.x(500, 1, 1, 6)
    parameters = pointwise.parameters(x, (16, 1, 1, 6), per_channel=per_channel)
    pointwise.rescaled("CONV_2D", x, *parameters, options=options("Conv2D", strideH=1, strideW=1))
    np.testing.assert_array_equal(run(kiln, dense)[0], pointwise.expected()[0].reshape(500, 16))


def test_every_imported_operator_is_tested_and_documented():
    tables = "".join(p.read_text() for p in SOURCE_ROOT.glob("server/compiler/import/tflite/*.c"))
    imported = set(re.findall(r'\{"(\w+)", translate_', tables))
    codes = {
        code.builtinCode
        for net in (make("float32", *FLOAT), make("int8", conversions))
        for code in net.model.operatorCodes
    }
    assert imported == {
        name for name, code in vars(schema.BuiltinOperator).items() if code in codes
    }
    assert imported <= set(re.findall(r"\w+", (SOURCE_ROOT / "docs/tflite.md").read_text()))
