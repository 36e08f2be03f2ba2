"""The ways of running a model that the benchmark compares, each on one thread."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import onnxruntime

from harness.client import Kiln
from harness.descriptor import Library
from harness.models import Tensor, Tensors
from harness.reference import open_session


@dataclass(frozen=True)
class Workload:
    model: Path
    inputs: Tensors
    dimensions: dict[str, int]  # the model's free dimensions, by name


@dataclass(frozen=True)
class Runner:
    """A model with all its memory in place. Each call of `run` fills `outputs`."""

    run: Callable[[], object]
    outputs: list[Tensor]


class Contender(Protocol):
    name: str

    def prepare(self, workload: Workload) -> Runner: ...


class KilnContender:
    def __init__(self, kiln: Kiln, target: str) -> None:
        self.name = f"kiln {target}"
        self.kiln = kiln
        self.target = target

    def prepare(self, workload: Workload) -> Runner:
        options = ["--target", self.target]
        for name, size in workload.dimensions.items():
            options += ["--dim", f"{name}={size}"]
        call = Library(self.kiln.compile(workload.model, *options).path).bind(workload.inputs)
        return Runner(call.run, call.outputs)


class OnnxRuntimeContender:
    """With every graph optimization, and with inputs and outputs bound so that none is copied."""

    name = f"ONNX Runtime {onnxruntime.__version__}"

    def prepare(self, workload: Workload) -> Runner:
        session = open_session(workload.model, optimize=True)
        outputs = [np.zeros_like(output) for output in session.run(None, dict(workload.inputs))]
        binding = session.io_binding()
        for name, tensor in workload.inputs.items():
            binding.bind_cpu_input(name, tensor)
        for value, tensor in zip(session.get_outputs(), outputs, strict=True):
            binding.bind_output(
                value.name, "cpu", 0, tensor.dtype, tensor.shape, tensor.ctypes.data
            )
        return Runner(lambda: session.run_with_iobinding(binding), outputs)
