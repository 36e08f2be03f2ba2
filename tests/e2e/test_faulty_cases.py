"""The evidence against the expected values that node_exceptions.toml calls faulty.

In each, NumPy's exact answer misses the expected value, and kiln gives NumPy's.
"""

import numpy as np
import pytest

from harness.cases import ONNX_CASES, numbered, read_tensor
from harness.models import graph_inputs


def load(name):
    folder = ONNX_CASES / "node" / f"test_{name}"
    model, data = folder / "model.onnx", folder / "test_data_set_0"
    files = zip(graph_inputs(model), numbered(data, "input"), strict=True)
    inputs = {value.name: read_tensor(file) for value, file in files}
    return model, inputs, read_tensor(data / "output_0.pb")


@pytest.mark.parametrize("rank", ["2D", "3D"])
@pytest.mark.parametrize("scales", ["float16", "float32"])
def test_qlinearmatmul_expects_wraparound(kiln, rank, scales):
    model, inputs, expected = load(f"qlinearmatmul_{rank}_int8_{scales}")
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = (x.astype(float) for x in inputs.values())
    exact = np.rint((a - a_zero) @ (b - b_zero) * a_scale * b_scale / scale) + zero
    saturated = exact.clip(-128, 127).astype(np.int8)
    overflows = saturated != exact
    assert overflows.any() and np.array_equal(saturated != expected, overflows)
    np.testing.assert_allclose(expected[overflows], exact[overflows] + 256, rtol=0, atol=1)
    np.testing.assert_array_equal(kiln.run(kiln.compile(model), inputs)[0], saturated)


@pytest.mark.parametrize("name", ["dft_inverse", "dft_inverse_opset19"])
def test_inverse_dft_expects_a_rounding_error(kiln, name):
    model, inputs, expected = load(name)
    x = inputs["x"].astype(float)
    spectrum = np.fft.ifft(x[..., 0] + 1j * x[..., 1], axis=1)
    exact = np.stack([spectrum.real, spectrum.imag], axis=-1)
    assert not np.allclose(exact, expected, 1e-3, 1e-7)
    options = ["--bind", "axis=1"] if "axis" in inputs else []
    (actual,) = kiln.run(kiln.compile(model, *options), {"x": inputs["x"]})
    np.testing.assert_allclose(actual, exact, 1e-3, 1e-7)
