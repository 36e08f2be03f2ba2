"""The loader's session, with the tables in which it takes arrays."""

import ctypes
from collections.abc import Sequence
from typing import Any

from kiln import _arrays, _native
from kiln._arrays import Array, DType
from kiln._driver import Bridge, Driver
from kiln._errors import FailedError
from kiln._native import Handle

_MAX_RANK = 64  # NumPy's


class Session:
    """A workspace for one run at a time."""

    def __init__(
        self, artifact: Handle, threads: int, input_types: Sequence[DType], output_count: int
    ) -> None:
        self.handle = Handle(
            _native.session_open(artifact, threads), _native.session_close, artifact
        )
        self._error = _native.ErrorStruct()
        self._failures: list[BaseException] = []  # of a driver in Python
        self._shapes: list[Any] = [(ctypes.c_size_t * _MAX_RANK)() for _ in input_types]
        self._input_table = (_native.Array * len(input_types))()
        self._output_table = (_native.Array * output_count)()
        self._inputs, self._outputs = list(self._input_table), list(self._output_table)
        for entry, dtype, shape in zip(self._inputs, input_types, self._shapes, strict=True):
            entry.type, entry.shape = _arrays.type_code(dtype), shape

    def attach(self, driver: Driver | str) -> None:
        if isinstance(driver, str):
            _native.session_load_driver(self.handle, _native.encode(driver))
        else:
            self._bridge = Bridge(driver, self._failures)
            _native.session_set_driver(self.handle, self._bridge)

    def run(self, inputs: list[Array], outputs: list[Array]) -> None:
        for entry, array in zip(self._outputs, outputs, strict=True):
            entry.data = _address(array)
        self.call(_native.session_run_into.raw, inputs, self._output_table)

    def call(self, function: Any, inputs: list[Array], *rest: object) -> None:
        """Call `function(session, inputs, count, *rest, error)`, and raise its failure."""
        for entry, shape, array in zip(self._inputs, self._shapes, inputs, strict=True):
            entry.rank, entry.data, shape[: array.ndim] = array.ndim, _address(array), array.shape
        if function(self.handle, self._input_table, len(inputs), *rest, self._error):
            return
        error = self._error.exception()
        if not self._failures:
            raise error
        failure = self._failures.pop()
        if not isinstance(failure, Exception):  # such as KeyboardInterrupt
            raise failure
        raise FailedError(f"{error}: {failure}") from failure

    def output_shape(self, index: int) -> tuple[int, ...]:
        entry = self._outputs[index]
        return tuple(entry.shape[: entry.rank])


def _address(array: Any) -> int:
    try:  # several times as fast as `array.ctypes`, but only for some arrays
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):
        return int(array.ctypes.data)
