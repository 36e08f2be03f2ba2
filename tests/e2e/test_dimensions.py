"""The shapes of a model's inputs, and --dim, --shape and --bind."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness.models import dense, normal, parse
from harness.reference import assert_close


def rows(first):
    """Return a model whose input's first axis is declared as this number or name, or not at all."""
    model = dense("?")
    dim = model.graph.input[0].type.tensor_type.shape.dim[0]
    if first is not None:
        setattr(dim, "dim_value" if isinstance(first, int) else "dim_param", first)
    return model


@pytest.mark.parametrize("first", [-1, 0, None, "", "?", "None", "batch"])
def test_shape_frees_a_dimension_however_it_is_stored(kiln, first):
    artifact = kiln.compile(rows(first), "--shape", "x=1..5x3")
    for count in (1, 5):
        kiln.check(artifact, rows(None), {"x": normal(count, 3)})
    assert "outside the bounds 1..5" in kiln.failed_run(artifact, {"x": normal(6, 3)})


@pytest.mark.parametrize("first", [-1, None, "?"])
def test_unnamed_dimension_shows_its_flag(kiln, first):
    assert "--shape x=1x3, or bound it as in --shape x=1..8x3" in kiln.refusal(rows(first))


def test_dimension_of_zero_is_taken_as_it_stands_with_a_warning(kiln):
    assert re.match("warning: .*size 0\n.*--shape", kiln("check", kiln.save(rows(0))).stderr)


def test_unnamed_dimensions_are_independent(kiln):
    model = parse("(float[?,3] a, float[3,?] b) => (float[?,?] y) { y = MatMul(a, b) }")
    artifact = kiln.compile(model, "--shape", "a=1..4x3", "--shape", "b=3x2..9")
    kiln.check(artifact, model, {"a": normal(2, 3), "b": normal(3, 7)})


def test_input_without_a_shape_takes_any(kiln):
    model = parse("(float[] x) => (float[] y) { y = Relu(x) }")
    assert "--shape x=" in kiln.refusal(model)
    kiln.verify(model, "--shape", "x=2x1..4", inputs={"x": normal(2, 3)})


PAIR = "(float[n,3] a, float[n,3] b) => (float[n,3] y) { y = Add(a, b) }"


@pytest.mark.parametrize(
    "options",
    [
        ["--dim", "n=2"],
        ["--dim", "n=0..2"],
        ["--shape", "b=2x3"],
        ["--dim", "n=1..4", "--shape", "a=1..4x3"],
    ],
)
def test_named_dimension_is_set_for_every_input(kiln, options):
    kiln.verify(parse(PAIR), *options, inputs={"a": normal(2, 3), "b": normal(2, 3, seed=1)})


@pytest.mark.parametrize(
    ("graph", "options", "inputs"),
    [
        ("(float[2,k] a) => (float[] y) { y = MatMul(a, w) }", [], {"a": (2, 3)}),
        ("(float[?,2] a) => (float[] y) { t = Transpose(a)  y = Gemm(t, w) }", [], {"a": (3, 2)}),
        (
            "(float[2,k] a, float[j,4] b) => (float[] y) { y = MatMul(a, b) }",
            ["--dim", "j=1..8"],
            {"a": (2, 5), "b": (5, 4)},
        ),
    ],
)
def test_inference_fixes_a_free_dimension(kiln, graph, options, inputs):
    inputs = {name: normal(*shape) for name, shape in inputs.items()}
    kiln.verify(parse(graph, w=normal(3, 4)), *options, inputs=inputs)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--dim m=2", "--dim names 'm'.*\n  the named ones are 'n'"),
        ("--dim n=3..2", "should look like"),
        ("--dim n=2147483648", r"below 2\^31"),
        ("--dim n=2 --dim n=3", "'n' both 2 and 3"),
        ("--shape a=2x3 --shape b=1..4x3", r"'n' both 2 and 1\.\.4"),
        ("--shape a=2x3 --shape a=2x3", "more than one --shape or --bind"),
        ("--shape a=2", "1 axes, but it has 2"),
        ("--shape a=2x4", "the size 4, but the model fixes it at 3"),
        ("--shape c=2x3", "no such input\n  its inputs are 'a', 'b'"),
        ("--bind a=1,2,3,4", "4 numbers don't fill its shape"),
        ("--bind a=1,2,3 --dim n=2", "'n' both 1 and 2"),
        ("--bind a=1,2,1e39", "'1e39' can't be read as float"),
        ("--bind a=true", "'true' can't be read as float"),
        ("--bind a=doubles.npy", "the file holds double, but the input is float"),
        ("--bind a=wide.npy", "the size 4, but the model fixes it at 3"),
        ("--bind a=cut.npy", r"--bind 'a': the \.npy file can't be read"),
        ("--bind a=notes.txt", r"--bind 'a': .*neither a \.npy file nor"),
        ("--bind a=absent.npy", r"absent\.npy"),
    ],
)
def test_option_that_does_not_fit_is_refused(kiln, tmp_path, options, cause):
    np.save(tmp_path / "doubles.npy", np.zeros((2, 3)))
    np.save(tmp_path / "wide.npy", normal(2, 4))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "wide.npy").read_bytes()[:-1])
    (tmp_path / "notes.txt").write_text("1, 2, 3\n")
    assert re.search(cause, kiln.refusal(parse(PAIR), *options.split()))


@pytest.mark.parametrize("value", ["1,2,3,-4,5.5,6e0", "a.npy", "fortran.npy", "a.pb"])
def test_bound_input_leaves_the_signature_and_sets_its_dimensions(kiln, tmp_path, value):
    a, b = np.float32([[1, 2, 3], [-4, 5.5, 6]]), normal(2, 3)
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(a))
    onnx.save_tensor(numpy_helper.from_array(a), tmp_path / "a.pb")
    artifact = kiln.compile(parse(PAIR), "--bind", f"a={value}")
    assert_close(kiln.run(artifact, {"b": b}), [a + b])


@pytest.mark.parametrize(
    ("declared", "text", "expected"),
    [
        ("bool[2]", "true,0", np.array([True, False])),
        ("int64", "-9223372036854775808", np.array(-(2**63))),
        ("uint64[1]", "18446744073709551615", np.uint64([2**64 - 1])),
        ("double[]", "1e-310,-inf", np.array([1e-310, -np.inf])),
        ("int8", "128", None),
        ("uint64", "-1", None),
        ("int64", "1.5", None),
        ("float16", "1", None),
        ("float[0,n]", "1", None),
    ],
)
def test_bound_numbers_are_read_in_the_type_of_the_input(kiln, declared, text, expected):
    model = parse(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}")
    if expected is None:
        assert "--bind 'x': " in kiln.refusal(model, "--bind", f"x={text}")
    else:
        assert_close(kiln.run(kiln.compile(model, "--bind", f"x={text}"), {}), [expected], 0)


def test_stale_annotations_are_ignored(kiln):
    graph = "(float[2,3] x) => (float[2,3] y) { h = Relu(x) y = Neg(h) }"
    stale = parse(graph)
    stale.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("y", TensorProto.FLOAT, [9, "n", 1])
    )
    stale.graph.value_info.append(helper.make_tensor_value_info("h", TensorProto.INT8, [7]))
    stale.graph.value_info.append(helper.make_tensor_value_info("gone", TensorProto.FLOAT, [1]))
    assert kiln.graph_hash(stale) == kiln.graph_hash(parse(graph))
    kiln.check(kiln.compile(stale), parse(graph), {"x": normal(2, 3)})
