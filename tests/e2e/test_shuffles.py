"""Transposes, and loads that aren't contiguous, in vectors of every width."""

import numpy as np
import pytest

from harness.batch import Batch, Weight
from harness.models import normal
from harness.reference import run_onnxruntime
from harness.toolchain import skip_unless_cpu_runs


def numbered(dtype, *shape):
    return (np.arange(np.prod(shape)) * 7 % 251).reshape(shape).astype(dtype)


@pytest.mark.parametrize(
    "target",
    ["x86-64", *(pytest.param(f"x86-64-v{level}", marks=pytest.mark.heavy) for level in (3, 4))],
)
def test_elements_reach_their_places(kiln, target):
    skip_unless_cpu_runs(target)
    batch = Batch(21)
    for dtype, shape in (("f4", (2, 37, 19)), ("u1", (1, 16, 35)), ("f2", (3, 7, 32))):
        batch.add("Transpose", numbered(dtype, *shape), perm=[0, 2, 1])
    for dtype, channels in (("f4", 3), ("i1", 2), ("?", 4)):
        batch.add("Transpose", numbered(dtype, channels, 2, 21), perm=[1, 2, 0])
        batch.add("Transpose", numbered(dtype, 2, 21, channels), perm=[2, 0, 1])
    batch.add("Transpose", (2, 3, 17), perm=[2, 0, 1])
    batch.add("Pad", *batch.add("Transpose", (3, 50), perm=[1, 0]), [2, 1, 1, 0])
    batch.add("Mul", *batch.add("Transpose", (18, 20)), Weight(normal(18)))
    for step in (2, 3, 5, -1, -2):
        batch.add("Slice", numbered("i2", 83), [0 if step > 0 else 82], [99 * step], [0], [step])
    batch.add("Resize", (1, 1, 2, 21), None, [1.0, 1.0, 2.0, 2.0])
    batch.add("DepthToSpace", (1, 16, 2, 9), blocksize=4, mode="CRD")
    expected = run_onnxruntime(batch.model, batch.inputs())
    batch.compare(batch.run(kiln, "--target", target), expected, bound=0)


def test_a_transpose_may_have_free_sizes(kiln):
    batch = Batch(21)
    batch.add("Transpose", ("rows", "columns"))
    batch.check(kiln, bound=0, rows=[16, 17, 50], columns=[47, 32, 16])
