"""This machine's toolchain: building generated C, reading binaries, and what can run here."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import pytest

from harness.build import SOURCE_ROOT, execute

PROGRAMS = SOURCE_ROOT / "tests/e2e/programs"
WARNINGS = ("-Wall", "-Wextra", "-Werror")
STRICT_C = ("-std=c99", "-pedantic")

# As /proc/cpuinfo spells them.
_V3_FLAGS = {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"}
_V4_FLAGS = _V3_FLAGS | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
_NEEDED_FLAGS = {
    "x86-64": {"sse2"},
    "x86-64-v3": _V3_FLAGS,
    "x86-64-v3+vnni": _V3_FLAGS | {"avx_vnni"},
    "x86-64-v4": _V4_FLAGS,
    "x86-64-v4+vnni": _V4_FLAGS | {"avx512_vnni"},
}

# C source for x86-64-v4 is written in GCC's vector types, which these flags split up for AVX2.
# gcc takes half a minute to optimize the pieces.
V4_ON_AVX2 = ("-O0", "-march=x86-64-v3", "-Wno-psabi", "-DKILN_SKIP_CPU_CHECK")


def require(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not on PATH")


def cpu_runs(target: str) -> bool:
    if target in ("native", "generic"):
        return True
    flags = re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return flags is not None and _NEEDED_FLAGS[target] <= set(flags[1].split())


def skip_unless_cpu_runs(target: str) -> None:
    if not cpu_runs(target):
        pytest.skip(f"this CPU can't run {target}")


def needed_flags(header: Path) -> list[str]:
    """Return the compiler flags that a generated header names."""
    macro = re.search(r'^#define \w+_CFLAGS\s+"(.*)"', header.read_text(), re.MULTILINE)
    assert macro, f"{header} names no flags"
    return macro[1].split()


def assert_source_is_clean(header: Path, compiler: str, *flags: str) -> None:
    """The C source beside `header` draws no warning. `flags` has -c or -fsyntax-only."""
    sources = sorted(header.parent.glob("*.c"))
    flags = (*WARNINGS, *needed_flags(header), *flags)
    assert execute(compiler, *flags, *sources, cwd=header.parent.parent).stderr == ""


def build_shared_object(
    header: Path, output: Path, flags: Sequence[str] | None = None, compiler: str = "cc"
) -> Path:
    """Build the C source beside `header`, by default with the flags that it names."""
    flags = needed_flags(header) if flags is None else flags
    sources = sorted(header.parent.glob("*.c"))
    execute(compiler, "-O2", "-fPIC", "-shared", *WARNINGS, *flags, *sources, "-o", output, "-lm")
    return output


def symbols(binary: Path, *flags: str) -> set[str]:
    """Return the names that nm lists with these flags."""
    lines = execute("nm", "--format=posix", *flags, binary).stdout.splitlines()
    return {line.split()[0] for line in lines if line and not line.endswith(":")}


def needed_libraries(binary: Path) -> set[str]:
    return set(re.findall(r"\(NEEDED\).*\[(.*)\]", execute("readelf", "-d", binary).stdout))
