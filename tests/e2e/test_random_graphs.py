"""Random graphs: compiled code and the evaluator agree with ONNX Runtime or NumPy."""

import pytest

from fuzz.compare import BATCH, check_exact_graphs, check_graphs
from harness.emulation import AARCH64

# The first few batches also run against the sanitized daemon.
BATCHES = [pytest.param(i, marks=[pytest.mark.heavy] if i >= 3 else []) for i in range(15)]


@pytest.mark.parametrize("batch", BATCHES)
def test_random_graphs(kiln, batch):
    check_graphs(kiln, range(batch * BATCH, (batch + 1) * BATCH))


@pytest.mark.parametrize("batch", [0, pytest.param(3, marks=pytest.mark.heavy)])
def test_graphs_of_all_types_are_exact(kiln, batch):
    check_exact_graphs(kiln, range(batch * BATCH, (batch + 1) * BATCH))


@pytest.mark.heavy
@pytest.mark.parametrize("batch", [15, 16])
def test_random_graphs_on_aarch64(kiln, batch):
    AARCH64.skip_unless_installed()
    check_graphs(kiln, range(batch * BATCH, (batch + 1) * BATCH), "aarch64")
