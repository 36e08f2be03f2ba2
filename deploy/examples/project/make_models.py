"""Writes the project's two models into a folder. The encoder keeps its weights beside it."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.numpy_helper
import onnx.parser


def write_layer(path: Path, rows: str, shape: tuple[int, int], data: str | None = None) -> None:
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 17]>
        layer (float[{rows},{shape[0]}] x) => (float[{rows},{shape[1]}] y) {{ y = MatMul(x, w) }}"""
    )
    weights = np.arange(shape[0] * shape[1], dtype=np.float32).reshape(shape)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    if data:
        path.with_name(data).unlink(missing_ok=True)
    onnx.save(model, str(path), save_as_external_data=bool(data), location=data, size_threshold=0)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_layer(folder / "encoder.onnx", "batch", (4, 8), data=[*sys.argv, "encoder.data"][2])
    write_layer(folder / "head.onnx", "1", (8, 2))
