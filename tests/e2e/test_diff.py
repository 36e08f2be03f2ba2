"""`kiln diff` names what a change did to the graph hash, and nothing else."""

import numpy as np
import pytest

from harness.models import normal, parse
from harness.reports import branching_loop, named, rows_of

GRAPH = """(float[n,4] x) => (float[n,4] y) {
    a = Gemm<alpha=0.5>(x, u)
    b = LeakyRelu(a)
    c = Gemm(b, v)
    d = Gemm(c, w)
    e = Sub(d, b)
    y = Softmax<axis=1>(e)
}"""
WEIGHTS = {name: normal(4, 4, seed=seed) for seed, name in enumerate("uvwz")}


def model(old="", new="", opset=17, **weights):
    assert old in GRAPH
    return named(parse(GRAPH.replace(old, new), opset, **(WEIGHTS | weights)))


def differences(kiln, first, second):
    rows = rows_of(kiln, "diff", kiln.save(first), kiln.save(second))
    return [(r["kind"], (r["first_node"] or r["second_node"] or "''").split("'")[1]) for r in rows]


CHANGES = {
    "weight": (model(v=WEIGHTS["v"] + np.float32(1e-6)), [("weight", "c")]),
    "attribute": (model("alpha=0.5", "alpha=0.50000006"), [("attribute", "a")]),
    "default": (model("LeakyRelu", "LeakyRelu<alpha=0.2>"), [("attribute", "b")]),
    "operator": (model("LeakyRelu", "Tanh"), [("operator", "b")]),
    "opset": (model(opset=12), [("operator", "y")]),
    "insertion": (model("d = Gemm(c,", "new = Relu(c)  d = Gemm(new,"), [("node", "new")]),
    "like its neighbours": (
        model("d = Gemm(c,", "new = Gemm(c, z)  d = Gemm(new,"),
        [("node", "new")],
    ),
    "at the end": (
        model("y = Softmax<axis=1>(e)", "f = Softmax<axis=1>(e)  y = Log(f)"),
        [("node", "y")],
    ),
    "operands": (model("Sub(d, b)", "Sub(b, d)"), [("wiring", "e"), ("wiring", "e")]),
    "bias": (model("Gemm(c, w)", "Gemm(c, w, bias)", bias=normal(4)), [("wiring", "d")]),
    "dimension": (model("[n,4] x", "[batch,4] x"), [("interface", "")]),
    "two": (model("alpha=0.5", "alpha=2.0", w=WEIGHTS["z"]), [("attribute", "a"), ("weight", "d")]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_found_where_it_is(kiln, change):
    changed, expected = CHANGES[change]
    assert differences(kiln, model(), changed) == expected
    assert [kind for kind, _ in differences(kiln, changed, model())] == [k for k, _ in expected]


def test_what_the_hash_ignores_is_no_difference(kiln):
    renamed = model("LeakyRelu(a)", "LeakyRelu<alpha=0.01>(a)  unused = Exp(a)")
    for node in renamed.graph.node:
        node.name += "_renamed"
    assert differences(kiln, model(), renamed) == []
    assert "the same graph hash" in kiln("diff", kiln.save(model()), kiln.save(renamed)).stdout


def test_a_node_that_is_shared_in_one_model_and_repeated_in_the_other(kiln):
    repeated = model("e = Sub(d, b)", "again = LeakyRelu(a)  e = Sub(d, again)")
    assert [kind for kind, _ in differences(kiln, model(), repeated)] == ["wiring"]


def test_a_change_inside_a_subgraph(kiln):
    changed = branching_loop()
    branch = changed.graph.node[-1].attribute[0].g.node[-1].attribute[1].g
    branch.node[0].op_type = "Exp"
    assert differences(kiln, branching_loop(), changed) == [("operator", "other")]


def test_a_long_list_is_shown_where_it_differs(kiln):
    def scaler(last):
        graph = (
            "(float[1,20] x) => (float[1,20] y) { y = ai.onnx.ml.Scaler<offset=%s, scale=%s>(x) }"
        )
        built = parse(graph % ([0.0] * 20, [1.0] * 19 + [last]))
        built.opset_import.add(domain="ai.onnx.ml", version=1)
        return kiln.save(built)

    (row,) = rows_of(kiln, "diff", scaler(1.0), scaler(2.5))
    assert (row["subject"], row["first"], row["second"]) == (
        "element 19 of attribute 'scale'",
        "1",
        "2.5",
    )


def test_the_message_shows_both_sides(kiln):
    first, second = kiln.save(model()), kiln.save(CHANGES["two"][0])
    text = kiln("diff", first, second).stdout
    assert kiln.graph_hash(first) in text
    assert "node 0 'a' (Gemm): attribute 'alpha' differs\n  - 0.5\n  + 2\n" in text
    assert "node 3 'd' (Gemm): input 1 differs\n  - 'w' float[4,4]" in text
    assert "two models" in kiln("diff", first, status=2).stderr
