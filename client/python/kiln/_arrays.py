"""NumPy's arrays and element types, as the loader has them."""

import ctypes
import functools
from typing import Any

import numpy as np
import numpy.typing as npt

from kiln import _native
from kiln._errors import UsageError

Array = npt.NDArray[Any]
DType = np.dtype[Any]

# ONNX's number and name for each type, and NumPy's name.
_TYPES = {
    1: ("float", "float32"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
    27: ("float6e2m3", "float6_e2m3fn"),
    28: ("float6e3m2", "float6_e3m2fn"),
}
_FIRST_NARROW_TYPE = 16
_CODES = {numpy_name: code for code, (_, numpy_name) in _TYPES.items()}


def dtype_of(code: int) -> DType:
    name = _TYPES[code][1]
    if code < _FIRST_NARROW_TYPE:
        return np.dtype(name)
    import ml_dtypes  # only now, since it takes ten times as long to import as this package

    dtype: DType = np.dtype(getattr(ml_dtypes, name))
    return dtype


def dtype_named(onnx_name: str) -> DType:
    return dtype_of(next(code for code, (name, _) in _TYPES.items() if name == onnx_name))


@functools.cache
def is_sign_extended(dtype: DType) -> bool:
    """An artifact has these sign-extended to a byte, where ml_dtypes clears the upper bits."""
    return dtype.name in ("int4", "int2")


def type_code(dtype: npt.DTypeLike) -> int:
    if (code := _CODES.get(np.dtype(dtype).name)) is None:
        raise UsageError(f"kiln has no element type {np.dtype(dtype)}")
    return code


def type_name(dtype: npt.DTypeLike) -> str:
    return _TYPES[type_code(dtype)][0]


def stored(array: Array) -> Array:
    """Return the array as an artifact reads it, which is mostly the array itself."""
    if is_sign_extended(array.dtype):
        return array.astype(np.int8, order="C")
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def loaded(array: Array) -> Array:
    """The reverse: return the elements in an artifact's memory as NumPy means them."""
    return array.view(np.int8).astype(array.dtype) if is_sign_extended(array.dtype) else array


def write_tensor(array: Array, path: _native.StrPath) -> None:
    """Write a file with a TensorProto."""
    elements, shape = stored(array), (ctypes.c_size_t * array.ndim)(*array.shape)
    described = _native.Array(type_code(array.dtype), array.ndim, shape, elements.ctypes.data)
    _native.array_write(described, None, _native.FORMAT_PB, _native.encode(path))
