"""Users' composites and relations, the resolver, and what the key makes of libraries."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness.libraries import HEADER, calling, kernel_count, library, save_library
from harness.models import normal, parse
from harness.reference import assert_close

MANUAL = Path(__file__).parents[2] / "docs" / "libraries.md"
EXAMPLES = "\n".join(re.findall(r"```kiln\n(.*?)```", MANUAL.read_text(), re.DOTALL))
FUSED = '<domain: "acme", opset_import: ["": 18], fused: 1>\n'
X = normal(4, 24)


def layer_norm(gamma):
    return calling(f"""(float16[3,4,24] x, float16[{gamma}] gamma) => (float16[3,4,24] y) {{
        [norm] y = acme.LayerNorm <epsilon = 0.01> (x, gamma) }}""")


def test_layer_normalization_of_the_manual_is_one_kernel(kiln):
    artifact = kiln.compile(layer_norm("length"), "--lib", save_library(kiln, EXAMPLES))
    assert kernel_count(artifact) == 1
    x, gamma = normal(3, 4, 24).astype(np.float16), normal(24).astype(np.float16)
    centered = x - x.mean(-1, keepdims=True)
    y = centered / np.sqrt((centered * centered).mean(-1, keepdims=True) + np.float16(0.01)) * gamma
    assert_close(kiln.run(artifact, {"x": x, "gamma": gamma}), [y], 2e-3)


def test_violation_shows_the_node_the_types_and_the_line(kiln):
    path = save_library(kiln, EXAMPLES)
    assert kiln.refusal(layer_norm(23), "--lib", path) == (
        "error: node 0 'norm' (LayerNorm): gamma needs one entry for each of the 24 channels\n"
        "  'gamma' has 23 elements on axis 0, but n is 24\n"
        "  the relation says: gamma: T[n]\n"
        "  with gamma = float16[23], T = float16, n = 24\n"
        f"  at {path}, line 5, column 5\n"
        "  input 0 'x': float16[3,4,24]\n"
        "  input 1 'gamma': float16[23]\n"
    )


SPREAD = """Spread (x) => (y) {
    axes = Constant <value_ints = [-1]> ()
    top = ReduceMax(x, axes)  gap = Sub(top, x)  root = Sqrt(gap)
    total = ReduceSum(root, axes)  wave = Sin(x)  y = Mul(wave, total) }"""


@pytest.mark.parametrize("header", [HEADER, FUSED], ids=["plain", "marked"])
@pytest.mark.parametrize("rows", ["n=4", "n=1..5000"])
def test_two_reductions_of_no_known_pattern_are_one_kernel(kiln, header, rows):
    model = calling("(float[n,24] x) => (float[n,24] y) { y = acme.Spread(x) }")
    artifact = kiln.compile(model, *library(kiln, header + SPREAD), "--dim", rows)
    assert kernel_count(artifact) == 1
    total = np.sqrt(X.max(-1, keepdims=True) - X).sum(-1, keepdims=True)
    assert_close(kiln.run(artifact, {"x": X}), [np.sin(X) * total])


def test_marked_composite_repeats_work_to_stay_one_kernel(kiln):
    model = calling("(float[4,24] x, float[24] g) => (float[4,24] y) { y = acme.Gate(x, g) }")
    gate = "Gate (x, g) => (y) { s = Sigmoid(g)  y = Mul(x, s) }"
    plain, marked = (kiln.compile(model, *library(kiln, h + gate)) for h in (HEADER, FUSED))
    assert plain.report["key"] != marked.report["key"]
    assert kernel_count(marked) == 1
    assert_close(kiln.run(marked, {"x": X, "g": X[0]}), [X / (1 + np.exp(-X[0]))])


def test_mark_that_cannot_be_honoured_is_a_warning(kiln, tmp_path):
    model = calling("(float[4,24] x) => (float[4,3] y) { [best] y = acme.Best(x) }")
    best = "Best (x) => (y) { k = Constant <value_ints = [3]> ()  e = Exp(x)  y, at = TopK(e, k) }"
    flags = library(kiln, FUSED + best)
    result = kiln("compile", kiln.save(model), *flags, "--emit=c", "-o", tmp_path / "out")
    assert re.search(r"warning: node 0 'best' \(Best\).*fused.*\d+ kernels", result.stderr)


def test_composites_nest_deeply(kiln):
    chain = [
        f"F{i} (a) => (b) where {{ same_type(a, b) }} {{ t = acme.F{i + 1}(a)  b = Neg(t) }}"
        for i in range(301)
    ]
    flags = library(kiln, *chain, "F301 (a) => (b) { b[i...] = 2 * a[i...] }")
    model = calling("() => (float[4,24] y) { y = acme.F0(x) }", x=X)
    assert_close(kiln.run(kiln.compile(model, *flags), {}), [-2 * X])


# Relations.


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


def test_typed_attribute_without_a_default_is_required(kiln):
    model = calling("(float[2] x) => (float[2] y) { y = acme.AddScalar(x) }")
    assert "lacks the attribute 'amount'" in kiln.refusal(
        model, "--lib", save_library(kiln, EXAMPLES)
    )


@pytest.mark.parametrize("body", ["y = Neg(a)", "y[i] = -a[i]"])
def test_condition_on_a_bounded_dimension_is_checked_in_the_run(kiln, tmp_path, body):
    model, *flags = related(kiln, "a: T[n]  require n % 3 == 0", "float[n] a", body)
    artifact = kiln.compile(model, *flags, "--dim=n=1..30")
    assert_close(kiln.run(artifact, {"a": X[0]}), [-X[0]])
    inputs = kiln.save_inputs({"a": X[0, :7]})
    assert "these sizes" in kiln("run", artifact.path, *inputs, "-o", tmp_path, status=1).stderr


def test_marks_name_the_generators_lines_innermost_first(kiln):
    flags = library(
        kiln,
        f'@"ops.py":3 {HEADER} Outer (x) => (y) {{ @"ops.py":5 y = acme.Inner(x) }}',
        'Inner (x) => (y) where { @"ops.py":9 x: T[n] } { @"ops.py":11 y[i] = x[i + 1] }',
    )
    for shape, line in (("2,2", 9), ("2", 11)):
        model = calling(f"(float[{shape}] x) => (float[] y) {{ y = acme.Outer(x) }}")
        message = kiln.refusal(model, *flags)
        assert re.findall(r"\n  at (.*)", message)[:2] == [f"ops.py:{line}", "ops.py:5"]


# The resolver and the key.

SCALE = "(float[4,24] x) => (float[4,24] y) { y = acme.Scale(x) }"


def scale(factor, header=""):
    return f'<domain: "acme"{header}> Scale (x) => (y) {{ y[i...] = {factor} * x[i...] }}'


def graph_hash(kiln, model, *flags):
    return kiln("hash", kiln.save(model), *flags).stdout


def test_first_library_wins_in_concurrent_requests(start_daemon, connect):
    kiln = connect(start_daemon("--workers", "2"))
    twice, thrice = library(kiln, scale(2)), library(kiln, scale(3))
    model = kiln.save(calling(SCALE))
    orders = [(2, twice + thrice), (3, thrice + twice)] * 4
    with ThreadPoolExecutor(len(orders)) as pool:
        artifacts = list(pool.map(lambda order: kiln.compile(model, *order[1]), orders))
    for (factor, _), artifact in zip(orders, artifacts, strict=True):
        assert_close(kiln.run(artifact, {"x": X}), [factor * X])
    assert len({artifact.report["key"] for artifact in artifacts}) == 2
    assert "unknown operator 'Scale'" in kiln.refusal(model)


def test_change_to_an_unused_definition_is_a_hit(kiln):
    model = calling(SCALE)
    first = kiln.compile(model, *library(kiln, scale(5), "Idle (x) => (y) { y = Relu(x) }"))
    flags = library(kiln, "Idle (x) => (y) { y = Frobnicate(x) }", scale(5))
    second = kiln.compile(model, *flags, *library(kiln, scale(7)))
    assert (second.report["cache"], second.report["key"]) == ("hit", first.report["key"])
    assert kiln.compile(model, *flags, *library(kiln, scale(7))).report["uploaded_bytes"] == 0


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff# A comment.\r\n" + text.replace("    ", "\t").replace("\n", " #\r\n"),
        lambda text: text.replace("gamma needs", "it takes").replace("x: T[r", '@"a.py":1 x: T[r'),
    ],
    ids=["byte-order mark", "windows line ends", "comments", "messages and marks"],
)
def test_the_way_a_library_was_saved_changes_no_key(kiln, save):
    paths = [save_library(kiln, EXAMPLES), save_library(kiln, save(EXAMPLES), "other.txt")]
    first, second = (kiln.compile(layer_norm(24), "--lib", path, emit="c") for path in paths)
    assert (second.report["cache"], second.report["key"]) == ("hit", first.report["key"])


def test_every_part_of_a_used_definition_is_in_the_hash(kiln):
    edits = [
        ("+ amount", "- amount"),
        ("= Sqrt", "= Abs"),
        ("(float16, float)", "(float16)"),
        (", fused: 1", ""),
    ]
    texts = [EXAMPLES, *(EXAMPLES.replace(old, new) for old, new in edits)]
    hashes = {graph_hash(kiln, layer_norm(24), "--lib", save_library(kiln, text)) for text in texts}
    assert len(hashes) == len(texts)


def test_model_comes_before_libraries_and_they_before_builtins(kiln):
    model = calling(SCALE)
    own = onnx.parser.parse_function(HEADER + "Scale (x) => (y) { y = Relu(x) }")
    model.functions.append(own)
    flags = library(kiln, scale(2), '<opset_import: ["": 18]> Relu (x) => (y) { y = Abs(x) }')
    plain = parse("(float[4,24] x) => (float[4,24] y) { y = Abs(x) }")
    assert graph_hash(kiln, model, *flags) == graph_hash(kiln, plain)


def test_versions_and_overloads(kiln):
    flags = library(
        kiln, scale(2, ", version: 2"), scale(4, ", version: 4"), scale(9, ', overload: "big"')
    )
    for model, factor in [
        (calling(SCALE, 2), 2),
        (calling(SCALE, 3), 2),
        (calling(SCALE, 7), 4),
        (calling(SCALE.replace("Scale", "Scale:big"), 1), 9),
    ]:
        alone = library(kiln, scale(factor))
        assert graph_hash(kiln, model, *flags) == graph_hash(kiln, calling(SCALE), *alone)
    message = kiln.refusal(calling(SCALE, 1), *flags)
    assert re.search("has acme::Scale, version 2.*imported for its domain is 1", message, re.DOTALL)


def test_missing_definition_shows_the_chain_of_calls(kiln):
    flags = library(
        kiln, "Scale (x) => (y) { y = acme.Step(x) }", "Step (x) => (y) { y = acme.Gone(x) }"
    )
    assert re.search(
        r"unknown operator 'Gone' in domain 'acme'\n.*--lib.*\n  at .*line 4, column 19\n"
        r"  inside node 0 \(Step\)\n  at .*line 2, column 20\n  inside node 0 \(Scale\)",
        kiln.refusal(calling(SCALE), *flags),
    )


def doubling(length):
    body = "{{ t = acme.F{0}(x)  y = acme.F{0}(t) }}"
    calls = [f"F{i} (x) => (y) {body.format(i + 1)}" for i in range(length)]
    return ["Scale (x) => (y) { y = acme.F0(x) }", *calls, f"F{length} (x) => (y) {{ y = Neg(x) }}"]


@pytest.mark.parametrize(
    ("definitions", "message"),
    [
        (
            ["Scale (x) => (y) { y = acme.Back(x) }", "Back (x) => (y) { y = acme.Scale(x) }"],
            r"calls itself\n  at \S+ line 4, column 19\n  inside node 0 \(Back\)\n  at \S+ line 2",
        ),
        (doubling(60), r"more than \d+ nodes.*\n  at \S+ line \d+, column \d+\n  inside"),
        ([scale(1), scale(2)], "defined twice.*line 2, column 18"),
        (["Scale (x) => (y) { y = Neg(z) }"], "'z' is used, but nothing defines it.*column 20"),
        (
            ["Scale (x) => (y) { y[i] = x[i] + }"],
            "line 2, column 34: expected an expression, but found '}'",
        ),
        (["Scale (x) => (y) { y[i + 1] = 0 }"], "line 2, column 22: expected an index"),
        (["Scale (x) => (y) { y[i, i] = 0 }"], "line 2, column 25: this index is named twice"),
        (["Scale (x) => (y) { y[i] = 0  z = Neg(x) }"], r"line 2, column 32: expected '\['"),
        (["Scale (x) => (y) where { x: T[] } {}"], r"line 2, column 30: write T for a scalar"),
        (
            ["Scale (x) => (y) where { alike(x, y) } {}"],
            "line 2, column 26: .*same_type, broadcast",
        ),
        (["Scale (x) => (y) where { reduce(x, y) } {}"], r"expected reduce\(x, y, axes, keep\)"),
        (['Scale (x) => (y) where { require 1 else "a } {}'], "column 41: .*never ends"),
        (["Scale <a: real> (x) => (y) {}"], "line 2, column 11: expected a kind of attribute"),
        (["Scale (x) => (y) { y[] = " + "(" * 9999], "line 2, column .*nested too deep"),
        (["Scale (x) => (y) { y[] = " + "-" * 9999], "line 2, column .*nested too deep"),
        (["Scale (x) => (y) { y[] = " + "1 + " * 9999], "line 2, column .*too long"),
        (["Scale (x) => (y) { y[] = " + "1 < (" * 40 + "1" + ") < 1" * 40], "column .*too long"),
    ],
    ids=lambda value: value[-40:] if isinstance(value, str) else "",
)
def test_bad_library_is_refused_with_line_and_column(kiln, definitions, message):
    stderr = kiln.refusal(calling(SCALE), *library(kiln, *definitions))
    assert re.search(message, stderr, re.DOTALL)
    assert "ops.kiln, line" in stderr


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "ops.kiln': it is empty"),
        (EXAMPLES.encode("utf-16"), "ops.kiln': it is text in UTF-16"),
        (calling(SCALE).SerializeToString()[:-3], "ops.kiln': the file is damaged"),
    ],
    ids=["empty", "utf-16", "truncated"],
)
def test_file_that_is_no_library_is_named(kiln, contents, message):
    assert message in kiln.refusal(calling(SCALE), "--lib", save_library(kiln, contents))
