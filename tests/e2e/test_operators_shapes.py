"""Operators that reshape, slice, pad and generate, and the arithmetic on sizes that feeds them."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from harness.descriptor import Library, RunStatus
from harness.models import normal, parse, random_inputs
from harness.reference import assert_close
from harness.sketch import Sketch

LEAST, MOST = -(2**63), 2**63 - 1


def size(g, x, axis):
    return g.Gather(g.Shape(x), axis)


def vector(g, *scalars):
    return g.Concat(*(g.Unsqueeze(scalar, [0]) for scalar in scalars), axis=0)


def test_slice_clamps_every_limit(kiln):
    g = Sketch("float[n] x")
    limits = [LEAST, -MOST, -5, -1, 0, 2, 40, MOST - 1]
    steps = itertools.cycle([1, -1, 3, -2, 1, MOST, -1, -MOST, 2])
    pairs = itertools.product(limits, limits)
    g.Concat(*(g.Slice("x", [a], [z], [0], [next(steps)]) for a, z in pairs), axis=0)
    g.verify_sizes(kiln, n=[0, 1, 2, 5, 6, 41])


def test_slice_by_other_sizes(kiln):
    g = Sketch("float[n,19] x, float[m] y")
    m = g.Shape("y")
    g.Slice("x", [0], m)
    g.Slice("x", g.Neg(m), [MOST])
    g.Slice("x", g.Sub(m, [3]), g.Add(m, [4]), [-1], [2])
    g.Slice("x", g.Sub([2], m), [LEAST], [0], [-1])
    g.Slice(normal(32, 3), [0], m)
    g.verify_sizes(kiln, n=[1, 9, 4, 9, 0], m=[0, 2, 7, 25, 3])


def test_slice_by_data(kiln):
    g = Sketch("float[n,11] x, int64[2] starts, int64[2] ends")
    g.ReduceSum(g.Slice("x", "starts", "ends"), [1])
    g.Slice("x", "starts", "ends", [1, 0], [-2, 3])
    limits = [([1, 2], [4, -1]), ([MOST, LEAST], [LEAST, MOST]), ([-1, 0], [1, 99]), ([0, 0],) * 2]
    runs = [
        {"x": normal(n, 11), "starts": np.array(starts), "ends": np.array(ends)}
        for n in (2, 7)
        for starts, ends in limits
    ]
    g.verify(kiln, "--dim=n=1..7", runs=runs)


def test_attributes_of_old_opsets(kiln):
    g = Sketch("float[n,1,6] x", opset=9)
    g.Slice("x", starts=[-4, 1], ends=[MOST, 100], axes=[2, 0])
    g.Split("x", axis=2, split=[1, 5], outputs=2)
    g.Split("x", axis=2, outputs=3)
    g.Unsqueeze(g.Squeeze("x", axes=[1]), axes=[3, 0])
    g.Pad("x", pads=[1, 0, -2, 0, 1, 3], value=1.5)
    g.verify_sizes(kiln, n=[1, 4])


@pytest.mark.parametrize("opset", [11, 13])
def test_squeeze_with_an_empty_list_of_axes(kiln, opset):
    body = "Squeeze<axes: ints = []>(x)" if opset < 13 else "Squeeze(x, none)"
    text = f"(float[1,3,1] x) => (float[] y) {{ y = {body} }}"
    kiln.verify(parse(text, opset, none=np.zeros(0, "int64")))


def test_an_omitted_output_of_split_keeps_its_share(kiln):
    model = parse("(float[6] x) => (float[] y) { y = Split(x) }", 13)
    model.graph.node[0].output.append("")
    x = np.arange(6, dtype="float32")
    np.testing.assert_array_equal(kiln.run(kiln.compile(model), {"x": x})[0], x[:3])


def test_split_and_concat(kiln):
    g = Sketch("float[n,18] x, float[m,18] y", opset=18)
    both = g.Concat("x", np.zeros((0, 18), np.float32), "y", axis=-2)
    g.Split(both, g.Concat(g.Shape("y", end=1), g.Shape("x", end=-1), axis=0), outputs=2)
    g.Split(both, num_outputs=2, outputs=2)
    g.Split("x", axis=1, num_outputs=4, outputs=4)
    g.Concat(*["x", g.Neg("x"), g.Slice("x", [3], [4], [1])] * 23, axis=1)
    g.verify_sizes(kiln, n=[2, 0, 5], m=[0, 3, 6])


def test_repeats_and_blocks(kiln):
    g = Sketch("float[n,8,h,6] x, int8[n,1] y")
    g.Tile("x", [2, 1, 3, 2])
    g.Tile("y", vector(g, size(g, "x", 2), 0))
    g.Expand("y", vector(g, 2, 1, size(g, "x", 2)))
    g.DepthToSpace("x", blocksize=2)
    g.SpaceToDepth(g.DepthToSpace("x", blocksize=2, mode="CRD"), blocksize=2)
    g.verify_sizes(kiln, n=[1, 3], h=[5, 1])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad(kiln, mode):
    g = Sketch("float[n,21] x, int32[n] y", opset=19)
    borders = [[(2, 3), (0, 1)], [(0, 0), (50, 45)], [(-1, 2), (4, -9)], [(9, 0), (-3, -2)]]
    for border in borders:
        g.Pad("x", np.transpose(border[::-1]).ravel(), "", [-1, 0], mode=mode)
    g.Pad("y", g.Concat(g.Shape("y"), [1], axis=0), mode=mode)

    def padded(x, border):
        kept = tuple(slice(max(-a, 0), z if z < 0 else None) for a, z in border)
        return np.pad(x[kept], np.maximum(border, 0), mode)

    artifact = kiln.compile(g.model, "--dim=n=2..12")
    for n in (2, 3, 12):
        x, y = random_inputs(g.model, n=n).values()
        expected = [*(padded(x, border) for border in borders), padded(y, [(n, 1)])]
        assert_close(kiln.run(artifact, {"x": x, "y": y}), expected)


def test_pad_with_a_value_from_data_and_center_crop(kiln):
    g = Sketch("float[n,9] x, float fill", opset=18)
    g.Pad("x", [1, 2, 0, -3], "fill")
    g.CenterCropPad("x", [5, 4])
    g.CenterCropPad("x", g.Shape("x", end=1), axes=[-1])
    g.verify_sizes(kiln, n=[1, 2, 5, 8, 12])


def test_ranges(kiln):
    g = Sketch("float[n] x")
    n = size(g, "x", 0)
    g.Range(0, n, 1)
    g.Range(n, 2, -3)
    g.Range(3, 40, g.Add(n, 1))
    g.Range(np.int32(-2), g.Cast(n, to=TensorProto.INT32), np.int32(2))
    g.Range(0.0, g.Cast(n, to=TensorProto.FLOAT), 1.0)
    g.Range(g.Cast(n, to=TensorProto.FLOAT), 0.5, -0.75)
    g.Range(1.0, -1.1, -0.25)
    g.Range(5, 5, 1)
    g.verify_sizes(kiln, n=[0, 1, 6, 37])


def test_ranges_that_data_decides_within_a_bound(kiln):
    g = Sketch("float[n] x, int64 k")
    g.Range("k", g.Add(size(g, "x", 0), "k"), 1)
    g.Range(2, g.Min("k", 30), 3)
    positives = g.ReduceSum(g.Cast(g.Greater("x", 0.0), to=TensorProto.INT64), keepdims=0)
    g.Range(0, positives, 1)
    runs = [{"x": normal(n), "k": np.array(k)} for n, k in [(1, -4), (20, 9), (7, 1000)]]
    g.verify(kiln, "--dim=n=1..20", runs=runs)


def test_reshape_infers_a_size_beside_an_empty_axis(kiln):
    g = Sketch("float[n,3,4] x")
    g.Reshape("x", [0, -1])
    for bounds in ("n=0", "n=0..2"):
        (result,) = kiln.run(kiln.compile(g.model, "--dim", bounds), {"x": normal(0, 3, 4)})
        assert result.shape == (0, 12)


def test_patterns(kiln):
    g = Sketch("float[2,n,m] x, int64 k, int64[n] labels")
    g.Trilu("x", "k")
    g.Trilu("x", g.Neg("k"), upper=0)
    g.EyeLike(g.Gather("x", -1), k=-1, dtype=TensorProto.INT32)
    g.OneHot(g.Sub("labels", 5), size(g, "x", 2), [2.0, 7.0], axis=0)
    g.ConstantOfShape(g.Shape("x"), value=onnx.numpy_helper.from_array(np.array([True])))
    g.Size("x")
    g.verify_sizes(kiln, n=[1, 5, 18], m=[3, 19, 1])


def test_one_hot_wrapped_no_index_before_opset_11(kiln):
    g = Sketch("int64[2] labels", opset=9)
    g.OneHot("labels", 2, [0, 1])
    (result,) = kiln.run(kiln.compile(g.model), {"labels": np.array([-1, 1])})
    assert result.tolist() == [[0, 0], [0, 1]]


def test_expand_as_pytorch_writes_it(kiln):
    g = Sketch("float[n,1,m] x")
    wanted = vector(g, size(g, "x", 0), size(g, "x", 2), -1)
    one = onnx.numpy_helper.from_array(np.array([1]))
    ones = g.ConstantOfShape(g.Shape(wanted), value=one)
    g.Expand("x", g.Where(g.Equal(wanted, g.Mul(ones, -1)), ones, wanted))
    g.verify_sizes(kiln, n=[1, 4, 2], m=[9, 1, 3])


def test_arithmetic_on_sizes(kiln):
    g = Sketch("float[n,m] x")
    n, m, narrow = size(g, "x", 0), size(g, "x", 1), g.Cast(g.Shape("x"), to=TensorProto.INT32)
    real = g.Cast(n, to=TensorProto.FLOAT)
    reals = g.Cast(g.Shape("x"), to=TensorProto.DOUBLE)
    others = [
        g.ReduceProd(narrow, keepdims=0),
        g.Mul(real, 1.5),
        g.Floor(g.Div(real, 3.0)),
        g.Ceil(g.Div(g.Sub(real, 4.0), 7.0)),
        g.Div(g.Sub(2.5, real), 2.0),
        g.Div(g.Mul(real, 6.0), g.Cast(m, to=TensorProto.FLOAT)),
        g.Gather(g.Floor(g.Mul(reals, np.array([0.25, 2.0]))), 0),
    ]
    sizes = [
        *(g.Cast(other, to=TensorProto.INT64) for other in others),
        g.Min(n, m, 7),
        g.Max(n, g.ReduceMin(g.Shape("x"), keepdims=0)),
        g.Mod(g.Sub(7, g.Mod(n, 7)), 7),
        g.Mod(g.Neg(n), 4),
        g.Div(g.Sub(n, 9), 2),
        g.Div(n, g.Neg(m)),
        g.Where(g.Greater(n, m), n, 3),
    ]
    for each in sizes:
        g.Shape(g.ConstantOfShape(vector(g, g.Add(each, 30))))
    g.verify_sizes(kiln, n=[1, 2, 3, 4, 11, 18, 21], m=[5, 1, 2, 3, 5, 4, 3])


def test_sizes_that_contradict_in_one_run_fail_it(kiln):
    g = Sketch("float[n] x")
    g.Split("x", outputs=2)
    library = Library(kiln.compile(g.model, "--dim=n=1..4").path)
    statuses = [library.bind({"x": normal(n)}, [n]).attempt() for n in (3, 4)]
    assert statuses == [RunStatus.BAD_DIMENSION, RunStatus.OK]


def test_a_size_of_zero_fails_only_the_runs_that_it_makes_ambiguous(kiln):
    g = Sketch("float[a,4] x, float[2,4,b] y, float[c,4] z")
    g.ArgMax("x", axis=0)
    g.Reshape("y", vector(g, -1, size(g, "y", 2)))
    g.ArgMax("z", axis=1)
    g.Reshape("z", vector(g, size(g, "z", 0), 2, 2))
    library = Library(kiln.compile(g.model, *(f"--dim={name}=0..3" for name in "abc")).path)
    statuses = [
        library.bind(random_inputs(g.model, 0, a=a, b=b, c=c), [a, b, c]).attempt()
        for a, b, c in ((0, 1, 1), (1, 0, 1), (1, 1, 0))
    ]
    assert statuses == [RunStatus.BAD_DIMENSION, RunStatus.BAD_DIMENSION, RunStatus.OK]


def unbounded_size(g):
    scaled = g.Mul(g.Cast(g.Shape("y"), to=TensorProto.FLOAT), g.ReduceSum("x", keepdims=0))
    return g.ConstantOfShape(g.Cast(scaled, to=TensorProto.INT64))


REFUSALS = {
    "step along axis 0 is 0": lambda g: g.Slice("x", [0], [1], [0], [0]),
    "as many starts": lambda g: g.Slice("x", [0, 0, 0], [1, 1, 1]),
    "named twice": lambda g: g.Unsqueeze("x", [0, -4]),
    "size 2, not 1": lambda g: g.Squeeze("x", [0]),
    "1 only in some runs": lambda g: g.Squeeze("y"),
    "but the input has 3": lambda g: g.Split("x", [2, 2], axis=1, outputs=2),
    "would have the size -1": lambda g: g.Split("x", [3, -1], outputs=2),
    "crops more": lambda g: g.Pad("x", [-2, 0, -1, 0]),
    "no elements to repeat": lambda g: g.Pad("x", [-2, 0, 1, 0], mode="edge"),
    "3 pads for 2 axes": lambda g: g.Pad("x", [1, 1, 1]),
    "negative size": lambda g: g.Tile("x", [1, -1]),
    "don't broadcast": lambda g: g.Expand("x", [4]),
    "64 bits": lambda g: g.Tile("x", [MOST, 1]),
    "delta is 0": lambda g: g.Range(0, 3, 0),
    "its delta is 0": lambda g: g.Range(0.0, 3.0, 0.0),
    "--bind k=": lambda g: g.Range(0, "k", 1),
    "decides a shape": unbounded_size,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(kiln, message):
    g = Sketch("float[2,3] x, float[n] y, int64 k")
    REFUSALS[message](g)
    assert message in kiln.refusal(g.model, "--dim=n=1..20")
