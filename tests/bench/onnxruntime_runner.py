"""ONNX Runtime through the C library in its wheel, so that no Python runs between two runs."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.native import loops
from bench.runner import Runner
from bench.workloads import Workload
from harness.models import Tensor, type_code

# The wheel has no header. These are places in its `struct OrtApi`, which only ever grows.
_SLOTS = {
    "GetErrorMessage": 2,
    "CreateEnv": 3,
    "CreateSession": 7,
    "Run": 9,
    "CreateSessionOptions": 10,
    "SetSessionGraphOptimizationLevel": 23,
    "SetIntraOpNumThreads": 24,
    "CreateTensorWithDataAsOrtValue": 49,
    "CreateCpuMemoryInfo": 69,
    "ReleaseSession": 95,
}
_API_VERSION, _LOG_ERRORS, _ALL_OPTIMIZATIONS = 17, 3, 99


@functools.cache
def _table() -> Any:
    path = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
    get_base = ctypes.CDLL(str(path)).OrtGetApiBase
    get_base.restype = POINTER(ctypes.CFUNCTYPE(POINTER(c_void_p), c_uint32))
    return get_base()[0](_API_VERSION)


def _call(name: str, *arguments: Any) -> Any:
    prototype = ctypes.CFUNCTYPE(c_void_p, *(type(argument) for argument in arguments))
    return prototype(_table()[_SLOTS[name]])(*arguments)


def _check(error: int | None) -> None:
    assert not error, ctypes.string_at(_call("GetErrorMessage", c_void_p(error))).decode()


def _create(name: str, *arguments: Any) -> c_void_p:
    made = c_void_p()
    _check(_call(name, *arguments, ctypes.cast(byref(made), c_void_p)))
    return made


@functools.cache
def _environment() -> c_void_p:
    return _create("CreateEnv", c_int(_LOG_ERRORS), c_char_p(b"bench"))


def _wrap(tensors: Sequence[Tensor]) -> "ctypes.Array[c_void_p]":
    """Make values that are the tensors' own memory."""
    memory = _create("CreateCpuMemoryInfo", c_int(0), c_int(0))
    values = (c_void_p * len(tensors))()
    for index, tensor in enumerate(tensors):
        data = (c_void_p(tensor.ctypes.data), c_size_t(tensor.nbytes))
        shape = ((c_int64 * tensor.ndim)(*tensor.shape), c_size_t(tensor.ndim))
        kind = c_int(type_code(tensor.dtype))
        values[index] = _create("CreateTensorWithDataAsOrtValue", memory, *data, *shape, kind)
    return values


def _names(names: Sequence[str]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * len(names))(*(name.encode() for name in names))


def _open(model: Path, options: c_void_p) -> c_void_p:
    return _create("CreateSession", _environment(), c_char_p(bytes(model)), options)


def onnxruntime_runner(workload: Workload, threads: int = 1) -> Runner:
    """With every graph optimization, and with the outputs allocated in advance."""
    options = _create("CreateSessionOptions")
    _check(_call("SetSessionGraphOptimizationLevel", options, c_int(_ALL_OPTIMIZATIONS)))
    _check(_call("SetIntraOpNumThreads", options, c_int(threads)))
    try:
        session = _open(workload.fixed_model, options)
    except AssertionError:  # fixed sizes can make a branch ill-typed that is never taken
        session = _open(workload.model, options)
    inputs = list(workload.inputs.values())
    outputs = [np.zeros_like(output) for output in workload.reference.outputs]
    arguments = (
        *(c_void_p(_table()[_SLOTS["Run"]]), session),
        *(_names(list(workload.inputs)), _wrap(inputs), c_size_t(len(inputs))),
        *(_names(workload.output_names), c_size_t(len(outputs)), _wrap(outputs)),
    )

    def repeat(count: int) -> None:
        _check(loops().repeat_onnxruntime(*arguments, c_size_t(count)))

    weakref.finalize(repeat, _call, "ReleaseSession", session)
    return Runner(repeat, lambda: outputs, threads=threads)
