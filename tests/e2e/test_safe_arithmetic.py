"""Generated arithmetic has no undefined behaviour and draws no warning, for any operand or type."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest

from harness.batch import Batch, Weight
from harness.models import type_code
from harness.toolchain import (
    STRICT_C,
    assert_source_is_clean,
    build_shared_object,
    skip_unless_cpu_runs,
)

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
NARROW = [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e8m0fnu]
# A trap needs no library in the program that loads the artifact.
UBSAN = ("-O0", "-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error")


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def power(a, b):
    return pow(a, abs(b), 2**64) if b >= 0 or abs(a) == 1 else 0


def truncated(a, dtype):
    highest = 2**64 - 1 if dtype is np.uint64 else 2**63 - 1
    return 0 if math.isnan(a) else int(min(max(a, -(2**63)), highest))


def wrapped(numbers, dtype):
    return np.array([number % 2**64 for number in numbers], np.uint64).astype(dtype)


def integer_rules(dtype):
    """Return each operator with its attributes, and its meaning on unbounded integers."""
    rules = [
        ("Add", {}, operator.add),
        ("Sub", {}, operator.sub),
        ("Mul", {}, operator.mul),
        ("Div", {}, quotient),
        ("Mod", {}, lambda a, b: b and a % b),
        ("Min", {}, min),
        ("Max", {}, max),
        ("BitwiseXor", {}, operator.xor),
    ]
    if np.dtype(dtype).kind == "u":
        rules.append(("BitShift", {"direction": "LEFT"}, lambda a, b: a << min(b, 64)))
        rules.append(("BitShift", {"direction": "RIGHT"}, lambda a, b: a >> min(b, 64)))
    elif np.dtype(dtype).itemsize >= 4:
        rules.append(("Pow", {}, power))
    return rules


def integer_edges():
    batch, expected = Batch(21), []
    for dtype in INTEGERS:
        limits = np.iinfo(dtype)
        edges = wrapped([limits.min, limits.max, -1, 0, 1, 7, limits.bits, 64], dtype)
        x, y = np.repeat(edges, len(edges)), np.tile(edges, len(edges))
        for name, attributes, rule in integer_rules(dtype):
            batch.add(name, x, y, **attributes)
            expected.append(wrapped(map(rule, x.tolist(), y.tolist()), dtype))
        for name, rule in (("Abs", abs), ("Neg", operator.neg), ("BitwiseNot", operator.invert)):
            batch.add(name, x)
            expected.append(wrapped(map(rule, x.tolist()), dtype))
        for name, rule in (("Equal", np.equal), ("Less", np.less), ("LessOrEqual", np.less_equal)):
            batch.add(name, x, y)
            expected.append(rule(x, y))
        batch.add("ReduceProd", edges[:3], keepdims=1)
        expected.append(wrapped([math.prod(edges[:3].tolist())], dtype))
    return batch, expected


def cast_edges():
    batch, expected = Batch(21), []
    edges = [math.nan, math.inf, 3e38, 2.0**64, 2.0**63, 2.0**31, 3e9, 7e9, 256.5, 0.9]
    for x in (np.array(edges + [-edge for edge in edges], real) for real in ("f4", "f8")):
        for dtype in INTEGERS:
            batch.add("Cast", x, to=type_code(dtype))
            expected.append(wrapped([truncated(a, dtype) for a in x.tolist()], dtype))
    return batch, expected


def narrow_casts():
    """Each result is widened in the same kernel, so that no store hides a lane's upper bits."""
    batch, expected = Batch(21), []
    for source in (*INTEGERS[:6], bool):
        x = wrapped([sign * 2**bit - 1 for sign in (1, -1) for bit in range(33)], source)
        for dtype in (*INTEGERS[:6], bool):
            batch.add("Cast", *batch.add("Cast", x, to=type_code(dtype)), to=type_code(np.float32))
            del batch.model.graph.output[-2]
            expected.append(x.astype(dtype).astype(np.float32))
    return batch, expected


def half_casts():
    """Every number of 16 bits, and the floats at and around the middle of each two neighbours."""
    batch, expected = Batch(21), []
    for dtype in NARROW[:2]:
        x = np.arange(2**16 - 1).astype(np.uint16).view(dtype)
        with np.errstate(all="ignore"):
            wide = x.astype(np.float32)
            middles = np.append(wide[:-1] / 2 + wide[1:] / 2, np.float32([65520, 3.4e38]))
            around = np.concatenate(
                [np.nextafter(middles, to) for to in (-np.inf, middles, np.inf)]
            )
            expected += [wide, around.astype(dtype)]
        batch.add("Cast", x, to=type_code(np.float32))
        batch.add("Cast", around, to=type_code(dtype))
    return batch, expected


def assert_no_warnings(artifact, target):
    standard = STRICT_C if target == "generic" else ()
    for compiler in ("gcc", "clang"):
        assert_source_is_clean(artifact.header, compiler, "-fsyntax-only", *standard)


@pytest.mark.parametrize("make_batch", [integer_edges, cast_edges])
def test_edges_are_defined(kiln, make_batch):
    batch, expected = make_batch()
    artifact = kiln.compile(batch.model, "--target", "generic", emit="c")
    assert_no_warnings(artifact, "generic")
    library = build_shared_object(artifact.header, artifact.path.with_suffix(".so"), UBSAN)
    batch.compare(kiln.run(library, batch.inputs()), expected)
    batch.compare(batch.evaluate(kiln), expected)


@pytest.mark.heavy
@pytest.mark.parametrize("target", ["generic", "x86-64", "x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("make_batch", [integer_edges, cast_edges, narrow_casts, half_casts])
def test_edges_are_the_same_on_every_target(kiln, make_batch, target):
    skip_unless_cpu_runs(target)
    batch, expected = make_batch()
    artifact = kiln.compile(batch.model, "--target", target, emit="c")
    actual = kiln.run(artifact, batch.inputs())
    for output, got, wanted in zip(batch.model.graph.output, actual, expected, strict=True):
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(got.astype(float), wanted.astype(float), output.name)


FLOAT_FUNCTIONS = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu
IsInf IsNaN Log Mish Neg Reciprocal Round Sign Sin Sinh Softplus Sqrt Tan Tanh"""


def add_comparisons(batch, x):
    """A type's limits and an operand's twin let a compiler foresee a result, and it says so."""
    for name in ("Equal", "Less", "LessOrEqual", "Min", "Sub"):
        batch.add(name, x, x)
        batch.add(name, x, Weight(x.dtype.type(0)))
    batch.add("Div", x, Weight(x.dtype.type(0)))
    batch.add("Where", np.ones(x.shape, bool), x, Weight(x.dtype.type(1)))
    batch.add("ArgMax", x)


@pytest.mark.parametrize("target", ["generic", "x86-64", "x86-64-v3", "x86-64-v4"])
def test_every_operation_and_type_is_free_of_warnings(kiln, target):
    batch = Batch(26)
    tensors = {dtype: np.ones(19, dtype) for dtype in (*INTEGERS, np.float32, np.float64, bool)}
    for x in tensors.values():
        for dtype in (*tensors, *NARROW, ml_dtypes.int4):
            batch.add("Cast", x, to=type_code(dtype))
        if x.dtype != bool:
            add_comparisons(batch, x)
            batch.add("BitCast", x, to=type_code(f"i{x.itemsize}"))
    for dtype in NARROW:
        batch.add("Cast", np.ones(19, dtype), to=type_code(np.float32))
    for x in (tensors[np.float32], tensors[np.float64]):
        for name in FLOAT_FUNCTIONS.split():
            batch.add(name, x)
        batch.add("Pow", x, x)
        batch.add("Mod", x, x, fmod=1)
    for name in ("And", "Or", "Xor", "Equal"):
        batch.add(name, tensors[bool], tensors[bool])
        batch.add(name, tensors[bool], Weight(True))
    batch.add("Not", tensors[bool])
    batch.add("ReduceMax", tensors[bool])
    assert_no_warnings(kiln.compile(batch.model, "--target", target, emit="c"), target)
