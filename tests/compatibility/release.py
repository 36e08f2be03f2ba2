"""The folder of one release: what was written for it, and what its build made."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RELEASES = Path(__file__).with_name("releases")


@dataclass(frozen=True)
class Release:
    version: str

    @classmethod
    def all(cls) -> list["Release"]:
        return [cls(folder.name) for folder in sorted(RELEASES.glob("[0-9]*"))]

    @property
    def written(self) -> Path:
        """A user's own files and programs."""
        return RELEASES / self.version / "written"

    @property
    def made(self) -> Path:
        return RELEASES / self.version / "made"

    @property
    def expected(self) -> dict[str, Any]:
        """What the written files mean."""
        return tomllib.loads((self.written / "expected.toml").read_text())

    @property
    def model(self) -> Path:
        return self.made / "model.onnx"

    def flags(self, library: Path | None = None) -> list[str | Path]:
        """Those that the model needs."""
        return ["--lib", library or self.written / "ops.kiln", *self.expected["flags"]]

    @property
    def backend_flags(self) -> list[str | Path]:
        return [*self.flags(), "--backend", self.written / "npu.backend"]
