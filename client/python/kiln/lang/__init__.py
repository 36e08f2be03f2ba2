"""Defines operators in Python. A decorated function runs once, and what it did becomes data.

import kiln.lang as kl

@kl.composite("acme")
def Swish(x, *, beta: float = 1.0):
    return x * kl.op.Sigmoid(beta * x)

@kl.expression("acme")
def Trace(x):
    return kl.compute(lambda: kl.sum(lambda i: x[i, i]))
"""

from kiln.lang._composite import Domain, op
from kiln.lang._functions import (
    acos,
    acosh,
    asin,
    asinh,
    atan,
    atanh,
    cast,
    ceil,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    floor,
    length,
    log,
    log1p,
    maximum,
    minimum,
    round,
    sigmoid,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    where,
)
from kiln.lang._indexing import compute, max, min, prod, sum
from kiln.lang._operator import Operator, composite, expression
from kiln.lang._relations import among, broadcast, expect, reduce, require, same_type
from kiln.lang._scalars import Scalar, Symbol, symbols
from kiln.lang._trace import Tensor

__all__ = [
    "Domain",
    "Operator",
    "Scalar",
    "Symbol",
    "Tensor",
    "acos",
    "acosh",
    "among",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "broadcast",
    "cast",
    "ceil",
    "composite",
    "compute",
    "cos",
    "cosh",
    "erf",
    "exp",
    "expect",
    "expm1",
    "expression",
    "floor",
    "length",
    "log",
    "log1p",
    "max",
    "maximum",
    "min",
    "minimum",
    "op",
    "prod",
    "reduce",
    "require",
    "round",
    "same_type",
    "sigmoid",
    "sin",
    "sinh",
    "sqrt",
    "sum",
    "symbols",
    "tan",
    "tanh",
    "where",
]
