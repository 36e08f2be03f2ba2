"""`kiln link` and `kiln resolve`, judged by ONNX's checker and ONNX Runtime."""

import math
import re

import numpy as np
import onnx
import pytest

from harness.libraries import EXAMPLES, HEADER, calling, library, save_library
from harness.models import normal, parse, random_inputs
from harness.reference import assert_close, run_onnxruntime
from harness.rpc import Code, Rpc, describe, start

X = normal(4, 6)

BLOCK = """Block <slope: float = 0.25> (x) => (y) where { same_type(x, y) } {
    t = acme.Leak <alpha = @slope> (x)  y = Add(t, x) }"""
LEAK = "Leak <alpha: float> (x) => (y) { y = LeakyRelu <alpha = @alpha> (x) }"
IDLE = "Idle (x) => (y) { y = Neg(x) }"


def graph(body, **arguments):
    return calling(f"(float[4,6] x) => (float[4,6] y) {{ {body} }}", **arguments)


def link(kiln, model, *flags):
    """Return the linked model, which has passed the checker, and the warnings."""
    result = kiln("link", kiln.save(model), *flags, "-o", "linked.onnx")
    linked = onnx.load(kiln.folder / "linked.onnx")
    onnx.checker.check_model(linked, full_check=True)
    return linked, result.stderr


def refusal(kiln, model, *flags):
    message = kiln("link", kiln.save(model), *flags, "-o", "none.onnx", status=1).stderr
    assert not (kiln.folder / "none.onnx").exists()
    return message


def names(model):
    return sorted(f"{function.domain}::{function.name}" for function in model.functions)


def leak(x, alpha):
    return np.where(x < 0, np.float32(alpha) * x, x)


def test_linked_model_has_just_what_it_needs_and_runs_anywhere(kiln):
    model = graph("t = acme.Block(x)  y = acme.Block <slope = 2.0> (t)")
    model.functions.append(onnx.parser.parse_function(HEADER + "Own (x) => (y) { y = Abs(x) }"))
    model.doc_string = "kept"
    flags = library(kiln, BLOCK, IDLE) + library(kiln, LEAK)
    linked, warnings = link(kiln, model, *flags)
    assert (names(linked), warnings) == (["acme::Block", "acme::Leak"], "")
    assert (linked.graph, linked.doc_string) == (model.graph, "kept")
    t = leak(X, 0.25) + X
    assert_close(run_onnxruntime(linked, {"x": X}), [leak(t, 2) + t])
    assert_close(kiln.run(kiln.compile(linked), {"x": X}), [leak(t, 2) + t])
    assert kiln.graph_hash(linked) == kiln.graph_hash(model, *flags)


def test_calls_in_subgraphs_are_linked(kiln):
    model = calling("""(bool c, float[4,6] x) => (float[4,6] y) { y = If(c) <
        then_branch = t () => (float[4,6] p) { p = acme.Block(x) },
        else_branch = e () => (float[4,6] q) { q = acme.Idle(x) }> }""")
    linked, _ = link(kiln, model, *library(kiln, BLOCK, LEAK, IDLE))
    assert_close(run_onnxruntime(linked, {"c": np.array(False), "x": X}), [-X])


def test_excluded_operator_stays_a_call(kiln):
    model, flags = graph("y = acme.Block(x)"), library(kiln, BLOCK)
    message = refusal(kiln, model, *flags)
    assert re.search(r"unknown operator 'Leak'.*inside node 0 \(Block\)", message, re.DOTALL)
    linked, warnings = link(kiln, model, *flags, "--exclude=acme::Leak", "--exclude=acme::Leek")
    assert names(linked) == ["acme::Block"]
    assert warnings == "warning: 'acme::Leek' is excluded, but nothing calls it\n"
    assert names(link(kiln, model, *flags, "--exclude", "acme::Block")[0]) == []
    kiln("link", kiln.save(model), "--exclude=Leak", "-o", "none.onnx", status=2)


def test_tensor_expression_stays_a_call_with_a_warning(kiln):
    model = calling("(float[4,6] x, float[6] g) => (float[4,6] y) { y = acme.LayerNorm(x, g) }")
    flags = ["--lib", save_library(kiln, EXAMPLES)]
    linked, warnings = link(kiln, model, *flags)
    assert names(linked) == ["acme::LayerNorm"]
    assert re.match("warning: acme::AddScalar is a tensor expression.* stays a call", warnings)
    assert kiln.graph_hash(linked, *flags) == kiln.graph_hash(model, *flags)


STANDARD = {
    "Celu": "<alpha = 2.0> (x)",
    "Elu": "(x)",
    "HardSigmoid": "<beta = 0.1> (x)",
    "HardSwish": "(x)",
    "LeakyRelu": "<alpha = 0.3> (x)",
    "LogSoftmax": "(x)",
    "Mish": "(x)",
    "PRelu": "(x, w)",
    "ReduceL1": "(x)",
    "ReduceLogSum": "<keepdims = 0> (size, axes)",
    "ReduceSumSquare": "(x, axes)",
    "Relu": "(x)",
    "Selu": "(x)",
    "Softmax": "<axis = 0> (x)",
    "Softplus": "(x)",
    "Softsign": "(x)",
    "Swish": "<alpha = 1.5> (x)",
    "ThresholdedRelu": "<alpha = 0.5> (x)",
    "GreaterOrEqual": "(x, size)",
    "LessOrEqual": "(x, w)",
}


def test_standard_operators_as_functions(kiln):
    types = {name: "bool" if "Equal" in name else "float" for name in STANDARD}
    ranks = {name: "[?]" if name == "ReduceLogSum" else "[?,?]" for name in STANDARD}
    outputs = ", ".join(f"{types[name]}{ranks[name]} {name}" for name in STANDARD)
    nodes = "  ".join(f"{name} = {name} {call}" for name, call in STANDARD.items())
    text = f"(float[4,6] x) => ({outputs}) {{ size = Abs(x)  {nodes} }}"
    model = parse(text, 24, w=normal(6), axes=np.int64([1]))
    expected = run_onnxruntime(model, {"x": 3 * X})
    linked, _ = link(kiln, model, "--standard")
    assert names(linked) == sorted(f"::{name}" for name in STANDARD)
    assert_close(run_onnxruntime(linked, {"x": 3 * X}), expected)
    # ONNX Runtime prefers its own operators, but kiln computes with the model's functions.
    assert_close(kiln.run(kiln.compile(linked), {"x": 3 * X}), expected)
    assert names(link(kiln, model)[0]) == []


def test_definition_that_hides_a_standard_operator_keeps_its_meaning(kiln):
    flags = library(kiln, '<opset_import: ["": 18]> Relu (x) => (y) { y = Neg(x) }')
    linked, _ = link(kiln, graph("y = Relu(x)"), *flags)
    assert_close(run_onnxruntime(linked, {"x": X}), [-X])


def test_two_versions_of_one_operator(kiln):
    flags = library(
        kiln,
        '<domain: "acme", version: 1, opset_import: ["": 18]> F (x) => (y) { y = Neg(x) }',
        """<domain: "acme", version: 2, opset_import: ["": 18, "acme": 1]>
           F (x) => (y) { t = acme.F(x)  y = Exp(t) }""",
    )
    linked, _ = link(kiln, graph("y = acme.F(x)", version=2), *flags)
    assert_close(run_onnxruntime(linked, {"x": X}), [np.exp(-X)])


def test_overloads_get_names_of_their_own(kiln):
    other = '<domain: "acme", overload: "o", opset_import: ["": 18]> Idle (x) => (y) { y = Exp(x) }'
    model = graph("t = acme.Idle(x)  y = acme.Idle:o(t)")
    linked, _ = link(kiln, model, *library(kiln, IDLE, other))
    assert names(linked) == ["acme::Idle", "acme::Idle_2"]
    assert_close(run_onnxruntime(linked, {"x": X}), [np.exp(-X)])


def test_outputs_that_are_left_out_repeated_or_inputs(kiln):
    flags = library(kiln, "F (x) => (x, e, e, n) { e = Exp(x)  n = Neg(x) }")
    linked, _ = link(kiln, graph("a, b, c = acme.F(x)  y = Sum(a, b, c)"), *flags)
    assert_close(run_onnxruntime(linked, {"x": X}), [X + 2 * np.exp(X)])


def test_function_without_an_opset_is_told_how_to_import_one(kiln):
    flags = library(kiln, '<domain: "acme"> F (x) => (y) { y = Neg(x) }')
    assert 'header, as in opset_import: ["": 21]' in refusal(kiln, graph("y = acme.F(x)"), *flags)


def test_model_and_library_of_different_opsets_get_the_newer(kiln):
    model = graph(
        """m = ReduceMean <axes = [1]> (x)  a, b = Split <axis = 1> (x)
           c = Concat <axis = 1> (b, a)  d = Sub(c, m)  y = acme.Old(d)""",
        opset=13,
    )
    old = """<domain: "acme", opset_import: ["": 11, "acme": 1]> Old (x) => (y) {
        u = Unsqueeze <axes = [0]> (x)  s = Softmax <axis = -1> (u)  t = Squeeze <axes = [0]> (s)
        y = acme.New(t) }"""
    new = '<domain: "acme", opset_import: ["": 20]> New (x) => (y) { y = Gelu(x) }'
    flags = library(kiln, old, new)
    linked, _ = link(kiln, model, *flags)
    powers = np.exp(np.roll(X, 3, axis=1) - X.mean(1, keepdims=True))
    t = powers / powers.sum(1, keepdims=True)
    expected = [np.float32(t / 2 * (1 + np.vectorize(math.erf)(t / math.sqrt(2))))]
    assert_close(run_onnxruntime(linked, {"x": X}), expected)
    assert_close(kiln.run(kiln.compile(model, *flags), {"x": X}), expected)
    flags = library(kiln, old.replace("axis = -1", "axis = 1"), new)
    message = refusal(kiln, model, *flags)
    assert re.search("Softmax.*written for opset 11, and differs in opset 20", message)


def test_attribute_that_becomes_an_input_may_be_left_out(kiln):
    flags = library(
        kiln,
        """<domain: "acme", opset_import: ["": 11]> Center <k> (x) => (y) {
           m = ReduceMean <axes: ints = @k> (x)  y = Sub(x, m) }""",
        "Outer <j> (x) => (y) { y = acme.Center <k: ints = @j> (x) }",
    )
    for attribute, axis in (("", None), ("<j = [1]>", 1)):
        linked, _ = link(kiln, graph(f"y = acme.Outer {attribute} (x)"), *flags)
        assert_close(run_onnxruntime(linked, {"x": X}), [X - X.mean(axis, keepdims=True)])
    mixed = graph("t = acme.Center <k = [1]> (x)  y = acme.Outer(t)")
    assert "only some calls" in refusal(kiln, mixed, *flags)


def test_text_model_and_external_data_become_one_binary_file(kiln, tmp_path):
    model = calling(
        "(float[4,6] x) => (float[4,90000] y) { t = acme.Idle(x)  y = MatMul(t, w) }",
        w=normal(6, 90000),
    )
    (tmp_path / "source").mkdir()
    onnx.save(model, tmp_path / "source" / "m.onnx", save_as_external_data=True)
    (tmp_path / "source" / "m.txt").write_text(onnx.printer.to_text(model))
    for name in ("m.onnx", "m.txt"):
        linked, _ = link(kiln, tmp_path / "source" / name, *library(kiln, IDLE))
        assert_close(run_onnxruntime(linked, {"x": X}), [-X @ normal(6, 90000)])


def test_recursion_is_refused(kiln):
    flags = library(kiln, "F (x) => (y) { y = acme.F(x) }")
    assert "calls itself" in refusal(kiln, graph("y = acme.F(x)"), *flags)


def test_output_never_replaces_an_input(kiln):
    model, flags = kiln.save(graph("y = acme.Idle(x)")), library(kiln, IDLE)
    [tensor] = kiln.save_inputs({"x": X})
    for arguments in (
        ["link", model, *flags, "-o", flags[1]],
        ["convert", model, "-o", model],
        ["analyze", model, *flags, "-o", model],
        ["profile", model, *flags, tensor, "-o", tensor],
    ):
        assert "would overwrite the input" in kiln(*arguments, status=2).stderr


def test_one_flag_takes_several_libraries_in_order(kiln):
    model = graph("y = acme.Idle(x)")
    first, second = library(kiln, IDLE), library(kiln, IDLE.replace("Neg", "Exp"))
    linked, _ = link(kiln, model, *library(kiln, LEAK), first[1], *second)
    assert_close(run_onnxruntime(linked, {"x": X}), [-X])
    assert kiln("hash", *first, kiln.save(model)).stdout == kiln("hash", "linked.onnx").stdout


def test_resolve_shows_who_won_and_whom_it_hides(kiln):
    relu = '<opset_import: ["": 18]> Relu (x) => (y) { y = Abs(x) }'
    first, second = library(kiln, LEAK, relu), library(kiln, BLOCK, LEAK, IDLE)
    model = graph("a = acme.Block(x)  b = Relu(a)  y = Add(a, b)")
    table = kiln("resolve", kiln.save(model), *first, *second).stdout
    mine, base = str(first[1]), str(second[1])
    assert [line.split() for line in table.splitlines()] == [
        ["operator", "opset", "nodes", "from", "version", "hides"],
        ["acme::Block", "1", "1", base],
        ["ai.onnx::Relu", "18", "1", mine, "built-in"],
        ["ai.onnx::Add", "18", "2", "built-in", "7"],
        ["acme::Leak", "1", "1", mine, base],
        ["ai.onnx::Abs", "18", "1", "built-in", "6"],
        ["ai.onnx::LeakyRelu", "18", "1", "built-in", "6"],
    ]


def test_any_grpc_client_links_resolves_and_converts(daemon):
    def ask(method, *files, **options):
        described = [describe(contents, role, "same name") for role, contents in files]
        contents = [contents for _, contents in files]
        answer = (
            Rpc(daemon)
            .open(start(*described, **options), contents=contents, method=method)
            .finish()
        )
        return answer, b"".join(chunk.data for chunk in answer.all("chunk"))

    model = calling(
        "(float[4,6] x) => (float[4,n] y) { t = acme.Idle(x)  y = MatMul(t, w) }",
        w=normal(6, 250000),
    )
    first, second = (
        ("LIBRARY", (HEADER + IDLE.replace("Neg", op)).encode()) for op in ("Abs", "Neg")
    )
    files = [first, ("MODEL", model.SerializeToString()), second]
    linked = onnx.load_from_string(ask("Link", *files)[1])  # more than a message may hold
    assert (linked.graph, linked.functions[0].node[0].op_type) == (model.graph, "Abs")
    assert b"acme::Idle\t1\t1\tsame name\t\tsame name\n" in ask("Resolve", *files)[1]
    assert b"y = Neg(x)" in ask("Convert", second, form="text")[1]
    for (answer, _), message in [
        (ask("Link", *files, dim="n=1"), "unknown option 'dim'"),
        (ask("Link", first), "needs one model file"),
        (ask("Convert", *files), "takes one library"),
        (ask("Convert", first, form="json"), "binary or text, not 'json'"),
    ]:
        assert answer.code == Code.INVALID_ARGUMENT
        assert message in answer.errors


# What other tools export. tests/suite/custom_operators.sh does the same with the tools themselves.


def test_any_model_is_a_library_of_its_functions(kiln):
    """As ONNX Script writes them: with named nodes, constants as nodes, and a function's main."""
    text = """<ir_version: 10, opset_import: ["": 18, "acme": 1]>
        main (float[N] x) => (float[N] y) { y = acme.Selu(x) }
        <domain: "acme", opset_import: ["": 18]>
        Selu <gamma, alpha: float = 1.5> (X) => (return_val) {
            [n0] const = Constant <value: tensor = int64 const {0}> ()
            [n1] zero = CastLike(const, X)
            [n2] alpha = Constant <value_float: float = @alpha> ()
            [n3] gamma = Constant <value_float: float = @gamma> ()
            [n4] tmp = Exp(X)  [n5] tmp_0 = Mul(alpha, tmp)  [n6] low = Sub(tmp_0, alpha)
            [n7] is_low = LessOrEqual(X, zero)  [n8] tmp_1 = Where(is_low, low, X)
            [n9] return_val = Mul(gamma, tmp_1)
        }"""
    exported, model = onnx.parser.parse_model(text), graph("y = acme.Selu <gamma = 2.0> (x)")
    sources = [text, exported.SerializeToString(), exported.functions[0].SerializeToString()]
    flags = [["--lib", save_library(kiln, source)] for source in sources]
    expected = [2 * np.where(X > 0, X, 1.5 * np.expm1(X))]
    assert_close(kiln.run(kiln.compile(model, *flags[1]), {"x": X}), expected)
    assert len({kiln.graph_hash(model, *each) for each in flags}) == 1
    for each in flags:
        assert_close(run_onnxruntime(link(kiln, model, *each)[0], {"x": X}), expected)


@pytest.mark.parametrize("ir_version", [7, 10])
def test_exported_model_with_a_custom_operator_needs_its_library(kiln, ir_version):
    """As PyTorch writes it: a bare node in a domain of its own, between standard ones."""
    model = graph(
        'h = Gemm <transB = 1> (x, w, b)  ["/Leak"] t = acme.Leak <alpha = 0.5> (h)  y = Tanh(t)',
        opset=17,
        w=normal(6, 6),
        b=normal(6),
    )
    model.ir_version = ir_version
    assert "'/Leak' (Leak): unknown operator 'Leak' in domain 'acme'" in kiln.refusal(model)
    inputs, flags = random_inputs(model), library(kiln, LEAK)
    expected = [np.tanh(leak(inputs["x"] @ normal(6, 6).T + normal(6), 0.5))]
    assert_close(kiln.run(kiln.compile(model, *flags), inputs), expected)
    assert_close(run_onnxruntime(link(kiln, model, *flags)[0], inputs), expected)
