"""Resize, Upsample, GridSample, AffineGrid and the pools over regions."""

import itertools
import math

import numpy as np
import pytest

from harness.batch import Batch, refusal
from harness.descriptor import Library
from harness.models import normal, parse
from harness.reference import open_session, run_reference

TRANSFORMS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def test_nearest_ties_in_every_rounding(kiln):
    batch = Batch(19)
    for transform, mode in itertools.product(TRANSFORMS, ROUNDINGS):
        how = {"coordinate_transformation_mode": transform, "nearest_mode": mode}
        batch.add("Resize", ("n",), None, None, [21], **how)
    batch.check(kiln, bound=0, n=[1, 6, 11, 14, 21, 35, 42, 63, 98])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_interpolation_at_bounded_sizes(kiln, mode):
    batch = Batch(19)
    for transform in TRANSFORMS:
        batch.add(
            "Resize",
            (1, 2, "n", 5),
            None,
            None,
            [1, 2, 7, 19],
            mode=mode,
            coordinate_transformation_mode=transform,
        )
    batch.add(
        "Resize",
        (1, 2, "n", 9),
        None,
        [1.0, 1.0, 1.5, 0.5],
        mode=mode,
        exclude_outside=int(mode == "cubic"),
        coordinate_transformation_mode="half_pixel_symmetric",
    )
    batch.check(kiln, n=[1, 7, 20])


def test_antialiasing_and_aspect_ratios(kiln):
    batch = Batch(19)
    for mode in ("linear", "cubic"):
        batch.add("Resize", ("n", 9), None, None, [4, 5], mode=mode, antialias=1)
    for policy in ("not_larger", "not_smaller"):
        batch.add(
            "Resize",
            (2, "n", 6),
            None,
            None,
            [5, 4],
            axes=[2, 1],
            mode="linear",
            keep_aspect_ratio_policy=policy,
        )
    batch.check(kiln, run_reference, n=[3, 4, 13])


def test_a_scale_is_multiplied_as_a_float(kiln):
    batch = Batch(13)
    batch.add("Resize", (1, 1, 10, "n"), None, [1.0, 1.0, 0.7, 0.7], mode="linear")
    batch.check(kiln, n=[3, 10, 30])


def test_corners_aligned_to_a_fractional_length_get_a_warning(kiln):
    batch = Batch(19)
    corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    batch.add("Resize", (4, 5), None, [0.5, 0.5], **corners)
    warnings = kiln("compile", kiln.save(batch.model), "--emit", "c", "-o", "source").stderr
    assert "axis 1 a fractional length" in warnings
    assert "axis 0" not in warnings


def test_cropping_to_a_region_that_is_data(kiln):
    batch, roi = Batch(18), np.array([-0.2, 0.25, 0.9, 1.3], np.float32)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    for mode, sizes in [("linear", [6, 9]), ("nearest", [5, 4]), ("cubic", [1, 5])]:
        batch.add("Resize", (2, "n", 7), roi, None, sizes, axes=[1, 2], mode=mode, **crop)
    batch.check(kiln, run_reference, n=[4, 9])


def test_other_element_types(kiln):
    batch, steps = Batch(19), np.array([[0, 255, 255, 0, 7]], np.uint8)
    batch.add("Resize", steps, None, None, [1, 13], mode="cubic")
    batch.add("Resize", steps.astype(np.int32) << 20, None, None, [1, 10], mode="linear")
    batch.add("Resize", normal(2, 3).astype(np.float16), None, [2.0, 2.0])
    batch.add("Resize", normal(2, 3).astype(np.float64), None, [2.0, 2.0], mode="linear")
    batch.check(kiln, run_reference)


@pytest.mark.parametrize("opset", [7, 9, 10, 11])
def test_older_opsets(kiln, opset):
    batch, x = Batch(opset), (1, 2, 6, 7)
    scales = [1.0, 1.0, 2.5, 0.75 if opset >= 10 else 3.0]
    for mode in ("nearest", "linear"):
        if opset == 7:
            batch.add("Upsample", x, scales=scales, mode=mode)
        elif opset < 11:
            batch.add("Upsample" if opset == 9 else "Resize", x, scales, mode=mode)
        else:
            batch.add(
                "Resize",
                x,
                [],
                [],
                [1, 2, 4, 14],
                mode=mode,
                coordinate_transformation_mode="tf_half_pixel_for_nn",
            )
    batch.check(kiln)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(kiln, mode):
    batch, grid = Batch(20), 2 * normal(2, 5, 9, 2)
    for padding in ("zeros", "border", "reflection"):
        for aligned in (0, 1):
            batch.add(
                "GridSample",
                (2, 3, "n", 4),
                grid,
                mode=mode,
                padding_mode=padding,
                align_corners=aligned,
            )
    batch.check(kiln, n=[2, 7])


def test_wild_grids_are_safe(kiln):
    batch, x = Batch(20), np.arange(1, 5, dtype=np.float32).reshape(1, 1, 4)
    grid = np.array([np.inf, -np.inf, 1e30, np.nan], np.float32).reshape(1, 4, 1)
    for padding in ("zeros", "border", "reflection"):
        batch.add("GridSample", x, grid, padding_mode=padding)
    zeros, border, mirrored = (y.ravel()[:3] for y in batch.run(kiln))
    assert (zeros.tolist(), border.tolist()) == ([0, 0, 0], [4, 1, 4])
    assert set(mirrored) <= {1, 2, 3, 4}


def test_affine_grid_into_a_volume(kiln):
    batch = Batch(20)
    (grid,) = batch.add("AffineGrid", (2, 3, 4), [2, 1, 3, 4, 9], align_corners=1)
    batch.add("GridSample", (2, 2, 3, 4, 5), grid)
    batch.add("AffineGrid", (1, 2, 3), [1, 1, 1, 5])
    batch.check(kiln)


BOXES = np.array(
    [[1, 2, 17, 12], [-40, -9, 70, 50], [5, 5, 5.5, 5.2], [30, 30, 41, 44]], np.float32
)


@pytest.mark.parametrize("opset", [10, 16])
def test_pools_over_regions(kiln, opset):
    batch, x, images = Batch(opset), (2, 3, "n", 10), np.array([1, 0, 1, 0])
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    for mode in ("avg", "max"):
        for ratio in (0, 2):
            batch.add("RoiAlign", x, BOXES, images, mode=mode, sampling_ratio=ratio, **bins)
    rois = np.column_stack([images, BOXES]).astype(np.float32)
    batch.add("MaxRoiPool", x, rois, pooled_shape=[2, 3], spatial_scale=0.5)
    batch.check(kiln, n=[1, 8])


def test_wild_regions_are_safe(kiln):
    batch = Batch(16)
    boxes = np.array([[-1e30, -1e30, 1e30, 1e30], [0, 0, np.inf, 3], [np.nan] * 4, [9, 9, -1e9, 0]])
    batch.add("RoiAlign", (1, 1, 4, 4), boxes.astype(np.float32), np.zeros(4, np.int64))
    artifact, inputs = kiln.compile(batch.model), batch.inputs()
    np.testing.assert_allclose(kiln.run(artifact, inputs)[0], 0, atol=1e-20)
    inputs["n0_in2"] = np.array([0, 0, 1, 0])
    assert "index" in kiln.failed_run(artifact, inputs)


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "message"),
    [
        ("Resize", [(2, 2), None, [1.0, 0.0]], {}, "scales has an entry of 0"),
        ("Resize", [(2, 2), None, [1.0, math.nan]], {}, "scales has an entry of nan"),
        ("Resize", [(2, 2), None, [2.0]], {}, "scales has 1 entries, but needs 2"),
        ("Resize", [(2, 2), None, (2,)], {}, "--bind"),
        ("Resize", [(2, 2)], {}, "either scales or sizes"),
        ("Resize", [(2, 0), None, None, [2, 2]], {}, "axis 1 is empty"),
        ("Resize", [(2, 2), None, None, [2, 2**62]], {}, "holds a size of"),
        ("Resize", [(2, 2), None, None, [2, 2]], {"axes": [1, -1]}, "named twice"),
        ("GridSample", [(1, 1, 2, 2), (1, 2, 2, 3)], {}, "the grid should have the shape"),
        ("AffineGrid", [(1, 2, 3), [1, 1, 2]], {}, "needs 4 or 5"),
        ("RoiAlign", [(1, 1, 2, 2), (1, 5), [0]], {}, "rois should have the shape [1,4]"),
    ],
)
def test_refusals(kiln, operator, operands, attributes, message):
    assert message in refusal(kiln, 20, operator, *operands, **attributes)


@pytest.mark.parametrize(
    ("transform", "rounding"),
    [("asymmetric", "floor"), ("half_pixel", "round_prefer_floor"), ("pytorch_half_pixel", "ceil")],
)
def test_nearest_picks_as_onnx_runtime_does_at_every_size(kiln, transform, rounding):
    how = f'<coordinate_transformation_mode = "{transform}", nearest_mode = "{rounding}">'
    model = parse(
        f"""(float[n] x, float[m] like) => (float[m] y, float[k] z) {{
            size = Shape(like)
            y = Resize{how}(x, "", "", size)
            z = Resize{how}(x, "", scale)
        }}""",
        scale=np.array([0.6], np.float32),
    )
    library = Library(kiln.compile(model, "--dim=n=2..48", "--dim=m=1..48").path)
    session = open_session(model, optimize=False)
    for n, m in itertools.product(range(2, 49), range(1, 49)):
        inputs = {"x": np.arange(n, dtype=np.float32), "like": np.zeros(m, np.float32)}
        outputs = zip(library.bind(inputs, [n, m]).run(), session.run(None, inputs), strict=True)
        for got, wanted in outputs:
            np.testing.assert_array_equal(got[: len(wanted)], wanted, f"from {n} to {m}")
