"""What opsets 27 to 29 add or change, against formulas from the specification."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest

from harness.batch import Batch, Weight, refusal
from harness.models import normal, parse, type_code

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check(kiln, batch, expected):
    """Compare both generated code and the evaluator."""
    batch.compare(batch.run(kiln), expected)
    batch.compare(batch.evaluate(kiln), expected)


def swish(x, alpha=1):
    return x / (1 + np.exp(-alpha * x))


def test_gates_and_logarithms(kiln):
    a, b = normal(3, 37), normal(3, 37, seed=1)
    tiny = np.float32([1e-8, -1e-8, 3e-9])
    terms = np.array(
        [[-np.inf, -np.inf, -2000, -2001, 1000, 1000], [1, np.inf, np.inf, 2, np.nan, 3]]
    )
    batch = Batch(29)
    batch.add("SwiGLU", a, b, alpha=0.5)
    batch.add("GeGLU", a, b, approximate="tanh")
    batch.add("Log1p", tiny)
    batch.add("Expm1", tiny)
    batch.add("LogCumSumExp", terms, axis=-1)
    batch.add("LogCumSumExp", a)
    gelu = a / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (a + 0.044715 * a**3)))
    sums = [np.logaddexp.accumulate(terms, 1), np.logaddexp.accumulate(a, 0)]
    check(kiln, batch, [swish(a, 0.5) * b, gelu * b, tiny, tiny, *sums])


def test_signed_shifts(kiln):
    batch, expected = Batch(28), []
    for dtype in (np.int8, np.int16, np.int32, np.int64):
        info = np.iinfo(dtype)
        x = np.array([info.min, -5, -1, 0, 77, info.max], dtype)[:, None]
        y = np.array([info.min, -1, 0, 1, info.bits - 1, info.bits, info.max], dtype)
        distance = np.where((y < 0) | (y > info.bits), info.bits, y).astype(object)
        batch.add("BitShift", x, y, direction="LEFT")
        batch.add("BitShift", x, y, direction="RIGHT")
        wrapped = ((x.astype(object) << distance) - info.min) % 2**info.bits + info.min
        expected += [wrapped.astype(dtype), (x.astype(object) >> distance).astype(dtype)]
    check(kiln, batch, expected)


def test_floored_remainder_of_floats(kiln):
    y = np.float32([0, -0.0, 2, -2, 4, -5.5, 1e-30, np.inf, -np.inf, np.nan])
    batch = Batch(28)
    batch.add("Mod", y[:, None], y)
    wanted = np.mod(y[:, None], y)
    for (got,) in (batch.run(kiln), batch.evaluate(kiln)):
        np.testing.assert_array_equal(got, wanted)
        np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


def test_new_attributes_and_ranks(kiln):
    x, w, c = normal(2, 3, 4, 6), normal(4, 5), normal(5)
    batch = Batch(29)
    batch.add("Gemm", x, w, c, transA=1, alpha=2.0)
    batch.add("Gemm", c, w, transA=1, transB=1)
    batch.add("SpaceToDepth", x, blocksize=2, mode="CRD")
    batch.add("MeanVarianceNormalization", x, axes=[-1], epsilon=0.5)
    batch.add("HammingWindow", Weight(np.int64(9)), periodic=0)
    batch.add("HammingWindow", Weight(np.int64(8)), alpha=0.5, beta=0.25)
    batch.add("Range", *(Weight(np.float16(n)) for n in (2040, 2060, 1)))
    batch.add("GatherND", x, np.int32([[1, -1]]))
    blocks = [x[:, n, i::2, j::2] for n in range(3) for i in range(2) for j in range(2)]
    expected = [
        2 * x.swapaxes(2, 3) @ w + c,
        w @ c,
        np.stack(blocks, 1),
        (x - x.mean(-1, keepdims=True)) / (x.std(-1, keepdims=True) + 0.5),
        np.float32(np.hamming(9)),
        np.float32(0.5 - 0.25 * np.cos(np.arange(8) * np.pi / 4)),
        np.float16(np.arange(2040, 2060)),
        x[1:, -1],
    ]
    check(kiln, batch, expected)


def test_scattered_means_round_down_and_never_overflow(kiln):
    batch, expected = Batch(29), []
    indices = np.int32([0, 1, 0, -3, 2, 1])
    for dtype in (np.int8, np.int64, np.uint64, np.float32):
        info = np.finfo(dtype) if dtype is np.float32 else np.iinfo(dtype)
        x = np.array([info.max, info.min, info.min, 7], dtype)
        updates = np.array([info.max, info.min, info.max - 1, 3, 5, info.min], dtype)
        batch.add("ScatterElements", x, indices, updates, reduction="mean")
        batch.add("ScatterND", x, indices[:, None], updates, reduction="mean")
        groups = [[x[i].item(), *updates[indices % 4 == i].tolist()] for i in range(4)]
        means = [sum(g) / len(g) if dtype is np.float32 else sum(g) // len(g) for g in groups]
        expected += [np.array(means, dtype)] * 2
    check(kiln, batch, expected)


def causal_case(length):
    batch, expected = Batch(29, length), []
    x, bias = normal(2, 5, length), normal(5)
    for taps, dilation, has_past in [(4, 1, False), (3, 3, True), (1, 2, True)]:
        w, past = normal(5, 1, taps), normal(2, 5, (taps - 1) * dilation, seed=2)
        operands = (x, Weight(w), bias, past if has_past else None)
        batch.add("CausalConvWithState", *operands, outputs=2, dilation=dilation, activation="silu")
        samples = np.concatenate([past * has_past, x], 2)
        y = sum(w[:, :, j] * samples[..., j * dilation :][..., :length] for j in range(taps))
        expected += [swish(y + bias[:, None]), samples[..., length:]]
    return batch, expected


def grouped_case(length):
    x, w, bias = normal(length, 7), normal(4, 7, 21), normal(4, 21)
    groups = np.random.default_rng(0).integers(4, size=(length, 2))
    batch = Batch(29, length)
    batch.add("GroupedMatMul", x, Weight(w), groups, bias)
    batch.add("GroupedMatMul", x, w.swapaxes(1, 2), groups.astype(np.int32), transB=1)
    y = np.einsum("mk,mskn->msn", x, w[groups])
    return batch, [y + bias[groups], y]


def recur(q, k, v, state, decay, beta):
    """Take one sequence of one head, and return the outputs and the states."""
    states = np.zeros((len(k), *state.shape), np.float32)
    for t in range(len(k)):
        state = state if decay is None else np.exp(decay[t])[:, None] * state
        state = state + np.outer(k[t], v[t] if beta is None else beta[t] * (v[t] - k[t] @ state))
        states[t] = state
    return np.einsum("tk,tkv->tv", q, states) / len(state) ** 0.5, states


def attention_case(length):
    batch, expected = Batch(29, length), []
    # The rule; heads of query, key and value; a head's width of decay; and the heads of beta.
    for rule, hq, hk, hv, decay_width, beta_heads in [
        ("linear", 4, 2, 2, 0, 0),
        ("gated", 2, 2, 2, 3, 0),
        ("delta", 2, 1, 1, 0, 1),
        ("gated_delta", 2, 2, 6, 1, 6),
    ]:
        sizes = [(hq, 3), (hk, 3), (hv, 5), (hv, decay_width), (beta_heads, 1)]
        split = [normal(2, length, *size, seed=i) / 4 for i, size in enumerate(sizes)]
        packed = [
            x.reshape(2, length, h * d) if h * d else None
            for x, (h, d) in zip(split, sizes, strict=True)
        ]
        past, heads = normal(2, hv, 3, 5), max(hq, hv)
        counts = {"q_num_heads": hq, "kv_num_heads": hk, "v_num_heads": hv if hv > hk else 0}
        batch.add(
            "LinearAttention", *packed[:3], past, *packed[3:], outputs=3, update_rule=rule, **counts
        )
        y = np.zeros((2, length, heads, 5), np.float32)
        states = np.zeros((2, length, hv, 3, 5), np.float32)
        for n, h in itertools.product(range(2), range(heads)):
            q, k, v, decay, beta = (
                x[n, :, h * x.shape[2] // heads] if all(x.shape[2:]) else None for x in split
            )
            own = h * hv // heads
            y[n, :, h], states[n, :, own] = recur(q, k, v, past[n, own], decay, beta)
        expected += [y.reshape(2, length, heads * 5), states[:, -1] if length else past, states]
    return batch, expected


@pytest.mark.parametrize("build_case", [causal_case, grouped_case, attention_case])
def test_layers_at_several_lengths(kiln, build_case):
    artifact = kiln.compile(build_case(19)[0].model, "--dim", "n=0..19")
    for length in (0, 1, 19):
        batch, expected = build_case(length)
        batch.compare(kiln.run(artifact, batch.inputs()), expected)


def packed_row(codes, radix, group_size, word):
    width, stream = (radix**group_size - 1).bit_length(), 0
    for i, code in enumerate(codes.tolist()):
        stream += code * radix ** (i % group_size) << (i // group_size * width)
    bits = -(-len(codes) // group_size) * width
    words = -(-bits // np.iinfo(word).bits)
    return np.frombuffer(stream.to_bytes(words * np.dtype(word).itemsize, "little"), word)


def test_pack_and_unpack(kiln):
    batch, expected = Batch(29), []
    for radix, group_size, word in [
        (8, 1, np.uint8),
        (32, 1, np.uint32),
        (3, 5, np.uint8),
        (3, 39, np.uint32),
        (256, 7, np.uint8),
    ]:
        codes = np.random.default_rng(radix).integers(radix, size=(83, 3), dtype=np.uint8)
        words = np.stack([packed_row(row, radix, group_size, word) for row in codes.T], 1)
        layout = (
            {"radix": radix, "group_size": group_size}
            if group_size > 1
            else {"bits": radix.bit_length() - 1}
        )
        batch.add("Pack", codes, axis=0, output_type=type_code(word), **layout)
        batch.add("Unpack", words, Weight(np.int64(83)), axis=0, **layout)
        expected += [words, codes]
    check(kiln, batch, expected)


FLOAT6 = {27: ml_dtypes.float6_e2m3fn, 28: ml_dtypes.float6_e3m2fn}


@pytest.mark.parametrize("code", FLOAT6)
def test_float6_casts_and_tensor_files(kiln, tmp_path, code):
    """The installed onnx may not know these types, so the tensors are packed here."""
    codes = np.uint8([*range(64), 63, 1, 42])
    values = codes.view(FLOAT6[code]).astype(np.float32)
    raw = packed_row(codes, 64, 1, np.uint8).tobytes()
    reals = np.append(np.arange(-1024, 1024, dtype=np.float32) / 32, np.float32([np.inf, -1e9]))
    graph = """(float[2050] x, uint8[67] a, uint8[67] b) => (y, ya, yb, yw, yv, same) {
        narrow = Cast<to=CODE>(x)  y = Cast<to=1>(narrow)  same = Identity(b)
        ya = Cast<to=1>(a)  yb = Cast<to=1>(b)  yw = Cast<to=1>(w)  yv = Cast<to=1>(v)
    }"""
    model = parse(graph.replace("CODE", str(code)), 28)
    tensors = [
        onnx.TensorProto(name="w", data_type=code, dims=[67], raw_data=raw),
        onnx.TensorProto(name="v", data_type=code, dims=[67], int32_data=codes.tolist()),
    ]
    model.graph.initializer.extend(tensors)
    paths = kiln.save_inputs({"x": reals})
    for value, tensor in zip(model.graph.input[1:], tensors, strict=True):
        value.type.tensor_type.elem_type = code
        paths.append(tmp_path / f"{value.name}.pb")
        tensor.name = value.name
        paths[-1].write_bytes(tensor.SerializeToString())
    kiln("run", kiln.compile(model).path, *paths, "-o", tmp_path / "out", "--format", "pb")
    *wide, same = (onnx.load_tensor(tmp_path / "out" / f"output_{i}.pb") for i in range(6))
    assert (same.data_type, same.raw_data) == (code, raw)
    for got, wanted in zip(
        wide, [reals.astype(FLOAT6[code]).astype(np.float32), *[values] * 4], strict=True
    ):
        assert got.raw_data == wanted.tobytes()


BYTES = np.zeros(18, np.uint8)
TOKENS = [(1, 3, 4)] * 3
HEADS = {"q_num_heads": 2, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("opset", "operator", "operands", "attributes", "message"),
    [
        (30, "Relu", [(2,)], {}, "export the model with opset 29 or older"),
        (28, "Gemm", [(2, 3, 4), (4, 5)], {}, "A has 3 axes, but needs 2"),
        (28, "ScatterND", [(2,), np.int64([[0]]), (1,)], {"reduction": "mean"}, "isn't one of"),
        (29, "SwiGLU", [(2, 3), (3,)], {}, "B should have the shape [2,3]"),
        (29, "Pack", [BYTES], {"bits": 2, "radix": 3}, "either bits, or both"),
        (29, "Pack", [BYTES], {"radix": 3, "group_size": 40}, "below 2^63"),
        (29, "Unpack", [BYTES, [5]], {"bits": 3}, "5 codes take 2 words, but it has 18"),
        (29, "CausalConvWithState", [(1, 2, 3), (2, 1, 0)], {}, "no taps"),
        (29, "CausalConvWithState", [(1, 2, 3), (2, 1, 2)], {"dilation": 0}, "dilation is 0"),
        (29, "LinearAttention", TOKENS, HEADS, "'gated_delta' needs decay"),
        (29, "LinearAttention", TOKENS, {**HEADS, "v_num_heads": 3}, "must divide it"),
        (29, "DequantizePacked", [BYTES], {"format": "gguf:iq2_s", "shape": [256]}, "codebooks"),
        (29, "DequantizePacked", [BYTES], {"format": "gguf:q4_0", "shape": [64]}, "[36]"),
    ],
)
def test_refusals(kiln, opset, operator, operands, attributes, message):
    assert message in refusal(kiln, opset, operator, *operands, **attributes)
