"""This build against each release's programs, files and names, in tests/compatibility."""

import hashlib
import json
import lzma
import shutil
import sys

import numpy as np
import pytest

from compatibility import declarations, python_surface, stored, surface
from compatibility.release import Release
from harness.build import SOURCE_ROOT, execute
from harness.certificates import make_identity
from harness.client import Kiln
from harness.reference import assert_close
from harness.rpc import Rpc, matmul
from harness.stores import ScriptedStore
from kiln import RefusedError, regions


@pytest.fixture(params=Release.all(), ids=lambda release: release.version)
def release(request):
    return request.param


def assert_kept(old, new):
    lost = sorted(set(old) - set(new))
    assert old and not lost, "\n  ".join(["this no longer holds:", *lost])


def recorded(release, name):
    return (release.made / name).read_text().splitlines()


def assert_right(release, output):
    assert_close([output], [np.load(release.made / "y.npy")])


def run_example(release, kiln, artifact, *flags):
    (output,) = kiln.run(artifact, {"x": np.load(release.made / "x.npy")}, *flags)
    assert_right(release, output)


# What was promised to programs.


def test_headers_keep_their_types_and_layouts(release, prefix, tmp_path):
    old, new = (
        declarations.of_headers(top / "include", tmp_path) for top in (release.made, prefix)
    )
    assert_kept(old, new)


def test_protocol_keeps_each_field(release, tmp_path):
    tops = (release.made, SOURCE_ROOT)
    assert_kept(*(declarations.of_protocol(top / "proto", tmp_path) for top in tops))


@pytest.mark.parametrize(
    ("file", "before", "after", "lost"),
    [
        ("include/kiln.h", "KILN_TIMED_OUT = 5", "KILN_TIMED_OUT = 7", "KILN_TIMED_OUT is 5"),
        ("include/kiln.h", "uint64_t milliseconds", "int milliseconds", "kiln_client_set_timeout"),
        ("include/kiln_loader.h", "void *data;", "void *data, *more;", "sizeof(struct kiln_array)"),
        ("include/kiln_artifact.h", "min, max;", "max, min;", "kiln_dimension.min"),
        ("proto/kiln/v1/kiln.proto", "bytes digest = 4", "bytes digest = 5", '"digest"'),
        ("proto/kiln/v1/cache.proto", "returns (stream Page)", "returns (Page)", '"List"'),
        ("include/kiln_artifact.h", "*reserved[8]", "*more, *reserved[7]", None),
        ("include/kiln_artifact.h", "**target;", "**target, *more;", None),
        ("proto/kiln/v1/kiln.proto", "message Option {", "message Option { bool more = 3;", None),
    ],
)
def test_comparison_tells_a_break_from_growth(tmp_path, file, before, after, lost):
    top = file.split("/")[0]
    facts = declarations.of_headers if top == "include" else declarations.of_protocol
    shutil.copytree(Release("0.1.0").made / top, tmp_path / top)
    old = facts(tmp_path / top, tmp_path)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(before, after))
    new = facts(tmp_path / top, tmp_path)
    assert lost in "\n".join(old - new) if lost else old < new


def test_installation_keeps_its_files_and_symbols(release, prefix):
    assert_kept(recorded(release, "installation.txt"), surface.of_installation(prefix))


def test_commands_keep_their_flags(release, prefix):
    assert_kept(recorded(release, "commands.txt"), surface.of_commands(prefix))


def test_python_keeps_its_names_and_parameters(release):
    old = set(recorded(release, "python.txt"))
    assert old and python_surface.broken(old, set(python_surface.of_package())) == set()


@pytest.mark.parametrize(
    ("later", "breaks"),
    [
        (lambda source, strict=False: None, False),
        (lambda source=None: None, False),
        (lambda source, strict: None, True),
        (lambda source, *, strict: None, True),
        (lambda path: None, True),
    ],
)
def test_python_comparison_tells_a_break_from_growth(monkeypatch, later, breaks):
    def facts(function):
        monkeypatch.setattr(regions, "read", function)
        return set(python_surface.of_package())

    assert bool(python_surface.broken(facts(lambda source: None), facts(later))) == breaks


@pytest.mark.heavy
def test_outputs_keep_their_fields(release, start_daemon, connect):
    daemon = start_daemon(*surface.DAEMON_FLAGS)
    assert_kept(recorded(release, "outputs.txt"), surface.of_outputs(connect(daemon), daemon))


def run_client(release, daemon, folder, *program, env=None):
    files = (release.model, release.written / "ops.kiln", release.made / "x.npy", "y.npy")
    execute(*program, daemon.address, *files, cwd=folder, env=env)
    assert_right(release, np.load(folder / "y.npy"))


@pytest.mark.parametrize("headers", ["old", "new"])
def test_c_client(release, build, prefix, daemon, tmp_path, headers):
    include = (release.made if headers == "old" else prefix) / "include"
    libdir = next(prefix.rglob("libkiln.so")).parent
    flags = ("-std=c99", *build.sanitizer_flags, f"-I{include}", f"-L{libdir}")
    libraries = ("-lkiln-report", "-lkiln-loader", "-lkiln", f"-Wl,-rpath,{libdir}")
    execute("cc", *flags, release.written / "client.c", *libraries, "-o", tmp_path / "client")
    run_client(release, daemon, tmp_path, tmp_path / "client")


@pytest.mark.heavy  # Python can't load libraries that were built with a sanitizer
def test_python_client(release, build, daemon, tmp_path):
    env = {"PYTHONPATH": str(SOURCE_ROOT / "client/python"), "KILN_BUILD": str(build.folder)}
    run_client(release, daemon, tmp_path, sys.executable, release.written / "client.py", env=env)


def build_driver(release, folder):
    flags = ("-fPIC", "-shared", f"-I{release.made / 'include'}")
    execute("cc", *flags, release.written / "driver.c", "-o", folder / "driver.so")
    return folder / "driver.so"


@pytest.mark.parametrize("header", ["old", "new"])
def test_caller_and_driver_run_a_new_artifact(release, kiln, tmp_path, header):
    artifact = kiln.compile(release.model, *release.backend_flags)
    include = release.made / "artifact" if header == "old" else artifact.header.parent
    code = (release.written / "caller.c", artifact.path, build_driver(release, tmp_path))
    execute("cc", "-std=c99", f"-I{include}", *code, "-o", tmp_path / "caller")
    x = np.load(release.made / "x.npy")
    printed = execute(tmp_path / "caller", *map(str, x.ravel())).stdout.split()
    assert_right(release, np.array(printed, np.float32).reshape(len(x), -1))


def test_loader_runs_the_old_artifact(release, kiln, tmp_path):
    folder = shutil.copytree(release.made / "artifact", tmp_path / "artifact")
    execute("cc", "-fPIC", "-shared", *folder.glob("*.c"), "-lm", "-o", folder / "model.so")
    run_example(release, kiln, folder / "model.so", "--driver", build_driver(release, tmp_path))


# What users stored.


def test_library_means_the_same_in_both_forms(release, kiln):
    text = kiln.compile(release.model, *release.flags())
    binary = kiln.compile(release.model, *release.flags(release.made / "ops.onnx"))
    assert binary.report["key"] == text.report["key"]
    run_example(release, kiln, text)


def test_description_gives_the_same_regions(release, kiln):
    artifact = kiln.compile(release.model, *release.backend_flags)
    for folder in (release.made / "artifact", artifact.path.parent):
        found = [
            [f"{layer.pattern}: {' '.join(layer.nodes)}" for layer in region.layers]
            for region in regions.read(folder / "model_regions.json").regions
        ]
        assert found == release.expected["regions"]


@pytest.mark.parametrize("version", [{"version": 2}, {}])
def test_regions_of_another_version_are_refused(tmp_path, version):
    (tmp_path / "regions.json").write_text(json.dumps({"format": "kiln-regions", **version}))
    with pytest.raises(RefusedError, match="this package reads 1"):
        regions.read(tmp_path / "regions.json")


def test_configuration_and_tokens_mean_the_same(release, build, start_daemon, tmp_path):
    for name in ("kilnd.conf", "tokens"):
        shutil.copy(release.written / name, tmp_path)
    authority = make_identity(tmp_path, "authority")
    authority.issue("server")
    client = authority.issue("client")
    files = {"CA": authority.certificate, "CERT": client.certificate, "KEY": client.key}
    tls = {f"KILN_TLS_{name}": str(path) for name, path in files.items()}
    execute(build.kilnd, "--config", tmp_path / "kilnd.conf", "--check")
    with ScriptedStore() as store:
        daemon = start_daemon("--config", tmp_path / "kilnd.conf", "--shared-cache", store.url)
        kiln = Kiln(build.kiln, f"grpcs://{daemon.address}", tmp_path)
        for index, caller in enumerate(release.expected["callers"]):
            env = {**tls, "KILN_TOKEN": caller["token"]}
            (tmp_path / "m.onnx").write_bytes(matmul(index))
            refused = caller["right"] == "read"
            kiln("compile", "m.onnx", "--emit", "c", "-o", "m", env=env, status=int(refused))
            kiln("cache", "verify", env=env, status=int(caller["right"] != "admin"))
            listing = kiln("cache", "list", "--json", env=env).stdout
            assert json.loads(listing)["entries"][-1]["namespace"] == caller["namespace"]
            counters = json.loads(kiln("stats", "--json", env=env).stdout)
            assert release.expected["counters"].items() <= counters.items()


def unpack_cache(release, folder):
    database = folder / "cache/cache.db"
    database.parent.mkdir()
    database.write_bytes(lzma.decompress((release.made / "cache.db.xz").read_bytes()))
    return database, json.loads((release.made / "cache.json").read_text())


def addresses(entries):
    return sorted((each["namespace"], each["kind"], each["key"]) for each in entries)


def test_cache_opens_with_every_entry_intact(release, start_daemon, connect, tmp_path):
    _, expected = unpack_cache(release, tmp_path)
    kiln = connect(start_daemon(folder=tmp_path))
    entries = json.loads(kiln("cache", "list", "--json").stdout)["entries"]
    assert addresses(entries) == addresses(expected["entries"])
    for action in (["verify"], ["backup", "backup.db"]):
        tally = json.loads(kiln("cache", *action, "--json").stdout)
        assert (tally["entries"], tally["damaged_entries"]) == (len(entries), 0)


def key_of(daemon, model):
    return Rpc(daemon).compile(model, emit="c").artifact.key


def test_cached_artifacts_download_whole(release, daemon, start_daemon, tmp_path):
    database, expected = unpack_cache(release, tmp_path)
    models = {key: matmul(seed) for seed, key in enumerate(expected["artifacts"])}
    stored.move_entries(database, {bytes.fromhex(k): key_of(daemon, m) for k, m in models.items()})
    rpc = Rpc(start_daemon(folder=tmp_path))
    for key, model in models.items():
        answer = rpc.compile(model, emit="c")
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in answer.files.items()}
        assert (answer.cache, digests) == ("HIT", expected["artifacts"][key])


def test_shared_object_downloads_whole(release, daemon, start_daemon):
    (file,) = (release.made / "shared").rglob("*.xz")
    key = key_of(daemon, matmul())
    path = file.relative_to(release.made / "shared").with_name(key.hex())
    moved = stored.move_object(lzma.decompress(file.read_bytes()), bytes.fromhex(file.stem), key)
    with ScriptedStore() as store:
        store.objects[f"/{path}"] = moved
        node = start_daemon("--shared-cache", store.url, "--shared-cache-timeout", "10m")
        answer = Rpc(node).compile(matmul(), emit="c")
    files = {each.name: each.read_bytes() for each in (release.made / "artifact").iterdir()}
    assert (answer.cache, answer.files) == ("SHARED", files)
