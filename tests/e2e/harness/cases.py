"""Runs a test case that is laid out as ONNX's are: model.onnx, and folders of tensor files."""

from pathlib import Path

import numpy as np
import onnx

from harness.client import Kiln
from harness.models import Tensor, Tensors, graph_inputs
from suite.node_tests import shape_deciding_inputs

ONNX_CASES = Path(onnx.__file__).parent / "backend/test/data"


def read_tensor(path: Path) -> Tensor:
    return onnx.numpy_helper.to_array(onnx.load_tensor(path))


def numbered(folder: Path, word: str) -> list[Path]:
    return [folder / f"{word}_{i}.pb" for i in range(len(list(folder.glob(f"{word}_*.pb"))))]


def prepare(model: onnx.ModelProto, data: Path) -> tuple[list[str], Tensors]:
    """Return the options for one data set, and the inputs that remain."""
    bound = shape_deciding_inputs(model)
    options, inputs = [], {}
    for value, path in zip(graph_inputs(model), numbered(data, "input"), strict=True):
        if value.name in bound:
            options += ["--bind", f"{value.name}={path}"]
            continue
        inputs[value.name] = tensor = read_tensor(path)
        kind = value.type.tensor_type
        is_fixed = kind.HasField("shape") and all(d.HasField("dim_value") for d in kind.shape.dim)
        if not is_fixed:
            options += ["--shape", f"{value.name}={'x'.join(map(str, tensor.shape))}"]
    return options, inputs


def assert_matches(actual: list[Tensor], expected: list[Tensor], atol: float) -> None:
    assert len(actual) == len(expected)
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if "float" in wanted.dtype.name:
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), 1e-3, atol)
        else:
            np.testing.assert_array_equal(got, wanted)


def check_folder(kiln: Kiln, folder: Path, atol: float = 1e-7) -> None:
    model = onnx.load(folder / "model.onnx")
    data_sets = sorted(folder.glob("test_data_set_*"))
    assert data_sets
    for data in data_sets:
        options, inputs = prepare(model, data)
        actual = kiln.run(kiln.compile(folder / "model.onnx", *options), inputs)
        assert_matches(actual, [read_tensor(p) for p in numbered(data, "output")], atol)
