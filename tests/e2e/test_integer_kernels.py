"""Products and windows of bytes are exact on every target, and quantized graphs use them."""

import itertools
import re

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from harness.batch import Batch, Weight
from harness.models import normal, parse, random_inputs
from harness.networks import NETWORKS
from harness.quantizer import quantize
from harness.reference import assert_within_a_step, relative_rms, run_onnxruntime, run_reference
from harness.sketch import Sketch
from harness.toolchain import build_shared_object, skip_unless_cpu_runs

TARGETS = ["generic", "x86-64", "x86-64-v3", "x86-64-v3+vnni", "x86-64-v4", "x86-64-v4+vnni"]
SIGNS = list(itertools.product([np.uint8, np.int8], repeat=2))


def extremes(dtype, *shape, seed=0):
    """Of bytes, half are at the type's limits, where a saturating instruction would go wrong."""
    limits, generator = np.iinfo(dtype), np.random.default_rng([seed, *shape])
    wide = generator.integers(limits.min - 128, limits.max + 128, shape)
    return wide.clip(limits.min, limits.max).astype(dtype)


def add_convolution(batch, signs, shape, filters, symmetric=False, **attributes):
    left, right = signs
    zero_points = Weight(left(77)), Weight(right(0 if symmetric else 101))
    weights = Weight(extremes(right, *filters))
    batch.add("ConvInteger", extremes(left, *shape), weights, *zero_points, **attributes)


def sampled(target):
    return pytest.param(target, marks=[] if target == "x86-64" else [pytest.mark.heavy])


def products():
    batch, usual = Batch(21), (np.uint8, np.int8)
    for (left, right), depth in zip(SIGNS, (3, 40, 23, 6), strict=True):
        weights = Weight(extremes(right, depth, 19))
        batch.add("MatMulInteger", extremes(left, 2, depth), weights, left(9), Weight(right(3)))
    batch.add("MatMulInteger", extremes(np.int8, 2, 3, 9), extremes(np.uint8, 2, 9, 5))
    add_convolution(batch, usual, (1, 3, 6, 5), (9, 3, 3, 3), True, pads=[1] * 4, strides=[2, 2])
    add_convolution(batch, SIGNS[2], (1, 8, 4), (5, 8, 3), pads=[2, 0], dilations=[2])
    add_convolution(batch, usual, (1, 10, 2, 3), (6, 5, 1, 2), group=2)
    add_convolution(batch, usual, (1, 19, 4, 3), (19, 1, 3, 3), True, pads=[1] * 4, group=19)
    add_convolution(batch, SIGNS[2], (1, 5, 4), (10, 1, 2), pads=[1, 1], group=5)
    return batch


@pytest.mark.parametrize("target", [sampled(target) for target in TARGETS])
def test_sums_are_exact(kiln, target):
    batch = products()
    artifact, inputs = kiln.compile(batch.model, "--target", target), batch.inputs()
    skip_unless_cpu_runs(target)
    batch.compare(kiln.run(artifact, inputs), run_reference(batch.model, inputs))


@pytest.mark.heavy
@pytest.mark.parametrize("target", ["x86-64", "x86-64-v3", "x86-64-v3+vnni", "x86-64-v4+vnni"])
def test_sums_are_exact_under_clang(kiln, target):
    batch = products()
    source, inputs = kiln.compile(batch.model, "--target", target, emit="c"), batch.inputs()
    library = build_shared_object(source.header, source.path.with_suffix(".so"), compiler="clang")
    skip_unless_cpu_runs(target)
    batch.compare(kiln.run(library, inputs), run_reference(batch.model, inputs))


@pytest.mark.heavy
def test_depth_and_rows_may_be_free(kiln):
    batch = Batch(21, free_size=13)
    rows, weights = extremes(np.uint8, 13, 12), Weight(extremes(np.int8, 12, 7))
    batch.add("MatMulInteger", rows, weights, np.uint8(5))
    factors = extremes(np.int8, 3, 13), extremes(np.uint8, 13, 7)
    batch.add("MatMulInteger", *factors, None, np.uint8(200))
    batch.check(kiln, run_reference, n=[4, 7, 13])
    batch.check(kiln, run_reference, n=[0, 3, 13])


def test_short_sums_survive_the_vectorizer_of_the_c_compiler(kiln):
    batch = Batch(21)
    for depth, columns in (6, 4), (8, 4), (4, 2):
        factors = extremes(np.int8, 3, depth), extremes(np.int8, depth, columns)
        batch.add("MatMulInteger", *factors, Weight(np.int8(3)), Weight(np.int8(5)))
    expected = run_reference(batch.model, batch.inputs())
    batch.compare(kiln.run(kiln.compile(batch.model, emit="c"), batch.inputs()), expected)


def test_a_number_that_is_narrowed_and_widened_again_loses_its_high_bits(kiln):
    g, types = Sketch("int32[37] whole, float[37] real", 21), onnx.TensorProto
    g.Cast(g.Cast("whole", to=types.UINT8), to=types.INT16)
    g.Cast(g.Cast("whole", to=types.INT16), to=types.INT32)
    g.Cast(g.QuantizeLinear("real", np.float32(0.02), np.int8(3)), to=types.INT32)
    g.verify(kiln, "--target=x86-64", runs=[{"whole": extremes(np.int32, 37), "real": normal(37)}])


def as_int8(g, x, scale=0.05, zero_point=-3):
    parameters = scale, np.int8(zero_point)
    return g.DequantizeLinear(g.QuantizeLinear(x, *parameters), *parameters)


def weights(g, *shape, axis):
    scales = (0.001 + np.arange(shape[axis]) * 1e-4).astype(np.float32)
    return g.DequantizeLinear(extremes(np.int8, *shape), scales, axis=axis)


def layers():
    """Each output is one layer, in one of the ways that exporters write it."""
    g = Sketch("int8[1,8,6,6] x, uint8[1,8,6,6] other, int8[5,12] rows", 21)
    x, other = g.DequantizeLinear("x", 0.03, np.int8(5)), g.DequantizeLinear("other", 0.02)
    rows = g.DequantizeLinear("rows", 0.04, np.int8(-9))
    bias = g.DequantizeLinear(np.arange(-900, 900, 200, dtype=np.int32), 1e-3)
    results = [
        g.Clip(g.Conv(x, weights(g, 9, 8, 3, 3, axis=0), bias, pads=[1] * 4), -1.0, 2.5),
        g.Relu(g.Conv(other, weights(g, 8, 1, 3, 3, axis=0), normal(8), group=8)),
        g.Gemm(g.Flatten(x), weights(g, 9, 288, axis=0), bias, transB=1, alpha=0.5, beta=2.0),
        g.Relu(g.Add(bias, g.MatMul(rows, g.Transpose(weights(g, 9, 12, axis=0))))),
        g.ConvTranspose(x, weights(g, 8, 9, 3, 3, axis=1), bias, strides=[2, 2]),
        g.MatMul(rows, g.Transpose(rows)),
        g.MatMul(rows, weights(g, 12, 4, axis=0)),
        g.Relu(g.Add(x, other)),
        g.Sub(other, normal(6)),
        g.Mul(x, other),
        g.Concat(x, g.Transpose(other, perm=[0, 1, 3, 2]), axis=1),
        g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4),
        g.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4),
        g.GlobalAveragePool(other),
        g.Resize(x, "", [1.0, 1.0, 2.0, 2.0]),
        g.Softmax(rows),
        g.LeakyRelu(x),
        *g.Split(rows, axis=1, num_outputs=2, outputs=2),
    ]
    for result in results:
        g.QuantizeLinear(result, 0.047, np.int8(-20))
    g.QuantizeLinear(g.Reshape(x, [8, 36]), 0.03, np.int8(5))
    return g.model


@pytest.mark.parametrize("target", ["native", pytest.param("generic", marks=pytest.mark.heavy)])
def test_each_form_of_layer_is_within_a_step(kiln, tmp_path, target):
    model = layers()
    inputs = {name: extremes(x.dtype, *x.shape) for name, x in random_inputs(model).items()}
    artifact = kiln.compile(model, "--target", target, "--dump", tmp_path / "dump")
    pairs = zip(kiln.run(artifact, inputs), run_onnxruntime(model, inputs), strict=True)
    for output, (got, wanted) in zip(model.graph.output, pairs, strict=True):
        assert_within_a_step(got, wanted, 0.005, output.name)
    before, after = (
        next(tmp_path.glob(f"dump/*-{stage}.*")).read_text() for stage in ("simplify", "quantize")
    )
    assert "uantizeLinear(" in before and "uantizeLinear(" not in after


def test_weights_stay_bytes(kiln):
    g = Sketch("int64[3] tokens", 21)
    x = g.Gather(g.DequantizeLinear(extremes(np.int8, 100, 512), 0.01), "tokens")
    hidden = g.Relu(g.MatMul(x, weights(g, 512, 256, axis=1)))
    g.Gemm(as_int8(g, hidden), weights(g, 128, 256, axis=0), transB=1)
    count = 100 * 512 + 512 * 256 + 128 * 256
    assert count < kiln.verify(g.model, bound=1e-2).report["weight_bytes"] < 1.1 * count


def test_a_sum_too_long_for_an_int32_is_right(kiln):
    g = Sketch("uint8[1,70000] x", 21)
    column = g.DequantizeLinear(np.full((70000, 1), -128, np.int8), 1.0)
    g.MatMul(g.DequantizeLinear("x", 1.0), column)
    [y] = kiln.run(kiln.compile(g.model), {"x": np.full((1, 70000), 255, np.uint8)})
    np.testing.assert_allclose(y, [[-128 * 255 * 70000]], rtol=1e-2)


def statically(form, activations, weights):
    def quantizer(source, seed):
        sample = {name: (1 + 2 * seed) * x for name, x in random_inputs(source).items()}
        types = {"activation_type": activations, "weight_type": weights}
        return quantize(source, [sample], quant_format=form, per_channel=True, **types)

    return quantizer


def dynamically(source, _seed):
    path = source.with_name("dynamic.onnx")
    quantization.quantize_dynamic(source, path)
    return path


UINT8, INT8 = quantization.QuantType.QUInt8, quantization.QuantType.QInt8
QUANTIZERS = {
    "inverted_residual": statically(quantization.QuantFormat.QDQ, INT8, INT8),
    "residual": statically(quantization.QuantFormat.QOperator, UINT8, UINT8),
    "squeeze_excite": dynamically,
}


@pytest.mark.heavy
@pytest.mark.parametrize("name", QUANTIZERS)
def test_a_model_quantized_anew_compiles_no_kernel(kiln, name):
    for seed in range(2):
        path = QUANTIZERS[name](kiln.save(NETWORKS[name](seed=seed)), seed)
        artifact = kiln.compile(path)
    assert (artifact.report["cache"], artifact.report["kernels_compiled"]) == ("miss", 0)
    inputs = random_inputs(path)
    [actual], [expected] = kiln.run(artifact, inputs), run_onnxruntime(onnx.load(path), inputs)
    assert relative_rms(actual, expected) <= 0.15


def test_header_has_the_scales_of_quantized_inputs_and_outputs(kiln):
    model = parse(
        """(int8[2,3] x, int8[3,2] twice) => (uint8[6] y) {
            t = Transpose(x)
            a = DequantizeLinear(t, half, low)
            b = DequantizeLinear(twice, half, low)
            c = DequantizeLinear(twice, quarter, low)
            sum = Sum(a, b, c)
            q = QuantizeLinear(sum, quarter, high)
            y = Reshape(q, flat)
        }""",
        half=np.float32(0.5),
        quarter=np.float32(0.25),
        low=np.int8(-7),
        high=np.uint8(130),
        flat=np.array([6]),
    )
    header = kiln.verify(model).header.read_text()
    assert dict(re.findall(r"#define MODEL_(\w+_(?:SCALE|ZERO_POINT)) (.*)", header)) == {
        "INPUT_0_SCALE": "0.5f",
        "INPUT_0_ZERO_POINT": "(-7)",
        "OUTPUT_0_SCALE": "0.25f",
        "OUTPUT_0_ZERO_POINT": "(130)",
    }
