"""Operators in index notation: their values against NumPy's, their kernels and their bounds."""

import re

import numpy as np
import onnx
import pytest

from harness.libraries import calling, library
from harness.models import normal, type_code
from harness.reference import assert_close

X, Y, V = normal(5, 19), normal(5, 19, seed=1), normal(19)
A, B = normal(2, 7, 9), normal(9, 21)
IMAGE, FILTERS = normal(2, 3, 8, 9), normal(4, 3, 3, 2)
INTEGERS = np.arange(-9, 10, dtype=np.int32)
PICKS = np.int64([3, -1, 18, 19, 0, 400])
BYTES = np.uint8([0, 255, 7, 128])
ROW, COLUMN = np.indices(X.shape)


def convolved(image, filters):
    patches = np.lib.stride_tricks.sliding_window_view(image, filters.shape[2:], (2, 3))
    return np.einsum("nchwrs,ocrs->nohw", patches, filters)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


# The statements, the inputs a, b and so on, and y.
CASES = {
    "broadcast": ("y[i...] = a[i...] * b[i...] - 1", [V, X], V * X - 1),
    "transpose": ("y[j, i] = a[i, j]", [X], X.T),
    "outer": ("y[i, j] = abs(a[i] - b[j])", [V, V[:5]], abs(V[:, None] - V[:5])),
    "diagonal": ("y[i] = a[i, i]", [X], X.diagonal()),
    "stride": ("y[i < 9] = a[2 * i + 1] - a[2 * i]", [V], V[1::2] - V[:18:2]),
    "roll": ("y[i, j < 19] = a[i, (j - 3) % 19]", [X], np.roll(X, 3, 1)),
    "repeat": ("y[i < 38] = a[i // 2]", [V], V.repeat(2)),
    "pad": ("y[i < 23] = 2 <= i < 21 ? a[i - 2] : -1", [V], np.pad(V, 2, constant_values=-1)),
    "reflect": ("y[i < 23] = a[i < 19 ? i : 36 - i]", [V], np.pad(V, (0, 4), "reflect")),
    "join": ("y[i < 24] = i < 19 ? a[i] : b[i - 19]", [V, V[:5]], np.concatenate([V, V[:5]])),
    "upsample": (
        "y[i < 39] = i < 1 or i % 2 == 0 ? 0 : a[(i - 1) // 2]",
        [V],
        np.insert(V, range(20), 0),
    ),
    "guard by and": (
        "y[i] = i > 0 and a[i - 1] > a[i]",
        [V],
        np.concatenate([[False], V[:-1] > V[1:]]),
    ),
    "never chosen": ("y[i < 1] = i > 0 ? a[i - 1] : 3", [V], [3.0]),
    "mask": ("y[i, j] = j <= i ? a[i, j] : -inf", [X], np.where(COLUMN <= ROW, X, -np.inf)),
    "indices as numbers": (
        "y[i, j] = a[i, j] * (i == j) + j / 4",
        [X],
        X * (ROW == COLUMN) + COLUMN / 4,
    ),
    "functions": (
        "y[i] = sigmoid(a[i]) + pow(a[i], 2) + pow(2, a[i]) + min(a[i], 0, -a[i]) + round(a[i])",
        [V],
        1 / (1 + np.exp(-V)) + V**2 + 2**V - abs(V) + V.round(),
    ),
    "real division": ("y[i] = a[i] // 0.7 + a[i] % -0.3", [V], V // 0.7 + V % -0.3),
    "integer division": (
        "y[i] = a[i] // 4 + 10 * (a[i] % -4) + 100 * (a[i] // -3)",
        [INTEGERS],
        INTEGERS // 4 + 10 * (INTEGERS % -4) + 100 * (INTEGERS // -3),
    ),
    "conversion": ("y[i] = float(a[i]) / 2 + a[i] / 4", [INTEGERS], INTEGERS * 0.75),
    "bytes meet a large index": (
        "y[i, j < 300] = a[i] == j",
        [BYTES],
        BYTES[:, None] == np.arange(300),
    ),
    "scalar": ("y[] = sum[i...](a[i...]) * b[]", [X, V[0]], X.sum() * V[0]),
    "reductions": (
        "y[i] = max[j](a[i, j]) - min[j](a[i, j]) + prod[j < 3](a[i, j]) + sum[j < 4](1)",
        [X],
        np.ptp(X, 1) + X[:, :3].prod(1) + 4,
    ),
    "tropical product": (
        "y[n, i, j] = max[k](a[n, i, k] + b[k, j])",
        [A, B],
        (A[..., None] + B).max(2),
    ),
    "window": ("y[i, j < 17] = sum[k < 3](a[i, j + k])", [X], X[:, :-2] + X[:, 1:-1] + X[:, 2:]),
    "empty sum": ("y[i] = a[i] + sum[j < 0](a[j + 100])", [V], V),
    "count": ("y[i] = sum[j](a[i, j] > 0)", [X], (X > 0).sum(1)),
    "prefix": ("y[i, j < 19] = sum[k < j + 1](a[i, k])", [X], X.cumsum(1)),
    "nested": ("y[i] = sum[j](a[i, j] * max[k](b[k, j]))", [X, Y], X @ Y.max(0)),
    "argmax": (
        "m[i] = max[j](a[i, j])  y[i] = min[j](a[i, j] == m[i] ? j : 19)",
        [X],
        X.argmax(1),
    ),
    "softmax": (
        "m[i] = max[j](a[i, j])  e[i, j] = exp(a[i, j] - m[i])"
        "  s[i] = sum[j](e[i, j])  y[i, j] = e[i, j] / s[i]",
        [X],
        softmax(X),
    ),
    "product": ("y[n..., j] = sum[k](a[n..., k] * b[k, j])", [A, B], A @ B),
    "scaled product, transposed": (
        "y[j, n, i] = sum[k](0.5 * b[k, j] * a[n, i, k])",
        [A, B],
        (A @ B).transpose(2, 0, 1) / 2,
    ),
    "batched product": (
        "y[n, i, j] = sum[k](a[n, i, k] * a[n, j, k])",
        [A],
        A @ A.transpose(0, 2, 1),
    ),
    "matrix by vector": ("y[i] = sum[k](a[i, k] * b[k])", [X, V], X @ V),
    "convolution": (
        "y[n, o, h < 6, w < 8] = sum[c, r, s](a[n, c, h + r, w + s] * b[o, c, r, s])",
        [IMAGE, FILTERS],
        convolved(IMAGE, FILTERS),
    ),
    "padded convolution": (
        "y[n, o, h < 8, w < 8] = sum[c, r, s]("
        "(1 <= h + r < 9 ? a[n, c, h + r - 1, w + s] : 0) * b[o, c, r, s])",
        [IMAGE, FILTERS],
        convolved(np.pad(IMAGE, [(0, 0), (0, 0), (1, 1), (0, 0)]), FILTERS),
    ),
    "clamped lookup": (
        "y[i, j] = a[i, min(max(b[j], 0), 18)]",
        [X, PICKS],
        X[:, PICKS.clip(0, 18)],
    ),
    "wrapped lookup": ("y[j] = a[b[j] % 19]", [V, PICKS], V[PICKS % 19]),
    "guarded lookup": (
        "y[j] = 0 <= b[j] < 19 ? a[b[j]] : 7",
        [V, PICKS],
        np.where((PICKS >= 0) & (PICKS < 19), V[PICKS.clip(0, 18)], 7),
    ),
    "table of bytes": ("y[j] = a[b[j]]", [normal(256), BYTES], normal(256)[BYTES]),
}


def all_cases(are_constant):
    """Return one model with every case, its library, its inputs and its outputs.

    `are_constant` picks the operands that are weights, by position.
    """
    nodes, definitions, inputs, weights, expected = [], [], {}, {}, {}
    for number, (name, (body, operands, result)) in enumerate(CASES.items()):
        names = [f"{name} {at}" for at in range(len(operands))]
        definitions.append(f"Case{number} ({', '.join('ab'[: len(names)])}) => (y) {{ {body} }}")
        nodes.append(onnx.helper.make_node(f"Case{number}", names, [name], domain="acme"))
        for at, operand in enumerate(operands):
            (weights if at in are_constant else inputs)[names[at]] = np.asarray(operand)
        result = np.asarray(result)
        expected[name] = result.astype(np.float32) if result.dtype.kind == "f" else result
    model = calling("() => () {}", **weights)
    model.graph.node.extend(nodes)
    for values, tensors in ((model.graph.input, inputs), (model.graph.output, expected)):
        values.extend(
            onnx.helper.make_tensor_value_info(name, type_code(tensor.dtype), tensor.shape)
            for name, tensor in tensors.items()
        )
    return model, definitions, inputs, expected


@pytest.mark.parametrize(
    "are_constant",
    [pytest.param([], marks=pytest.mark.heavy), pytest.param([1], marks=pytest.mark.heavy), [0, 1]],
    ids=["inputs", "weights", "folded"],
)
def test_values_are_numpys(kiln, are_constant):
    model, definitions, inputs, expected = all_cases(are_constant)
    outputs = kiln.run(kiln.compile(model, *library(kiln, *definitions)), inputs)
    for output, (name, wanted) in zip(outputs, expected.items(), strict=True):
        np.testing.assert_allclose(output, wanted, 1e-4, 1e-5, err_msg=name, strict=True)


FILTER = """CausalFilter (x, taps) => (y)
where { x: T[b, n]  taps: T[k]  y: T[b, n]  require k <= n }
{ y[r, i] = sum[j < k](i >= j ? x[r, i - j] * taps[j] : 0) }"""


def filtered(x, taps):
    return np.stack([np.convolve(row, taps)[: x.shape[1]] for row in x])


@pytest.mark.parametrize(("length", "sizes"), [("n=300", [300]), ("n=5..300", [5, 300])])
def test_new_operator_fuses_with_the_relu_after_it(kiln, length, sizes):
    model = calling("""(float[3,n] x, float[5] taps) => (float[3,n] y) {
        t = acme.CausalFilter(x, taps)  y = Relu(t) }""")
    artifact = kiln.compile(model, *library(kiln, FILTER), "--dim", length)
    assert artifact.kernel_count == 1
    assert artifact.report["workspace_bytes"] == 0
    for size in sizes:
        inputs = {"x": normal(3, size), "taps": normal(5)}
        assert_close(kiln.run(artifact, inputs), [np.maximum(filtered(*inputs.values()), 0)])


@pytest.mark.parametrize("right", ["weight", "input"])
@pytest.mark.parametrize("batch", ["", "3,"])
def test_matmul_has_the_kernels_of_the_builtin(kiln, right, batch):
    """Equal kernels take equal time, which no test could assert."""
    weights = {"b": normal(96, 80)} if right == "weight" else {}
    graph = (
        f"(float[{batch}50,96] a{'' if weights else ', float[96,80] b'}) => (float[] y)"
        "{ t = %s(a, b)  y = Relu(t) }"
    )
    flags = library(kiln, "Product (a, b) => (y) { y[i..., j] = sum[k](a[i..., k] * b[k, j]) }")
    builtin = kiln.compile(calling(graph % "MatMul", **weights))
    own = kiln.compile(calling(graph % "acme.Product", **weights), *flags)
    assert own.report["kernels_compiled"] == 0
    assert own.report["kernels_reused"] == builtin.kernel_count


def test_product_of_sizes_that_the_run_chooses(kiln):
    model = calling("(float[h,m,k] a, float[h,l,n] b) => (float[] y) { y = acme.F(a, b) }")
    product = """F (a, b) => (y) where { a: T[h, m, k]  b: T[h, k, n]  y: T[h, m, n] }
        { y[g, i, j] = sum[r](a[g, i, r] * b[g, r, j]) }"""
    bounds = [f"--dim={name}=0..40" for name in "mkln"] + ["--dim=h=1..2"]
    artifact = kiln.compile(model, *library(kiln, product), *bounds)
    for h, m, k, n in [(2, 40, 33, 17), (1, 1, 1, 1), (2, 3, 0, 4), (1, 0, 5, 2)]:
        a, b = normal(h, m, k), normal(h, k, n)
        assert_close(kiln.run(artifact, {"a": a, "b": b}), [a @ b])


def test_elementwise_expression_joins_the_product_before_it(kiln):
    model = calling(
        "(float[5,19] x) => (float[5,8] y) { t = MatMul(x, w)  y = acme.Leak(t) }", w=normal(19, 8)
    )
    flags = library(kiln, "Leak (x) => (y) { y[i, j] = x[i, j] > 0 ? x[i, j] : x[i, j] / 8 }")
    artifact = kiln.compile(model, *flags)
    assert artifact.kernel_count == 1
    product = X @ normal(19, 8)
    assert_close(kiln.run(artifact, {"x": X}), [np.maximum(product, product / 8)])


def test_attributes_types_and_several_outputs(kiln):
    definition = """Mix <taps: floats, step: ints = [1, 2], mode: string = "sum", to: int = 1>
        (x) => (y, total)
        where { x: T[n]  y: T[(n - len(taps)) // step[-1] + 1]  total: to }
        {
            y[i] = mode == "sum" ? sum[k](x[i * step[1] + k] * taps[k]) : x[1000]
            total[] = to(sum[i](x[i] > 0))
        }"""
    model = calling("""(float16[19] x) => (float16[9] y, int32 total) {
        y, total = acme.Mix <taps = [0.25, 0.5, -1.0], to = 6> (x) }""")
    x = V.astype(np.float16)
    y = np.correlate(x.astype(np.float32), np.float32([0.25, 0.5, -1]))[::2].astype(np.float16)
    outputs = kiln.run(kiln.compile(model, *library(kiln, definition)), {"x": x})
    assert_close(outputs, [y, np.asarray((x > 0).sum(), np.int32)], 0)


def test_items_of_a_list_are_subscripts_if_all_are_in_bounds(kiln):
    flags = library(kiln, "Pick <at: ints> (x) => (y) { y[i] = x[at[i]] }")
    text = "(float[19] x) => (float[3] y) {{ y = acme.Pick <at = [4, 0, {}]> (x) }}"
    outputs = kiln.run(kiln.compile(calling(text.format(18)), *flags), {"x": V})
    assert_close(outputs, [V[[4, 0, 18]]], 0)
    beyond = kiln("check", kiln.save(calling(text.format(19))), *flags, status=1)
    assert "its subscript on axis 0 may be 19" in beyond.stderr


def test_expression_as_long_as_may_be(kiln):
    model = calling("() => (float[19] y) { y = acme.F(x) }", x=V)
    nested = "x[" + "min(18, " * 190 + "i" + ")" * 190 + "]"
    flags = library(kiln, f"F (x) => (y) {{ y[i < 19] = {nested}{' + x[i]' * 790} }}")
    assert_close(kiln.run(kiln.compile(model, *flags), {}), [791 * V])


def check(kiln, body, status, requirement=""):
    model = calling("(float[n] x, float[m] w, int64[4] at) => (float[] y) { y = acme.F(x, w, at) }")
    relation = f"x: T[n]  w: T[m]  {requirement}"
    flags = library(kiln, f"F (x, w, at) => (y) where {{ {relation} }}\n{{\n  {body}\n}}")
    return kiln("check", kiln.save(model), *flags, "--dim=n=4..64", "--dim=m=1..8", status=status)


@pytest.mark.parametrize(
    ("body", "requirement"),
    [
        ("y[i < n - m + 1] = sum[k < m](x[i + k] * w[k])", ""),
        ("y[i < n // 2] = max[k < 2](x[2 * i + k])", ""),
        ("y[i < (n + 2) // 3] = max[k < 3](3 * i + k < n ? x[3 * i + k] : -inf)", ""),
        ("y[i < n] = x[n - 1 - i] + x[3]", ""),
        ("y[i < m] = x[i]", "require m <= n"),
        ("y[i < n * m] = x[i // m] * w[i % m]", ""),
        ("y[i < n // m, j < m] = x[i * m + j]", ""),
        ("y[i < n + m] = i < n ? x[i] : w[i - n]", ""),
        ("y[i < n] = i == 0 or i == n - 1 ? 0 : x[i - 1] + x[i + 1]", ""),
        ("y[i < n] = sum[k < i](x[i - k - 1])", ""),
        ("y[i < 2 * n - 1] = x[abs(i - n + 1)]", ""),
        ("y[i] = x[at[i] < 0 or at[i] >= n ? 0 : at[i]]", ""),
    ],
)
def test_access_is_proved_for_every_size(kiln, body, requirement):
    check(kiln, body, 0, requirement)


@pytest.mark.parametrize(
    ("body", "access"),
    [
        ("y[i < n] = x[i + 1]", "x[i + 1]"),
        ("y[i < n] = x[i - 1]", "x[i - 1]"),
        ("y[i < n] = x[4]", "x[4]"),
        ("y[i < m] = x[i]", "x[i]"),
        ("y[i < n - m + 2] = sum[k < m](x[i + k] * w[k])", "x[i + k]"),
        ("y[i < (n + 1) // 2] = x[2 * i + 1]", "x[2 * i + 1]"),
        ("y[i < n] = i > 0 ? 0 : x[i - 1]", "x[i - 1]"),
        ("y[i < n] = i > 0 or i < 2 ? x[i - 1] : 0", "x[i - 1]"),
        ("y[i < n] = x[i] > 0 ? x[i + 1] : 0", "x[i + 1]"),
        ("y[i < n] = sum[k < i + 2](x[k])", "x[k]"),
        ("y[i] = x[at[i]]", "x[at[i]]"),
        ("y[i] = 0 <= at[0] < n ? x[at[i]] : 0", "x[at[i]]"),
        ("y[i] = x[min(max(at[i], 0), n)]", "x[min(max(at[i], 0), n)]"),
    ],
)
def test_access_that_may_be_out_of_bounds_is_refused(kiln, body, access):
    message = check(kiln, body, 1).stderr
    assert f"{access} may be out of bounds" in message
    assert f"ops.kiln, line 4, column {3 + body.index(access)}\n" in message


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y[i] = x[i] + ghost", "'ghost' is no index.*column 17"),
        ("y[i] = z[i]", "nothing gives the index 'i' an extent"),
        ("y[i < 2] = y[i]", "'y' is no input"),
        ("y[i] = x[i, 0]", "has 2 subscripts, but 'x' has 1 axes"),
        ("y[i] = x[i] + x", "'x' needs subscripts"),
        ("y[i < n / 2] = 1", "is a real number.*use //"),
        ("y[i < 2] = x[i / 1]", "is a real number.*use //"),
        ("y[i < 2] = x[i % 0]", "divides by zero"),
        ("y[i < -1] = 0", "the extent of 'i' is -1"),
        ("y[i] = x[i] + at[0]", "element types differ: float and int64"),
        ("y[i] = frob(x[i])", "no function 'frob'"),
        ("y[] = mean[i](x[i])", "no reduction 'mean'"),
        ('y[i] = x[i] + "a"', "a string can only be compared"),
        ("t[i] = x[i]", "no statement defines the output 'y'"),
        ("x[i] = w[i]", "'x' is defined already"),
        ("y[i] = x[i]  y[i] = x[i]", "'y' is defined already.*column 16"),
    ],
)
def test_fault_in_an_expression_has_its_place(kiln, body, message):
    stderr = check(kiln, body, 1).stderr
    assert re.search(message, stderr, re.DOTALL)
    assert "ops.kiln, line 4" in stderr
