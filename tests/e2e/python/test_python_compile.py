"""Compiling from Python: sources, options, errors, the choice of a daemon and Ctrl-C."""

import gc
import json
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import kiln
from harness.build import execute, wait_until
from harness.certificates import make_identity
from harness.models import normal, parse
from harness.reference import assert_close
from harness.scripted_daemon import ScriptedDaemon

W = normal(30, 40)


def layer(batch="2"):
    return parse(f"(float[{batch},30] x) => (float[{batch},40] y) {{ y = MatMul(x, w) }}", w=W)


@pytest.fixture
def private(monkeypatch, tmp_path):
    monkeypatch.delenv("KILN_SERVER")
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "cache"))
    yield kiln.Server()
    kiln.Server().stop()


def test_pin_accepts_only_its_compiler(tmp_path):
    first = kiln.compile(layer())
    own_part = first.compiler.split("-")[0]
    for pin in (first.compiler, own_part):
        again = kiln.compile(layer(), pin=pin)
        assert (again.key, again.compile_ms) == (first.key, first.compile_ms)
    with pytest.raises(kiln.RefusedError, match="the C toolchain differs"):
        kiln.compile(layer(), tmp_path / "m.so", pin=f"{own_part}-{'0' * 16}")
    with pytest.raises(kiln.UsageError, match="not a compiler's identity"):
        kiln.compile(layer(), tmp_path / "m.so", pin="")
    assert not any(tmp_path.iterdir())


def test_private_daemon_answers_from_the_shared_cache(store, private, monkeypatch, tmp_path):
    monkeypatch.setenv("KILN_SHARED_CACHE", store.url)
    monkeypatch.setenv("KILN_SHARED_CACHE_TIMEOUT", "10m")
    first = kiln.compile(layer())
    private.stop()
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "another"))
    second = kiln.compile(layer())
    assert (first.cache, second.cache, second.uploaded_bytes) == ("miss", "shared", 0)
    assert_close([second.load()(normal(2, 30))], [normal(2, 30) @ W])


def test_what_a_later_daemon_adds_is_no_obstacle():
    def script(_):
        yield {}
        yield {"diagnostic": {"severity": 9, "text": "a remark"}}
        announcement, *chunks = server.deliver()
        yield {"artifact": announcement["artifact"] | {"cache": 9}}
        yield from chunks

    with ScriptedDaemon() as server, pytest.warns(kiln.CompileWarning, match="a remark"):
        server.script = script
        artifact = kiln.compile(layer(), server=server.address)
    assert (artifact.cache, artifact.path.read_bytes()) == ("unknown", b"binary")


def test_every_kind_of_source_gives_the_commands_key(build, daemon, tmp_path):
    model, path = layer(), tmp_path / "m.onnx"
    onnx.save(model, path)
    data = path.read_bytes()
    command = ["compile", path, "-o", tmp_path / "m.so", "--json", "--server", daemon.address]
    expected = json.loads(execute(build.kiln, *command).stdout)
    for source in (model, path, str(path), data, bytearray(data), memoryview(data)):
        artifact = kiln.compile(source)
        assert (artifact.key, artifact.cache) == (expected["key"], "hit")
        assert kiln.graph_hash(source) == artifact.graph_hash == expected["graph_hash"]
    for fact in ("weight_bytes", "compiler", "compile_ms"):
        assert getattr(artifact, fact) == expected[fact]
    assert f"kiln {kiln.version()}\n" == execute(build.kiln, "--version").stdout


def test_outputs_are_written_where_asked(tmp_path):
    binary = kiln.compile(layer(), tmp_path / "out/libnet.so", name="net")
    assert binary.files == (tmp_path / "out/libnet.so", tmp_path / "out/libnet.h")
    assert kiln.load(tmp_path / "out/libnet.so").name == "net"
    source = kiln.compile(layer(), tmp_path / "c", emit="c", name="net")
    assert {path.name for path in source.files} == {"net.h", "net.c", "net_weights.c"}
    with pytest.raises(kiln.UsageError, match='only emit="so"'):
        source.load()
    assert kiln.compile(layer(), tmp_path / "m4", target="cortex-m4", rounding="tflite").emit == "c"


def test_temporary_files_last_as_long_as_the_model():
    artifact = kiln.compile(layer())
    path, model = artifact.path, artifact.load()
    del artifact
    assert path.exists()
    del model
    gc.collect()
    assert not path.parent.exists()


def test_external_data_of_a_model_in_memory(tmp_path):
    onnx.save(model := layer(), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(kiln.RefusedError, match="external data"):
        kiln.compile(model)
    assert kiln.compile(model, folder=tmp_path).key == kiln.compile(layer()).key


def test_bound_inputs_in_every_form(tmp_path):
    model = parse("(float[6] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }")
    np.save(tmp_path / "s.npy", shape := np.array([2, 3]))
    forms = ([2, 3], shape, shape.astype(">i8"), np.array([2, 0, 3])[::2], tmp_path / "s.npy")
    for form in forms:
        reshape = kiln.compile(model, bind={"s": form}).load()
        assert reshape([1, 2, 3, 4, 5, 6]).tolist() == [[1, 2, 3], [4, 5, 6]]


def test_refusal_carries_its_diagnostics_and_gives_advice_in_python():
    with pytest.raises(kiln.RefusedError) as refusal:
        kiln.compile(layer("batch"))
    assert 'dims={"batch": 128}' in str(refusal.value)
    assert 'dims={"batch": (1, 512)}' in str(refusal.value)
    [diagnostic] = pickle.loads(pickle.dumps(refusal.value)).diagnostics
    assert diagnostic.severity == "error" and "--dim batch=128" in diagnostic.text
    assert kiln.check(layer("batch")) == [diagnostic]
    assert kiln.check(layer("batch"), dims={"batch": (1, np.int64(8))}) == []


def test_refusal_lists_every_obstacle():
    with pytest.raises(kiln.RefusedError, match=r"(?s)Foo.*Bar") as refusal:
        kiln.compile(parse("(float[2] x) => (float[2] y) { a = Foo(x) y = Bar(a) }"))
    assert len(refusal.value.diagnostics) == 2


def test_warning_points_at_the_call():
    with pytest.warns(kiln.CompileWarning, match="'x'") as caught:
        assert kiln.check(layer("0")) == []
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"dim": {}}, TypeError, "unexpected keyword argument 'dim'"),
        ({"dims": {"n": "1..8"}}, kiln.UsageError, r"like 128 or \(1, 512\)"),
        ({"dims": {"n": (8, 1)}}, kiln.UsageError, "a size of 'n'"),
        ({"shapes": {"x": [2.5, 30]}}, kiln.UsageError, "a size of 'x'"),
        ({"target": "z80"}, kiln.RefusedError, "z80"),
        ({"name": "a\0b"}, kiln.UsageError, "null character"),
        ({"options": {"speed": "11"}}, kiln.RefusedError, "unknown option 'speed'"),
        ({"subnormals": "round"}, kiln.RefusedError, "flush"),
        ({"timeout": 0}, kiln.UsageError, "positive"),
        ({"server": "nowhere"}, kiln.UsageError, "bad address"),
    ],
)
def test_bad_arguments(options, kind, message):
    with pytest.raises(kind, match=message):
        kiln.compile(layer(), **options)


def test_missing_model_and_missing_daemon(tmp_path):
    with pytest.raises(kiln.RefusedError, match=r"absent\.onnx"):
        kiln.compile(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match="not dict"):
        kiln.compile({})
    with pytest.raises(ConnectionError):
        kiln.compile(layer(), server=f"unix:{tmp_path}/s")


def test_progress_runs_on_the_calling_thread_and_may_raise():
    threads = set()
    kiln.compile(layer(), progress=lambda *_: threads.add(threading.get_ident()))
    assert threads == {threading.get_ident()}
    with pytest.raises(ZeroDivisionError):
        kiln.compile(layer(), progress=lambda *_: 1 / 0)


def test_ctrl_c_and_timeout_end_a_compile(start_daemon, gate, tmp_path):
    server = kiln.Server(start_daemon("--cc", gate.compiler).address)
    gate.close()

    def interrupt():
        wait_until(gate.held)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
            pool.submit(interrupt)
            kiln.compile(layer(), tmp_path / "out/m.so", server=server)
    finally:
        signal.signal(signal.SIGINT, previous)
    gate.wait_for_held(0)
    with pytest.raises(TimeoutError):
        kiln.compile(layer(), tmp_path / "out/m.so", server=server, timeout=0.05)
    assert not list(tmp_path.glob("out/*"))
    gate.open()
    assert kiln.compile(layer(), server=server).cache != "hit"


def test_token_and_tls(start_daemon, tmp_path):
    token, authority = "a-token-of-some-length", make_identity(tmp_path, "authority")
    (tmp_path / "tokens").write_text(f"builder team compile token:{token}\n")
    own = authority.issue("daemon")
    flags = ("--tokens", tmp_path / "tokens", "--tls-cert", own.certificate, "--tls-key", own.key)
    address = "grpcs://" + start_daemon(*flags).address.removeprefix("grpcs://")
    server = kiln.Server(address, token=token, ca=authority.certificate, retry_seconds=0)
    assert kiln.check(layer(), server=server) == []
    assert token not in repr(server)
    with pytest.raises(kiln.RefusedError, match="token"):
        kiln.check(layer(), server=kiln.Server(address, ca=authority.certificate))
    with pytest.raises(kiln.Error, match="certificate"):
        kiln.check(layer(), server=kiln.Server(address, token=token))


def test_tls_files_that_are_left_out_come_from_the_environment(start_daemon, tmp_path, monkeypatch):
    authority = make_identity(tmp_path, "authority")
    own, client = authority.issue("daemon"), authority.issue("client")
    flags = ("--tls-cert", own.certificate, "--tls-key", own.key)
    address = "grpcs://" + start_daemon(*flags, "--tls-client-ca", authority.certificate).address
    both = tmp_path / "both.pem"
    both.write_bytes(client.certificate.read_bytes() + client.key.read_bytes())
    monkeypatch.setenv("KILN_TLS_CA", str(authority.certificate))
    monkeypatch.setenv("KILN_TLS_CERT", str(own.certificate))
    monkeypatch.setenv("KILN_TLS_KEY", str(own.key))
    for files in ({}, {"ca": authority.certificate}, {"certificate": both}):
        assert "generic" in kiln.Server(address, **files).targets()
    for name, complaint in (("ca", "cannot trust"), ("certificate", "wants a client certificate")):
        with pytest.raises(kiln.UnavailableError, match=complaint):
            kiln.Server(address, **{name: ""}).targets()


def test_private_daemon_is_shared_and_comes_back(private):
    with ThreadPoolExecutor(4) as pool:
        artifacts = list(pool.map(kiln.compile, [layer()] * 4))
    assert [artifact.cache for artifact in artifacts].count("miss") == 1
    private.stop()
    assert kiln.compile(layer()).cache == "hit"
    assert private.stats()["version"] == kiln.version()
    assert "generic" in private.targets()
    assert len(kiln.check(layer("batch"))) == len(private.stats()["recent_failures"]) == 1
    assert_close([artifacts[0].load()(normal(2, 30))], [normal(2, 30) @ W])


def test_private_daemon_in_a_deep_folder(private, monkeypatch, tmp_path):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / ("deep " * 30)))
    assert kiln.check(layer()) == []


def test_private_daemon_with_a_bad_setting(private, monkeypatch):
    assert private.stats()
    monkeypatch.setenv("KILN_CACHE_SIZE", "lots")
    with pytest.raises(kiln.UsageError, match="lots"):
        private.stats()
