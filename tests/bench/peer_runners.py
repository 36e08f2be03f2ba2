"""The other peers, each on one thread and in float32. A peer is imported when it is first used."""

import sys
import time
from pathlib import Path
from typing import Any

import onnx

from bench.runner import Runner, repeated
from bench.workloads import Workload
from harness.build import Argument, execute

_OPENVINO_SETTINGS = {
    "INFERENCE_PRECISION_HINT": "f32",
    "PERFORMANCE_HINT": "LATENCY",
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,  # it would pin the thread that all contenders share
}
_IREE_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    "--iree-opt-data-tiling",
    "--iree-llvmcpu-stack-allocation-limit=1048576",  # or it refuses minilm
)


def openvino_runner(workload: Workload) -> Runner:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import reports
    import openvino

    compiled = openvino.Core().compile_model(workload.fixed_model, "CPU", _OPENVINO_SETTINGS)
    request = compiled.create_infer_request()
    for name, tensor in workload.inputs.items():
        request.get_tensor(name).data[...] = tensor
    return Runner(
        repeated(lambda: request.infer(share_outputs=True)),
        lambda: [tensor.data for tensor in request.output_tensors],
    )


def _run_tool(name: str, *arguments: Argument) -> None:
    result = execute(Path(sys.executable).with_name(name), *arguments, status=None)
    assert result.returncode == 0, f"{name}: {result.stderr}"


def iree_runner(workload: Workload) -> Runner:
    """Its compile time is that of iree-compile alone, without the import from ONNX."""
    import iree.runtime

    source, module = workload.folder / "iree.mlir", workload.folder / "iree.vmfb"
    _run_tool("iree-import-onnx", workload.fixed_model, "-o", source)
    start = time.perf_counter()
    _run_tool("iree-compile", source, *_IREE_FLAGS, "-o", module)
    seconds = time.perf_counter() - start
    config = iree.runtime.Config("local-sync")
    loaded = iree.runtime.VmModule.mmap(config.vm_instance, str(module))
    [entry] = (name for name in loaded.function_names if name != "__init" and "$" not in name)
    function = iree.runtime.load_vm_module(loaded, config)[entry]
    inputs = [iree.runtime.asdevicearray(config.device, x) for x in workload.inputs.values()]
    return _functional(function, inputs, "to_host", {"compile": seconds})


def tvm_runner(workload: Workload) -> Runner:
    """With its default pipeline for the CPU. Its tuning takes hours for each model."""
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    module = from_onnx(onnx.load(workload.fixed_model))
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    program = tvm.compile(module, target, relax_pipeline=tvm.relax.get_default_pipeline(target))
    function = tvm.relax.VirtualMachine(program, tvm.cpu())["main"]
    inputs = [tvm.runtime.tensor(tensor) for tensor in workload.inputs.values()]
    return _functional(function, inputs, "numpy", {})


def _functional(function: Any, inputs: list[Any], fetch: str, figures: dict[str, float]) -> Runner:
    """For a function that returns a tensor or several, which have the method `fetch`."""
    results: list[Any] = []

    def run() -> None:
        result = function(*inputs)
        results[:] = [result] if hasattr(result, fetch) else result

    return Runner(repeated(run), lambda: [getattr(each, fetch)() for each in results], figures)
