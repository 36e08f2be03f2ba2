"""Loads a shared object into this process, and runs it through its descriptor."""

import ctypes
import math
from collections.abc import Sequence
from ctypes import POINTER, c_int, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path

import numpy as np
import onnx

from harness.models import Tensor, Tensors
from kiln import _native

# The definitions below mirror this version of proto/kiln_artifact.h.
_ABI = 1


class RunStatus(IntEnum):
    OK = 0
    BAD_ARGUMENT = 1
    BAD_DIMENSION = 2
    UNSUPPORTED_CPU = 3
    BAD_INDEX = 4


class _Call(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("inputs", POINTER(c_void_p)),
        ("outputs", POINTER(c_void_p)),
        ("workspace", c_void_p),
        ("dimensions", POINTER(c_size_t)),
        ("output_shapes", c_void_p),
        ("threads", c_size_t),
        ("parallel_for", c_void_p),
        ("pool", c_void_p),
        ("driver", c_void_p),
        ("probe", c_void_p),
    )


class _Descriptor(_native.Descriptor):
    """The fields that follow those which the Python package reads."""

    _fields_ = (  # type: ignore[assignment]
        ("workspace_size", c_size_t),
        ("workspace_size_per_thread", c_size_t),
        ("weight_size", c_size_t),
        ("run", ctypes.CFUNCTYPE(c_int, POINTER(_Call))),
    )


class Library:
    """A loaded artifact. A fault in it ends this process, so tests prefer `Kiln.run`."""

    def __init__(self, path: Path, name: str = "model") -> None:
        self.symbols = ctypes.CDLL(str(path))
        self.descriptor = _Descriptor.in_dll(self.symbols, f"{name}_kiln_descriptor")
        assert self.descriptor.abi == _ABI
        self.inputs = self.descriptor.inputs[: self.descriptor.input_count]
        self.outputs = self.descriptor.outputs[: self.descriptor.output_count]
        self.dimensions = self.descriptor.dimensions[: self.descriptor.dimension_count]

    def bind(self, inputs: Tensors, dimensions: Sequence[int] = (), threads: int = 1) -> "Call":
        return Call(self, inputs, dimensions, threads)


class Call:
    """The memory for runs on one set of inputs. An output whose size is computed has its bound."""

    def __init__(
        self, library: Library, inputs: Tensors, dimensions: Sequence[int], threads: int
    ) -> None:
        assert len(dimensions) == len(library.dimensions)
        self.inputs = [_allocate(tensor, dimensions) for tensor in library.inputs]
        self.outputs = [_allocate(tensor, dimensions) for tensor in library.outputs]
        further = (threads - 1) * library.descriptor.workspace_size_per_thread
        self.workspace = _aligned_bytes(library.descriptor.workspace_size + further)
        for tensor, values in zip(self.inputs, inputs.values(), strict=True):
            np.copyto(tensor, values, casting="no")
        self.arguments = _Call(
            size=ctypes.sizeof(_Call),
            inputs=_addresses(self.inputs),
            outputs=_addresses(self.outputs),
            workspace=self.workspace.ctypes.data,
            dimensions=(c_size_t * len(dimensions))(*dimensions),
            threads=threads,
        )
        self._entry = library.descriptor.run
        self._pointer = ctypes.pointer(self.arguments)

    def attempt(self) -> RunStatus:
        return RunStatus(self._entry(self._pointer))

    def run(self) -> list[Tensor]:
        status = self._entry(self._pointer)
        assert status == 0, RunStatus(status).name
        return self.outputs


def _aligned_bytes(size: int) -> Tensor:
    block = np.zeros(size + 64, np.uint8)
    return block[-block.ctypes.data % 64 :][: max(size, 1)]


def _allocate(tensor: _native.Tensor, dimensions: Sequence[int]) -> Tensor:
    axes = zip(tensor.axes[: tensor.rank], tensor.max_shape[: tensor.rank], strict=True)
    shape = [dimensions[axis] if axis >= 0 else largest for axis, largest in axes]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.type)
    return np.ndarray(shape, dtype, _aligned_bytes(math.prod(shape) * tensor.element_size))


def _addresses(tensors: Sequence[Tensor]) -> "ctypes.Array[c_void_p]":
    return (c_void_p * len(tensors))(*(tensor.ctypes.data for tensor in tensors))
