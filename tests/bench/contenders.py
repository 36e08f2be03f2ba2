"""The ways of running a model that the benchmark compares."""

import importlib.metadata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from bench.kiln_runners import KilnRunners
from bench.onnxruntime_runner import onnxruntime_runner
from bench.peer_runners import iree_runner, openvino_runner, tvm_runner
from bench.runner import Runner
from bench.workloads import Workload
from harness.build import Build

KILN, ONNXRUNTIME, OPENVINO, IREE, TVM = "kiln", "ONNX Runtime", "OpenVINO", "IREE", "TVM"
KILN_TWO, ONNXRUNTIME_TWO = "kiln, two threads", "ONNX Runtime, two threads"
DYNAMIC, GENERIC = "kiln, seq=1..512", "kiln, generic C"


@dataclass(frozen=True)
class Contender:
    name: str
    prepare: Callable[[Workload], Runner]
    package: str | None = None  # a peer's

    @property
    def version(self) -> str:
        try:
            return importlib.metadata.version(self.package or "")
        except importlib.metadata.PackageNotFoundError:
            return "(not installed)"


def all_contenders(build: Build, options: Sequence[str]) -> list[Contender]:
    kiln = KilnRunners(build, options)
    return [
        Contender(KILN, kiln.static),
        Contender(ONNXRUNTIME, onnxruntime_runner, "onnxruntime"),
        Contender(OPENVINO, openvino_runner, "openvino"),
        Contender(IREE, iree_runner, "iree-base-compiler"),
        Contender(TVM, tvm_runner, "apache-tvm"),
        Contender(KILN_TWO, partial(kiln.static, threads=2)),
        Contender(ONNXRUNTIME_TWO, partial(onnxruntime_runner, threads=2), "onnxruntime"),
        Contender(DYNAMIC, kiln.dynamic),
        Contender(GENERIC, kiln.generic),
    ]
