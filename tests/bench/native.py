"""Builds and loads native.c."""

import ctypes
import functools
import tempfile
import time
from ctypes import c_double, c_size_t, c_void_p
from pathlib import Path

from harness.build import SOURCE_ROOT, execute


@functools.cache
def loops() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built, source = Path(folder, "native.so"), Path(__file__).with_suffix(".c")
        flags = ("-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC")
        execute("cc", *flags, "-I", SOURCE_ROOT / "proto", source, "-o", built)
        library = ctypes.CDLL(str(built))
    library.repeat_onnxruntime.restype = c_void_p
    library.multiply_add.restype = c_double
    return library


def measure_peak() -> float:
    """Return one core's float operations in a second, from the best of many short bursts."""

    def burst() -> float:
        start = time.perf_counter()
        operations: float = loops().multiply_add(c_size_t(1_000_000))
        return operations / (time.perf_counter() - start)

    return max(burst() for _ in range(50))
