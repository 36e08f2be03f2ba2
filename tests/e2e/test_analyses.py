"""The static analyses, and the framework that serves them."""

import re
from itertools import combinations

import numpy as np
import onnx
import pytest

from harness import rpc
from harness.build import SOURCE_ROOT
from harness.models import normal, parse
from harness.reports import analyze, branching_loop, by, named, summarize


def block():
    graph = """(float[1,4,8,8] x) => (float[1,5] y) {
        first = Conv<pads=[1,1,1,1]>(x, w)
        active = Relu(first)
        deep = Conv<pads=[1,1,1,1], group=6>(active, d)
        sum = Add(deep, active)
        same = Identity(sum)
        flat = Flatten(same)
        turned = Transpose(m)
        y = MatMul(flat, turned)
    }"""
    return named(parse(graph, w=normal(6, 4, 3, 3), d=normal(6, 1, 3, 3), m=normal(5, 384)))


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "macs"), [("resnet50", 4089184256), ("mobilenetv2", 300774272)])
def test_cost_of_the_suite(kiln, suite, name, macs):
    assert sum(row["macs"] for row in analyze(kiln, suite / f"{name}.onnx", "cost")) == macs


def test_cost_counts_products_weights_and_bytes(kiln):
    rows = by("name", analyze(kiln, block(), "cost"))
    macs = {name: row["macs"] for name, row in rows.items() if row["macs"]}
    assert macs == {"first": 6 * 64 * 4 * 9, "deep": 6 * 64 * 9, "y": 384 * 5}
    assert rows["first"]["params"] == 6 * 4 * 9
    assert rows["first"]["bytes"] == 4 * (4 * 64 + 6 * 4 * 9 + 6 * 64)
    assert summarize(kiln, block(), "cost")["params"] == 6 * 4 * 9 + 6 * 9 + 5 * 384


def test_cost_with_a_free_dimension_is_an_expression_and_its_bound(kiln):
    graph = """(float[seq,8] x) => (float[seq,seq] y) {
        q = MatMul(x, w)  k = Transpose(x)  y = MatMul(q, k) }"""
    model, flag = named(parse(graph, w=normal(8, 8))), "--dim=seq=1..50"
    total = summarize(kiln, model, "cost", flag)
    assert total["macs"] == 50 * 64 + 50 * 50 * 8
    for seq in (1, 7, 50):
        assert eval(total["macs_expression"], {"seq": seq}) == seq * 64 + seq * seq * 8
    rows = by("value_name", analyze(kiln, model, "cost,shapes", flag))
    assert (rows["q"]["macs_expression"], rows["q"]["shape"]) == ("seq * 64", "[seq,8]")
    assert rows["y"]["elements"] == 2500


def test_cost_of_a_recurrent_layer_covers_every_step(kiln):
    graph = "(float[9,2,3] x) => (float[9,1,2,4] y) { y = LSTM<hidden_size=4>(x, w, r) }"
    model = parse(graph, w=normal(1, 16, 3), r=normal(1, 16, 4))
    assert summarize(kiln, model, "cost")["macs"] == 9 * 2 * 16 * (3 + 4)


def test_cost_of_a_transposed_convolution_leaves_out_the_zeros(kiln):
    graph = "(float[1,4,5,5] x) => (float[1,3,11,11] y) { y = ConvTranspose<strides=[2,2]>(x, w) }"
    assert summarize(kiln, parse(graph, w=normal(4, 3, 3, 3)), "cost")["macs"] == 25 * 4 * 3 * 9


def test_control_bounds_the_runs_and_finds_what_steers(kiln):
    rows = by("name", analyze(kiln, branching_loop(), "control,cost"))
    assert [rows[name]["flow"] for name in ("start", "y", "r")] == ["resolved", "loop", "branch"]
    assert rows["y"]["max_trips"] == 7
    assert [rows[name]["max_runs"] for name in ("dead", "alive", "product")] == [0, 1, 7]
    assert [rows[name]["macs"] for name in ("dead", "product")] == [0, 7 * 2 * 3 * 3]
    inner = rows["product"]
    assert (inner["within"], inner["subgraph"]) == (rows["r"]["node"], "then_branch")
    assert inner["depth"] == 2
    assert {name for name, row in rows.items() if row["steers"]} == {"trips", "on"}


def test_steering_reaches_back_through_the_values_that_a_loop_carries(kiln):
    graph = """(float a, float b, float c) => (float y) {
        a0 = Neg(a)  b0 = Neg(b)  c0 = Neg(c)  yes = Constant<value=bool{1}>()
        p, q, y = Loop(, yes, a0, b0, c0) <body = g (int64 i, bool go, float u, float v, float w)
                => (bool on, float u1, float v1, float w1) {
            on = Less(u, k)  u1 = Abs(v)  v1 = Exp(v)  w1 = Sin(w)
        }>
    }"""
    rows = analyze(kiln, named(parse(graph, k=np.float32(9))), "control")
    assert {row["name"] for row in rows if row["steers"]} == {"a0", "b0", "on", "u1", "v1"}
    assert by("name", rows)["w1"]["max_runs"] is None


def test_dominators_and_cuts(kiln):
    rows = analyze(kiln, block(), "dominators,cuts")
    names = {None: None} | {row["node"]: row["name"] for row in rows}
    pairs = {row["name"]: (names[row["dominator"]], names[row["post_dominator"]]) for row in rows}
    assert pairs["active"] == ("first", "sum")
    assert pairs["sum"] == ("active", "same")
    assert pairs["y"] == ("flat", None)
    assert pairs["turned"] == (None, None)
    cuts = {row["name"]: (row["cut_bytes"], row["macs_so_far"]) for row in rows if row["cut_bytes"]}
    assert list(cuts) == ["first", "active", "sum", "same", "flat", "y"]
    assert cuts["sum"] == (4 * 384, 6 * 64 * 5 * 9)


def test_the_call_graph(kiln):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 17, "my": 1]>
        main (float[2] x) => (float[2] y) { a = my.Twice(x)  y = my.Once(a) }
        <domain: "my", opset_import: ["": 17, "my": 1]>
        Twice (x) => (y) { a = my.Once(x)  y = my.Once(a) }
        <domain: "my", opset_import: ["": 17]>
        Once (x) => (y) { y = Sin(x) }""")
    calls = {(row["caller"], row["callee"]): row["count"] for row in analyze(kiln, model, "calls")}
    assert calls == {(None, "my::Twice"): 1, (None, "my::Once"): 1, ("my::Twice", "my::Once"): 2}


def test_fusion_says_where_each_node_went_and_why_a_kernel_stops(kiln):
    rows = by("name", analyze(kiln, block(), "fusion", "--target", "cortex-m4"))
    assert rows["first"]["kernel"] == rows["active"]["kernel"] != rows["deep"]["kernel"]
    assert rows["deep"]["kernel"] == rows["sum"]["kernel"] != rows["y"]["kernel"]
    assert rows["active"]["stopped"] == "a product or a window reads it from memory"
    assert rows["y"]["stopped"] == "it is an output of the model"
    fates = [rows[name]["fate"] for name in ("active", "same", "flat", "turned")]
    assert fates == ["computed", "removed", "indexed", "folded"]


def test_fusion_follows_quantizers_into_their_operator(kiln):
    graph = """(uint8[2,8] x) => (uint8[2,4] y) {
        real = DequantizeLinear(x, s)  weights = DequantizeLinear(w, s)
        product = MatMul(real, weights)  active = Relu(product)  y = QuantizeLinear(active, s) }"""
    model = named(parse(graph, s=np.float32(0.1), w=np.ones((8, 4), np.int8)))
    rows = by("name", analyze(kiln, model, "fusion"))
    for name in ("real", "active", "y"):
        assert rows[name]["fate"] == "absorbed"
        assert rows[name]["kernel"] == rows["product"]["kernel"]


def check_memory(kiln, model, *flags):
    rows = analyze(kiln, model, "memory,liveness", *flags)
    total = summarize(kiln, model, "memory", *flags)
    buffers = [row for row in rows if row["size"]]
    assert max(row["offset"] + row["size"] for row in buffers) == total["workspace_bytes"]
    for a, b in combinations(buffers, 2):
        share_steps = a["first_step"] <= b["last_step"] and b["first_step"] <= a["last_step"]
        share_bytes = (
            a["offset"] < b["offset"] + b["size"] and b["offset"] < a["offset"] + a["size"]
        )
        assert not (share_steps and share_bytes)
    live = [
        sum(row["size"] for row in buffers if row["first_step"] <= step <= row["last_step"])
        for step in range(max(row["last_step"] for row in buffers) + 1)
    ]
    assert total["peak_bytes"] == max(live) == live[total["peak_step"]]
    assert total["peak_bytes"] == sum(row["size"] for row in buffers if row["at_peak"])
    return total["workspace_bytes"]


@pytest.mark.parametrize("make", [block, branching_loop])
@pytest.mark.parametrize("target", ["generic", "x86-64-v3", "cortex-m4"])
def test_memory_agrees_with_the_artifact(kiln, make, target):
    artifact = kiln.compile(make(), "--target", target, emit="c")
    analyzed = check_memory(kiln, make(), "--target", target, "--emit", "c")
    assert analyzed == artifact.report["workspace_bytes"]


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["mobilenetv2", "mobilenetv2_int8"])
def test_memory_of_the_suite(kiln, suite, name):
    model, flags = suite / f"{name}.onnx", ("--target", "x86-64-v3")
    artifact = kiln.compile(model, *flags, emit="c")
    assert check_memory(kiln, model, *flags, "--emit", "c") == artifact.report["workspace_bytes"]


def test_joined_columns_still_add_up(kiln):
    graph = """(float[4,6] x) => (float[4,3] a, float[4,3] b) {
        p = MatMul(x, w)  a, b = Split<axis=1>(p) }"""
    model = parse(graph, w=normal(6, 6))
    alone, joined = analyze(kiln, model, "cost"), analyze(kiln, model, "shapes,cost,memory")
    assert sum(row["bytes"] or 0 for row in joined) == sum(row["bytes"] for row in alone)
    rows = by("value_name", joined)
    assert [rows[name]["op"] for name in "xwpab"] == [None, None, "MatMul", "Split", "Split"]
    assert [rows[name]["place"] for name in "xwab"] == ["input", None, "output", "output"]


def test_every_analysis_joins_with_all_the_others(kiln):
    refusal = kiln("analyze", kiln.save(block()), "--analysis", "cost,sped", status=1).stderr
    assert "unknown analysis 'sped'" in refusal
    known = refusal.split("this daemon has ")[1].strip().split(", ")
    row = analyze(kiln, branching_loop(), ",".join(known))[0]
    assert {"macs", "shape", "low", "offset", "kernel", "steers", "first_step"} <= set(row)
    manual = (SOURCE_ROOT / "docs/analysis.md").read_text()
    usage = kiln("analyze", "--help").stdout
    assert [name for name in known if f"`{name}`" not in manual] == []
    assert [name for name in known if f"\n  {name} " not in usage] == ["graph"]
    assert [name for name in row if f"`{name}`" not in manual] == []


def test_an_analysis_refuses_what_a_compile_would(kiln):
    model = kiln.save(parse("(float[n] x) => (float[n] y) { y = Relu(x) }"))
    result = kiln("analyze", model, status=1)
    assert "--dim n=128" in result.stderr and result.stdout == ""
    assert "Relu" in kiln("analyze", model, "--analysis", "attributes").stdout
    assert "--format needs" in kiln("analyze", model, "--format", "xml", status=2).stderr
    missing = kiln("analyze", model, "--dim", "n=2", "--table", "node", status=1).stderr
    assert "no table 'node'" in missing and "nodes, values" in missing


def test_an_analysis_that_needs_two_others_is_one_file_and_one_line():
    source = SOURCE_ROOT / "server/compiler/analyses/cuts.c"
    assert ".needs = COST_ANALYSIS | DOMINATORS_ANALYSIS" in source.read_text()
    others = [path for path in (SOURCE_ROOT / "server").rglob("*") if path.is_file()]
    mentions = [
        (path.name, line)
        for path in others
        if path != source and path.suffix in (".c", ".h", ".build")
        for line in path.read_text().splitlines()
        if re.search(r"CUTS_ANALYSIS|cuts_analysis|cuts\.[ch]|\(CUTS,", line)
    ]
    assert mentions == [("table.h", "ANALYSIS(CUTS, cuts)")]


def test_the_debug_mode_accepts_the_claims_of_every_pass(kiln, tmp_path):
    for make in (block, branching_loop):
        kiln.compile(make(), "--target", "x86-64-v3", "--dump", tmp_path / "dump", emit="c")
    assert any("narrow" in path.name for path in (tmp_path / "dump").iterdir())


def test_a_stock_client_gets_the_columns_in_parts(daemon):
    nodes = " ".join(f"x{i + 1} = MatMul(x{i}, w)" for i in range(1500))
    graph = f"(float[2,3] x0) => (float[2,3] x1500) {{ {nodes} }}"
    model = parse(graph, w=normal(3, 3)).SerializeToString()
    start = rpc.start(rpc.describe(model))
    start.start.analyses = "cost"
    client = rpc.Rpc(daemon)
    with client.channel:
        answer = client.open(start, contents=[model], method="Analyze").finish()
    assert answer.code == rpc.Code.OK
    parts = [part for part in answer.all("column") if (part.table, part.name) == ("nodes", "macs")]
    assert len(parts) > 1 and {part.group for part in parts} == {"cost"}
    assert [cell.integer for part in parts for cell in part.cells] == [18] * 1500


@pytest.mark.heavy
def test_a_long_chain_of_views_is_followed_once(kiln):
    nodes = " ".join(f"x{i + 1} = Transpose(x{i})" for i in range(20000))
    model = parse(f"(float[8,8] x0) => (float[8,8] x20000) {{ {nodes} }}")
    rows = by("value_name", analyze(kiln, model, "memory,fusion"))
    assert (rows["x0"]["place"], rows["x20000"]["place"]) == ("input", "output")
