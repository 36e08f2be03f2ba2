"""Writes strokes.onnx, a small convolutional net that tells which way a stroke in an image runs.

Its weights are constructed, not trained: one line detector for each direction, whose strongest
responses are summed into that direction's score.
"""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

TEXT = """
<ir_version: 8, opset_import: ["": 17]>
strokes (float[1,1,16,16] image) => (float[1,4] probabilities) {
    responses = Conv<pads = [1,1,1,1]>(image, detectors, thresholds)
    lines = Relu(responses)
    strongest = MaxPool<kernel_shape = [4,4], strides = [4,4]>(lines)
    features = Flatten(strongest)
    scores = Gemm<transB = 1>(features, votes)
    probabilities = Softmax(scores)
}
"""


def make_model() -> onnx.ModelProto:
    horizontal = np.array([[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    falling = np.eye(3)
    lines = np.stack([horizontal, horizontal.T, falling, np.fliplr(falling)])
    weights = {
        "detectors": np.where(lines, 1, -0.5).reshape(4, 1, 3, 3),
        "thresholds": np.full(4, -1.5),
        "votes": np.repeat(np.eye(4), 16, axis=1),
    }
    model = onnx.parser.parse_model(TEXT)
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype("f4"), name))
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    onnx.save(make_model(), Path(__file__).with_name("strokes.onnx"))
