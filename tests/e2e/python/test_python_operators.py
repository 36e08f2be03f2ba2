"""Operators that are defined in Python: composites, tensor expressions and their relations."""

import linecache
from collections.abc import Sequence

import numpy as np
import pytest

import kiln
import kiln.lang as kl
from harness.libraries import calling
from harness.models import normal
from harness.reference import assert_close
from kiln.lang import op

T, rows, n, m, k = kl.symbols("T rows n m k")


@kl.expression("acme")
def AddScalar(x, *, amount: float):
    return kl.compute(lambda *i: x[i] + amount)


@kl.composite("acme", fused=True)
def LayerNorm(x, gamma, *, epsilon: float = 1e-5):
    """Normalize the "last" axis."""
    kl.expect(x, T, [*rows, n])
    kl.expect(gamma, T, [n], f"gamma needs one entry for each of the {n} channels")
    kl.among(T, [np.float16, np.float32])
    centered = x - op.ReduceMean(x, [-1])
    variance = op.ReduceMean(centered * centered, [-1])
    y = centered / op.Sqrt(AddScalar(variance, amount=epsilon)) * gamma
    kl.same_type(x, y)
    return y


@kl.expression("acme")
def CausalFilter(x, taps):
    kl.expect(x, T, [m, n])
    kl.expect(taps, T, [k])
    kl.require(k <= n, "{k} taps are too many for {n} samples")
    return kl.compute(
        lambda r, i: kl.sum(lambda j: kl.where(i >= j, x[r, i - j] * taps[j], 0), k), [m, n]
    )


def model(graph):
    return calling(graph, opset=21)


def kernels(artifact):
    return artifact.kernels_compiled + artifact.kernels_reused


def source_of(place):
    assert place.file == __file__
    return linecache.getline(*place).strip()


def normalization(gamma):
    return model(
        f"(float16[3,5,64] x, float16[{gamma}] g) => (float16[] y) {{ y = acme.LayerNorm(x, g) }}"
    )


def test_layer_normalization_is_one_kernel_and_infers_gamma():
    artifact = kiln.compile(normalization("length"), libs=LayerNorm)
    assert kernels(artifact) == 1
    loaded = artifact.load()
    assert loaded.inputs[1].shape == (64,)
    x, gamma = normal(3, 5, 64).astype(np.float16), normal(64).astype(np.float16)
    wide = x.astype(np.float64)
    expected = (wide - wide.mean(-1, keepdims=True)) / np.sqrt(wide.var(-1, keepdims=True) + 1e-5)
    assert_close([loaded(x, gamma)], [(expected * gamma).astype(np.float16)], 3e-3)


def test_wrong_gamma_is_refused_in_the_authors_words_at_the_authors_line():
    with pytest.raises(kiln.RefusedError, match="one entry for each of the 64 channels") as refusal:
        kiln.compile(normalization(63), libs=LayerNorm)
    place = refusal.value.diagnostics[0].places[0]
    assert source_of(place).startswith("kl.expect(gamma")
    assert f'File "{__file__}", line {place.line}\n    kl.expect(gamma' in str(refusal.value)
    assert "float16[63]" in str(refusal.value)


def test_two_reductions_of_no_known_pattern_are_one_kernel():
    @kl.composite("acme", fused=True)
    def Odd(x):
        lifted = abs(x - op.ReduceMin(x, [1]))
        return op.Sin(lifted) / (1 + op.ReduceSum(lifted * x, [1]) ** 2)

    artifact = kiln.compile(model("(float[7,50] x) => (float[] y) { y = acme.Odd(x) }"), libs=Odd)
    x = normal(7, 50)
    lifted = x - x.min(1, keepdims=True)
    expected = np.sin(lifted) / (1 + (lifted * x).sum(1, keepdims=True) ** 2)
    assert_close([artifact.load()(x)], [expected])
    assert kernels(artifact) == 1


def test_tensor_expression_matches_numpy_and_fuses_with_a_relu():
    graph = "(float[b,40] x, float[5] t) => (float[] y) { f = acme.CausalFilter(x, t) y = Relu(f) }"
    artifact = kiln.compile(model(graph), libs=CausalFilter, dims={"b": (1, 9)})
    x, taps = normal(3, 40), normal(5)
    expected = np.maximum([np.convolve(row, taps)[:40] for row in x], 0)
    assert_close([artifact.load()(x, taps)], [expected])
    assert kernels(artifact) == 1
    with pytest.raises(kiln.RefusedError, match="5 taps are too many for 3 samples"):
        CausalFilter(normal(2, 3), taps)


def test_matmul_as_an_expression_gets_the_built_in_kernel(start_daemon):
    @kl.expression("acme")
    def Product(a, b):
        return kl.compute(lambda i, j: kl.sum(lambda d: a[i, d] * b[d, j]))

    server, w, x = start_daemon().address, normal(96, 128), normal(48, 96)
    for name in ("MatMul", "acme.Product"):
        source = model(f"(float[48,96] x, float[96,128] w) => (float[] y) {{ y = {name}(x, w) }}")
        artifact = kiln.compile(source, bind={"w": w}, libs=Product, server=server)
        assert_close([artifact.load()(x)], [x @ w])
    assert (artifact.kernels_compiled, artifact.kernels_reused) == (0, 1)


def test_access_out_of_bounds_points_at_its_line():
    @kl.expression("acme")
    def Differences(x):
        return kl.compute(lambda i: x[i + 1] - x[i])

    with pytest.raises(kiln.RefusedError) as refusal:
        Differences(normal(4))
    assert "x[i + 1]" in source_of(refusal.value.diagnostics[0].places[0])


def test_fault_in_a_nested_call_shows_each_line():
    @kl.composite("acme")
    def Inner(a, b):
        return a @ b

    @kl.composite("acme")
    def Outer(x):
        return Inner(x, x)

    with pytest.raises(kiln.RefusedError, match="MatMul") as refusal:
        Outer(normal(2, 3))
    lines = list(map(source_of, refusal.value.diagnostics[0].places))
    assert lines == ["return a @ b", "return Inner(x, x)"]


def test_constants_attributes_and_sizes_in_a_composite():
    @kl.composite("acme")
    def Mixed(x, *, scale=2.0, axes: Sequence[int] = (0,), count: int = 2, to: int = np.float32):
        kl.expect(x, None, [..., m, n])
        scaled = (0.1 - x) * (scale + 1) / n**0.5 + np.arange(6.0)
        folded = op.Reshape(scaled, [m * count, n // count, -1])
        largest, positions = op.TopK(x, [count])
        chosen = op.Where((x > 0) & (x != 1), x, -n % 4)
        summed = op.Cast(op.ReduceSum(x, axes, keepdims=False), to=to)
        return folded, largest, positions, chosen, summed, op.Clip(x, None, axes[0]), x

    x = normal(4, 6).astype(np.float64)
    order = np.argsort(-x)[:, :3]
    expected = [
        ((0.1 - x) * 1.5 / 6**0.5 + np.arange(6)).reshape(12, 2, 1),
        np.take_along_axis(x, order, 1),
        order,
        np.where(x > 0, x, 2),
        x.sum(1).astype(np.float32),
        np.minimum(x, 1),
        x,
    ]
    assert_close(Mixed(x, scale=0.5, axes=[1], count=3), expected, 1e-12)


def test_real_number_is_never_truncated_to_a_tensors_integers():
    @kl.composite("acme")
    def Half(x):
        return x * 0.5 + op.CastLike(op.Where(x > 2, 1.0, 0), x)

    assert Half(np.float16([1, 3])).tolist() == [0.5, 2.5]
    with pytest.raises(kiln.RefusedError, match="real number meets a tensor of int64") as refusal:
        Half(np.int64([1, 3]))
    assert "x * 0.5" in source_of(*refusal.value.diagnostics[0].places)


def test_number_to_the_power_of_a_tensor_has_the_tensors_type():
    power = kl.composite("acme", "Power")(lambda x: 2**x)(np.float16([-1, 3]))
    assert (power.dtype, power.tolist()) == (np.float16, [0.5, 8])


def test_scalars_keep_pythons_meaning():
    def formula(x, i, where):
        steps = (i - 3) // 2 - (i - (5 - i)) % 3 * -(i + 1)
        return (
            where(~(i < 2) & ((i > 4) == (i % 2 == 0)) | (i == 0), -(x**2), 2 - (x - 1)) + steps / 4
        )

    @kl.expression("acme")
    def Formula(x):
        return kl.compute(lambda i: formula(x[i], i, kl.where))

    x = normal(9)
    assert_close([Formula(x)], [formula(x, np.arange(9), np.where).astype(np.float32)])


def test_temporaries_groups_and_several_outputs():
    @kl.expression("acme")
    def Shares(sum, *, mode: str = "plain", shifts: list[float] = (0.0, 1.0)):
        kl.expect(sum, T, [*rows, n])
        top = kl.compute(lambda *r: kl.max(lambda j: sum[*r, j]))
        shares = kl.compute(lambda *r, j: kl.exp(sum[*r, j] - top[r]) + shifts[1], [*rows, n])
        sign = kl.where(mode == "negated", -1, 1)
        whole = kl.compute(lambda: kl.cast(kl.sum(lambda *i: shares[i]) * sign, np.float64))
        return shares, whole, kl.compute(lambda j: sum[0, 0, 2 * j], [sum.size(-1) // 2])

    x = normal(2, 3, 7)
    shares = np.exp(x - x.max(-1, keepdims=True)) + 1
    expected = [shares, np.array(-shares.sum(), np.float64), x[0, 0, :6:2]]
    assert_close(Shares(x, mode="negated"), expected)


def test_relation_fixes_an_input_from_another_and_reuses_the_named_ones():
    @kl.composite("acme")
    def Gate(pairs, weights, mask):
        kl.expect(pairs, T, [m, 2 * n])
        kl.expect(weights, T, [n])
        kl.expect(mask, np.bool_, [])
        left, right = op.Split(pairs, axis=1, num_outputs=2, outputs=2)
        product = op.Where(mask, left * right, left) * weights
        kl.broadcast(weights, product, product)
        kl.reduce(product, total := op.ReduceSum(product, [0], keepdims=0), [0])
        return product, total

    graph = (
        "(float[3,w] p, float[4] v, bool c) => (float[] a, float[] b) { a, b = acme.Gate(p, v, c) }"
    )
    assert kiln.compile(model(graph), libs=Gate).load().inputs[0].shape == (3, 8)


def test_logic_takes_boolean_elements_and_refuses_integers():
    @kl.expression("acme")
    def Without(x, y):
        return kl.compute(lambda i: x[i] & ~y[i])

    x, y = np.array([1, 2, 0], np.int32), np.array([2, 0, 0], np.int32)
    assert Without(x != 0, y != 0).tolist() == [False, True, False]
    with pytest.raises(kiln.RefusedError, match="a number for a condition"):
        Without(x, y)


def branching(x, *, alpha: float):
    return x if alpha > 0 else -x


def doubling(x):
    def element(i):
        value = x[i]
        for _ in range(64):
            value = value * value
        return value

    return kl.compute(element)


@pytest.mark.parametrize(
    ("decorator", "function", "message"),
    [
        (kl.composite, branching, "'alpha > 0' has no value yet"),
        (kl.composite, lambda x: x or -x, "use op.Where"),
        (kl.composite, lambda x: x[0], "can't index"),
        (kl.composite, lambda x: None, "must return a tensor"),
        (kl.composite, lambda x, alpha=1.0: x, r"put a \* in front"),
        (kl.composite, lambda x, *, alpha: x, "'alpha' needs a type"),
        (kl.composite, lambda *xs: xs, r"the parameter '\*xs'"),
        (kl.composite, lambda x: op.Elu(x, alfa=1), "no attribute 'alfa'; it has alpha"),
        (kl.composite, lambda x: op.Softmax(x, axis=0.5), "expected int, not 0.5"),
        (kl.composite, lambda x, *, a=1: op.Elu(x, alpha=a), "is float, but 'a' is int"),
        (kl.composite, lambda x: x * n, "an earlier expect"),
        (kl.composite, lambda x: kl.expect(-x, T) + 1, "'neg' is neither"),
        (
            kl.composite,
            lambda n: kl.expect(n, T, [kl.Symbol("n")]),
            "both a symbol and a parameter",
        ),
        (kl.composite, lambda x: kl.compute(lambda: 0), "under @expression"),
        (kl.expression, lambda x: op.Relu(x), "under @composite"),
        (kl.expression, lambda x: x + 1, "computes with elements"),
        (kl.expression, lambda x: kl.compute(lambda i: kl.exp(x)), "give it its indices"),
        (kl.expression, lambda x: kl.compute(lambda i: x[i], [2, 3]), "2 sizes don't fit"),
        (kl.expression, lambda x: kl.compute(lambda i: kl.where(0 < i < 2, 1, 0)), "to combine"),
        (kl.expression, lambda x: kl.compute(lambda i: x[i] & 3), "not the bits of '3'"),
        (kl.expression, lambda x: kl.compute(lambda i: x[~i]), "not the bits of 'i'"),
        (kl.expression, doubling, "more than 100000 terms"),
    ],
)
def test_mistakes_are_named_where_the_operator_is_defined(decorator, function, message):
    with pytest.raises((TypeError, kiln.UsageError), match=message):
        decorator("acme", "Faulty")(function)
