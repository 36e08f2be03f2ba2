"""Small networks in the shape of the speed suite's, written as PyTorch exports them.

Their sizes are odd, and few of their channel counts fill a vector, so that kernels meet their
edge cases. Another `seed` gives the same network with other weights.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper

from harness.models import Tensor

_CLASSES = 37


class _Builder:
    """Adds layers to a graph. Values are their names."""

    def __init__(self, seed: int) -> None:
        self.generator = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.channels = {"input": 3}

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"/layer{len(self.nodes)}/{operator}"
        output = f"{name}_output"
        self.nodes.append(helper.make_node(operator, inputs, [output], name, **attributes))
        if inputs:
            self.channels[output] = self.channels[inputs[0]]
        return output

    def weight(self, deviation: float, *shape: int) -> str:
        values: Tensor = self.generator.normal(0, deviation, shape).astype(np.float32)
        self.weights.append(onnx.numpy_helper.from_array(values, f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def conv(self, x: str, channels: int, size: int = 1, stride: int = 1, groups: int = 1) -> str:
        shape = (channels, self.channels[x] // groups, size, size)
        weight = self.weight(math.sqrt(2 / math.prod(shape[1:])), *shape)
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        y = self.node("Conv", x, weight, self.weight(0.2, channels), group=groups, **window)
        self.channels[y] = channels
        return y

    def depthwise(self, x: str, size: int, stride: int) -> str:
        return self.conv(x, self.channels[x], size, stride, groups=self.channels[x])

    def relu(self, x: str) -> str:
        return self.node("Relu", x)

    def relu6(self, x: str) -> str:
        bounds = [onnx.numpy_helper.from_array(np.array(bound, np.float32)) for bound in (0, 6)]
        return self.node("Clip", x, *(self.node("Constant", value=bound) for bound in bounds))

    def silu(self, x: str) -> str:
        return self.node("Mul", x, self.node("Sigmoid", x))

    def classify(self, x: str) -> str:
        features = self.node("Flatten", self.node("GlobalAveragePool", x))
        weight = self.weight(1 / math.sqrt(self.channels[x]), _CLASSES, self.channels[x])
        return self.node("Gemm", features, weight, self.weight(0.2, _CLASSES), transB=1)

    def finish(self, batch: int | str, height: int, width: int) -> onnx.ModelProto:
        self.nodes[-1].output[0] = "output"
        kind = onnx.TensorProto.FLOAT
        image = helper.make_tensor_value_info("input", kind, [batch, 3, height, width])
        scores = helper.make_tensor_value_info("output", kind, [batch, _CLASSES])
        graph = helper.make_graph(self.nodes, "network", [image], [scores], self.weights)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def residual(batch: int | str = 1, seed: int = 0) -> onnx.ModelProto:
    """Like ResNet: a wide stem, two basic blocks and a bottleneck."""
    net = _Builder(seed)
    x = net.relu(net.conv("input", 16, 7, stride=2))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for channels, stride in ((16, 1), (40, 2)):
        y = net.conv(net.relu(net.conv(x, channels, 3, stride)), channels, 3)
        x = net.relu(net.node("Add", y, x if stride == 1 else net.conv(x, channels, 1, stride)))
    y = net.conv(net.relu(net.conv(net.relu(net.conv(x, 18)), 18, 3)), 72)
    net.classify(net.relu(net.node("Add", y, net.conv(x, 72))))
    return net.finish(batch, 53, 45)


def inverted_residual(batch: int | str = 1, seed: int = 0) -> onnx.ModelProto:
    """Like MobileNetV2: expand, filter each channel, project."""
    net = _Builder(seed)
    x = net.relu6(net.conv("input", 16, 3, stride=2))
    for channels, stride in ((12, 2), (12, 1), (22, 2), (22, 1)):
        y = net.relu6(net.conv(x, 6 * net.channels[x]))
        y = net.conv(net.relu6(net.depthwise(y, 3, stride)), channels)
        x = net.node("Add", x, y) if stride == 1 else y
    net.classify(net.relu6(net.conv(x, 80)))
    return net.finish(batch, 39, 51)


def squeeze_excite(batch: int | str = 1, seed: int = 0) -> onnx.ModelProto:
    """Like EfficientNet: inverted residuals with SiLU, and a gate on each channel."""
    net = _Builder(seed)
    x = net.silu(net.conv("input", 8, 3, stride=2))
    for channels, size, stride in ((14, 3, 2), (14, 5, 1), (24, 5, 2)):
        y = net.silu(net.depthwise(net.silu(net.conv(x, 4 * net.channels[x])), size, stride))
        squeezed = net.silu(net.conv(net.node("GlobalAveragePool", y), net.channels[x] // 4))
        gate = net.node("Sigmoid", net.conv(squeezed, net.channels[y]))
        y = net.conv(net.node("Mul", gate, y), channels)
        x = net.node("Add", y, x) if stride == 1 else y
    net.node("Softmax", net.classify(net.silu(net.conv(x, 48))))
    return net.finish(batch, 41, 35)


NETWORKS: dict[str, Callable[..., onnx.ModelProto]] = {
    network.__name__: network for network in (residual, inverted_residual, squeeze_excite)
}
