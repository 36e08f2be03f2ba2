"""`pip install`, which builds all of kiln."""

import shutil
import site
import sys
import tarfile
import venv
from pathlib import Path

import pytest

import kiln_packaging
from harness.build import execute

USER = """
import kiln, numpy, sys
assert kiln.__file__.startswith(sys.prefix), kiln.__file__
model = b'<ir_version: 10, opset_import: ["": 21]> m (float[2] x) => (float[2] y) { y = Relu(x) }'
print(kiln.compile(model).load()(numpy.float32([-1, 2])), "onnx" in sys.modules)
assert "Relu" in str(kiln.analyze(model, "cost"))
"""


@pytest.mark.heavy
def test_installed_package_works_with_its_source_gone(tmp_path):
    with tarfile.open(tmp_path / kiln_packaging.build_sdist(tmp_path)) as archive:
        archive.extractall(tmp_path)
    source, home = tmp_path / kiln_packaging.STEM, tmp_path / "an environment"
    venv.create(home)
    python, env = home / "bin/python", {"KILN_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": ""}
    [packages] = home.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))

    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--no-index"]
    plan = execute(*pip, "--dry-run", f"{source}/client/python[pandas]", env=env).stdout
    assert f"Would install {kiln_packaging.STEM}" in plan
    # The other tests cover the optimized build, which takes twice as long to make.
    execute(*pip, "--config-settings", "meson=-Doptimization=0", source, env=env)
    shutil.rmtree(source)
    try:
        assert execute(python, "-c", USER, env=env, cwd=Path("/")).stdout == "[0. 2.] False\n"
        assert '"version"' in execute(home / "bin/kiln", "stats", "--json", env=env).stdout
        assert "--listen" in execute(home / "bin/kilnd", "--help", env=env).stdout
    finally:
        execute(home / "bin/kiln", "stop", env=env)
    assert (packages / "kiln/py.typed").exists()


def test_missing_build_tools_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=r"apt-get install [-\w ]*meson [-\w ]*libuv1-dev[-\w ]*$"):
        kiln_packaging.build_wheel(tmp_path)
