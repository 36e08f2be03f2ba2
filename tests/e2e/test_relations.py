"""Type relations: what they infer, in both directions, and what they refuse."""

import re

import pytest

from harness.libraries import calling, library
from harness.models import normal
from harness.reference import assert_close

X = normal(4, 24)


def related(kiln, relation, inputs, body="y = Identity(a)", output="float[]", call=""):
    """Return the arguments of `kiln` for one call of F, whose inputs are a, b and so on."""
    names = ", ".join(re.findall(r" (\w)\b(?:,|$)", inputs))
    model = calling(f"({inputs}) => ({output} y) {{ y = acme.F {call} ({names}) }}")
    attributes = '<k: int = 2, axes: ints = [1], alpha: float = 0.1, mode: string = "up">'
    definition = f"F {attributes} (a, b, c) => (y) where {{ {relation} }} {{ {body} }}"
    return kiln.save(model), *library(kiln, definition)


def inferred(kiln, tmp_path, arguments):
    """Return the sizes that the header gives the inputs."""
    kiln("compile", *arguments, "--emit=c", "-o", tmp_path / "out")
    header = (tmp_path / "out" / "model.h").read_text()
    return [
        list(map(int, shape.split(",")))
        for shape in re.findall(r"INPUT_\d_SHAPE +\{(.*)\}", header)
    ]


@pytest.mark.parametrize(
    ("relation", "inputs", "shapes"),
    [
        ("a: T[..., n]  b: T[n]", "float[2,5] a, float[?] b", [[2, 5], [5]]),
        ("a: T[..., n]  b: T[n]", "float[2,?] a, float[5] b", [[2, 5], [5]]),
        ("a: T[k * n + 1]  b: T[n]", "float[?] a, float[5] b", [[11], [5]]),
        ("a: T[k * n + 1]  b: T[n]", "float[11] a, float[?] b", [[11], [5]]),
        ("a: T[m]  b: T[n]  require m == n * n", "float[?] a, float[3] b", [[9], [3]]),
        ("b: T[h, w]  a: T[h * w, k]", "float[?,?] a, float[3,4] b", [[12, 2], [3, 4]]),
        ("same_type(a, b)", "float[?,3] a, float[2,?] b", [[2, 3], [2, 3]]),
        ("broadcast(a, b, y)", "float[2,3] a, float[?] b", [[2, 3], [3]]),
        ("reduce(a, b, axes, 0)", "float[2,3,?] a, float[?,4] b", [[2, 3, 4], [2, 4]]),
        (
            "a: T[s...]  b: ?[t...]  reduce(s, t, [0, -1], 1)",
            "float[2,?,4] a, bool[1,3,1] b",
            [[2, 3, 4], [1, 3, 1]],
        ),
        (
            "a: T[front..., n, back...]  b: T[n]  require len(front) == k - 1",
            "float[2,3,4] a, float[?] b",
            [[2, 3, 4], [3]],
        ),
    ],
)
def test_relation_fixes_a_dimension_from_another_input(kiln, tmp_path, relation, inputs, shapes):
    assert inferred(kiln, tmp_path, related(kiln, relation, inputs)) == shapes


@pytest.mark.parametrize(
    ("relation", "body", "size"),
    [
        ("a: T[n]  y: T[2 * n]", "y = Concat <axis = 0> (a, a)", 3),
        ("a: T[2 * n]  y: T[n]", "y[i] = a[2 * i] + a[2 * i + 1]", 12),
        ("a: T[n + k]  y: T[n]", "y[i] = a[i + k]", 8),
    ],
)
def test_relation_fixes_a_dimension_from_the_output(kiln, tmp_path, relation, body, size):
    arguments = related(kiln, relation, "float[?] a", body, output="float[6]")
    assert inferred(kiln, tmp_path, arguments) == [[size]]


def test_relation_fixes_a_dimension_from_what_uses_the_output(kiln, tmp_path):
    model = calling(
        "(float[2,n] x) => (float[] y) { t = acme.Halve(x)  y = MatMul(t, w) }", w=normal(6, 3)
    )
    halve = "Halve (x) => (y) where { x: T[b, 2 * n]  y: T[b, n] } { y[i, j] = x[i, j + n] }"
    assert inferred(kiln, tmp_path, (kiln.save(model), *library(kiln, halve))) == [[2, 12]]


def test_stale_output_shape_refuses_nothing(kiln):
    arguments = related(kiln, "same_type(a, y)", "float[n] a", output="float[1]")
    kiln("check", *arguments, "--dim=n=7")


@pytest.mark.parametrize(
    ("relation", "inputs", "call", "message"),
    [
        (
            "a: T[n]  b: T[n]",
            "float[2] a, double[2] b",
            "",
            "'b' has elements of double, but should have float",
        ),
        ("a: T[n, ..., 3]", "float[2] a", "", "'a' has 1 axes, but should have at least 2"),
        ("a: T[2 * n]", "float[5] a", "", r"'a' has 5 elements on axis 0, but 2 \* n is 4"),
        ("a: T[n + 9]", "float[5] a", "", "n would be -4"),
        ("a: T[...]  T in (integer, double)", "float[2] a", "", "it doesn't take float"),
        (
            "a: T[n]  y: T[n + 1]",
            "float[2] a",
            "",
            r"'y' has 2 elements on axis 0, but n \+ 1 is 3",
        ),
        ("y: int32[...]", "float[2] a", "", "'y' has elements of float, but should have int32"),
        ("broadcast(a, b, y)", "float[2] a, float[3] b", "", "don't broadcast"),
        (
            "reduce(a, y, axes, 1)",
            "float[2,3] a",
            "",
            r"'y' has the shape \[2,3\], but should have \[2,1\]",
        ),
        (
            'a: T[n]  require n % k == 0 else "{n} rows, {k} groups, {a}, {no}"',
            "float[4] a",
            "<k = 3>",
            r"4 rows, 3 groups, float\[4\], \{no\}\n",
        ),
        (
            "require 0 < alpha <= 0.1",
            "float[2] a",
            "<alpha = 0.2>",
            "doesn't hold.*with alpha = 0.2",
        ),
        ('require mode in ("up", "down")', "float[2] a", '<mode = "left">', "with mode = left"),
        ("require rank(a) == 2 or size(a, -1) > 2", "float[2] a", "", "doesn't hold"),
        ("a: T[n]  require m > n", "float[2] a, float b, float c", "", "can't be decided"),
        ("z: T[n]", "float[2] a", "", "'z' is no input or output"),
        ("a: n[n]", "float[2] a", "", "'n' is an element type, not a"),
        ("", "float[2] a", "<k = 1.5>", "'k' should be an integer, but is a float"),
        ("", "float[2] a", "<alhpa = 1.5>", "no attribute 'alhpa'\n  it has k, axes, alpha, mode"),
    ],
)
def test_violation_is_refused(kiln, relation, inputs, call, message):
    stderr = kiln("check", *related(kiln, relation, inputs, call=call), status=1).stderr
    assert re.search(message, stderr, re.DOTALL)
    assert re.search(r"at \S+ops.kiln, line 2, column \d+", stderr)


def test_defaults_and_omitted_inputs_satisfy_a_relation(kiln):
    relation = 'a: T[n]  b: T[n]  c: U[m]  require m > n  require 0 < alpha <= 0.1 and mode != "x"'
    kiln("check", *related(kiln, relation, "float[2] a"))


@pytest.mark.parametrize("body", ["y = Neg(a)", "y[i] = -a[i]"])
def test_condition_on_a_bounded_dimension_is_checked_in_the_run(kiln, body):
    model, *flags = related(kiln, "a: T[n]  require n % 3 == 0", "float[n] a", body)
    artifact = kiln.compile(model, *flags, "--dim=n=1..30")
    assert_close(kiln.run(artifact, {"a": X[0]}), [-X[0]])
    assert "these sizes" in kiln.failed_run(artifact, {"a": X[0, :7]})
