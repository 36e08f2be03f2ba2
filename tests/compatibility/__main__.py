"""Fills a release's folder `made` with what this build makes of its folder `written`."""

import argparse
import hashlib
import json
import lzma
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from compatibility import python_surface, surface
from compatibility.release import Release
from harness.build import Build, execute
from harness.client import Artifact, Kiln
from harness.daemon import Daemon
from harness.models import parse
from harness.stores import ScriptedStore


def save(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.compress(contents) if path.suffix == ".xz" else contents)


def save_lines(path: Path, lines: Iterable[str]) -> None:
    save(path, "".join(f"{line}\n" for line in sorted(set(lines))).encode())


def record_interfaces(release: Release, build: Build, scratch: Path) -> None:
    prefix = build.install(scratch / "installed")
    for header in prefix.glob("include/*.h"):
        save(release.made / "include" / header.name, header.read_bytes())
    shutil.copytree(prefix / "share/kiln/proto/kiln", release.made / "proto/kiln")
    save_lines(release.made / "installation.txt", surface.of_installation(prefix))
    save_lines(release.made / "commands.txt", surface.of_commands(prefix))
    save_lines(release.made / "python.txt", python_surface.of_package())
    with Daemon(build.kilnd, scratch / "names", *surface.DAEMON_FLAGS) as daemon:
        kiln = Kiln(build.kiln, daemon.address, scratch)
        save_lines(release.made / "outputs.txt", surface.of_outputs(kiln, daemon))


def compile_examples(release: Release, kiln: Kiln) -> list[Artifact]:
    """C source with regions, a binary with its kernels, and an entry of several chunks."""
    table = np.resize(np.arange(7, dtype=np.float32) / 7, 1 << 17)
    large = parse(
        f"(float[{table.size}] x) => (float[{table.size}] y) {{ y = Add(x, w) }}", w=table
    )
    return [
        kiln.compile(release.model, *release.backend_flags, emit="c"),
        kiln.compile(release.model, *release.flags(), "--target", "generic"),
        kiln.compile(large, emit="c"),
    ]


def record_storage(release: Release, build: Build, scratch: Path) -> None:
    with (
        ScriptedStore() as store,
        Daemon(build.kilnd, scratch / "storage", "--shared-cache", store.url) as daemon,
    ):
        kiln = Kiln(build.kiln, daemon.address, scratch)
        shutil.copy(release.written / "ops.kiln", scratch)  # the binary form keeps its path
        kiln("convert", "ops.kiln", "-o", release.made / "ops.onnx")
        artifacts = compile_examples(release, kiln)
        entries = json.loads(kiln("cache", "list", "--json").stdout)["entries"]
    shutil.copytree(artifacts[0].path, release.made / "artifact")
    (path,) = store.paths("PUT", artifacts[0].report["key"])
    save(release.made / f"shared{path}.xz", store.objects[path])
    save(release.made / "cache.db.xz", (daemon.cache_dir / "cache.db").read_bytes())
    digests = {
        artifact.report["key"]: {
            name: hashlib.sha256(data).hexdigest() for name, data in artifact.contents.items()
        }
        for artifact in artifacts
    }
    listing = json.dumps({"entries": entries, "artifacts": digests}, indent=1, sort_keys=True)
    save(release.made / "cache.json", f"{listing}\n".encode())


def main() -> None:
    argparse.ArgumentParser(prog="tests/compatibility/run.sh", description=__doc__).parse_args()
    build = Build.from_environment()
    release = Release(execute(build.kiln, "--version").stdout.split()[1])
    if release.made.exists():
        sys.exit(f"error: {release.version} is recorded already; set the version in meson.build")
    if not release.written.exists():
        sys.exit(f"error: {release.written} is missing; start it as a copy of the last release's")
    release.made.mkdir()
    try:
        execute(sys.executable, release.written / "example.py", cwd=release.made)
        with tempfile.TemporaryDirectory() as scratch:
            record_interfaces(release, build, Path(scratch))
            record_storage(release, build, Path(scratch))
    except BaseException:
        shutil.rmtree(release.made)
        raise


if __name__ == "__main__":
    main()
