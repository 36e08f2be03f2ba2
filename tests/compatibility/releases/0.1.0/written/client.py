"""client.py ADDRESS MODEL LIBRARY INPUT OUTPUT: uses each part of the package on the example."""

import sys
from pathlib import Path

import numpy as np
import onnx

import kiln
import kiln.backend
import kiln.lang as kl

address, model, library, input_path, output_path = sys.argv[1:]
server = kiln.Server(address, retry_seconds=60)
options: kiln.Options = {"server": server, "libs": [library], "dims": {"batch": (1, 8)}}
x = np.load(input_path)

try:
    kiln.compile(model, server=server, libs=[library])
    sys.exit("a free dimension was not refused")
except kiln.RefusedError as error:
    assert error.diagnostics[0].severity == "error"
assert kiln.check(model, **options) == []

artifact = kiln.compile(model, "model.so", **options)
assert artifact.graph_hash == kiln.graph_hash(onnx.load(model), **options)
assert [path.name for path in artifact.files] == ["model.so", "model.h"]
loaded = kiln.load("model.so", threads=2)
assert (loaded.inputs[0].shape, loaded.dims) == (("batch", 4), {"batch": (1, 8)})
y = loaded.run({"x": x})["y"]
np.save(output_path, y)
assert server.stats()["requests"] > 0 and "generic" in server.targets()


class Npu:
    backend = "npu"

    def __init__(self, export: kiln.regions.Export) -> None:
        weights = export.regions[0].layers[0].nodes["product"].inputs[1]
        assert weights and weights.data is not None and weights.order == (1, 0)
        self.weights = weights.in_onnx_order(weights.data)

    def run(self, call: kiln.RegionCall) -> None:
        call.outputs[0][...] = np.maximum(call.inputs[0] @ self.weights, 0)


offloaded = kiln.compile(model, backend=Path(__file__).with_name("npu.backend"), **options)
driven = offloaded.load(driver=Npu(kiln.regions.read(offloaded)))
np.testing.assert_allclose(driven(x), y, atol=1e-4)


@kl.expression("acme")
def AddScalar(x, *, amount: float):
    return kl.compute(lambda *i: x[i] + amount)


@kl.composite("acme", fused=True)
def Gate(x, *, bias: float = 1.0):
    T, rows, n = kl.symbols("T rows n")
    kl.expect(x, T, [*rows, n])
    kl.require(n % 2 == 0)
    return x * kl.op.Relu(AddScalar(x, amount=bias))


gated = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21, "acme": 1]>
    gated (float[3, 4] x) => (float[3, 4] y) { y = acme.Gate <bias = 0.5> (x) }""")
prepared = kiln.backend.prepare(gated, server=server, libs=kiln.Library(Gate))
np.testing.assert_allclose(prepared.run([x])[0], x * np.maximum(x + 0.5, 0), atol=1e-6)


@kiln.analysis(needs=["cost"], columns=[kiln.Column("nodes", "work", int, "Operations")])
def work(graph: kiln.Graph) -> None:
    for node in graph.nodes:
        if node.op == "MatMul" and node.inputs[0] == graph.inputs[0]:
            assert node.outputs[0] and node.outputs[0].producer == node
            node["work"] = 2 * node["macs"]


report = kiln.analyze(model, work, **options)
assert [node.work for node in report.nodes if node.work] == [2 * 8 * 4 * 4]
assert "Relu" in [
    row.operator.split("::")[1] for row in kiln.resolve(model, libs=[library], server=server)
]
