"""Casts to and from the types that C lacks: at every value, and around every tie."""

import ml_dtypes
import numpy as np
import pytest

from harness.batch import Batch
from harness.models import type_code
from harness.sketch import Sketch

BYTE_FLOATS = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
FLOATS = [np.float16, ml_dtypes.bfloat16, *BYTE_FLOATS, ml_dtypes.float4_e2m1fn]
E8M0 = ml_dtypes.float8_e8m0fnu
INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["native", "generic", "evaluator"])
def run(request, kiln):
    if request.param == "evaluator":
        return lambda batch: batch.evaluate(kiln)
    return lambda batch: batch.run(kiln, "--target", request.param)


def every_value(dtype):
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits)
    return codes.astype(f"u{np.dtype(dtype).itemsize}").view(dtype)


def ties(dtype):
    """Return the numbers halfway between neighbours, and the one where overflow starts."""
    values = np.unique(np.abs(every_value(dtype).astype(np.float32))).astype(float)
    values = values[np.isfinite(values)]
    halves = (values + np.append(values[1:], 2 * values[-1] - values[-2])) / 2
    return np.concatenate([halves, -halves])


def around(values):
    return np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, 2 * values)])


def assert_same(actual, expected):
    """Assert the same numbers, with the same sign of zero, and any NaN for NaN."""
    for got, wanted in zip(actual, expected, strict=True):
        assert got.dtype == wanted.dtype
        a, b = got.astype(np.float32), wanted.astype(np.float32)
        np.testing.assert_array_equal(a, b, err_msg=str(got.dtype))
        np.testing.assert_array_equal(np.signbit(a[b == 0]), np.signbit(b[b == 0]))


def test_every_value_widens(run):
    batch = Batch(25)
    for dtype in (*FLOATS, E8M0):
        batch.add("Cast", every_value(dtype), to=type_code(np.float32))
    assert_same(run(batch), [x.astype(np.float32) for x in batch.inputs().values()])


def test_large_weights_widen(kiln):
    batch = Batch(25)
    for dtype in (np.float16, ml_dtypes.float8_e5m2fnuz, E8M0):
        batch.add("Cast", np.tile(every_value(dtype), (2, 1)), to=type_code(np.float32))
    assert_same(batch.evaluate(kiln), [x.astype(np.float32) for x in batch.inputs().values()])


def test_floats_narrow_to_the_nearest_even(run):
    batch, expected = Batch(25), []
    for dtype in FLOATS:
        extremes = np.float32([0, -0.0, 1e-45, -1e-45, 3.4e38, np.inf, -np.inf, np.nan])
        values = every_value(dtype).astype(np.float32)
        x = np.concatenate([around(ties(dtype).astype(np.float32)), values, extremes])
        batch.add("Cast", x, to=type_code(dtype), saturate=0)
        expected.append(x.astype(dtype))
        if dtype in BYTE_FLOATS:
            limit = float(ml_dtypes.finfo(dtype).max)
            batch.add("Cast", x, to=type_code(dtype))
            expected.append(np.clip(x, -limit, limit).astype(dtype))
    assert_same(run(batch), expected)


def test_wide_numbers_are_rounded_once(run):
    """ml_dtypes goes by way of float, so it is asked about the float on the same side of a tie."""
    batch, expected = Batch(25), []
    for dtype in FLOATS:
        batch.add("Cast", around(ties(dtype)), to=type_code(dtype), saturate=0)
        expected.append(around(ties(dtype).astype(np.float32)).astype(dtype))
    for whole, power in ((np.int32, 30), (np.int64, 62), (np.uint64, 63)):
        tie = 2**power + 2 ** (power - 8)
        x = [tie - 1, tie, tie + 1, 3, *([] if whole is np.uint64 else [1 - tie, -1 - tie])]
        rounded = np.float32([1, 1, 1 + 2**-7, 3 / 2**power, -1, -1 - 2**-7])[: len(x)] * 2.0**power
        batch.add("Cast", np.array(x, whole), to=type_code(ml_dtypes.bfloat16))
        expected.append(rounded.astype(ml_dtypes.bfloat16))
    assert_same(run(batch), expected)


def test_powers_of_two_round_as_asked(run):
    powers = 2.0 ** np.arange(-127, 128)
    x = np.concatenate([around(np.float32(powers)), around(np.float32(1.5 * powers))])
    x = np.append(x, np.float32([0, np.inf, np.nan]))
    fraction, exponent = np.frexp(np.clip(x.astype(float), powers[0], powers[-1]))
    goes_up = {"up": fraction > 0.5, "down": False, "nearest": fraction >= 0.75}
    batch, expected = Batch(25), []
    for mode, up in goes_up.items():
        batch.add("Cast", x, to=type_code(E8M0), round_mode=mode)
        expected.append(np.where(np.isnan(x), x, 2.0 ** (exponent - 1 + up)))
    batch.add("Cast", x, to=type_code(E8M0), round_mode="nearest", saturate=0)
    expected.append(np.where((x < powers[0]) | (x > powers[-1]), np.nan, expected[-1]))
    assert_same(run(batch), [y.astype(np.float32).astype(E8M0) for y in expected])


def test_short_integers_wrap(run):
    batch, expected, x = Batch(25), [], np.arange(-20, 21, dtype=np.int32)
    for dtype in INTEGERS:
        batch.add("Cast", x, to=type_code(dtype))
        batch.add("Cast", x.astype(dtype), to=type_code(np.float16))
        expected += [x.astype(dtype), x.astype(dtype).astype(np.float16)]
    assert_same(run(batch), expected)


def test_infinity_saturated_to_nan_before_opset_24(kiln):
    batch, dtype = Batch(23), ml_dtypes.float8_e4m3fnuz
    batch.add("Cast", np.float32([np.inf, -np.inf, 1e9]), to=type_code(dtype))
    assert_same(batch.run(kiln), [np.float32([np.nan, np.nan, 240]).astype(dtype)])


def test_an_integer_as_a_truth_value_builds_without_warnings(kiln):
    g = Sketch("int32[3] x")
    g.And(g.Cast("x", to=type_code(np.bool_)), [True, True, False])
    g.verify(kiln, runs=[{"x": np.array([0, 256, -1], np.int32)}])


def test_complement_of_a_cast_truth_value_draws_no_warning(kiln):
    g = Sketch("bool[2] flags", 18)
    for dtype in np.uint16, np.int32, np.int64:
        g.BitwiseNot(g.Cast("flags", to=type_code(dtype)))
    g.verify(kiln, runs=[{"flags": np.array([True, False])}])
