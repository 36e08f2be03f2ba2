"""Reports as records and frames, and analyses written in Python."""

import io
import json
import math
import pickle

import numpy as np
import onnx
import pandas
import pytest

import kiln
from harness.build import execute
from harness.models import normal, parse
from kiln import Column

LAYERS = parse(
    """(float[n,30] x) => (float[n,5] y) {
        ["=first, \\"layer\\""] h = MatMul(x, v)
        r = LeakyRelu <alpha = 0.25> (h)
        ["second"] y = MatMul(r, w)
    }""",
    v=normal(30, 40),
    w=normal(40, 5),
)
DIMS = {"n": (1, 8)}

# `a` reaches `third` only after three iterations, `b` one branch, and `c` the next iteration.
CONTROL = parse(
    """(float[1] a, float[1] b, float[4,1] c, int64 n, bool flag)
        => (float[1] third, float[1] chosen, float[4,1] scanned) <float[1] zero = {0}> {
        , , third = Loop(n, "", a, zero, zero) <body = body (int64 i, bool go, float[1] p,
                float[1] q, float[1] r) => (bool more, float[1] p2, float[1] q2, float[1] r2) {
            more = Identity(go)
            p2 = Neg(p)
            q2 = Abs(p)
            r2 = Abs(q)
        }>
        chosen = If(flag) <then_branch = yes () => (float[1] t) { t = Neg(b) },
                           else_branch = no () => (float[1] e) { e = Abs(zero) }>
        , scanned = Scan(zero, c) <num_scan_inputs = 1, body = step (float[1] s, float[1] item)
                => (float[1] s2, float[1] old) {
            s2 = Add(s, item)
            old = Neg(s)
        }>
    }"""
)


def run(model, function, **options):
    """Return what an analysis returns."""
    results = []
    own = kiln.analysis()(function)
    reader = kiln.analysis(needs=[own])(lambda graph: results.append(graph.result(own)))
    kiln.analyze(model, reader, **options)
    return results[0]


def test_records_and_frames():
    report = kiln.analyze(LAYERS, ["cost", "memory"], dims=DIMS)
    macs = [8 * 30 * 40, 0, 8 * 40 * 5]
    assert [node.macs for node in report.nodes] == macs
    assert (report.nodes[0].name, report.nodes[-1]["op"]) == ('=first, "layer"', "MatMul")
    assert report.nodes.columns["macs"].group == "cost"
    assert report.summary.workspace_bytes == kiln.compile(LAYERS, dims=DIMS).workspace_bytes
    assert json.loads(json.dumps(list(report.values))) == report.values[:]
    assert pickle.loads(pickle.dumps(report)).summary == report.summary
    frame = report.nodes.frame()
    assert frame.groupby("op").macs.sum().to_dict() == {"MatMul": sum(macs), "LeakyRelu": 0}
    assert (frame.macs.dtype, frame.macs_expression[1]) == (pandas.Int64Dtype(), pandas.NA)
    assert len(report.values.frame().merge(frame, on="node")) == 3
    with pytest.raises(AttributeError, match="no column 'flops'"):
        _ = report.summary.flops
    with pytest.raises(kiln.RefusedError, match="speed"):
        kiln.analyze(LAYERS, "speed", dims=DIMS)


def test_analysis_needs_others_and_shows_only_its_own_columns():
    runs = []

    @kiln.analysis(needs=["cost"])
    def total(graph):
        runs.append(graph)
        return graph.summary["macs"]

    @kiln.analysis(
        needs=["cost", "shapes", total],
        columns=[Column("nodes", "share", float), Column("wide", "shape", str)],
    )
    def shares(graph):
        for node in graph.nodes[:1]:
            node["share"] = node["macs"] / graph.result(total)
            graph.add_row("wide", shape=node.outputs[0]["shape"])

    report = kiln.analyze(LAYERS, [shares, total, "shapes"], dims=DIMS)
    assert [node.share for node in report.nodes] == [30 / 35, None, None]
    assert "40" in report.tables["wide"][0].shape
    assert "macs" not in report.nodes.columns and "shape" in report.values.columns
    assert len(runs) == 1


def test_formats_are_the_commands_and_show_ones_own_columns(build, daemon, tmp_path):
    onnx.save(LAYERS, path := tmp_path / "m.onnx")
    flags = ("--dim", "n=1..8", "--analysis", "cost", "--format", "csv", "--server", daemon.address)
    printed = execute(build.kiln, "analyze", path, *flags).stdout
    assert kiln.analyze(path, "cost", dims=DIMS).format("csv").splitlines() == printed.splitlines()

    @kiln.analysis(columns=[Column("values", "readers", int), Column("nodes", "note", str)])
    def readers(graph):
        graph.nodes[0]["note"] = "<b>first</b>"
        for value in graph.values:
            value["readers"] = len(value.users)

    report = kiln.analyze(path, readers, dims=DIMS)
    frame = pandas.read_csv(io.StringIO(report.format("csv")))
    assert frame.readers.sum() == sum(row.readers for row in report.joined) == 5
    assert "<b>first</b>" in str(report.nodes)
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "readers" in page and "<b>first" not in page
    with pytest.raises(kiln.UsageError, match=r"\.html"):
        report.save(tmp_path / "report.pdf")


def test_profile_observes_every_sample():
    @kiln.analysis(needs=["profile"], columns=[Column("summary", "widest", float)])
    def widest(graph):
        graph.summary["widest"] = graph.outputs[0]["max"]

    samples = [normal(2, 30), 5 * normal(7, 30)]
    report = kiln.profile(LAYERS, samples[0], {"x": samples[1]}, analyses=widest, runs=2, dims=DIMS)
    hidden = np.concatenate(samples) @ normal(30, 40)
    expected = np.where(hidden > 0, hidden, hidden / 4) @ normal(40, 5)
    assert report.summary.widest == pytest.approx(expected.max(), rel=1e-4)
    assert report.tables["steps"].frame().time_ms.notna().all()
    assert json.loads(report.format("trace"))
    assert "max" not in kiln.profile(LAYERS, seconds=0, values=False, dims=DIMS).values.columns


def test_diff_names_the_attribute():
    other = onnx.ModelProto.FromString(LAYERS.SerializeToString())
    assert list(kiln.diff(LAYERS, other)) == []
    other.graph.node[1].attribute[0].f = 0.5
    assert "alpha" in str(kiln.diff(LAYERS, other))


def test_graph_is_connected():
    def walk(graph):
        first, relu, second = graph.nodes
        assert first.inputs[0] is graph.inputs[0] and first.inputs[1].kind == "constant"
        assert relu.inputs[0].producer is first and relu.outputs[0].users == [second]
        assert graph.outputs == second.outputs
        return relu.attributes

    assert run(LAYERS, walk, dims=DIMS) == {"alpha": 0.25}


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        (
            lambda graph: graph.nodes[0]["elements"],
            kiln.UsageError,
            "add its analysis to the needs",
        ),
        (lambda graph: graph.nodes[0].__setitem__("macs", 1), kiln.UsageError, "belongs to"),
        (lambda graph: graph.nodes[0].__setitem__("mine", 0.5), TypeError, "holds int"),
        (lambda graph: graph.add_row("nodes", mine=1), kiln.UsageError, "belongs to"),
        (lambda graph: graph.forward(lambda *_: 0, max, 0), kiln.UsageError, "a list of 1 facts"),
    ],
)
def test_faulty_analyses(fault, kind, message):
    faulty = kiln.analysis(needs=["cost"], columns=[Column("nodes", "mine", int)])(fault)
    with pytest.raises(kind, match=message):
        kiln.analyze(LAYERS, faulty, dims=DIMS)


def names(values):
    return frozenset(value.name for value in values)


def test_dataflow_in_both_directions_through_regions():
    none = frozenset()

    def forward(node, facts):
        steering = facts[:2] if node.op == "Loop" else facts[:1] if node.op == "If" else []
        return [none.union(*(steering if node.regions else facts))] * len(node.outputs)

    def backward(node, facts):
        count = {"Loop": 2, "If": 1, "Scan": 0}.get(node.op, len(node.inputs))
        return [none.union(*facts)] * count + [none] * (len(node.inputs) - count)

    def reach(graph):
        def start(value):
            return names([value] if value in graph.inputs + graph.outputs else [])

        sources = graph.forward(forward, frozenset.union, none, start)
        sinks = graph.backward(backward, frozenset.union, none, start)
        return [sources[v] for v in graph.outputs], [sinks[v] for v in graph.inputs]

    sources, sinks = run(CONTROL, reach)
    assert sources == [{"a", "n"}, {"b", "flag"}, {"c"}]
    assert sinks == [{"third"}, {"chosen"}, {"scanned"}, {"third"}, {"chosen"}]


def test_fact_that_grows_in_a_loop_needs_widening():
    def depth(node, facts):
        return [0 if node.regions else max(facts) + 1] * len(node.outputs)

    def depths(graph):
        with pytest.raises(kiln.UsageError, match="keeps growing"):
            graph.forward(depth, max, 0)
        facts = graph.forward(depth, max, 0, widen=lambda old, new: math.inf)
        return [facts[value] for value in graph.outputs]

    assert run(CONTROL, depths) == [math.inf, 1, math.inf]
