"""Gathers many independent nodes in one model, since each compile has a fixed cost."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx

from harness.client import Kiln
from harness.models import Tensor, Tensors, normal, type_code
from harness.reference import FLOAT_BOUND, assert_close, run_onnxruntime


@dataclass(frozen=True)
class Weight:
    """An operand that goes in as an initializer, rather than as a graph input."""

    values: npt.ArrayLike


Shape = tuple[int | str, ...]
Operand = Shape | Tensor | np.generic | Weight | list[int] | list[float] | str | None
Judge = Callable[[onnx.ModelProto, Tensors], Sequence[Tensor]]


class Batch:
    """A model whose nodes bring their own inputs, and whose outputs are those of all its nodes.

    batch = Batch(19)
    batch.add("Conv", (1, 2, "n"), Weight(normal(3, 2, 2)), strides=[2])
    batch.check(kiln, n=[2, 9])

    A tuple is the shape of a new input of normal floats, where a name is a free dimension. An array
    is an input with those values, the same one wherever it is used; its axes of `free_size`
    elements are the free dimension `n`. A list is a constant, a string is an earlier node's output,
    and None is left out.
    """

    def __init__(self, opset: int, free_size: int | None = None) -> None:
        opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
        self.model = onnx.ModelProto(ir_version=11, opset_import=opsets)
        self.model.graph.name = "batch"
        self._free_size = free_size
        self._inputs: dict[str, Shape | Tensor] = {}

    def add(
        self, operator: str, *operands: Operand, outputs: int = 1, **attributes: Any
    ) -> list[str]:
        """Add a node, as of "Relu" or "com.microsoft.Gelu", and return its outputs' names."""
        graph = self.model.graph
        index = len(graph.node)
        domain, _, kind = operator.rpartition(".")
        inputs = [self._name(operand, f"n{index}_in{i}") for i, operand in enumerate(operands)]
        results = [f"{kind}_{index}_{i}" for i in range(outputs)]
        graph.node.append(onnx.helper.make_node(kind, inputs, results, domain=domain, **attributes))
        graph.output.extend(onnx.ValueInfoProto(name=result) for result in results)
        return results

    def inputs(self, **sizes: int) -> dict[str, Tensor]:
        """Return the inputs at these sizes of the free dimensions. Arrays are cut short to `n`."""
        return {
            name: normal(*(sizes[d] if isinstance(d, str) else d for d in given), seed=seed)
            if isinstance(given, tuple)
            else self._cut(given, sizes.get("n"))
            for seed, (name, given) in enumerate(self._inputs.items())
        }

    def run(self, kiln: Kiln, *options: str) -> list[Tensor]:
        return kiln.run(kiln.compile(self.model, *options), self.inputs())

    def evaluate(self, kiln: Kiln) -> list[Tensor]:
        """Make every input a weight, so that the compiler's evaluator does the work."""
        model = copy.deepcopy(self.model)
        del model.graph.input[:]
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(x, name) for name, x in self.inputs().items()
        )
        return kiln.run(kiln.compile(model), {})

    def check(
        self,
        kiln: Kiln,
        judge: Judge = run_onnxruntime,
        bound: float = FLOAT_BOUND,
        **sizes: Sequence[int],
    ) -> None:
        """Compile once, and compare at every dimension's first size, its second, and so on."""
        bounds = [f"--dim={name}={min(each)}..{max(each)}" for name, each in sizes.items()]
        artifact = kiln.compile(self.model, *bounds)
        for chosen in zip(*sizes.values(), strict=True) if sizes else [()]:
            inputs = self.inputs(**dict(zip(sizes, chosen, strict=True)))
            self.compare(kiln.run(artifact, inputs), judge(self.model, inputs), bound)

    def compare(
        self, actual: Sequence[Tensor], expected: Sequence[Tensor], bound: float = FLOAT_BOUND
    ) -> None:
        """Like assert_close, but a failure names the operator."""
        for output, got, wanted in zip(self.model.graph.output, actual, expected, strict=True):
            try:
                assert_close([got], [np.asarray(wanted)], bound)
            except AssertionError as error:
                error.add_note(f"in {output.name}, of {got.dtype}")
                raise

    def _name(self, operand: Operand, unused: str) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, list):
            is_real = not operand or any(isinstance(entry, float) for entry in operand)
            operand = Weight(np.array(operand, np.float32 if is_real else np.int64))
        if isinstance(operand, Weight):
            weight = onnx.numpy_helper.from_array(np.asarray(operand.values), unused)
            self.model.graph.initializer.append(weight)
            return unused
        if isinstance(operand, tuple):
            return self._add_input(unused, operand)
        known = (name for name, x in self._inputs.items() if x is operand)
        return next(known, None) or self._add_input(unused, np.asarray(operand))

    def _add_input(self, name: str, given: Shape | Tensor) -> str:
        if isinstance(given, tuple):
            kind, shape = type_code(np.float32), given
        else:
            kind = type_code(given.dtype)
            shape = tuple("n" if size == self._free_size else size for size in given.shape)
        self.model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, shape))
        self._inputs[name] = given
        return name

    def _cut(self, x: Tensor, n: int | None) -> Tensor:
        kept = tuple(slice(n if size == self._free_size else None) for size in x.shape)
        return np.array(x[kept])


def refusal(kiln: Kiln, opset: int, operator: str, *operands: Operand, **attributes: Any) -> str:
    """Return the message with which a model of this one node is refused."""
    batch = Batch(opset)
    batch.add(operator, *operands, **attributes)
    return kiln.refusal(batch.model)
