"""Add the suite's int8 models to a folder that export.py filled, using ONNX Runtime's quantizer.

quantize.py DIR
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization


class RandomImages(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        images = np.random.default_rng(0).standard_normal((8, 1, 3, 224, 224), dtype=np.float32)
        self.feeds = iter({"input": image} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    for name in ("resnet50", "mobilenetv2"):
        quantization.quantize_static(
            folder / f"{name}.onnx",
            folder / f"{name}_int8.onnx",
            RandomImages(),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    minilm = onnx.load(folder / "minilm.onnx")
    del minilm.graph.value_info[:]  # the quantizer infers shapes again and trips on recorded ones
    quantization.quantize_dynamic(minilm, folder / "minilm_int8.onnx")


if __name__ == "__main__":
    main()
