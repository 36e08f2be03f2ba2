"""The fused layers that quantize_dynamic writes agree with ONNX Runtime."""

import numpy as np
import pytest

from harness.batch import Batch, Weight, refusal
from harness.models import codes, normal

ATTENTION = "com.microsoft.QAttention"
EMBED = "com.microsoft.QEmbedLayerNormalization"
LSTM = "com.microsoft.DynamicQuantizeLSTM"
MASK = np.array([[1, 1, 1, 1, 0], [0, 1, 1, 0, 0]], np.int32)


def scales(*shape):
    return Weight(np.asarray(np.random.default_rng(shape).uniform(0.002, 0.006, shape), np.float32))


def test_attention(kiln):
    batch = Batch(17, free_size=5)
    x, bias, scale = codes(2, 5, 12), Weight(normal(36)), np.float32(0.02)
    unsigned = x, Weight(codes(12, 36)), bias, scale
    signed = x, Weight(codes(12, 36, dtype=np.int8)), bias, scale
    origin, origins = np.uint8(120), Weight(codes(36))
    batch.add(ATTENTION, *unsigned, scales(), MASK, origin, Weight(np.uint8(131)), num_heads=2)
    batch.add(ATTENTION, *unsigned, scales(36), None, origin, origins, num_heads=3, scale=0.1)
    past = (2, 2, 2, 3, 6)
    rest = scales(36), None, None, None, past
    batch.add(ATTENTION, *signed, *rest, outputs=2, num_heads=2, unidirectional=1)
    batch.check(kiln, n=[2, 5])


def test_embedding(kiln):
    batch = Batch(17, free_size=5)
    shapes = (9, 19), (7, 19), (2, 19), (19,), (19,)
    for dtype, has_segments in ((np.uint8, True), (np.int8, False)):
        tensors = [Weight(np.roll(codes(*shape, dtype=dtype), i)) for i, shape in enumerate(shapes)]
        steps = [Weight(np.float32(0.01 * i)) for i in range(1, 6)]
        origins = [Weight(dtype(20 * i)) for i in range(1, 6)]
        if not has_segments:
            tensors[2] = steps[2] = origins[2] = None
        segments = 1 - MASK if has_segments else None
        batch.add(EMBED, MASK * 8, segments, *tensors, MASK, *steps, *origins, outputs=2)
    batch.check(kiln, n=[1, 5])


def lstm_operands(dtype, ways, columns, lengths=None):
    w, r = Weight(codes(ways, 5, 36, dtype=dtype)), Weight(codes(ways, 9, 36, dtype=dtype))
    origins = [
        Weight(np.full((ways, *columns), origin if dtype == np.uint8 else 0, dtype))
        for origin in (125, 130)
    ]
    states = (ways, 3, 9), (ways, 3, 9), Weight(normal(ways, 27))
    w_scale = scales(ways, *columns)
    parameters = w_scale, origins[0], Weight(2 * w_scale.values), origins[1]
    return ("n", 3, 5), w, r, Weight(normal(ways, 72)), lengths, *states, *parameters


@pytest.mark.parametrize(
    ("dtype", "columns", "lengths"), [(np.int8, [36], None), (np.uint8, [], [4, 0, 2])]
)
def test_lstm_quantizes_its_input_once_and_its_state_at_each_step(kiln, dtype, columns, lengths):
    batch = Batch(17)
    operands = lstm_operands(dtype, 2, columns, lengths and np.array(lengths, np.int32))
    batch.add(LSTM, *operands, outputs=3, hidden_size=9, direction="bidirectional")
    batch.check(kiln, n=[4, 6])


def test_refusals(kiln):
    x, w = codes(1, 2, 4), codes(4, 12)
    message = refusal(kiln, 17, ATTENTION, x, w, (12,), (), (5,), num_heads=2)
    assert "for each column" in message
    assert "8 bits" in refusal(kiln, 17, ATTENTION, x, (4, 12), (12,), (), (), num_heads=2)
    operands = (2, 3, 5), *lstm_operands(np.uint8, 1, [])[1:-1], np.zeros(2, np.uint8)
    assert "a scale or zero point" in refusal(kiln, 17, LSTM, *operands, hidden_size=9)
