"""Operators that index by data or choose by value, the losses, Einsum and Det."""

import numpy as np
import pytest
from onnx import TensorProto

from harness.descriptor import Library, RunStatus
from harness.models import normal, random_inputs
from harness.reference import assert_close
from harness.sketch import Sketch


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape)


def test_index_that_a_comparison_decides_survives_the_vectorizer_of_the_c_compiler(kiln):
    g = Sketch("bool[64] flags, float[64] x, uint8[64] counts, float[2] table")
    g.Gather("table", g.Cast("flags", to=TensorProto.INT64))
    g.Gather("table", g.Where(g.Less("x", 0.0), 1, 0))
    g.Gather("table", g.Cast(g.Min("counts", np.uint8(1)), to=TensorProto.INT64))
    counts = integers(0, 3, 64).astype(np.uint8)
    inputs = {"flags": counts == 1, "x": normal(64), "counts": counts, "table": normal(2)}
    kiln.verify(g.model, inputs=inputs)


def test_gathers_and_scatters(kiln):
    g = Sketch("float[n,5,19] x, int64[n,m,2] at, float[n,m,2] few, float[n,m,19] rows", opset=18)
    g.Gather("x", g.Cast("at", to=TensorProto.INT32), axis=1)
    g.Gather(g.Cast("x", to=TensorProto.FLOAT16), "at", axis=-1)
    g.Gather("x", -1)
    g.GatherElements("x", "at", axis=1)
    g.GatherND("x", "at", batch_dims=1)
    g.GatherND(g.Transpose("x", perm=[1, 2, 0]), "at")
    for reduction in ("none", "add", "mul", "max", "min"):
        g.ScatterElements("x", "at", "few", axis=1, reduction=reduction)
    g.ScatterND(normal(5, 6, 19), "at", "rows", reduction="add")
    runs = [
        {**random_inputs(g.model, n=n, m=m), "at": integers(-5, 5, n, m, 2)}
        for n, m in [(1, 1), (3, 11), (2, 4)]
    ]
    g.verify(kiln, "--dim=n=1..3", "--dim=m=1..11", runs=runs)


def test_no_indices(kiln):
    g = Sketch("float[3,4] x, int64[m,1] at, float[m,4] rows")
    g.Gather("x", "at")
    g.GatherND("x", "at")
    g.ScatterND("x", "at", "rows")
    inputs = random_inputs(g.model, m=0)
    expected = [normal(0, 1, 4), normal(0, 4), inputs["x"]]
    for bounds in ("m=0", "m=0..2"):
        assert_close(kiln.run(kiln.compile(g.model, "--dim", bounds), inputs), expected)


def test_reverse_sequence(kiln):
    g = Sketch("float[2,6,n] x, int64[2] lengths")
    g.ReverseSequence("x", "lengths", batch_axis=0, time_axis=1)
    g.ReverseSequence(g.Transpose("x", perm=[1, 0, 2]), "lengths")
    runs = [{"x": normal(2, 6, n), "lengths": np.array([n % 4, 6])} for n in (3, 17)]
    g.verify(kiln, "--dim=n=1..17", runs=runs)


def test_tensor_scatter_wraps_around(kiln):
    g = Sketch("float[2,6,17] cache, float[2,n,17] update, int64[2] at", opset=24)
    g.TensorScatter("cache", "update", "at", mode="circular")
    artifact = kiln.compile(g.model, "--dim=n=1..6")
    for n in (1, 4):
        inputs = {**random_inputs(g.model, n=n), "at": np.array([-1, 16])}
        expected = inputs["cache"].copy()
        for batch, start in enumerate(inputs["at"]):
            expected[batch, (start + np.arange(n)) % 6] = inputs["update"][batch]
        assert_close(kiln.run(artifact, inputs), [expected])


# Each has `at`, of two elements, index an axis of three. These are the least and greatest it takes.
INDEXERS = {
    "Gather": (-3, 2, lambda g: g.Gather("x", "at", axis=1)),
    "GatherElements": (-3, 2, lambda g: g.GatherElements("x", g.Unsqueeze("at", [1]), axis=1)),
    "GatherND": (-3, 2, lambda g: g.GatherND("x", g.Unsqueeze("at", [1]), batch_dims=1)),
    "ScatterElements": (-3, 2, lambda g: g.ScatterElements(normal(3), "at", normal(2))),
    "ScatterND": (-3, 2, lambda g: g.ScatterND(normal(3), g.Unsqueeze("at", [1]), normal(2))),
    "TensorScatter": (0, 1, lambda g: g.TensorScatter("x", normal(2, 2), "at", axis=1)),
    "ReverseSequence": (0, 3, lambda g: g.ReverseSequence("x", "at", batch_axis=0, time_axis=1)),
    "NegativeLogLikelihoodLoss": (-3, 2, lambda g: g.NegativeLogLikelihoodLoss("x", "at")),
    "SoftmaxCrossEntropyLoss": (-3, 2, lambda g: g.SoftmaxCrossEntropyLoss("x", "at", normal(3))),
}


@pytest.mark.parametrize("operator", INDEXERS)
def test_index_out_of_range_fails_the_run(kiln, operator):
    least, most, add_node = INDEXERS[operator]
    g = Sketch("float[2,3] x, int64[2] at", opset=24)
    add_node(g)
    library = Library(kiln.compile(g.model).path)
    for index in (-(2**63), least - 1, least, most, most + 1, 2**32, 2**63 - 1):
        status = library.bind({"x": normal(2, 3), "at": np.array([0, index])}).attempt()
        assert status == (RunStatus.OK if least <= index <= most else RunStatus.BAD_INDEX), index


def test_condition_that_is_true_past_the_axis_fails_the_run(kiln):
    g = Sketch("bool[3] keep")
    g.Compress(normal(2), "keep")
    library = Library(kiln.compile(g.model).path)
    assert library.bind({"keep": np.array([True, True, False])}).attempt() == RunStatus.OK
    assert library.bind({"keep": np.array([True, False, True])}).attempt() == RunStatus.BAD_INDEX


def test_losses(kiln):
    g = Sketch("float[n,10,7] x, int64[n,7] labels, float[10] weights")
    g.SoftmaxCrossEntropyLoss("x", "labels", g.Abs("weights"), ignore_index=3, outputs=2)
    g.NegativeLogLikelihoodLoss("x", "labels", reduction="none", ignore_index=1)
    g.NegativeLogLikelihoodLoss("x", "labels", "weights", reduction="sum")
    g.verify_sizes(kiln, n=[1, 5])


def test_sizes_from_data_are_usable_downstream(kiln):
    g = Sketch("float[n,6] x")
    positive = g.Greater("x", 0.0)
    found = g.NonZero(positive)
    picked = g.GatherND("x", g.Transpose(found))
    g.Concat(picked, g.Compress("x", g.Reshape(g.Not(positive), [-1])), axis=0)
    g.ReduceSum(g.Mul(picked, g.Compress("x", g.Reshape(positive, [-1]))))
    g.Range(0, g.Gather(g.Shape(found), 1), 2)
    g.MatMul(g.Compress("x", g.Gather(positive, 0, axis=1), axis=0), normal(6, 17))
    g.Reshape(found, [-1])
    tensors = [normal(1, 6), normal(9, 6), -abs(normal(4, 6)), abs(normal(9, 6)), normal(0, 6)]
    g.verify(kiln, "--dim=n=0..9", runs=[{"x": x} for x in tensors])


def test_constants_select_while_compiling(kiln):
    g = Sketch("float[2,3] x")
    g.Reshape("x", g.Unique([3, 2, 2, 3], sorted=0))
    g.Reshape("x", g.Compress([6, 5, 1], [True, False, True]))
    g.Reshape("x", g.TopK([2, 1, 3], [2], outputs=2)[0])
    g.verify(kiln)


def test_top_k(kiln):
    g = Sketch("float[3,n] x, int64[1] k")
    g.TopK("x", "k", outputs=2)
    g.TopK(g.Cast(g.Mul("x", 2.0), to=TensorProto.INT32), "k", largest=0, outputs=2)
    g.TopK(g.Cast(g.Round("x"), to=TensorProto.DOUBLE), [2], axis=0, outputs=2)
    sizes = [(1, 1), (5, 0), (37, 37), (300, 9), (257, 1), (131, 70)]
    g.verify(
        kiln, "--dim=n=1..300", runs=[{"x": normal(3, n), "k": np.array([k])} for n, k in sizes]
    )


def test_k_beyond_the_axis_fails_the_run(kiln):
    g = Sketch("float[n] x, int64[1] k")
    g.TopK("x", "k", outputs=2)
    library = Library(kiln.compile(g.model, "--dim=n=1..8").path)
    for k in (-1, 4, 9):
        call = library.bind({"x": normal(3), "k": np.array([k])}, [3])
        assert call.attempt() == RunStatus.BAD_DIMENSION


def test_order_of_extreme_values(kiln):
    inputs = {
        "x": np.array([np.nan, 0.0, -np.inf, -0.0, 1e-45, np.inf, -1e-45], np.float32),
        "u": np.array([2**63, 0, 2**64 - 1, 5, 2**63 - 1, 0, 1], np.uint64),
        "s": np.array([2**63 - 1, 0, -(2**63), 5, -1, 0, 1]),
    }
    g = Sketch("float[7] x, uint64[7] u, int64[7] s")
    for name in inputs:
        g.TopK(name, [7], largest=0, outputs=2)
    orders = kiln.run(kiln.compile(g.model), inputs)[1::2]
    assert_close(orders, [np.argsort(x, kind="stable") for x in inputs.values()])


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(kiln, is_sorted):
    g = Sketch("float[2,n] x")
    g.Unique("x", sorted=is_sorted, outputs=4)
    g.Unique(g.Cast("x", to=TensorProto.INT8), sorted=is_sorted, axis=-1, outputs=4)
    runs = [{"x": integers(-2, 3, 2, n).astype(np.float32)} for n in (1, 7, 70)]
    g.verify(kiln, "--dim=n=1..70", runs=runs)


def test_non_max_suppression(kiln):
    g = Sketch("float[2,n,4] boxes, float[2,3,n] scores, int64[1] limit")
    g.NonMaxSuppression("boxes", "scores", "limit", [0.2], [0.1])
    g.NonMaxSuppression(g.Abs("boxes"), "scores", [2**63 - 1], [0.3], center_point_box=1)
    g.Gather("boxes", g.Gather(g.NonMaxSuppression("boxes", "scores", [2]), 2, axis=1), axis=1)
    g.NonMaxSuppression("boxes", "scores")
    runs = [
        {**random_inputs(g.model, n=n), "limit": np.array([limit])}
        for n, limit in [(1, 5), (90, 12), (40, 0), (33, 99)]
    ]
    g.verify(kiln, "--dim=n=1..90", runs=runs)


EQUATIONS = {
    "bij,bjk->bik": ("a", "b"),
    "bij, bjk, bkl -> li": ("a", "b", "c"),
    "...ij,...jk": ("a", "b"),
    "i...,j...->...ji": ("d", "d"),
    "bii->ib": ("c",),
    "bii": ("c",),
    "zBa": ("a",),
    "bij,bkl->": ("a", "c"),
    "bij,bj->bij": ("a", "e"),
    "...j,...j->...": ("a", "f"),
    "bij,bjk->kb": ("a", "g"),
    "ij,kj": ("h", "h"),
}


def test_einsum(kiln):
    g = Sketch(
        "float[n,3,19] a, float[n,19,5] b, float[n,5,5] c, float[2,n] d, float[n,19] e, "
        "float[1,19] f, float[1,19,2] g, int64[n,4] h"
    )
    for equation, operands in EQUATIONS.items():
        g.Einsum(*operands, equation=equation)
    artifact = kiln.compile(g.model, "--dim=n=0..4")
    for n in (0, 1, 4):
        inputs = random_inputs(g.model, n=n)
        expected = [np.einsum(e, *map(inputs.get, names)) for e, names in EQUATIONS.items()]
        assert_close(kiln.run(artifact, inputs), [np.asarray(result) for result in expected])


def test_det(kiln):
    g = Sketch("float[2,n,n] x")
    g.Det("x")
    artifact = kiln.compile(g.model, "--dim=n=0..9", emit="c")
    needs_pivot_and_singular = np.array([[[0, 2], [3, 0]], [[0, 1], [0, 5]]], np.float32)
    for x in (normal(2, 0, 0), normal(2, 1, 1), normal(2, 9, 9), needs_pivot_and_singular):
        assert_close(kiln.run(artifact, {"x": x}), [np.linalg.det(x)])


REFUSALS = {
    "index 2 is out of range": lambda g: g.Gather("x", 2),
    "not integers": lambda g: g.Gather("x", [0.0]),
    "don't fit data": lambda g: g.GatherElements("x", [[0], [0], [0]], axis=1),
    "a constant up to 2": lambda g: g.GatherND("x", [[0, 0, 0]]),
    "batch_dims is 2": lambda g: g.GatherND("x", [[0]], batch_dims=2),
    "updates should have the shape [1,3]": lambda g: g.ScatterND("x", [[0]], "x"),
    "k is 4": lambda g: g.TopK("x", [4], outputs=2),
    "boxes should have": lambda g: g.NonMaxSuppression("x", normal(1, 1, 2)),
    "should have the shape [2,2]": lambda g: g.Det("x"),
    "repeated letter": lambda g: g.Einsum("x", equation="ii"),
    "doesn't fit the 2 axes": lambda g: g.Einsum("x", equation="ijk"),
    "in no input": lambda g: g.Einsum("x", equation="ij->k"),
    "fewer terms": lambda g: g.Einsum("x", "x", equation="ij"),
    "more terms": lambda g: g.Einsum("x", equation="ij,jk"),
    "don't broadcast": lambda g: g.Einsum("x", "x", equation="ij,jk"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(kiln, message):
    g = Sketch("float[2,3] x")
    REFUSALS[message](g)
    assert message in kiln.refusal(g.model)
