"""Exports a PyTorch model with a custom operator, and compiles it with that operator's library.

The library comes from ONNX Script, and again as a tensor expression. It fails by an exception.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnxscript
import torch
from onnxscript import opset18 as op

from harness.build import Build
from harness.client import Kiln
from harness.daemon import Daemon
from harness.libraries import save_library
from harness.reference import assert_close, run_onnxruntime

ACME = onnxscript.values.Opset("acme", 1)
EXPRESSION = """<domain: "acme">
Snake <alpha: float> (x) => (y) { y[i...] = x[i...] + pow(sin(alpha * x[i...]), 2) / alpha }"""


@onnxscript.script(ACME, default_opset=op)
def Square(x: Any) -> Any:
    return x * x


@onnxscript.script(ACME, default_opset=op)
def Snake(x: Any, alpha: float = 1.0) -> Any:
    scale = op.CastLike(alpha, x)
    return x + Square(op.Sin(scale * x)) / scale


@onnxscript.script(default_opset=op)
def use_snake(x: onnxscript.FLOAT[2]) -> onnxscript.FLOAT[2]:
    return Snake(x, alpha=2.0)


class SnakeFunction(torch.autograd.Function):
    @staticmethod
    def forward(_context: Any, x: Any) -> Any:
        return x + torch.sin(1.5 * x) ** 2 / 1.5

    @staticmethod
    def symbolic(graph: Any, x: Any) -> Any:
        return graph.op("acme::Snake", x, alpha_f=1.5).setType(x.type())


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = torch.nn.Conv1d(4, 8, 3), torch.nn.Linear(14, 5)
        self.uses_dynamo = False

    def forward(self, x: Any) -> Any:
        x = self.first(x)
        if self.uses_dynamo:
            x = torch.onnx.ops.symbolic(
                "acme::Snake", [x], {"alpha": 1.5}, dtype=x.dtype, shape=x.shape, version=1
            )
        else:
            x = SnakeFunction.apply(x)
        return self.second(x).mean(1)


def exports(network: Network, x: Any, folder: Path) -> Iterator[Path]:
    for dynamo, opset in ((False, 17), (True, 20)):
        path = folder / ("dynamo.onnx" if dynamo else "torchscript.onnx")
        network.uses_dynamo = dynamo
        torch.onnx.export(
            network,
            (x,),
            path,
            input_names=["x"],
            dynamo=dynamo,
            opset_version=opset,
            verbose=False,
        )
        yield path


def check(kiln: Kiln) -> None:
    torch.manual_seed(0)
    network, x = Network().eval(), torch.randn(2, 4, 16)
    inputs, expected = {"x": x.numpy()}, [network(x).detach().numpy()]
    scripted = save_library(kiln, use_snake.to_model_proto().SerializeToString(), "script.onnx")
    kiln("convert", scripted, "-o", "script.kiln")
    functions = [
        save_library(kiln, f.to_function_proto().SerializeToString()) for f in (Snake, Square)
    ]
    for model in exports(network, x, kiln.folder):
        assert "unknown operator 'Snake' in domain 'acme'" in kiln.refusal(model)
        for libraries in (
            [scripted],
            [Path("script.kiln")],
            functions,
            [save_library(kiln, EXPRESSION)],
        ):
            flags = [f"--lib={library}" for library in libraries]
            assert_close(kiln.run(kiln.compile(model, *flags), inputs), expected)
        kiln("link", model, "--lib", scripted, "-o", "linked.onnx")
        onnx.checker.check_model(kiln.folder / "linked.onnx", full_check=True)
        assert_close(run_onnxruntime(kiln.folder / "linked.onnx", inputs), expected)
        print(f"{model.stem}: refused without a library, right with each, and right once linked")


def main() -> None:
    build = Build.from_environment()
    with tempfile.TemporaryDirectory() as folder, Daemon(build.kilnd, Path(folder)) as daemon:
        check(Kiln(build.kiln, daemon.address, Path(folder)))


if __name__ == "__main__":
    main()
