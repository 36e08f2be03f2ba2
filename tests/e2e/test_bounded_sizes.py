"""Sizes and trip counts that kiln can only bound agree with ONNX Runtime."""

import numpy as np
import pytest

from harness.models import normal, parse

CONSTANTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "two": np.int64(2),
    "three": np.int64(3),
    "eight": np.int64(8),
    "endless": np.int64(2**63 - 1),
    "first": np.array([0]),
    "yes": np.True_,
    "nought": np.float32(0),
    "half": np.float32(0.5),
    "most": np.float32(0.7),
    "tile": np.float32(8),
}


def model_of(inputs, outputs, nodes):
    return parse(f"({inputs}) => ({outputs}) {{ {nodes} }}", 17, **CONSTANTS)


def test_sizes_computed_in_floats(kiln):
    model = model_of(
        "float[h,w] x",
        "scaled, fitted, rounded, root, steps",
        """
        shape = Shape(x)
        real = Cast<to=1>(shape)
        part = Mul(real, most)
        part_sizes = Cast<to=7>(part)
        scaled = Resize<mode="nearest">(x, "", "", part_sizes)

        longer = ReduceMax(real)
        inverse = Reciprocal(longer)
        ratio = Mul(inverse, tile)
        fit = Mul(real, ratio)
        fit_sizes = Cast<to=7>(fit)
        fitted = ConstantOfShape(fit_sizes)

        tiles = Div(real, tile)
        nearest = Round(tiles)
        count = Cast<to=7>(nearest)
        round_sizes = Mul(count, eight)
        rounded = Resize<mode="linear">(x, "", "", round_sizes)

        side = Pow(real, half)
        sides = Cast<to=7>(side)
        root = Expand(half, sides)

        height = Gather(real, zero)
        steps = Range(half, height, most)
        """,
    )
    sizes = [(8, 8), (10, 20), (12, 41), (47, 9), (49, 30), (64, 64)]
    runs = [{"x": normal(*size)} for size in sizes]
    kiln.verify_runs(model, runs, "--dim", "h=8..64", "--dim", "w=8..64")


def test_powers_counts_and_clipped_data(kiln):
    model = model_of(
        "float[n] x, int64[1] k",
        "flat, counted, repeated",
        """
        column = Unsqueeze(x, first)
        row = Transpose(column)
        outer = Mul(column, row)
        shape = Shape(x)
        square = Pow(shape, two)
        flat = Reshape(outer, square)

        positive = Greater(x, nought)
        mask = Cast<to=7>(positive)
        count = ReduceSum<keepdims=0>(mask)
        list = Unsqueeze(count, first)
        threes = Expand(three, list)
        positions = Range(zero, count, one)
        counted = Add(threes, positions)

        times = Clip(k, one, three)
        repeated = Tile(x, times)
        """,
    )
    cases = [(-abs(normal(1)), -5), (normal(7), 2), (abs(normal(19)), 2**62)]
    kiln.verify_runs(model, [{"x": x, "k": [k]} for x, k in cases], "--dim", "n=1..19")


def test_two_uses_of_a_size_are_known_to_be_equal(kiln):
    """Squeeze without axes compiles only if the difference is known."""
    model = model_of(
        "uint8 k",
        "y",
        """
        n = Cast<to=7>(k)
        list = Unsqueeze(n, first)
        pair = Concat<axis=0>(list, list)
        square = ConstantOfShape(pair)
        rows = Shape<end=1>(square)
        columns = Shape<start=1>(square)
        difference = Sub(rows, columns)
        empty = ConstantOfShape(difference)
        y = Squeeze(empty)
        """,
    )
    kiln.verify_runs(model, [{"k": np.uint8(k)} for k in (0, 255)])


@pytest.mark.parametrize(
    "nodes",
    [
        "n = Max(k, zero)",
        "n = Min(k, eight)",
        "c = Clip(k, zero, eight) n = Sub(c, one)",
        "c = Clip(k, one, eight) n = Mul(c, endless)",
        "c = Clip(k, zero, eight) f = Cast<to=1>(c) q = Div(tile, f) n = Cast<to=7>(q)",
        "f = Cast<to=1>(k) r = Sqrt(f) c = Clip(r, tile, tile) i = Cast<to=7>(c) n = Sub(i, one)",
    ],
)
def test_a_size_that_may_be_negative_or_huge_is_refused(kiln, nodes):
    model = model_of("int64[1] k", "y", nodes + " y = ConstantOfShape(n)")
    assert "--bind k=VALUE" in kiln.refusal(model)


def counting_loop(name, start, step, condition):
    return f"""
        {name}_end, {name} = Loop(endless, yes, {start}) <
            body = b (int64 trip, bool holds, int64 i) => (bool goes_on, int64 next, int64 seen) {{
                next = Add(i, {step})
                seen = Identity(i)
                {condition}
            }}>"""


def test_a_counter_in_the_condition_bounds_a_loop(kiln):
    breaks = "below = Less(next, n) early = Less(i, k) goes_on = And(early, below)"
    model = model_of(
        "float[n] x, int64 k",
        "plain, strided, late, broken, clipped",
        "n = Size(x) limit = Min(k, eight)"
        + counting_loop("plain", "zero", "one", "goes_on = Less(next, n)")
        + counting_loop("strided", "two", "three", "goes_on = GreaterOrEqual(n, next)")
        + counting_loop("late", "one", "two", "goes_on = LessOrEqual(i, n)")
        + counting_loop("broken", "zero", "one", breaks)
        + counting_loop("clipped", "one", "two", "goes_on = Greater(limit, next)"),
    )
    cases = [(0, 3), (1, -(2**63)), (2, 0), (5, 2), (6, 7), (11, 99)]
    kiln.verify_runs(model, [{"x": normal(n), "k": k} for n, k in cases], "--dim", "n=0..11")


@pytest.mark.parametrize(
    ("step", "condition"),
    [
        ("zero", "goes_on = Less(next, eight)"),
        ("k", "goes_on = Less(next, eight)"),
        ("one", "goes_on = Less(next, k)"),
        ("one", "goes_on = Less(eight, next)"),
        ("one", "goes_on = Less(i, next)"),
        ("one", "below = Less(next, eight) early = Less(i, k) goes_on = Or(below, early)"),
    ],
)
def test_other_conditions_bound_nothing(kiln, step, condition):
    model = model_of("int64 k", "y", counting_loop("y", "zero", step, condition))
    assert "trip count has no bound" in kiln.refusal(model)
