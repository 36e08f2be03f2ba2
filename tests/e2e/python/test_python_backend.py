"""ONNX's Backend interface, under ONNX's own test runner too."""

import unittest

import numpy as np
import onnx.backend.test
import pytest
from onnx.helper import make_node

import kiln.backend
from harness.models import normal, parse

SAMPLE = [
    "test_basic_conv_with_padding",
    "test_cast_FLOAT_to_INT4",
    "test_loop11",
    "test_nonzero_example",
    "test_range_float_type_positive_delta",
    "test_reduce_sum_keepdims_random",
    "test_reshape_negative_dim",
    "test_resize_upsample_scales_linear",
    "test_slice_neg_steps",
    "test_top_k",
    "test_Embedding",
    "test_single_relu_model",
]


def test_onnxs_runner():
    runner = onnx.backend.test.BackendTest(kiln.backend, __name__)
    tests = runner.tests
    names = [*SAMPLE, "test_sequence_insert_at_back"]
    result = unittest.TestSuite(tests(f"{name}_cpu") for name in names).run(unittest.TestResult())
    assert result.errors + result.failures == []
    assert (result.testsRun, len(result.skipped)) == (len(names), 1)


def test_model_is_compiled_for_the_shapes_and_values_that_it_meets():
    source = parse("(float[n] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }")
    prepared = kiln.backend.prepare(source)
    for shape in ([2, 3], [3, 2], [2, 2], [2, 3]):
        x = normal(int(np.prod(shape)))
        np.testing.assert_array_equal(prepared.run([x, np.array(shape)]).y, x.reshape(shape))
    with pytest.raises(kiln.RefusedError, match=r"the inputs \['x', 's'\]"):
        prepared.run({"x": x})


def test_prepare_refuses_what_no_input_can_mend():
    with pytest.raises(kiln.RefusedError, match="Foo"):
        kiln.backend.prepare(parse("(float[n] x) => (float[n] y) { y = Foo(x) }"))
    assert not kiln.backend.supports_device("CUDA:0")


def test_run_node():
    x, node = normal(5), make_node("Clip", ["x", "", "high"], ["y"])
    outputs = kiln.backend.run_node(node, [x, np.float32(0.1)])
    np.testing.assert_array_equal(outputs["y"], np.minimum(x, np.float32(0.1)))
