"""Int8 networks agree with ONNX Runtime, layer by layer and whole.

Single steps of difference grow through a network until they look like a fault, so only a layer that
is fed the reference's values can be held to a tight bound.
"""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization

from harness.models import graph_inputs, random_inputs, type_code
from harness.networks import NETWORKS
from harness.quantizer import quantize
from harness.reference import assert_within_a_step, relative_rms, run_onnxruntime

CORPUS_MODELS = ["ic", "kws", "ad_ref", "ic_ref", "kws_ref", "vww_ref"]
SUITE_MODELS = ["mobilenetv2", "resnet50"]


def sampled(name):
    """The smallest convolution network also runs under the sanitizers."""
    return pytest.param(name, marks=[] if name == "kws" else [pytest.mark.heavy])


@pytest.fixture(params=[sampled(name) for name in CORPUS_MODELS + SUITE_MODELS])
def path(request):
    if request.param in SUITE_MODELS:
        return request.getfixturevalue("suite") / f"{request.param}_int8.onnx"
    return request.getfixturevalue("corpus") / "models" / f"{request.param}_int8.onnx"


def inputs_for(model, seed=0):
    """Return standard normal floats, or int8 values that are spread as widely."""
    [(name, x)] = random_inputs(model, seed).items()
    if x.dtype == np.int8:
        x = np.random.default_rng(seed).normal(0, 40, x.shape).clip(-128, 127).astype(np.int8)
    return {name: x}


def run_unsaturated(model, inputs):
    """Run ONNX Runtime with MatMulInteger's weights and their zero points shifted to uint8.

    That changes no product, but on a CPU without VNNI its sums of uint8 times int8 saturate.
    """
    shifted = onnx.ModelProto()
    shifted.CopyFrom(model)
    products = [node for node in model.graph.node if node.op_type == "MatMulInteger"]
    names = {name for node in products for name in node.input[1::2]}
    for tensor in shifted.graph.initializer:
        if tensor.name in names and tensor.data_type == onnx.TensorProto.INT8:
            values = numpy_helper.to_array(tensor).view(np.uint8) ^ np.uint8(128)
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(values), tensor.name))
    return run_onnxruntime(shifted, inputs)


def set_outputs(model, names):
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))


def cut(model, inputs, starts, ends):
    """Make `ends` the outputs, and feed the readers of `starts` with the reference's values.

    Returns the new model's inputs, and the reference's values of its outputs.
    """
    names = list(dict.fromkeys([*starts, *ends]))
    set_outputs(model, names)
    values = dict(zip(names, run_unsaturated(model, inputs), strict=True))
    fed = {f"{name}:fed": values[name] for name in starts}
    for node in model.graph.node:
        node.input[:] = [f"{name}:fed" if name in starts else name for name in node.input]
    model.graph.input.extend(
        helper.make_tensor_value_info(name, type_code(x.dtype), x.shape) for name, x in fed.items()
    )
    set_outputs(model, ends)
    inputs = {**inputs, **fed}
    return {v.name: inputs[v.name] for v in graph_inputs(model)}, [values[name] for name in ends]


def operators_behind(name, producers):
    node = producers.get(name)
    if node is None:
        return set()
    return {node.op_type}.union(*(operators_behind(source, producers) for source in node.input))


def test_each_layer(kiln, path):
    model = onnx.load(path)
    ends = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]
    inputs, expected = cut(model, inputs_for(model), ends, ends)
    producers = {name: node for node in model.graph.node for name in node.output}
    actual = kiln.run(kiln.compile(model), inputs)
    for name, got, wanted in zip(ends, actual, expected, strict=True):
        is_pooled = any("Pool" in operator for operator in operators_behind(name, producers))
        assert_within_a_step(got, wanted, 1 if is_pooled else 0.005, name)


def test_whole_model(kiln, path):
    artifact = kiln.compile(path)
    for seed in range(2):
        inputs = inputs_for(path, seed)
        [actual], [expected] = kiln.run(artifact, inputs), run_onnxruntime(path, inputs)
        assert relative_rms(actual, expected) <= 0.15


def sentence(length):
    tokens = np.random.default_rng(length).integers(1000, 30000, (1, length))
    return {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}


@pytest.mark.heavy
def test_each_linear_layer_of_minilm(suite, kiln):
    model = onnx.load(suite / "minilm_int8.onnx")
    nodes = model.graph.node
    readers = {name: node for node in nodes for name in node.input}
    starts = [node.input[0] for node in nodes if node.op_type == "DynamicQuantizeLinear"]
    ends = [node.output[0] for node in nodes if node.op_type == "MatMulInteger"]
    for operator in ("Cast", "Mul", "Add"):
        assert {readers[name].op_type for name in ends} == {operator}
        ends = [readers[name].output[0] for name in ends]
    inputs, expected = cut(model, sentence(32), starts, ends)
    actual = kiln.run(kiln.compile(model, "--dim", "seq=32"), inputs)
    for name, got, wanted in zip(ends, actual, expected, strict=True):
        assert relative_rms(got, wanted) <= 1e-3, name


@pytest.mark.heavy
def test_whole_minilm(suite, kiln):
    model = onnx.load(suite / "minilm_int8.onnx")
    artifact = kiln.compile(model, "--dim", "seq=1..128")
    for inputs in map(sentence, (1, 7, 128)):
        [actual], [expected] = kiln.run(artifact, inputs), run_unsaturated(model, inputs)
        assert relative_rms(actual, expected) <= 0.01


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["residual", "squeeze_excite"])
def test_network_in_operator_form(kiln, name):
    source = kiln.save(NETWORKS[name]())
    unsigned = quantization.QuantType.QUInt8
    path = quantize(
        source,
        [random_inputs(source, seed) for seed in range(4)],
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=unsigned,
        weight_type=unsigned,
    )
    assert any(node.domain == "com.microsoft" for node in onnx.load(path).graph.node)
    inputs = random_inputs(path)
    [actual], [expected] = kiln.run(kiln.compile(path), inputs), run_onnxruntime(path, inputs)
    assert relative_rms(actual, expected) <= 0.15
