"""Builds small ONNX models, and inputs for any model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnx.parser

Model = onnx.ModelProto | Path
Tensor = npt.NDArray[Any]
Tensors = Mapping[str, Tensor]


def normal(*shape: int, seed: int = 0) -> Tensor:
    """Return standard normal floats, the same ones for the same arguments."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def codes(*shape: int, dtype: npt.DTypeLike = np.uint8, seed: int = 0) -> Tensor:
    """Return random bytes. Signed ones have 7 bits, as ONNX Runtime's AVX2 sums saturate with 8."""
    low, high = (0, 256) if dtype == np.uint8 else (-64, 64)
    return np.random.default_rng([*shape, seed]).integers(low, high, shape).astype(dtype)


def type_code(dtype: npt.DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def parse(graph: str, opset: int = 17, **weights: Tensor) -> onnx.ModelProto:
    """Build a model from a graph in ONNX's text syntax, without its name, and its weights.

    parse("(float[2,3] x) => (float[2,4] y) { y = MatMul(x, w) }", w=normal(3, 4))
    """
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> main {graph}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(values), name) for name, values in weights.items()
    )
    return model


def dense(batch: int | str = 2, rows: int = 3, columns: int = 4, seed: int = 0) -> onnx.ModelProto:
    """Return y = MatMul(x, w), which is quick to compile. Its weights are those of `normal`."""
    graph = f"(float[{batch},{rows}] x) => (float[{batch},{columns}] y) {{ y = MatMul(x, w) }}"
    return parse(graph, w=normal(rows, columns, seed=seed))


def graph_inputs(model: Model) -> list[onnx.ValueInfoProto]:
    """Return the inputs that a caller supplies: old exporters list weights among them."""
    graph = (onnx.load(model, load_external_data=False) if isinstance(model, Path) else model).graph
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def random_inputs(model: Model, seed: int = 0, **dimensions: int) -> dict[str, Tensor]:
    """Return standard normal floats and small positive integers, with free dimensions as named."""
    generator = np.random.default_rng(seed)
    inputs = {}
    for value in graph_inputs(model):
        kind = value.type.tensor_type
        shape = [dimensions[d.dim_param] if d.dim_param else d.dim_value for d in kind.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        values: Tensor
        if dtype.kind == "b":
            values = generator.integers(0, 2, shape)
        elif dtype.kind in "iu":
            values = generator.integers(1, 10, shape)
        else:
            values = generator.standard_normal(shape)
        inputs[value.name] = values.astype(dtype)
    return inputs
