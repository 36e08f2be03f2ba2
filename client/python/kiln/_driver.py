"""Lets a Python object be an artifact's driver."""

import ctypes
import math
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from kiln import _arrays, _native
from kiln._arrays import Array

_ABI = 1


@dataclass(frozen=True)
class RegionCall:
    """One region to compute. Its arrays are the artifact's own memory: keep none past the call."""

    key: str
    """The artifact's, which its file of regions has too."""
    region: int
    """A position in that file."""
    pattern: str
    """Of the region's first layer."""
    inputs: tuple[Array, ...]
    outputs: tuple[Array, ...]
    """To be filled in. As the inputs do, they have their axes in the back end's layout."""


class Driver(Protocol):
    """What computes an artifact's regions. Each thread that runs the model calls it."""

    @property
    def backend(self) -> str:
        """The name in the description."""

    def run(self, call: RegionCall, /) -> None:
        """Write the outputs. An exception ends the model's run, as the cause of a FailedError."""


# These mirror kiln_driver.h, whose operand has the fields of an array.
class _Call(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("key", c_char_p),
        ("region", c_size_t),
        ("pattern", c_char_p),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
        ("inputs", POINTER(_native.Array)),
        ("outputs", POINTER(_native.Array)),
    )


_Run = CFUNCTYPE(c_int, c_void_p, POINTER(_Call))


class _Driver(ctypes.Structure):
    _fields_ = (
        ("abi", c_uint32),
        ("size", c_uint32),
        ("backend", c_char_p),
        ("user", c_void_p),
        ("run", _Run),
        ("explain", c_void_p),
        ("close", c_void_p),
    )


class Bridge:
    """A `struct kiln_driver` for one session. `failures` gets what the driver raises."""

    def __init__(self, driver: Driver, failures: list[BaseException]) -> None:
        def run(_: int, call: Any) -> int:
            try:
                _run_region(driver, call.contents)
            except BaseException as failure:  # nothing may unwind through C
                failures.append(failure)
                return 1
            return 0

        backend = _native.encode(driver.backend)
        self._as_parameter_ = ctypes.pointer(
            _Driver(_ABI, ctypes.sizeof(_Driver), backend, None, _Run(run))
        )


def _run_region(driver: Driver, call: _Call) -> None:
    inputs = tuple(_arrays.loaded(_view(operand)) for operand in call.inputs[: call.input_count])
    outputs = tuple(map(_view, call.outputs[: call.output_count]))
    for array in inputs:
        array.flags.writeable = False
    key, pattern = _native.decode(call.key), _native.decode(call.pattern)
    driver.run(RegionCall(key, call.region, pattern, inputs, outputs))
    for array in outputs:
        if _arrays.is_sign_extended(array.dtype):
            array.view(np.int8)[...] = _arrays.stored(array)


def _view(operand: _native.Array) -> Array:
    dtype, shape = _arrays.dtype_of(operand.type), operand.shape[: operand.rank]
    if not (size := math.prod(shape) * dtype.itemsize):
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, memoryview((ctypes.c_char * size).from_address(operand.data)))
