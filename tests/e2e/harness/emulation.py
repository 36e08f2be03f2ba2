"""Builds programs for other CPUs, and runs them under qemu-user."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.build import Argument, execute
from harness.client import Artifact
from harness.models import Tensor
from harness.toolchain import PROGRAMS, WARNINGS, needed_flags, require


@dataclass(frozen=True)
class Machine:
    compiler: str = "cc"
    emulator: tuple[str, ...] = ()

    def skip_unless_installed(self) -> None:
        require(self.compiler, *self.emulator[:1])

    def build(self, artifact: Artifact, main: Path, *flags: Argument) -> Path:
        """Link `main` with an artifact of any form."""
        self.skip_unless_installed()
        program = artifact.path.with_name("program")
        model: Sequence[Argument] = [artifact.path]
        if artifact.form == "c":
            model = [*needed_flags(artifact.header), *sorted(artifact.path.glob("*.c"))]
        flags = (*WARNINGS, "-pipe", "-I", artifact.header.parent, *flags)
        execute(self.compiler, *flags, main, *model, "-o", program, "-lm", "-pthread")
        return program


HOST = Machine()
NEHALEM = Machine(emulator=("qemu-x86_64", "-cpu", "Nehalem"))  # SSE4.2
HASWELL = Machine(emulator=("qemu-x86_64", "-cpu", "Haswell"))  # AVX2
AARCH64 = Machine(
    "aarch64-linux-gnu-gcc", ("qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu")
)


class Caller:
    """A program that calls an artifact of one input and one output through its descriptor."""

    def __init__(self, artifact: Artifact, machine: Machine = HOST) -> None:
        self.machine = machine
        self.program = machine.build(artifact, PROGRAMS / "general_call.c", "-O2")

    def run(
        self, x: Tensor, on: Machine | None = None, threads: int = 1, status: int = 0
    ) -> tuple[str, Tensor]:
        """Return the target that ran, and the output as a row of floats."""
        machine, folder = on or self.machine, self.program.parent
        machine.skip_unless_installed()
        x.tofile(folder / "model.input")
        result = execute(*machine.emulator, self.program, threads, status=status, cwd=folder)
        return result.stdout.strip(), np.fromfile(folder / "model.output", np.float32)
