"""Runs a model on an emulated Cortex-M, through the example firmware's command."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from harness.build import SOURCE_ROOT, Argument, execute
from harness.client import Kiln
from harness.models import Model, Tensor
from harness.toolchain import PROGRAMS, require

RUN = SOURCE_ROOT / "deploy/examples/firmware/run.sh"
ANY_MODEL = PROGRAMS / "board_tensors.c"
CMSIS_NN = ("--backend", "cmsis-nn")


@dataclass(frozen=True)
class Run:
    folder: Path
    figures: dict[str, int]  # what the command printed, such as "stack bytes"

    def outputs(self, expected: Sequence[Tensor]) -> list[Tensor]:
        """Return what the firmware wrote, cut into tensors of the expected types and shapes."""
        data = (self.folder / "output.bin").read_bytes()
        assert len(data) == sum(tensor.nbytes for tensor in expected)
        starts = np.cumsum([0] + [tensor.nbytes for tensor in expected[:-1]])
        return [
            np.frombuffer(data, tensor.dtype, tensor.size, start).reshape(tensor.shape)
            for tensor, start in zip(expected, starts, strict=True)
        ]

    @property
    def undefined_symbols(self) -> set[str]:
        """What the model's code needs from libraries."""
        listing = execute("arm-none-eabi-nm", "-uj", self.folder / "model.o").stdout
        return {name for name in listing.split() if not name.startswith("model_weight_")}

    def assert_integers_only(self) -> None:
        """No instruction for floats, no routine that stands in for one, and no allocation."""
        allowed = r"mem(cpy|set|move)|arm_\w+|__aeabi_(u?[il]div(mod)?|lmul|l[al]s[lr])"
        assert not [name for name in self.undefined_symbols if not re.fullmatch(allowed, name)]
        code = execute("arm-none-eabi-objdump", "-d", self.folder / "model.o").stdout
        assert not re.findall(r"\tv(?!mov)\w+\.f(?:16|32|64).*", code)


def library_calls(source: Path) -> Counter[str]:
    """Count the calls of CMSIS-NN's functions in a run of the C source in this folder."""
    text = (source / "model.c").read_text()
    bodies = re.findall(r"static int (kernel_\d+)\(.*?\{\n(.*?)\n\}\n", text, re.DOTALL)
    calls: Counter[str] = Counter()
    for name, body in bodies:
        function = re.search(r"(arm_\w+)\(", body)
        calls[function[1] if function else "kiln"] += text.count(f"{name}(") - 1
    return calls


def _environment(kiln: Kiln, target: str, options: Sequence[Argument]) -> dict[str, str]:
    require("arm-none-eabi-gcc", "qemu-system-arm")
    prefix = os.environ.get("CMSIS_NN_PREFIX", "")
    library = f"lib/{target}/libcmsis-nn.a"
    if "cmsis-nn" in options and not (prefix and Path(prefix, library).exists()):
        pytest.skip(f"set CMSIS_NN_PREFIX to a folder with CMSIS-NN's include/ and {library}")
    return {"KILN": str(kiln.program), "KILN_SERVER": kiln.server}


def run_firmware(
    kiln: Kiln,
    model: Model,
    target: str,
    inputs: Iterable[Tensor],
    *options: Argument,
    main: Path | None = None,
) -> Run:
    env = _environment(kiln, target, options)
    folder = Path(tempfile.mkdtemp(prefix="firmware-", dir=kiln.folder))
    (folder / "input.bin").write_bytes(b"".join(tensor.tobytes() for tensor in inputs))
    flags: list[Argument] = ["-t", target, "-i", folder / "input.bin", "-o", folder]
    flags += ["-m", main] if main else []
    result = execute(RUN, *flags, kiln.save(model), *options, env=env, status=None)
    assert result.returncode == 0, result.stdout + result.stderr
    assert not re.search(r"\.c:\d+:\d+: warning", result.stderr), result.stderr
    figures = re.findall(r"^([\w ]+): (\d+)", result.stdout, re.MULTILINE)
    return Run(folder, {label: int(number) for label, number in figures})
