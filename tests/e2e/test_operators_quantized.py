"""The quantized operators, ONNX's and ONNX Runtime's."""

import ml_dtypes
import numpy as np
import pytest

from harness.batch import Batch, Weight
from harness.models import codes, normal, type_code
from harness.reference import assert_within_a_step, run_onnxruntime, run_reference

N = 37
BOUND = 1e-5  # one operator alone rounds less than a network


def scales(*shape):
    return np.abs(normal(*shape)) / 100 + np.float32(0.01)


def grid(scale, zero_point, dtype=np.uint8):
    return Weight(np.float32(scale)), Weight(np.array(zero_point, dtype))


def verify_within_a_step(kiln, batch):
    expected = run_onnxruntime(batch.model, batch.inputs())
    for node, got, wanted in zip(batch.model.graph.node, batch.run(kiln), expected, strict=True):
        assert_within_a_step(got, wanted, 0.02, node.op_type)
        assert len(np.unique(wanted)) > 4, f"{node.op_type} saturates, which would hide a fault"


def test_granularities(kiln):
    batch, x, q = Batch(21, free_size=N), 2 * normal(N, 10), codes(N, 10, dtype=np.int8)
    batch.add("QuantizeLinear", x, Weight(np.float32(0.01)), output_dtype=type_code(np.int8))
    batch.add("QuantizeLinear", x, *grid(1e-4, 30000, np.uint16))
    batch.add("QuantizeLinear", x, scales(N), codes(N), axis=0)
    batch.add("QuantizeLinear", x, scales(N, 3), codes(N, 3), block_size=4)
    batch.add("com.microsoft.QuantizeLinear", x, *grid(0.02, 128))
    batch.add("DequantizeLinear", q, scales(10), codes(10, dtype=np.int8), axis=-1)
    batch.add("DequantizeLinear", q, scales(N, 3), block_size=4)
    batch.add("com.microsoft.DequantizeLinear", q, *grid(0.02, -3, np.int8))
    batch.add("DynamicQuantizeLinear", x, outputs=3)
    batch.add("DynamicQuantizeLinear", 0 * x, outputs=3)
    batch.check(kiln, bound=BOUND, n=[2, 16, N])


def test_short_types_and_precision(kiln):
    batch, x, scale = Batch(25), normal(4, N), Weight(np.float32(0.3))
    for dtype in (ml_dtypes.int4, ml_dtypes.uint2, ml_dtypes.float8_e5m2):
        batch.add("QuantizeLinear", 5 * x, scale, output_dtype=type_code(dtype))
    expected = run_reference(batch.model, batch.inputs())
    half, step = x.astype(np.float16), np.float16(3e-4)
    batch.add("QuantizeLinear", x, *grid(step, 0, np.int16), precision=type_code(np.float16))
    batch.add("QuantizeLinear", half, Weight(step), output_dtype=type_code(np.int16))
    expected += [np.rint(half / step).astype(np.int16)] * 2
    for got, wanted in zip(batch.run(kiln), expected, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_array_equal(got.astype(float), wanted.astype(float))


def test_products_are_exact(kiln):
    batch, x, w = Batch(21, free_size=N), codes(2, N, 700), Weight(codes(700, 19))
    batch.add("MatMulInteger", x, w)
    batch.add("MatMulInteger", x, w, np.uint8(9), Weight(codes(19)))
    image, filters = codes(1, 4, N, 6), Weight(codes(6, 2, 3, 3))
    batch.add("ConvInteger", image, filters, np.uint8(100), np.uint8(7), group=2, pads=[1] * 4)
    batch.check(kiln, bound=BOUND, n=[1, 8, N])


def test_zero_points_for_rows_and_filters(kiln):
    batch, x, w, rows, columns = Batch(21), codes(5, 5), codes(5, 5, seed=1), codes(5), codes(1, 5)
    batch.add("MatMulInteger", x, w, rows, columns)
    batch.add("ConvInteger", x[None], w[..., None], None, rows)
    x, w, rows = x.astype(np.int32), w.astype(np.int32), rows[:, None]
    batch.compare(batch.run(kiln), [(x - rows) @ (w - columns), ((w - rows) @ x)[None]])


def test_requantized_products(kiln):
    batch, x, image = Batch(21), (codes(N, 20), *grid(0.02, 120)), codes(1, 4, 9, 9)
    w = (Weight(codes(20, 6, dtype=np.int8)), *grid(scales(6), [0] * 6, np.int8))
    filters = (Weight(codes(6, 4, 3, 3, dtype=np.int8)), *w[1:])
    bias, y = Weight(np.arange(6, dtype=np.int32) * 999), grid(0.1, 128)
    batch.add("QLinearMatMul", *x, *w, *y)
    batch.add("QLinearConv", image, *x[1:], *filters, *y, bias, pads=[1] * 4, strides=[2, 1])
    last = image.transpose(0, 2, 3, 1).copy()
    batch.add("com.microsoft.QLinearConv", last, *x[1:], *filters, *y, channels_last=1)
    transposed = Weight(w[0].values.T)
    batch.add("com.microsoft.QGemm", *x, transposed, *w[1:], bias, *y, transB=1, alpha=0.5)
    verify_within_a_step(kiln, batch)


@pytest.mark.parametrize(("dtype", "middle"), [(np.uint8, 128), (np.int8, 0)])
def test_quantized_layers(kiln, dtype, middle):
    batch = Batch(21)
    x = (codes(2, 5, 7, 9, dtype=dtype), *grid(0.0213, middle - 9, dtype))
    y = (codes(2, 5, 7, 9, dtype=dtype, seed=1), *grid(0.0171, middle + 4, dtype))
    out, unit = grid(0.0307, middle, dtype), grid(1 / 256, middle - 128, dtype)

    def add(name, *operands, **attributes):
        batch.add(f"com.microsoft.QLinear{name}", *operands, **attributes)

    add("Add", *x, *y, *out)
    add("Mul", *x, codes(9, dtype=dtype), *y[1:], *out)
    add("Sigmoid", *x, *unit)
    add("LeakyRelu", *x, *out, alpha=0.2)
    add("Concat", *out, *x, *y, axis=2)
    add("AveragePool", *x, *out, kernel_shape=[3, 2], pads=[1, 0, 1, 0])
    add("GlobalAveragePool", *x, *out, channels_last=1)
    add("Softmax", *x, *unit, axis=1, opset=13)
    add("Where", normal(9) > 0, *x, *y, *out)
    verify_within_a_step(kiln, batch)


def test_a_bias_follows_the_scales_of_rows(kiln):
    """ONNX Runtime scales this bias too, unlike the nodes that its optimizer replaces."""
    x, w, rows, columns, bias = codes(3, 7), codes(7, 5), scales(3, 1), scales(5), normal(5)
    batch = Batch(21)
    batch.add("com.microsoft.MatMulIntegerToFloat", x, Weight(w), rows, columns, None, None, bias)
    expected = (x.astype(np.int32) @ w).astype(np.float32) * rows * columns + bias
    batch.compare(batch.run(kiln), [expected], BOUND)


def test_products_that_give_floats(kiln):
    batch, x, bias = Batch(21, free_size=N), normal(2, N, 40), Weight(normal(6))
    w, scale, zero_point = Weight(codes(40, 6)), Weight(scales(6)), Weight(codes(6))
    q, (x_scale, x_zero) = codes(N, 40), grid(0.02, 120)
    batch.add("com.microsoft.DynamicQuantizeMatMul", x, w, scale, zero_point, bias)
    operands = (q, w, x_scale, scale, x_zero, zero_point, bias)
    batch.add("com.microsoft.MatMulIntegerToFloat", *operands)
    # ONNX Runtime's optimizer may swap the scales. With as many rows as columns, both would fit.
    for swapped in (Weight(scales(6)), x_scale), (Weight(scales(6)), Weight(scales(6, 1))):
        batch.add("com.microsoft.MatMulIntegerToFloat", codes(6, 40), w, *swapped)
    batch.add("com.microsoft.QGemm", q, x_scale, x_zero, w, scale, zero_point)
    for bits, *rest in (
        (4,),
        (4, Weight(codes(6, 2)), None, bias),
        (4, Weight(normal(6, 3) + 8)),
        (8, Weight(codes(6, 3))),
        (2,),
    ):
        packed = (Weight(codes(6, 3, 2 * bits)), Weight(scales(6, 3)), *rest)
        batch.add("com.microsoft.MatMulNBits", x, *packed, K=40, N=6, bits=bits, block_size=16)
    batch.check(kiln, bound=BOUND, n=[1, N])
