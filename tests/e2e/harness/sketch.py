"""Writes a connected graph as nested calls on declared inputs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import onnx

from harness.client import Kiln
from harness.models import Tensors, parse, random_inputs


class Sketch:
    """A graph whose outputs are the values that no node reads.

    g = Sketch("float[n,4] x")
    g.Concat(g.Slice("x", [1], [3]), "x", axis=0)

    An operand is a value's name or a constant, in which Python's numbers are int64 and float.
    """

    def __init__(self, inputs: str, opset: int = 17) -> None:
        self._model = parse(f"({inputs}) => () {{}}", opset)

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def add_node(*operands: Any, outputs: int = 1, **attributes: Any) -> Any:
            nodes = self._model.graph.node
            names = [f"{operator}_{len(nodes)}_{index}" for index in range(outputs)]
            inputs = [self._name_of(operand) for operand in operands]
            nodes.append(onnx.helper.make_node(operator, inputs, names, **attributes))
            return names[0] if outputs == 1 else names

        return add_node

    def _name_of(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        values = np.asarray(operand)
        if values.dtype == np.float64 and not isinstance(operand, np.ndarray | np.generic):
            values = values.astype(np.float32)
        weights = self._model.graph.initializer
        weights.append(onnx.numpy_helper.from_array(values, f"constant_{len(weights)}"))
        return str(weights[-1].name)

    @property
    def model(self) -> onnx.ModelProto:
        graph = self._model.graph
        read = {name for node in graph.node for name in node.input}
        del graph.output[:]
        for node in graph.node:
            graph.output.extend(onnx.ValueInfoProto(name=n) for n in node.output if n not in read)
        return self._model

    def verify(self, kiln: Kiln, *options: str, runs: Iterable[Tensors] | None = None) -> None:
        """Compile once as strict C, and assert that each run agrees with ONNX Runtime's."""
        runs = [random_inputs(self.model)] if runs is None else runs
        kiln.verify_runs(self.model, runs, *options, emit="c")

    def verify_sizes(self, kiln: Kiln, **sizes: Iterable[int]) -> None:
        """Bound each dimension by its list of sizes, and verify along the lists in step."""
        lists: Mapping[str, list[int]] = {name: list(values) for name, values in sizes.items()}
        options = [f"--dim={name}={min(values)}..{max(values)}" for name, values in lists.items()]
        points = [dict(zip(lists, at, strict=True)) for at in zip(*lists.values(), strict=True)]
        self.verify(kiln, *options, runs=[random_inputs(self.model, 0, **at) for at in points])
