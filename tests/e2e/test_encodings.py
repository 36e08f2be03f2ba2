"""The ways in which a model's file can store a tensor."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness.models import parse


def returning(tensor):
    output = helper.make_tensor_value_info("w", tensor.data_type, tensor.dims)
    return helper.make_model(helper.make_graph([], "constant", [], [output], [tensor]))


NOT_HELD = {"UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"}


@pytest.mark.parametrize("name", sorted(set(TensorProto.DataType.keys()) - NOT_HELD))
def test_typed_list_is_the_same_as_raw_data(kiln, name):
    kind = getattr(TensorProto, name)
    values = np.array([1, 0, -2, 2, 1]).astype(helper.tensor_dtype_to_np_dtype(kind))
    typed, raw = helper.make_tensor("w", kind, [5], values), numpy_helper.from_array(values, "w")
    other = numpy_helper.from_array(values[::-1], "w")
    assert not typed.raw_data
    hashes = [kiln.graph_hash(returning(tensor)) for tensor in (typed, raw, other)]
    assert hashes[0] == hashes[1] != hashes[2]


def sparse_model(indices, as_node=False):
    model = parse("(float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    if as_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensor_is_the_same_as_its_dense_form(kiln, indices, as_node):
    full = parse(
        "(float[2,3] x) => (float[2,3] y) { y = Add(x, w) }", w=np.float32([[0, 5, 0], [0, 0, 7]])
    )
    assert kiln.graph_hash(sparse_model(indices, as_node)) == kiln.graph_hash(full)


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 0]], [1], [[0], [1]]])
def test_bad_sparse_indices_are_refused(kiln, indices):
    assert "a sparse tensor" in kiln.refusal(sparse_model(indices))
