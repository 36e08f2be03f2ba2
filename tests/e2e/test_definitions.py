"""Users' composites, the resolver, and what the key makes of libraries."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from harness.libraries import (
    EXAMPLES,
    HEADER,
    calling,
    library,
    save_library,
)
from harness.models import normal, parse
from harness.reference import assert_close
from harness.toolchain import build_shared_object

FUSED = '<domain: "acme", opset_import: ["": 18], fused: 1>\n'
X = normal(4, 24)


def layer_norm(gamma):
    return calling(f"""(float16[3,4,24] x, float16[{gamma}] gamma) => (float16[3,4,24] y) {{
        [norm] y = acme.LayerNorm <epsilon = 0.01> (x, gamma) }}""")


def test_layer_normalization_of_the_manual_is_one_kernel(kiln):
    artifact = kiln.compile(layer_norm("length"), "--lib", save_library(kiln, EXAMPLES))
    assert artifact.kernel_count == 1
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
    assert artifact.kernel_count == 1
    total = np.sqrt(X.max(-1, keepdims=True) - X).sum(-1, keepdims=True)
    assert_close(kiln.run(artifact, {"x": X}), [np.sin(X) * total])


def test_microcontroller_stages_only_what_is_marked(kiln):
    model = calling("(float[4,24] x) => (float[4,24] y) { y = acme.Spread(x) }")
    plain, marked = (
        kiln.compile(model, *library(kiln, header + SPREAD), "--target=cortex-m4", emit="c")
        for header in (HEADER, FUSED)
    )
    assert plain.contents["model.c"].count(b"static int kernel_") == 3
    assert marked.contents["model.c"].count(b"static int kernel_") == 1
    built = build_shared_object(marked.header, kiln.folder / "marked.so", flags=[])
    total = np.sqrt(X.max(-1, keepdims=True) - X).sum(-1, keepdims=True)
    assert_close(kiln.run(built, {"x": X}), [np.sin(X) * total])


def test_marked_composite_repeats_work_to_stay_one_kernel(kiln):
    model = calling("(float[4,24] x, float[24] g) => (float[4,24] y) { y = acme.Gate(x, g) }")
    gate = "Gate (x, g) => (y) { s = Sigmoid(g)  y = Mul(x, s) }"
    plain, marked = (kiln.compile(model, *library(kiln, h + gate)) for h in (HEADER, FUSED))
    assert plain.report["key"] != marked.report["key"]
    assert (plain.kernel_count, marked.kernel_count) == (2, 1)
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


# The resolver and the key.

SCALE = "(float[4,24] x) => (float[4,24] y) { y = acme.Scale(x) }"


def scale(factor, header=""):
    return f'<domain: "acme"{header}> Scale (x) => (y) {{ y[i...] = {factor} * x[i...] }}'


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
    assert save(EXAMPLES) != EXAMPLES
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
    hashes = {kiln.graph_hash(layer_norm(24), "--lib", save_library(kiln, text)) for text in texts}
    assert len(hashes) == len(texts)


def test_model_comes_before_libraries_and_they_before_builtins(kiln):
    model = calling(SCALE)
    own = onnx.parser.parse_function(HEADER + "Scale (x) => (y) { y = Relu(x) }")
    model.functions.append(own)
    flags = library(kiln, scale(2), '<opset_import: ["": 18]> Relu (x) => (y) { y = Abs(x) }')
    plain = parse("(float[4,24] x) => (float[4,24] y) { y = Abs(x) }")
    assert kiln.graph_hash(model, *flags) == kiln.graph_hash(plain)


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
        assert kiln.graph_hash(model, *flags) == kiln.graph_hash(calling(SCALE), *alone)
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
        (
            ['<metadata_props: ["kiln": "", "kiln.layout": "NHWC"]> Scale (x) => (y) {}'],
            "doesn't know its metadata 'kiln.layout'",
        ),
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


def test_typed_attribute_without_a_default_is_required(kiln):
    model = calling("(float[2] x) => (float[2] y) { y = acme.AddScalar(x) }")
    assert "lacks the attribute 'amount'" in kiln.refusal(
        model, "--lib", save_library(kiln, EXAMPLES)
    )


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


def test_definitions_inside_a_loop(kiln):
    model = calling(
        """(int64 count, float[4,24] x) => (float[4,24] y) { y = Loop(count, , x) <
            body = b (int64 i, bool c, float[4,24] v) => (bool d, float[4,24] w) {
                d = Identity(c)  t = acme.Twice(v)  w = acme.AddScalar <amount = 1.0> (t) }> }"""
    )
    artifact = kiln.compile(model, "--lib", save_library(kiln, EXAMPLES))
    assert_close(kiln.run(artifact, {"count": np.int64(3), "x": X}), [8 * X + 7])
