"""What counts as a right answer: ONNX Runtime's, within a bound."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx.reference
import onnxruntime

from harness.models import Model, Tensor, Tensors

# The largest difference allowed, as a share of an output's largest magnitude. Ten times this would
# miss a dropped bias.
FLOAT_BOUND = 1e-4
_WIDER_BOUNDS = {"resnet50": 3e-4, "silero_vad": 3e-4}


def bound_for(model: Path) -> float:
    """Return the bound for a model of the corpus or the speed suite."""
    return _WIDER_BOUNDS.get(model.stem, FLOAT_BOUND)


def open_session(model: Model, optimize: bool) -> onnxruntime.InferenceSession:
    """Load a model into ONNX Runtime, on one thread."""
    levels = onnxruntime.GraphOptimizationLevel
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run_onnxruntime(model: Model, inputs: Tensors) -> list[Tensor]:
    return list(open_session(model, optimize=False).run(None, dict(inputs)))


def run_reference(model: onnx.ModelProto, inputs: Tensors) -> list[Tensor]:
    """Run ONNX's own evaluator, for what ONNX Runtime lacks or does differently."""
    outputs = onnx.reference.ReferenceEvaluator(model).run(None, dict(inputs))
    return [np.asarray(output) for output in outputs]


def assert_close(
    actual: Sequence[Tensor], expected: Sequence[Tensor], bound: float = FLOAT_BOUND
) -> None:
    """Assert equal types and shapes, floats within the bound, and all else exactly equal."""
    assert len(actual) == len(expected), f"{len(actual)} outputs, not {len(expected)}"
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        label = f"output {index}"
        if wanted.dtype.kind == "f":
            largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            np.testing.assert_allclose(got, wanted, 0, bound * largest, err_msg=label, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=label, strict=True)


def assert_within_a_step(actual: Tensor, expected: Tensor, share: float, label: str) -> None:
    """Assert that quantized values differ by one at most, and only two or this share of them do."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    steps = np.abs(actual.astype(int) - expected)
    assert steps.max() <= 1, label
    assert np.count_nonzero(steps) <= max(2, share * steps.size), label


def relative_rms(actual: Tensor, expected: Tensor) -> float:
    """Return the error of a whole quantized network, in which single steps have grown."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    wanted = expected.astype(float)
    return float(np.linalg.norm(actual - wanted) / np.linalg.norm(wanted))
