"""Writes TFLite models, and runs them with LiteRT's reference kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema

from harness.models import Tensor

Quantization = tuple[Any, Any]  # the scale and the zero point: numbers, or one for each channel

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3


@dataclass(frozen=True)
class Operand:
    """A tensor of a `Net`."""

    index: int
    dtype: str
    quantization: Quantization | None


def options(name: str, **fields: Any) -> Any:
    """Make an operator's options, as in `options("Softmax", beta=1)`."""
    table = getattr(schema, f"{name}OptionsT")()
    for field, value in fields.items():
        assert hasattr(table, field), field
        setattr(table, field, value)
    return table


def reference_interpreter(model: bytes) -> Any:
    runner = interpreter.Interpreter(
        model_content=model,
        experimental_op_resolver_type=interpreter.OpResolverType.BUILTIN_REF,
    )
    runner.allocate_tensors()
    return runner


def run_litert(model: bytes, inputs: Sequence[Tensor]) -> list[Tensor]:
    runner = reference_interpreter(model)
    for details, tensor in zip(runner.get_input_details(), inputs, strict=True):
        runner.resize_tensor_input(details["index"], tensor.shape)
    runner.allocate_tensors()
    for details, tensor in zip(runner.get_input_details(), inputs, strict=True):
        runner.set_tensor(details["index"], tensor)
    runner.invoke()
    return [runner.get_tensor(details["index"]) for details in runner.get_output_details()]


class Net:
    """A model under construction, with data for its inputs. What nothing reads is an output."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.inputs: dict[str, Tensor] = {}
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []
        self.graph.outputs = []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.operatorCodes, self.model.buffers = [], [schema.BufferT()]

    def values(self, shape: Sequence[int], dtype: str) -> Tensor:
        if np.dtype(dtype).kind == "f":
            return (2 * self.random.standard_normal(shape)).astype(dtype)
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def input(self, data: Tensor, quantization: Quantization | None = None) -> Operand:
        name = f"input {len(self.inputs)}"
        operand = self._tensor(name, data.shape, data.dtype.name, quantization)
        self.graph.inputs.append(operand.index)
        self.inputs[name] = data
        return operand

    def constant(
        self, data: Any, quantization: Quantization | None = None, axis: int = 0
    ) -> Operand:
        """A number or a list becomes int32."""
        array = data if isinstance(data, np.ndarray) else np.array(data, "int32")
        operand = self._tensor("constant", array.shape, array.dtype.name, quantization, axis)
        self.graph.tensors[-1].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(array.tobytes(), "uint8")
        return operand

    def add(
        self,
        name: str,
        *inputs: Any,
        options: Any = None,
        like: Operand | None = None,
        quantization: Quantization | None = None,
        dtype: str | None = None,
        outputs: int = 1,
    ) -> Operand:
        """Add an operator, whose outputs are by default like its first input."""
        like = like or inputs[0]
        dtype = dtype or like.dtype
        quantization = quantization or (like.quantization if dtype == like.dtype else None)
        operator = schema.OperatorT()
        operator.opcodeIndex = self._code(name)
        operator.inputs = [self._index(x) for x in inputs]
        label = f"{name} {len(self.graph.operators)}"
        results = [self._tensor(label, (), dtype, quantization) for _ in range(outputs)]
        operator.outputs = [result.index for result in results]
        if options:
            operator.builtinOptions = options
            kind = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        self.graph.operators.append(operator)
        unread = [index for index in self.graph.outputs if index not in operator.inputs]
        self.graph.outputs = unread + operator.outputs
        return results[0]

    @property
    def output_names(self) -> list[str]:
        return [self.graph.tensors[index].name for index in self.graph.outputs]

    def serialize(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def save(self, folder: Path) -> Path:
        """Write the file, with the shapes that LiteRT infers, as the converter would state them."""
        for details in reference_interpreter(self.serialize()).get_tensor_details():
            if details["index"] < len(self.graph.tensors):
                self.graph.tensors[details["index"]].shape = list(details["shape"])
        path = folder / "model.tflite"
        path.write_bytes(self.serialize())
        return path

    def expected(self) -> list[Tensor]:
        return run_litert(self.serialize(), list(self.inputs.values()))

    def _index(self, x: Any) -> int:
        return -1 if x is None else (x if isinstance(x, Operand) else self.constant(x)).index

    def _code(self, name: str) -> int:
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if name == "BROADCAST_TO" else 1  # LiteRT has dropped its first version
        self.model.operatorCodes.append(code)
        return len(self.model.operatorCodes) - 1

    def _tensor(
        self,
        name: str,
        shape: Sequence[int],
        dtype: str,
        quantization: Quantization | None,
        axis: int = 0,
    ) -> Operand:
        tensor = schema.TensorT()
        tensor.name, tensor.shape = name, list(shape)
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if quantization:
            scales, zero_points = np.broadcast_arrays(*map(np.atleast_1d, quantization))
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = scales.astype("float32")
            tensor.quantization.zeroPoint = zero_points.astype("int64")
            tensor.quantization.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return Operand(len(self.graph.tensors) - 1, dtype, quantization)


def assert_within_steps(net: Net, outputs: Sequence[Tensor], steps: int) -> None:
    """Compare with LiteRT's outputs, and name each operator that is off."""
    faults = []
    for name, actual, expected in zip(net.output_names, outputs, net.expected(), strict=True):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
        errors = np.abs(actual.astype("float64") - expected)
        if wrong := np.count_nonzero(~(errors <= steps)):  # a NaN is wrong too
            faults.append(f"{name}: {wrong} of {errors.size}, by {errors.max()}")
    assert not faults, "\n".join(faults)
