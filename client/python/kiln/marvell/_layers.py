"""Turns each pattern of marvell.backend into the attributes and constants of Marvell's layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kiln._arrays import Array
from kiln.regions import Layer, Node, Tensor


@dataclass
class Converted:
    """A layer, before its values become the format's lists of strings."""

    name: str
    composite: str
    attributes: dict[str, Any]
    constants: dict[str, Array] = field(default_factory=dict)


def convert_layer(layer: Layer) -> Converted:
    converted = _CONVERTERS[layer.pattern](layer.nodes)
    if "relu" in layer.nodes:
        converted.attributes["activation_type"] = "relu"
    return converted


def _input(node: Node, index: int) -> Tensor:
    tensor = node.inputs[index]
    assert tensor is not None
    return tensor


def _constants(node: Node) -> list[Array]:
    return [tensor.data for tensor in node.inputs if tensor and tensor.data is not None]


def _padding(node: Node, taps: Sequence[int]) -> list[int]:
    """Return the top, left, bottom and right, working out those that `auto_pad` stands for."""
    mode = node.attributes["auto_pad"]
    if mode in ("NOTSET", "VALID"):
        return list(node.attributes.get("pads", [0] * 4)) if mode == "NOTSET" else [0] * 4
    sizes, counts = (np.array(t.max_shape[2:]) for t in (_input(node, 0), node.outputs[0]))
    span = (np.array(taps) - 1) * node.attributes.get("dilations", 1) + 1
    total = np.maximum((counts - 1) * node.attributes.get("strides", 1) + span - sizes, 0)
    before = (total + (mode == "SAME_LOWER")) // 2
    return [*map(int, before), *map(int, total - before)]


def _window(node: Node, taps: Sequence[int]) -> dict[str, Any]:
    return {
        "strides": node.attributes.get("strides", [1, 1]),
        "dilation": node.attributes.get("dilations", [1, 1]),
        "padding": _padding(node, taps),
    }


def _add_bias(layer: Converted, terms: list[Array], layout: str) -> None:
    if terms:
        bias = np.zeros(len(layer.constants["kernel"]), np.float32)
        for term in terms:
            bias += term.ravel()
        layer.constants["bias"] = bias.reshape([1] * (len(layout) - 1) + [-1])
        layer.attributes["bias_layout"] = layout


def _add_normalization(layer: Converted, norm: Node) -> None:
    layer.attributes |= {"axis": 3, "epsilon": norm.attributes["epsilon"], "center": 1, "scale": 1}
    for role, values in zip(("gamma", "beta", "mean", "var"), _constants(norm), strict=True):
        layer.constants[role] = values
        layer.attributes[f"{role}_layout"] = "-O"


def _conv2d(nodes: dict[str, Node]) -> Converted:
    conv = nodes["conv"]
    kernel, *biases = _constants(conv)
    attributes = _window(conv, kernel.shape[1:3]) | {
        "groups": conv.attributes["group"],
        "channels": len(kernel),
        "kernel_size": kernel.shape[1:3],
        "kernel_layout": "OHWI",
        "out_dtype": "",
    }
    if "pad" in nodes:
        pads = _constants(nodes["pad"])[0]
        attributes["padding"] = (pads[[2, 3, 6, 7]] + attributes["padding"]).tolist()
    layer = Converted("Conv2D", "conv2d_nhwc2nhwc", attributes, {"kernel": kernel})
    _add_bias(layer, biases + (_constants(nodes["bias"]) if "bias" in nodes else []), "---O")
    if "norm" in nodes:
        _add_normalization(layer, nodes["norm"])
    return layer


def _dense(nodes: dict[str, Node]) -> Converted:
    product = nodes["product"]
    weights, *biases = _constants(product)
    alpha, beta = (np.float32(product.attributes.get(name, 1)) for name in ("alpha", "beta"))
    kernel = alpha * (weights if product.attributes.get("transB") else weights.T)
    attributes = {"units": len(kernel), "kernel_layout": "OI", "out_dtype": ""}
    if "flatten" in nodes:  # the weights expect channels first
        attributes["weights_need_transform"] = "yes"
    layer = Converted("FC", "fc_ni2no", attributes, {"kernel": kernel})
    biases = [beta * bias for bias in biases]
    _add_bias(layer, biases + (_constants(nodes["bias"]) if "bias" in nodes else []), "-O")
    return layer


def _pool(name: str, taps: Sequence[int], attributes: dict[str, Any]) -> Converted:
    attributes |= {"layout": "NHWC", "kernel_layout": "HW", "kernel_layout_shape": taps}
    return Converted(name, f"{name.lower()}_nhwc2nhwc", attributes)


def _window_pool(nodes: dict[str, Node]) -> Converted:
    pool = nodes["pool"]
    taps = pool.attributes["kernel_shape"]
    rounds_up = pool.attributes["auto_pad"] == "NOTSET" and pool.attributes.get("ceil_mode", 0)
    attributes = _window(pool, taps) | {"pool_size": taps, "ceil_mode": int(rounds_up)}
    if pool.type == "MaxPool":
        return _pool("Maxpool2D", taps, attributes)
    attributes["count_include_pad"] = pool.attributes.get("count_include_pad", 0)
    return _pool("Avgpool2D", taps, attributes)


def _global_average_pool(nodes: dict[str, Node]) -> Converted:
    return _pool("GlobalAvgpool2D", _input(nodes["pool"], 0).max_shape[2:], {})


_CONVERTERS: dict[str, Callable[[dict[str, Node]], Converted]] = {
    "conv2d": _conv2d,
    "dense": _dense,
    "max_pool": _window_pool,
    "average_pool": _window_pool,
    "global_average_pool": _global_average_pool,
    "sum": lambda _: Converted("Sum2D", "sum", {}),
    "concat": lambda _: Converted("Concat", "concat", {"axis": 3}),
    "reshape": lambda _: Converted("reshape", "reshape", {}),
}
