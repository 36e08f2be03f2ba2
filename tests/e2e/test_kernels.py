"""Kernels and plans that only some shapes choose."""

import numpy as np
import pytest

from harness.models import normal, parse, random_inputs
from harness.sketch import Sketch


def residual_block(shape, channels):
    return parse(
        f"""(float[{shape}] x) => (float[] y) {{
            a = Conv<pads = [1, 1, 1, 1]>(x, first, bias)
            b = Relu(a)
            c = Conv<pads = [2, 0, 0, 2]>(b, second)
            y = Add(c, x)
        }}""",
        first=0.05 * normal(channels + 5, channels, 3, 3),
        bias=normal(channels + 5),
        second=0.05 * normal(channels, channels + 5, 3, 3),
    )


@pytest.mark.parametrize("shape", ["1,48,32,32", "2,51,27,30"])
def test_winograd_with_whole_and_cropped_tiles(kiln, tmp_path, shape):
    model = residual_block(shape, int(shape.split(",")[1]))
    kiln.verify(model, "--dump", tmp_path / "dump")
    assert next(tmp_path.glob("dump/*select*")).read_text().count("transform(") == 4


def test_winograd_with_bounded_height_and_width(kiln, tmp_path):
    model = residual_block("1,48,h,w", 48)
    artifact = kiln.compile(model, "--dim=h=1..40", "--dim=w=1..40", "--dump", tmp_path / "dump")
    assert "transform(" in next(tmp_path.glob("dump/*select*")).read_text()
    for height, width in ((1, 1), (4, 7), (13, 40)):
        inputs = random_inputs(model, h=height, w=width)
        kiln.check(artifact, model, inputs)


@pytest.mark.parametrize("target", ["native", "generic"])
def test_a_long_sum_keeps_its_precision(kiln, target):
    model = parse("(float[5000003] x) => (float[1] y) { y = ReduceSum(x) }")
    x = np.full(5_000_003, 0.1, np.float32)
    (total,) = kiln.run(kiln.compile(model, "--target", target), {"x": x})
    np.testing.assert_allclose(total, x.sum(dtype=np.float64), rtol=1e-4)


def test_partition_into_windows_needs_a_workspace_like_that_of_its_bounds(kiln):
    model = parse(
        """(float[b,h,w,8] x) => (float[b,h,w,8] y) {
            space = Shape<start = 1, end = 3>(x)
            rows, columns = Split(space)
            down = Div(rows, four)
            across = Div(columns, four)
            grid = Concat<axis = 0>(rest, down, four, across, four, eight)
            cut = Reshape(x, grid)
            grouped = Transpose<perm = [0, 1, 3, 2, 4, 5]>(cut)
            windows = Reshape(grouped, each)
            mixed = Softmax<axis = 1>(windows)
            whole = Concat<axis = 0>(rest, space, eight)
            joined = Reshape(mixed, whole)
            y = Softmax(joined)
        }""",
        rest=np.array([-1]),
        four=np.array([4]),
        eight=np.array([8]),
        each=np.array([-1, 16, 8]),
    )
    bounded = kiln.compile(model, "--dim=b=1..4", "--dim=h=32..256", "--dim=w=32..256")
    fixed = kiln.compile(model, "--shape=x=4x256x256x8")
    assert bounded.report["workspace_bytes"] <= 5 * fixed.report["workspace_bytes"]
    for sizes in ({"b": 4, "h": 256, "w": 256}, {"b": 4, "h": 32, "w": 36}):
        inputs = random_inputs(model, **sizes)
        kiln.check(bounded, model, inputs)


def test_products_read_reversed_axes_in_place(kiln):
    g, end = Sketch("float[5,9,16] x, float[1,9,11,32] image"), -(2**62)
    g.MatMul(g.Slice("x", [-1, 7], [end, 0], [0, 1], [-1, -1]), normal(16, 64))
    flipped = g.Slice("image", [-1, -1], [end, end], [1, 2], [-1, -1])
    g.Conv(g.Transpose(flipped, perm=[0, 3, 1, 2]), normal(64, 32, 2, 2))
    kiln.verify(g.model)


# In each, a constant is too large to fold and is left to the run, while a sum over it folds.
@pytest.mark.parametrize(
    "body",
    [
        "c = MatMul(queries, keys) y = LayerNormalization(c, gain)",
        "c = Conv(image, filters) y = Softmax<axis = 1>(c)",
        "c = Add(column, row) s = Softmax(c) a = MatMul(c, x) b = MatMul(s, x) y = Add(a, b)",
    ],
    ids=["product", "convolution", "slabs"],
)
def test_a_constant_folds_from_one_that_the_run_computes(kiln, body):
    model = parse(
        f"(float[200,3] x) => (float[] y) {{ {body} }}",
        column=normal(700, 1),
        row=normal(1, 200),
        queries=normal(150, 4),
        keys=normal(4, 200),
        gain=normal(200),
        image=normal(1, 4, 30, 30),
        filters=normal(70, 4, 1, 1),
    )
    kiln.verify(model)
