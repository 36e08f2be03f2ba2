"""Many independent nodes in one model, so that one compile tests them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.reference

from harness.client import Kiln
from harness.models import Tensor, Tensors, normal
from harness.reference import FLOAT_BOUND, assert_close, run_onnxruntime

Judge = Callable[[onnx.ModelProto, Tensors], Sequence[Tensor]]


@dataclass(frozen=True)
class Weight:
    values: Tensor


# A tuple is the shape of an input of normal floats, where a name is a free dimension. An array is
# an input with those values, a list is a constant, and None is left out.
Operand = tuple[int | str, ...] | Tensor | Weight | list[int] | list[float] | None


def run_reference(model: onnx.ModelProto, inputs: Tensors) -> Sequence[Tensor]:
    outputs = onnx.reference.ReferenceEvaluator(model).run(None, dict(inputs))
    return [np.asarray(output) for output in outputs]


class Batch:
    def __init__(self, opset: int) -> None:
        opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
        self.model = onnx.ModelProto(ir_version=10, opset_import=opsets)
        self.model.graph.name = "batch"
        self._inputs: dict[str, tuple[int | str, ...] | Tensor] = {}

    def add(
        self, operator: str, *operands: Operand | str, outputs: int = 1, **attributes: Any
    ) -> list[str]:
        """Add a node, and return its outputs' names, which later nodes may have as operands."""
        graph = self.model.graph
        name = f"n{len(graph.node)}"
        inputs = [self._operand(f"{name}_in{i}", operand) for i, operand in enumerate(operands)]
        results = [f"{name}_out{i}" for i in range(outputs)]
        domain, _, kind = operator.rpartition(".")
        graph.node.append(onnx.helper.make_node(kind, inputs, results, domain=domain, **attributes))
        graph.output.extend(onnx.ValueInfoProto(name=result) for result in results)
        return results

    def _operand(self, name: str, operand: Operand | str) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, list):
            is_real = not operand or any(isinstance(entry, float) for entry in operand)
            operand = Weight(np.array(operand, np.float32 if is_real else np.int64))
        if isinstance(operand, Weight):
            self.model.graph.initializer.append(onnx.numpy_helper.from_array(operand.values, name))
            return name
        self._inputs[name] = operand
        shape, dtype = (
            (operand, np.dtype(np.float32))
            if isinstance(operand, tuple)
            else (operand.shape, operand.dtype)
        )
        kind = onnx.helper.np_dtype_to_tensor_dtype(dtype)
        self.model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, shape))
        return name

    def inputs(self, **sizes: int) -> dict[str, Tensor]:
        return {
            name: normal(*(sizes[d] if isinstance(d, str) else d for d in given), seed=seed)
            if isinstance(given, tuple)
            else given
            for seed, (name, given) in enumerate(self._inputs.items())
        }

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
            assert_close(kiln.run(artifact, inputs), judge(self.model, inputs), bound)


def refusal(kiln: Kiln, opset: int, operator: str, *operands: Operand, **attributes: Any) -> str:
    """Return the message with which a model of this one node is refused."""
    batch = Batch(opset)
    batch.add(operator, *operands, **attributes)
    return kiln.refusal(batch.model)
