"""Writes regions as the two files that Marvell's compiler takes: nodes, and constants."""

import base64
import json
from pathlib import Path
from typing import Any

import numpy as np

from kiln import regions
from kiln._arrays import Array
from kiln._compile import Artifact
from kiln._errors import RefusedError
from kiln._native import StrPath
from kiln.marvell._layers import convert_layer
from kiln.regions import Layer, Region, Tensor

INDEX_FILE = "index.json"
_ROLES = ("kernel", "bias", "gamma", "beta", "mean", "var")

Json = dict[str, Any]


def convert(source: Artifact | StrPath, folder: StrPath) -> list[str]:
    """Write SYMBOL-nodes.json and SYMBOL-consts.json for each region, and return the symbols.

    `source` is an artifact or its file of regions. The folder also gets index.json, which tells a
    driver the symbols in order, and the key of the artifact that they belong to.
    """
    export, folder = regions.read(source), Path(folder)
    if export.backend != "marvell":
        raise RefusedError(f"the regions are for the back end '{export.backend}', not 'marvell'")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / INDEX_FILE).unlink(missing_ok=True)  # it vouches for the other files
    for region in export.regions:
        graph = _Graph(region)
        (folder / f"{region.name}-nodes.json").write_text(json.dumps(graph.finish(), indent=2))
        (folder / f"{region.name}-consts.json").write_text(json.dumps(graph.constants, indent=2))
    symbols = [region.name for region in export.regions]
    (folder / INDEX_FILE).write_text(json.dumps({"key": export.key, "symbols": symbols}, indent=2))
    return symbols


def _strings(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


def _layout(tensor: Tensor) -> str:
    return "NHWC" if len(tensor.shape) == 4 else "NC"


def _typed(tensor: Tensor) -> Json:
    return {"shape": [list(tensor.memory_shape)], "dtype": ["float32"]}


def _shapes(inputs: list[Tensor], output: Tensor) -> Json:
    numbered = enumerate(inputs if len(inputs) > 1 else [])
    return {
        "data_layout": _layout(inputs[0]),
        "data_layout_shape": inputs[0].memory_shape,
        **{f"data_layout_shape_{index}": tensor.memory_shape for index, tensor in numbered},
        "from_tuple_idx": [-1] * len(inputs),
        "out_layout": _layout(output),
        "out_layout_shape": output.memory_shape,
    }


class _Graph:
    """One region. Its inputs are the first nodes, and each layer is one more."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self._nodes: list[Json] = []
        self._producers: dict[Tensor, int] = {}
        self.constants: Json = {}
        for tensor in region.inputs:
            self._add_input(tensor)
        for layer in region.layers:
            self._add_layer(layer)

    def finish(self) -> Json:
        region, attributes = self._region, [node["attrs"] for node in self._nodes]
        return {
            "nodes": self._nodes,
            "arg_nodes": list(range(len(region.inputs))),
            "heads": [[self._producers[tensor], 0, 0] for tensor in region.outputs],
            "attrs": {
                "shape": ["list_shape", [entry["shape"][0] for entry in attributes]],
                "dltype": ["list_str", [entry["dtype"][0] for entry in attributes]],
            },
            "batch_size": str(region.inputs[0].max_shape[0]),
            "num_subgraph_inputs": str(len(region.inputs)),
            "num_subgraph_outputs": str(len(region.outputs)),
        }

    def _add_input(self, tensor: Tensor) -> None:
        index = self._producers[tensor] = len(self._nodes)
        attributes = _typed(tensor) | {"layer_name": ["input"], "data_layout": [_layout(tensor)]}
        node = {"op": "input", "name": f"{self._region.name}_i{index}", "attrs": attributes}
        self._nodes.append(node | {"inputs": [], "input_id": [str(index)]})

    def _add_layer(self, layer: Layer) -> None:
        first, last = (list(layer.nodes.values())[at] for at in (0, -1))
        inputs = [tensor for tensor in first.inputs if tensor and tensor.data is None]
        output, converted = last.outputs[0], convert_layer(layer)
        index = len(self._nodes) - len(self._region.inputs)
        name = f"tvmgen_mrvl_main_{index}"
        layouts = "2".join(dict.fromkeys(map(_layout, (inputs[0], output))))
        listed = {
            **converted.attributes,
            **_shapes(inputs, output),
            "layer_name": converted.name,
            "composite_name": f"mrvl.{converted.composite}",
            "func_node_name": self._region.name,
            "func_name": f"n{index}_{converted.name}_{layouts}",
        }
        attributes = {
            **{key: _strings(value) for key, value in listed.items()},
            **_typed(output),
            **self._add_constants(name, converted.constants),
            "num_inputs": str(len(inputs) + len(converted.constants)),
            "num_outputs": "1",
            "mrvl_nodes_idx": [index + 1],
        }
        sources = [[self._producers[tensor], 0, 0] for tensor in inputs]
        self._producers[output] = len(self._nodes)
        self._nodes.append({"op": "tvm_op", "name": name, "attrs": attributes, "inputs": sources})

    def _add_constants(self, layer: str, constants: dict[str, Array]) -> Json:
        """Return the attributes that refer to them."""
        attributes: Json = {f"{role}_const": {} for role in _ROLES}
        for index, (role, values) in enumerate(constants.items()):
            name = f"{layer}_const_{index}"
            shape = [1, *values.shape] if values.ndim == 1 else list(values.shape)
            typed = {"shape": shape, "dtype": "float32"}
            bounds = {"min": f"{values.min():.17g}", "max": f"{values.max():.17g}"}
            data = base64.b64encode(np.ascontiguousarray(values, "<f4").data).decode()
            self.constants[name] = typed | bounds | {"data_base64": data}
            shown = bounds if role in ("kernel", "bias") else {}
            attributes[f"{role}_const"] = typed | shown | {"name": name}
            attributes[f"{role}_const_name"] = [name]
        return attributes
