"""Executes Marvell's nodes and constants files with NumPy, in float32."""

import base64
import functools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kiln._arrays import Array
from kiln._driver import RegionCall
from kiln._errors import RefusedError
from kiln._native import StrPath
from kiln.marvell._convert import INDEX_FILE


class Simulator:
    """A driver for the files that `convert` wrote into a folder.

    It checks that they say what the model computes. It is no model of the hardware, whose speed and
    float16 or int8 arithmetic it lacks.
    """

    backend = "marvell"

    def __init__(self, folder: StrPath) -> None:
        self._folder = Path(folder)
        try:
            index = json.loads((self._folder / INDEX_FILE).read_bytes())
            self._regions = [_Region(self._folder, symbol) for symbol in index["symbols"]]
        except (OSError, ValueError) as error:
            raise RefusedError(
                f"cannot read Marvell's files in '{folder}': {error}\n"
                "  write them with kiln.marvell.convert"
            ) from None
        self._key = index["key"]

    def run(self, call: RegionCall, /) -> None:
        if call.key != self._key:
            raise RefusedError(
                f"the files in '{self._folder}' were converted from another artifact\n"
                "  convert this one's regions"
            )
        results = self._regions[call.region].run(call.inputs)
        for output, result in zip(call.outputs, results, strict=True):
            output[...] = result.reshape(output.shape)


class _Layer:
    """A node's attributes, which the file holds as lists of strings, and its constants."""

    def __init__(self, node: dict[str, Any], constants: dict[str, Array]) -> None:
        self._attributes, self._constants = node["attrs"], constants
        self.sources = [source for source, _, _ in node["inputs"]]
        self.shape = self._attributes["shape"][0]

    def text(self, name: str) -> str:
        return str(self._attributes.get(name, [""])[0])

    def numbers(self, name: str) -> list[int]:
        return list(map(int, self._attributes[name]))

    def has(self, role: str) -> bool:
        return f"{role}_const_name" in self._attributes

    def constant(self, role: str) -> Array:
        return self._constants[self.text(f"{role}_const_name")]

    def run(self, inputs: list[Array]) -> Array:
        y = _OPERATIONS[self.text("layer_name")](self, *inputs)
        if self.has("bias"):
            y = y + self.constant("bias")
        if self.has("gamma"):
            deviation = np.sqrt(self.constant("var") + np.float32(self.text("epsilon")))
            y = (y - self.constant("mean")) / deviation * self.constant("gamma")
            y = y + self.constant("beta")
        return np.maximum(y, 0) if self.text("activation_type") == "relu" else y


class _Region:
    def __init__(self, folder: Path, symbol: str) -> None:
        graph = json.loads((folder / f"{symbol}-nodes.json").read_bytes())
        constants = {
            name: np.frombuffer(base64.b64decode(c["data_base64"]), "<f4").reshape(c["shape"])
            for name, c in json.loads((folder / f"{symbol}-consts.json").read_bytes()).items()
        }
        self._arguments, self._heads = graph["arg_nodes"], [head for head, _, _ in graph["heads"]]
        self._layers = {
            index: _Layer(node, constants)
            for index, node in enumerate(graph["nodes"])
            if node["op"] != "input"
        }

    def run(self, inputs: tuple[Array, ...]) -> list[Array]:
        values = dict(zip(self._arguments, inputs, strict=True))
        for index, layer in self._layers.items():
            values[index] = layer.run([values[source] for source in layer.sources])
        return [values[head] for head in self._heads]


def _pad(layer: _Layer, x: Array, fill: float) -> Array:
    top, left, bottom, right = layer.numbers("padding")
    return np.pad(x, ((0, 0), (top, bottom), (left, right), (0, 0)), constant_values=fill)


def _taps(layer: _Layer, padded: Array, size: str, fill: float) -> Iterator[Array]:
    """Yield what each tap reads, row by row. With `ceil_mode` a window may overhang."""
    strides, dilations = np.array(layer.numbers("strides")), np.array(layer.numbers("dilation"))
    reach = (np.array(layer.shape[1:3]) - 1) * strides + 1
    spans = (np.array(layer.numbers(size)) - 1) * dilations + reach
    below, beside = np.maximum(spans - padded.shape[1:3], 0)
    padded = np.pad(padded, ((0, 0), (0, below), (0, beside), (0, 0)), constant_values=fill)
    for tap in np.ndindex(*layer.numbers(size)):
        rows, columns = map(slice, tap * dilations, tap * dilations + reach, strides)
        yield padded[:, rows, columns]


def _conv2d(layer: _Layer, x: Array) -> Array:
    kernel = layer.constant("kernel")
    by_tap = kernel.reshape(len(kernel), -1, kernel.shape[3]).transpose(1, 2, 0).copy()
    is_depthwise = layer.numbers("groups") != [1]
    y = np.zeros(layer.shape, np.float32)
    for read, weights in zip(
        _taps(layer, _pad(layer, x, 0), "kernel_size", 0), by_tap, strict=True
    ):
        y += read * weights if is_depthwise else np.tensordot(read, weights, 1)
    return y


def _dense(layer: _Layer, x: Array) -> Array:
    if layer.text("weights_need_transform") == "yes":
        x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
    return np.asarray(x @ layer.constant("kernel").T)


def _max_pool(layer: _Layer, x: Array) -> Array:
    return functools.reduce(np.maximum, _taps(layer, _pad(layer, x, -np.inf), "pool_size", -np.inf))


def _average_pool(layer: _Layer, x: Array) -> Array:
    counted = _pad(layer, np.ones_like(x[..., :1]), layer.numbers("count_include_pad")[0])
    total, count = (sum(_taps(layer, z, "pool_size", 0)) for z in (_pad(layer, x, 0), counted))
    return np.asarray(total / count)


_OPERATIONS: dict[str, Callable[..., Array]] = {
    "Conv2D": _conv2d,
    "FC": _dense,
    "Maxpool2D": _max_pool,
    "Avgpool2D": _average_pool,
    "GlobalAvgpool2D": lambda _, x: x.mean((1, 2), keepdims=True),
    "Sum2D": lambda _, x, y: x + y,
    "Concat": lambda layer, *parts: np.concatenate(parts, layer.numbers("axis")[0]),
    "reshape": lambda layer, x: x.reshape(layer.shape),
}
