"""A model's own functions."""

import re

import numpy as np
import onnx
import pytest

from harness.models import normal
from harness.reference import assert_close


def with_functions(body, *functions):
    """Build a model of x and y, with functions in the domain `f`. One may start with `NAME:`."""
    opsets = 'opset_import: ["": 18, "f": 1]'
    text = f"<ir_version: 10, {opsets}> main (float[2,3] x) => (float[2,3] y) {{ {body} }}"
    for function in functions:
        overload, rest = re.fullmatch(r"(?:(\w+): )?(.*)", function, re.DOTALL).groups("")
        text += f'\n<domain: "f", overload: "{overload}", {opsets}> {rest}'
    return onnx.parser.parse_model(text)


LEAK = "Leak <slope: float = 0.5> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }"
OUTER = "Outer <s> (a) => (b) { b = f.Leak <slope: float = @s> (a) }"

# Each has a graph's body, its functions, and the body that says the same without them.
CALLS = {
    "default": ("y = f.Leak(x)", [LEAK], "y = LeakyRelu <alpha = 0.5> (x)"),
    "reference through two calls": (
        "t = f.Outer <s = 0.25> (x)  y = f.Outer <s = 2.0> (t)",
        [OUTER, LEAK],
        "t = LeakyRelu <alpha = 0.25> (x)  y = LeakyRelu <alpha = 2.0> (t)",
    ),
    "absent reference takes the inner default": (
        "y = f.Outer(x)",
        [LEAK, OUTER],
        "y = LeakyRelu <alpha = 0.5> (x)",
    ),
    "absent reference takes the operator's default": (
        "y = f.Bare(x)",
        ["Bare <s> (a) => (b) { b = LeakyRelu <alpha: float = @s> (a) }"],
        "y = LeakyRelu(x)",
    ),
    "tensor reference": (
        "y = f.Shift <by = float {3}> (x)",
        ["Shift <by> (a) => (b) { c = Constant <value: tensor = @by> ()  b = Add(a, c) }"],
        "c = Constant <value = float {3}> ()  y = Add(x, c)",
    ),
    "overloads": (
        "t = f.Act:soft(x)  y = f.Act(t)",
        ["Act (a) => (b) { b = Relu(a) }", "soft: Act (a) => (b) { b = Sigmoid(a) }"],
        "t = Sigmoid(x)  y = Relu(t)",
    ),
    "omitted inputs": (
        "c = Constant <value = float {1}> ()  t = f.Cap(x, , c)  y = f.Cap(t)",
        ["Cap (a, low, high) => (b) { b = Clip(a, low, high) }"],
        "c = Constant <value = float {1}> ()  t = Clip(x, , c)  y = Clip(t)",
    ),
    "omitted output, and names that the graph has too": (
        '"", t = f.Both(x)  y = Add(x, t)',
        ["Both (y) => (x, t) { x = Sigmoid(y)  t = Relu(y) }"],
        "t = Relu(x)  y = Add(x, t)",
    ),
    "unused function with an unknown operator": (
        "y = Relu(x)",
        ["Odd (a) => (b) { b = Frobnicate(a) }"],
        "y = Relu(x)",
    ),
}


@pytest.mark.parametrize("kind", CALLS)
def test_call_is_the_same_as_its_body(kiln, kind):
    body, functions, plain = CALLS[kind]
    assert kiln.graph_hash(with_functions(body, *functions)) == kiln.graph_hash(
        with_functions(plain)
    )


def test_function_keeps_the_meaning_of_its_own_opset(kiln):
    model = with_functions("y = f.Soft(x)", "Soft (a) => (b) { b = Softmax <axis = 0> (a) }")
    model.functions[0].opset_import[0].version = 11
    x = normal(2, 3)
    assert_close(kiln.run(kiln.compile(model), {"x": x}), [np.exp(x) / np.exp(x).sum()])


def chain(length, calls):
    """Return functions F0, F1 and so on, of which each calls the next this many times."""
    body = "  ".join(f"v{i + 1} = f.F{{next}}(v{i})" for i in range(calls))
    functions = [f"F{i} (v0) => (v{calls}) {{ {body.format(next=i + 1)} }}" for i in range(length)]
    return [*functions, f"F{length} (a) => (b) {{ b = Relu(a) }}"]


BAD_CALLS = {
    "calls itself": ["F0 (a) => (b) { b = f.F0(a) }"],
    r"calls itself\n  inside node 0 \(G\)\n  inside node 0 \(F0\)": [
        "F0 (a) => (b) { b = f.G(a) }",
        "G (a) => (b) { b = f.F0(a) }",
    ],
    r"more than \d+ nodes, with its functions inlined": chain(40, 2),
    r"nested more than \d+ deep": chain(2500, 1),
    "'F0': it is defined twice": ["F0 (a) => (b) { b = Relu(a) }"] * 2,
    "has only 0 inputs": ["F0 () => (b) { b = Constant <value_float = 1.0> () }"],
    "'x' is used, but nothing defines it": ["F0 (a) => (b) { b = Add(a, x) }"],
    "unknown operator 'F0'": ["other: F0 (a) => (b) { b = Relu(a) }"],
}


@pytest.mark.parametrize("cause", BAD_CALLS)
def test_bad_function_is_refused(kiln, cause):
    assert re.search(cause, kiln.refusal(with_functions("y = f.F0(x)", *BAD_CALLS[cause])))
