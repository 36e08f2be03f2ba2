"""Layers that could make an index, a size or a constant double each time they are repeated."""

import numpy as np
import onnx
import pytest

from harness.models import normal, parse, random_inputs

LAYERS = 16


def stack(inputs, layer, **weights):
    """Repeat `layer`, which makes {y} from {x} and may use {t} to name its own values."""
    body = " ".join(layer.format(x=f"x{i}", y=f"x{i + 1}", t=f"t{i}") for i in range(LAYERS))
    model = parse(f"({inputs}) => (float[] x{LAYERS}) {{ {body} }}", **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def check(kiln, model, options, *sizes):
    artifact = kiln.compile(model, *options, emit="c")
    assert max(map(len, artifact.contents["model.c"].splitlines())) < 8000
    for size in sizes:
        inputs = random_inputs(model, **size)
        kiln.check(artifact, model, inputs)


def test_channel_shuffles(kiln):
    layer = """{t}a = Reshape({x}, split) {t}b = Transpose<perm = [0, 2, 1, 3]>({t}a)
               {t}c = Reshape({t}b, joined) {y} = Tanh({t}c)"""
    shapes = {"split": np.array([1, 3, 8, 49]), "joined": np.array([1, 24, 49])}
    check(kiln, stack("float[1,24,49] x0", layer, **shapes), [], {})


@pytest.mark.parametrize("step", [1, -1, 2])
def test_crops_of_a_free_dimension(kiln, step):
    limits = {"one": np.array([1]), "last": np.array([-1]), "axis": np.array([0])}
    ends = "one, last" if step > 0 else "last, one"
    layer = f"{{y}} = Slice({{x}}, {ends}, axis, step)"
    model = stack("float[n] x0", layer, step=np.array([step]), **limits)
    check(kiln, model, ["--dim=n=1..300000"], {"n": 1}, {"n": 40}, {"n": 300000})


def test_broadcasts_of_dimensions_that_may_be_0_or_1(kiln):
    layer = "{t} = Mul({x}, z) {t}s = Tanh({t}) {y} = Add({t}s, {x})"
    model = stack("float[n,3] x0, float[m,3] z", layer)
    sizes = [{"n": n, "m": m} for n, m in ((4, 4), (1, 3), (2, 1), (0, 1), (0, 0))]
    check(kiln, model, ["--dim=n=0..4", "--dim=m=0..4"], *sizes)


def test_a_reused_broadcast_is_not_stored(kiln):
    model = stack("float[500,500] z", "{y} = Add({x}, {x})", c=normal(1), shape=np.array([500] * 2))
    model.graph.node.append(onnx.helper.make_node("Expand", ["c", "shape"], ["x0"]))
    assert kiln.verify(model).report["weight_bytes"] < 1000
