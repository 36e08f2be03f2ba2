"""Libraries, resolvers and linking, from Python."""

import json
from collections import ChainMap
from types import MappingProxyType

import numpy as np
import onnx
import onnx.parser
import pytest

import kiln
import kiln.lang as kl
from harness.build import execute
from harness.libraries import calling
from harness.reference import assert_close, run_onnxruntime
from kiln.lang import op

X = np.float32([-1, 2])
CALLS_OUTER = calling("(float[2] x) => (float[2] y) { y = acme.Outer(x) }", opset=21)


def adding(amount, name="Inner", **header):
    return kl.composite("acme", name, **header)(lambda x: x + amount)


Inner = adding(1.5)


@kl.composite("acme")
def Outer(x):
    return op.Relu(Inner(x)) * 2


NEGATION = onnx.parser.parse_function(
    '<domain: "other", opset_import: ["": 21]> Negation (x) => (y) { y = Neg(x) }'
)


def result(model=CALLS_OUTER, **options):
    return kiln.compile(model, **options).load()(X).tolist()


def test_library_holds_what_its_operators_call_and_nothing_else():
    adding(3, "Unrelated")
    assert [key.name for key in kiln.Library(Outer) if key.domain == "acme"] == ["Outer", "Inner"]
    assert kiln.Library(Outer)["acme", "Inner"] is Inner
    with pytest.raises(kiln.RefusedError, match="unknown operator 'Outer'"):
        kiln.compile(CALLS_OUTER)
    with pytest.raises(kiln.UsageError, match="two definitions of acme::Inner"):
        kiln.Library(Outer, adding(2))


@pytest.mark.parametrize("name", ["ops.kiln", "ops.onnx"])
def test_saved_library_serves_the_command(build, daemon, tmp_path, name):
    kiln.Library(Outer).save(tmp_path / name)
    onnx.save(CALLS_OUTER, tmp_path / "m.onnx")
    flags = ("-o", "m.so", "--lib", name, "--json", "--server", daemon.address)
    report = json.loads(execute(build.kiln, "compile", "m.onnx", *flags, cwd=tmp_path).stdout)
    assert report["key"] == kiln.compile(CALLS_OUTER, libs=Outer).key
    assert kiln.load(tmp_path / "m.so")(X).tolist() == [1, 7]
    assert (tmp_path / name).read_bytes().startswith(b"@") == (name == "ops.kiln")


def test_first_library_wins():
    assert result(libs=[adding(10), Outer]) == [18, 24]
    assert result(libs=[Outer, adding(10)]) == [1, 7]
    assert result(libs=[kiln.Library(), {"acme::Inner": NEGATION}, str(Outer).encode()]) == [2, 0]
    rows = {row.operator: row for row in kiln.resolve(CALLS_OUTER, libs=[adding(10), Outer])}
    assert (rows["acme::Inner"]["from"], rows["acme::Inner"].hides) == ("libs[0]", "libs[1]")
    assert rows["ai.onnx::Relu"].nodes == 1


def test_any_mapping_is_a_resolver():
    assert result(resolver=kiln.Library(Outer)) == [1, 7]
    assert result(resolver=MappingProxyType({("acme", "Outer"): NEGATION})) == [1, -2]
    assert result(resolver=ChainMap({"acme::Inner": NEGATION}, {"acme::Outer": Outer})) == [2, 0]
    assert result(resolver={"acme::Outer": Outer, "::Relu": NEGATION}) == [-1, -7]
    with pytest.raises(kiln.UsageError, match="domain::Name"):
        result(resolver={3: Outer})
    with pytest.raises(TypeError, match="not to an operator"):
        result(resolver={"acme::Outer": np.negative})


def test_versions_and_overloads():
    resolver = {
        ("acme", "F", 1): adding(1),
        ("acme", "F", 3): NEGATION,
        ("acme", "F", 1, "fast"): adding(5),
    }
    graph = "(float[2] x) => (float[2] y) { a = acme.F(x) y = acme.F:fast(a) }"
    assert result(calling(graph, version=2), resolver=resolver) == [5, 8]
    assert result(calling(graph, version=3), resolver=resolver) == [6, 3]
    old, new = adding(1, version=1), adding(2, version=2)
    with pytest.raises(kiln.UsageError, match="would get version 2 of acme::Inner"):
        kiln.Library(kl.composite("acme", "Both")(lambda x: new(old(x))))


def test_linked_model_runs_in_onnx_runtime():
    linked = kiln.link(CALLS_OUTER, libs=[Outer, adding(3, "Unused")])
    onnx.checker.check_model(linked, full_check=True)
    assert {f.name for f in linked.functions if f.domain == "acme"} == {"Outer", "Inner"}
    assert_close(run_onnxruntime(linked, {"x": X}), [np.float32([1, 7])])
    partial = kiln.link(CALLS_OUTER, libs=Outer, exclude="acme::Inner", standard=True)
    assert {function.name for function in partial.functions} == {"Outer", "Relu"}


def test_tensor_expression_stays_a_call_with_a_warning():
    double = kl.expression("acme", "Inner")(lambda x: kl.compute(lambda i: 2 * x[i]))
    with pytest.warns(kiln.CompileWarning, match="Inner"):
        linked = kiln.link(CALLS_OUTER, libs=[double, Outer])
    assert [function.name for function in linked.functions] == ["Outer"]
