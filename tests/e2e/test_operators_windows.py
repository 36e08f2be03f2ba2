"""Convolutions, pools and matrix products."""

import numpy as np
import pytest

from harness.batch import Batch, Weight, refusal
from harness.models import normal
from harness.reference import run_reference


def test_pools_at_every_remainder_of_the_stride(kiln):
    batch, x = Batch(19), (2, 9, "n")
    window = {"kernel_shape": [3], "strides": [3], "pads": [1, 2], "ceil_mode": 1}
    batch.add("MaxPool", x, **window)
    batch.add("AveragePool", x, **window)
    batch.add("AveragePool", x, count_include_pad=1, **window)
    batch.add("AveragePool", x, kernel_shape=[3], dilations=[2], strides=[2], pads=[2, 1])
    batch.add("AveragePool", x, kernel_shape=[4], strides=[2], auto_pad="SAME_LOWER")
    batch.add("LpPool", x, kernel_shape=[2], dilations=[2], pads=[1, 0], p=3)
    batch.add("GlobalLpPool", x, p=1)
    batch.add("GlobalMaxPool", x)
    batch.check(kiln, n=[3, 4, 5, 19])


def test_automatic_padding_where_onnxruntime_departs_from_the_standard(kiln):
    batch, same = Batch(19), Batch(19)
    x, w = (1, 2, 7, 6), Weight(normal(3, 2, 2, 3))
    batch.add("Conv", x, w, dilations=[3, 2], strides=[1, 2], auto_pad="SAME_LOWER")
    same.add("Conv", x, w, dilations=[3, 2], strides=[1, 2], pads=[2, 2, 1, 1])
    batch.add("MaxPool", x, kernel_shape=[2, 2], dilations=[3, 1], auto_pad="SAME_UPPER")
    same.add("MaxPool", x, kernel_shape=[2, 2], dilations=[3, 1], pads=[1, 0, 2, 1])
    batch.add("MaxPool", x, kernel_shape=[2, 3], strides=[2, 2], auto_pad="VALID", ceil_mode=1)
    same.add("MaxPool", x, kernel_shape=[2, 3], strides=[2, 2])
    batch.check(kiln, lambda _, inputs: run_reference(same.model, inputs))


def test_max_pool_indices_and_their_inverse(kiln):
    batch = Batch(12)
    ties = np.random.default_rng(0).integers(0, 3, (2, 3, 4, 5, 3)).astype(np.uint8)
    batch.add("MaxPool", ties, outputs=2, kernel_shape=[2, 3, 2], storage_order=1)
    batch.add(
        "MaxPool",
        (2, 3, "n", 6),
        outputs=2,
        kernel_shape=[3, 2],
        pads=[1, 1, 1, 0],
        dilations=[1, 2],
    )
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    pooled = batch.add("MaxPool", (2, 3, 5, 7), outputs=2, **window)
    batch.add("MaxUnpool", *pooled, [2, 3, 5, 7], **window)
    pooled = batch.add("MaxPool", (2, 3, 4, 6), outputs=2, **window)
    batch.add("MaxUnpool", *pooled, **window)
    batch.check(kiln, n=[1, 6])


def test_conv_transpose(kiln):
    batch = Batch(13)
    for stride, dilation, taps in [
        (1, 2, 3),
        (2, 1, 3),
        (4, 6, 3),
        (5, 3, 7),
        (3, 1, 2),
        (2, 2, 2),
    ]:
        batch.add(
            "ConvTranspose",
            (2, 3, "n"),
            Weight(normal(3, 2, taps)),
            strides=[stride],
            dilations=[dilation],
            pads=[1, 0],
            output_padding=[stride - 1],
        )
    batch.add(
        "ConvTranspose",
        (1, 6, "n", 5),
        Weight(normal(6, 9, 4, 3)),
        Weight(normal(18)),
        group=2,
        strides=[2, 2],
        auto_pad="SAME_LOWER",
    )
    batch.add(
        "ConvTranspose", (1, 4, 3, 3), (4, 1, 3, 3), group=4, strides=[2, 2], output_shape=[6, 4]
    )
    batch.add("ConvTranspose", (1, 2, 2, 3, 2), (2, 3, 2, 2, 2), strides=[2, 2, 2])
    batch.check(kiln, n=[1, 2, 11])


def test_col2im(kiln):
    batch = Batch(18)
    batch.add(
        "Col2Im", ("n", 18, 20), [7, 9], [2, 3], strides=[2, 2], dilations=[1, 2], pads=[1, 2, 0, 2]
    )
    batch.add("Col2Im", ("n", 8, 3), [11], [4], strides=[3])
    batch.check(kiln, run_reference, n=[1, 3])


def test_deform_conv(kiln):
    batch = Batch(19)
    batch.add(
        "DeformConv",
        ("n", 4, 5, 4),
        (6, 2, 2, 3),
        ("n", 24, 3, 2),
        (6,),
        ("n", 12, 3, 2),
        group=2,
        offset_group=2,
        strides=[2, 1],
        pads=[1, 0, 0, 0],
    )
    batch.check(kiln, run_reference, n=[1, 2])


def test_empty_batches(kiln):
    batch = Batch(19)
    batch.add("ConvTranspose", ("n", 2, 3), (2, 2, 3), strides=[2])
    batch.add("MaxPool", ("n", 2, 4), outputs=2, kernel_shape=[2])
    batch.add("Gemm", (2, "n"), ("n", 3))
    outputs = kiln.run(kiln.compile(batch.model, "--dim=n=0..2"), batch.inputs(n=0))
    assert [y.shape for y in outputs] == [(0, 2, 7), (0, 2, 3), (0, 2, 3), (2, 3)]
    assert not outputs[-1].any()


def test_integer_gemm_truncates_once(kiln):
    batch = Batch(13)
    a, b, c = (np.arange(1, 5, dtype=np.int32).reshape(2, 2) + i for i in range(3))
    batch.add("Gemm", a, b, c, alpha=0.5, beta=0.5, transB=1)
    batch.check(kiln, lambda *_: [((a @ b.T + c) / 2).astype(np.int32)])


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "message"),
    [
        ("ConvTranspose", [(1, 3, 4), (3, 1, 2)], {"group": 2}, "3 channels can't form 2 groups"),
        ("ConvTranspose", [(1, 1, 2), (1, 1, 2)], {"pads": [2, 2]}, "a size of -1"),
        ("ConvTranspose", [(1, 1, 2), (1, 1, 2)], {"strides": [0]}, "strides has an entry of 0"),
        ("Col2Im", [(1, 4, 5), [3, 3], [2, 2]], {}, "should have the shape [1,4,4]"),
        ("Col2Im", [(1, 4, 5), [3, 3], [0, 2]], {}, "the window is empty"),
        ("DeformConv", [(1, 1, 3, 3), (1, 1, 2, 2), (1, 4, 2, 2)], {}, "the offset should have"),
        ("LpPool", [(1, 1, 3)], {"kernel_shape": [2], "p": 0}, "p is 0"),
        (
            "MaxUnpool",
            [(1, 1, 2), np.zeros((1, 1, 2), np.int64), [1, 1, 2]],
            {"kernel_shape": [2]},
            "must hold [1,1,3]",
        ),
    ],
)
def test_refusals(kiln, operator, operands, attributes, message):
    assert message in refusal(kiln, 19, operator, *operands, **attributes)
