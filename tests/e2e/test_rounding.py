"""--rounding, and ONNX's rounding in the integer arithmetic that bare-metal targets give it."""

import re

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat

from harness.models import normal, parse
from harness.quantizer import quantize
from harness.reference import run_onnxruntime
from harness.sketch import Sketch
from harness.tflite import Net
from harness.toolchain import build_shared_object

SHAPE = (2, 6, 9, 8)
LAYERS = [
    "Conv<pads = [1,2,0,1], strides = [1,2]>(a, filters)",
    "Conv<pads = [1,1,1,1], group = 6>(a, depthwise)",
    "MatMul(a, matrix)",
    "Add(a, b)",
    "Sub(a, b)",
    "Mul(a, b)",
    "Div(a, b)",
    "Mul(a, third)",
    "Max(a, b)",
    "Concat<axis = 1>(a, b)",
    "Pad(a, pads, third)",
    "AveragePool<kernel_shape = [3,3], pads = [1,1,1,1], count_include_pad = 1>(a)",
    "AveragePool<kernel_shape = [3,2], strides = [2,2], ceil_mode = 1>(a)",
    "GlobalAveragePool(a)",
    "ReduceMean<axes = [2]>(a)",
    "ReduceMax<axes = [1]>(a)",
    "Softmax<axis = 1>(a)",
    "Identity(a)",
    "Relu(a)",
    "LeakyRelu<alpha = -0.3>(a)",
    "HardSwish(a)",
    "Tanh(a)",
]
SCALES = {"sp": 0.0317, "sq": 0.0219, "sy": 0.0411, "sw": 0.0023, "fine": 0.0071}


def layers_model():
    body = ""
    for i, layer in enumerate(LAYERS):
        scale = "fine" if "Softmax" in layer else "sy"
        body += f"r{i} = {layer}\ny{i} = QuantizeLinear(r{i}, {scale}, zy)\n"
    outputs = ", ".join(f"int8[] y{i}" for i in range(len(LAYERS)))
    sizes = ",".join(map(str, SHAPE))
    random = np.random.default_rng(0)
    weights = {"f": (5, 6, 2, 3), "d": (6, 1, 3, 3), "m": (8, 7)}
    model = parse(
        f"""(int8[{sizes}] p, int8[{sizes}] q) => ({outputs}) {{
            a = DequantizeLinear(p, sp, zp)
            b = DequantizeLinear(q, sq, zq)
            filters = DequantizeLinear(f, sw)
            depthwise = DequantizeLinear(d, sw)
            matrix = DequantizeLinear(m, sw)
            {body}
        }}""",
        **{name: random.integers(-127, 128, shape, "int8") for name, shape in weights.items()},
        **{name: np.float32(scale) for name, scale in SCALES.items()},
        **{name: np.int8(v) for name, v in {"zp": -11, "zq": 20, "zy": 5}.items()},
        third=np.float32(0.33),
        pads=np.array([0, 0, 1, 2, 0, 1, 0, 1]),
    )
    inputs = {name: random.integers(-128, 128, SHAPE, "int8") for name in "pq"}
    inputs["p"][inputs["p"] == -11] = 0  # ONNX doesn't define the quantization of 0 / 0
    return model, inputs


def on_this_machine(artifact):
    return build_shared_object(artifact.header, artifact.path / "model.so", flags=[])


@pytest.mark.heavy
@pytest.mark.parametrize(("rounding", "share"), [("onnx", 0.005), ("tflite", 0.3)])
def test_layers_in_integers(kiln, rounding, share):
    model, inputs = layers_model()
    artifact = kiln.compile(model, "--target", "cortex-m4", "--rounding", rounding, emit="c")
    assert not re.findall(r".*\b(?:float|double)\b.*", (artifact.path / "model.c").read_text())
    outputs = kiln.run(on_this_machine(artifact), inputs)
    for layer, actual, expected in zip(
        LAYERS, outputs, run_onnxruntime(model, inputs), strict=True
    ):
        errors = np.abs(actual.astype(int) - expected)
        assert errors.max() <= 1, layer
        assert errors.sum() <= max(2, share * errors.size), layer


def test_a_bias_finer_than_the_sums_is_not_rounded_to_them(kiln):
    g, one, zero = Sketch("int8[3,2] x"), np.float32(1), np.int8(0)
    factors = (g.DequantizeLinear(x, one, zero) for x in ("x", np.eye(2, dtype="int8")))
    g.QuantizeLinear(g.Gemm(*factors, [0.4, -0.3]), np.float32(0.1), zero)
    g.verify(kiln, "--rounding=tflite", runs=[{"x": np.arange(6, dtype="int8").reshape(3, 2)}])


@pytest.mark.parametrize("target", ["generic", "cortex-m4"])
def test_scales_that_are_far_apart_saturate(kiln, target):
    """TFLite's kernels wrap around or abort on these, so ONNX Runtime is the judge."""
    g, one, zero = Sketch("int8[1,1,8,4] x"), np.float32(1), np.int8(0)
    x = g.DequantizeLinear("x", one, zero)
    matrix, filters = (
        g.DequantizeLinear(np.full(shape, 100, "int8"), one, zero)
        for shape in ((4, 3), (2, 1, 1, 2))
    )
    for ratio in 3e4, 3e6, 3e7:
        for y in (
            g.Identity(x),
            g.Abs(x),
            g.LeakyRelu(x, alpha=0.5),
            g.PRelu(x, x),
            g.Add(x, x),
            g.Mul(x, x),
            g.Div(x, x),
            g.Max(x, x),
            g.ReduceSum(x, [3]),
            g.ReduceMean(x, axes=[3]),
            g.MatMul(x, matrix),
            g.Conv(x, filters),
        ):
            g.QuantizeLinear(y, np.float32(1 / ratio), zero)
    inputs = {"x": np.linspace(-128, 127, 32).astype("int8").reshape(1, 1, 8, 4)}
    artifact = kiln.compile(g.model, "--target", target, "--rounding=tflite", emit="c")
    kiln.check(on_this_machine(artifact), g.model, inputs)


def test_default_follows_the_format(kiln):
    halves = np.arange(-4, 4, dtype="float32") + 0.5
    even, away = [-4, -2, -2, 0, 0, 2, 2, 4], [-4, -3, -2, -1, 1, 2, 3, 4]
    net = Net()
    net.add("QUANTIZE", net.input(halves), dtype="int8", quantization=(1, 0))
    text = "(float[8] x) => (int8[8] y) { y = QuantizeLinear(x, s, z) }"
    for model, default, other, flag in (
        (net.save(kiln.folder), away, even, "onnx"),
        (parse(text, s=np.float32(1), z=np.int8(0)), even, away, "tflite"),
    ):
        assert list(kiln.run(kiln.compile(model), {"x": halves})[0]) == default
        assert list(kiln.run(kiln.compile(model, "--rounding", flag), {"x": halves})[0]) == other
    assert "takes onnx or tflite" in kiln.refusal(model, "--rounding", "up")


@pytest.mark.parametrize("per_channel", [False, True])
def test_qlinear_operators_round_as_their_qdq_form(kiln, per_channel):
    model = parse(
        """(float[2,3,8,8] x) => (float[2,5] y) {
            a = Conv<pads = [1,1,1,1]>(x, w, b)
            l = LeakyRelu(a)
            g = Sigmoid(a)
            s = Add(l, a)
            m = Mul(s, g)
            j = Concat<axis = 1>(m, a)
            p = GlobalAveragePool(j)
            f = Flatten(p)
            y = Gemm<transB = 1>(f, v, c)
        }""",
        w=normal(4, 3, 3, 3),
        b=normal(4),
        v=normal(5, 8),
        c=normal(5),
    )
    inputs, outputs = {"x": normal(2, 3, 8, 8)}, []
    for form in "QDQ", "QOperator":
        settings = {"quant_format": QuantFormat[form], "per_channel": per_channel}
        path = quantize(kiln.save(model), [inputs], **settings)
        artifact = kiln.compile(path, "--target", "cortex-m4", "--rounding", "tflite", emit="c")
        assert (artifact.path / "model.c").read_text().count("= kiln_compact_convolution(") == 2
        outputs.append(kiln.run(on_this_machine(artifact), inputs)[0])
    np.testing.assert_array_equal(*outputs)
