"""Model files as exporters write them: their data, dimensions, encodings and functions."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from harness.models import dense, normal, parse
from harness.reference import assert_close
from harness.rpc import Code, Rpc

# External data.


def layers():
    return parse(
        """(float[2,3] x) => (float[2,5] y) {
            h = MatMul(x, w)
            shift = Constant <value = float[4] {1, 2, 3, 4}> ()
            s = Add(h, shift)
            y = MatMul(s, v)
        }""",
        w=normal(3, 4),
        v=normal(4, 5),
    )


def save_external(path, **settings):
    model = layers()
    constant = model.graph.node[1].attribute[0].t
    constant.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(constant), "shift"))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        model,
        path,
        save_as_external_data=True,
        size_threshold=0,
        convert_attribute=True,
        **settings,
    )
    return path


def rewrite_entries(path, key, value):
    """Change one entry of every initializer's external data, or remove it if `value` is None."""
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        entries = {entry.key: entry.value for entry in tensor.external_data} | {key: value}
        del tensor.external_data[:]
        for name, text in entries.items():
            if text is not None:
                tensor.external_data.add(key=name, value=text)
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_in_one_file_or_many(kiln, tmp_path, one_file):
    path = save_external(tmp_path / "m" / "m.onnx", all_tensors_to_one_file=one_file)
    assert len(list(path.parent.iterdir())) == (2 if one_file else 4)
    assert kiln.verify(path).report["graph_hash"] == kiln.graph_hash(layers())


def test_external_data_in_a_subfolder_without_lengths(kiln, tmp_path):
    (tmp_path / "m" / "weights").mkdir(parents=True)
    path = save_external(tmp_path / "m" / "m.onnx", location="weights/all.bin")
    rewrite_entries(path, "length", None)
    assert kiln.graph_hash(path) == kiln.graph_hash(layers())


def test_changed_external_data_is_another_model(kiln, tmp_path):
    path = save_external(tmp_path / "m.onnx", location="data")
    before = kiln.graph_hash(path)
    (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[::-1])
    assert kiln.graph_hash(path) != before


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("location", None, "names no file"),
        ("offset", "4096", "'data', which has only 144\n  that file is truncated"),
        ("offset", "-4", "offset or length of '-4'"),
        ("offset", "9" * 30, "offset or length of '999"),
        ("length", "8", r"holds 8 bytes, but float\[3,4\] needs 48"),
    ],
)
def test_bad_external_data_is_refused(kiln, tmp_path, key, value, cause):
    path = save_external(tmp_path / "m" / "m.onnx", location="data")
    rewrite_entries(path, key, value)
    assert re.search(cause, kiln.refusal(path))


def test_the_daemon_takes_data_from_the_request_and_never_from_its_disk(daemon, tmp_path):
    """kiln's own client refuses an absolute location, but another may send one."""
    path = save_external(tmp_path / "m.onnx", location="data")
    rewrite_entries(path, "location", str(tmp_path / "data"))
    answer = Rpc(daemon).compile(path.read_bytes(), emit="c")
    assert answer.code == Code.INVALID_ARGUMENT
    assert "which the request lacks" in answer.errors.split("\n")[0]


@pytest.mark.parametrize("layout", ["bazel", "hugging face"])
def test_model_and_data_may_be_links_into_a_store(kiln, tmp_path, layout):
    real = save_external(tmp_path / "blobs" / "model.onnx", location="model.onnx_data")
    view = tmp_path / "snapshots" / "main"
    view.mkdir(parents=True)
    for index, name in enumerate(["model.onnx", "model.onnx_data"]):
        blob = (real.parent / name).rename(real.parent / f"{index:040x}")
        (view / name).symlink_to(blob if layout == "bazel" else os.path.relpath(blob, view))
    assert kiln.graph_hash(view / "model.onnx") == kiln.graph_hash(layers())


@pytest.mark.skipif(
    not os.environ.get("KILN_LARGE_TESTS"), reason="set KILN_LARGE_TESTS=1, with 12 GB of memory"
)
def test_model_over_two_gigabytes(kiln, tmp_path):
    """One weight alone is past 2^31 bytes, and others lie on both sides of it."""
    depth, width = 16384, 33000
    model = parse(f"""(float[1,8] x) => (float[1,8] y, float[1,{width}] wide) {{
        narrow = MatMul(x, first)
        wide = MatMul(narrow, large)
        y = MatMul(wide, last)
    }}""")
    generator = np.random.default_rng(0)
    inputs = {"x": normal(1, 8)}
    values = [inputs["x"]]
    with (tmp_path / "data").open("wb") as data:
        for name, shape in {
            "first": (8, depth),
            "large": (depth, width),
            "last": (width, 8),
        }.items():
            weight = generator.random(shape, np.float32)
            weight -= 0.5
            tensor = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=shape)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="data")
            tensor.external_data.add(key="offset", value=str(data.tell()))
            weight.tofile(data)
            values.append(values[-1] @ weight)
    onnx.save(model, tmp_path / "large.onnx")
    artifact = kiln.compile(tmp_path / "large.onnx")
    assert artifact.report["weight_bytes"] > 2**31
    assert_close(kiln.run(artifact, inputs), [values[3], values[2]])


# Dimensions and bound inputs.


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
    stale = layers()
    stale.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("y", TensorProto.FLOAT, [9, "n", 1])
    )
    stale.graph.value_info.append(helper.make_tensor_value_info("h", TensorProto.INT8, [7]))
    stale.graph.value_info.append(helper.make_tensor_value_info("gone", TensorProto.FLOAT, [1]))
    assert kiln.graph_hash(stale) == kiln.graph_hash(layers())
    kiln.check(kiln.compile(stale), layers(), {"x": normal(2, 3)})


# Encodings of tensors.


def returning(tensor):
    output = helper.make_tensor_value_info("w", tensor.data_type, tensor.dims)
    return helper.make_model(helper.make_graph([], "constant", [], [output], [tensor]))


NOT_HELD = {"UNDEFINED", "STRING", "COMPLEX64", "COMPLEX128"}


@pytest.mark.parametrize("name", sorted(set(TensorProto.DataType.keys()) - NOT_HELD))
def test_typed_list_is_the_same_as_raw_data(kiln, name):
    kind = getattr(TensorProto, name)
    values = np.array([1, 0, -2, 2, 1]).astype(helper.tensor_dtype_to_np_dtype(kind))
    typed, raw = helper.make_tensor("w", kind, [5], values), numpy_helper.from_array(values, "w")
    other = numpy_helper.from_array(values[::-1], "w")
    assert not typed.raw_data
    hashes = [kiln.graph_hash(returning(tensor)) for tensor in (typed, raw, other)]
    assert hashes[0] == hashes[1] != hashes[2]


def sparse_model(indices, as_node=False):
    model = parse("(float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    if as_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensor_is_the_same_as_its_dense_form(kiln, indices, as_node):
    full = parse(
        "(float[2,3] x) => (float[2,3] y) { y = Add(x, w) }", w=np.float32([[0, 5, 0], [0, 0, 7]])
    )
    assert kiln.graph_hash(sparse_model(indices, as_node)) == kiln.graph_hash(full)


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 0]], [1], [[0], [1]]])
def test_bad_sparse_indices_are_refused(kiln, indices):
    assert "a sparse tensor" in kiln.refusal(sparse_model(indices))


# A model's own functions.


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
