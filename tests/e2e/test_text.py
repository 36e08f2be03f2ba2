"""A model in ONNX's text syntax is the same model as its binary form."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test
import pytest

from harness.models import dense, parse, random_inputs

HEADER = '<ir_version: 10, opset_import: ["": 21]>\n'
NODE_TESTS = Path(onnx.backend.test.__file__).parent / "data" / "node"

FULL = r"""# A comment may come first.
<
   ir_version: 10,
   opset_import: ["" : 21, "my.blocks" : 1],
   producer_name: "a \"quoted\" name",
   producer_version: "1.0",
   domain: "example",
   model_version: 3,
   doc_string: "On two
lines, with a # that starts no comment",
   metadata_props: ["location": "a shelf", "größe": "3"]
>
"main graph" (float[2,3] "in/put:0", float[3] bias = {0.5, -1, 2e-1}) => (float[2,3] y, float z)
   <float[3,3] w = {1, 2, 3, 4., 5.5, -6, 7E0, 8e+0, 1e-3}, float[2,3] product,
    int64[1] axes = {-1}>
{
   [first] product = MatMul ("in/put:0", w)  # a comment after a node
   ["second/add"] "süm" = Add (product, bias)
   low = Constant <value = float {-inf}> ()
   high = Constant <value: tensor = float limit = {1.5}> ()
   capped = Clip ("süm", , high)
   floored = Clip (capped, low, "")
   turned = Transpose <perm = [0, 1]> (floored)
   row = Constant <value_floats: floats = [1, 2.5, -3]> ()
   scaled = Mul (turned, row)
   smooth = Gelu <approximate = "tanh"> (scaled)
   leaky = my.blocks.Leaky <slope: float = 2.0> (smooth)
   y = my.blocks.Leaky (leaky)
   rows = ReduceSum (y, axes) <keepdims = 0>
   z = ReduceMax <keepdims: int = 0> (rows)
}
<domain: "my.blocks", opset_import: ["" : 21], doc_string: "A function.">
Leaky <slope: float = 0.25, unused> (float[2,3] seq) => (out) <float[2,3] out>
{
   out = LeakyRelu <alpha: float = @slope> (seq)
}
"""


@pytest.fixture
def write(tmp_path):
    def write_text(text):
        path = tmp_path / "model.onnxtxt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write_text


def test_text_compiles_to_what_it_says(kiln, write):
    binary = onnx.parser.parse_model(FULL)
    inputs = random_inputs(binary)
    artifact = kiln.compile(write(FULL))
    kiln.check(artifact, binary, inputs)
    assert artifact.report["graph_hash"] == kiln.graph_hash(binary)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n\n" + text.replace("   ", "\t").rstrip(),
    ],
    ids=["byte-order mark", "windows line ends", "carriage returns", "tabs and blank lines"],
)
def test_the_way_it_was_saved_changes_nothing(kiln, write, save):
    assert kiln.graph_hash(write(save(FULL))) == kiln.graph_hash(onnx.parser.parse_model(FULL))


def test_printed_node_tests_have_the_hash_of_their_binary_form(kiln, write):
    compared = 0
    folders = sorted(NODE_TESTS.iterdir())
    with_subgraphs = [folder for folder in folders if re.match("test_(if|loop|scan)", folder.name)]
    for folder in folders[::17] + with_subgraphs:
        text = onnx.printer.to_text(onnx.load(folder / "model.onnx"))
        try:
            binary = onnx.parser.parse_model(text)  # the printer rounds floats
        except onnx.parser.ParseError:
            continue
        expected = kiln("hash", kiln.save(binary), status=None).stdout
        assert kiln("hash", write(text), status=None).stdout == expected, folder.name
        compared += expected != ""
    assert compared > 50


@pytest.mark.parametrize(
    "constant",
    [
        "int8[2] {-128, 127}",
        "uint16[2] {0, 65535}",
        "int64[2] {-9223372036854775808, 9223372036854775807}",
        "uint64[1] {18446744073709551615}",
        "bool[2] {1, 0}",
        "double[3] {0.1, -1e300, 7}",
        "float[4] {0.1, -0.0, nan, Infinity}",
        "float16[2] {15360, 49152}",
        "float8e4m3fn[1] {200}",
        "int4[3] {248, 7}",
        "float[0,3] {}",
    ],
)
def test_constants_of_each_type(kiln, write, constant):
    text = f"{HEADER}g () => ({constant.split()[0]} y) {{ y = Constant <value = {constant}> () }}"
    assert kiln.graph_hash(write(text)) == kiln.graph_hash(onnx.parser.parse_model(text))


def test_dimension_names_as_the_printer_writes_them(kiln, write):
    model = parse("(float[a,b,c,?,-1] x) => (float[] y) { y = Relu(x) }")
    names = ["past + seq", "p2o.DynamicDimension.0", "max(1, 2*n)"]
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim, names, strict=False):
        dim.dim_param = name
    assert kiln.graph_hash(write(onnx.printer.to_text(model))) == kiln.graph_hash(model)


def test_external_data(kiln, write, tmp_path):
    model = dense()
    expected = kiln.graph_hash(model)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    assert kiln.graph_hash(write(onnx.printer.to_text(model))) == expected


START = HEADER + "g (float[2] x) => (float[2] y) {\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (START + "  y = Relu(x\n}", r"line 4, column 1: expected ',' or '\)', but found '}'"),
        (
            START + '  "é" = Relu(x);\n}',
            r"line 3, column 16: expected a node or '}', but found ';'",
        ),
        (START + "  y = Relu(x)", "line 3, column 14: .* the end of the file"),
        (START + '  y = Relu("x) }', "line 3, column 12: .* a string that never ends"),
        (START + "  y = Relu(x) } }", "line 3, column 17: expected a function or the end"),
        (START + "  y = Relu(ghost) }", r"Relu at line 3, column 3\): the value 'ghost'"),
        (START + "  y = Frobnicate(x) }", "line 3, column 3.*unknown operator"),
        (START + "  y = Transpose<perm = []>(x) }", "line 3, column 25: .*needs its kind"),
        (START + "  y = Softmax<axis: int = 0.5>(x) }", "line 3, column 27: expected an integer"),
        (START + "  y = Constant<value = float[2] {1}>() }", "column 33: .*needs 2 .*has 1"),
        (START + "  y = Constant<value = int8 {128}>() }", "column 30: .*from -128 to 127"),
        (START + "  y = Constant<value = float {1e39}>() }", "column 31: .*too large for float"),
        (START + "  y = Constant<value = float16 {1.5}>() }", "column 33: .*bits of a float16"),
        (START + "  y = Constant<value = float[n] {1}>() }", "column 33: .*fixed"),
        (HEADER + "g (flaot[2] x) => (y) {}", "line 2, column 4: expected a type"),
        ('<opset: ["": 21]> g () => () {}', "line 1, column 2: .*opset_import"),
        ("g (float[2] x) => (float[2] y) { y = Relu(x) }", "line 1, column 1: expected a header"),
        (START + "y = If(x) <a = g () => (y) {" * 9999, "line 3, column .*max-nesting"),
        (HEADER + "g (" + "seq(" * 9999, "line 2, column .*nested too deep"),
        (FULL.encode("utf-16"), "UTF-16\n  save it as UTF-8"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_fault_has_its_line_and_column(kiln, write, text, message):
    assert re.search(message, kiln.refusal(write(text)))


def test_elements_that_the_printer_left_out_are_refused(kiln, write):
    model = parse("(int8[2] x) => (int8[2] y) { y = Add(x, w) }", w=np.int8([1, 2]))
    assert "use the binary model" in kiln.refusal(write(onnx.printer.to_text(model)))
