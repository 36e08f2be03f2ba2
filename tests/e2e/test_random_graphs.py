"""Random graphs: compiled code under AddressSanitizer, the evaluator and ONNX Runtime agree."""

import pytest

from fuzz.compare import BATCH, check_graphs
from harness.emulation import AARCH64

# The first few batches also run against the sanitized daemon.
BATCHES = [pytest.param(i, marks=[pytest.mark.heavy] if i >= 3 else []) for i in range(15)]


@pytest.mark.parametrize("batch", BATCHES)
def test_random_graphs(kiln, batch):
    check_graphs(kiln, range(batch * BATCH, (batch + 1) * BATCH))


@pytest.mark.heavy
@pytest.mark.parametrize("batch", [15, 16])
def test_random_graphs_on_aarch64(kiln, batch):
    AARCH64.skip_unless_installed()
    check_graphs(kiln, range(batch * BATCH, (batch + 1) * BATCH), "aarch64")
