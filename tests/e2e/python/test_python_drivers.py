"""Regions as Python reads them, drivers written in Python, and the analysis `partition`."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import kiln
from fuzz.compare import BATCH
from fuzz.partitions import RuntimeDriver, check_partitions
from harness.models import normal, parse, random_inputs
from harness.reference import assert_close, run_onnxruntime

UNARY = "pattern unary { step: Neg | Abs | Relu }  pattern add { step: Add }"
NEGATE = parse("(float[2,3] x) => (float[2,3] y) { y = Neg(x) }")


@pytest.fixture
def describe(tmp_path):
    def describe(text):
        path = tmp_path / "test.backend"
        path.write_text(f"kiln_backend 1 name test\n{text}")
        return path

    return describe


def verify(model, backend):
    """Return the steps' types in each region."""
    inputs = random_inputs(model)
    artifact = kiln.compile(model, backend=backend)
    export = kiln.regions.read(artifact)
    driver = RuntimeDriver(export)
    outputs = artifact.load(driver=driver).run(inputs)
    assert_close(list(outputs.values()), run_onnxruntime(model, inputs))
    assert driver.calls == len(export.regions)
    return [
        sorted(node.type for layer in region.layers for node in layer.nodes.values())
        for region in export.regions
    ]


@pytest.mark.parametrize("batch", range(8))
def test_random_graphs_under_random_descriptions(connect, daemon, batch):
    assert check_partitions(connect(daemon), range(batch * BATCH, (batch + 1) * BATCH)) > 0


@pytest.mark.parametrize(
    ("nodes", "regions"),
    [
        ("a = Neg(x) b = Abs(a) c = Relu(a) y = Add(b, c)", [["Abs", "Add", "Neg", "Relu"]]),
        ("a = Neg(x) b = Sin(a) c = Relu(a) y = Add(b, c)", [["Neg", "Relu"], ["Add"]]),
        ("a = Neg(x) b = Sin(a) c = Relu(x) y = Add(c, b)", [["Neg"], ["Add", "Relu"]]),
        # Each pair could merge if the other didn't.
        (
            "a = Neg(x) b = Abs(x) c = Sin(a) d = Sin(b) e = Add(a, d) f = Add(b, c) y = Mul(e, f)",
            [["Abs"], ["Add", "Neg"], ["Add"]],
        ),
    ],
)
def test_regions_grow_as_far_as_they_make_no_cycle(describe, nodes, regions):
    model = parse(f"(float[5] x) => (float[5] y) {{ {nodes} }}")
    assert verify(model, describe(UNARY)) == regions


def test_value_that_a_subgraph_reads_is_an_edge(describe):
    model = parse("""(float[5] x, bool flag) => (float[5] y) {
        a = Neg(x)
        b = If(flag) <then_branch = yes () => (float[5] t) { t = Abs(a) },
                      else_branch = no () => (float[5] e) { e = Sin(a) }>
        y = Add(a, b)
    }""")
    assert verify(model, describe(UNARY)) == [["Neg"], ["Add"]]


def test_size_that_depends_on_data_reaches_the_driver(describe):
    model = parse("""(float[9] x, bool[9] keep) => (float[?] y) {
        kept = Compress(x, keep)
        y = Neg(kept)
    }""")
    assert verify(model, describe(UNARY)) == [["Neg"]]


def test_shapes_stay_with_kiln_and_its_checks_remain(describe):
    model = parse(
        """(float[n,6] x, float[m,2,3] z) => (float[?,2,3] y) {
            rows = Shape <end = 1> (x)
            shape = Concat <axis = 0> (rows, rest)
            split = Reshape(x, shape)
            y = Add(split, z)
        }""",
        rest=np.array([2, 3]),
    )
    backend = describe("pattern any { step: Shape | Concat | Reshape | Add }")
    artifact = kiln.compile(model, backend=backend, dims={"n": (2, 4), "m": (2, 4)})
    export = kiln.regions.read(artifact)
    assert [layer.nodes["step"].type for layer in export.regions[0].layers] == ["Reshape", "Add"]
    compiled, x, z = artifact.load(driver=RuntimeDriver(export)), normal(3, 6), normal(3, 2, 3)
    np.testing.assert_array_equal(compiled(x, z), x.reshape(3, 2, 3) + z)
    with pytest.raises(kiln.RefusedError, match="can't take inputs of these sizes"):
        compiled(x, normal(2, 2, 3))


def test_export_has_layouts_attributes_and_constants(describe):
    weights = normal(4, 3, 2, 2)
    model = parse(
        """(float[n,3,5,6] x) => (float[n,4,2,5] y) {
            c = Conv <strides = [2, 1]> (x, w)
            y = LeakyRelu <alpha = 0.1> (c)
        }""",
        w=weights,
    )
    backend = describe("layout NHWC pattern p { c: Conv r: LeakyRelu layout c.input[1] HWIO }")
    artifact = kiln.compile(model, backend=backend, dims={"n": (1, 2)}, name="net")
    export = kiln.regions.read(artifact)
    [region] = export.regions
    assert (export.key, export.backend, region.name) == (artifact.key, "test", "net_region_0")
    conv, relu = region.layers[0].nodes.values()
    assert (conv.attributes["strides"], relu.attributes) == ([2, 1], {"alpha": 0.100000001})
    assert (region.inputs[0].shape, region.inputs[0].memory_shape) == (
        (None, 3, 5, 6),
        (2, 5, 6, 3),
    )
    np.testing.assert_array_equal(conv.inputs[1].data, weights.transpose(2, 3, 1, 0))


class QuantizedAdd:
    backend = "test"

    def __init__(self, export):
        self.quantization = export.regions[0].layers[0].nodes["add"].quantization

    def run(self, call):
        pairs = zip(call.inputs, self.quantization.inputs, strict=True)
        total = sum((x.astype(np.float32) - q.zero_point.data) * q.scale.data for x, q in pairs)
        output = self.quantization.output
        steps = np.rint(np.clip(total, *self.quantization.range) / output.scale.data)
        call.outputs[0][...] = np.clip(steps + output.zero_point.data, -128, 127)


def test_quantized_operator_matches_only_a_quantized_step(describe):
    model = parse(
        """(int8[40] a, int8[40] b) => (int8[40] y) {
            p = DequantizeLinear(a, half, one)
            q = DequantizeLinear(b, quarter, three)
            total = Add(p, q)
            positive = Relu(total)
            y = QuantizeLinear(positive, half, three)
        }""",
        half=np.float32(0.5),
        quarter=np.float32(0.25),
        one=np.int8(1),
        three=np.int8(3),
    )
    with pytest.warns(kiln.CompileWarning):
        report = kiln.analyze(model, "partition", backend=describe("pattern p { add: Add }"))
    assert [n.near_miss for n in report.nodes if n.op == "Add"] == ["p: Add is quantized"]
    artifact = kiln.compile(model, backend=describe("pattern p { add: quantized Add }"))
    compiled = artifact.load(driver=QuantizedAdd(kiln.regions.read(artifact)))
    inputs = {name: (normal(40, seed=ord(name)) * 40).astype(np.int8) for name in "ab"}
    assert_close([compiled(**inputs)], run_onnxruntime(model, inputs))


class Negate:
    backend = "test"
    failure = None

    def run(self, call):
        assert not call.inputs[0].flags.writeable
        if self.failure:
            raise self.failure
        call.outputs[0][...] = -call.inputs[0].astype(np.float32)


def test_exception_in_a_driver_is_the_cause_and_the_model_stays_usable(describe):
    driver = Negate()
    model = kiln.compile(NEGATE, backend=describe(UNARY)).load(driver=driver)
    driver.failure = OSError("the device is gone")
    with pytest.raises(kiln.FailedError, match="driver of 'test': the device is gone") as raised:
        model(normal(2, 3))
    assert raised.value.__cause__ is driver.failure
    driver.failure = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        model(normal(2, 3))
    driver.failure = None
    for usable in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(usable(normal(2, 3)), -normal(2, 3))


def test_missing_or_foreign_driver_is_refused(describe):
    artifact, foreign = kiln.compile(NEGATE, backend=describe(UNARY)), Negate()
    with pytest.raises(kiln.UsageError, match="regions for the back end 'test', and no driver"):
        artifact.load()(normal(2, 3))
    foreign.backend = "other"
    with pytest.raises(kiln.RefusedError, match=r"'other', but the model was compiled for 'test'"):
        artifact.load(driver=foreign)


def test_driver_sees_narrow_integers_as_numpy_means_them(describe):
    graph = "(int4[3] x) => (float[6] y) { t = Tile(x, twice) y = Cast <to = 1> (t) }"
    model = parse(graph, 21, twice=np.array([2]))

    class Tile:
        backend = "test"

        def run(self, call):
            call.outputs[0][...] = np.tile(call.inputs[0].astype(np.int8) + 1, 2)

    compiled = kiln.compile(model, backend=describe("pattern p { t: Tile }")).load(driver=Tile())
    assert compiled(np.array([-8, -2, 5], ml_dtypes.int4)).tolist() == [-7, -1, 6] * 2


def test_analysis_shows_where_each_node_went_and_why(describe):
    model = parse(
        """(float[1,4,6,6] x) => (float[1,4,6,6] y) {
            ["plain"] a = Conv(x, w)
            ["fused"] b = Relu(a)
            ["shared"] c = Conv(b, w)
            ["apart"] d = Relu(c)
            ["grouped"] e = Conv <group = 2> (d, half)
            ["unknown"] f = Sin(e)
            ["alone"] g = Neg(f)
            ["last"] y = Mul(g, c)
        }""",
        w=normal(4, 4, 1, 1),
        half=normal(4, 2, 1, 1),
    )
    backend = describe("""pattern conv { conv: Conv relu: Relu?
        require conv.group == 1 }
        pattern neg { neg: Neg }
        region needs conv""")
    report = kiln.analyze(model, "partition", backend=backend)
    assert {n.name: (n.backend, n.offload, n.pattern, n.near_miss) for n in report.nodes} == {
        "plain": ("test", 0, "conv", None),
        "fused": ("test", 0, "conv", None),
        "shared": ("test", 0, "conv", None),
        "apart": ("kiln", None, None, "conv: the result of Conv has other uses too"),
        "grouped": ("kiln", None, None, "conv: line 3 requires conv.group == 1, but found 2"),
        "unknown": ("kiln", None, None, None),
        "alone": ("kiln", None, None, "neg: its region would have no conv"),
        "last": ("kiln", None, None, None),
    }
    assert [node.layer for node in report.nodes[:3]] == [0, 0, 2]
    assert list(report.tables["offloads"]) == [
        {"offload": 0, "layers": 2, "bytes_in": 576, "bytes_out": 576}
    ]
