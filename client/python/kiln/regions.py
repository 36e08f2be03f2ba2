"""Reads the regions that a compile with a back end's description exports.

>>> artifact = kiln.compile("net.onnx", backend="npu.backend")
>>> for region in kiln.regions.read(artifact).regions:
...     print(region.name, [layer.pattern for layer in region.layers])
"""

import base64
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from kiln import _arrays
from kiln._arrays import Array, DType
from kiln._compile import Artifact
from kiln._errors import RefusedError
from kiln._native import StrPath

__all__ = ["Export", "Layer", "Node", "Quantization", "Quantizer", "Region", "Tensor", "read"]

_VERSION = 1


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a region. Its shapes are in ONNX's order of axes."""

    number: int
    dtype: DType
    shape: tuple[int | None, ...]
    """None stands for a size that is chosen at run time."""
    max_shape: tuple[int, ...]
    order: tuple[int, ...]
    """Its axes in memory, outermost first: (0, 2, 3, 1) is NHWC."""
    data: Array | None = field(repr=False)
    """A constant's elements, with the axes in that order."""

    @property
    def memory_shape(self) -> tuple[int, ...]:
        return tuple(self.max_shape[axis] for axis in self.order)

    def in_onnx_order(self, array: Array) -> Array:
        """Return a view of `data`, or of a driver's operand, with its axes in ONNX's order."""
        return array.transpose(np.argsort(self.order).tolist())


@dataclass(frozen=True)
class Quantizer:
    """An integer q stands for scale * (q - zero_point), along `axis` unless that is None."""

    scale: Tensor
    zero_point: Tensor | None
    axis: int | None


@dataclass(frozen=True)
class Quantization:
    """An operator on integers: it dequantizes, computes, clips to `range`, and quantizes."""

    inputs: tuple[Quantizer | None, ...]
    output: Quantizer | None
    range: tuple[float, float]


@dataclass(frozen=True)
class Node:
    """An ONNX operator. An omitted input is None."""

    step: str
    domain: str
    type: str
    opsets: tuple[int, int | None]
    """The first and the last opset in which it means what it does here."""
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    attributes: dict[str, Any]
    quantization: Quantization | None


@dataclass(frozen=True)
class Layer:
    """One match of a pattern, with its nodes in order, by the names of their steps."""

    pattern: str
    nodes: dict[str, Node]


@dataclass(frozen=True)
class Region:
    """What one call of the driver computes. Each layer comes after those that it depends on."""

    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    layers: tuple[Layer, ...]


@dataclass(frozen=True)
class Export:
    """An artifact's regions, in the order that its driver numbers them."""

    backend: str
    key: str
    regions: tuple[Region, ...]


def read(source: Artifact | StrPath) -> Export:
    """Read the file NAME_regions.json, given by its path or by its artifact."""
    path = _file_of(source) if isinstance(source, Artifact) else Path(source)
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise RefusedError(f"cannot read regions from '{path}': {error}") from None
    if not isinstance(document, dict) or document.get("format") != "kiln-regions":
        raise RefusedError(f"'{path}' is not a file of regions")
    if (version := document.get("version")) != _VERSION:
        raise RefusedError(f"'{path}' has version {version}, and this package reads {_VERSION}")
    return Export(document["backend"], document["key"], tuple(map(_region, document["regions"])))


def _file_of(artifact: Artifact) -> Path:
    for path in artifact.files:
        if path != artifact.path and path.name.endswith("_regions.json"):
            return path
    raise RefusedError("the artifact has no regions\n  compile it with a description as `backend`")


def _region(entry: dict[str, Any]) -> Region:
    tensors = [_tensor(number, tensor) for number, tensor in enumerate(entry["tensors"])]
    layers = (
        Layer(layer["pattern"], {node["step"]: _node(node, tensors) for node in layer["nodes"]})
        for layer in entry["layers"]
    )
    inputs, outputs = (tuple(tensors[i] for i in entry[side]) for side in ("inputs", "outputs"))
    return Region(entry["name"], inputs, outputs, tuple(layers))


def _tensor(number: int, entry: dict[str, Any]) -> Tensor:
    dtype, shape, order = _arrays.dtype_named(entry["type"]), entry["max_shape"], entry["order"]
    data = None
    if "data" in entry:
        stored = np.frombuffer(base64.b64decode(entry["data"]), dtype)
        data = _arrays.loaded(stored).reshape([shape[axis] for axis in order])
    return Tensor(number, dtype, tuple(entry["shape"]), tuple(shape), tuple(order), data)


def _node(entry: dict[str, Any], tensors: list[Tensor]) -> Node:
    return Node(
        entry["step"],
        entry["domain"],
        entry["type"],
        tuple(entry["opsets"]),
        tuple(None if number is None else tensors[number] for number in entry["inputs"]),
        tuple(tensors[number] for number in entry["outputs"]),
        {name: _attribute(value, tensors) for name, value in entry["attributes"].items()},
        _quantization(entry["quantization"], tensors) if "quantization" in entry else None,
    )


def _attribute(entry: dict[str, Any], tensors: list[Tensor]) -> Any:
    ((kind, value),) = entry.items()
    if kind == "tensor":
        return tensors[value].data
    if kind == "floats":
        return list(map(float, value))
    return float(value) if kind == "float" else value


def _quantization(entry: dict[str, Any], tensors: list[Tensor]) -> Quantization:
    def quantizer(given: dict[str, Any] | None) -> Quantizer | None:
        if given is None:
            return None
        zero_point = None if given["zero_point"] is None else tensors[given["zero_point"]]
        return Quantizer(tensors[given["scale"]], zero_point, given["axis"])

    low, high = map(float, entry["range"])
    inputs = tuple(map(quantizer, entry["inputs"]))
    return Quantization(inputs, quantizer(entry["output"]), (low, high))
