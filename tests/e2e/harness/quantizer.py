"""Makes int8 models with ONNX Runtime's quantizer."""

from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from onnxruntime.quantization import quantize_static

from harness.models import Tensors


def quantize(source: Path, samples: Iterable[Tensors], **settings: Any) -> Path:
    """Calibrate on these samples, and return the new model's file, which is beside `source`."""
    remaining = iter(samples)
    reader = SimpleNamespace(get_next=lambda: next(remaining, None))
    path = source.with_suffix(".quantized.onnx")
    quantize_static(source, path, reader, **settings)
    return path
