"""Holds random graphs, under random descriptions of a back end, to ONNX Runtime.

The driver rebuilds each exported region as a model, and has ONNX Runtime compute it.
"""

import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

import kiln as package
from fuzz.compare import BATCH, TARGETS, Reference, bound_options, sizes_to_try
from fuzz.graphs import OPSET, Graph, make_model
from harness.client import Kiln
from harness.models import random_inputs, type_code
from harness.reference import open_session
from harness.toolchain import build_shared_object
from kiln.regions import Export, Node, Region, Tensor

_CONDITIONS = (
    "rank(tensors) <= 4",
    "fixed(tensors)",
    "elements(tensors) <= 2000",
    "shape(s0.output)[-1] % 2 == 1 or rank(s0.output) < 2",
    "not constant(s0.input)",
    "type(tensors) == float",
)


def _order(chance: random.Random, rank: int) -> str:
    return f"({', '.join(map(str, chance.sample(range(rank), rank)))})"


def _chain(chance: random.Random, model: onnx.ModelProto) -> list[str]:
    """Return the types along some path in the model."""
    users = {name: node for node in model.graph.node for name in node.input}
    path = [chance.choice(model.graph.node)]
    while len(path) < 4 and path[-1].output[0] in users and chance.random() < 0.75:
        path.append(users[path[-1].output[0]])
    return [node.op_type for node in path]


def _pattern(chance: random.Random, name: str, steps: Sequence[str]) -> Iterator[str]:
    yield f"pattern {name} {{"
    needed = chance.randrange(len(steps))
    for index, types in enumerate(steps):
        yield f"s{index}: {types}{'?' if index != needed and chance.random() < 0.4 else ''}"
    if chance.random() < 0.3:
        yield f"require {chance.choice(_CONDITIONS)}"
    for rank in (2, 3, 4):
        if chance.random() < 0.5:
            yield f"layout s{needed}.input[{chance.randint(0, 1)}] {_order(chance, rank)}"
    yield "}"


def describe(seed: int, model: onnx.ModelProto) -> str:
    """Return a description of a back end that takes some of the model's operators."""
    chance = random.Random(seed)
    types = sorted({node.op_type for node in model.graph.node})
    taken = chance.sample(types, round(len(types) * chance.uniform(0.4, 0.95)))
    patterns = [*(_chain(chance, model) for _ in range(8)), *([kind] for kind in taken[2:])]
    patterns.append([" | ".join(taken[:2])])
    lines = ["kiln_backend 1", "name random"]
    lines += [f"layout {_order(chance, rank)}" for rank in range(2, 6) if chance.random() < 0.6]
    lines.append(f"merge {'no' if seed % 4 == 3 else 'yes'}")
    lines.append(f"constants {'passed' if seed % 3 == 1 else 'exported'}")
    for index, steps in enumerate(patterns):
        lines += _pattern(chance, f"p{index}", steps)
    names = [f"p{index}" for index in range(len(patterns))]
    if chance.random() < 0.3:
        lines.append(f"region needs {' | '.join(chance.sample(names, len(names) * 2 // 3))}")
    if chance.random() < 0.3:
        lines.append(f"region never_starts_with {chance.choice(names)}")
    return "\n".join(lines)


def _name(tensor: Tensor | None) -> str:
    return f"t{tensor.number}" if tensor else ""


def _declare(tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(_name(tensor), type_code(tensor.dtype), tensor.shape)


def _node(node: Node) -> onnx.NodeProto:
    assert node.opsets[0] <= OPSET <= (node.opsets[1] or OPSET)
    inputs, outputs = list(map(_name, node.inputs)), list(map(_name, node.outputs))
    return helper.make_node(node.type, inputs, outputs, **_known_attributes(node))


def _known_attributes(node: Node) -> dict[str, Any]:
    """Leave out the defaults that kiln fills in for attributes of later opsets."""
    schema = onnx.defs.get_schema(node.type, OPSET)
    return {name: value for name, value in node.attributes.items() if name in schema.attributes}


def region_model(region: Region) -> onnx.ModelProto:
    nodes = [node for layer in region.layers for node in layer.nodes.values()]
    read = dict.fromkeys(tensor for node in nodes for tensor in node.inputs if tensor)
    weights = [
        onnx.numpy_helper.from_array(tensor.in_onnx_order(tensor.data), _name(tensor))
        for tensor in read
        if tensor.data is not None
    ]
    inputs, outputs = map(_declare, dict.fromkeys(region.inputs)), map(_declare, region.outputs)
    graph = helper.make_graph(list(map(_node, nodes)), "region", [*inputs], [*outputs], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])


class RuntimeDriver:
    """Computes any exported region with ONNX Runtime, and counts its calls."""

    def __init__(self, export: Export) -> None:
        self.backend, self.calls, self._export = export.backend, 0, export
        self._sessions = [open_session(region_model(region), False) for region in export.regions]

    def run(self, call: package.RegionCall, /) -> None:
        region = self._export.regions[call.region]
        assert (call.key, call.pattern) == (self._export.key, region.layers[0].pattern)
        operands = zip(region.inputs, call.inputs, strict=True)
        feeds = {_name(tensor): tensor.in_onnx_order(array).copy() for tensor, array in operands}
        results = self._sessions[call.region].run(None, feeds)
        for tensor, output, result in zip(region.outputs, call.outputs, results, strict=True):
            assert tensor.in_onnx_order(output).shape == result.shape
            np.copyto(tensor.in_onnx_order(output), result, casting="no")
        self.calls += 1


def check_partitions(kiln: Kiln, seeds: Sequence[int]) -> int:
    """Return how many calls the driver had. The first seed decides the description."""
    batch = seeds[0] // BATCH
    graphs = [Graph(seed) for seed in seeds]
    model = make_model(graphs)
    description = kiln.folder / f"{seeds[0]}.backend"
    description.write_text(describe(batch, model))
    options = ("--backend", description, "--target", TARGETS[batch % len(TARGETS)])
    artifact = kiln.compile(model, *options, *bound_options(graphs).values(), emit="c")
    portable = ("-O0", "-DKILN_SKIP_CPU_CHECK", "-Wno-psabi")
    library = build_shared_object(artifact.header, artifact.path / "model.so", portable)
    driver = RuntimeDriver(package.regions.read(artifact.path / "model_regions.json"))
    compiled, session = package.load(library, driver=driver), open_session(model, optimize=False)
    for sizes in sizes_to_try(batch):
        inputs = random_inputs(model, batch, **sizes)
        reference = Reference(session, inputs)
        for name, got in compiled.run(inputs).items():
            assert got.shape == reference.outputs[name].shape
            reference.check(name, got, f"{name} at {sizes}, under {description.read_text()}")
    return driver.calls
