"""Exports a PyTorch model with a custom operator, and compiles it with that operator's library.

The library comes from ONNX Script, and again as a tensor expression. It fails by an exception.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxscript
import torch
from onnxscript import FLOAT
from onnxscript import opset18 as op

from harness.client import Kiln, temporary_client
from harness.reference import assert_close, run_onnxruntime

ACME = onnxscript.values.Opset("acme", 1)
EXPRESSION = """<domain: "acme">
Snake <alpha: float> (x) => (y) { y[i...] = x[i...] + pow(sin(alpha * x[i...]), 2) / alpha }"""


@onnxscript.script(ACME, default_opset=op)
def Square(x: FLOAT[...]) -> FLOAT[...]:
    return x * x


@onnxscript.script(ACME, default_opset=op)
def Snake(x: FLOAT[...], alpha: float = 1.0) -> FLOAT[...]:
    scale = op.CastLike(alpha, x)
    return x + Square(op.Sin(scale * x)) / scale


@onnxscript.script(default_opset=op)
def use_snake(x: FLOAT[2]) -> FLOAT[2]:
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


def write_libraries(folder: Path) -> None:
    onnx.save(use_snake.to_model_proto(), folder / "script.onnx")
    (folder / "snake.pb").write_bytes(Snake.to_function_proto().SerializeToString())
    (folder / "square.pb").write_bytes(Square.to_function_proto().SerializeToString())
    (folder / "expression.kiln").write_text(EXPRESSION)


def check(kiln: Kiln, folder: Path) -> None:
    torch.manual_seed(0)
    network, x = Network().eval(), torch.randn(2, 4, 16)
    expected = [network(x).detach().numpy()]
    np.save(folder / "x.npy", x.numpy())
    write_libraries(folder)
    kiln("convert", "script.onnx", "-o", "script.kiln")
    for model in exports(network, x, folder):
        refusal = kiln("compile", model, "-o", "model.so", status=1).stderr
        assert "unknown operator 'Snake' in domain 'acme'" in refusal
        for libraries in ("script.onnx", "script.kiln", "snake.pb square.pb", "expression.kiln"):
            kiln(
                "compile", model, *(f"--lib={name}" for name in libraries.split()), "-o", "model.so"
            )
            kiln("run", "model.so", "x.npy", "-o", ".")
            assert_close([np.load(folder / "output_0.npy")], expected)
        kiln("link", model, "--lib", "script.onnx", "-o", "linked.onnx")
        onnx.checker.check_model(folder / "linked.onnx", full_check=True)
        assert_close(run_onnxruntime(folder / "linked.onnx", {"x": x.numpy()}), expected)
        print(f"{model.stem}: refused without a library, right with each, and right once linked")


def main() -> None:
    with temporary_client() as kiln:
        check(kiln, kiln.folder)


if __name__ == "__main__":
    main()
