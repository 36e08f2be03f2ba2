"""Marvell's description, the converter and the simulator, held to ONNX Runtime."""

import base64
import json
import sys

import numpy as np
import pytest

import kiln
from harness.build import SOURCE_ROOT, execute
from harness.models import normal, parse, random_inputs
from harness.networks import NETWORKS
from harness.reference import assert_close, run_onnxruntime
from kiln import marvell


def simulate(model, folder):
    """Return the patterns in each region."""
    artifact = kiln.compile(model, backend=marvell.DESCRIPTION)
    marvell.convert(artifact, folder)
    inputs = random_inputs(model)
    outputs = artifact.load(driver=marvell.Simulator(folder)).run(inputs)
    assert_close(list(outputs.values()), run_onnxruntime(model, inputs))
    return [[layer.pattern for layer in r.layers] for r in kiln.regions.read(artifact).regions]


def left_to_kiln(model):
    report = kiln.analyze(model, "partition", backend=marvell.DESCRIPTION)
    return {node.op for node in report.nodes if node.backend == "kiln"}


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "left"), [("resnet18", set()), ("mobilenetv2", {"Clip"})])
def test_suite_model(suite, tmp_path, name, left):
    simulate(suite / f"{name}.onnx", tmp_path)
    assert left_to_kiln(suite / f"{name}.onnx") == left


@pytest.mark.parametrize(
    ("name", "batch", "left"),
    [
        ("residual", 1, set()),
        ("residual", 3, {"GlobalAveragePool"}),
        ("inverted_residual", 1, {"Clip"}),
        ("squeeze_excite", 1, {"Sigmoid", "Mul", "Softmax"}),
    ],
)
def test_network(tmp_path, name, batch, left):
    simulate(NETWORKS[name](batch), tmp_path)
    assert left_to_kiln(NETWORKS[name](batch)) == left


def test_diamond_with_an_unsupported_arm(tmp_path):
    model = parse(
        """(float[1,3,6,7] x) => (float[1,4,6,7] y) {
            top = Conv(x, first)
            left = Softmax <axis = 1> (top)
            right = Conv(top, second)
            joined = Add(left, right)
            y = Conv(joined, second)
        }""",
        first=normal(4, 3, 1, 1),
        second=normal(4, 4, 1, 1),
    )
    assert simulate(model, tmp_path) == [["conv2d", "conv2d"], ["sum", "conv2d"]]


WEIGHTS = {
    "mix": normal(4, 4, 1, 1),
    "w": normal(5, 4, 3, 2),
    "each": normal(4, 1, 3, 3),
    "b": normal(5),
    "channels": normal(5, 1, 1),
    "columns": normal(8),
    "positive": np.abs(normal(5, seed=1)) + 0.1,
    "dense": normal(288, 5),
    "dense_t": normal(5, 4),
    "square": normal(5, 5),
    "around": np.array([0, 0, 1, 2, 0, 0, 3, 0]),
    "crop": np.array([0, 0, -1, 0, 0, 0, 0, 0]),
    "one": np.float32(1),
    "space": np.array([-1, -2]),
    "flat": np.array([1, -1]),
    "swapped": np.array([1, 8, 9, 4]),
}
POOL = "kernel_shape = [3, 2], strides = [2, 3]"
# Each follows a convolution, whose result `t` is float[1,4,9,8].
LAYERS = {
    'y = Conv <auto_pad = "SAME_LOWER", strides = [2, 1]> (t, w, b)': ["conv2d"],
    'y = Conv <auto_pad = "SAME_UPPER", strides = [2, 3]> (t, w)': ["conv2d"],
    "y = Conv <group = 4, dilations = [2, 1], pads = [2, 0, 1, 1]> (t, each)": ["conv2d"],
    """p = Pad(t, around) c = Conv <pads = [1, 0, 0, 1]> (p, w, b) s = Add(channels, c)
       n = BatchNormalization(s, b, positive, b, positive) y = Relu(n)""": ["conv2d"],
    "p = Pad(t, around, one) y = Neg(p)": [],
    "p = Pad(t, crop) y = Conv(p, w)": [],
    "y = Add(t, columns)": [],
    f"y = MaxPool <{POOL}, ceil_mode = 1, dilations = [1, 2]> (t)": ["max_pool"],
    f'y = MaxPool <{POOL}, auto_pad = "SAME_UPPER"> (t)': ["max_pool"],
    f"y = AveragePool <{POOL}, pads = [1, 1, 0, 1], ceil_mode = 1> (t)": ["average_pool"],
    f"y = AveragePool <{POOL}, pads = [1, 1, 1, 1], count_include_pad = 1> (t)": ["average_pool"],
    "u = Conv(t, mix) y = Concat <axis = 1> (t, u, t)": ["conv2d", "concat"],
    "y = Concat <axis = 2> (t, t)": [],
    "f = Reshape(t, flat) m = MatMul(f, dense) s = Add(m, b) y = Relu(s)": ["dense"],
    "f = Flatten(t) g = Gemm(f, dense, one) y = Gemm <transB = 1> (g, square)": ["dense"] * 2,
    """m = ReduceMean(t, space) f = Flatten(m)
       y = Gemm <transB = 1, alpha = 0.5, beta = 2.0> (f, dense_t, b)""": [
        "global_average_pool",
        "dense",
    ],
    "m = GlobalAveragePool(t) y = Reshape(m, flat)": ["global_average_pool", "reshape"],
    "y = Reshape(t, swapped)": [],
    "y = Flatten(t)": [],
}


@pytest.mark.parametrize("nodes", LAYERS, ids=range(len(LAYERS)))
def test_layer(tmp_path, nodes):
    used = {name: values for name, values in WEIGHTS.items() if name in f"mix {nodes}"}
    graph = f"(float[1,4,9,8] x) => (float[] y) {{ c0 = Conv(x, mix) t = Relu(c0) {nodes} }}"
    assert simulate(parse(graph, 18, **used), tmp_path)[0] == ["conv2d", *LAYERS[nodes]]


@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        ("(float[9,4,2,2] x) => (float[] y) { y = Conv(x, mix) }", "the batch can be 8 at most"),
        ("(float[1,4,2,2] x) => (float[] y) { y = Add(x, x) }", "would have no conv2d or dense"),
        (
            "(float[1,2,2,2] x) => (float[] y) { c = Concat <axis = 1> (x, x) y = Conv(c, mix) }",
            "its region would start with concat",
        ),
    ],
)
def test_limit(graph, reason):
    with pytest.warns(kiln.CompileWarning, match="'marvell' takes none of the model"):
        report = kiln.analyze(
            parse(graph, mix=WEIGHTS["mix"]), "partition", backend=marvell.DESCRIPTION
        )
    assert all(reason in node.near_miss for node in report.nodes)


def convolution(seed=0):
    graph = """(float[2,3,5,6] x) => (float[2,4,3,4] y) {
        c = Conv <pads = [1, 0, 0, 2], strides = [2, 2]> (x, w, b)
        y = Relu(c)
    }"""
    return parse(graph, w=normal(4, 3, 2, 1, seed=seed), b=normal(4))


def test_files_have_the_form_of_tvms(tmp_path):
    def command(*arguments, status=0):
        search = {"PYTHONPATH": str(SOURCE_ROOT / "client/python")}
        return execute(sys.executable, "-m", "kiln.marvell", *arguments, env=search, status=status)

    kiln.compile(convolution(), tmp_path / "net.so", backend=command("description").stdout.strip())
    assert (
        "cannot read regions"
        in command("convert", tmp_path / "net.h", "-o", tmp_path, status=1).stderr
    )
    converted = command("convert", tmp_path / "net_regions.json", "-o", tmp_path)
    assert converted.stdout == "model_region_0\n"
    graph = json.loads((tmp_path / "model_region_0-nodes.json").read_text())
    source, layer = graph.pop("nodes")
    assert graph == {
        "arg_nodes": [0],
        "heads": [[1, 0, 0]],
        "attrs": {
            "shape": ["list_shape", [[2, 5, 6, 3], [2, 3, 4, 4]]],
            "dltype": ["list_str", ["float32", "float32"]],
        },
        "batch_size": "2",
        "num_subgraph_inputs": "1",
        "num_subgraph_outputs": "1",
    }
    assert (source["op"], layer["op"], layer["inputs"]) == ("input", "tvm_op", [[0, 0, 0]])
    assert (
        layer["attrs"].items()
        >= {
            "layer_name": ["Conv2D"],
            "activation_type": ["relu"],
            "padding": ["1", "0", "0", "2"],
            "strides": ["2", "2"],
            "data_layout": ["NHWC"],
            "data_layout_shape": ["2", "5", "6", "3"],
            "kernel_layout": ["OHWI"],
            "bias_layout": ["---O"],
            "kernel_const_name": ["tvmgen_mrvl_main_0_const_0"],
            "gamma_const": {},
        }.items()
    )
    kernel, bias = json.loads((tmp_path / "model_region_0-consts.json").read_text()).values()
    weights = normal(4, 3, 2, 1).transpose(0, 2, 3, 1)
    assert (kernel["shape"], bias["shape"]) == ([4, 2, 1, 3], [1, 1, 1, 4])
    assert base64.b64decode(kernel["data_base64"]) == weights.tobytes()
    assert (float(kernel["min"]), float(kernel["max"])) == (weights.min(), weights.max())


def test_files_of_other_weights_are_refused(tmp_path):
    marvell.convert(kiln.compile(convolution(), backend=marvell.DESCRIPTION), tmp_path)
    retrained = kiln.compile(convolution(seed=1), backend=marvell.DESCRIPTION)
    with pytest.raises(kiln.FailedError, match="converted from another artifact"):
        retrained.load(driver=marvell.Simulator(tmp_path))(normal(2, 3, 5, 6))
