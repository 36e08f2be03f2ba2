"""kiln's artifacts as contenders. Each is compiled by a new daemon with an empty cache."""

import ctypes
import tempfile
import time
import weakref
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

from bench.native import loops
from bench.runner import Runner
from bench.workloads import Workload
from harness.build import Build
from harness.client import Artifact, Kiln
from harness.daemon import Daemon
from harness.descriptor import Call, Library, RunStatus
from harness.toolchain import build_shared_object


class KilnRunners:
    def __init__(self, build: Build, options: Sequence[str]) -> None:
        self.build = build
        self.options = options
        self._compiled: dict[Path, tuple[Artifact, dict[str, float]]] = {}

    def static(self, workload: Workload, threads: int = 1) -> Runner:
        if workload.folder not in self._compiled:
            options = (*self.options, *workload.options)
            self._compiled[workload.folder] = self._compile(workload, *options)
        artifact, figures = self._compiled[workload.folder]
        return self._load(artifact.path, workload, figures, threads)

    def dynamic(self, workload: Workload) -> Runner:
        artifact, figures = self._compile(workload, *self.options, "--dim", "seq=1..512")
        return self._load(artifact.path, workload, figures)

    def generic(self, workload: Workload) -> Runner:
        artifact, figures = self._compile(workload, *workload.options, emit="c")
        built = artifact.path.with_suffix(".so")
        build_shared_object(artifact.header, built, ("-O3", "-march=native"))
        return self._load(built, workload, figures)

    def _compile(
        self, workload: Workload, *options: str, emit: str = "so"
    ) -> tuple[Artifact, dict[str, float]]:
        with (
            tempfile.TemporaryDirectory() as folder,
            Daemon(self.build.kilnd, Path(folder)) as daemon,
        ):
            kiln = Kiln(self.build.kiln, daemon.address, workload.folder)
            start = time.perf_counter()
            artifact = kiln.compile(workload.model, *options, emit=emit)
            seconds, memory = time.perf_counter() - start, daemon.peak_memory
        return artifact, {
            "compile": seconds,
            "memory": memory,
            "memory limit": workload.size + 2 * artifact.path.stat().st_size + 100e6,
            "workspace": artifact.report["workspace_bytes"],
        }

    def _load(
        self, path: Path, workload: Workload, figures: dict[str, float], threads: int = 1
    ) -> Runner:
        library = Library(path)
        sizes = {
            axis: size
            for tensor, values in zip(library.inputs, workload.inputs.values(), strict=True)
            for axis, size in zip(tensor.axes[: tensor.rank], values.shape, strict=True)
        }
        dimensions = [sizes[index] for index in range(len(library.dimensions))]
        call = library.bind(workload.inputs, dimensions, threads)
        if threads > 1:
            self._lend_pool(call, threads)

        def repeat(count: int) -> None:
            arguments = (byref(library.descriptor), byref(call.arguments), c_size_t(count))
            status = loops().repeat_kiln(*arguments)
            assert status == RunStatus.OK, RunStatus(status).name

        return Runner(repeat, lambda: call.outputs, figures, threads)

    def _lend_pool(self, call: Call, threads: int) -> None:
        loader = ctypes.CDLL(str(self.build.folder / "client/libkiln-loader.so"))
        loader.kiln_pool_open.restype = c_void_p
        pool = loader.kiln_pool_open(c_size_t(threads), None)
        assert pool, f"cannot start {threads} threads"
        weakref.finalize(call, loader.kiln_pool_close, c_void_p(pool))
        call.arguments.pool = pool
        call.arguments.parallel_for = ctypes.cast(loader.kiln_pool_parallel_for, c_void_p)
