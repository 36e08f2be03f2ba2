"""Fourier transforms, windows and mel filters."""

import numpy as np
import pytest

from harness.batch import Batch, Weight, refusal
from harness.models import normal
from harness.reference import run_reference


def scalar(value, dtype=np.int64):
    return Weight(np.array(value, dtype))


def test_transforms_of_any_length(kiln):
    batch = Batch(20)
    batch.add("DFT", (2, "n", 2))
    batch.add("DFT", ("n", 3, 1), None, scalar(0), onesided=1)
    batch.add("DFT", (2, "n", 2), scalar(12), inverse=1)
    for length in (8, 9):
        batch.add("DFT", (2, "n", 2), scalar(length), inverse=1, onesided=1)
    batch.check(kiln, run_reference, bound=1e-6, n=[1, 2, 7, 60, 97, 1024])


def test_a_long_transform_needs_no_square_table(kiln):
    batch = Batch(17)
    batch.add("DFT", normal(1, 6000, 1).astype(np.float64))
    artifact, (x,) = kiln.compile(batch.model), batch.inputs().values()
    (y,) = kiln.run(artifact, {"x": x})
    np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], np.fft.fft(x[..., 0]), atol=1e-9)
    assert artifact.path.stat().st_size < 2**20


def test_stft(kiln):
    batch = Batch(17)
    batch.add("STFT", (2, "n", 1), scalar(5), (12,))
    batch.add("STFT", (2, "n", 1), scalar(3), None, scalar(7), onesided=0)
    batch.add("STFT", (2, "n"), scalar(4), (8,), scalar(8))
    batch.check(kiln, n=[12, 16, 17, 50])


def test_windows_and_mel_filters(kiln):
    batch = Batch(17)
    for window in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        batch.add(window, scalar(33), periodic=0, output_datatype=11)
    for filters, length, low in [(80, 400, 0), (23, 511, 125)]:
        edges = scalar(low, np.float32), scalar(7600, np.float32)
        batch.add("MelWeightMatrix", scalar(filters), scalar(length), scalar(16000), *edges)
    batch.check(kiln)


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "message"),
    [
        ("DFT", [(1, 4, 3)], {}, "1 if real or 2 if complex"),
        ("DFT", [(1, 4, 2), None, scalar(-1)], {}, "holds the parts of complex numbers"),
        ("DFT", [(1, 0, 2)], {}, "would have 0 points"),
        ("STFT", [(1, 4, 1), scalar(0), None, scalar(2)], {}, "at least 1"),
        ("STFT", [(1, 4, 1), scalar(1), None, scalar(5)], {}, "has no frame of 5"),
        ("HannWindow", [scalar(4)], {"output_datatype": 8}, "no type of numbers"),
    ],
)
def test_refusals(kiln, operator, operands, attributes, message):
    assert message in refusal(kiln, 20, operator, *operands, **attributes)
