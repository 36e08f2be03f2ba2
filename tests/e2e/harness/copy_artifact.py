"""Builds programs/copy_artifact.c, which stands in for a compiled model."""

from pathlib import Path

from harness.build import SOURCE_ROOT, execute


def build_copy_artifact(output: Path, *extra: str, **macros: str | int) -> Path:
    source = SOURCE_ROOT / "tests/e2e/programs/copy_artifact.c"
    flags = [*extra, *(f"-D{name}={value}" for name, value in macros.items())]
    execute("cc", "-shared", "-fPIC", "-I", SOURCE_ROOT / "proto", *flags, source, "-o", output)
    return output
