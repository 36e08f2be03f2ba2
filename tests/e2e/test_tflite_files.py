"""What kiln makes of a TFLite file as a whole: its interface, its key, and its faults."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from harness import tflite_cases as cases
from harness.reference import assert_close
from harness.tflite import SAME, Net, assert_within_steps, options, run_litert
from harness.tflite_cases import Cases


def classifier():
    net = Cases("int8")
    image = net.conv(net.x(1, 6, 6, 2), (4, 3, 3, 2))
    net.softmax(net.dense(net.pool("MAX_POOL_2D", image, (2, 2), 2, SAME), (3, 36)))
    return net


def written(kiln, data):
    path = kiln.folder / "written.tflite"
    path.write_bytes(data)
    return path


def padding(scale):
    """Its scale changes nothing that it computes."""
    net = Net()
    net.add("PAD", net.input(net.values([3], "int8"), (scale, -3)), [[1, 1]])
    return net


def test_header_has_the_stated_quantization(kiln):
    header = kiln.compile(padding(0.5).save(kiln.folder), emit="c").header.read_text()
    for side in "INPUT", "OUTPUT":
        assert f"MODEL_{side}_0_SCALE 0.5" in header
        assert f"MODEL_{side}_0_ZERO_POINT (-3)" in header
        assert f"MODEL_{side}_0_TYPE int8_t" in header


def test_stated_scale_is_in_the_graph_hash(kiln):
    first, second = (kiln.graph_hash(padding(scale).save(kiln.folder)) for scale in (0.5, 2))
    assert first != second


def test_free_batch_is_one_unless_an_option_says_otherwise(kiln):
    net = Cases("int8")
    net.softmax(net.conv(net.x(1, 3, 3, 2), (4, 3, 3, 2)))
    net.graph.tensors[0].shapeSignature = [-1, 3, 3, 2]
    model = net.save(kiln.folder)
    assert_within_steps(net, kiln.run(kiln.compile(model), net.inputs), 0)
    x = net.values([3, 3, 3, 2], "int8")
    outputs = kiln.run(kiln.compile(model, "--shape", "input 0=1..4x3x3x2"), {"x": x})
    assert_close(outputs, run_litert(model.read_bytes(), [x]), 0)


def test_other_free_sizes_need_an_option(kiln):
    net = Cases("int8")
    net.add("MEAN", net.x(1, 1, 5), [1], options=options("Reducer"))
    net.graph.tensors[0].shapeSignature = [1, -1, 5]
    model = net.save(kiln.folder)
    assert "--shape" in kiln.refusal(model)
    x = net.values([1, 7, 5], "int8")
    outputs = kiln.run(kiln.compile(model, "--shape", "input 0=1x7x5"), {"x": x})
    assert_close(outputs, run_litert(model.read_bytes(), [x]), 0)


def test_quantized_weights_of_a_float_layer_are_dequantized(kiln):
    net = Net()
    x, weights = net.values([2, 8], "float32"), net.values([3, 8], "int8")
    operands = net.input(x), net.constant(weights, (0.25, 0)), None
    net.add("FULLY_CONNECTED", *operands, options=options("FullyConnected"))
    result = kiln("compile", net.save(kiln.folder), "-o", "model.so")
    assert "its weights alone are quantized" in result.stderr
    assert_close(
        kiln.run(kiln.folder / "model.so", net.inputs), [x @ (weights.T / np.float32(4))], 1e-5
    )


def test_other_operators_are_refused_by_name(kiln):
    net = Cases("float32")
    for name in "RELU", "SVDF", "SVDF", "CUSTOM", "RFFT2D", "RELU":
        net.add(name, net.x(2))
    net.model.operatorCodes[3].customCode = "My\nDetector"
    net.model.operatorCodes[5].builtinCode = 9999
    message = kiln.refusal(written(kiln, net.serialize()))
    assert (
        "SVDF (node 1), CUSTOM 'My\\x0aDetector' (node 3), RFFT2D (node 4), number 9999" in message
    )


FAULTS = {
    "version 4 of TFLite's schema": lambda net: setattr(net.model, "version", 4),
    "entry 0 of a list of 0": lambda net: setattr(net.model, "subgraphs", []),
    "the model has no outputs": lambda net: setattr(net.graph, "outputs", []),
    "entry 99 of a list": lambda net: setattr(net.graph.operators[0], "inputs", [99]),
    "entry -2 of a list": lambda net: setattr(net.graph.operators[0], "outputs", [-2]),
    "(CONV_2D): input 1 is missing": lambda net: setattr(net.graph.operators[0], "inputs", [0]),
    "nothing before has defined it": lambda net: net.graph.operators.reverse(),
    "is defined twice": lambda net: net.graph.operators.append(net.graph.operators[0]),
    "72 bytes don't fit": lambda net: setattr(net.graph.tensors[1], "shape", [4, 3, 3, 3]),
    "its type isn't": lambda net: setattr(net.graph.tensors[0], "type", schema.TensorType.STRING),
    "keeps state": lambda net: setattr(net.graph.tensors[0], "isVariable", True),
    "its scale is 0": lambda net: net.graph.tensors[0].quantization.scale.fill(0),
    "300, doesn't fit int8": lambda net: net.graph.tensors[0].quantization.zeroPoint.fill(300),
    "convert the model to int8": lambda net: setattr(
        net.graph.tensors[3], "type", schema.TensorType.INT16
    ),
    "its fused activation": lambda net: setattr(
        net.graph.operators[0].builtinOptions, "fusedActivationFunction", 4
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_fault_is_named(kiln, message):
    net = classifier()
    net.save(kiln.folder)
    FAULTS[message](net)
    assert message in kiln.refusal(written(kiln, net.serialize()))


def test_cut_file_is_refused(kiln):
    data = classifier().save(kiln.folder).read_bytes()
    for size in range(8, len(data) - 64, 61):
        assert "truncated or damaged" in kiln("hash", written(kiln, data[:size]), status=1).stderr


def test_damaged_file_is_compiled_or_refused(kiln):
    shapes = Cases("int8")
    cases.cuts_and_joins(shapes)
    random = np.random.default_rng(0)
    statuses = set()
    for net in classifier(), shapes:
        data = np.frombuffer(net.save(kiln.folder).read_bytes(), "uint8")
        for _ in range(60):
            damaged = data.copy()
            damaged[random.integers(8, data.size, 3)] = random.choice([0, 1, 4, 127, 128, 255], 3)
            statuses.add(kiln("check", written(kiln, damaged.tobytes()), status=None).returncode)
    assert statuses == {0, 1}
