"""Descriptions of back ends: their faults, conditions and keys, and the driver's interface in C."""

import json

import numpy as np
import pytest

from harness.build import execute
from harness.emulation import HOST
from harness.models import normal, parse
from harness.reports import analyze, by
from harness.toolchain import PROGRAMS

HEADING = "kiln_backend 1\nname test\n"
NEGATE = "pattern negate { step: Neg }"
TWO_REGIONS = parse("(float[2] x) => (float[2] y) { a = Neg(x) b = Relu(a) y = Neg(b) }")


def describe(kiln, text, name="test.backend"):
    path = kiln.folder / name
    path.write_bytes(text if isinstance(text, bytes) else (HEADING + text).encode())
    return path


def regions_of(artifact):
    return json.loads((artifact.path / f"{artifact.name}_regions.json").read_text())["regions"]


# Each follows the heading's two lines.
FAULTS = [
    ("", 3, "expected a pattern, but found the end"),
    ("patern p {}", 3, "expected 'pattern', 'require'"),
    ("pattern p {\n a: Conv\n", 5, "or '}', but found the end of the file"),
    ("pattern p {\n a: Convv }", 4, "unknown operator 'Convv'"),
    ('pattern p { a: "com.microsoft::Nope" }', 3, "unknown operator 'com.microsoft::Nope'"),
    ("pattern p { a: Relu? }", 3, "needs a step that isn't optional"),
    ("pattern p { a: Relu\n a: Neg }", 4, "there is a step 'a' already"),
    (f"{NEGATE}\n{NEGATE}", 4, "there is a pattern 'negate' already"),
    ("pattern p {" + "".join(f"\ns{i}: Neg" for i in range(9)) + "}", 12, "8 steps at most"),
    ("pattern p { a: Conv\n require a.groups == 1 }", 4, "Conv has no attribute 'groups'"),
    ("pattern p { a: Conv\n require b.group == 1 }", 4, "no step 'b'"),
    ("pattern p { a: Conv\n require a.group = 1 }", 4, "expected ==, !="),
    ("pattern p { a: Conv\n require a.auto_pad == 1 }", 4, "compares a number with a word"),
    ("pattern p { a: Conv\n require a.group % 0 == 1 }", 4, "divided by 0"),
    ("pattern p { a: Conv\n require rank(a.inputs) == 1 }", 4, "'input', 'output' or 'other'"),
    ("pattern p { a: Conv\n layout a.output NHWC }", 4, "is for one input"),
    ("require type(tensors) == float32", 3, "an element type such as float, but found 'float32'"),
    ("require type(tensors) < float", 3, "words can only be equal or not"),
    ("require size(tensors) < 3", 3, "expected type, rank, shape"),
    ("require not rank(tensors) == 1", 3, "'not' goes only before"),
    ("require rank(conv.input) == 1", 3, "expected 'tensors'"),
    ('require fixed(tensors) else "open', 3, "a string that never ends"),
    ("layout NHWW", 3, "names each axis once"),
    ("layout (0, 2)", 3, "names each axis once"),
    ("layout NHWC\nlayout NCHW", 4, "tensors of 4 axes have a layout already"),
    ("merge maybe", 3, "expected 'yes' or 'no'"),
    (f"{NEGATE}\n\nregion needs conv", 5, "there is no pattern 'conv'"),
]


@pytest.mark.parametrize(("text", "line", "message"), FAULTS, ids=range(len(FAULTS)))
def test_faulty_description_is_refused_with_its_line(kiln, text, line, message):
    refusal = kiln.refusal(TWO_REGIONS, "--backend", describe(kiln, text).name)
    assert f"back end 'test.backend': line {line}, column " in refusal
    assert message in refusal


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "expected 'kiln_backend 1'"),
        (b"\x00\xff\x08", "expected 'kiln_backend 1'"),
        (b"kiln_backend 2 name test", "has version 2, and this kiln reads version 1"),
    ],
)
def test_other_file_or_version_is_refused(kiln, text, message):
    assert message in kiln.refusal(TWO_REGIONS, "--backend", describe(kiln, text))


def test_option_names_one_back_end_that_exists(kiln):
    path = describe(kiln, NEGATE, "plain")
    assert len(regions_of(kiln.compile(TWO_REGIONS, "--backend", "plain", emit="c"))) == 2
    assert "unknown back end 'npu'" in kiln.refusal(TWO_REGIONS, "--backend", "npu")
    assert "npu.backend" in kiln.refusal(TWO_REGIONS, "--backend", "npu.backend")
    kiln("check", kiln.save(TWO_REGIONS), "--backend", "npu", "--backend", path)


def test_byte_order_mark_and_any_line_ends_are_read(kiln):
    text = f"\ufeff# caf\u00e9\r\nkiln_backend 1\rname\ttest\r\n{NEGATE} # no line end".encode()
    path = describe(kiln, text)
    assert len(regions_of(kiln.compile(TWO_REGIONS, "--backend", path, emit="c"))) == 2


CONVOLUTION = parse(
    """(float[n,4,8,8] x) => (float[n,6,4,8] y) {
        c = Conv <strides = [2, 1], group = 2> (x, w)
        y = Clip(c, low, high)
    }""",
    **{"w": normal(6, 2, 1, 1), "low": np.float32(0), "high": np.float32(0.1)},
)
CONDITIONS = {
    "c.group == 2": True,
    "c.group != 2": False,
    "c.strides == [2, 1]": True,
    "c.strides == [2]": False,
    "c.strides <= 2 and c.strides[-1] < 2": True,
    "c.strides == 2": False,
    "c.strides in (1, 2)": True,
    "c.strides[2] == 1": False,
    "c.dilations == 1 and c.pads == [0, 0, 0, 0] and c.pads[3] == 0": True,
    "c.dilations == 2": False,
    "c.kernel_shape == [1, 1]": True,
    "c.kernel_shape >= 3": False,
    'c.auto_pad in ("NOTSET", "VALID")': True,
    "type(c.input) != int8": True,
    "shape(c.input[0])[0] <= 5 and shape(c.input[0])[0] >= 2": True,
    "shape(c.input[0])[0] <= 4": False,
    "shape(c.input[0])[0] != 3": False,
    "shape(c.input[0])[0] == shape(r.output)[0]": True,
    "shape(c.input[0]) == shape(c.output)": False,
    "elements(tensors) % 64 == 0": True,
    "elements(tensors) % 128 == 0": False,
    "shape(c.input[1])[0] % 4 == 2": True,
    "fixed(tensors)": False,
    "constant(r.other) and not constant(r.input[0])": True,
    "values(r.input[1]) == 0 and values(r.input[2]) == 0.1": True,
    "values(c.input[0]) != 0": False,
    "rank(c.input[2]) == 7 and not present(c.input[2])": True,
    "present(c.input[2])": False,
    "c.group == 1 and c.group == 3 or c.group == 2": True,
    "c.group == 2 or c.group == 1 and c.group == 3": True,
    "c.group == 1 or c.group == 2 and c.group == 3": False,
}


@pytest.mark.parametrize(("condition", "holds"), CONDITIONS.items())
def test_condition(kiln, condition, holds):
    path = describe(kiln, f"pattern p {{ c: Conv r: Clip require {condition} }}")
    result = kiln("check", kiln.save(CONVOLUTION), "--dim", "n=2..5", "--backend", path)
    assert ("takes none of the model" not in result.stderr) == holds


@pytest.mark.parametrize(("padding", "holds"), [("VALID", True), ("SAME_UPPER", False)])
def test_automatic_padding_is_not_taken_for_none(kiln, padding, holds):
    model = parse(
        f'(float[1,1,4,4] x) => (float[1,1,?,?] y) {{ y = Conv <auto_pad = "{padding}"> (x, w) }}',
        w=normal(1, 1, 3, 3),
    )
    path = describe(kiln, "pattern p { c: Conv require c.pads == 0 }")
    result = kiln("check", kiln.save(model), "--backend", path)
    assert ("takes none of the model" not in result.stderr) == holds


def test_chain_follows_first_inputs_or_any_that_commute(kiln):
    model = parse("""(float[2] x) => (float[2] a, float[2] b, float[2] c) {
        p = Sin(x) a = Add(x, p)
        q = Cos(x) b = Sub(x, q)
        r = Tan(x) c = Sub(r, x)
    }""")
    path = describe(kiln, "pattern p { first: Sin | Cos | Tan  second: Add | Sub }")
    regions = regions_of(kiln.compile(model, "--backend", path, emit="c"))
    assert [region["layers"][0]["nodes"][0]["type"] for region in regions] == ["Sin", "Tan"]


def test_key_covers_the_description_but_not_its_name(kiln):
    def compile_with(text, name):
        path = describe(kiln, text, name)
        return kiln.compile(TWO_REGIONS, "--backend", path, emit="c").report

    first, renamed = (compile_with(NEGATE, name) for name in ("a.backend", "b.backend"))
    other = compile_with("pattern p { step: Relu }", "a.backend")
    plain = kiln.compile(TWO_REGIONS, emit="c").report
    assert (renamed["key"], renamed["cache"], renamed["uploaded_bytes"]) == (first["key"], "hit", 0)
    assert len({report["key"] for report in (first, other, plain)}) == 3
    assert len({report["graph_hash"] for report in (first, other, plain)}) == 1


def test_regions_show_nothing_that_the_key_ignores(start_daemon, connect):
    renamed = parse("(float[2] x) => (float[2] y) { p = Neg(x) q = Relu(p) y = Neg(q) }", 14)
    contents = []
    for model in (TWO_REGIONS, renamed):
        kiln = connect(start_daemon())
        contents.append(kiln.compile(model, "--backend", describe(kiln, NEGATE), emit="c").contents)
    assert contents[0] == contents[1]


def test_regions_lie_beside_a_binary_and_are_left_alone_if_right(kiln):
    command = ("compile", kiln.save(TWO_REGIONS), "--backend", describe(kiln, NEGATE))
    kiln(*command, "-o", "libnet.so.1")
    before = (kiln.folder / "libnet_regions.json").stat()
    kiln(*command, "-o", "libnet.so.1")
    assert (kiln.folder / "libnet_regions.json").stat().st_ino == before.st_ino


@pytest.mark.parametrize(
    ("emit", "output", "name"),
    [("so", "libnet.so.1", "libnet_regions.json"), ("c", "net", "net/model_regions.json")],
)
def test_compile_without_a_description_removes_only_kilns_old_regions(kiln, emit, output, name):
    command = ("compile", kiln.save(TWO_REGIONS), "--emit", emit, "-o", output)
    regions = kiln.folder / name
    kiln(*command, "--backend", describe(kiln, NEGATE))
    kiln(*command, "--dim", "missing=1", status=1)
    assert regions.exists()
    kiln(*command)
    assert not regions.exists()
    for own in ("", '{"regions": ["Europe", "Asia", "Africa"]}'):
        regions.write_text(own)
        kiln(*command)
        assert regions.read_text() == own


@pytest.mark.parametrize("emit", ["so", "a", "c"])
def test_failure_of_a_driver_is_the_artifacts_error_code(kiln, emit):
    artifact = kiln.compile(TWO_REGIONS, "--backend", describe(kiln, NEGATE), emit=emit)
    program = HOST.build(artifact, PROGRAMS / "failing_driver.c", "-std=c11", "-pedantic")
    assert execute(program).stdout.splitlines() == [
        "none: no driver",
        "own: failed",
        "own: failed",
        "own: -0 -2",
        "newer: no driver",
        "foreign: no driver",
    ]


def test_pattern_may_have_the_name_of_an_operator(kiln):
    model = parse(
        "(float[2,9] x) => (float[2,9] y) { a = Softmax(x) b = Mul(a, gain) y = Min(b, most) }",
        gain=np.float32(100),
        most=np.float32(6),
    )
    path = describe(kiln, "pattern Softmax { first: Softmax second: Mul }")
    rows = analyze(kiln, model, "ranges", "--table=values", "--backend", path)
    assert float(by("value_name", rows)["b"]["high"]) >= 100
    assert b"kiln_minimum" in kiln.compile(model, "--backend", path, emit="c").contents["model.c"]
