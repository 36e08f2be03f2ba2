"""Elementwise operators, reductions and normalizations, beyond what ONNX's own cases reach."""

import numpy as np
import pytest

from harness.batch import Batch, Weight
from harness.models import normal, parse
from harness.reference import run_onnxruntime, run_reference

N = 37  # more than two of the widest vectors, and a multiple of none
BOUND = 1e-5  # one operator alone rounds less than a network
SPECIAL = np.float32([0, -0.0, 1e-30, -1e-5, 0.5, -1, 2.5, -20, 90, -200, np.inf, -np.inf, np.nan])


def test_activations(kiln):
    batch, x = Batch(22, free_size=N), 3 * normal(2, N)
    for name in ("Softplus", "Softsign", "Mish", "HardSwish", "Selu", "Gelu", "Sign", "Round"):
        batch.add(name, x)
    for name in ("Elu", "Celu", "LeakyRelu", "ThresholdedRelu", "HardSigmoid"):
        batch.add(name, x, alpha=0.7)
    batch.add("Gelu", x, approximate="tanh")
    batch.add("Shrink", x, bias=0.25, lambd=1.5)
    batch.add("PRelu", x, normal(2, 1))
    batch.add("com.microsoft.Gelu", x)
    batch.add("com.microsoft.QuickGelu", x)
    for name in ("BiasGelu", "FastGelu"):
        batch.add(f"com.microsoft.{name}", x, normal(N))
    batch.check(kiln, bound=BOUND, n=[1, 16, N])


@pytest.mark.parametrize("target", ["native", "generic"])
def test_activations_are_accurate_at_extremes(kiln, target):
    batch, x = Batch(22), SPECIAL.astype(float)
    with np.errstate(all="ignore"):
        expected = {
            "Elu": np.where(x < 0, np.expm1(x), x),
            "Exp": np.exp(x).astype(np.float32),
            "Mish": x * np.tanh(np.logaddexp(0, x)),
            "Relu": np.maximum(x, 0),
            "Sigmoid": 1 / (1 + np.exp(-x)),
            "Sign": np.sign(x),
            "Softplus": np.logaddexp(0, x),
        }
    for name in expected:
        batch.add(name, SPECIAL)
    for got, name in zip(batch.run(kiln, "--target", target), expected, strict=True):
        np.testing.assert_allclose(got, expected[name], 1e-6, 1e-37, err_msg=name)


def test_arithmetic_broadcasts_and_mixes_types(kiln):
    batch, x, y = Batch(18, free_size=N), normal(3, N), normal(N)
    whole, divisors = (x * 20).astype(np.int32), np.int32([[3], [-4], [7]])
    for name in ("Min", "Max", "Sum", "Mean"):
        batch.add(name, x, y, normal(3, 1))
    batch.add("GreaterOrEqual", x, y)
    batch.add("Where", y > 0, x, normal(3, 1))
    batch.add("Mod", whole, divisors)
    batch.add("Mod", whole, divisors, fmod=1)
    batch.add("Pow", x, divisors)
    batch.add("Pow", whole, np.int64([[0], [1], [3]]))
    batch.add("Pow", np.abs(x), y.astype(np.float16))
    batch.add("Pow", x, Weight(np.float32([[[2]]])))
    batch.check(kiln, bound=BOUND, n=[0, 1, 8, N])


def test_common_exponents_call_no_library(kiln):
    def calls_library(*exponents):
        batch, x = Batch(15), np.abs(normal(N))
        for exponent in exponents:
            batch.add("Pow", x, Weight(exponent))
        artifact = kiln.verify(batch.model, inputs=batch.inputs(), emit="c")
        return any(b"powf" in text for text in artifact.contents.values())

    assert not calls_library(np.float32(2), np.int64(3), np.float32(0.5))
    assert calls_library(np.float32(0.7))


def test_broadcasts_before_opset_7(kiln):
    batch, x, y = Batch(6), np.abs(normal(2, 3, 3)), normal(3)
    batch.add("Greater", x, y, broadcast=1, axis=1)
    batch.add("Pow", x, y, broadcast=1, axis=1)
    batch.add("PRelu", -x, y)
    batch.compare(batch.run(kiln), [x > y[:, None], x ** y[:, None], -x * y[:, None]], BOUND)


REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def test_reductions(kiln):
    batch, x = Batch(18, free_size=N), np.abs(normal(3, N, 18)) + 0.25
    for index, name in enumerate(REDUCTIONS):
        axes = Weight([[1], [0, -1], [-2, 0]][index % 3])
        batch.add(f"Reduce{name}", x, axes, keepdims=index % 2)
    batch.add("ReduceMean", x)
    batch.add("ReduceSum", x, noop_with_empty_axes=1)
    batch.add("ReduceMean", (x * 9).astype(np.int32), Weight([1]))
    batch.check(kiln, bound=BOUND, n=[1, 17, N])


def test_reductions_of_nothing_and_of_infinities(kiln):
    batch, empty = Batch(20), normal(2, 0)
    cases = {"Sum": 0, "Prod": 1, "Max": -np.inf, "Min": np.inf, "LogSumExp": -np.inf}
    for name in cases:
        batch.add(f"Reduce{name}", empty, Weight([1]), keepdims=0)
    extremes = np.float32([[-np.inf, -np.inf], [np.inf, 0], [1000, 1000]])
    batch.add("ReduceLogSumExp", extremes, Weight([1]), keepdims=0)
    expected = [np.float32([value] * 2) for value in cases.values()]
    batch.compare(batch.run(kiln), [*expected, np.logaddexp(*extremes.T)], BOUND)


def test_positions_and_running_sums(kiln):
    batch, x = Batch(12, free_size=N), np.round(normal(3, N, 4))
    for last in (0, 1):
        batch.add("ArgMax", x, axis=1, select_last_index=last, keepdims=last)
        batch.add("CumSum", x, Weight(np.int32(1)), exclusive=last, reverse=1)
    batch.add("ArgMin", x.astype(np.int32), axis=-1)
    batch.add("CumSum", x.astype(np.int64), np.int64(-2), exclusive=1)
    batch.add("Hardmax", x, axis=1)
    batch.add("LogSoftmax", x, axis=1)
    batch.add("ReduceSum", x, axes=[0, 2])
    batch.check(kiln, bound=BOUND, n=[1, 5, N])


def test_nan_wins_a_position(kiln):
    batch = Batch(13)
    batch.add("ArgMax", SPECIAL, keepdims=0)
    batch.add("ArgMin", SPECIAL, keepdims=0)
    assert batch.run(kiln) == batch.evaluate(kiln) == [np.argmax(SPECIAL), np.argmin(SPECIAL)]


def test_running_sum_along_no_axis_fails_the_run(kiln):
    model = parse("(float[2,3] x, int32 axis) => (float[2,3] y) { y = CumSum(x, axis) }")
    inputs = {"x": normal(2, 3), "axis": np.int32(2)}
    assert "index" in kiln.failed_run(kiln.compile(model), inputs)


def channel_vectors(count, *shape):
    return [Weight(np.abs(normal(*shape, seed=seed)) + 0.1) for seed in range(count)]


def test_normalizations(kiln):
    batch, x = Batch(23, free_size=N), normal(2, 6, N, 3) + 2
    batch.add("BatchNormalization", x, *channel_vectors(4, 6))
    batch.add("BatchNormalization", x, *channel_vectors(4, 6), training_mode=1, outputs=3)
    batch.add("InstanceNormalization", x, *channel_vectors(2, 6))
    batch.add("GroupNormalization", x, *channel_vectors(2, 6), num_groups=2)
    batch.add("LayerNormalization", x, normal(N, 3), normal(N, 3, seed=1), axis=2, outputs=3)
    batch.add("RMSNormalization", x, normal(3))
    batch.add("MeanVarianceNormalization", x)
    batch.add("LRN", x, size=5, alpha=0.5)
    batch.add("LRN", x, size=15, alpha=0.5, beta=0.6)
    batch.check(kiln, n=[4, N])


def test_older_normalizations(kiln):
    x, batch = normal(2, 4, 5), Batch(7)
    batch.add("BatchNormalization", x, *channel_vectors(4, 4, 5), spatial=0)
    batch.add("LpNormalization", x, axis=1, p=1)
    batch.add("LpNormalization", 0 * x)
    batch.check(kiln, bound=BOUND)

    batch, (scale, bias) = Batch(18), normal(2, 2)
    batch.add("GroupNormalization", x, scale, bias, num_groups=2)
    groups = x.reshape(2, 2, 10)
    groups = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    batch.compare(
        batch.run(kiln), [(groups * scale[:, None] + bias[:, None]).reshape(x.shape)], BOUND
    )


def test_omitted_statistics_do_not_ask_for_training(kiln):
    batch = Batch(9)
    batch.add("BatchNormalization", (2, 4, 5), *channel_vectors(4, 4))
    expected = run_onnxruntime(batch.model, batch.inputs())  # which crashes on the omitted outputs
    batch.model.graph.node[0].output.extend(["", "", "", ""])
    batch.compare(batch.run(kiln), expected)


def test_half_precision_keeps_each_output_type(kiln):
    batch, x = Batch(17), normal(2, 4, 9)
    halves = [Weight(vector.values.astype(np.float16)) for vector in channel_vectors(4, 4)]
    batch.add("BatchNormalization", x, *halves)
    batch.add("Sigmoid", x.astype(np.float16))
    expected = run_reference(batch.model, batch.inputs())
    batch.add("LayerNormalization", x.astype(np.float16), np.ones(9, np.float16), outputs=2)
    *actual, normalized, mean = batch.run(kiln)
    assert (normalized.dtype, mean.dtype) == (np.float16, np.float32)
    del batch.model.graph.output[-2:]
    batch.compare(actual, expected, 2e-3)


def test_dropout_that_drops_nothing(kiln):
    batch, x = Batch(13), normal(N)
    batch.add("Dropout", x, np.float32(0.5), Weight(False), outputs=2)
    batch.add("Dropout", x, Weight(np.float32(0)), Weight(True))
    batch.check(kiln, bound=BOUND)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Dropout(x, half, yes)", "at random"),
        ("Cast<to=8>(x)", "string"),
        ("Cast<to=99>(x)", "99 isn't an element type"),
        ("BitCast<to=7>(x)", "differ in width"),
        ("ReduceSum(x, twice)", "named twice"),
        ("ArgMax(empty)", "axis 0 is empty"),
        ("LRN<size=0>(x)", "size is 0, but must be from 1 to"),
        ("LpNormalization<p=3>(x)", "must be 1 or 2"),
        ("GroupNormalization<num_groups=2>(x, half, half)", "3 channels can't form 2 groups"),
        ("BatchNormalization(x, x, x, x, x)", "should have the shape [3]"),
        ("QuantizeLinear(x, x)", "should have the shape [3]"),
        ("QuantizeLinear<block_size=-1>(x, x)", "a block can't have -1"),
    ],
)
def test_refusals(kiln, node, message):
    weights = {"half": np.float32(0.5), "yes": True, "twice": [1, -1], "empty": normal(0)}
    model = parse(f"(float[2,3] x) => (float[2,3] y) {{ y = {node} }}", 26, **weights)
    assert message in kiln.refusal(model)
