"""The analysis `ranges`: that it holds, that it is useful, and what the compiler does with it."""

import math

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from fuzz.compare import bound_options, sizes_to_try
from fuzz.graphs import Graph, make_model
from harness.models import normal, parse, random_inputs
from harness.reference import open_session
from harness.reports import analyze, by, profile, summarize

TRIPS = 5


def declare(name, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, None)


def clip_inputs(graph):
    """Without bounds on the inputs, most intervals would be infinite and so could not be wrong."""
    low, high = (graph.constant(np.array(x, np.float32)) for x in (-0.5 - graph.seed % 3, 1.25))
    for value in graph.inputs:
        for node in graph.nodes:
            node.input[:] = [f"{x}_clipped" if x == value.name else x for x in node.input]
        clip = helper.make_node("Clip", [value.name, low, high], [f"{value.name}_clipped"])
        graph.nodes.insert(0, clip)


def put_in_loop(graph):
    """Each trip changes the first input, in one of two ways. Return the outputs' names."""
    count, name = len(graph.inputs), graph.name
    carried, following = name(), name()
    start, inner = f"{graph.inputs[0].name}_clipped", graph.nodes[count:]
    for node in inner:
        node.input[:] = [carried if x == start else x for x in node.input]
    step = graph.constant(np.array(graph.random.uniform(-1.5, 1.5), np.float32))
    branches = {}
    for branch, kinds in (("then_branch", ("Mul", "Max")), ("else_branch", ("Add", "Min", "Sub"))):
        node = helper.make_node(graph.random.choice(kinds), [carried, step], [name()])
        branches[branch] = helper.make_graph([node], branch, [], [declare(node.output[0])])
    trip, go, is_early, on = name(), name(), name(), name()
    scanned = [value.name for value in graph.values[1:] if not value.is_empty]
    body = helper.make_graph(
        [
            *inner,
            helper.make_node("Less", [trip, graph.constant(np.array(2))], [is_early]),
            helper.make_node("If", [is_early], [following], **branches),
            helper.make_node("Identity", [go], [on]),
        ],
        "body",
        [
            helper.make_tensor_value_info(trip, TensorProto.INT64, []),
            helper.make_tensor_value_info(go, TensorProto.BOOL, []),
            declare(carried),
        ],
        [declare(on, TensorProto.BOOL), *map(declare, [following, *scanned])],
    )
    outputs = [f"{x}_stacked" for x in (following, *scanned)]
    trips = graph.constant(np.array(TRIPS))
    graph.nodes[count:] = [helper.make_node("Loop", [trips, "", start], outputs, body=body)]
    return outputs


def random_model(seeds):
    """Every other graph is in a loop, and every value is an output."""
    graphs, outputs = [Graph(seed) for seed in seeds], []
    for graph in graphs:
        clip_inputs(graph)
        outputs += put_in_loop(graph) if graph.seed % 2 else [v.name for v in graph.values[1:]]
    model = make_model(graphs)
    model.graph.ClearField("output")
    model.graph.output.extend(map(declare, outputs))
    return model, list(bound_options(graphs).values())


def observe(model, inputs):
    """Return ONNX Runtime's elements of each value. A scan output has those of the body's value."""
    session = open_session(model, optimize=False)
    names = [output.name for output in session.get_outputs()]
    seen = dict(zip(names, session.run(None, inputs), strict=True))
    return seen | {name.removesuffix("_stacked"): x for name, x in seen.items()}


def assert_inside(row, elements, slack=0.0):
    numbers = elements[~np.isnan(elements)].astype(np.float64)
    assert row["may_be_nan"] or numbers.size == elements.size, row
    assert np.all(numbers >= row["low"] - slack) and np.all(numbers <= row["high"] + slack), row


@pytest.mark.parametrize("batch", range(8))
def test_no_value_of_a_random_graph_lies_outside_its_range(kiln, batch):
    model, flags = random_model(range(25 * batch, 25 * (batch + 1)))
    rows = by("value_name", analyze(kiln, model, "ranges", *flags))
    for sizes in sizes_to_try(batch):
        inputs = {name: np.asarray(2 * x) for name, x in random_inputs(model, **sizes).items()}
        seen = observe(model, inputs)
        for name, elements in seen.items():
            assert_inside(rows[name], elements, slack=1e-5)  # ONNX Runtime's own rounding
    finite = [name for name in seen if math.isfinite(rows[name]["high"] - rows[name]["low"])]
    assert len(finite) > len(seen) / 2


@pytest.mark.heavy
def test_a_profile_of_random_graphs_sees_what_onnx_runtime_does_and_stays_in_range(kiln):
    model, flags = random_model(range(1000, 1006))
    inputs = random_inputs(model, **sizes_to_try(1)[2])
    rows = profile(kiln, model, inputs, "--analysis", "ranges", *flags)
    observed = [row for row in rows if row["min"] is not None]
    for row in observed:
        assert row["low"] <= row["min"] <= row["max"] <= row["high"], row
    seen = observe(model, inputs)
    loops = [node for node in model.graph.node if node.op_type == "Loop"]
    for loop in loops:  # its first output is the last trip's alone
        del seen[loop.output[0].removesuffix("_stacked")]
    compared = [row for row in observed if row["value_name"] in seen]
    assert len(compared) >= sum(x.size > 0 for x in seen.values())
    for row in compared:
        x = seen[row["value_name"]]
        assert [row["min"], row["max"]] == pytest.approx([x.min(), x.max()], rel=1e-3, abs=1e-3)


UNARY = """Abs Acos Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor HardSigmoid HardSwish LeakyRelu
    Log LogSoftmax Neg Reciprocal Relu Round Selu Sigmoid Sign Sin Softmax Softplus Softsign Sqrt
    Tanh"""
BINARY = "Add Sub Mul Div Pow Max Min PRelu Mod<fmod=1>"


@pytest.mark.heavy
def test_generated_code_stays_in_range_at_the_ends_of_the_floats(kiln):
    bounds = {"a": (-3, 2), "b": (0, 1e-30), "c": (0.5, 3e38), "d": (-np.inf, -80)}
    calls = [f"{kind}({x})" for kind in UNARY.split() for x in bounds]
    pairs = ("aa", "ac", "bc", "cd", "cb")
    calls += [f"{kind}({x}, {y})" for kind in BINARY.split() for x, y in pairs]
    clips = " ".join(f"{x} = Clip(x, {x}_low, {x}_high)" for x in bounds)
    nodes = " ".join(f"y{i} = {call}" for i, call in enumerate(calls))
    joined = ", ".join(f"y{i}" for i in range(len(calls)))
    limits = {
        f"{x}_{end}": np.float32(at)
        for x in bounds
        for end, at in zip(("low", "high"), bounds[x], strict=True)
    }
    graph = f"(float[64] x) => (float[?] y) {{ {clips} {nodes} y = Concat<axis=0>({joined}) }}"
    edges = np.float32(
        [0, 1e-44, 1e-38, 1e-9, 0.5, 1, 2, 3, 9, 20, 87.5, 88.7, 104, 1e9, 3e38, np.inf]
    )
    x = np.concatenate([edges, -edges, normal(32)])
    rows = profile(kiln, parse(graph, **limits), {"x": x}, "--analysis", "ranges")
    observed = [row for row in rows if row["nans"] is not None]
    assert len(observed) > len(calls)
    for row in observed:
        assert row["may_be_nan"] or row["nans"] == 0, row
        assert row["min"] is None or row["low"] <= row["min"] <= row["max"] <= row["high"], row


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "int32", "int64", "uint8"])
def test_the_range_after_a_clip_is_its_bounds(kiln, dtype):
    kind = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    graph = f"({kind}[3] x) => ({kind}[3] y) {{ square = Mul(x, x)  y = Clip(square, low, high) }}"
    model = parse(graph, low=np.array(2, dtype), high=np.array(6, dtype))
    row = by("value_name", analyze(kiln, model, "ranges"))["y"]
    assert (row["low"], row["high"]) == (2, 6)


@pytest.mark.heavy
def test_every_clip_of_mobilenet_has_a_finite_range(kiln, suite):
    rows = analyze(kiln, suite / "mobilenetv2.onnx", "ranges")
    clips = [row for row in rows if row["op"] == "Clip"]
    assert len(clips) == 35 and all(0 <= row["low"] <= row["high"] <= 6 for row in clips)
    assert math.isfinite(rows[-1]["high"] - rows[-1]["low"])


def test_a_loop_settles_or_widens(kiln):
    graph = """(float x, int64 n) => (float held, float grown) {
        s = Sigmoid(x)
        held, grown = Loop(n, , s, s) <body = b (int64 i, bool go, float u, float v)
                => (bool on, float u1, float v1) {
            on = Identity(go)  more = Add(u, one)  u1 = Min(more, limit)  v1 = Add(v, one)
        }>
    }"""
    model = parse(graph, one=np.float32(1), limit=np.float32(100))
    rows = by("value_name", analyze(kiln, model, "ranges"))
    assert (rows["held"]["low"], rows["held"]["high"]) == (0, 100)
    assert (rows["grown"]["low"], rows["grown"]["high"]) == (0, math.inf)


def test_deeply_nested_loops_take_no_exponential_time(kiln):
    depth = 14
    inner = f"r{depth} = Add(s{depth}, one)"
    for i in reversed(range(depth)):
        inner = f"""r{i} = Loop(n, , s{i}) <body = b (int64 i{i}, bool go{i}, float s{i + 1})
            => (bool on{i}, float r{i + 1}) {{ on{i} = Identity(go{i})  {inner} }}>"""
    model = parse(
        f"(float x, int64 n) => (float r0) {{ s0 = Sigmoid(x) {inner} }}", one=np.float32(1)
    )
    row = by("value_name", analyze(kiln, model, "ranges"))["r0"]
    assert (row["low"], row["high"]) == (0, math.inf)


def dumped(kiln, model, folder, stage, emit="so"):
    artifact = kiln.compile(model, "--target", "generic", "--dump", folder, emit=emit)
    return artifact, next(folder.glob(f"*{stage}*")).read_text()


def test_a_clamp_that_can_have_no_effect_is_dropped(kiln, tmp_path):
    model = parse("(float[9] x) => (float[9] y) { s = Sigmoid(x)  y = Relu(s) }")
    artifact, text = dumped(kiln, model, tmp_path / "dump", "narrow")
    assert "maximum" in next((tmp_path / "dump").glob("*lower*")).read_text()
    assert "maximum" not in text
    (y,) = kiln.run(artifact, {"x": np.float32([np.nan, -np.inf, np.inf, 0, 0, 0, 0, 0, 0])})
    np.testing.assert_array_equal(y[:4], [np.nan, 0, 1, 0.5])


def clipped_sigmoid(high):
    graph = "(float[8] x) => (float[8] y) { s = Sigmoid(x)  y = Clip(s, low, high) }"
    return parse(graph, low=np.float32(-1), high=np.float32(high))


def test_only_c_source_drops_a_clamp_on_the_strength_of_a_weight(kiln, tmp_path):
    for emit, is_kept in ("so", True), ("c", False):
        _, text = dumped(kiln, clipped_sigmoid(2), tmp_path / emit, "narrow", emit)
        assert ("minimum" in text) == is_kept
    kiln.verify(clipped_sigmoid(2))
    assert kiln.verify(clipped_sigmoid(0.5)).report["kernels_compiled"] == 0


def lookup(size, kind="uint8"):
    graph = f"({kind}[4] x) => (float[4] y) {{ i = Cast<to=7>(x)  y = Gather(table, i) }}"
    return parse(graph, table=normal(size))


def test_an_index_that_is_proved_to_be_in_range_goes_unchecked(kiln, tmp_path):
    x = np.uint8([0, 255, 7, 254])
    artifact, text = dumped(kiln, lookup(256), tmp_path / "proved", "plan")
    assert "BAD_INDEX" not in text
    np.testing.assert_array_equal(kiln.run(artifact, {"x": x})[0], normal(256)[x])
    artifact, text = dumped(kiln, lookup(255), tmp_path / "checked", "plan")
    assert "BAD_INDEX" in text
    assert "out of range" in kiln.failed_run(artifact, {"x": x})


def test_a_bool_that_is_neither_0_nor_1_stays_in_its_table(kiln, tmp_path):
    np.save(tmp_path / "x.npy", np.uint8([0, 1, 2, 255]).view(bool))
    kiln("run", kiln.compile(lookup(2, "bool")).path, tmp_path / "x.npy", "-o", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), normal(2)[[0, 1, 1, 1]])


def integer_product(weights):
    depth, columns = weights.shape
    graph = f"(uint8[1,{depth}] x) => (int32[1,{columns}] y) {{ y = MatMulInteger(x, w) }}"
    return parse(graph, w=weights)


def test_an_accumulator_is_bounded_by_its_weights(kiln):
    weights = np.random.default_rng(0).integers(-128, 128, (50, 3), dtype=np.int8)
    row = by("op", analyze(kiln, integer_product(weights), "ranges"))["MatMulInteger"]
    wide = 255 * weights.astype(np.int64)
    assert row["accumulator_low"] == wide.clip(max=0).sum(0).min()
    assert row["accumulator_high"] == wide.clip(min=0).sum(0).max()
    assert row["accumulator_fits"]


def test_an_accumulator_that_may_overflow_gets_a_warning(kiln):
    sparse = np.zeros((70000, 1), np.int8)
    sparse[0] = 127
    assert kiln("check", kiln.save(integer_product(sparse))).stderr == ""
    dense = integer_product(np.full((70000, 1), 127, np.int8))
    assert f"could reach {255 * 127 * 70000}" in kiln("check", kiln.save(dense)).stderr
    assert summarize(kiln, dense, "ranges")["accumulators_that_fit"] == 0


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["mobilenetv2_int8", "resnet50_int8", "minilm_int8"])
def test_the_accumulators_of_the_int8_suite_fit(kiln, suite, name):
    path = suite / f"{name}.onnx"
    products = ("Conv", "Gemm") if name != "minilm_int8" else ("MatMulInteger",)
    count = sum(node.op_type in products for node in onnx.load(path).graph.node)
    total = summarize(kiln, path, "ranges", *(["--dim=seq=1..512"] * (name == "minilm_int8")))
    assert total["accumulators_that_fit"] == total["accumulators"] == count > 0
