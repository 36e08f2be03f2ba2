"""DequantizePacked on random blocks, against each format's formula for its element i."""

import ml_dtypes
import numpy as np
import pytest

from harness.batch import Batch

LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]


def real(q, at, dtype="<f2"):
    return float(np.frombuffer(bytes(q), dtype, 1, at)[0])


def signed(byte):
    return (byte ^ 128) - 128


def nibble(q, at, i, run=16):
    return q[at + i // (2 * run) * run + i % run] >> (i // run % 2 * 4) & 15


def crumb(q, at, i, run=32):
    return q[at + i // (4 * run) * run + i % run] >> (i // run % 4 * 2) & 3


def bit(q, at, i, run=1):
    return q[at + i // (8 * run) * run + i % run] >> (i // run % 8) & 1


def float4(code):
    return float(np.uint8(code).view(ml_dtypes.float4_e2m1fn))


def q2_k(q, i):
    return real(q, 80) * (q[i // 16] & 15) * crumb(q, 16, i) - real(q, 82) * (q[i // 16] >> 4)


def q3_k(q, i):
    scale = nibble(q, 96, i // 16, 8) + 16 * crumb(q, 104, i // 16, 4) - 32
    return real(q, 108) * scale * (crumb(q, 32, i) - (0 if bit(q, 0, i, 32) else 4))


def with_six_bit_scales(q, i, code):
    part = i // 32
    scale, least = q[4 + part] & 63, q[8 + part] & 63
    if part >= 4:
        scale = q[8 + part] % 16 + q[part] // 64 * 16
        least = q[8 + part] // 16 + q[4 + part] // 64 * 16
    return real(q, 0) * scale * code - real(q, 2) * least


def q6_k(q, i):
    code = nibble(q, 0, i, 64) + 16 * crumb(q, 128, i) - 32
    return real(q, 208) * signed(q[192 + i // 16]) * code


def iq4_xs(q, i):
    scale = nibble(q, 4, i // 32, 1) + 16 * crumb(q, 2, i // 32, 1) - 32
    return real(q, 0) * scale * LEVELS[nibble(q, 8, i)]


def tq1_0(q, i):
    first, at, run = (0, 0, 32) if i < 160 else (160, 32, 16) if i < 240 else (240, 48, 4)
    digit, column = divmod(i - first, run)
    return real(q, 52) * (q[at + column] * 3 ** (digit + 1) // 256 % 3 - 1)


def nvfp4(q, i):
    exponent, fraction = divmod(q[i // 16] % 128, 8)
    scale = (1 + fraction / 8) * 2.0 ** (exponent - 7) if exponent else fraction / 512
    return 0 if q[i // 16] == 127 else scale * float4(nibble(q, 4, i, 8))


# A block's elements and bytes, and the formula.
FORMATS = {
    "iq4_nl": (32, 18, lambda q, i: real(q, 0) * LEVELS[nibble(q, 2, i)]),
    "iq4_xs": (256, 136, iq4_xs),
    "mxfp4": (32, 17, lambda q, i: 2.0 ** (q[0] - 127) * float4(nibble(q, 1, i))),
    "nvfp4": (64, 36, nvfp4),
    "q1_0": (128, 18, lambda q, i: real(q, 0) * (1 if bit(q, 2, i) else -1)),
    "q2_0": (64, 18, lambda q, i: real(q, 0) * (crumb(q, 2, i, 1) - 1)),
    "q2_k": (256, 84, q2_k),
    "q3_k": (256, 110, q3_k),
    "q4_0": (32, 18, lambda q, i: real(q, 0) * (nibble(q, 2, i) - 8)),
    "q4_1": (32, 20, lambda q, i: real(q, 0) * nibble(q, 4, i) + real(q, 2)),
    "q4_k": (256, 144, lambda q, i: with_six_bit_scales(q, i, nibble(q, 16, i, 32))),
    "q5_0": (32, 22, lambda q, i: real(q, 0) * (nibble(q, 6, i) + 16 * bit(q, 2, i) - 16)),
    "q5_1": (32, 24, lambda q, i: real(q, 0) * (nibble(q, 8, i) + 16 * bit(q, 4, i)) + real(q, 2)),
    "q5_k": (
        256,
        176,
        lambda q, i: with_six_bit_scales(q, i, nibble(q, 48, i, 32) + 16 * bit(q, 16, i, 32)),
    ),
    "q6_k": (256, 210, q6_k),
    "q8_0": (32, 34, lambda q, i: real(q, 0) * signed(q[2 + i])),
    "q8_1": (32, 36, lambda q, i: real(q, 0) * signed(q[4 + i])),
    "q8_k": (256, 292, lambda q, i: real(q, 0, "<f4") * signed(q[4 + i])),
    "tq1_0": (256, 54, tq1_0),
    "tq2_0": (256, 66, lambda q, i: real(q, 64) * (crumb(q, 0, i) - 1)),
}


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_format_is_exact(kiln):
    batch, expected = Batch(29), []
    for name, (count, size, formula) in FORMATS.items():
        blocks = np.random.default_rng(size).integers(256, size=(12, size), dtype=np.uint8)
        blocks[:4, 0] = 0, 1, 127, 255
        batch.add("DequantizePacked", blocks.ravel(), format=f"gguf:{name}", shape=[12, count])
        expected.append(
            np.float32([[formula(q, i) for i in range(count)] for q in blocks.tolist()])
        )
    for actual in (batch.run(kiln), batch.evaluate(kiln)):
        for name, got, wanted in zip(FORMATS, actual, expected, strict=True):
            np.testing.assert_array_equal(got, wanted, err_msg=name, strict=True)
