"""`kiln convert` takes a library between its text and binary forms, and loses nothing."""

import numpy as np
import onnx
from onnx import helper

from harness.libraries import EXAMPLES, calling, save_library


def convert(kiln, source, name):
    kiln("convert", source, "-o", name)
    return (kiln.folder / name).read_bytes()


def test_text_and_binary_are_the_same_library(kiln):
    source = save_library(kiln, EXAMPLES.replace("\n", "\r\n"))
    binary = convert(kiln, source, "a.onnx")
    onnx.checker.check_model(onnx.load_from_string(binary))
    text = convert(kiln, "a.onnx", "a.kiln")
    convert(kiln, "a.kiln", "b.onnx")
    assert convert(kiln, "b.onnx", "b.kiln") == text == convert(kiln, source, "c.kiln")
    for part in (
        'else "{k} taps are',
        "version: 2",
        "fused: 1",
        "<amount: float>",
        '@"ops.py":12 y',
    ):
        assert part in text.decode()
    model = calling("(float[4,6] x, float[6] g) => (float[4,6] y) { y = acme.LayerNorm(x, g) }")
    assert (
        len({kiln.graph_hash(model, "--lib", path) for path in (source, "a.onnx", "a.kiln")}) == 1
    )


def awkward_function():
    """Return a function with every kind of name, attribute and annotation."""
    tensors = [
        onnx.numpy_helper.from_array(values, name)
        for name, values in {
            "floats": np.float32([0.1, -0.0, 1e-45, np.inf, 16777216, 1 / 3] * 3),
            "third": np.float64(1 / 3),
            "halves": np.float16([[1.5], [-2]]),
            "wide": np.uint64([2**64 - 1]),
            "truths": np.array([True, False]),
            "none": np.zeros((0, 3), np.int8),
            "nibbles": np.array([-8, 7, 1]).astype(helper.tensor_dtype_to_np_dtype(22)),
        }.items()
    ]
    info = helper.make_tensor_value_info("a/b", 1, [2, "n + 1", None], "about a")
    items = helper.make_tensor_sequence_value_info("items", 7, None)
    inner = helper.make_graph(
        [helper.make_node("SequenceConstruct", ["a/b"], ["items"])],
        "in ner",
        [info],
        [items],
        tensors[:1],
        "doc",
    )
    node = helper.make_node(
        "aten::odd",
        ["x", "", "float", ""],
        ["", "y é"],
        "the node",
        'says "this"\r\nand \\ that',
        "my-domain.v2",
        "over load",
        number=-(2**63),
        real=0.1,
        word="",
        reals=[1.0, 2.5e-8],
        words=["a", "#"],
        one=helper.make_tensor("text", onnx.TensorProto.STRING, [1], [b"s"]),
        many=tensors,
        body=inner,
        bodies=[inner, inner],
        kind=items.type,
    )
    node.attribute.append(helper.make_attribute("empty", [], "none", onnx.AttributeProto.INTS))
    node.attribute.append(helper.make_attribute_ref("by", onnx.AttributeProto.FLOAT))
    node.attribute[-1].ref_attr_name = "a b"
    node.metadata_props.add(key="stack", value="line 1")
    function = helper.make_function(
        "pkg.ops",
        "Odd one",
        ["x", "float"],
        ["y é"],
        [node],
        [helper.make_opsetid("", 18), helper.make_opsetid("my-domain.v2", 3)],
        ["a b"],
        [helper.make_attribute("scale", 1e-5)],
        "Does things.",
        "fast",
        [info],
    )
    function.metadata_props.add(key="author", value="acme")
    return function


def test_binary_function_comes_back_from_text_unchanged(kiln):
    function = awkward_function()
    convert(kiln, save_library(kiln, function.SerializeToString(), "f.pb"), "f.kiln")
    [returned] = onnx.load_from_string(convert(kiln, "f.kiln", "f.onnx")).functions
    assert returned == function


def test_what_text_cannot_hold_is_refused(kiln):
    function = awkward_function()
    function.node[0].device_configurations.add(configuration_id="two")
    source = save_library(kiln, function.SerializeToString(), "f.pb")
    assert "the text form would lose" in kiln("convert", source, "-o", "f.kiln", status=1).stderr
