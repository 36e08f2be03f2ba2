"""The build backend (PEP 517), which puts the package and a Meson build of kiln into a wheel.

It serves both the top of the tree and this folder, and fetches nothing. The package uses ctypes,
so one wheel suits every version of Python.
"""

import base64
import hashlib
import io
import os
import re
import subprocess
import sysconfig
import tarfile
import tempfile
import tomllib
import zipfile
from collections.abc import Mapping
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PROJECT = tomllib.loads((HERE / "pyproject.toml").read_text())["project"]
VERSION = re.findall(r"\bversion: '(.+)'", (ROOT / "meson.build").read_text())[0]
STEM = f"{PROJECT['name']}-{VERSION}"

SOURCE_SUFFIXES = (".py", ".typed", ".backend")
TREE = (
    "README.md",
    "meson.build",
    "meson_options.txt",
    "pyproject.toml",
    "client",
    "deploy",
    "docs",
    "proto",
    "server",
    "storage",
    "tests",
)
PROGRAMS = ("kiln", "kilnd")
LIBRARIES = ("libkiln.so", "libkiln-loader.so", "libkiln-report.so")

Settings = Mapping[str, str] | None


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    """The setting `meson` holds more arguments for `meson setup`."""
    tag = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
    sources = [path for path in (HERE / "kiln").rglob("*") if path.suffix in SOURCE_SUFFIXES]
    sources.append(HERE / "_kiln_commands.py")
    files = {str(path.relative_to(HERE)): path.read_bytes() for path in sorted(sources)}
    files |= _build_native((config_settings or {}).get("meson", "").split())
    commands = "".join(f"{name} = _kiln_commands:{name}\n" for name in PROGRAMS)
    files[f"{STEM}.dist-info/entry_points.txt"] = f"[console_scripts]\n{commands}".encode()
    files[f"{STEM}.dist-info/METADATA"] = _metadata()
    files[f"{STEM}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: kiln\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    _write_wheel(Path(wheel_directory, name := f"{STEM}-{tag}.whl"), files)
    return name


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> str:
    """This lets pip resolve the dependencies before the build."""
    folder = Path(metadata_directory, f"{STEM}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_bytes(_metadata())
    return folder.name


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    path = Path(sdist_directory, f"{STEM}.tar.gz").resolve()

    def keep(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return None if re.search(r"/(\.|__pycache__)", member.name) else member

    with tarfile.open(path, "w:gz", format=tarfile.PAX_FORMAT) as archive:
        for name in TREE:
            archive.add(ROOT / name, f"{STEM}/{name}", filter=keep)
        member = tarfile.TarInfo(f"{STEM}/PKG-INFO")
        member.size = len(_metadata())
        archive.addfile(member, io.BytesIO(_metadata()))
    return path.name


def _metadata() -> bytes:
    lines = [
        "Metadata-Version: 2.2",
        f"Name: {PROJECT['name']}",
        f"Version: {VERSION}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        *(f"Requires-Dist: {need}" for need in PROJECT["dependencies"]),
    ]
    for extra, needs in PROJECT["optional-dependencies"].items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {need}; extra == "{extra}"' for need in needs]
    return "\n".join([*lines, ""]).encode()


def _build_native(options: list[str]) -> dict[str, bytes]:
    # pip's isolation would hide the modules of Meson and of nanopb's generator from them.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as build:
        setup = ["meson", "setup", build, str(ROOT), "-Dunit_tests=disabled", *options]
        try:
            subprocess.run(setup, env=environment, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise SystemExit(f"error: cannot set up the build: {error}\n{_advice()}") from None
        subprocess.run(["meson", "compile", "-C", build], env=environment, check=True)
        names = (*PROGRAMS, *LIBRARIES)
        return {f"kiln/native/{name}": Path(build, "client", name).read_bytes() for name in names}


def _advice() -> str:
    script = (ROOT / "deploy/install-deps.sh").read_text()
    packages = re.findall(r'packages=\((.*?)"\$@"', script, re.DOTALL)[0].split()
    return f"  on Debian, install what kiln needs with: apt-get install {' '.join(packages)}"


def _write_wheel(path: Path, files: Mapping[str, bytes]) -> None:
    record = f"{STEM}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in {**files, record: "".join([*lines, f"{record},,\n"]).encode()}.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if Path(name).name in PROGRAMS else 0o100644) << 16
            wheel.writestr(member, data, zipfile.ZIP_DEFLATED)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
