"""Gathers many independent nodes in one model, since each compile has a fixed cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper

from harness.client import Kiln
from harness.models import Tensor
from harness.reference import assert_close, run_onnxruntime

MICROSOFT = "com.microsoft"


@dataclass(frozen=True)
class Weight:
    """An operand that goes in as an initializer, rather than as a graph input."""

    values: Any


def type_code(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@dataclass
class Sheet:
    """Every axis of an input that has `free_size` elements is the free dimension `n`."""

    opset: int
    free_size: int | None = None
    inputs: dict[str, Tensor] = field(default_factory=dict)
    weights: list[onnx.TensorProto] = field(default_factory=list)
    nodes: list[onnx.NodeProto] = field(default_factory=list)

    def add(self, operator: str, *operands: Any, outputs: int = 1, **attributes: Any) -> None:
        """Add a node whose outputs are the model's next ones. None omits an operand."""
        names = [f"{operator}_{len(self.nodes)}_{i}" for i in range(outputs)]
        inputs = [self._name(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))

    def model(self) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(
                name, type_code(x.dtype), ["n" if n == self.free_size else n for n in x.shape]
            )
            for name, x in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in self._output_names()]
        graph = helper.make_graph(self.nodes, "sheet", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, ir_version=11, opset_imports=opsets)

    def run(self, kiln: Kiln, *options: str) -> list[Tensor]:
        return kiln.run(kiln.compile(self.model(), *options), self.inputs)

    def evaluate(self, kiln: Kiln) -> list[Tensor]:
        """Make every input a weight, so that the compiler's evaluator does the work."""
        model = self.model()
        del model.graph.input[:]
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(x, name) for name, x in self.inputs.items()
        )
        return kiln.run(kiln.compile(model), {})

    def verify(self, kiln: Kiln, sizes: Sequence[int] = (), bound: float = 1e-5) -> None:
        """Compare with ONNX Runtime, also with the free dimension cut to each of `sizes`."""
        model = self.model()
        options = ("--dim", f"n={min(sizes)}..{self.free_size}") if sizes else ()
        artifact = kiln.compile(model, *options)
        for size in (None, *sizes):
            inputs = {name: self._cut(x, size) for name, x in self.inputs.items()}
            self.compare(kiln.run(artifact, inputs), run_onnxruntime(model, inputs), bound)

    def compare(self, actual: list[Tensor], expected: list[Tensor], bound: float = 1e-5) -> None:
        for name, got, wanted in zip(self._output_names(), actual, expected, strict=True):
            try:
                assert_close([got], [np.asarray(wanted)], bound)
            except AssertionError as error:
                error.add_note(f"in {name}, of {got.dtype}")
                raise

    def _cut(self, x: Tensor, size: int | None) -> Tensor:
        return np.array(x[tuple(slice(size if n == self.free_size else None) for n in x.shape)])

    def _output_names(self) -> list[str]:
        return [name for node in self.nodes for name in node.output]

    def _name(self, operand: Any) -> str:
        if operand is None:
            return ""
        if isinstance(operand, Weight):
            name = f"w{len(self.weights)}"
            self.weights.append(onnx.numpy_helper.from_array(np.asarray(operand.values), name))
            return name
        known = (name for name, x in self.inputs.items() if x is operand)
        name = next(known, f"x{len(self.inputs)}")
        self.inputs[name] = np.asarray(operand)
        return name
