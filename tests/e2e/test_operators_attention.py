"""Attention, and the operators that ONNX Runtime's optimizer fuses."""

import numpy as np
import pytest

from harness.batch import Batch, Weight, refusal
from harness.models import normal
from harness.reference import run_reference

MASK = np.array([[1, 1, 1, 1, 0], [0, 1, 1, 0, 0]], np.int32)


def weight(*shape):
    return Weight(normal(*shape) / 2)


def test_attention_over_a_growing_cache(kiln):
    batch = Batch(23)
    batch.add(
        "Attention",
        (2, "n", 32),
        (2, "n", 16),
        (2, "n", 6),
        None,
        (2, 2, "past", 8),
        (2, 2, "past", 3),
        outputs=3,
        q_num_heads=4,
        kv_num_heads=2,
        is_causal=1,
    )
    batch.check(kiln, run_reference, n=[9, 1, 3], past=[0, 9, 17])


def test_attention_with_a_short_mask_and_padding(kiln):
    batch = Batch(24)
    mask = np.array([[1, 0, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1]], bool).reshape(2, 1, 2, 3)
    batch.add(
        "Attention",
        (2, 2, 2, 4),
        (2, 1, "n", 4),
        (2, 1, "n", 5),
        mask,
        None,
        None,
        np.array([2, 3]),
        scale=0.3,
    )
    batch.check(kiln, run_reference, n=[3, 10])


def test_hidden_keys_stay_hidden_and_a_query_that_sees_none_gets_zeros(kiln):
    """With equal scores, a query gets the mean of the values that it sees."""
    batch, x = Batch(25), np.zeros((1, 1, 3, 3), np.float32)
    values, mask = np.eye(3, dtype=np.float32)[None, None], np.tri(3, k=-1, dtype=bool)
    batch.add("Attention", x, x, values, mask, softcap=0.5)
    batch.add("Attention", x, x, values, None, None, None, np.array([2]), is_causal=1)
    batch.add("Attention", x, x, values, left_window_size=0, right_window_size=1)
    earlier = np.float32([[[[0, 0, 0], [1, 0, 0], [0.5, 0.5, 0]]]])
    window = np.float32([[[[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]]])
    batch.compare(batch.run(kiln), [earlier, earlier, window])


def test_rotary_embedding(kiln):
    batch = Batch(23)
    batch.add("RotaryEmbedding", (2, 3, "n", 20), (2, "n", 10), (2, "n", 10))
    batch.add(
        "RotaryEmbedding",
        (2, 5, 24),
        (9, 4),
        (9, 4),
        MASK.astype(np.int64) * 8,
        num_heads=2,
        rotary_embedding_dim=8,
        interleaved=1,
    )
    batch.check(kiln, n=[1, 6])


def test_attention_with_its_projections(kiln):
    batch, operator = Batch(17), "com.microsoft.Attention"
    x, projection = (2, 5, 12), (weight(12, 24), weight(24))
    batch.add(operator, x, *projection, MASK, None, (1, 2, 5, 5), num_heads=2)
    batch.add(operator, x, *projection, np.array([4, 5, 0, 2], np.int32), num_heads=2, scale=0.2)
    batch.add(
        operator,
        (2, "n", 12),
        *projection,
        np.array([1, 3], np.int32),
        num_heads=2,
        qkv_hidden_sizes=[6, 6, 12],
        mask_filter_value=-3.0,
    )
    batch.add(
        operator,
        (2, "n", 12),
        *projection,
        None,
        (2, 2, 2, 3, 4),
        outputs=2,
        num_heads=2,
        unidirectional=1,
    )
    batch.check(kiln, n=[1, 9])


def test_multi_head_attention(kiln):
    batch, operator = Batch(17), "com.microsoft.MultiHeadAttention"
    q, cache = (2, "n", 8), (2, 2, 5, 4)
    batch.add(operator, q, (2, 5, 8), (2, 5, 6), weight(22), MASK, num_heads=2)
    batch.add(operator, q, cache, cache, weight(24), num_heads=2)
    batch.add(
        operator, q, q, q, None, None, None, cache, cache, outputs=3, num_heads=2, unidirectional=1
    )
    batch.add(operator, q, (2, 5, 8), (2, 5, 8), num_heads=2, unidirectional=1)
    batch.model.graph.node[-1].output.extend(["", "", ""])
    batch.check(kiln, n=[1, 4, 7])


def test_fused_normalizations(kiln):
    batch, x, gamma, beta = Batch(14), (2, "n", 19), weight(19), (19,)
    skip = "com.microsoft.SkipLayerNormalization"
    batch.add(skip, x, (1, "n", 19), gamma)
    for operator, parameters in [
        (skip, [beta, beta]),
        ("com.microsoft.SkipSimplifiedLayerNormalization", [beta]),
    ]:
        batch.add(operator, x, x, gamma, *parameters, outputs=4, epsilon=0.1)
        # ONNX Runtime leaves the statistics unwritten.
        del batch.model.graph.output[-3:-1]
    batch.add("SimplifiedLayerNormalization", x, gamma, epsilon=0.1)
    batch.add("LayerNormalization", x, gamma, beta)
    embed, tables = "com.microsoft.EmbedLayerNormalization", [weight(9, 19), weight(7, 19)]
    batch.add(embed, MASK * 8, 1 - MASK, *tables, weight(2, 19), gamma, beta, MASK, outputs=3)
    batch.add(embed, MASK + 3, None, *tables, None, gamma, beta, None, MASK[:1] * 6, outputs=2)
    batch.check(kiln, n=[1, 5])


def test_fused_products(kiln):
    batch, image, filters = Batch(17), (1, 3, 5, 5), weight(4, 3, 3, 3)
    batch.add("com.microsoft.FusedMatMul", (2, 4, 3), (2, 5, 4), transA=1, transB=1, alpha=0.5)
    batch.add(
        "com.microsoft.FusedMatMul",
        (3, 2, 6, 4),
        (5, 2, 6, 4),
        transBatchA=1,
        transBatchB=1,
        transB=1,
    )
    batch.add(
        "com.microsoft.FusedGemm",
        (3, 4),
        weight(5, 4),
        (5,),
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.3,
    )
    conv = "com.microsoft.FusedConv"
    batch.add(conv, image, filters, (4,), (1, 4, 3, 3), activation="Relu")
    batch.add(conv, image, filters, activation="Clip", activation_params=[-1.0, 0.5])
    batch.add(conv, image, filters, activation="HardSigmoid", activation_params=[0.3, 0.4])
    batch.check(kiln)


@pytest.mark.parametrize(
    ("operator", "operands", "attributes", "message"),
    [
        ("Attention", [(1, 3, 2, 4), (1, 2, 2, 4), (1, 2, 2, 4)], {}, "3 heads of queries"),
        ("Attention", [(1, 2, 4)] * 3, {}, "q_num_heads"),
        ("Attention", [(1, 1, 2, 4)] * 3, {"qk_matmul_output_mode": 4}, "from 0 to 3"),
        (
            "RotaryEmbedding",
            [(1, 1, 2, 4), (1, 2, 3), (1, 2, 3)],
            {"rotary_embedding_dim": 6},
            "a head has 4 features",
        ),
        ("com.microsoft.Attention", [(1, 2, 4), (4, 12)], {"num_heads": 0}, "can't form 0 groups"),
        (
            "com.microsoft.Attention",
            [(1, 2, 4), (4, 12)],
            {"num_heads": 2, "do_rotary": 1},
            "doesn't implement do_rotary",
        ),
        ("com.microsoft.MultiHeadAttention", [(1, 2, 2, 3, 4)], {"num_heads": 2}, "packed"),
        ("com.microsoft.FusedConv", [(1, 1, 2), (1, 1, 2)], {"activation": "Clip"}, "needs 2"),
    ],
)
def test_refusals(kiln, operator, operands, attributes, message):
    assert message in refusal(kiln, 23, operator, *operands, **attributes)
