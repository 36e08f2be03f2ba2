"""Drives the `kiln` command: compiles models, and runs what comes back."""

import json
import os
import pty
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from harness.build import Argument, Build, Completed, environment, execute
from harness.daemon import Daemon
from harness.models import Model, Tensor, Tensors, random_inputs
from harness.reference import FLOAT_BOUND, assert_close, run_onnxruntime
from harness.toolchain import build_shared_object

_OUTPUT_NAMES = {"so": "{}.so", "a": "{}.a", "c": "{}"}


def files_in(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@dataclass(frozen=True)
class Artifact:
    path: Path  # the shared object, the archive or the folder of C source
    form: str
    name: str
    report: dict[str, Any]  # what `kiln compile --json` printed

    @property
    def header(self) -> Path:
        return self.path / f"{self.name}.h" if self.form == "c" else self.path.with_suffix(".h")

    @property
    def contents(self) -> dict[str, bytes]:
        if self.form == "c":
            return files_in(self.path)
        return {file.name: file.read_bytes() for file in (self.path, self.header)}

    @property
    def kernel_count(self) -> int:
        return int(self.report["kernels_compiled"] + self.report["kernels_reused"])

    def shared_object(self) -> Path:
        """Return something that `kiln run` can load, built first if this is C source."""
        if self.form != "c":
            return self.path
        built = self.path.with_suffix(".so")
        return built if built.exists() else build_shared_object(self.header, built)


@dataclass(frozen=True)
class Kiln:
    """The `kiln` program, talking to the daemon at `server` and writing below `folder`."""

    program: Path
    server: str
    folder: Path

    def __call__(
        self, *arguments: Argument, status: int | None = 0, env: Mapping[str, str] | None = None
    ) -> Completed:
        env = {"KILN_SERVER": self.server, **(env or {})}
        return execute(self.program, *arguments, status=status, env=env, cwd=self.folder)

    def spawn(
        self, *arguments: Argument, env: Mapping[str, str] | None = None, **streams: Any
    ) -> "subprocess.Popen[bytes]":
        """Start a command, which ignores no signal even if the tests run in the background."""
        command = [str(word) for word in ("env", "--default-signal", self.program, *arguments)]
        env = environment({"KILN_SERVER": self.server, **(env or {})})
        return subprocess.Popen(command, env=env, cwd=self.folder, **streams)

    def on_terminal(self, *arguments: Argument) -> str:
        """Run a command that must succeed, and return what it shows a person on standard error."""
        screen, terminal = pty.openpty()
        shown = b""
        with self.spawn(*arguments, env={"TERM": "xterm"}, stderr=terminal) as process:
            os.close(terminal)
            with suppress(OSError):  # that is how a terminal ends
                while part := os.read(screen, 4096):
                    shown += part
        os.close(screen)
        assert process.returncode == 0, shown
        return shown.decode()

    def stats(self, env: Mapping[str, str] | None = None) -> Any:
        return json.loads(self("stats", "--json", env=env).stdout)

    def save(self, model: Model) -> Path:
        if isinstance(model, Path):
            return model
        path = self._new_folder("model") / "model.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    def compile(
        self, model: Model, *options: Argument, emit: str = "so", name: str = "model"
    ) -> Artifact:
        """Compile into a new folder."""
        path = self._new_folder("artifact") / _OUTPUT_NAMES[emit].format(name)
        flags = ("-o", path, "--emit", emit, "--name", name, "--json")
        result = self("compile", self.save(model), *flags, *options)
        return Artifact(path, emit, name, json.loads(result.stdout))

    def refusal(self, model: Model, *options: Argument) -> str:
        """Assert that the compile is refused, and return the message."""
        path = self._new_folder("refused") / "model.so"
        result = self("compile", self.save(model), "-o", path, *options, status=1)
        assert not any(path.parent.iterdir())
        return result.stderr

    def graph_hash(self, model: Model, *options: Argument) -> str:
        return self("hash", self.save(model), *options).stdout.removesuffix("\n")

    def save_inputs(self, inputs: Tensors) -> list[Path]:
        folder = self._new_folder("inputs")
        paths = [folder / f"input_{index}.pb" for index in range(len(inputs))]
        for path, tensor in zip(paths, inputs.values(), strict=True):
            onnx.save_tensor(onnx.numpy_helper.from_array(np.asarray(tensor)), path)
        return paths

    def run(self, artifact: Artifact | Path, inputs: Tensors, *flags: Argument) -> list[Tensor]:
        """Run through `kiln run`, on inputs in the graph's order."""
        library = artifact if isinstance(artifact, Path) else artifact.shared_object()
        folder = self._new_folder("outputs")
        self("run", library, *self.save_inputs(inputs), "-o", folder, "--format", "pb", *flags)
        paths = [folder / f"output_{index}.pb" for index in range(len(list(folder.iterdir())))]
        return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]

    def failed_run(self, artifact: Artifact | Path, inputs: Tensors) -> str:
        """Assert that the run fails and writes nothing, and return the message."""
        library = artifact if isinstance(artifact, Path) else artifact.shared_object()
        folder = self._new_folder("failed")
        result = self("run", library, *self.save_inputs(inputs), "-o", folder, status=1)
        assert not any(folder.iterdir())
        return result.stderr

    def check(
        self, artifact: Artifact | Path, model: Model, inputs: Tensors, bound: float = FLOAT_BOUND
    ) -> None:
        """Run, and assert that the outputs agree with ONNX Runtime's for the model."""
        assert_close(self.run(artifact, inputs), run_onnxruntime(model, inputs), bound)

    def verify(
        self,
        model: Model,
        *options: Argument,
        inputs: Tensors | None = None,
        emit: str = "so",
        bound: float = FLOAT_BOUND,
    ) -> Artifact:
        """Compile and check, by default on random inputs."""
        artifact = self.compile(model, *options, emit=emit)
        self.check(artifact, model, random_inputs(model) if inputs is None else inputs, bound)
        return artifact

    def verify_runs(
        self, model: Model, runs: Iterable[Mapping[str, Any]], *options: Argument, emit: str = "so"
    ) -> Artifact:
        """The same for one compile and several sets of inputs, which may be lists and numbers."""
        artifact = self.compile(model, *options, emit=emit)
        for given in runs:
            self.check(artifact, model, {name: np.asarray(x) for name, x in given.items()})
        return artifact

    def _new_folder(self, purpose: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=self.folder))


@contextmanager
def temporary_client() -> Iterator[Kiln]:
    """For a script: a client of a new daemon, from the build in KILN_BUILD, in a new folder."""
    build = Build.from_environment()
    with tempfile.TemporaryDirectory() as folder, Daemon(build.kilnd, Path(folder)) as daemon:
        yield Kiln(build.kiln, daemon.address, Path(folder))
