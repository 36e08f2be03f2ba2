"""Functions of scalars. A composite has ONNX's operators instead."""

import functools
from collections.abc import Callable
from typing import Any

import numpy.typing as npt

from kiln import _arrays
from kiln.lang._scalars import Level, Scalar, Symbol, call, within


def _unary(name: str) -> Callable[[Any], Scalar]:
    return functools.partial(call, name)


sqrt, exp, expm1, log, log1p = map(_unary, ("sqrt", "exp", "expm1", "log", "log1p"))
erf, sigmoid, floor, ceil, round = map(_unary, ("erf", "sigmoid", "floor", "ceil", "round"))
sin, cos, tan, asin, acos, atan = map(_unary, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh = map(_unary, ("sinh", "cosh", "tanh"))
asinh, acosh, atanh = map(_unary, ("asinh", "acosh", "atanh"))


def minimum(a: Any, b: Any) -> Scalar:
    return call("min", a, b)


def maximum(a: Any, b: Any) -> Scalar:
    return call("max", a, b)


def where(condition: Any, a: Any, b: Any) -> Scalar:
    """Choose `a` or `b`. The elements that each reads need to exist only where it is chosen."""
    parts = (within(part, Level.OR) for part in (condition, a, b))
    return Scalar("{} ? {} : {}", *parts, level=Level.CHOICE)


def cast(value: Any, dtype: npt.DTypeLike | Scalar) -> Scalar:
    """Convert to an element type: NumPy's, or a symbol for one."""
    return call(dtype if isinstance(dtype, Scalar) else _arrays.type_name(dtype), value)


def length(items: Symbol | Any) -> Scalar:
    """Return the length of a list attribute, or of the sizes that a symbol stands for."""
    return call("len", items)
