"""Compare the time and the daemon's peak memory for cold compiles of 10,000 and 100,000 nodes."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from harness.build import Build
from harness.client import Kiln
from harness.daemon import Daemon
from harness.models import normal, random_inputs
from harness.reference import assert_close, run_onnxruntime

WIDTH = 8
Nodes = list[onnx.NodeProto]


def layers(count: int) -> Nodes:
    """Residual layers, each with a weight of its own."""
    nodes = []
    for i in range(count // 5):
        weight = onnx.numpy_helper.from_array(0.01 * normal(WIDTH, WIDTH, seed=i))
        nodes += [
            helper.make_node("Constant", [], [f"w{i}"], value=weight),
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"a{i}"]),
            helper.make_node("Relu", [f"a{i}"], [f"b{i}"]),
            helper.make_node("Sub", [f"b{i}", f"x{i}"], [f"c{i}"]),
            helper.make_node("Transpose", [f"c{i}"], [f"x{i + 1}"]),
        ]
    return nodes


def chain(count: int) -> Nodes:
    """Elementwise work that could all be one kernel."""
    kinds = ("Sigmoid", "Neg", "Tanh", "Abs")
    return [helper.make_node(kinds[i % 4], [f"x{i}"], [f"x{i + 1}"]) for i in range(count)]


def skips(count: int) -> Nodes:
    """A U shape, with half of all values live at its bottom."""
    half = count // 2
    down = [helper.make_node("Sin", [f"x{i}"], [f"x{i + 1}"]) for i in range(half)]
    up = [
        helper.make_node("Max", [f"x{half + i}", f"x{half - 1 - i}"], [f"x{half + i + 1}"])
        for i in range(half)
    ]
    return down + up


def measure(build: Build, nodes: Nodes) -> tuple[float, float]:
    """Return seconds and megabytes, after checking the result."""
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [WIDTH, WIDTH])
        for name in ("x0", nodes[-1].output[0])
    ]
    graph = helper.make_graph(nodes, "main", ends[:1], ends[1:])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    with tempfile.TemporaryDirectory() as folder, Daemon(build.kilnd, Path(folder)) as daemon:
        kiln = Kiln(build.kiln, daemon.address, Path(folder))
        path = kiln.save(model)
        start = time.monotonic()
        artifact = kiln.compile(path)
        seconds = time.monotonic() - start
        memory = daemon.peak_memory
        inputs = random_inputs(model)
        assert_close(kiln.run(artifact, inputs), run_onnxruntime(path, inputs), 1e-3)
    return seconds, memory / 2**20


def main() -> None:
    build = Build.from_environment()
    print("| Graph | 10,000 nodes | 100,000 nodes | Time ratio | Memory ratio |")
    print("| --- | ---: | ---: | ---: | ---: |")
    shapes: tuple[Callable[[int], Nodes], ...] = (layers, chain, skips)
    for shape in shapes:
        small, large = (measure(build, shape(count)) for count in (10_000, 100_000))
        cells = [f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes in (small, large)]
        ratios = [f"{b / a:.1f}" for a, b in zip(small, large, strict=True)]
        print(f"| {' | '.join([shape.__name__, *cells, *ratios])} |", flush=True)


if __name__ == "__main__":
    main()
