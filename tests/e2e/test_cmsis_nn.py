"""The back end cmsis-nn: the calls that it writes, and what the library makes of them."""

import re

import numpy as np
import pytest
from onnxruntime.quantization import QuantType

from harness import tflite_cases as cases
from harness.firmware import ANY_MODEL, CMSIS_NN, library_calls, run_firmware
from harness.models import normal, parse
from harness.quantizer import quantize
from harness.reference import run_onnxruntime
from harness.tflite import RELU6, SAME, Net, options
from harness.tflite_cases import Cases

each_core = pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])


def offloaded(kiln, model, *flags, target="cortex-m4"):
    model = model.save(kiln.folder) if isinstance(model, Net) else model
    return kiln.compile(model, "--target", target, *CMSIS_NN, *flags, emit="c").path


def calls_in(source):
    """The calls as text, with every tensor spelled T."""
    calls = re.findall(r"arm_\w+\(.*?\);", (source / "model.c").read_text(), re.DOTALL)
    return [
        re.sub(r"(\(void \*\))?\b(in\d|w\d|out\d?)\b", "T", " ".join(call.split()))
        for call in calls
    ]


def int32_arrays(source):
    arrays = re.findall(
        r"/\* int32.*?\{\{(.*?)\}\}", (source / "model_weights.c").read_text(), re.S
    )
    return [[int(number) for number in re.findall(r"-?\d+", array)] for array in arrays]


def assert_library_gives_the_same_bits(kiln, model, inputs, target):
    run = run_firmware(kiln, model, target, inputs.values(), *CMSIS_NN, main=ANY_MODEL)
    expected = kiln.run(kiln.compile(model, "--rounding", "tflite"), inputs)
    for index, actual in enumerate(run.outputs(expected)):
        np.testing.assert_array_equal(actual, expected[index], f"output {index}")


def softmax(shape, axis=-1, scale=1 / 256):
    sizes = ",".join(map(str, shape))
    return parse(
        f"""(int8[{sizes}] x) => (int8[{sizes}] y) {{
            real = DequantizeLinear(x, s, z)
            shares = Softmax<axis = {axis}>(real)
            y = QuantizeLinear(shares, t, least)
        }}""",
        s=np.float32(0.1),
        z=np.int8(5),
        t=np.float32(scale),
        least=np.int8(-128),
    )


def test_softmax_call(kiln):
    source = offloaded(kiln, softmax((2, 3, 10)))
    # The multiplier is 0.8 * 2^31, with 0.8 as precise as the scale's float has it.
    assert calls_in(source) == ["arm_softmax_s8(T, 6, 10, 1717986944, 23, -248, T);"]


@pytest.mark.parametrize(
    ("shape", "axis", "scale", "reason"),
    [
        ((4, 10), -1, 1 / 255, "the scale 1/256"),
        ((4, 10, 3), 1, 1 / 256, "last axis"),
        ((4, 512), -1, 1 / 256, "rows of 512"),
        ((4, 5000), -1, 1 / 256, "rows of 512"),
    ],
)
def test_other_softmaxes_stay_with_kiln(kiln, shape, axis, scale, reason):
    model = softmax(shape, axis, scale)
    artifact = kiln.compile(model, "--target", "cortex-m4", *CMSIS_NN, emit="c")
    assert not calls_in(artifact.path)
    flags = ("--target", "cortex-m4", *CMSIS_NN, "--analysis", "partition", "--format", "csv")
    assert reason in kiln("analyze", kiln.save(model), *flags).stdout
    x = np.random.default_rng(0).integers(-128, 128, shape, "int8")
    x[0] = 7
    here = kiln.compile(model, "--rounding", "tflite")
    actual, expected = kiln.run(here, {"x": x})[0], run_onnxruntime(model, {"x": x})[0]
    assert np.abs(actual.astype(int) - expected).max() <= 1


def test_elementwise_calls(kiln):
    net = Net()
    x, y = (net.input(net.values([2, 5], "int8"), q) for q in [(0.5, 3), (0.125, -7)])
    relu6 = options("Add", fusedActivationFunction=RELU6)
    net.add("ADD", x, y, quantization=(0.25, -20), options=relu6)
    net.add("MUL", x, y, quantization=(1 / 12, 1), options=options("Mul"))
    half, three_quarters = 2**30, 3 * 2**29
    assert calls_in(offloaded(kiln, net)) == [
        f"arm_elementwise_add_s8(T, T, -3, {half}, 0, 7, {half}, -2, 20, "
        f"T, -20, {half}, -17, -20, 4, 10);",
        f"arm_elementwise_mul_s8(T, T, -3, 7, T, 1, {three_quarters}, 0, -128, 127, 10);",
    ]


@pytest.mark.parametrize(("target", "scratch"), [("cortex-m4", 80), ("cortex-m55", 128)])
def test_convolution_call(kiln, target, scratch):
    net = Net()
    x = net.input(net.values([1, 6, 7, 3], "int8"), (0.5, -9))
    weights = net.constant(net.values([2, 3, 2, 3], "int8") | 1, ([0.25, 0.375], 0))
    bias = net.constant(np.array([11, -22], "int32"), ([0.125, 0.1875], 0))
    table = options("Conv2D", padding=SAME, strideH=1, strideW=2, fusedActivationFunction=RELU6)
    net.add("CONV_2D", x, weights, bias, quantization=(2, 4), options=table)
    source = offloaded(kiln, net, target=target)
    assert [re.sub(r"&\(\w+\)", "", call) for call in calls_in(source)] == [
        f"arm_convolve_s8( {{.buf = T, .size = {scratch}}}, "
        "{.input_offset = 9, .output_offset = 4, .dilation.h = 1, .dilation.w = 1, "
        ".stride.h = 1, .stride.w = 2, .padding.h = 1, .padding.w = 0, "
        ".activation.min = 4, .activation.max = 7}, {.multiplier = T, .shift = T}, "
        "{.n = 1, .h = 6, .w = 7, .c = 3}, T, {.n = 2, .h = 3, .w = 2, .c = 3}, T, "
        "{.n = 1, .h = 1, .w = 1, .c = 2}, T, 0, {.n = 1, .h = 6, .w = 4, .c = 2}, T);"
    ]
    slack = [0, 0, 0] if target == "cortex-m55" else []
    numbers = [2**30, 3 * 2**29], [-3, -3], [11, -22]
    assert sorted(int32_arrays(source)) == sorted(array + slack for array in numbers)


def test_helium_gets_the_sums_of_a_dense_layer(kiln):
    net = Net()
    x = net.input(net.values([1, 3], "int8"), (0.5, -2))
    weights = net.constant(np.array([[1, 2, 3], [-4, 0, -6]], "int8"), (0.25, 0))
    bias = net.constant(np.array([100, 200], "int32"), (0.125, 0))
    net.add(
        "FULLY_CONNECTED", x, weights, bias, quantization=(1, 0), options=options("FullyConnected")
    )
    source = offloaded(kiln, net, target="cortex-m55")
    assert [112, 180] in int32_arrays(source)
    assert f"{{.multiplier = {2**30}, .shift = -2}}" in calls_in(source)[0]


def test_what_the_library_lacks_stays_with_kiln(kiln):
    net = Cases("int8")
    net.conv(net.x(1, 5, 5, 6), (4, 3, 3, 3))
    net.rescaled("ADD", net.x(4, 5), net.x(5), options=options("Add"))
    net.rescaled("BATCH_MATMUL", net.x(3, 5), net.x(5, 4), options=options("BatchMatMul"))
    assert set(library_calls(offloaded(kiln, net))) == {"kiln"}


def test_batch_may_be_free(kiln):
    net = Cases("int8")
    net.softmax(net.dense(net.conv(net.x(1, 4, 4, 2), (3, 3, 3, 2)), (5, 48)))
    net.graph.tensors[0].shapeSignature = [-1, 4, 4, 2]
    calls = library_calls(offloaded(kiln, net, "--shape", "input 0=1..4x4x4x2"))
    assert set(calls) == {"arm_convolve_s8", "arm_fully_connected_s8", "arm_softmax_s8"}


def quantized_by_onnxruntime(kiln, activations, per_channel):
    model = parse(
        """(float[1,3,12,12] x) => (float[1,5] y) {
            a = Conv<pads = [1,1,1,1]>(x, w1, b)
            r = Relu(a)
            d = Conv<pads = [1,1,1,1], group = 8>(r, w2, b)
            s = Add(d, r)
            m = Mul(s, d)
            p = MaxPool<kernel_shape = [2,2], strides = [2,2]>(m)
            f = Flatten(p)
            y = Gemm<transB = 1>(f, w3, c)
        }""",
        w1=normal(8, 3, 3, 3) / 5,
        w2=normal(8, 1, 3, 3) / 3,
        w3=normal(5, 288) / 17,
        b=normal(8),
        c=normal(5),
    )
    inputs = {"x": normal(1, 3, 12, 12)}

    settings = {"activation_type": QuantType[activations], "per_channel": per_channel}
    return quantize(kiln.save(model), [inputs], **settings), inputs


each_scheme = pytest.mark.parametrize("scheme", [("QInt8", False), ("QUInt8", True)], ids=str)


@each_scheme
def test_onnxruntimes_quantizer_is_offloaded(kiln, scheme):
    calls = library_calls(offloaded(kiln, quantized_by_onnxruntime(kiln, *scheme)[0]))
    # Quantizing the input, putting the channels first for Flatten, and dequantizing the output.
    assert calls.pop("kiln") == 3
    assert calls.total() == 6


@pytest.mark.heavy
@each_scheme
def test_onnxruntimes_quantizer_with_the_library(kiln, scheme):
    model, inputs = quantized_by_onnxruntime(kiln, *scheme)
    assert_library_gives_the_same_bits(kiln, model, inputs, "cortex-m4")


@pytest.mark.heavy
@each_core
def test_layers_with_the_library(kiln, target):
    net = Cases("int8")
    for family in cases.convolutions, cases.dense_layers, cases.pools, cases.arithmetic:
        family(net)
    cases.softmaxes(net)
    cases.random_windows(net, 20)
    assert_library_gives_the_same_bits(kiln, net.save(kiln.folder), net.inputs, target)


def signal_model():
    """What only ONNX has: signals, ceil_mode, a MatMul with a bias, and a global pool."""

    def rounded(name):
        return f"""{name}q = QuantizeLinear({name}, step, zero)
            {name}r = DequantizeLinear({name}q, step, zero)"""

    random = np.random.default_rng(0)
    weights = {"f": (6, 4, 4), "g": (6, 1, 3), "h": (5, 7)}
    model = parse(
        f"""(int8[2,4,21] x) => (int8[2,6,7] mq, int8[2,6,1] vq) {{
            xr = DequantizeLinear(x, step, zero)
            fr = DequantizeLinear(f, fine)
            gr = DequantizeLinear(g, fine)
            hr = DequantizeLinear(h, fine)
            c = Conv<pads = [2,1], strides = [2]>(xr, fr, bias) {rounded("c")}
            d = Conv<pads = [0,1], group = 6>(cr, gr) {rounded("d")}
            s = Add(dr, dr) {rounded("s")}
            p = MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(sr) {rounded("p")}
            a = AveragePool<kernel_shape = [2], pads = [1,0]>(pr) {rounded("a")}
            product = MatMul(ar, hr)
            m = Add(product, row) {rounded("m")}
            v = GlobalAveragePool(mr) {rounded("v")}
        }}""",
        **{name: random.integers(-127, 128, shape, "int8") for name, shape in weights.items()},
        step=np.float32(0.05),
        fine=np.float32(0.003),
        zero=np.int8(-9),
        bias=normal(6),
        row=normal(7),
    )
    return model, {"x": random.integers(-128, 128, (2, 4, 21), "int8")}


def test_signals_are_offloaded(kiln):
    calls = library_calls(offloaded(kiln, signal_model()[0]))
    del calls["kiln"]
    assert calls.total() == 7


@pytest.mark.heavy
@each_core
def test_signals_with_the_library(kiln, target):
    assert_library_gives_the_same_bits(kiln, *signal_model(), target)


def test_options_that_contradict_the_library_are_refused(kiln):
    model = softmax((1, 4))
    assert "--target cortex-m4" in kiln.refusal(model, *CMSIS_NN)
    flags = ("--target", "cortex-m4", "--rounding", "onnx", "-o", "out")
    result = kiln("compile", kiln.save(model), *CMSIS_NN, *flags, status=1)
    assert "CMSIS-NN rounds as TFLite does" in result.stderr
