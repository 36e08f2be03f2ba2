"""Models as their exporters wrote them, with the arithmetic on shapes that those leave behind."""

import numpy as np
import pytest

from harness.models import normal


def test_ultraface(corpus, kiln):
    kiln.verify(corpus / "models/ultraface.onnx")


@pytest.mark.parametrize(("bounds", "batches"), [("1", [1]), ("1..3", [1, 3])])
def test_magika(corpus, kiln, bounds, batches):
    generator = np.random.default_rng(0)
    runs = [{"bytes": generator.integers(0, 257, (n, 2048), np.int32)} for n in batches]
    kiln.verify_runs(corpus / "models/magika.onnx", runs, "--shape", f"bytes={bounds}x2048")


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [("1x3x48x192", [(1, 192)]), ("1..4x3x48x16..320", [(1, 192), (4, 16), (2, 77), (3, 320)])],
)
def test_ppocr_cls(corpus, kiln, shape, sizes):
    runs = [{"x": normal(batch, 3, 48, width)} for batch, width in sizes]
    kiln.verify_runs(corpus / "models/ppocr_cls.onnx", runs, "--shape", f"x={shape}")


@pytest.mark.heavy
def test_vit_small(suite, kiln):
    kiln.verify(suite / "vit_small.onnx")


def sentence(length, padding):
    tokens = np.random.default_rng(length).integers(0, 30000, (1, length))
    mask = np.arange(length)[np.newaxis] < length - padding
    return {"input_ids": tokens * mask, "attention_mask": mask.astype(np.int64)}


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["minilm", "distilgpt2"])
@pytest.mark.parametrize(("bounds", "lengths"), [("128", [128]), ("1..512", [1, 7, 128, 512])])
def test_language_model(suite, kiln, name, bounds, lengths):
    runs = [sentence(length, padding) for length in lengths for padding in {0, length // 3}]
    kiln.verify_runs(suite / f"{name}.onnx", runs, "--dim", f"seq={bounds}")
