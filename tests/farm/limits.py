"""Sends input that is past the default limits, and measures the refusal's time and memory."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx

from harness.build import Build
from harness.daemon import Daemon
from harness.models import parse
from harness.rpc import Answer, Rpc, start
from harness.tflite import Net

_HEADER = '<ir_version: 10, opset_import: ["": 17]>'


def relus(count: int) -> onnx.ModelProto:
    return onnx.parser.parse_model(relus_as_text(count).decode())


def doubling(depth: int) -> onnx.ModelProto:
    header = '<domain: "f", opset_import: ["": 17, "f": 1]>'
    functions = [f"F{i} (a) => (c) {{ b = f.F{i + 1}(a) c = f.F{i + 1}(b) }}" for i in range(depth)]
    functions.append(f"F{depth} (a) => (b) {{ b = Relu(a) }}")
    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 17, "f": 1]>'
        "g (float[2] x) => (float[2] y) { y = f.F0(x) }"
        + "".join(f"\n{header} {function}" for function in functions)
    )


def _field(number: int, contents: bytes) -> bytes:
    size, prefix = len(contents), [number << 3 | 2]
    while size >= 128:
        prefix.append(size % 128 + 128)
        size //= 128
    return bytes([*prefix, size]) + contents


def branches(depth: int) -> bytes:
    """Return Ifs within each other. It merges encoded messages, as protobuf nests only 100 deep."""

    def graph(node: bytes, name: str) -> bytes:
        result = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2])
        return _field(1, node) + _field(12, result.SerializeToString())

    def plain(kind: str, source: str, name: str) -> bytes:
        return bytes(onnx.helper.make_node(kind, [source], [name]).SerializeToString())

    def branch(side: str, body: bytes) -> bytes:
        attribute = onnx.AttributeProto(name=f"{side}_branch", type=onnx.AttributeProto.GRAPH)
        return _field(5, attribute.SerializeToString() + _field(6, body))

    node = plain("Neg", "x", f"y{depth}")
    for i in range(depth, 0, -1):
        taken, other = graph(node, f"y{i}"), graph(plain("Relu", "x", f"z{i}"), f"z{i}")
        node = plain("If", "c", f"y{i - 1}") + branch("then", taken) + branch("else", other)
    return _with_nodes(parse("(float[2] x, bool c) => (float[2] y0) {}"), _field(1, node))


def branches_as_text(depth: int) -> bytes:
    node = f"y{depth} = Neg(x)"
    for i in range(depth, 0, -1):
        taken = f"then_branch = t () => (float[2] y{i}) {{ {node} }}"
        other = (
            f"else_branch = e () => (float[2] z{i}) <float[1] w{i} = {{1}}> {{ z{i} = Relu(x) }}"
        )
        node = f"y{i - 1} = If(c) <{taken}, {other}>"
    return f"{_HEADER} g (float[2] x, bool c) => (float[2] y0) {{ {node} }}".encode()


def relus_as_text(count: int) -> bytes:
    nodes = "\n".join(f"v{i + 1} = Relu(v{i})" for i in range(count))
    return f"{_HEADER} g (float[2] v0) => (float[2] v{count}) {{ {nodes} }}".encode()


def relus_as_tflite(count: int) -> bytes:
    net = Net()
    value = net.input(net.values([2], "float32"))
    for _ in range(count):
        value = net.add("RELU", value)
    return net.serialize()


def sparse(size: int) -> bytes:
    """Return a model whose one weight is this long, and all zeros but the first."""
    model = parse("(float[1] x) => (float[?] y) { y = Add(x, w) }")
    values = onnx.helper.make_tensor("w", onnx.TensorProto.FLOAT, [1], [1])
    indices = onnx.helper.make_tensor("", onnx.TensorProto.INT64, [1], [0])
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [size]))
    return bytes(model.SerializeToString())


def _with_nodes(model: onnx.ModelProto, nodes: bytes) -> bytes:
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    return bytes(model.SerializeToString() + _field(7, nodes + graph))


@dataclass(frozen=True)
class Refusal:
    limit: str
    input_bytes: int
    seconds: float
    peak_bytes: int  # of the whole daemon


def _send(rpc: Rpc, model: bytes) -> Answer:
    if model:
        return rpc.compile(model, emit="c")
    return rpc.open(start({"role": "MODEL", "size": 1 << 50})).finish()


_RELU = _field(1, relus(1).graph.node[0].SerializeToString())
_INPUTS: dict[str, Callable[[], bytes]] = {
    "max-model-size": bytes,
    "max-nodes": lambda: _with_nodes(relus(1), _RELU * 2_000_000),
    "max-nodes, in text": lambda: relus_as_text(2_000_001),
    "max-inlined-nodes": lambda: doubling(60).SerializeToString(),
    "max-nesting": lambda: branches(100),
    "max-nesting, in text": lambda: branches_as_text(100),
    "max-compile-memory": lambda: sparse(1 << 40),
}


def run(build: Build, folder: Path) -> Iterator[Refusal]:
    for limit, make in _INPUTS.items():
        with Daemon(build.kilnd, folder) as daemon:
            model, rpc = make(), Rpc(daemon)
            rpc.stats()
            began = time.monotonic()
            answer = _send(rpc, model)
            seconds = time.monotonic() - began
            assert limit.partition(",")[0] in answer.errors, answer.errors
            rpc.channel.close()
            yield Refusal(limit, len(model), seconds, daemon.peak_memory)
